//! Argo Rollouts. One moves its ReplicaSets as a Deployment does, but waits at the gates that its steps set. Pauses and
//! analyses are taken to pass.

mod course;
mod steps;

use std::sync::Arc;

use course::Course;

use super::controller::{Aftermath, Controller, SurgeWait};
use super::deployment::gates::{Gate, Gates};
use super::deployment::player::DeploymentPlayer;
use super::deployment::{self, Deployment};
use crate::cluster::fields::argo::ArgoRollout;
use crate::cluster::fields::labels::Operator;
use crate::cluster::fields::meta::ROLLOUT_HASH_KEY;
use crate::cluster::{Cluster, HOST_KEY, Labels, PodState, PodTerm, Requirement, Workload, WorkloadId, WorkloadKind};
use crate::prove::{Trace, TraceGoal, hazards};
use crate::rollout::argo::UnmodelledRollout;
use crate::rollout::{
    Conventions, Forecast, Note, PartialForecast, Phase, Plan, Question, Simulation, Unmodelled, Verdict,
};
use crate::scheduler::OutOfSteps;
use crate::simulate::Player;

pub struct Rollout;

fn course(simulation: &Simulation) -> Course {
    Course::of(simulation.question, &simulation.revisions.submitted_hash)
}

fn gates_from(workload: &Workload, plan: Plan, first_step: usize) -> Vec<Gate> {
    workload.argo.as_ref().map(|argo| steps::gates(&argo.strategy, plan, first_step)).unwrap_or_default()
}

fn gates(simulation: &Simulation, plan: Plan) -> Gates {
    let workload = simulation.question.workload;
    let apply = match course(simulation) {
        _ if !simulation.has_old_pods() => Vec::new(),
        Course::FromStep(first) => gates_from(workload, plan, first),
        // With a router the outgoing pods serve until the others are all there. Without one it rolls as a Deployment.
        Course::Stable | Course::SkipsSteps | Course::Aborted => {
            let promotion = gates_from(workload, plan, usize::MAX).into_iter();
            promotion.map(|gate| Gate { old: plan.replicas, ..gate }).collect()
        }
    };
    Gates { apply, next_rollout: gates_from(workload, plan, 0) }
}

/// The search and the runs make no more new pods than replicas.
fn within_the_replicas(gates: &Gates, Plan { replicas, .. }: Plan) -> Gates {
    let capped = |gate: &Gate| Gate { new: gate.new.min(replicas), needed: gate.needed.min(replicas), ..*gate };
    gates.map(|gates| gates.iter().map(capped).collect())
}

fn widest(gates: &[Gate], plan: Plan) -> Option<Gate> {
    gates.iter().copied().rev().filter(|gate| gate.pods() > plan.replicas).max_by_key(|gate| gate.pods())
}

/// Whether a step gives the stable set pods back, which no later state of the search does.
fn regrows(gates: &[Gate]) -> bool {
    gates.windows(2).any(|pair| pair[1].old > pair[0].old)
}

/// A step waits for such pods to exist, not to run, so they hold it up only if they win the race for room.
fn without_regrowth(gates: &[Gate]) -> Vec<Gate> {
    let mut old = u32::MAX;
    let shrinking = gates.iter().map(|gate| {
        old = old.min(gate.old);
        Gate { old, ..*gate }
    });
    shrinking.collect()
}

fn lender<'c>(cluster: &'c Cluster, workload: &Workload) -> Option<&'c Workload> {
    let name = workload.argo.as_ref()?.lender()?.clone();
    cluster.workload(&workload.namespace, &WorkloadId { kind: WorkloadKind::Deployment, name })
}

/// The lender, if it still has pods and is to be scaled down in this way.
fn giving_way<'c>(cluster: &'c Cluster, workload: &Workload, scale_down: &str) -> Option<&'c Workload> {
    let is_so = workload.argo.as_ref()?.workload_ref.as_ref()?.scale_down == scale_down;
    lender(cluster, workload).filter(|it| is_so && cluster.pods.of_workload(&it.namespace, &it.id).next().is_some())
}

/// With those of `canaryMetadata` or `previewMetadata`, or for a stable revision with their counterparts.
fn labels(question: Question, hash: &str, phase: Phase) -> Option<Labels> {
    let Workload { argo, template, .. } = question.workload;
    let [on_trial, stable] = argo.as_ref()?.strategy.ephemeral_labels()?;
    let is_stable =
        phase == Phase::Apply && (argo.as_ref()?.is_promoted || Course::of(question, hash) == Course::Stable);
    Some(if is_stable { stable } else { on_trial }.or(&template.labels))
}

