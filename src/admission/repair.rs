//! Repairs to the update strategy, and their undoing.

use std::cell::OnceCell;

use super::authorship::Authorship;
use super::repair_record::{Field, Record};
use super::submission::Submission;
use crate::assessment::simulator::Simulator;
use crate::assessment::{Assessor, AssessorCache, Context, Diagnosis, Stall};
use crate::cluster::{Manifest, Strategy, Workload};
use crate::findings::Finding;
use crate::findings::wording::notices::{self, Undoing};
use crate::findings::wording::stall;
use crate::prove::StrategyLimits;
use crate::rollout::{Forecast, Plan, Question, Verdict};
use crate::scheduler::Rule;
use crate::scheduler::constraints::Assumptions;
use crate::settings::Mode;

pub struct Repair {
    /// The one to store.
    pub strategy: Strategy,
    pub annotation: Option<String>,
    pub notice: Option<Finding>,
    /// The forecast decided this strategy. It is not just an earlier repair that is kept.
    pub is_new: bool,
}

/// The note for an Event, if the object has a repair that the stored object lacks.
pub fn newly_made(submission: &Submission) -> Option<String> {
    let record = Record::of(&submission.new);
    let strategy = submission.new.workload.strategy;
    let is_new = record != submission.old.as_ref().map(Record::of).unwrap_or_default();
    (is_new && record.made(strategy) == strategy && record.undone(strategy) != strategy)
        .then(|| notices::repair_event(&submission.new, record.undone(strategy), strategy))
}

/// No strategy helps a pod that does not start, so that must not stand in the way of a repair.
pub fn assessor_for<'a>(
    context: Context<'a>,
    workload: &'a Workload,
    previous: Option<&'a Workload>,
    cache: &'a AssessorCache,
) -> Assessor<'a> {
    Assessor::ignoring(Rule::Startup, context, workload, previous, cache)
}

/// Whether this object lacks a repair that `/mutate` would make now, as when its replica had a stale cache.
pub fn was_missed(context: Context, submission: &Submission, mode: Mode) -> bool {
    let cache = AssessorCache::default();
    let assessor = assessor_for(context, &submission.new.workload, submission.previous(), &cache);
    let Repair { strategy, annotation, .. } = decide(submission, mode, Some(&assessor));
    annotation.is_some() && strategy != submission.new.workload.strategy
}

/// `assessor` is `None` where nothing can be judged or no rollout starts.
pub fn decide(submission: &Submission, mode: Mode, assessor: Option<&Assessor>) -> Repair {
    let earlier = Record::standing(submission);
    let submitted = submission.new.workload.strategy;
    let repairer = Repairer {
        manifest: &submission.new,
        mode,
        submitted,
        authors: earlier.undone(submitted),
        ours: earlier.made(submitted),
        author: OnceCell::new(),
    };
    assessor.and_then(|assessor| repairer.for_a_rollout(assessor)).unwrap_or_else(|| repairer.as_before())
}

struct Repairer<'s, 'a> {
    manifest: &'s Manifest<'a>,
    mode: Mode,
    /// The strategy in the request.
    submitted: Strategy,
    /// The same with the earlier repair undone.
    authors: Strategy,
    /// The same with the earlier repair applied.
    ours: Strategy,
    author: OnceCell<Authorship>,
}

impl Repairer<'_, '_> {
    fn author(&self) -> &Authorship {
        self.author.get_or_init(|| Authorship::of(self.manifest))
    }

    fn is_written(&self, field: Field) -> bool {
        field.of(self.authors) != field.of(self.manifest.workload.api().default_strategy)
            || self.author().states(field.name())
    }

    fn may_repair(&self) -> bool {
        self.mode == Mode::Patch || (self.mode == Mode::Auto && !self.is_written(Field::Unavailable))
    }

    /// Under server-side apply our value may by now be the author's too, and the next apply restores theirs anyway.
    fn may_undo(&self) -> bool {
        let is_ours = |field: &Field| field.of(self.submitted) != field.of(self.authors);
        !Field::BOTH.into_iter().filter(is_ours).any(|field| self.author().is_managed(field.name()))
    }

