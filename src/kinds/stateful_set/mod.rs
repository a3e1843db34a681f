//! StatefulSets: `pkg/controller/statefulset/stateful_set_control.go`. There is no surge: a pod is deleted before its
//! successor is made, and its claims may pin that one. So no change of strategy repairs one.

mod allowance;
mod counting;
mod machine;
mod new_volumes;
mod ordinals;
mod player;

use std::sync::Arc;

use allowance::Allowance;
use machine::StatefulSetMachine;
use ordinals::Ordinals;

use super::controller::{Controller, InvalidStrategy};
use crate::cluster::{Group, NodeSet, PodShape, PodState, Strategy, StrategyType, Workload};
use crate::prove::search::explore;
use crate::prove::{Trace, TraceGoal, hazards, trace};
use crate::rollout::{
    Conventions, Forecast, Note, OwnPod, Owned, PER_POD_LABELS, PartialForecast, Phase, Plan, Question, Simulation,
    Unmodelled, Verdict, unmodelled,
};
use crate::scheduler::OutOfSteps;
use crate::simulate::Player;

pub struct StatefulSet;

impl Controller for StatefulSet {
    fn conventions(&self) -> &'static Conventions {
        &Conventions { adopt_pods, shared_shape, ..Conventions::PLAIN }
    }

    fn check_strategy(&self, strategy: Strategy, has_rolling_update: bool) -> Result<(), InvalidStrategy> {
        match strategy.kind {
            StrategyType::OnDelete if has_rolling_update => Err(InvalidStrategy::StrayRollingUpdate),
            _ => Ok(()),
        }
    }

    fn unmodelled(&self, question: Question) -> Option<Unmodelled> {
        let recreates = question.workload.strategy.kind == StrategyType::Recreate;
        recreates.then_some(Unmodelled::NewerStrategy).or_else(|| unmodelled::selects_single_pods(question))
    }

    fn judge(&self, simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        let ordinals = Ordinals::new(simulation, plan)?;
        if ordinals.is_entangled {
            forecast.note = Some(Note::Unmodelled(Unmodelled::SeveralScarceVolumes));
            return Ok(());
        }
        counting::settle(simulation, plan, &ordinals, forecast)?;
        if forecast.is_settled() || plan.spare_nodes > 0 {
            return Ok(());
        }
        if matches!(ordinals.allowance, Allowance::Unknown(_)) {
            forecast.note = Some(Note::Unmodelled(Unmodelled::SeveralOrdinalsAtATime));
            return Ok(());
        }
        let (machine, start) = StatefulSetMachine::start(simulation, plan, &ordinals)?;
        explore(&machine, start, simulation.question.work, forecast)
    }

    fn weigh_hazards(&self, simulation: &Simulation, plan: Plan, forecast: &mut Forecast) {
        hazards::single_node_volume(simulation, plan, plan.unavailable() == 0, forecast);
        new_volumes::weigh_quotas(simulation, plan, forecast);
        hazards::pods_that_stay(simulation, forecast);
        if !plan.strategy.is_rolling() || simulation.model.context.assumptions.best_case {
            return;
        }
        hazards::pods_on_dead_nodes(simulation, forecast);
        let revisions = &simulation.revisions;
        // Finding the allowance may take a look at every StatefulSet.
        if revisions.pods.iter().all(|pod| pod.state != PodState::Unready) {
            return;
        }
        let is_ordered = simulation.question.workload.stateful.as_ref().is_some_and(|stateful| !stateful.parallel);
        // One on a dead node waits only for that node.
        let is_unready = |pod: &OwnPod| {
            pod.state == PodState::Unready && !pod.node.is_some_and(|node| simulation.question.nodes.is_dead(node))
        };
        let allowance = Allowance::of(simulation.question, plan);
        let old_and_unready = revisions.pods.iter().filter(|pod| revisions.is_old(pod.revision) && is_unready(pod));
        let use_it_up =
            matches!(allowance, Allowance::Unavailable(pods) if pods as usize <= old_and_unready.clone().count());
        if let Some(first) = old_and_unready.min_by_key(|pod| pod.ordinal).filter(|_| is_ordered || use_it_up) {
            forecast.worsen(Phase::Apply, Verdict::MayStall, &Note::UnreadyPod(simulation.name_of(first)));
        }
        // The update never replaces those below the partition, so they use up its allowance for as long as they are so.
        let first = simulation.question.workload.stateful.as_ref().map_or(0, |stateful| stateful.first_ordinal);
        let is_kept = |pod: &&OwnPod| pod.ordinal.is_some_and(|it| it.saturating_sub(first) < plan.strategy.partition);
        let unready = revisions.pods.iter().filter(is_kept).filter(|pod| pod.state == PodState::Unready).count();
        if matches!(allowance, Allowance::Unavailable(_) | Allowance::BesideThoseDown(_))
            && plan.strategy.partition < plan.replicas
            && allowance.pods() <= unready
        {
            let replaces_any = revisions.pods.iter().any(|pod| revisions.is_old(pod.revision) && !is_kept(&pod));
            let phase = if replaces_any { Phase::Apply } else { Phase::NextRollout };
            forecast.worsen(phase, Verdict::MayStall, &Note::UnreadyBelowPartition);
        }
    }

    fn trace(&self, simulation: &Simulation, plan: Plan, goal: TraceGoal) -> Option<Trace> {
        let ordinals = Ordinals::new(simulation, plan).ok()?;
        let (machine, start) = StatefulSetMachine::start(simulation, plan, &ordinals).ok()?;
        trace::follow(&machine, &start, goal, simulation.question.work)
    }

    fn player<'s>(&self, simulation: &'s Simulation, plan: Plan) -> Option<Box<dyn Player + 's>> {
        let ordinals = Ordinals::new(simulation, plan).ok()?;
        Some(Box::new(player::StatefulSetPlayer::new(simulation, plan, ordinals)))
    }

    fn pinned_ordinals(&self, simulation: &Simulation, plan: Plan) -> Vec<(Vec<u32>, NodeSet)> {
        let Ok(Ordinals { first, places, pins, .. }) = Ordinals::new(simulation, plan) else { return Vec::new() };
        let mut pinned: Vec<_> = pins.into_iter().map(|nodes| (Vec::new(), nodes)).collect();
        for (ordinal, place) in (first..).zip(places) {
            if let Some(pin) = place.pin {
                pinned[pin].0.push(ordinal);
            }
        }
        pinned
    }
}

fn adopt_pods<'a>(question: Question<'a>, owned: &mut Owned<'a>) {
    owned.adopt_bare_pods(question, |pod| {
        pod.rsplit_once('-')
            .is_some_and(|(set, ordinal)| set == question.workload.id.name && ordinal.parse::<u32>().is_ok())
    });
}

/// Without the labels and the claims of one ordinal.
fn shared_shape(workload: &Workload, group: &Group) -> Arc<PodShape> {
    let is_from = |claim: &str, template: &str| {
        [template, "-", &workload.id.name, "-"].into_iter().try_fold(claim, str::strip_prefix).is_some()
    };
    let templates = workload.claim_templates();
    let shared = group.shape.claims.iter().filter(|claim| !templates.iter().any(|it| is_from(claim, &it.name)));
    let labels = group.shape.labels.without(&PER_POD_LABELS);
    Arc::new(PodShape { labels, claims: shared.cloned().collect(), ..PodShape::clone(&group.shape) })
}
