//! The same judgement on what already runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Context;
use super::assessor::{Assessor, Scratch};
use super::check::{Action, Report, examine};
use super::evidence::{Evidence, unschedulable_pods};
use super::finding::{Code, Finding, counted};
use super::injection;
use super::settings::{self, Mode, Settings, SpreadMode};
use super::validate::needs_new_nodes;
use super::way_out::{self, Remedy};
use crate::cluster::Cluster;
use crate::cluster::meta::{HOST_KEY, ZONE_KEY};
use crate::cluster::pod_spec::Unsatisfiable;
use crate::cluster::workload::{Workload, WorkloadKind};
use crate::placement::budget::Budget;
use crate::placement::taints;
use crate::rollout::{Phase, Plan, Simulation, Verdict};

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
pub struct Entry {
    #[serde(flatten)]
    pub report: Report,
    pub severity: Severity,
    /// The command for the first fix of its stall that can be patched in and would last.
    pub kubectl_patch: Option<String>,
}

pub fn audit(cluster: &Cluster, settings: &Settings, namespace: Option<&str>) -> Vec<Entry> {
    let chosen = cluster.workloads().filter(|workload| namespace.is_none_or(|name| workload.namespace == name));
    let mut entries: Vec<_> = chosen.map(|workload| entry(cluster, settings, workload)).collect();
    entries.sort_by_cached_key(|it| (it.severity, it.report.namespace.clone(), it.report.name.clone(), it.report.kind));
    entries
}

fn entry(cluster: &Cluster, settings: &Settings, workload: &Workload) -> Entry {
    let (budget, scratch) = (Budget::new(Budget::FULL), Scratch::default());
    let assessor =
        Assessor::new(Context { cluster, settings, fresh: true, budget: &budget }, workload, Some(workload), &scratch);
    let (judgement, mut findings) = examine(&assessor);
    let mut kubectl_patch = None;
    match judgement.finding.as_ref().and_then(|finding| way_out::remedy(workload, &finding.fixes)) {
        Some(Remedy::Command(command)) => kubectl_patch = Some(command),
        Some(Remedy::AtTheSource(advice)) => findings[0].message += &format!(" {advice}"),
        None => {}
    }
    let stalls_now = judgement.stall.as_ref().is_some_and(|(stall, _)| stall.certain && stall.phase == Phase::Apply);
    let evidence = Evidence::against(&assessor, stalls_now);
    let is_reported_stuck = evidence.as_ref().is_some_and(Evidence::is_certain);
    let mut verdicts = judgement.verdicts.clone();
    if let Some(evidence) =
        evidence.as_ref().filter(|evidence| !(stalls_now && evidence.is_explained_by(findings[0].code)))
    {
        findings.retain(|finding| finding.code != Code::NeedsNewNodes);
        findings.insert(0, evidence.finding(workload));
        if is_reported_stuck {
            verdicts.apply = Verdict::Stalls;
            verdicts.next_rollout = None;
        } else if verdicts.apply == Verdict::Completes {
            verdicts.apply = Verdict::MayStall;
        }
    } else if findings.is_empty() && unschedulable_pods(cluster, workload).next().is_some() {
        findings.push(needs_new_nodes(workload));
    }
    let can_move = judgement.stall.is_none()
        && evidence.is_none()
        && workload.id.kind != WorkloadKind::DaemonSet
        && workload.replicas > 0;
    let spare = can_move.then(|| no_spare_node(&assessor)).flatten();
    let pile = assessor.today.simulation().filter(|_| can_move).and_then(|simulation| piled_up(&assessor, simulation));
    let severity = match &judgement.stall {
        _ if is_reported_stuck => Severity::StuckNow,
        None if evidence.is_some() => Severity::MayStall,
        Some((stall, _)) if !stall.certain => Severity::MayStall,
        Some((stall, _)) if stall.phase == Phase::Apply && !workload.paused => Severity::StuckNow,
        Some(_) => Severity::NextRolloutStalls,
        None if spare.is_some() => Severity::NoSpareNode,
        None if pile.is_some() => Severity::PiledUp,
        None if findings.is_empty() => Severity::Healthy,
        None => Severity::Advice,
    };
    findings.splice(0..0, spare.into_iter().chain(pile));
    let action = if findings.iter().any(Finding::is_a_concern) { Action::Warn } else { Action::Allow };
    Entry { report: Report::new(workload, &verdicts, action, findings), severity, kubectl_patch }
}

