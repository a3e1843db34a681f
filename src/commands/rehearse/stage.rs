//! What drains and upgrades share: the cluster on which their runs are played.

use crate::cluster::{Cluster, Kind, Text};
use crate::findings::Finding;
use crate::findings::wording::notes;
use crate::settings::Settings;
use crate::simulate::{Picker, Picking, PodsByNode, World};

pub struct Stage<'s> {
    pub cluster: &'s mut Cluster,
    pub settings: &'s Settings,
    pods_by_node: PodsByNode,
}

impl<'s> Stage<'s> {
    pub fn new(cluster: &'s mut Cluster, settings: &'s Settings) -> Self {
        Self { pods_by_node: PodsByNode::of(cluster), cluster, settings }
    }

    /// The first run takes the nodes by name and the largest pods first. The others draw their orders at random.
    pub fn world(&mut self, picking: Picking, run: u64) -> World<'_, '_> {
        let mut world = World::new(self.cluster, self.settings, &self.pods_by_node, Picker::new(picking, run));
        world.has_a_racing_queue = run > 0;
        world
    }

    pub fn pods_on(&self, nodes: &[Text]) -> usize {
        nodes.iter().map(|node| self.pods_by_node.on(self.cluster, node).len()).sum()
    }

    /// Why nothing can be said: a kind that every drain depends on could not be read in full.
    pub fn not_judged(&self) -> Option<Finding> {
        let gaps = &self.cluster.gaps;
        let is_unread = |&kind: &Kind| gaps.is_forbidden(kind) || gaps.keys(kind).next().is_some();
        [Kind::DisruptionBudget, Kind::Pod].into_iter().find(is_unread).map(notes::drain_not_judged)
    }
}

/// How many runs to play, where each places so many pods on so many nodes.
pub fn runs(pods: usize, nodes: usize) -> u64 {
    const LOOKS: usize = 2_000_000;
    // A few pods on a few nodes can pack badly in one order of hundreds, and are quick to play.
    let most = if pods <= 32 && nodes <= 32 { 400 } else { 48 };
    (LOOKS / (pods.max(1) * nodes.max(50))).clamp(1, most) as u64
}
