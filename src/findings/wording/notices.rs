//! What the webhook did, or could not do.

use super::strategy::{differences, serving};
use crate::assessment::AutoscalerName;
use crate::cluster::fields::meta::SPREAD_KEY;
use crate::cluster::{Cluster, Manifest, Strategy, Workload};
use crate::findings::{Code, Finding, counted};
use crate::settings::Choice;

const NO_PROBE: &str =
    "It has no readiness probe, so set minReadySeconds, or a release that crashes after it starts replaces every pod.";

/// `why` is the finding for the stall that it repairs. `check` prints that itself, so only the warning repeats it.
pub fn repaired(manifest: &Manifest, from: Strategy, to: Strategy, over_written: bool, why: &Finding) -> Finding {
    let over = if over_written { format!(" over your {}", from.max_unavailable) } else { String::new() };
    let message = format!("Set {}{over} ({}).", differences(from, to), serving(&manifest.workload, to));
    let summary = format!("{message} Without it: {}", why.summary);
    let mut finding = Finding { summary, ..Finding::new(Code::Repaired, message) };
    if manifest.trusts_a_started_pod() {
        finding.add_sentence(NO_PROBE);
        finding.add_to_warning_if_it_fits("No readiness probe: set minReadySeconds.");
    }
    finding
}

pub fn repair_event(manifest: &Manifest, from: Strategy, to: Strategy) -> String {
    let advice = if manifest.trusts_a_started_pod() { format!(" {NO_PROBE}") } else { String::new() };
    format!("Set {}, since a rollout would otherwise hang.{advice}", differences(from, to))
}

pub fn repair_kept(workload: &Workload, kept: Strategy) -> Finding {
    Finding::new(
        Code::Repaired,
        format!("{workload}: kept {} from an earlier repair.", differences(workload.strategy, kept)),
    )
}

#[derive(Clone, Copy)]
pub enum Undoing {
    NotNeeded,
    WouldCostReplicas,
}

pub fn repair_undone(workload: &Workload, authors: Strategy, why: Undoing) -> Finding {
    let why = match why {
        Undoing::NotNeeded => "it now rolls without the repair",
        Undoing::WouldCostReplicas => "our repair would stop pods that this update cannot replace",
    };
    Finding::new(
        Code::RepairUndone,
        format!("{workload}: put back {}, as {why}.", differences(workload.strategy, authors)),
    )
}

/// Each key comes with whether its constraint is hard. A single replica has nothing to spread yet.
pub fn spread_injected<'a>(workload: &Workload, keys: impl Iterator<Item = (&'a str, bool)>) -> Finding {
    let keys: Vec<_> = keys.map(|(key, is_hard)| format!("{key}{}", if is_hard { " (hard)" } else { "" })).collect();
    let message = format!("Added topology spread over {} to {workload}.", keys.join(" and "));
    Finding { quiet: workload.replicas <= 1, ..Finding::new(Code::SpreadInjected, message) }
}

pub fn add_the_cost_in_nodes(notice: &mut Finding) {
    let sentence = format!(
        "That can cost nodes: Karpenter may keep one in each zone where one would do. To opt out, set {SPREAD_KEY}=off."
    );
    notice.end_with(&sentence);
}

pub fn spread_kept_soft(workload: &Workload, key: &str, could_stall: bool) -> Finding {
    let why = if could_stall { "could stall a rollout" } else { "cannot be shown to be safe" };
    Finding::new(Code::SpreadKeptSoft, format!("{workload}: kept its spread soft, since DoNotSchedule on {key} {why}."))
}

pub fn spread_merged(workload: &Workload, key: &str) -> Finding {
    let message = format!(
        "{workload}: your constraint on {key} was merged into an injected one, and keeps its matchLabelKeys and \
         nodeTaintsPolicy. Write those out to change them."
    );
    Finding::new(Code::SpreadMerged, message)
}

pub fn invalid_setting<T: Choice>(source: &str, key: &str, value: &str) -> Finding {
    let value: String = value.chars().take(40).collect();
    let known: Vec<_> = T::ALL.iter().map(|&(_, name, _)| name).collect();
    Finding::new(
        Code::InvalidSetting,
        format!("Ignored the {source} {key}={value:?}. Use one of: {}.", known.join(", ")),
    )
}

pub fn stale_cache(cluster: &Cluster, workload: &Workload) -> Finding {
    let why = match cluster.gaps.forbidden().iter().find(|kind| !kind.is_optional()) {
        Some(kind) => format!("elbowroom may not list {}", kind.endpoint().resource()),
        None => "our view of the cluster is not up to date".into(),
    };
    Finding::new(Code::CacheStale, format!("{workload} was not checked: {why}."))
}

pub fn repair_missed(workload: &Workload) -> Finding {
    let why = "the replica of elbowroom that repairs it was not up to date, or not reached";
    Finding::new(Code::CacheStale, format!("{workload} was not repaired: {why}. Its next rollout can be."))
}

pub fn internal_error() -> Finding {
    Finding::new(Code::NotJudged, "This request was not checked, because of an internal error.".into())
}

pub fn request_too_large() -> Finding {
    Finding::new(Code::NotJudged, "This request was not checked: it is too large.".into())
}

pub fn rescaled(autoscaler: AutoscalerName, replicas: u32) -> String {
    format!("{autoscaler} takes it to {}.", counted(replicas, "replica"))
}
