//! What an apply costs other workloads, in several seeded runs. Most applies are cleared by counting, and play none.

use std::collections::{BTreeMap, BTreeSet};

use super::applies::{Applies, played_plan, with_applies};
use super::crowd::{Crowd, Preemption};
use super::neighbour::Neighbour;
use crate::assessment::Assessor;
use crate::cluster::{NodeSet, Text, Workload};
use crate::prove::Contenders;
use crate::prove::bounds::fewest_blockers;
use crate::rollout::storage::supplies;
use crate::rollout::{Forecast, Note, Plan, Simulation, Unmodelled, Verdict};
use crate::simulate::victims::Fate;
use crate::simulate::{Picker, Picking, Run};

const MOST_RUNS: u64 = 32;
/// So many runs must agree for a harm to be certain. Without preemption no more are played.
const ENOUGH_RUNS: u64 = 8;
/// A larger apply or cluster gets fewer runs, so that the pods times the nodes come to about this.
const LOOKS: u64 = 50_000;

/// For how long runs are played.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// As many as are quick.
    Usual,
    /// And then enough to tell whether a victim surely has no node.
    UntilCertain,
    /// Only until one does any harm.
    UntilHarm,
}

pub struct Loss {
    pub owner: Neighbour,
    pub pod: Text,
    pub fate: Fate,
}

impl Loss {
    /// No successor of it runs in the end.
    pub fn is_lasting(&self) -> bool {
        matches!(self.fate, Fate::NotYetReplaced | Fate::Pending | Fate::Destroyed)
    }

    pub fn may_last(&self) -> bool {
        self.is_lasting() || matches!(self.fate, Fate::Unjudged(_))
    }
}

/// That of one run.
#[derive(Default)]
pub struct RunToll {
    pub preempted: Vec<Loss>,
    /// By namespace and name.
    pub broken_budgets: BTreeSet<(Text, Text)>,
    /// How many of its replicas serve once it has preempted its own, if that is fewer than its strategy promises.
    pub left_serving: Option<u32>,
    /// Each with the verdict on its next rollout.
    pub crowded_out: BTreeMap<Neighbour, Verdict>,
}

impl RunToll {
    pub fn may_strand(&self) -> bool {
        self.preempted.iter().any(Loss::may_last)
    }

    pub fn preempts_harmfully(&self) -> bool {
        self.may_strand() || !self.broken_budgets.is_empty() || self.left_serving.is_some()
    }
}

#[derive(Default)]
pub struct Toll {
    pub runs: Vec<RunToll>,
    /// The work limit left something open.
    pub is_cut_short: bool,
}

impl Toll {
    /// `is_applied_too` tells the neighbours that are judged for themselves, as those of the same input are. The
    /// workload's own forecast is seldom needed.
    pub fn of(
        assessor: &Assessor,
        forecast: &dyn Fn() -> Forecast,
        is_applied_too: &dyn Fn(&Workload) -> bool,
        depth: Depth,
    ) -> Self {
        let Some(simulation) = assessor.today.simulation().filter(|_| makes_pods(assessor)) else {
            return Self::default();
        };
        let plan = played_plan(assessor, simulation);
        let may_preempt =
            simulation.model.may_preempt(simulation.revisions.new) && !always_fits(assessor, simulation, plan);
        let mut crowd = Crowd::around(assessor, is_applied_too);
        if !assessor.workload().api().runs_once {
            crowd.find_suspects(simulation, if may_preempt { Preemption::Possible } else { Preemption::RuledOut });
        }
        if !may_preempt && !crowd.has_suspects() {
            return Self::default();
        }
        let forecast = forecast();
        // An apply that hangs has a finding of its own, and its fix changes the room that it takes.
        if forecast.apply == Verdict::Stalls {
            crowd = Crowd::around(assessor, is_applied_too);
        }
        if !can_be_played(&forecast) || !(may_preempt || crowd.has_suspects()) {
            return Self::default();
        }
        let looks = u64::from(plan.replicas).max(10) * assessor.context.cluster.nodes.count() as u64;
        let usual_runs = (LOOKS / looks.max(1)).clamp(1, if may_preempt { MOST_RUNS } else { ENOUGH_RUNS });
        let toll = with_applies(assessor, |applies| Some(Self::play(applies, &mut crowd, usual_runs, depth)));
        toll.unwrap_or(Self { runs: Vec::new(), is_cut_short: true })
    }

