//! A few single courses of a rollout, drawn by lot. One that finishes and one that hangs prove `may-stall`, which a
//! search of a large rollout seldom lives to see. Each step is one that the machine allows too.

use std::cmp::Reverse;

use super::scaling::sizes;
use crate::cluster::index::topology::ids;
use crate::cluster::records::pod::PodState;
use crate::rollout::forecast::{PartialForecast, Verdict};
use crate::rollout::question::Plan;
use crate::rollout::simulation::Simulation;
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::work::{OutOfSteps, cost};

/// A smaller rollout is quicker to search.
const FEWEST_REPLICAS: u32 = 10;
const MOST_COURSES: usize = 8;
const MOST_STEPS: usize = 1_000_000;

struct Player<'s, 'a> {
    simulation: &'s Simulation<'a>,
    plan: Plan,
    random: fastrand::Rng,
}

/// How the courses of one phase ended.
#[derive(Default)]
struct Ends {
    finished: Option<Vec<Resident>>,
    hung: bool,
    hung_with_old_pods: bool,
}

fn steps_of_a_pick(simulation: &Simulation, plan: Plan) -> usize {
    4 * (plan.replicas as usize + cost::node_set(simulation.question.nodes.all().len())) + 100
}

/// For a rolling update that starts from rest, with no quota in play. Only a spread is likely to part its courses.
pub fn settle(simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
    let Simulation { model, revisions, .. } = simulation;
    let old = || revisions.old().iter().zip(sizes(revisions, plan));
    let is_at_rest = || {
        revisions.pods.iter().all(|pod| pod.state == PodState::Ready && revisions.is_old(pod))
            && old().all(|(set, size)| set.placed == size)
            && old().filter(|&(_, size)| size > 0).count() <= 1
    };
    let is_affordable =
        (plan.replicas as usize).saturating_mul(steps_of_a_pick(simulation, plan)) <= MOST_STEPS / MOST_COURSES;
    let applies =
        plan.replicas >= FEWEST_REPLICAS && is_affordable && plan.strategy.is_rolling() && model.quota.is_empty();
    if !applies || model.constraints(revisions.new).skews().next().is_none() || !is_at_rest() {
        return Ok(());
    }
    let running = revisions.pods.iter().filter_map(|pod| Some(Resident { node: pod.node?, pod_type: pod.pod_type }));
    let mut running: Vec<_> = running.collect();
    running.sort_unstable();
    let mut player = Player { simulation, plan, random: fastrand::Rng::with_seed(0) };
    let apply = player.ends(&running, revisions.new, forecast.apply.is_none())?;
    let Some(applied) = apply.finished else { return Ok(()) };
    forecast.apply = forecast.apply.or(apply.hung.then_some(Verdict::MayStall));
    forecast.turnover = forecast.turnover.or(apply.hung_with_old_pods.then_some(Verdict::MayStall));
    if !forecast.next_is_settled() {
        let next = player.ends(&applied, revisions.next, true)?;
        forecast.next_rollout = (next.hung && next.finished.is_some()).then_some(Verdict::MayStall);
    }
    Ok(())
}

impl Player<'_, '_> {
    /// Old pods that go one by one keep a spread level, and a batch of them can tip it.
    fn ends(&mut self, old: &[Resident], new: PodTypeId, wants_both: bool) -> Result<Ends, OutOfSteps> {
        let mut ends = Ends::default();
        for _ in 0..MOST_COURSES {
            let mut pods = old.to_vec();
            if self.play(&mut pods, new, if ends.finished.is_some() { usize::MAX } else { 1 })? {
                pods.retain(|pod| pod.pod_type == new);
                ends.finished = Some(pods);
            } else {
                ends.hung = true;
                ends.hung_with_old_pods |= pods.iter().any(|pod| pod.pod_type != new);
            }
            if ends.finished.is_some() && (ends.hung || !wants_both) {
                break;
            }
        }
        Ok(ends)
    }

    /// Says whether it finished.
    fn play(&mut self, pods: &mut Vec<Resident>, new: PodTypeId, largest_batch: usize) -> Result<bool, OutOfSteps> {
        let Self { simulation, plan, .. } = *self;
        let replicas = plan.replicas as usize;
        let at_once = replicas + plan.strategy.surge(plan.replicas) as usize;
        let mut updated = 0;
        loop {
            while updated < replicas && pods.len() < at_once {
                simulation.question.work.spend(steps_of_a_pick(simulation, plan))?;
                let takers = simulation.model.takers(new, pods, pods, None);
                let Some(node) = ids(&takers).nth(self.random.usize(..takers.count_ones(..).max(1))) else { break };
                let pod = Resident { node, pod_type: new };
                pods.insert(pods.partition_point(|other| *other < pod), pod);
                updated += 1;
            }
            let may_go = pods.len().saturating_sub(replicas - plan.unavailable() as usize).min(pods.len() - updated);
            if updated == replicas || may_go == 0 {
                return Ok(updated == replicas);
            }
            self.delete(pods, new, may_go.min(largest_batch));
        }
    }

    /// The cheapest first, and then those on the nodes with most pods, as they were ranked before the batch.
    fn delete(&mut self, pods: &mut Vec<Resident>, new: PodTypeId, count: usize) {
        let own = &self.simulation.model.own;
        let crowded = pods.chunk_by(|a, b| a.node == b.node).flat_map(|here| here.iter().map(|pod| (pod, here.len())));
        let rank = |(&pod, crowding): (&Resident, usize)| {
            (own.shape(pod.pod_type).deletion_cost, Reverse(crowding), self.random.u32(..), pod)
        };
        let mut ranked: Vec<_> = crowded.filter(|(pod, _)| pod.pod_type != new).map(rank).collect();
        ranked.select_nth_unstable(count - 1);
        for (.., victim) in &ranked[..count] {
            pods.remove(pods.partition_point(|pod| pod < victim));
        }
    }
}
