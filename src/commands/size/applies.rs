//! The workloads that get new pods, and the orders in which those may come.

use crate::assessment::neighbours::applies::MOST_PODS;
use crate::assessment::{Assessor, AssessorCache, Context};
use crate::cluster::records::pod_shape::{container_resources, whole_pod};
use crate::cluster::{Cluster, Workload};
use crate::scheduler::WorkLimit;
use crate::simulate::World;

/// A workload of the input, or one at its autoscaler's maximum.
#[derive(Clone)]
pub struct Apply {
    pub workload: Workload,
    /// It only takes room that the pool's pods might have had.
    pub is_elsewhere: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    AsWritten,
    /// A new StatefulSet makes each pod once the last is ready, by when all that was applied with it has its nodes.
    OrdinalsLast,
    /// It leaves the least room in one piece for the largest.
    SmallestFirst,
}

impl Apply {
    /// With a work limit of its own.
    pub fn assess<T>(&self, world: &World, steps: u64, ask: impl FnOnce(&Assessor) -> T) -> T {
        let Self { workload, .. } = self;
        let (cluster, settings) = (&*world.cluster, world.autoscaling.settings);
        let previous = cluster.workload(&workload.namespace, &workload.id).filter(|_| self.is_stored_as_written());
        let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(steps) };
        ask(&Assessor::new(context, workload, previous, &AssessorCache::default()))
    }

    /// Not all its pods would be played, and the count would be too low.
    pub fn is_too_large(&self, cluster: &Cluster) -> bool {
        let Workload { namespace, id, replicas, .. } = &self.workload;
        let stored: usize = cluster.pods.of_workload(namespace, id).map(|group| group.members.len()).sum();
        !self.is_elsewhere && *replicas > MOST_PODS.max(stored as u32)
    }

    /// A hook is deleted and made anew.
    fn is_stored_as_written(&self) -> bool {
        self.workload.hook.is_none() && self.workload.stands_for.is_none()
    }

    fn starts_one_by_one(&self, cluster: &Cluster) -> bool {
        let Workload { stateful, namespace, id, .. } = &self.workload;
        stateful.as_ref().is_some_and(|set| !set.parallel)
            && self.is_stored_as_written()
            && cluster.workload(namespace, id).is_none()
    }

    fn up_to(&self, replicas: u32) -> Self {
        Self { workload: Workload { replicas: replicas.min(self.workload.replicas), ..self.workload.clone() }, ..*self }
    }
}

/// Where one must sit beside another, they come as they are written.
pub fn in_order(applies: &[Apply], order: Order, cluster: &Cluster) -> Vec<Apply> {
    let are_free = applies.iter().all(|it| it.workload.template.spec.required_affinity().is_empty());
    let mut steps = applies.to_vec();
    match order {
        Order::OrdinalsLast if are_free => {
            let mut growing = Vec::new();
            for step in steps.iter_mut().filter(|step| step.starts_one_by_one(cluster)) {
                growing.push(std::mem::replace(step, step.up_to(1)));
            }
            let mut replicas = 1;
            while !growing.is_empty() {
                growing.retain(|set| set.workload.replicas > replicas);
                // A large one comes a few pods at a time, which is quicker to play.
                replicas = replicas.saturating_add(1 + replicas / 8);
                steps.extend(growing.iter().map(|set| set.up_to(replicas)));
            }
        }
        Order::SmallestFirst if are_free => steps.sort_by_cached_key(|Apply { workload, .. }| {
            let spec = &workload.template.spec;
            let requests = whole_pod(spec, &container_resources(spec)).requests;
            (workload.api().runs_once, workload.api().has_replicas, ["cpu", "memory"].map(|it| requests.amount(it)))
        }),
        _ => {}
    }
    steps
}
