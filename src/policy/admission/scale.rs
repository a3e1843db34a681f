//! The `scale` subresource and HorizontalPodAutoscalers. They are only ever warned of.

use super::modes;
use super::validate::{Ruling, without_rollout};
use crate::cluster::labels::Text;
use crate::cluster::limits::PodAutoscaler;
use crate::cluster::workload::{Workload, WorkloadId, WorkloadKind};
use crate::policy::Context;
use crate::policy::advice::scaling::at_its_largest;
use crate::policy::settings::Mode;

fn watched<'a>(context: Context<'a>, namespace: &str, id: &WorkloadId) -> Option<&'a Workload> {
    context.cluster.workload(namespace, id).filter(|workload| modes::mode(context, workload) != Mode::Off)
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
        findings: workload.and_then(|workload| at_its_largest(context, workload, name, new)).into_iter().collect(),
        ..Ruling::default()
    }
}
