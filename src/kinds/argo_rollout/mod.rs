//! Argo Rollouts. One moves its ReplicaSets as a Deployment does, but waits at the gates that its steps set. Pauses and
//! analyses are taken to pass.

mod steps;

use std::sync::Arc;

use super::controller::{Controller, SurgeWait};
use super::deployment::gates::Gate;
use super::deployment::player::DeploymentPlayer;
use super::deployment::{self, Deployment};
use crate::cluster::fields::argo::WorkloadReference;
use crate::cluster::fields::meta::ROLLOUT_HASH_KEY;
use crate::cluster::{Cluster, HOST_KEY, PodTerm, Workload, WorkloadId, WorkloadKind};
use crate::prove::{Trace, TraceGoal, hazards};
use crate::rollout::argo::UnmodelledRollout;
use crate::rollout::{Conventions, Forecast, Note, PartialForecast, Plan, Question, Simulation, Unmodelled};
use crate::scheduler::OutOfSteps;
use crate::simulate::Player;

pub struct Rollout;

fn gates(workload: &Workload, plan: Plan) -> Vec<Gate> {
    workload.argo.as_ref().map(|argo| steps::gates(&argo.strategy, plan)).unwrap_or_default()
}

fn widest_gate(workload: &Workload, plan: Plan) -> Option<Gate> {
    gates(workload, plan).into_iter().rev().filter(|gate| gate.pods() > plan.replicas).max_by_key(|gate| gate.pods())
}

fn lender<'c>(cluster: &'c Cluster, namespace: &str, reference: &WorkloadReference) -> Option<&'c Workload> {
    let kind = WorkloadKind::named(&reference.kind).filter(|&kind| kind == WorkloadKind::Deployment)?;
    cluster.workload(namespace, &WorkloadId { kind, name: reference.name.clone() })
}

impl Controller for Rollout {
    fn conventions(&self) -> &'static Conventions {
        Deployment.conventions()
    }

    fn with_real_template(&self, cluster: &Cluster, workload: &Workload) -> Option<Workload> {
        let argo = workload.argo.as_ref()?;
        let mut real = workload.clone();
        if workload.template.spec.containers.is_empty()
            && let Some(reference) = &argo.workload_ref
            && let Some(lender) = lender(cluster, &workload.namespace, reference)
        {
            (real.template, real.digest) = (lender.template.clone(), lender.digest);
            real.selector = if workload.selector.is_empty() { &lender.selector } else { &workload.selector }.clone();
        }
        if argo.strategy.keeps_revisions_apart() {
            let against_stable = PodTerm {
                label_selector: Some(real.selector.clone()),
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
        let argo = workload.argo.as_ref()?;
        let gives_way = argo.workload_ref.as_ref().filter(|reference| reference.scale_down == "progressively");
        let is_migrating = gives_way
            .and_then(|reference| lender(cluster, &workload.namespace, reference))
            .is_some_and(|lender| cluster.pods.of_workload(&lender.namespace, &lender.id).next().is_some());
        if workload.template.spec.containers.is_empty() {
            Some(Unmodelled::Rollout(UnmodelledRollout::BorrowedTemplate))
        } else if argo.strategy.canary.is_some() == argo.strategy.blue_green.is_some() {
            Some(Unmodelled::NewerStrategy)
        } else if is_migrating {
            Some(Unmodelled::Rollout(UnmodelledRollout::Migration))
        } else {
            Deployment.unmodelled(question)
        }
    }

    fn judge(&self, simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        let workload = simulation.question.workload;
        if simulation.revisions.old().iter().filter(|old| old.desired > 0).count() > 1 {
            forecast.note = Some(Note::Unmodelled(Unmodelled::Rollout(UnmodelledRollout::Interrupted)));
            return Ok(());
        }
        let mut gates = gates(workload, plan);
        let steps = workload.argo.iter().flat_map(|argo| &argo.strategy.canary).flat_map(|canary| &canary.steps);
        let has_extra_pods =
            steps.into_iter().any(|step| step.experiment.0) || gates.iter().any(|gate| gate.new > plan.replicas);
        gates.iter_mut().for_each(|gate| gate.new = gate.new.min(plan.replicas));
        deployment::judge(simulation, plan, &gates, forecast)?;
        // More pods can only make it worse, so a stall stands.
        if has_extra_pods && forecast.clone().finish().trouble().is_none() {
            let apply = if simulation.has_old_pods() { None } else { forecast.apply };
            let note = Some(Note::Unmodelled(Unmodelled::Rollout(UnmodelledRollout::ExtraCanaries)));
            *forecast = PartialForecast { apply, turnover: apply, next_rollout: None, note };
        }
        Ok(())
    }

    fn weigh_hazards(&self, simulation: &Simulation, plan: Plan, forecast: &mut Forecast) {
        let overlaps = self.peak(simulation.question.workload, plan) > plan.replicas;
        hazards::single_node_volume(simulation, plan, overlaps, forecast);
    }

    fn trace(&self, simulation: &Simulation, plan: Plan, goal: TraceGoal) -> Option<Trace> {
        deployment::follow(simulation, plan, &gates(simulation.question.workload, plan), goal)
    }

    fn player<'s>(&self, simulation: &'s Simulation, plan: Plan) -> Option<Box<dyn Player + 's>> {
        Some(Box::new(DeploymentPlayer::new(simulation, plan, gates(simulation.question.workload, plan))?))
    }

    fn peak(&self, workload: &Workload, plan: Plan) -> u32 {
        widest_gate(workload, plan).map_or(Deployment.peak(workload, plan), Gate::pods)
    }

    fn surge_wait(&self, workload: &Workload, plan: Plan) -> Option<SurgeWait> {
        let at_a_gate =
            widest_gate(workload, plan).map(|gate| SurgeWait::BesideStable { new: gate.new, stable: gate.old });
        at_a_gate.or(Deployment.surge_wait(workload, plan))
    }
}
