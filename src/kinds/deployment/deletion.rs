//! Which pods a ReplicaSet deletes in one run: `ActivePodsWithRanks` in `pkg/controller/controller_utils.go`.

use std::cmp::Reverse;

use super::ranks::Spread;
use crate::cluster::Time;
use crate::rollout::Simulation;
use crate::simulate::{Run, RunPod, Stage};

/// A forecast is for a moment that is still to come, so pods that started seconds apart count as alike.
const SECONDS_AHEAD: f64 = 60.0;

pub struct Deletion<'s> {
    /// By set, what the server ranks its pods by.
    spreads: Vec<Option<Spread<'s>>>,
    /// Every node's id is below it.
    node_bound: usize,
    present: Time,
}

impl<'s> Deletion<'s> {
    pub fn new(Simulation { question, model, revisions }: &'s Simulation) -> Self {
        let spreads = revisions.all.iter().map(|set| {
            let pod = model.own.admitted(set.makes.filter(|_| question.is_ranked)?);
            Spread::of(
                question.nodes,
                pod.spec,
                &pod.shape.labels,
                set.desired.max(question.workload.replicas) as usize,
            )
        });
        Self { spreads: spreads.collect(), node_bound: question.nodes.all().len(), present: question.cluster.present }
    }

    /// Unscheduled and unready pods go first, then the cheapest, then those on the node with most pods of the
    /// Deployment, then the youngest. Pods of about one age go by their UID, which is chance.
    pub fn delete(&self, run: &mut Run, set: usize, count: u32) {
        self.rank(&mut run.pods, set);
        let mut crowding = vec![0_u32; self.node_bound];
        for node in run.pods.iter().filter(|pod| pod.is_active()).filter_map(|pod| pod.node) {
            crowding[node as usize] += 1;
        }
        let candidates = || run.pods.iter().enumerate().filter(|(_, pod)| pod.revision == set && pod.is_active());
        let first = candidates().next().map(|(_, pod)| pod.since);
        let ages_differ = candidates().any(|(_, pod)| Some(pod.since) != first);
        // Ages are compared by their logarithm, whose steps fall elsewhere at each moment.
        let shift = ages_differ.then(|| run.picker.random.f64());
        let mut ranked = Vec::with_capacity(run.pods.len());
        for (index, pod) in candidates() {
            let crowding = pod.node.map_or(0, |node| crowding[node as usize]);
            let age = shift.map(|shift| (self.age_of(pod).log2() + shift) as u32);
            ranked.push((pod.stage, pod.deletion_cost, Reverse(crowding), age, run.picker.random.u32(..), index));
        }
        ranked.select_nth_unstable(count as usize - 1);
        ranked[..count as usize].iter().for_each(|&(.., index)| run.delete(index));
    }

    fn age_of(&self, pod: &RunPod) -> f64 {
        SECONDS_AHEAD + f64::from(pod.since.map_or(0, |since| self.present.saturating_sub(since)))
    }

    /// As the server would have by now. Deleting the cheapest pods leaves the others' costs right.
    fn rank(&self, pods: &mut [RunPod], set: usize) {
        let Some(spread) = &self.spreads[set] else { return };
        let mut ready: Vec<_> =
            pods.iter_mut().filter(|pod| pod.revision == set && pod.stage == Stage::Ready).collect();
        if ready.iter().all(|pod| pod.is_ranked) {
            return;
        }
        let held: Vec<_> = ready.iter().filter_map(|pod| Some((pod.node?, Some(pod.deletion_cost)))).collect();
        for (pod, cost) in ready.iter_mut().zip(spread.costs(&held)) {
            (pod.deletion_cost, pod.is_ranked) = (cost, true);
        }
    }
}
