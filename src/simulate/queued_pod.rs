//! The pod that a scheduling cycle is about.

use crate::cluster::NodeSet;
use crate::scheduler::constraints::PodTypeId;
use crate::scheduler::{OwnPlacement, PlacementModel};

/// The pod to be placed, among the other pods of its workload.
#[derive(Clone, Copy)]
pub struct QueuedPod<'p> {
    pub pod_type: PodTypeId,
    pub own: &'p OwnPlacement,
    /// The nodes that its own volumes allow, or the one that a DaemonSet made it for.
    pub pin: Option<&'p NodeSet>,
}

impl QueuedPod<'_> {
    pub fn feasible_in(self, model: &PlacementModel) -> NodeSet {
        model.feasible_nodes(self.pod_type, &self.own.present, &self.own.staying, self.pin)
    }
}
