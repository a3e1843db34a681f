//! Deployments: `pkg/controller/deployment`. They are judged by counting where that is exact, and else by a search.

mod counting;
mod deletion;
pub mod gates;
mod machine;
pub mod player;
pub mod ranks;
mod sampling;
mod scaling;
mod strategies;

use counting::Counts;
use gates::Gates;
use machine::DeploymentMachine;

use super::controller::{Controller, InvalidStrategy, SurgeWait};
use crate::cluster::{Owner, PodState, Strategy, StrategyType, Workload};
use crate::prove::search::{explore, pods_at_rest};
use crate::prove::{Contenders, StrategyLimits, Trace, TraceGoal, Works, hazards, trace};
use crate::rollout::{Conventions, Forecast, Owned, PartialForecast, Plan, Question, Simulation, Unmodelled, Verdict};
use crate::scheduler::OutOfSteps;
use crate::simulate::Player;

pub struct Deployment;

pub const CONVENTIONS: Conventions = Conventions { adopt_pods, ..Conventions::PLAIN };

impl Controller for Deployment {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn check_strategy(&self, strategy: Strategy, has_rolling_update: bool) -> Result<(), InvalidStrategy> {
        match strategy.kind {
            StrategyType::OnDelete => Err(InvalidStrategy::NoSuchType),
            StrategyType::Recreate if has_rolling_update => Err(InvalidStrategy::StrayRollingUpdate),
            StrategyType::Recreate | StrategyType::RollingUpdate | StrategyType::Unknown => Ok(()),
        }
    }

    /// The apply and the next rollout each need a ReplicaSet.
    fn unmodelled(&self, Question { cluster, workload, .. }: Question) -> Option<Unmodelled> {
        const COUNT: &str = "count/replicasets.apps";
        let quotas = cluster.quotas.within(&workload.namespace);
        let mut left =
            quotas.filter_map(|(_, quota)| Some(quota.spec.hard.get(COUNT)? - quota.status.used.amount(COUNT)));
        left.any(|left| left < 2).then_some(Unmodelled::NearReplicaSetQuota)
    }

    fn judge(&self, simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        judge(simulation, plan, Gates::NONE, forecast)
    }

    fn weigh_hazards(&self, simulation: &Simulation, plan: Plan, forecast: &mut Forecast) {
        hazards::single_node_volume(simulation, plan, plan.unavailable() == 0, forecast);
        if plan.strategy.kind == StrategyType::Recreate {
            hazards::pods_on_dead_nodes(simulation, forecast);
        } else {
            hazards::domains_held_by_dead_nodes(simulation, plan, forecast);
        }
    }

    fn trace(&self, simulation: &Simulation, plan: Plan, goal: TraceGoal) -> Option<Trace> {
        follow(simulation, plan, Gates::NONE, goal)
    }

    fn player<'s>(&self, simulation: &'s Simulation, plan: Plan) -> Option<Box<dyn Player + 's>> {
        Some(Box::new(player::DeploymentPlayer::new(simulation, plan, Gates::default())?))
    }

    fn smallest_strategy(&self, plan: Plan, limits: StrategyLimits, works: Works) -> Option<Strategy> {
        strategies::smallest(plan, limits, works)
    }

    fn recreating(&self, strategy: Strategy) -> Option<Strategy> {
        Some(Strategy { kind: StrategyType::Recreate, ..strategy })
    }

    fn keeps_serving(
        &self,
        simulation: &Simulation,
        plan: Plan,
        turnover: Verdict,
        instead: Plan,
    ) -> Result<bool, OutOfSteps> {
        let revisions = &simulation.revisions;
        let at_rest = |plan: Plan| {
            let (machine, start) =
                DeploymentMachine::start(simulation, plan, Gates::NONE, machine::EquivalentNodes::Merged)?;
            pods_at_rest(&machine, start, simulation.question.work)
        };
        let serving_now = revisions.pods.iter().filter(|pod| pod.state == PodState::Ready).count() as u32;
        let most_if_stuck = instead.replicas - instead.unavailable();
        let needed = match serving_now >= most_if_stuck {
            true => serving_now,
            false => serving_now.max(at_rest(instead).map_or(most_if_stuck, |(_, most)| most)),
        };
        let Some(others) = needed.min(plan.replicas).checked_sub(1) else { return Ok(true) };
        // Old pods may have drawn the new ones anywhere, as if other rules had placed them.
        let new_anywhere = Contenders {
            floating: revisions.submitted().types,
            by_other_rules: others.into(),
            ..Contenders::alone(revisions.new)
        };
        Ok((turnover == Verdict::Completes && simulation.cannot_block(new_anywhere, None, others.into(), plan)?)
            || at_rest(plan)?.0 > others)
    }

    fn surge_wait(&self, _: &Workload, plan: Plan) -> Option<SurgeWait> {
        (plan.unavailable() == 0).then_some(SurgeWait::OneMore)
    }

    fn drifts(&self, plan: Plan) -> bool {
        plan.strategy.is_rolling() && plan.replicas > 1
    }

    fn takes_injected_spread(&self) -> bool {
        true
    }
}

pub fn judge(
    simulation: &Simulation,
    plan: Plan,
    gates: &Gates,
    forecast: &mut PartialForecast,
) -> Result<(), OutOfSteps> {
    Counts::new(simulation, plan, gates).settle(forecast)?;
    if forecast.is_settled() || plan.spare_nodes > 0 || simulation.question.work.is_for_counting_only() {
        return Ok(());
    }
    if gates.all().next().is_none() {
        sampling::settle(simulation, plan, forecast)?;
    }
    if forecast.is_settled() {
        return Ok(());
    }
    let (machine, start) = DeploymentMachine::start(simulation, plan, gates, machine::EquivalentNodes::Merged)?;
    explore(&machine, start, simulation.question.work, forecast)
}

pub fn follow(simulation: &Simulation, plan: Plan, gates: &Gates, goal: TraceGoal) -> Option<Trace> {
    let (machine, start) =
        DeploymentMachine::start(simulation, plan, gates, machine::EquivalentNodes::Distinct).ok()?;
    trace::follow(&machine, &start, goal, simulation.question.work)
}

/// Pods are filed under the name in their ReplicaSet's, which for an adopted one need not be the Deployment's.
fn adopt_pods<'a>(Question { cluster, workload, previous, .. }: Question<'a>, owned: &mut Owned<'a>) {
    for set in owned.revisions.iter().filter(|set| set.active.is_some()) {
        let namesake = Owner::namesake_of(&set.name, workload.id.kind, Some(&set.hash));
        if namesake != workload.id || previous.is_none() {
            owned.groups.extend(
                cluster.pods.of_workload(&workload.namespace, &namesake).filter(|group| group.owner.name == set.name),
            );
            owned.departing.retain(|group| group.owner.name != set.name);
        }
    }
}
