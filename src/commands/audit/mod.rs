//! The same judgement on what already runs.

mod piles;

use rayon::prelude::*;
use serde::Serialize;

use piles::piled_up;

use super::landing::Landing;
use super::report::{Report, examine};
use crate::assessment::context::Context;
use crate::assessment::evidence::{Evidence, awaits_new_nodes};
use crate::assessment::{Assessor, AssessorCache, Stall};
use crate::cluster::Cluster;
use crate::cluster::fields::labels::Text;
use crate::cluster::records::workload::{Workload, WorkloadKind};
use crate::findings::budgets;
use crate::findings::finding::{Action, Code, Finding};
use crate::findings::way_out::{self, Remedy};
use crate::findings::wording::{notes, running};
use crate::rollout::forecast::Verdict;
use crate::rollout::question::Plan;
use crate::rollout::simulation::Simulation;
use crate::scheduler::work::WorkLimit;
use crate::settings::Settings;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    StuckNow,
    NextRolloutStalls,
    MayStall,
    NoSpareNode,
    PiledUp,
    Advice,
    Healthy,
}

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
    let chosen: Vec<_> = chosen.collect();
    let judge = |workload| assess_stored(cluster, settings, workload, |assessor| audit_one(assessor, landing_by));
    let mut entries: Vec<_> = chosen.into_par_iter().map(judge).collect();
    entries.sort_by_cached_key(|Audited { report, severity, .. }| {
        (*severity, report.namespace.clone(), report.name.clone(), report.kind)
    });
    entries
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

fn audit_one(assessor: &Assessor, landing_by: Option<&[Text]>) -> Audited {
    let workload = assessor.workload();
    let (judgement, findings) = examine(assessor);
    let mut report = Report::new(workload, &judgement.forecast, Action::Allow, findings);
    let mut patch = None;
    match judgement.finding.as_ref().and_then(|finding| way_out::remedy(workload, &finding.fixes)) {
        Some(Remedy::Command(command, fix)) => patch = Some((command, fix.to_string())),
        Some(Remedy::AtTheSource(advice)) => report.findings[0].add_sentence(&advice),
        None => {}
    }
    let stalls_now = judgement.stall().is_some_and(Stall::is_immediate);
    let evidence = Evidence::against(assessor, stalls_now);
    match &evidence {
        Some(evidence) => weigh(evidence, workload, stalls_now, &mut report),
        None if report.findings.is_empty() && !workload.api().runs_once && awaits_new_nodes(assessor) => {
            report.findings.push(notes::needs_new_nodes(workload));
        }
        None => {}
    }

    let can_move =
        judgement.diagnosis.is_none() && evidence.is_none() && workload.api().has_scale() && workload.replicas > 0;
    let spare = (can_move && has_no_spare_node(assessor)).then(|| running::no_spare_node(workload));
    let (pile, even_out) = can_move.then(|| piled_up(assessor)).flatten().unzip();
    report.findings.splice(0..0, spare.into_iter().chain(pile));
    report.waive(workload, assessor.context.settings);
    let has = |code| report.finding(code).is_some();
    let is_told = report.findings.iter().any(|finding| finding.code.is_a_stall());
    let evidence = evidence.filter(|_| is_told);
    let severity = match judgement.stall().filter(|_| is_told) {
        _ if evidence.as_ref().is_some_and(Evidence::is_certain) => Severity::StuckNow,
        Some(stall) if !stall.certain => Severity::MayStall,
        Some(_) if stalls_now && !workload.paused && workload.id.kind != WorkloadKind::CronJob => Severity::StuckNow,
        Some(_) => Severity::NextRolloutStalls,
        None if evidence.is_some() => Severity::MayStall,
        None if has(Code::NoSpareNode) => Severity::NoSpareNode,
        None if has(Code::ReplicasPiledUp) => Severity::PiledUp,
        None if report.findings.is_empty() => Severity::Healthy,
        None => Severity::Advice,
    };
    if report.findings.iter().any(Finding::is_a_concern) {
        report.action = Action::Warn;
    }
    report.landing = landing_by.map(|labels| Landing::of(assessor, labels));
    let (kubectl_patch, kubectl_patch_fix) = patch.unzip();
    Audited { report, severity, kubectl_patch, kubectl_patch_fix, even_out: even_out.unwrap_or_default() }
}

/// Quotes the evidence, unless the model's own finding already tells it.
fn weigh(evidence: &Evidence, workload: &Workload, stalls_now: bool, report: &mut Report) {
    if stalls_now && is_explained_by(evidence, &report.findings[0]) {
        return;
    }
    report.findings.retain(|finding| finding.code != Code::NeedsNewNodes);
    report.findings.insert(0, running::stuck_reported(workload, evidence));
    if evidence.is_certain() {
        report.apply = Verdict::Stalls;
        report.next_rollout = None;
    } else if report.apply == Verdict::Completes {
        report.apply = Verdict::MayStall;
    }
}

/// Whether the finding for a stall of the apply tells what the cluster reports.
pub fn is_explained_by(evidence: &Evidence, stall: &Finding) -> bool {
    !evidence.is_about_creation() || matches!(stall.code, Code::PodRejected | Code::QuotaExhausted)
}

fn has_no_spare_node(assessor: &Assessor) -> bool {
    let plan = assessor.plan();
    // A quota or a claim can rule out one more pod too, but then a lost pod still finds a node.
    let only_nodes_limit_it =
        |simulation: &Simulation| simulation.model.quota.is_empty() && simulation.pod().shape.claims.is_empty();
    assessor.forecast(Plan { replicas: plan.replicas.saturating_add(1), ..plan }).apply == Verdict::Stalls
        && assessor.today.simulation().is_some_and(only_nodes_limit_it)
}
