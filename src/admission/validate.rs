//! Judges the final object: warns of what it finds, and denies only a certain, self-inflicted deadlock.

use super::authorship::Authorship;
use super::submission::{Change, Submission};
use super::{borrowers, injection, repair, waivers};
use crate::assessment::{Assessor, AssessorCache, Context, Diagnosis, Doubt, modes};
use crate::cluster::fields::meta::SPREAD_KEY;
use crate::cluster::{MODE_KEY, Manifest, Workload};
use crate::findings::wording::notices;
use crate::findings::{Code, Finding, Judgement, landing, lint, neighbours, scaling, way_out};
use crate::rollout::{Forecast, Phase, Plan, Simulation, Verdict};
use crate::scheduler::Rule;
use crate::settings::{Choice, Mode, SpreadMode};

#[derive(Default)]
pub struct Ruling {
    /// `None` if the request needed no judging.
    pub forecast: Option<Forecast>,
    pub findings: Vec<Finding>,
    /// The finding for which the request is denied. It is not among `findings`.
    pub denial: Option<Finding>,
    /// It is denied, or might be but for a missed repair or a missing right.
    pub needs_confirming: bool,
}

impl Ruling {
    fn on_a_stale_cache(context: Context, workload: &Workload) -> Self {
        Self { findings: vec![notices::stale_cache(context.cluster, workload)], ..Self::default() }
    }
}

/// Whether a ruling tells what the change does to other workloads.
#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Told,
    /// `check` tells that itself, among the other workloads of its input.
    LeftOut,
}

pub fn validate(context: Context, submission: &Submission, others: Others) -> Ruling {
    let workload = &submission.new.workload;
    let mode = modes::mode(context, workload);
    if mode == Mode::Off || submission.new.meta.deletion_timestamp.is_some() {
        return Ruling::default();
    }
    let change = Change::of(context.cluster, workload, submission.previous());
    let mut ruling = match submission.previous() {
        Some(previous) if change == Change::NoRollout => without_rollout(context, workload, previous, others),
        _ if !context.fresh => Ruling::on_a_stale_cache(context, workload),
        _ => with_rollout(context, submission, mode, change, others),
    };
    if context.fresh && ruling.denial.is_none() && others == Others::Told {
        ruling.findings.extend(borrowers::findings(context, workload, submission.previous(), |_| false));
    }
    ruling.findings.extend(misspellings::<Mode>(context, workload, MODE_KEY));
    ruling.findings.extend(misspellings::<SpreadMode>(context, workload, SPREAD_KEY));
    ruling.findings.extend(injection::announcement(context.cluster, submission));
    ruling.findings.extend(waivers::misspellings(workload));
    ruling.findings.retain(|finding| !waivers::is_waived(workload, finding.code));
    ruling
}

/// A finding for each value of a setting that was passed over.
fn misspellings<T: Choice>(context: Context, workload: &Workload, key: &str) -> Vec<Finding> {
    let misspelt = modes::written(context.cluster, workload, key).take_while(|(_, value)| T::named(value).is_none());
    misspelt.map(|(source, value)| notices::invalid_setting::<T>(source, key, value)).collect()
}

/// For a change that starts no rollout. It is never denied, and is warned only of what it causes.
pub fn without_rollout(context: Context, workload: &Workload, previous: &Workload, others: Others) -> Ruling {
    if (Plan::of(workload), workload.digest) == (Plan::of(previous), previous.digest) {
        return Ruling::default();
    }
    if !context.fresh {
        return Ruling::on_a_stale_cache(context, workload);
    }
    let growth = AssessorCache::default();
    let assessor = Assessor::new(context, workload, Some(previous), &growth);
    let judgement = Judgement::of(&assessor);
    let outcome = |judgement: &Judgement| {
        (judgement.finding.as_ref().map(|finding| finding.code), judgement.stall().map(|stall| stall.phase))
    };
    let outcome_before =
        || outcome(&Judgement::of(&Assessor::new(context, previous, Some(previous), &AssessorCache::default())));
    let is_always_told = |finding: &Finding| finding.quiet || finding.code == Code::NotJudged;
    let is_new =
        judgement.finding.as_ref().is_some_and(|it| is_always_told(it) || outcome(&judgement) != outcome_before());
    let forecast = judgement.forecast.clone();
    let finding = if is_new { judgement.with_fixes(&assessor).finding } else { None };
    let mut findings: Vec<_> = finding.into_iter().chain(scaling::broken_spread(&assessor)).collect();
    if others == Others::Told {
        findings.extend(neighbours::warnings(&assessor, &forecast));
    }
    Ruling { forecast: Some(forecast), findings, ..Ruling::default() }
}

