//! Autoscalers of pods whose maxima fit one by one, and not together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::applies::with_applies;
use super::neighbour::Neighbour;
use crate::assessment::autoscalers::autoscalers_of;
use crate::assessment::{Assessor, AssessorCache, Context};
use crate::cluster::{Cluster, NodeSet, Nodes, Workload};
use crate::rollout::Verdict;
use crate::scheduler::OutOfSteps;
use crate::scheduler::usable::usable_nodes;
use crate::scheduler::work::cost;
use crate::simulate::{Picker, Picking};

/// A workload with as many replicas as its autoscaler allows.
pub struct AtMost<'a> {
    pub workload: Workload,
    pub stored: Option<&'a Workload>,
}

impl<'a> AtMost<'a> {
    /// `None` if it has no autoscaler.
    pub fn of(cluster: &Cluster, workload: &Workload, stored: Option<&'a Workload>) -> Option<Self> {
        let replicas = autoscalers_of(cluster, workload).map(|(_, autoscaler)| autoscaler.range().1).max()?;
        Some(Self { workload: Workload { replicas, paused: false, ..workload.clone() }, stored })
    }

    fn assess<T>(&self, context: Context, nodes: &Nodes, ask: impl FnOnce(&Assessor) -> T) -> T {
        ask(&Assessor::on(context, nodes, &self.workload, self.stored, &AssessorCache::default()))
    }
}

pub struct Shortfall {
    /// Those that compete for the room that runs out, each with its maximum.
    pub workloads: BTreeMap<Neighbour, u32>,
    pub missing_pods: u32,
}

/// One that fits at its maximum while the others stay as they are, on nodes that cannot grow in number.
struct Contender<'m, 'a> {
    at_most: &'m AtMost<'a>,
    usable: NodeSet,
    has_a_quota: bool,
    /// Its priority, and its requests of CPU and memory.
    size: (i32, [i64; 2]),
}

impl<'m, 'a> Contender<'m, 'a> {
    fn of(context: Context, at_most: &'m AtMost<'a>) -> Option<Self> {
        at_most.assess(context, &context.cluster.nodes, |assessor| {
            let simulation = assessor.today.simulation()?;
            let (pod, has_a_quota) = (simulation.pod(), !simulation.model.quota.is_empty());
            let is_limited = has_a_quota || !assessor.can_grow();
            let is_one = is_limited
                && !pod.shape.is_a_placeholder()
                && assessor.today.forecast(assessor.plan()).apply == Verdict::Completes;
            is_one.then(|| Self {
                at_most,
                usable: usable_nodes(&context.cluster.nodes, pod),
                has_a_quota,
                size: (pod.shape.priority, ["cpu", "memory"].map(|name| pod.shape.requests.amount(name))),
            })
        })
    }

    fn competes_with(&self, other: &Self) -> bool {
        let is_in_one_namespace = self.at_most.workload.namespace == other.at_most.workload.namespace;
        !self.usable.is_disjoint(&other.usable) || (self.has_a_quota && is_in_one_namespace)
    }
}

/// `changed` take the place of what the cluster has. `None` if all fit, or if the changed ones play no part.
pub fn shortfall(context: Context, changed: Vec<AtMost>) -> Result<Option<Shortfall>, OutOfSteps> {
    let cluster = context.cluster;
    let asked_about: BTreeSet<_> = changed.iter().map(|it| Neighbour::of(&it.workload)).collect();
    // Under an autoscaler of nodes this ends it, before any other workload is looked at.
    if !changed.is_empty() && changed.iter().all(|it| Contender::of(context, it).is_none()) {
        return Ok(None);
    }
    let mut all: BTreeMap<_, _> = stored(cluster).chain(changed).map(|it| (Neighbour::of(&it.workload), it)).collect();
    all.retain(|_, it| it.stored.is_none_or(|stored| stored.replicas < it.workload.replicas));
    if all.len() < 2 {
        return Ok(None);
    }
    context.work.spend(cost::WORKLOAD_ASKED * all.len())?;
    let mut contenders: Vec<_> = all.values().filter_map(|it| Contender::of(context, it)).collect();
    // The order that fits most: those with the fewest nodes to choose from, and the largest, go first.
    contenders.sort_by_key(|it| (Reverse(it.size.0), it.usable.count_ones(..), Reverse(it.size.1)));

    let (mut nodes, mut short, mut missing_pods) = (cluster.nodes.clone(), Vec::new(), 0);
    for contender in &contenders {
        let (missing, after) = contender.at_most.assess(context, &nodes, scale_up).ok_or(OutOfSteps)?;
        short.extend((missing > 0).then_some(contender));
        (nodes, missing_pods) = (after, missing_pods + missing);
    }
    let competing = contenders.iter().filter(|it| short.iter().any(|short| it.competes_with(short)));
    let workloads: BTreeMap<_, _> =
        competing.map(|it| (Neighbour::of(&it.at_most.workload), it.at_most.workload.replicas)).collect();
    let is_asked_about = asked_about.is_empty() || asked_about.iter().any(|it| workloads.contains_key(it));
    Ok((workloads.len() > 1 && is_asked_about).then_some(Shortfall { workloads, missing_pods }))
}

fn stored(cluster: &Cluster) -> impl Iterator<Item = AtMost<'_>> {
    let horizontal = cluster.pod_autoscalers.entries().map(|(namespace, _, hpa)| (namespace, hpa));
    let all = horizontal.chain(cluster.scaled_objects.entries().map(|(namespace, _, it)| (namespace, &it.hpa)));
    let targets = all.filter_map(|(namespace, hpa)| cluster.workload(namespace, &hpa.scale_target_ref.workload()?));
    targets.filter_map(|workload| AtMost::of(cluster, workload, Some(workload)))
}

/// How many of its pods do not run, and the nodes with those that do.
fn scale_up(assessor: &Assessor) -> Option<(u32, Nodes)> {
    with_applies(assessor, |applies| {
        let mut run = applies.can_afford_a_run().then(|| applies.play(Picker::new(Picking::ByScoreOfFew, 0)))?;
        let [made, placed] = [run.pods.len(), run.pods.iter().filter(|pod| pod.node.is_some()).count()];
        let running = if placed < made && assessor.growth().is_coming() { made } else { placed };
        let nodes = run.settle(assessor.context.settings);
        (!applies.is_incomplete()).then_some((applies.plan.replicas.saturating_sub(running as u32), nodes))
    })
}
