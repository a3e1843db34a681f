//! The default profile's score plugins. They forecast picks, and never bear on a verdict.

mod balanced_allocation;
mod image_locality;
pub mod inter_pod_affinity;
pub mod node_affinity;
mod node_resources_fit;
pub mod pod_topology_spread;
mod taint_toleration;
mod usage;

use super::PlacementModel;
use super::constraints::{PodTypeId, Resident};
use super::pod_admission::AdmittedPod;
use crate::cluster::labels::Selector;
use crate::cluster::topology::{NodeId, NodeSet};

const MAX_SCORE: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Plugin {
    TaintToleration,
    NodeAffinity,
    PodTopologySpread,
    InterPodAffinity,
    NodeResourcesFit,
    NodeResourcesBalancedAllocation,
    ImageLocality,
}

/// `None` where the plugin skips such a pod.
type Compile = for<'s, 'a> fn(ScoreContext<'s, 'a>) -> Option<Box<dyn Score + 's>>;

/// With the weights of `pkg/scheduler/apis/config/v1/default_plugins.go`.
pub const PLUGINS: [(Plugin, i64, Compile); 7] = [
    (Plugin::TaintToleration, 3, taint_toleration::compile),
    (Plugin::NodeAffinity, 2, node_affinity::compile),
    (Plugin::PodTopologySpread, 2, pod_topology_spread::compile),
    (Plugin::InterPodAffinity, 2, inter_pod_affinity::compile),
    (Plugin::NodeResourcesFit, 1, node_resources_fit::compile),
    (Plugin::NodeResourcesBalancedAllocation, 1, balanced_allocation::compile),
    (Plugin::ImageLocality, 1, image_locality::compile),
];

pub trait Score {
    /// From 0 to 100 for each of the nodes, among which it is normalized. `None` if the plugin skips this cycle.
    fn score(&self, own: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>>;
}

/// What every plugin is compiled against.
#[derive(Clone, Copy)]
pub struct ScoreContext<'s, 'a> {
    pub model: &'s PlacementModel<'a>,
    pub pod_type: PodTypeId,
    /// That of the pod's ReplicaSet or StatefulSet, which the default spread counts by.
    pub owner_selector: &'s Selector,
}

impl<'s, 'a> ScoreContext<'s, 'a> {
    pub fn pod(&self) -> &'s AdmittedPod<'a> {
        self.model.own.admitted(self.pod_type)
    }
}

/// Where the workload's own pods stand at one moment.
pub struct OwnPlacement {
    /// Sorted, with the terminating ones.
    pub present: Vec<Resident>,
    /// Without them, as spread counts.
    pub staying: Vec<Resident>,
    occupied: NodeSet,
}

impl OwnPlacement {
    pub fn new(staying: Vec<Resident>, terminating: &[Resident]) -> Self {
        let mut present = [&staying, terminating].concat();
        present.sort_unstable();
        let mut occupied = NodeSet::with_capacity(present.last().map_or(0, |last| last.node as usize + 1));
        occupied.extend(present.iter().map(|pod| pod.node as usize));
        Self { present, staying, occupied }
    }

    fn on(&self, node: NodeId) -> impl Iterator<Item = PodTypeId> {
        let from_first = match self.occupied.contains(node as usize) {
            true => &self.present[self.present.partition_point(|pod| pod.node < node)..],
            false => &[],
        };
        from_first.iter().take_while(move |pod| pod.node == node).map(|pod| pod.pod_type)
    }
}

/// `DefaultNormalizeScore`: as a share of the largest.
fn shares_of_largest(mut raw: Vec<i64>) -> Vec<i64> {
    let largest = raw.iter().copied().max().unwrap_or(0).max(1);
    raw.iter_mut().filter(|score| **score != 0).for_each(|score| *score = MAX_SCORE * *score / largest);
    raw
}

/// Adds a weight to the entries of these nodes, in a table by node that stays empty while there is none.
fn add_weight(by_node: &mut Vec<i64>, nodes: &NodeSet, weight: i64) {
    by_node.resize(by_node.len().max(nodes.len()), 0);
    nodes.ones().for_each(|node| by_node[node] += weight);
}

/// Each node's entry in such a table.
fn looked_up(by_node: &[i64], nodes: &[NodeId]) -> Vec<i64> {
    nodes.iter().map(|&node| by_node.get(node as usize).copied().unwrap_or(0)).collect()
}
