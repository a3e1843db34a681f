//! Which mode holds for a workload: its annotation, else its namespace's label, else the flag.

use std::sync::Arc;

use crate::assessment::Context;
use crate::cluster::fields::meta::SPREAD_KEY;
use crate::cluster::{Cluster, MODE_KEY, Text, Workload};
use crate::findings::Finding;
use crate::findings::wording::notices;
use crate::settings::{Choice, Mode, Settings, SpreadMode};

/// No annotation undoes this.
pub fn is_opted_out(cluster: &Cluster, namespace: &str) -> bool {
    label(cluster, namespace, MODE_KEY).is_some_and(|mode| Mode::named(mode) == Some(Mode::Off))
}

pub fn mode(context: Context, workload: &Workload) -> Mode {
    if is_opted_out(context.cluster, &workload.namespace) {
        return Mode::Off;
    }
    choose(context, workload, MODE_KEY, &workload.mode, &mut Vec::new()).unwrap_or(context.settings.mode)
}

/// For what has no annotation of ours.
pub fn mode_in(cluster: &Cluster, settings: &Settings, namespace: &str) -> Mode {
    label(cluster, namespace, MODE_KEY).and_then(|mode| Mode::named(mode)).unwrap_or(settings.mode)
}

pub fn spread(context: Context, workload: &Workload) -> SpreadMode {
    choose(context, workload, SPREAD_KEY, &workload.spread, &mut Vec::new()).unwrap_or(context.settings.spread)
}

/// A finding for each value that was passed over.
pub fn misspellings(context: Context, workload: &Workload) -> Vec<Finding> {
    let mut misspelt = Vec::new();
    choose::<Mode>(context, workload, MODE_KEY, &workload.mode, &mut misspelt);
    choose::<SpreadMode>(context, workload, SPREAD_KEY, &workload.spread, &mut misspelt);
    misspelt
}

fn label<'a>(cluster: &'a Cluster, namespace: &str, key: &str) -> Option<&'a Text> {
    cluster.namespaces.named(namespace)?.labels.get(key)
}

fn choose<T: Choice>(
    context: Context,
    workload: &Workload,
    key: &str,
    annotation: &Option<Arc<Text>>,
    misspelt: &mut Vec<Finding>,
) -> Option<T> {
    let sources =
        [("annotation", annotation.as_deref()), ("namespace label", label(context.cluster, &workload.namespace, key))];
    sources.into_iter().find_map(|(source, value)| {
        let chosen = T::named(value?);
        if chosen.is_none() {
            misspelt.push(notices::invalid_setting::<T>(source, key, value?));
        }
        chosen
    })
}
