//! Pods of one namespace, owner and shape.

use std::sync::Arc;

use smallvec::SmallVec;

use super::label_index::GroupId;
use super::pod_name::PodName;
use super::topology::NodeId;
use crate::cluster::fields::meta::Time;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::records::pod::NOT_STARTED;
use crate::cluster::{Owner, PodShape, PodState, Text, WorkloadKind};

/// An `Option` would make each member a quarter larger.
pub(super) const NO_NODE: NodeId = NodeId::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub(super) name: PodName,
    pub(super) node: NodeId,
    pub state: PodState,
    /// See [`Pod::since`](crate::cluster::Pod::since). One field for both times keeps a member small.
    pub since: Time,
    pub(super) start: Start,
}

// There is one for each pod of the cluster.
const _: () = assert!(size_of::<Member>() == 16);

/// Whether a pod's phase is past Pending, and whether it has a start time, in one byte.
#[derive(Clone, Copy, Debug)]
pub(super) enum Start {
    Pending,
    PendingWithATime,
    Started,
    StartedWithATime,
}

impl Start {
    pub(super) fn of(has_started: bool, start_time: Time) -> Self {
        match (has_started, start_time) {
            (false, NOT_STARTED) => Self::Pending,
            (false, _) => Self::PendingWithATime,
            (true, NOT_STARTED) => Self::Started,
            (true, _) => Self::StartedWithATime,
        }
    }
}

impl Member {
    pub fn has_started(&self) -> bool {
        matches!(self.start, Start::Started | Start::StartedWithATime)
    }

    pub fn start_time(&self) -> Time {
        if matches!(self.start, Start::PendingWithATime | Start::StartedWithATime) { self.since } else { NOT_STARTED }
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
    /// Whether its pods are meant to finish. Older snapshots have no restart policy, so the owner counts too.
    pub fn runs_once(&self) -> bool {
        self.made_from.spec().runs_once() || self.owner.is_a(WorkloadKind::Job)
    }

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
