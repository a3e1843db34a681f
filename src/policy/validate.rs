//! Judges the final object: warns of what it finds, and denies only a certain, self-inflicted deadlock.

use super::assessor::{self, Assessor, Scratch, Stall};
use super::authorship::Authorship;
use super::cause::Causes;
use super::finding::{Code, Finding};
use super::settings::{self, Mode};
use super::submission::{Change, Submission};
use super::{Context, cause, explain, fixes, injection, lint, scale, way_out};
use crate::cluster::workload::{Manifest, Workload};
use crate::placement::budget::Budget;
use crate::placement::scene::Rule;
use crate::rollout::{Note, Phase, Plan, Simulation, Verdict, Verdicts};

#[derive(Default)]
pub struct Ruling {
    /// `None` if the request needed no judging.
    pub verdicts: Option<Verdicts>,
    pub findings: Vec<Finding>,
    /// The finding for which the request is denied. It is not among `findings`.
    pub denial: Option<Finding>,
}

/// What the engine makes of a workload, before any mode has its say.
pub struct Judgement {
    pub verdicts: Verdicts,
    pub stall: Option<(Stall, Causes)>,
    /// About the stall, or about why there is no definite verdict.
    pub finding: Option<Finding>,
}

impl Judgement {
    /// The finding comes without its fixes, which cost most.
    pub fn of(assessor: &Assessor) -> Self {
        let (workload, plan) = (assessor.workload(), Plan::of(assessor.workload()));
        let today = assessor.today.verdicts(plan);
        let grown = assessor.with_growth(plan, today.clone());
        let stall = assessor.stall(plan, &grown).map(|stall| {
            let causes = cause::causes(assessor, &stall);
            (stall, causes)
        });
        let finding = match &stall {
            Some((stall, causes)) => Some(explain::finding(assessor, stall, causes)),
            _ if today.trouble().is_some() => Some(needs_new_nodes(workload)),
            None => not_judged(workload, &grown),
        };
        Self { verdicts: assessor::reported(&today, &grown), stall, finding }
    }

    pub fn with_fixes(mut self, assessor: &Assessor) -> Self {
        if let (Some((stall, causes)), Some(finding)) = (&self.stall, &mut self.finding) {
            finding.fixes =
                assessor.context.budget.limited(Budget::FIXES, || fixes::for_stall(assessor, stall, &causes.main));
        }
        self
    }
}

pub fn not_judged(workload: &Workload, verdicts: &Verdicts) -> Option<Finding> {
    let Some(Note::Unmodelled(why)) = verdicts.note else { return None };
    Some(Finding::new(Code::NotJudged, format!("{workload} was not judged: {why}.")).quiet())
}

pub fn needs_new_nodes(workload: &Workload) -> Finding {
    Finding::new(Code::NeedsNewNodes, format!("{workload} relies on the autoscaler to add nodes.")).quiet()
}

pub fn stale_cache(subject: impl std::fmt::Display) -> Finding {
    Finding::new(Code::CacheStale, format!("{subject} was not checked: our view of the cluster is not up to date."))
}

pub fn validate(context: Context, submission: &Submission) -> Ruling {
    let (manifest, previous) = (&submission.new, submission.previous());
    let (workload, mut findings) = (&manifest.workload, Vec::new());
    let mode = settings::mode(context, &workload.namespace, workload.mode.as_ref(), &mut findings);
    if mode == Mode::Off || manifest.meta.deletion_timestamp.0 {
        return Ruling::default();
    }
    settings::spread(context, &workload.namespace, workload.spread.as_ref(), &mut findings);
    findings.extend(injection::announcement(submission));

    let change = Change::of(context.cluster, workload, previous);
    let mut ruling = match previous {
        Some(previous) if change == Change::NoRollout => without_rollout(context, workload, previous),
        _ if !context.fresh => Ruling { findings: vec![stale_cache(workload)], ..Ruling::default() },
        _ => with_rollout(context, manifest, previous, mode, change),
    };
    ruling.findings.append(&mut findings);
    ruling
}

