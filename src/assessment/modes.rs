//! Which mode holds for a workload: its annotation, else its namespace's label, else the flag.

use super::context::Context;
use crate::cluster::fields::meta::SPREAD_KEY;
use crate::cluster::{Cluster, DeletionCost, MODE_KEY, PodState, Text, Workload, WorkloadKind};
use crate::settings::{Choice, Mode, Settings, SpreadMode};

/// No annotation undoes this.
pub fn is_opted_out(cluster: &Cluster, namespace: &str) -> bool {
    label(cluster, namespace, MODE_KEY).is_some_and(|mode| Mode::named(mode) == Some(Mode::Off))
}

pub fn mode(context: Context, workload: &Workload) -> Mode {
    if is_opted_out(context.cluster, &workload.namespace) {
        return Mode::Off;
    }
    chosen(context.cluster, workload, MODE_KEY).unwrap_or(context.settings.mode)
}

/// For what has no annotation of ours.
pub fn mode_in(cluster: &Cluster, settings: &Settings, namespace: &str) -> Mode {
    label(cluster, namespace, MODE_KEY).and_then(|mode| Mode::named(mode)).unwrap_or(settings.mode)
}

pub fn spread(context: Context, workload: &Workload) -> SpreadMode {
    chosen(context.cluster, workload, SPREAD_KEY).unwrap_or(context.settings.spread)
}

/// Whether the server sets the deletion costs of its pods that have a spread.
pub fn is_ranked(context: Context, workload: &Workload) -> bool {
    context.settings.keeps_spread && may_be_ranked(context, workload)
}

/// The same if `--keep-spread` were on. `--spread off` only stops injection, so just a label or an annotation opts out.
pub fn may_be_ranked(context: Context, workload: &Workload) -> bool {
    let mut pods = context.cluster.pods.of_workload(&workload.namespace, &workload.id).flat_map(|group| &group.members);
    workload.id.kind == WorkloadKind::Deployment
        && mode(context, workload) != Mode::Off
        && chosen(context.cluster, workload, SPREAD_KEY) != Some(SpreadMode::Off)
        && !pods.any(|pod| pod.state != PodState::Terminating && matches!(pod.deletion_cost(), DeletionCost::Others(_)))
}

/// What is written under the key of the mode or of the spread, and where. The first that is spelt right holds.
pub fn written<'a>(
    cluster: &'a Cluster,
    workload: &'a Workload,
    key: &str,
) -> impl Iterator<Item = (&'static str, &'a Text)> {
    let annotation = if key == MODE_KEY { &workload.mode } else { &workload.spread };
    let sources =
        [("annotation", annotation.as_deref()), ("namespace label", label(cluster, &workload.namespace, key))];
    sources.into_iter().filter_map(|(source, value)| Some((source, value?)))
}

fn chosen<T: Choice>(cluster: &Cluster, workload: &Workload, key: &str) -> Option<T> {
    written(cluster, workload, key).find_map(|(_, value)| T::named(value))
}

fn label<'a>(cluster: &'a Cluster, namespace: &str, key: &str) -> Option<&'a Text> {
    cluster.namespaces.named(namespace)?.labels.get(key)
}
