//! Repairs to the update strategy, their record, and their undoing.

use serde::{Deserialize, Serialize};

use super::assessor::Assessor;
use super::authorship::Authorship;
use super::finding::{Code, Finding};
use super::settings::Mode;
use super::strategy_search::{self, Latitude};
use super::submission::Submission;
use super::{cause, explain, fixes};
use crate::cluster::digest::Digest;
use crate::cluster::strategy::{Amount, Strategy};
use crate::cluster::workload::{Manifest, Workload};
use crate::placement::scene::Lens;
use crate::rollout::{Forecast, Plan, Question, Verdict, Verdicts};

/// What leads from a repair to its cause, in its message.
pub const WITHOUT_IT: &str = " Without it: ";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Replacement {
    old: Amount,
    new: Amount,
}

/// The value of the annotation `elbowroom.dev/repaired`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_surge: Option<Replacement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_unavailable: Option<Replacement>,
}

#[derive(Clone, Copy)]
enum Field {
    Surge,
    Unavailable,
}

impl Field {
    fn name(self) -> &'static str {
        match self {
            Self::Surge => "maxSurge",
            Self::Unavailable => "maxUnavailable",
        }
    }

    fn of(self, strategy: Strategy) -> Amount {
        match self {
            Self::Surge => strategy.max_surge,
            Self::Unavailable => strategy.max_unavailable,
        }
    }

    fn recorded(self, record: Record) -> Option<Replacement> {
        match self {
            Self::Surge => record.max_surge,
            Self::Unavailable => record.max_unavailable,
        }
    }
}

impl Record {
    pub fn of(manifest: &Manifest) -> Self {
        manifest.meta.annotation(|it| serde_json::from_str(it.repaired.as_ref()?).ok()).unwrap_or_default()
    }

    fn between(old: Strategy, new: Strategy) -> Self {
        let change =
            |field: Field| Some(Replacement { old: field.of(old), new: field.of(new) }).filter(|it| it.old != it.new);
        Self { max_surge: change(Field::Surge), max_unavailable: change(Field::Unavailable) }
    }

    fn applied(self, strategy: Strategy, side: fn(Replacement) -> Amount) -> Strategy {
        let max_surge = self.max_surge.map_or(strategy.max_surge, side);
        Strategy { max_surge, max_unavailable: self.max_unavailable.map_or(strategy.max_unavailable, side), ..strategy }
    }

    pub fn annotation(self) -> Option<String> {
        (self != Self::default()).then(|| serde_json::to_string(&self).ok())?
    }
}

/// What a repair changed, if the object has one that the stored object lacks.
pub fn newly_made(submission: &Submission) -> Option<String> {
    let (record, strategy) = (Record::of(&submission.new), submission.new.workload.strategy);
    let is_new = record != submission.old.as_ref().map(Record::of).unwrap_or_default()
        && record.applied(strategy, |it| it.new) == strategy;
    Some(fixes::differences(record.applied(strategy, |it| it.old), strategy))
        .filter(|change| is_new && !change.is_empty())
}

pub struct Repair {
    pub strategy: Strategy,
    pub record: Record,
    pub notice: Option<Finding>,
}

/// The repair that the stored object has, as far as the author has not written over it.
fn earlier_repair(submission: &Submission) -> Record {
    let (new, old) = (&submission.new, submission.old.as_ref());
    let (carried, stored) = (Record::of(new), old.map(Record::of).unwrap_or_default());
    if (carried, stored) == Default::default() || !new.workload.strategy.is_rolling() {
        return Record::default();
    }
    let (author, author_before) = (Authorship::of(new), old.map(Authorship::of).unwrap_or_default());
    let standing = |field: Field| {
        let (name, value, value_before) =
            (field.name(), field.of(new.workload.strategy), old.map(|it| field.of(it.workload.strategy)));
        let newly_managed = author.is_managed(name) && !author_before.is_managed(name);
        if author.applied_amount(name) == Some(value)
            && field.recorded(stored).or(field.recorded(carried))?.new == value
        {
            return None;
        }
        // The object's own annotation may be a ReplicaSet's stale one. It counts only if it came with a change to the
        // field, as on a second pass.
        let field_changed = value_before != Some(value)
            || newly_managed
            || author.applied_amount(name) != author_before.applied_amount(name);
        let this_request = field
            .recorded(carried)
            .filter(|it| it.new == value && field_changed && Some(*it) != field.recorded(stored));
        let stored = field.recorded(stored).filter(|it| Some(it.new) == value_before);
        this_request.or(stored.filter(|it| value == it.old || (value == it.new && !newly_managed)))
    };
    Record { max_surge: standing(Field::Surge), max_unavailable: standing(Field::Unavailable) }
}

