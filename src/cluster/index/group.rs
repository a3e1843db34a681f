//! Pods of one namespace, owner and shape.

use std::sync::Arc;

use smallvec::SmallVec;

use super::label_index::GroupId;
use super::pod_name::PodName;
use super::topology::NodeId;
use crate::cluster::fields::meta::Time;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::records::pod::NOT_STARTED;
use crate::cluster::{DeletionCost, Owner, Pod, PodShape, PodState, Text, WorkloadKind};

/// An `Option` would make each member a fifth larger.
pub(super) const NO_NODE: NodeId = NodeId::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub(super) name: PodName,
    pub(super) node: NodeId,
    pub state: PodState,
    /// See [`Pod::since`](crate::cluster::Pod::since). One field for both times keeps a member small.
    pub since: Time,
    /// With `marks`, the deletion cost. It is no part of the shape, since each pod of a workload may have its own.
    cost: i32,
    marks: u8,
}

// There is one for each pod of the cluster.
const _: () = assert!(size_of::<Member>() == 20);

/// Its phase is past Pending.
const STARTED: u8 = 1;
const HAS_START_TIME: u8 = 2;
const ANNOTATED: u8 = 4;
const OUR_COST: u8 = 8;
const OTHERS_COST: u8 = 16;

impl Member {
    pub(super) fn new(name: PodName, node: NodeId, pod: &Pod) -> Self {
        let writer = match pod.deletion_cost {
            DeletionCost::NoAnnotations => 0,
            DeletionCost::Unset => ANNOTATED,
            DeletionCost::Ours(_) => OUR_COST,
            DeletionCost::Others(_) => OTHERS_COST,
        };
        let started = if pod.has_started { STARTED } else { 0 };
        let timed = if pod.start_time == NOT_STARTED { 0 } else { HAS_START_TIME };
        let marks = writer | started | timed;
        Self { name, node, state: pod.state, since: pod.since, cost: pod.deletion_cost.value(), marks }
    }

    /// One that is only played.
    pub(super) fn fresh(name: PodName, node: Option<NodeId>, state: PodState) -> Self {
        let marks = if node.is_some() { STARTED } else { 0 };
        Self { name, node: node.unwrap_or(NO_NODE), state, since: 0, cost: 0, marks }
    }

    pub fn has_started(&self) -> bool {
        self.marks & STARTED != 0
    }

    pub fn start_time(&self) -> Time {
        if self.marks & HAS_START_TIME != 0 { self.since } else { NOT_STARTED }
    }

    pub fn deletion_cost(&self) -> DeletionCost {
        match self.marks & (ANNOTATED | OUR_COST | OTHERS_COST) {
            OUR_COST => DeletionCost::Ours(self.cost),
            OTHERS_COST => DeletionCost::Others(self.cost),
            ANNOTATED => DeletionCost::Unset,
            _ => DeletionCost::NoAnnotations,
        }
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
