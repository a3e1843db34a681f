//! What each score plugin compiles to, and what the plugins share.

use crate::cluster::{NodeId, NodeSet, Selector};
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::{AdmittedPod, PlacementModel};

pub const MAX_SCORE: i64 = 100;

/// From 0 to 100 for each of the nodes, among which it is normalized. `None` if the plugin skips this cycle.
pub type Score<'s> = Box<dyn Fn(&OwnPlacement, &[NodeId]) -> Option<Vec<i64>> + 's>;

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
#[derive(Clone, Default)]
pub struct OwnPlacement {
    /// Sorted, with the terminating ones.
    pub present: Vec<Resident>,
    /// Without them, as spread counts.
    pub staying: Vec<Resident>,
    pub occupied: NodeSet,
}

impl OwnPlacement {
    pub fn of(pods: impl Iterator<Item = Resident>) -> Self {
        let mut present: Vec<_> = pods.collect();
        present.sort_unstable();
        let occupied = present.iter().map(|pod| pod.node as usize).collect();
        Self { staying: present.clone(), present, occupied }
    }

    pub fn add(&mut self, pod: Resident) {
        for pods in [&mut self.present, &mut self.staying] {
            pods.insert(pods.partition_point(|other| *other < pod), pod);
        }
        self.occupied.grow_and_insert(pod.node as usize);
    }

    pub fn terminate(&mut self, pod: Resident) {
        self.staying.remove(self.staying.partition_point(|other| *other < pod));
    }

    /// It must be terminating.
    pub fn remove(&mut self, pod: Resident) {
        self.present.remove(self.present.partition_point(|other| *other < pod));
        let has_others = self.on(pod.node).next().is_some();
        self.occupied.set(pod.node as usize, has_others);
    }

    /// Takes it off at once, whether or not it is terminating.
    pub fn take_off(&mut self, pod: Resident) {
        if self.staying.binary_search(&pod).is_ok() {
            self.terminate(pod);
        }
        self.remove(pod);
    }

    pub fn on(&self, node: NodeId) -> impl Iterator<Item = PodTypeId> {
        let from_first = match self.occupied.contains(node as usize) {
            true => &self.present[self.present.partition_point(|pod| pod.node < node)..],
            false => &[],
        };
        from_first.iter().take_while(move |pod| pod.node == node).map(|pod| pod.pod_type)
    }
}

/// Adds a weight to the entries of these nodes, in a table by node that stays empty while there is none.
pub fn add_weight(by_node: &mut Vec<i64>, nodes: &NodeSet, weight: i64) {
    by_node.resize(by_node.len().max(nodes.len()), 0);
    nodes.ones().for_each(|node| by_node[node] += weight);
}

/// `DefaultNormalizeScore`: each node's entry in such a table, as a share of the largest among them.
pub fn shares_of_largest(by_node: &[i64], nodes: &[NodeId]) -> Vec<i64> {
    let mut raw: Vec<_> = nodes.iter().map(|&node| by_node.get(node as usize).copied().unwrap_or(0)).collect();
    let largest = raw.iter().copied().max().unwrap_or(0).max(1);
    raw.iter_mut().filter(|score| **score != 0).for_each(|score| *score = MAX_SCORE * *score / largest);
    raw
}
