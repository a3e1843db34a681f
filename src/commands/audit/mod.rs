//! The same judgement on what already runs.

mod piles;

use rayon::prelude::*;
use serde::Serialize;

use piles::uneven;

use super::landing::{Landing, LandingRequest};
use super::report::{Report, examine};
use crate::assessment::evidence::awaits_new_nodes;
use crate::assessment::pods::{Ailing, Stray};
use crate::assessment::{Assessor, AssessorCache, Context, Severity};
use crate::cluster::{Cluster, Text, Workload};
use crate::findings::way_out::{self, Remedy};
use crate::findings::wording::{notes, running};
use crate::findings::{Action, Code, Finding, Stuck, budgets, scaling, stuck};
use crate::rollout::{Forecast, Plan, Simulation, Verdict};
use crate::scheduler::WorkLimit;
use crate::settings::Settings;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audited {
    #[serde(flatten)]
    pub report: Report,
    pub severity: Severity,
    /// The command for the first fix of its stall that can be patched in and would last.
    pub kubectl_patch: Option<String>,
    /// That fix, with its price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubectl_patch_fix: Option<String>,
    /// The commands that even out a pile, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub even_out: Vec<String>,
}

#[derive(Serialize)]
pub struct BlockingBudget {
    pub namespace: Text,
    pub name: Text,
    #[serde(flatten)]
    pub finding: Finding,
}

/// With `landing_by`, each entry gets a landing, counted by those labels too.
pub fn audit(
    cluster: &Cluster,
    settings: &Settings,
    namespace: Option<&str>,
    landing_by: Option<&[Text]>,
) -> Vec<Audited> {
    let chosen = cluster.workloads().filter(|workload| namespace.is_none_or(|name| workload.namespace == name));
    let mut chosen: Vec<_> = chosen.collect();
    chosen.sort_by_key(|workload| (&workload.namespace, &workload.id));
    let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::UNHURRIED) };
    let together = scaling::together(context, Vec::new(), &chosen);
    let landing = landing_by.map(|by| LandingRequest::by(by).shared_among(chosen.len(), cluster.nodes.count()));
    let judge = |(index, workload)| {
        let shared = together.iter().filter(|(reader, _)| *reader == index).map(|(_, finding)| finding.clone());
        assess_stored(cluster, settings, workload, |assessor| audit_one(assessor, shared.collect(), landing))
    };
    let mut entries: Vec<_> = chosen.into_par_iter().enumerate().map(judge).collect();
    sort(&mut entries);
    entries
}

/// Worst first.
pub fn sort(entries: &mut [Audited]) {
    entries.sort_by_cached_key(|Audited { report, severity, .. }| {
        (*severity, report.namespace.clone(), report.name.clone(), report.judged_as, report.kind.clone())
    });
}

/// An entry for each owner of other pods that has a finding.
pub fn other_owners(cluster: &Cluster, settings: &Settings, namespace: Option<&str>) -> Vec<Audited> {
    Stray::all(cluster, namespace).par_iter().filter_map(|stray| audit_stray(cluster, settings, stray)).collect()
}

/// `None` if it has no finding. Its controller is not modelled, so it is never said to complete.
pub fn audit_stray(cluster: &Cluster, settings: &Settings, stray: &Stray) -> Option<Audited> {
    let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::FULL) };
    let workload = stray.as_a_workload();
    let stuck = stray.evidence(context).map(|evidence| running::stuck_reported(settings, &workload, &evidence));
    let (apply, action) =
        if stuck.is_some() { (Verdict::Stalls, Action::Warn) } else { (Verdict::Unknown, Action::Allow) };
    let findings: Vec<_> =
        stuck.into_iter().chain(running::lingering(settings, &workload, &stray.ailing(cluster))).collect();
    findings.first()?;
    let mut report =
        Report::new(&workload, &Forecast { apply, next_rollout: None, ..Forecast::COMPLETE }, action, findings);
    report.waive(&workload, settings);
    let severity = match report.findings.first() {
        Some(_) if report.stalls() => Severity::StuckNow,
        Some(_) => Severity::Advice,
        None => Severity::Healthy,
    };
    Some(Audited { report, severity, kubectl_patch: None, kubectl_patch_fix: None, even_out: Vec::new() })
}