    fn play(applies: &Applies, crowd: &mut Crowd, usual_runs: u64, depth: Depth) -> Self {
        let mut toll = Self::default();
        for seed in 0.. {
            let is_wanted = match depth {
                Depth::UntilCertain if seed >= usual_runs => seed < ENOUGH_RUNS && toll.always_strands(),
                Depth::UntilHarm if !toll.is_harmless() => false,
                _ => seed < usual_runs,
            };
            if !is_wanted || !applies.can_afford_a_run() {
                break;
            }
            let mut run = applies.play(Picker::new(Picking::ByScore, seed));
            let nodes = run.settle(crowd.assessor.context.settings);
            // Half a run is better than none, but must not outweigh whole ones.
            if toll.runs.is_empty() || applies.simulation.model.context.can_afford(1) {
                let crowded_out = crowd.crowded_out_on(&nodes, &mut toll.is_cut_short);
                toll.runs.push(RunToll { crowded_out, ..RunToll::of(&run, applies.plan) });
            }
        }
        toll.is_cut_short |= applies.is_incomplete() && toll.runs.len() <= 1;
        toll
    }

    /// Adds the runs on another cluster. Where counting has cleared the apply, so many runs would have done no harm.
    pub fn add(&mut self, mut other: Self) {
        if other.runs.is_empty() && !other.is_cut_short {
            other.runs.resize_with(ENOUGH_RUNS as usize, RunToll::default);
        }
        self.runs.extend(other.runs);
        self.is_cut_short |= other.is_cut_short;
    }

    fn always_strands(&self) -> bool {
        self.runs.iter().all(|run| run.preempted.iter().any(Loss::is_lasting))
    }

    /// Whether some victim is left without a node, however the scheduler and the kubelets go about it.
    pub fn surely_strands(&self) -> bool {
        self.has_enough_runs() && self.always_strands()
    }

    pub fn has_enough_runs(&self) -> bool {
        self.runs.len() as u64 >= ENOUGH_RUNS
    }

    pub fn is_harmless(&self) -> bool {
        !self.is_cut_short && self.runs.iter().all(|run| !run.preempts_harmfully() && run.crowded_out.is_empty())
    }
}

impl RunToll {
    fn of(run: &Run, plan: Plan) -> Self {
        let victims = run.victims.all.values().filter(|victim| !victim.pod.pod.shape.is_a_placeholder());
        let losses = victims.map(|victim| {
            let pod = &victim.pod;
            Loss {
                owner: Neighbour::owning(&pod.namespace, &pod.name, &pod.pod.owner),
                pod: pod.name.clone(),
                fate: victim.fate,
            }
        });
        let mut preempted: Vec<_> = losses.collect();
        preempted.sort_by(|a, b| (&a.owner, &a.pod).cmp(&(&b.owner, &b.pod)));
        Self {
            preempted,
            broken_budgets: run.victims.broken_budgets.clone(),
            left_serving: run.fewest_spared.filter(|&ready| ready < plan.replicas - plan.unavailable()),
            crowded_out: BTreeMap::new(),
        }
    }
}

fn makes_pods(assessor: &Assessor) -> bool {
    let workload = assessor.workload();
    let changes = |previous: &Workload| {
        previous.digest != workload.digest || previous.replicas < workload.replicas || previous.paused
    };
    !workload.paused && workload.replicas > 0 && assessor.previous().is_none_or(changes)
}

/// A run needs no proof, so it can tell of some rollouts that are `unknown`.
fn can_be_played(forecast: &Forecast) -> bool {
    use Unmodelled::{OutOfSteps, PreemptsCountedPods, PreemptsOwnPods, SeveralOrdinalsAtATime, TooManyNewNodes};
    match forecast.note {
        Some(Note::Unmodelled(why)) => {
            matches!(why, OutOfSteps | PreemptsOwnPods | PreemptsCountedPods | TooManyNewNodes | SeveralOrdinalsAtATime)
        }
        _ => true,
    }
}

/// Whether each new pod finds a node even if no old one has gone yet. A terminating pod keeps its room, and the
/// scheduler preempts rather than wait for that.
fn always_fits(assessor: &Assessor, simulation: &Simulation, plan: Plan) -> bool {
    let Simulation { question, model, revisions } = simulation;
    if let Some(targets) = assessor.controller().target_nodes(simulation) {
        return plan.strategy.max_surge.is_zero() && targets.is_subset(&model.survey(revisions.new).open);
    }
    let floating = revisions.submitted().types;
    let contenders = Contenders { floating, leaving: revisions.old_types(), ..Contenders::alone(revisions.new) };
    let pods = u64::from(plan.replicas);
    let fit = |within: Option<&NodeSet>| fewest_blockers(model, contenders, within, pods) == Ok(pods);
    fit(None)
        && assessor.controller().pinned_ordinals(simulation, plan).iter().all(|(_, nodes)| fit(Some(nodes)))
        && supplies(simulation).iter().all(|(_, supply)| supply.follows_pods_to(question.nodes.all()))
}
