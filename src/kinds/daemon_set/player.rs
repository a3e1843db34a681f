//! The DaemonSet controller in one run. Its pods have no choice of node, so only those are played that may preempt.

use super::node_by_node::NodeByNode;
use crate::cluster::{NodeId, NodeSet, ids};
use crate::rollout::Phase;
use crate::simulate::{Player, Run, RunPod, Stage};

impl NodeByNode<'_, '_> {
    fn is_old_on(&self, pod: &RunPod, nodes: &NodeSet) -> bool {
        self.simulation.revisions.is_old(pod.revision) && pod.node.is_some_and(|node| nodes.contains(node as usize))
    }

    fn new_pod(&self, node: NodeId) -> RunPod {
        let revisions = &self.simulation.revisions;
        RunPod::new(revisions.old().len(), revisions.new).made_for(node)
    }

    fn takes_a_new_pod(&self, node: NodeId) -> bool {
        let (model, revisions) = (&self.simulation.model, &self.simulation.revisions);
        self.feasible.contains(node as usize)
            && (self.surge == 0 || model.fits_beside(revisions.new, node, &self.residents(node, revisions.old_types())))
    }

    fn delete_old_pods(&self, run: &mut Run, nodes: &NodeSet) {
        for index in 0..run.pods.len() {
            if run.pods[index].is_active() && self.is_old_on(&run.pods[index], nodes) {
                run.delete(index);
            }
        }
        while run.step() {}
    }

    /// Returns how many of these nodes are left without a new pod.
    fn update(&self, run: &mut Run, nodes: &NodeSet) -> usize {
        if self.surge == 0 {
            self.delete_old_pods(run, nodes);
        }
        ids(nodes).for_each(|node| _ = run.create(self.new_pod(node)));
        while run.step() {}
        let ready = run.pods.iter().filter(|pod| pod.stage == Stage::Ready);
        let updated: NodeSet = ready.filter_map(|pod| Some(pod.target? as usize)).collect();
        self.delete_old_pods(run, &updated);
        nodes.difference_count(&updated)
    }
}

impl Player for NodeByNode<'_, '_> {
    fn forecasts_landings(&self) -> bool {
        false
    }

    fn play(&self, run: &mut Run, _: Phase) -> bool {
        let old = run.pods.iter().filter(|pod| self.simulation.revisions.is_old(pod.revision));
        let with_old: NodeSet = old.filter_map(|pod| Some(pod.node? as usize)).collect();
        let is_due = |&node: &usize| {
            !self.updated.contains(node) && !self.dead.contains(node) && (self.is_rolling || !with_old.contains(node))
        };
        let (roomy, full): (NodeSet, NodeSet) =
            self.targets.ones().filter(is_due).partition(|&node| self.takes_a_new_pod(node as NodeId));

        let is_targeted = |pod: &&RunPod| pod.node.is_some_and(|node| self.targets.contains(node as usize));
        let kept = run.pods.iter().filter(is_targeted).filter(|pod| !self.is_old_on(pod, &roomy)).cloned();
        let mut pods: Vec<_> = kept.chain(ids(&roomy).map(|node| self.new_pod(node).ready_on(node))).collect();
        if full.is_clear() || !self.simulation.model.may_preempt(self.simulation.revisions.new) {
            // Any of them may be the one that waits, for what another workload's rollout frees on its node.
            pods.extend(ids(&full).map(|node| self.new_pod(node)));
            run.skip_to(pods);
            return full.is_clear();
        }
        run.skip_to(pods);
        // A node without an old pod waits for no other, and one that is stuck holds up the rest.
        let mut stuck = self.update(run, &full.difference(&with_old).collect());
        let mut waiting: Vec<_> = full.intersection(&with_old).collect();
        run.picker.random.shuffle(&mut waiting);
        while stuck < self.at_once && !waiting.is_empty() {
            let batch = waiting.split_off(waiting.len().saturating_sub(self.at_once - stuck));
            stuck += self.update(run, &batch.into_iter().collect());
        }
        stuck == 0
    }
}