    /// The notice is given only if the strategy changes.
    fn store(&self, strategy: Strategy, notice: impl FnOnce() -> Finding) -> Repair {
        let annotation = Record::between(self.authors, strategy).annotation();
        let notice = (strategy != self.submitted).then(notice);
        Repair { strategy, annotation, notice, is_new: strategy != self.standing() }
    }

    fn undo(&self, why: Undoing) -> Repair {
        self.store(self.authors, || notices::repair_undone(&self.manifest.workload, self.authors, why))
    }

    /// The submitted strategy, with a repair put back that the request dropped.
    fn standing(&self) -> Strategy {
        let replicas = self.manifest.workload.replicas;
        let keeps_one = self.mode == Mode::Patch || replicas == 0 || self.ours.unavailable(replicas) < replicas;
        if self.ours != self.submitted && self.may_repair() && keeps_one { self.ours } else { self.submitted }
    }

    fn as_before(&self) -> Repair {
        let strategy = self.standing();
        self.store(strategy, || notices::repair_kept(&self.manifest.workload, strategy))
    }

    fn for_a_rollout(&self, assessor: &Assessor) -> Option<Repair> {
        let plan = Plan { strategy: self.authors, ..assessor.plan() };
        let forecast = assessor.forecast(plan);
        if forecast.all_complete() && self.may_undo() {
            return Some(self.undo(Undoing::NotNeeded));
        }
        self.repair(assessor, plan, &forecast).or_else(|| {
            (self.may_undo() && self.would_cost_replicas(assessor, plan)).then(|| self.undo(Undoing::WouldCostReplicas))
        })
    }

    fn repair(&self, assessor: &Assessor, plan: Plan, forecast: &Forecast) -> Option<Repair> {
        if forecast.trouble().is_none() || !self.may_repair() {
            return None;
        }
        let stall = Stall::in_forecast(assessor, plan, forecast).filter(|stall| stall.self_inflicted)?;
        // Without surge, a later scale to one replica would take that pod down first.
        let least_surge =
            if self.mode == Mode::Patch { Some(0) } else { (!self.is_written(Field::Surge)).then_some(1) };
        let limits = StrategyLimits { gentle: self.mode != Mode::Patch, least_surge, as_percentage: true };
        let replacing_old_pods = || {
            if forecast.turnover == Verdict::Completes {
                return None;
            }
            assessor.smallest_strategy(plan, limits, |forecast| forecast.turnover == Verdict::Completes)
        };
        let strategy = assessor.smallest_strategy(plan, limits, Forecast::all_complete).or_else(replacing_old_pods)?;
        // Judged on today's nodes: a node that an autoscaler may add is no reason to stop a ready pod.
        assessor.today.keeps_serving(Plan { strategy, ..plan }, plan).then(|| {
            self.store(strategy, || {
                let why = stall::finding(assessor, &Diagnosis::of(assessor, stall));
                notices::repaired(self.manifest, self.authors, strategy, self.is_written(Field::Unavailable), &why)
            })
        })
    }

    /// Whether the standing repair would let this rollout end with fewer replicas serving than the author's `plan` would.
    /// One that is in place is blamed only for a fault of the update, since it must outlast a cordon or a full cluster.
    fn would_cost_replicas(&self, assessor: &Assessor, plan: Plan) -> bool {
        let costs = |simulator: &Simulator, plan: Plan| {
            let repaired = Plan { strategy: self.ours, ..plan };
            matches!(simulator.forecast(repaired).apply, Verdict::Stalls | Verdict::MayStall)
                && !simulator.keeps_serving(repaired, plan)
        };
        let a_restart_costs_too = || {
            assessor.previous().is_some_and(|previous| {
                let question = Question { workload: &previous.restarted(), ..assessor.today.question };
                costs(&Simulator::new(question, Assumptions::default()), Plan { replicas: previous.replicas, ..plan })
            })
        };
        let stops_more = self.ours.unavailable(plan.replicas) > plan.unavailable()
            || (self.ours.max_surge.is_zero() && !plan.strategy.max_surge.is_zero());
        stops_more && costs(&assessor.today, plan) && !(self.submitted == self.ours && a_restart_costs_too())
    }
}