/// The budgets that can never allow an eviction, and that no workload's entry tells of.
pub fn other_budgets(cluster: &Cluster, namespace: Option<&str>) -> Vec<BlockingBudget> {
    let chosen = cluster.disruption_budgets.entries().filter(|(held, ..)| namespace.is_none_or(|name| *held == name));
    let blocking = chosen.filter_map(|(namespace, name, budget)| {
        let finding = budgets::over_other_pods(cluster, namespace, name, budget)?;
        Some(BlockingBudget { namespace: namespace.clone(), name: name.clone(), finding })
    });
    let mut blocking: Vec<_> = blocking.collect();
    blocking.sort_by_key(|budget| (budget.namespace.clone(), budget.name.clone()));
    blocking
}

/// Asks about a workload as it is stored, with a work limit of its own.
pub fn assess_stored<T>(
    cluster: &Cluster,
    settings: &Settings,
    workload: &Workload,
    ask: impl FnOnce(&Assessor) -> T,
) -> T {
    let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::FULL) };
    ask(&Assessor::new(context, workload, Some(workload), &AssessorCache::default()))
}

/// `shared` are findings about several workloads, which are told once.
fn audit_one(assessor: &Assessor, shared: Vec<Finding>, landing: Option<LandingRequest>) -> Audited {
    let workload = assessor.workload();
    let (judgement, findings) = examine(assessor);
    let mut report = Report::new(workload, &judgement.forecast, Action::Allow, findings);
    if let Some(stall) = report.findings.first_mut() {
        stall.shared_cause = stall.shared_cause.take().or_else(|| stuck::shared_cause(assessor, &judgement));
    }
    let mut patch = None;
    match judgement
        .finding
        .as_ref()
        .and_then(|finding| way_out::remedy(assessor.context.settings, workload, &finding.fixes))
    {
        Some(Remedy::Command(command, fix)) => patch = Some((command, fix.to_string())),
        Some(Remedy::AtTheSource(advice)) => report.findings[0].add_sentence(&advice),
        None => {}
    }
    let Stuck { forecast, reported } = Stuck::of(assessor, &judgement);
    if judgement.stall().is_some() && forecast.is_none() {
        report.findings.remove(0);
        patch = None;
    }
    let reported = reported.map(|(severity, finding)| {
        add_reported(severity, finding, &mut report);
        severity
    });
    if report.findings.is_empty() && !workload.api().runs_once && awaits_new_nodes(assessor) {
        report.findings.push(notes::needs_new_nodes(workload));
    }

    let stuck = forecast.into_iter().chain(reported).min();
    let can_move = stuck.is_none() && workload.api().has_scale() && workload.replicas > 0;
    let spare = (can_move && has_no_spare_node(assessor)).then(|| running::no_spare_node(workload));
    let (uneven, even_out) = if can_move { uneven(assessor) } else { Default::default() };
    report.findings.splice(0..0, spare.into_iter().chain(uneven));
    report.findings.extend(running::lingering(
        assessor.context.settings,
        workload,
        &Ailing::all_of(assessor.context.cluster, workload),
    ));
    report.findings.extend(shared);
    report.waive(workload, assessor.context.settings);
    let has = |code| report.finding(code).is_some();
    let is_told = report.findings.iter().any(|finding| finding.code.is_a_stall());
    let severity = match stuck {
        Some(severity) if is_told => severity,
        _ if has(Code::NoSpareNode) => Severity::NoSpareNode,
        _ if has(Code::ReplicasPiledUp) || has(Code::SpreadBroken) => Severity::PiledUp,
        _ if report.findings.is_empty() => Severity::Healthy,
        _ => Severity::Advice,
    };
    if report.findings.iter().any(Finding::is_a_concern) {
        report.action = Action::Warn;
    }
    report.landing = landing.map(|request| Landing::of(assessor, request));
    let (kubectl_patch, kubectl_patch_fix) = patch.unzip();
    Audited { report, severity, kubectl_patch, kubectl_patch_fix, even_out }
}

/// What the cluster reports wins over the model.
fn add_reported(severity: Severity, finding: Finding, report: &mut Report) {
    report.findings.retain(|finding| finding.code != Code::NeedsNewNodes);
    report.findings.insert(0, finding);
    if severity == Severity::StuckNow {
        report.apply = Verdict::Stalls;
        report.next_rollout = None;
    } else if report.apply == Verdict::Completes {
        report.apply = Verdict::MayStall;
    }
}

fn has_no_spare_node(assessor: &Assessor) -> bool {
    let plan = assessor.plan();
    // A quota or a claim can rule out one more pod too, but then a lost pod still finds a node.
    let only_nodes_limit_it =
        |simulation: &Simulation| simulation.model.quota.is_empty() && simulation.pod().shape.claims.is_empty();
    assessor.forecast(Plan { replicas: plan.replicas.saturating_add(1), ..plan }).apply == Verdict::Stalls
        && assessor.today.simulation().is_some_and(only_nodes_limit_it)
}
