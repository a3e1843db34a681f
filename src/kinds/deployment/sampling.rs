//! Plays a few runs of a large rollout. One that finishes and one that hangs prove `may-stall`, which a search would
//! seldom get to before the work limit.

use super::gates::Gates;
use super::player::DeploymentPlayer;
use crate::cluster::PodState;
use crate::rollout::{PartialForecast, Phase, Plan, Simulation, Verdict};
use crate::scheduler::OutOfSteps;
use crate::scheduler::work::cost;
use crate::simulate::pace::Pace;
use crate::simulate::{Cycle, Picker, Picking, Player, Recourse, Run};

/// A smaller rollout is quicker to search.
const FEWEST_REPLICAS: u32 = 10;
const MOST_RUNS: u64 = 8;
const MOST_STEPS_OF_A_RUN: usize = 125_000;

/// For a rolling update that starts from rest, with no quota in play. Only a spread is likely to make its runs differ.
pub fn settle(simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
    let Simulation { question, model, revisions } = simulation;
    let steps_of_a_cycle = 4 * (plan.replicas as usize + cost::node_set(question.nodes.all().len())) + 100;
    let is_worth_it = plan.replicas >= FEWEST_REPLICAS
        && (plan.replicas as usize).saturating_mul(steps_of_a_cycle) <= MOST_STEPS_OF_A_RUN
        && plan.strategy.is_rolling()
        && model.quota.is_empty()
        && model.constraints(revisions.new).skews().next().is_some()
        && revisions.pods.iter().all(|pod| pod.state == PodState::Ready && revisions.is_old(pod.revision))
        && revisions.old().iter().all(|set| set.placed == set.desired)
        && revisions.old().iter().filter(|set| set.desired > 0).count() <= 1;
    if !is_worth_it {
        return Ok(());
    }
    let Some(player) = DeploymentPlayer::new(simulation, plan, Gates::default()) else { return Ok(()) };
    // The simulator allows for preemption by asking again without the victims.
    let selectors = simulation.owner_selectors();
    let cycle = Cycle::new(model, &selectors, Recourse::None);
    let mut start = Run::new(simulation, &cycle, &player, Picker::new(Picking::AtRandom, 0));
    for phase in [Phase::Apply, Phase::NextRollout] {
        if phase == Phase::NextRollout && forecast.next_is_settled() {
            break;
        }
        let verdict = if phase == Phase::Apply { &mut forecast.apply } else { &mut forecast.next_rollout };
        let (mut finished, mut hung) = (None, None);
        for seed in 0..MOST_RUNS {
            let mut run = start.clone();
            (run.picker, run.cycles) = (Picker::new(Picking::AtRandom, seed), 0);
            // Old pods that go one by one keep a spread level, and a batch of them can tip it.
            run.pace = if finished.is_some() { &Pace::IN_BATCHES } else { &Pace::ONE_BY_ONE };
            let has_finished = player.play(&mut run, phase);
            question.work.spend(run.cycles * steps_of_a_cycle)?;
            *(if has_finished { &mut finished } else { &mut hung }) = Some(run);
            if finished.is_some() && (hung.is_some() || verdict.is_some()) {
                break;
            }
        }
        let Some(finished) = finished else { break };
        if let Some(hung) = hung {
            verdict.get_or_insert(Verdict::MayStall);
            if phase == Phase::Apply && hung.pods.iter().any(|pod| revisions.is_old(pod.revision)) {
                forecast.turnover.get_or_insert(Verdict::MayStall);
            }
        }
        start = finished;
    }
    Ok(())
}
