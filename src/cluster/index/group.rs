//! Pods of one namespace, owner and shape.

use std::sync::Arc;

use smallvec::SmallVec;

use super::label_index::GroupId;
use super::pod_name::PodName;
use super::topology::NodeId;
use crate::cluster::fields::meta::Time;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::records::pod::NOT_STARTED;
use crate::cluster::{Owner, PodShape, PodState, Text};

/// An `Option` would make each member a quarter larger.
pub(super) const NO_NODE: NodeId = NodeId::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub(super) name: PodName,
    pub(super) node: NodeId,
    pub state: PodState,
    pub has_started: bool,
    /// See [`Pod::since`](crate::cluster::Pod::since). One field for both times keeps a member small.
    pub since: Time,
    pub(super) has_a_start_time: bool,
}

impl Member {
    pub fn start_time(&self) -> Time {
        if self.has_a_start_time { self.since } else { NOT_STARTED }
    }

    pub fn node(&self) -> Option<NodeId> {
        (self.node != NO_NODE).then_some(self.node)
    }

    /// The node on which the pod counts against others.
    pub fn active_node(&self) -> Option<NodeId> {
        if self.state == PodState::Terminating { None } else { self.node() }
    }
}

#[derive(Clone)]
pub struct Group {
    pub id: GroupId,
    pub namespace: Text,
    pub owner: Owner,
    pub shape: Arc<PodShape>,
    pub made_from: MadeFrom,
    pub members: SmallVec<[Member; 1]>,
    /// Its place in the namespace's `summaries`.
    pub(super) position: u32,
}

impl Group {
    pub fn active_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.members.iter().filter_map(Member::active_node)
    }

    pub fn places(&self) -> impl Iterator<Item = (Place, &Member)> {
        (0..).zip(&self.members).map(|(position, member)| (Place { group: self.id, position }, member))
    }
}

/// A group, and an index into its `members`. It holds until the cluster changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub group: GroupId,
    pub position: u32,
}
