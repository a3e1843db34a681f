//! What the engine is asked.

use crate::cluster::{Cluster, Nodes, Strategy, Workload};
use crate::scheduler::WorkLimit;

/// A workload as submitted, and the cluster that it meets.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub cluster: &'a Cluster,
    /// The cluster's own, or a copy with other nodes, or on which pods have moved.
    pub nodes: &'a Nodes,
    pub workload: &'a Workload,
    /// The stored object, on an update.
    pub previous: Option<&'a Workload>,
    /// Whether the server keeps its spread by deletion costs.
    pub is_ranked: bool,
    pub work: &'a WorkLimit,
}

/// What can be varied without compiling the filters again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub replicas: u32,
    pub strategy: Strategy,
    /// Hypothetical room for this many more pods, each on a node of its own.
    pub spare_nodes: u32,
}

impl Plan {
    pub fn unavailable(&self) -> u32 {
        self.strategy.unavailable(self.replicas)
    }

    pub fn of(workload: &Workload) -> Self {
        Self { replicas: workload.replicas, strategy: workload.strategy, spare_nodes: 0 }
    }
}
