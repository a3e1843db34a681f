//! The `scale` subresource, HorizontalPodAutoscalers and ScaledObjects. They get warnings, and are never denied.

use super::validate::{Others, Ruling, without_rollout};
use crate::assessment::autoscalers::{Autoscaler, is_made_by_keda};
use crate::assessment::neighbours::maxima::AtMost;
use crate::assessment::{Context, modes};
use crate::cluster::{Workload, WorkloadId};
use crate::findings::scaling::{over_its_range, together};
use crate::scheduler::WorkLimit;
use crate::settings::Mode;

fn watched<'a>(context: Context<'a>, namespace: &str, id: &WorkloadId) -> Option<&'a Workload> {
    context.cluster.workload(namespace, id).filter(|workload| modes::mode(context, workload) != Mode::Off)
}

/// A Scale has no template, so the workload comes from the cache.
pub fn validate_scale(context: Context, namespace: &str, id: &WorkloadId, from: u32, to: u32) -> Ruling {
    let Some(stored) = watched(context, namespace, id) else { return Ruling::default() };
    let scaled_to = |replicas| Workload { replicas, ..stored.clone() };
    without_rollout(context, &scaled_to(to), &scaled_to(from), Others::Told)
}

pub fn validate_autoscaler(
    context: Context,
    namespace: &str,
    name: &str,
    new: Autoscaler,
    old: Option<Autoscaler>,
) -> Ruling {
    // Its ScaledObject was judged already, and only KEDA would read the warning.
    let is_a_copy =
        matches!(new, Autoscaler::Horizontal(hpa) if is_made_by_keda(context.cluster, namespace, name, hpa));
    if !context.fresh || old == Some(new) || !new.runs_replicas() || is_a_copy {
        return Ruling::default();
    }
    let workload = new.target().workload().and_then(|id| watched(context, namespace, &id));
    let Some(workload) = workload else { return Ruling::default() };
    let beside_the_others = || {
        let replicas = Some(new.range().1).filter(|&most| old.is_none_or(|old| old.range().1 < most))?;
        let at_most =
            AtMost { workload: Workload { replicas, paused: false, ..workload.clone() }, stored: Some(workload) };
        context.work.limited(WorkLimit::NEIGHBOURS, || together(context, vec![at_most], &[workload]))
    };
    let finding = over_its_range(context, workload, new.named(name), new).or_else(|| Some(beside_the_others()?.1));
    Ruling { findings: finding.into_iter().collect(), ..Ruling::default() }
}