fn with_rollout(context: Context, submission: &Submission, mode: Mode, change: Change, others: Others) -> Ruling {
    let workload = &submission.new.workload;
    let growth = AssessorCache::default();
    let assessor = Assessor::new(context, workload, submission.previous(), &growth);
    let judgement = Judgement::of(&assessor);
    let deserves_denial = judgement
        .diagnosis
        .as_ref()
        .is_some_and(|diagnosis| is_denied(&assessor, &submission.new, diagnosis, mode, change));
    // Its author has done nothing wrong: the replica that took `/mutate` was behind, or out of reach.
    let missed_its_repair = deserves_denial && repair::was_missed(context, submission, mode);
    let denied = deserves_denial && !missed_its_repair && !context.work.is_exhausted();
    let Judgement { forecast, diagnosis, mut finding } = judgement.with_fixes(&assessor);
    let denial = if denied { finding.take() } else { None };
    let denial =
        denial.map(|finding| Finding { way_out: Some(way_out::of_a_denial(context.settings, workload)), ..finding });
    let missed = missed_its_repair.then(|| notices::repair_missed(workload));
    let mut findings: Vec<_> =
        finding.into_iter().chain(missed).chain(lint::findings(&assessor, lint::Level::Warning)).collect();
    if diagnosis.is_none() {
        findings.extend(scaling::findings(context, workload));
        let has_injected_spread = injection::annotation(&submission.new).is_some();
        findings.extend(landing::warnings(&assessor, has_injected_spread));
    }
    if denial.is_none() && others == Others::Told {
        // Last, since it may use up the work limit. Its findings still come before advice, which may be cut.
        let before_advice = findings.iter().take_while(|it| it.code.is_a_stall()).count();
        findings.splice(before_advice..before_advice, neighbours::warnings(&assessor, &forecast));
    }
    let lacks_a_right = diagnosis.is_some_and(|diagnosis| matches!(diagnosis.doubt, Some(Doubt::Forbidden(_))));
    Ruling { forecast: Some(forecast), findings, denial, needs_confirming: deserves_denial || lacks_a_right }
}

fn is_denied(assessor: &Assessor, manifest: &Manifest, diagnosis: &Diagnosis, mode: Mode, change: Change) -> bool {
    let Diagnosis { stall, causes, doubt, .. } = diagnosis;
    let workload = assessor.workload();
    let adopts_running_pods = || assessor.today.simulation().is_some_and(Simulation::has_running_pods);
    // Many charts' defaults give this on a single node. The pod runs, and a denial would leave the release half installed.
    let is_one_replica_with_default_strategy = || {
        workload.replicas == 1
            && stall.phase == Phase::NextRollout
            && workload.strategy.max_unavailable == workload.api().default_strategy.max_unavailable
            && !Authorship::of(manifest).states("maxUnavailable")
    };
    let may_deny = match change {
        _ if !workload.api().may_be_patched_or_denied => false,
        _ if !stall.self_inflicted || mode == Mode::Warn || workload.operator_owned || workload.paused => false,
        Change::Create if !adopts_running_pods() => {
            mode == Mode::Deny || (causes.main.contains(&Rule::AntiAffinity) && !is_one_replica_with_default_strategy())
        }
        Change::Create | Change::Rollout => {
            (stall.phase, stall.forecast.turnover) == (Phase::Apply, Verdict::Stalls)
                && assessor.best_case().forecast(stall.plan).turnover == Verdict::Stalls
                && !assessor.is_short_of_room()
        }
        Change::Rollback | Change::NoRollout => false,
    };
    // If the work limit was reached, the cause or the available room may have been misjudged.
    may_deny && doubt.is_none() && !assessor.can_grow() && !assessor.context.work.is_exhausted()
}
