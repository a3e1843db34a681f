//! The Deployment and ReplicaSet controllers in one run: `pkg/controller/deployment/rolling.go` and
//! `recreate.go`.

use super::deletion::Deletion;
use super::gates::{Gate, Gates};
use super::scaling::{Sizes, sizes};
use crate::rollout::{Phase, Plan, Revisions, Simulation};
use crate::simulate::{Player, Run, RunPod, Stage};

pub struct DeploymentPlayer<'s> {
    revisions: &'s Revisions,
    deletion: Deletion<'s>,
    plan: Plan,
    gates: Gates,
    is_a_deployment: bool,
}

/// One ReplicaSet's pods.
#[derive(Clone, Copy, Default)]
struct Counts {
    active: u32,
    ready: u32,
}

impl<'s> DeploymentPlayer<'s> {
    /// `None` if its ReplicaSets would make far more pods than it has or wants, as with a huge surge.
    pub fn new(simulation: &'s Simulation, plan: Plan, gates: Gates) -> Option<Self> {
        let revisions = &simulation.revisions;
        let wanted: u64 = sizes(revisions, plan).into_iter().map(u64::from).sum();
        if wanted > 2 * u64::from(plan.replicas) + revisions.pods.len() as u64 {
            return None;
        }
        let is_a_deployment = simulation.question.workload.argo.is_none();
        Some(Self { revisions, deletion: Deletion::new(simulation), plan, gates, is_a_deployment })
    }

    fn count(&self, run: &Run) -> Vec<Counts> {
        let mut counts = vec![Counts::default(); self.revisions.all.len()];
        for pod in &run.pods {
            let count = &mut counts[pod.revision];
            count.active += u32::from(pod.is_active());
            count.ready += u32::from(pod.stage == Stage::Ready);
        }
        counts
    }

    /// One sync, which either grows the new set or shrinks old ones.
    fn roll(&self, sizes: &mut Sizes, counts: &[Counts], target: usize, gates: &[Gate]) {
        let Plan { replicas, strategy, .. } = self.plan;
        let total: u32 = sizes.iter().sum();
        let room = replicas.saturating_add(strategy.surge(replicas)).saturating_sub(total);
        let ahead = if counts[target].ready < replicas { Gate::ahead(gates, counts[target].ready) } else { None };
        let gate = ahead.unwrap_or(Gate::of(replicas, 0));
        let grown = sizes[target].saturating_add(room).min(gate.new.max(sizes[target])).min(replicas);
        if grown != sizes[target] {
            sizes[target] = grown;
            return;
        }
        let must_serve = replicas - self.plan.unavailable();
        let not_yet_ready = sizes[target].saturating_sub(counts[target].ready);
        let beyond_the_gate = (total - sizes[target]).saturating_sub(gate.old);
        let mut may_go = total.saturating_sub(must_serve + not_yet_ready).min(beyond_the_gate);
        for (size, count) in sizes[..target].iter_mut().zip(counts) {
            let unhealthy = size.saturating_sub(count.ready).min(may_go);
            *size -= unhealthy;
            may_go -= unhealthy;
        }
        let spare = counts.iter().map(|count| count.ready).sum::<u32>().saturating_sub(must_serve);
        may_go = may_go.min(spare);
        for size in &mut sizes[..target] {
            let healthy = may_go.min(*size);
            *size -= healthy;
            may_go -= healthy;
        }
    }

    fn recreate(&self, sizes: &mut Sizes, run: &Run, target: usize) {
        sizes[..target].fill(0);
        if run.pods.iter().all(|pod| pod.revision == target) {
            sizes[target] = self.plan.replicas;
        }
    }

    fn resize_sets(&self, run: &mut Run, sizes: &Sizes, counts: &mut [Counts]) {
        for (set, (&size, count)) in sizes.iter().zip(counts).enumerate() {
            if count.active > size {
                self.deletion.delete(run, set, count.active - size);
                // Pods that are not ready went first.
                *count = Counts { active: size, ready: count.ready.min(size) };
            }
            let Some(pod_type) = self.revisions.all[set].makes else { continue };
            while count.active < size && run.create(RunPod::new(set, pod_type)) {
                count.active += 1;
            }
        }
    }

    /// Until nothing more happens. It says whether the set `target` then has all the replicas.
    fn sync(&self, run: &mut Run, target: usize, mut sizes: Sizes, gates: &[Gate]) -> bool {
        let mut counts = self.count(run);
        loop {
            let before = sizes.clone();
            match self.plan.strategy.is_rolling() {
                true => self.roll(&mut sizes, &counts, target, gates),
                false => self.recreate(&mut sizes, run, target),
            }
            self.resize_sets(run, &sizes, &mut counts);
            if sizes != before {
                run.wait_for_a_sync();
            } else if run.step() {
                counts = self.count(run);
            } else {
                return counts[target].ready == self.plan.replicas && run.pods.len() == self.plan.replicas as usize;
            }
        }
    }

    fn sizes_at_rest(&self, run: &Run) -> Sizes {
        self.count(run).iter().map(|count| count.active).collect()
    }
}

impl Player for DeploymentPlayer<'_> {
    /// Runs of an Argo Rollout have not been compared with the real controller.
    fn forecasts_landings(&self) -> bool {
        self.is_a_deployment
    }

    fn play(&self, run: &mut Run, phase: Phase) -> bool {
        let (target, sizes) = match phase {
            Phase::Apply => (self.revisions.old().len(), sizes(self.revisions, self.plan)),
            Phase::NextRollout => (self.revisions.old().len() + 1, self.sizes_at_rest(run)),
        };
        self.sync(run, target, sizes, self.gates.of(phase))
    }

    fn rescale(&self, run: &mut Run) -> bool {
        self.sync(run, self.revisions.old().len(), self.sizes_at_rest(run), &[])
    }
}