/// Leaves open each phase's verdict that `is_doubted`.
fn doubt(forecast: &mut PartialForecast, why: UnmodelledRollout, is_doubted: impl Fn(Phase, Verdict) -> bool) {
    if forecast.apply.is_some_and(|verdict| is_doubted(Phase::Apply, verdict)) {
        (forecast.apply, forecast.turnover) = (None, None);
    }
    forecast.next_rollout.take_if(|verdict| is_doubted(Phase::NextRollout, *verdict));
    if !forecast.is_settled() {
        forecast.note.get_or_insert(Note::Unmodelled(Unmodelled::Rollout(why)));
    }
}

/// Counting can tell of more new pods than replicas. Else only a stall without those stands, as more make it worse.
fn judge_at(
    simulation: &Simulation,
    plan: Plan,
    gates: &Gates,
    forecast: &mut PartialForecast,
) -> Result<(), OutOfSteps> {
    let has_extra = |phase| gates.of(phase).iter().any(|gate| gate.new > plan.replicas);
    if !has_extra(Phase::Apply) && !has_extra(Phase::NextRollout) {
        return deployment::judge(simulation, plan, gates, forecast);
    }
    simulation.question.work.counting_only(|| deployment::judge(simulation, plan, gates, forecast))?;
    if forecast.is_settled() {
        return Ok(());
    }
    let mut searched = PartialForecast::default();
    deployment::judge(simulation, plan, &within_the_replicas(gates, plan), &mut searched)?;
    doubt(&mut searched, UnmodelledRollout::ExtraCanaries, |phase, it| has_extra(phase) && it == Verdict::Completes);
    *forecast = PartialForecast {
        apply: forecast.apply.or(searched.apply),
        turnover: forecast.turnover.or(searched.turnover),
        next_rollout: forecast.next_rollout.or(searched.next_rollout),
        note: searched.note,
    };
    Ok(())
}