fn no_spare_node(assessor: &Assessor) -> Option<Finding> {
    let (workload, plan) = (assessor.workload(), Plan::of(assessor.workload()));
    let one_more = assessor.verdicts(Plan { replicas: plan.replicas.saturating_add(1), ..plan });
    // A quota or a claim can rule out one more pod too, but then a lost pod still finds a node.
    let lacks_a_node =
        || assessor.today.simulation().is_some_and(|it| it.scene.quota.is_empty() && it.pod().shape.claims.is_empty());
    (one_more.apply == Verdict::Stalls && lacks_a_node()).then(|| {
        let message = format!(
            "{workload} rolls, but no node could take one more pod. Lose a node, and a replica may stay Pending."
        );
        Finding::new(Code::NoSpareNode, message).quiet()
    })
}

fn piled_up(assessor: &Assessor, simulation: &Simulation) -> Option<Finding> {
    let (workload, nodes, pods) = (assessor.workload(), simulation.question.nodes, &simulation.scene.residents);
    let spec = &workload.template.spec;
    if pods.len() < 2 || !spec.required_affinity().is_empty() || spec.preferred_affinity().next().is_some() {
        return None;
    }
    [(HOST_KEY, "on node"), (ZONE_KEY, "in zone")].into_iter().find_map(|(key, place)| {
        let (topology, mut counts) = (nodes.topology(key)?, BTreeMap::new());
        pods.iter()
            .filter_map(|pod| topology.domain_of(pod.node))
            .for_each(|it| *counts.entry(&topology.domain(it).value).or_insert(0) += 1);
        let (fullest, held) =
            counts.into_iter().max_by_key(|&(_, held)| held).filter(|&(_, held)| 2 * held > pods.len())?;
        let domains = topology.domains_meeting(&taints::usable(nodes, simulation.pod()));
        (domains > 1 && (held == pods.len() || held >= 2 * pods.len().div_ceil(domains))).then(|| {
            let message = format!(
                "{workload} has {held} of its {} {place} {fullest}. {}",
                counted(pods.len(), "pod"),
                after_a_restart(assessor, key)
            );
            Finding::new(Code::ReplicasPiledUp, message).quiet()
        })
    })
}

fn after_a_restart(assessor: &Assessor, key: &str) -> &'static str {
    let (context, workload) = (assessor.context, assessor.workload());
    let (constraints, revision_key) =
        (&workload.template.spec.topology_spread_constraints, workload.id.kind.revision_key());
    let has_own_volumes = workload.stateful.as_ref().is_some_and(|stateful| !stateful.claim_templates.is_empty());
    let would_be_injected = || {
        let mode = settings::spread(context, &workload.namespace, workload.spread.as_ref(), &mut Vec::new());
        let is_on = mode != SpreadMode::Off
            && settings::mode(context, &workload.namespace, workload.mode.as_ref(), &mut Vec::new()) != Mode::Off;
        let list = || injection::afresh(assessor, "{}", SpreadMode::Soft, Plan::of(workload)).list.unwrap_or_default();
        is_on
            && workload.id.kind == WorkloadKind::Deployment
            && constraints.is_empty()
            && list().iter().any(|it| it["topologyKey"] == key)
    };
    match constraints.iter().find(|constraint| constraint.topology_key == key) {
        _ if has_own_volumes => "A restart would not even them out where their volumes hold them.",
        Some(it) if !it.match_label_keys.iter().any(|held| held == revision_key) => {
            "A restart may not even them out, since its spread counts the outgoing pods too."
        }
        Some(it) if it.when_unsatisfiable == Unsatisfiable::DoNotSchedule => {
            "A restart would even them out, to within its maxSkew."
        }
        Some(_) => "A restart would likely even them out.",
        None if would_be_injected() => {
            "With the webhook installed, a restart adds spread and would likely even them out."
        }
        None => "A restart may not even them out, since no spread constraint asks for it.",
    }
}
