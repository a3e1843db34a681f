//! What the server asks of each stored workload: only whether it is stuck, or would be.

use crate::admission::waivers::is_waived;
use crate::assessment::{Assessor, Severity, modes};
use crate::cluster::{Cluster, Kind, PodState, Text, Workload, WorkloadKind};
use crate::commands::audit::{assess_stored, audit_stray};
use crate::commands::subject::Subject;
use crate::findings::wording::notes;
use crate::findings::{Code, Finding, Judgement, Stuck, budgets, scaling};
use crate::settings::{Mode, Settings};

/// The severities that the server reports.
pub const REPORTED: [Severity; 6] = [
    Severity::StuckNow,
    Severity::NextRolloutStalls,
    Severity::MayStall,
    Severity::ScalesPastRoom,
    Severity::BlocksDrains,
    Severity::NotJudged,
];

/// A trouble without its words, whose numbers move with every node and pod.
#[derive(Clone, PartialEq)]
pub struct Trouble {
    pub severity: Severity,
    pub codes: Vec<Code>,
}

impl Trouble {
    pub fn of(severity: Severity, findings: &[Finding]) -> Self {
        Self { severity, codes: findings.iter().map(|finding| finding.code).collect() }
    }
}

pub enum Health {
    Sound,
    /// It has no finding, and a pod that is not ready. That is no trouble of ours, but no recovery either.
    Unready,
    /// Gone, opted out, or with nothing but waived findings.
    Unwatched,
    /// Part of what it depends on could not be read. The finding says so, unless that is waived or it is missing itself.
    Unread(Option<Finding>),
    /// The findings are worst first.
    Troubled(Severity, Vec<Finding>),
}

/// Fixes cost most, so they are only for what is about to be reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Fixes {
    Wanted,
    Unwanted,
}

pub fn health(cluster: &Cluster, settings: &Settings, subject: &Subject, fixes: Fixes) -> Health {
    let namespace = &subject.namespace;
    let Some(id) = &subject.workload_id() else { return health_of_another(cluster, settings, subject) };
    let kind = Kind::Workload(id.kind);
    // What was listed before the right was lost may be long out of date.
    if cluster.gaps.is_forbidden(kind) {
        return Health::Unread(None);
    }
    let Some(workload) = cluster.workload(namespace, id) else {
        let is_hidden = cluster.gaps.keys(kind).any(|key| key.0 == namespace && *key.1 == id.name);
        return if is_hidden { Health::Unread(None) } else { health_of_another(cluster, settings, subject) };
    };
    // Each run has a new name. A CronJob is judged in place of its Jobs.
    if id.kind == WorkloadKind::Job && workload.operator_owned {
        return Health::Unwatched;
    }
    assess_stored(cluster, settings, workload, |assessor| {
        if modes::mode(assessor.context, workload) == Mode::Off {
            Health::Unwatched
        } else if let Some(finding) = notes::beside_an_unread_object(cluster, workload) {
            Health::Unread((!is_waived(workload, Code::NotJudged)).then_some(finding))
        } else {
            match without_waived(workload, findings(assessor, fixes)) {
                Health::Sound if has_an_unready_pod(cluster, workload) => Health::Unready,
                health => health,
            }
        }
    })
}

/// Of a budget, or of pods that no stored workload owns.
fn health_of_another(cluster: &Cluster, settings: &Settings, subject: &Subject) -> Health {
    let Subject { namespace, name, .. } = subject;
    if modes::mode_in(cluster, settings, namespace) == Mode::Off {
        return Health::Unwatched;
    }
    if subject.kind == Subject::BUDGET {
        let Some(budget) = cluster.disruption_budgets.get(namespace, name) else { return Health::Unwatched };
        let finding = budgets::failing(cluster, namespace, name, budget);
        return finding.map_or(Health::Sound, |finding| Health::Troubled(Severity::BlocksDrains, vec![finding]));
    }
    let Some(stray) = subject.stray(cluster) else { return Health::Unwatched };
    let serves = |pod: &Text| {
        cluster
            .pods
            .named(namespace, pod)
            .is_none_or(|(_, it)| matches!(it.state, PodState::Ready | PodState::Terminating))
    };
    match audit_stray(cluster, settings, &stray).filter(|entry| entry.severity == Severity::StuckNow) {
        Some(entry) => Health::Troubled(Severity::StuckNow, entry.report.findings.into_iter().take(1).collect()),
        None if stray.pods.iter().all(serves) => Health::Sound,
        None => Health::Unready,
    }
}

fn has_an_unready_pod(cluster: &Cluster, workload: &Workload) -> bool {
    let mut pods = cluster.pods.of_workload(&workload.namespace, &workload.id).flat_map(|group| &group.members);
    pods.any(|pod| matches!(pod.state, PodState::Unbound | PodState::Unready))
}

fn findings(assessor: &Assessor, fixes: Fixes) -> Vec<(Severity, Finding)> {
    let workload = assessor.workload();
    let judgement = Judgement::of(assessor);
    let judgement = if fixes == Fixes::Wanted { judgement.with_fixes(assessor) } else { judgement };
    let Stuck { forecast, reported } = Stuck::of(assessor, &judgement);
    let mut found = Vec::from_iter(reported);
    if let Some(severity) = forecast {
        found.extend(judgement.finding.map(|finding| (severity, finding)));
        return found;
    }
    let not_judged = judgement.finding.filter(|finding| finding.code == Code::NotJudged);
    for finding in not_judged.into_iter().chain(scaling::findings(assessor.context, workload)) {
        let severity = if finding.code == Code::NotJudged { Severity::NotJudged } else { Severity::ScalesPastRoom };
        found.push((severity, finding));
    }
    found
}

fn without_waived(workload: &Workload, mut found: Vec<(Severity, Finding)>) -> Health {
    if found.is_empty() {
        return Health::Sound;
    }
    found.retain(|(_, finding)| !is_waived(workload, finding.code));
    found.sort_by_key(|(severity, finding)| (*severity, finding.code));
    found.dedup_by_key(|(_, finding)| finding.code);
    match found.first() {
        Some(&(worst, _)) => Health::Troubled(worst, found.into_iter().map(|(_, finding)| finding).collect()),
        None => Health::Unwatched,
    }
}