/// Whether an earlier repair would let this rollout end with fewer replicas serving than the author's `plan` would.
/// One that is `in_place` is blamed only for a fault of the update, since it must outlast a cordon or a full cluster.
fn would_cost_replicas(assessor: &Assessor, plan: Plan, repaired: Strategy, in_place: bool) -> bool {
    let costs = |forecast: &Forecast, plan: Plan| {
        let with_repair = Plan { strategy: repaired, ..plan };
        matches!(forecast.verdicts(with_repair).apply, Verdict::Stalls | Verdict::MayStall)
            && !forecast.keeps_serving(with_repair, plan)
    };
    let a_restart_costs_too = || {
        assessor.previous().is_some_and(|previous| {
            let restarted =
                Workload { digest: Digest { rest: !previous.digest.rest, ..previous.digest }, ..previous.clone() };
            let question = Question { workload: &restarted, ..assessor.today.question };
            costs(&Forecast::new(question, Lens::default()), Plan { replicas: previous.replicas, ..plan })
        })
    };
    let stops_more = repaired.unavailable(plan.replicas) > plan.strategy.unavailable(plan.replicas)
        || (repaired.max_surge.is_zero() && !plan.strategy.max_surge.is_zero());
    stops_more && costs(&assessor.today, plan) && !(in_place && a_restart_costs_too())
}

/// Decides the strategy to store. `assessor` is `None` where nothing can be judged or no rollout starts.
pub fn decide(submission: &Submission, mode: Mode, assessor: Option<&Assessor>) -> Repair {
    let (workload, earlier) = (&submission.new.workload, earlier_repair(submission));
    let (submitted, replicas) = (workload.strategy, workload.replicas);
    let (authors, ours) = (earlier.applied(submitted, |it| it.old), earlier.applied(submitted, |it| it.new));
    let author = std::cell::LazyCell::new(|| Authorship::of(&submission.new));
    let is_written = |field: Field| {
        field.of(authors) != field.of(workload.id.kind.default_strategy()) || author.states(field.name())
    };
    let may_repair = || mode == Mode::Patch || (mode == Mode::Auto && !is_written(Field::Unavailable));
    let settle = |strategy, notice| Repair { strategy, record: Record::between(authors, strategy), notice };
    let told = |code, what: String| Some(Finding::new(code, format!("{workload}: {what}.")));

    if let Some(assessor) = assessor {
        let plan = Plan { strategy: authors, ..Plan::of(workload) };
        let verdicts = assessor.verdicts(plan);
        // Under server-side apply our value may by now be the author's too, and the next apply restores theirs anyway.
        let may_be_theirs = || {
            submitted != authors
                && [Field::Surge, Field::Unavailable]
                    .iter()
                    .any(|it| author.is_managed(it.name()) && it.of(submitted) != it.of(authors))
        };
        if verdicts.all_complete() && !may_be_theirs() {
            let what =
                || format!("put back {}, as it now rolls without the repair", fixes::differences(submitted, authors));
            return settle(authors, (submitted != authors).then(|| told(Code::RepairUndone, what())).flatten());
        }
        if verdicts.trouble().is_some()
            && may_repair()
            && let Some(stall) = assessor.stall(plan, &verdicts).filter(|stall| stall.self_inflicted)
        {
            // Without surge, a later scale to one replica would take that pod down first.
            let least_surge = if mode == Mode::Patch { Some(0) } else { (!is_written(Field::Surge)).then_some(1) };
            let latitude = Latitude { gentle: mode != Mode::Patch, least_surge, as_percentage: true };
            let search = |goal| strategy_search::smallest(assessor, plan, latitude, goal);
            let hangs = verdicts.turnover != Verdict::Completes;
            let replaces_old_pods = || hangs.then(|| search(|it| it.turnover == Verdict::Completes)).flatten();
            // Judged on today's nodes: a node that an autoscaler may add is no ground to stop a pod that serves.
            let is_harmless = |&strategy: &Strategy| assessor.today.keeps_serving(Plan { strategy, ..plan }, plan);
            if let Some(strategy) = search(Verdicts::all_complete).or_else(replaces_old_pods).filter(is_harmless) {
                let notice = (strategy != submitted).then(|| {
                    let (set, serving) =
                        (fixes::differences(authors, strategy), fixes::serving(workload.id.kind, replicas, strategy));
                    let over = if is_written(Field::Unavailable) {
                        format!(" over your {}", authors.max_unavailable)
                    } else {
                        String::new()
                    };
                    let why = explain::finding(assessor, &stall, &cause::causes(assessor, &stall));
                    let summary = format!("Set {set}{over} ({serving}).{WITHOUT_IT}{}", why.summary);
                    Finding {
                        summary,
                        ..Finding::new(
                            Code::Repaired,
                            format!("Set {set}{over} ({serving}).{WITHOUT_IT}{}", why.message),
                        )
                    }
                });
                return settle(strategy, notice);
            }
        }
        if !may_be_theirs() && would_cost_replicas(assessor, plan, ours, submitted == ours) {
            let what = || {
                let back = fixes::differences(submitted, authors);
                format!("put back {back}, as our repair would stop pods that this update cannot replace")
            };
            return settle(authors, (submitted != authors).then(|| told(Code::RepairUndone, what())).flatten());
        }
    }
    let keeps_serving = mode == Mode::Patch || replicas == 0 || ours.unavailable(replicas) < replicas;
    if ours != submitted && may_repair() && keeps_serving {
        let what = format!("kept {} from an earlier repair", fixes::differences(submitted, ours));
        return settle(ours, told(Code::Repaired, what));
    }
    settle(submitted, None)
}