impl Controller for Rollout {
    fn conventions(&self) -> &'static Conventions {
        &Conventions { labels, ..deployment::CONVENTIONS }
    }

    fn with_real_template(&self, cluster: &Cluster, workload: &Workload) -> Option<Workload> {
        let argo = workload.argo.as_ref()?;
        let mut real = workload.clone();
        if let Some(lender) = lender(cluster, workload).filter(|_| workload.template.spec.containers.is_empty()) {
            real = workload.borrowing_from(lender);
        }
        if argo.strategy.keeps_revisions_apart() {
            // Argo names the stable hash, so pods without a hash, such as a lender's, repel nothing.
            let has_a_hash =
                Requirement { key: ROLLOUT_HASH_KEY.into(), operator: Operator::Exists, values: Box::default() };
            let against_stable = PodTerm {
                label_selector: Some(real.selector.and(has_a_hash)),
                topology_key: HOST_KEY.into(),
                mismatch_label_keys: [ROLLOUT_HASH_KEY.into()].into(),
                ..PodTerm::default()
            };
            let rules = &mut Arc::make_mut(&mut real.template).spec.affinity.get_or_insert_default().pod_anti_affinity;
            rules.required = [&rules.required, &[against_stable][..]].concat().into();
        }
        Some(real)
    }

    fn unmodelled(&self, question @ Question { cluster, workload, .. }: Question) -> Option<Unmodelled> {
        let strategy = &workload.argo.as_ref()?.strategy;
        let is_refused =
            strategy.canary.as_ref().filter(|canary| canary.traffic_routing.is_none()).is_some_and(|canary| {
                canary.dynamic_stable_scale || canary.steps.iter().any(|step| step.set_canary_scale.is_some())
            });
        if workload.template.spec.containers.is_empty() {
            Some(Unmodelled::Rollout(UnmodelledRollout::BorrowedTemplate))
        } else if strategy.canary.is_some() == strategy.blue_green.is_some() {
            Some(Unmodelled::NewerStrategy)
        } else if is_refused {
            Some(Unmodelled::Rollout(UnmodelledRollout::NeedsARouter))
        } else if giving_way(cluster, workload, "progressively").is_some() {
            Some(Unmodelled::Rollout(UnmodelledRollout::Migration))
        } else {
            Deployment.unmodelled(question)
        }
    }

    fn judge(&self, simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        let (gates, course) = (gates(simulation, plan), course(simulation));
        let unknown = if simulation.revisions.old().iter().filter(|old| old.desired > 0).count() > 1 {
            Some(UnmodelledRollout::Interrupted)
        } else if course == Course::Aborted {
            Some(UnmodelledRollout::Aborted)
        } else {
            gates.all().any(|gate| gate.needed > gate.new).then_some(UnmodelledRollout::ThresholdOutOfReach)
        };
        if let Some(why) = unknown {
            forecast.note = Some(Note::Unmodelled(Unmodelled::Rollout(why)));
            return Ok(());
        }
        judge_at(simulation, plan, &gates.map(without_regrowth), forecast)?;

        let canary = simulation.question.workload.argo.as_ref().and_then(|argo| argo.strategy.canary.as_ref());
        let takes_steps =
            |phase| phase == Phase::NextRollout || (matches!(course, Course::FromStep(_)) && simulation.has_old_pods());
        if canary.is_some_and(|canary| canary.steps.iter().any(|step| step.experiment.0)) {
            doubt(forecast, UnmodelledRollout::Experiment, |phase, it| takes_steps(phase) && it == Verdict::Completes);
        }
        // The traffic, and with it the outgoing pods, may leave bit by bit.
        if canary.is_some_and(|canary| canary.dynamic_stable_scale) && simulation.has_old_pods() {
            doubt(forecast, UnmodelledRollout::SkippedSteps, |phase, it| {
                !takes_steps(phase) && it != Verdict::Completes
            });
        }
        if regrows(&gates.apply) || regrows(&gates.next_rollout) {
            // Stable pods that come back may take the room of a canary, unless there is room for the widest step.
            let at_worst = |gates: &[Gate]| match widest(gates, plan).filter(|_| regrows(gates)) {
                Some(widest) => {
                    let spare = widest.pods() - plan.replicas;
                    let kept = gates.iter().map(|gate| Gate { old: gate.old.max(spare), ..*gate });
                    kept.chain([Gate::of(plan.replicas, spare)]).collect()
                }
                None => gates.to_vec(),
            };
            let mut worst = PartialForecast::default();
            judge_at(simulation, plan, &gates.map(at_worst), &mut worst)?;
            let worst = worst.finish();
            doubt(forecast, UnmodelledRollout::FallingWeight, |phase, it| {
                it == Verdict::Completes && worst.of(phase) != Some(it)
            });
        }
        Ok(())
    }

    fn aftermath(&self, Question { cluster, nodes, workload, previous, .. }: Question) -> Option<Aftermath> {
        let argo = workload.argo.as_ref()?;
        let is_first = previous
            .is_none_or(|it| cluster.revisions(&it.namespace, &it.id).len() <= 1 && it.digest == workload.digest);
        let leaving = giving_way(cluster, workload, "onsuccess").filter(|_| is_first);
        if leaving.is_none() && (previous.is_none() || argo.strategy.ephemeral_labels().is_none()) {
            return None;
        }
        let mut nodes = nodes.clone();
        for group in leaving.into_iter().flat_map(|lender| cluster.pods.of_workload(&lender.namespace, &lender.id)) {
            group.places().for_each(|(place, _)| nodes.move_pod(group, place.position, None, PodState::Terminating));
        }
        let argo = Some(Box::new(ArgoRollout { is_promoted: true, ..ArgoRollout::clone(argo) }));
        Some(Aftermath { workload: Workload { argo, ..workload.clone() }, nodes })
    }

    fn weigh_hazards(&self, simulation: &Simulation, plan: Plan, forecast: &mut Forecast) {
        let overlaps = self.peak(simulation.question.workload, plan) > plan.replicas;
        hazards::single_node_volume(simulation, plan, overlaps, forecast);
        hazards::domains_held_by_dead_nodes(simulation, plan, forecast);
    }

    fn trace(&self, simulation: &Simulation, plan: Plan, goal: TraceGoal) -> Option<Trace> {
        deployment::follow(simulation, plan, &within_the_replicas(&gates(simulation, plan), plan), goal)
    }

    fn player<'s>(&self, simulation: &'s Simulation, plan: Plan) -> Option<Box<dyn Player + 's>> {
        Some(Box::new(DeploymentPlayer::new(simulation, plan, within_the_replicas(&gates(simulation, plan), plan))?))
    }

    fn peak(&self, workload: &Workload, plan: Plan) -> u32 {
        widest(&gates_from(workload, plan, 0), plan).map_or(Deployment.peak(workload, plan), Gate::pods)
    }

    fn surge_wait(&self, workload: &Workload, plan: Plan) -> Option<SurgeWait> {
        let widest = widest(&gates_from(workload, plan, 0), plan);
        let at_a_gate = widest.map(|gate| SurgeWait::BesideStable { new: gate.needed, stable: gate.old });
        at_a_gate.or(Deployment.surge_wait(workload, plan))
    }

    fn drifts(&self, plan: Plan) -> bool {
        Deployment.drifts(plan)
    }
}
