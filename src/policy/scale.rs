//! The `scale` subresource and HorizontalPodAutoscalers. They are only ever warned of.

use super::Context;
use super::assessor::{Assessor, Scratch};
use super::finding::{Code, Finding, Fix};
use super::settings::{self, Mode};
use super::strategy_search::least_that_works;
use super::validate::{Judgement, Ruling, without_rollout};
use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::limits::PodAutoscaler;
use crate::cluster::workload::{Workload, WorkloadId, WorkloadKind};
use crate::rollout::Plan;

fn watched<'a>(context: Context<'a>, namespace: &str, id: &WorkloadId) -> Option<&'a Workload> {
    let workload = context.cluster.workload(namespace, id)?;
    (settings::mode(context, namespace, workload.mode.as_ref(), &mut Vec::new()) != Mode::Off).then_some(workload)
}

/// A Scale has no template, so the workload comes from the cache.
pub fn validate_scale(context: Context, namespace: &str, id: &WorkloadId, from: u32, to: u32) -> Ruling {
    let Some(stored) = watched(context, namespace, id) else { return Ruling::default() };
    without_rollout(
        context,
        &Workload { replicas: to, ..stored.clone() },
        &Workload { replicas: from, ..stored.clone() },
    )
}

pub fn validate_autoscaler(
    context: Context,
    namespace: &str,
    name: &Text,
    new: &PodAutoscaler,
    old: Option<&PodAutoscaler>,
) -> Ruling {
    let target = WorkloadKind::named(&new.scale_target_ref.kind)
        .map(|kind| WorkloadId { kind, name: new.scale_target_ref.name.clone() });
    let workload = target.and_then(|id| watched(context, namespace, &id)).filter(|_| context.fresh && old != Some(new));
    Ruling {
        findings: workload.and_then(|it| at_its_largest(context, it, name, new)).into_iter().collect(),
        ..Ruling::default()
    }
}

pub fn autoscalers_of<'a>(
    cluster: &'a Cluster,
    workload: &'a Workload,
) -> impl Iterator<Item = (&'a Text, &'a PodAutoscaler)> {
    cluster.pod_autoscalers.within(&workload.namespace).filter(|(_, autoscaler)| {
        let target = &autoscaler.scale_target_ref;
        target.name == workload.id.name && target.kind == workload.id.kind.name()
    })
}

/// The autoscaler that will move the workload into its range, and the replicas that it then has. None acts on 0.
pub fn rescaled<'a>(cluster: &'a Cluster, workload: &'a Workload) -> Option<(&'a Text, u32)> {
    let (name, autoscaler) = autoscalers_of(cluster, workload).next().filter(|_| workload.replicas > 0)?;
    let (least, most) = autoscaler.range();
    Some((name, workload.replicas.clamp(least, most))).filter(|&(_, replicas)| replicas != workload.replicas)
}

pub fn autoscaler_findings(context: Context, workload: &Workload) -> Vec<Finding> {
    let autoscalers = autoscalers_of(context.cluster, workload);
    autoscalers.filter_map(move |(name, autoscaler)| at_its_largest(context, workload, name, autoscaler)).collect()
}

fn at_its_largest(context: Context, workload: &Workload, name: &Text, autoscaler: &PodAutoscaler) -> Option<Finding> {
    let (most, scratch) = (autoscaler.max_replicas, Scratch::default());
    let largest = Workload { replicas: most, paused: false, ..workload.clone() };
    let assessor = Assessor::new(context, &largest, None, &scratch);
    let Judgement { stall: Some((stall, _)), finding: Some(why), .. } = Judgement::of(&assessor) else { return None };
    let lead = format!("At the {most} replicas that HorizontalPodAutoscaler {name} allows:");
    let least = autoscaler.range().0;
    let safe = least_that_works(1, most.saturating_sub(least), |fewer| {
        assessor.verdicts(Plan { replicas: most - fewer, ..stall.plan }).all_complete().then_some(most - fewer)
    });
    stall.certain.then(|| Finding {
        summary: format!("{lead} {}", why.summary),
        fixes: safe.map(|it| Fix { advice: format!("set maxReplicas: {it}"), ..Fix::default() }).into_iter().collect(),
        ..Finding::new(Code::HpaExceedsRoom, format!("{lead} {}", why.message))
    })
}