/// Never denied, and warned only of what it brings about.
pub fn without_rollout(context: Context, workload: &Workload, previous: &Workload) -> Ruling {
    if (Plan::of(workload), workload.digest) == (Plan::of(previous), previous.digest) {
        return Ruling::default();
    }
    if !context.fresh {
        return Ruling { findings: vec![stale_cache(workload)], ..Ruling::default() };
    }
    let (scratch, scratch_before) = (Scratch::default(), Scratch::default());
    let assessor = Assessor::new(context, workload, Some(previous), &scratch);
    let judgement = Judgement::of(&assessor);
    let is_new = judgement.finding.as_ref().is_some_and(|finding| {
        finding.quiet || {
            let before = Judgement::of(&Assessor::new(context, previous, Some(previous), &scratch_before));
            let phase = |it: &Judgement| it.stall.as_ref().map(|(stall, _)| stall.phase);
            before.finding.as_ref().map(|it| it.code) != Some(finding.code) || phase(&before) != phase(&judgement)
        }
    });
    let verdicts = Some(judgement.verdicts.clone());
    let finding = is_new.then(|| judgement.with_fixes(&assessor).finding).flatten();
    Ruling { verdicts, findings: finding.into_iter().collect(), denial: None }
}

fn with_rollout(
    context: Context,
    manifest: &Manifest,
    previous: Option<&Workload>,
    mode: Mode,
    change: Change,
) -> Ruling {
    let workload = &manifest.workload;
    let scratch = Scratch::default();
    let assessor = Assessor::new(context, workload, previous, &scratch);
    let judgement = Judgement::of(&assessor);
    let denied = judgement
        .stall
        .as_ref()
        .is_some_and(|(stall, causes)| is_denied(&assessor, manifest, stall, causes, mode, change));
    let Judgement { verdicts, stall, finding } = judgement.with_fixes(&assessor);
    let with_way_out = |finding| Finding { way_out: Some(way_out::of_a_denial(workload)), ..finding };
    let (denial, finding) = if denied { (finding.map(with_way_out), None) } else { (None, finding) };
    let mut findings: Vec<_> = finding.into_iter().chain(lint::findings(&assessor, false)).collect();
    if stall.is_none() {
        findings.extend(scale::autoscaler_findings(context, workload));
    }
    Ruling { verdicts: Some(verdicts), findings, denial }
}

fn is_denied(
    assessor: &Assessor,
    manifest: &Manifest,
    stall: &Stall,
    causes: &Causes,
    mode: Mode,
    change: Change,
) -> bool {
    let workload = assessor.workload();
    let adopts_running_pods = || assessor.today.simulation().is_some_and(Simulation::has_running_pods);
    // Many a chart's default on one node. It runs, and a denial would leave the release half installed.
    let is_a_lone_default_replica = || {
        workload.replicas == 1
            && stall.phase == Phase::NextRollout
            && workload.strategy.max_unavailable == workload.id.kind.default_strategy().max_unavailable
            && !Authorship::of(manifest).states("maxUnavailable")
    };
    let deserves_it = match change {
        _ if !stall.self_inflicted || mode == Mode::Warn || workload.operator_owned || workload.paused => false,
        Change::Create if !adopts_running_pods() => {
            mode == Mode::Deny || (causes.main.contains(&Rule::AntiAffinity) && !is_a_lone_default_replica())
        }
        Change::Create | Change::Rollout => {
            (stall.phase, stall.verdicts.turnover) == (Phase::Apply, Verdict::Stalls)
                && assessor.lifted().verdicts(stall.plan).turnover == Verdict::Stalls
                && !assessor.is_short_of_room()
        }
        Change::Rollback | Change::NoRollout => false,
    };
    // With a question left unanswered, the cause or the room that it has may be misjudged.
    deserves_it && stall.doubt.is_none() && !assessor.can_grow() && !assessor.context.budget.is_exhausted()
}
