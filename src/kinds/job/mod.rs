//! Jobs, and the Jobs of a CronJob. Pods finish and so make room for each other: a Job gets through if one pod starts.

use super::controller::Controller;
use crate::cluster::Group;
use crate::rollout::{
    Conventions, Owned, PartialForecast, Phase, Plan, Question, Revisions, Simulation, Unmodelled, Verdict,
};
use crate::scheduler::OutOfSteps;
use crate::simulate::{Player, Run, RunPod};

pub struct Job;

impl Controller for Job {
    fn conventions(&self) -> &'static Conventions {
        &Conventions { adopt_pods: outlast_other_jobs, ..Conventions::PLAIN }
    }

    fn unmodelled(&self, _: Question) -> Option<Unmodelled> {
        None
    }

    fn judge(&self, simulation: &Simulation, _: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        let mut quotas = simulation.model.quota.iter();
        let is_created = simulation.has_pending_pods()
            || quotas.all(|limit| limit.admits(simulation.revisions.new, std::iter::empty()));
        let starts = simulation.has_running_pods() || (is_created && simulation.one_pod_fits());
        forecast.set_apply_completes();
        forecast.apply = Some(if starts { Verdict::Completes } else { Verdict::Stalls });
        forecast.next_rollout = Some(Verdict::Completes);
        Ok(())
    }

    fn player<'s>(&self, simulation: &'s Simulation, plan: Plan) -> Option<Box<dyn Player + 's>> {
        Some(Box::new(JobPlayer { revisions: &simulation.revisions, at_once: plan.replicas as usize }))
    }
}

/// It stops at the moment when the most pods run.
struct JobPlayer<'s> {
    revisions: &'s Revisions,
    at_once: usize,
}

impl Player for JobPlayer<'_> {
    fn forecasts_landings(&self) -> bool {
        false
    }

    fn play(&self, run: &mut Run, _: Phase) -> bool {
        while run.pods.len() < self.at_once && run.create(RunPod::new(self.revisions.old().len(), self.revisions.new)) {
        }
        while run.step() {}
        run.pods.iter().any(|pod| pod.node.is_some())
    }
}

/// Other Jobs' pods will finish, so they count as gone. A pod that is meant to last cannot wait for that.
fn outlast_other_jobs<'a>(Question { cluster, workload, .. }: Question<'a>, owned: &mut Owned<'a>) {
    if workload.stands_for.is_some() && workload.hook.is_none() && !workload.template.spec.runs_once() {
        return;
    }
    let is_another =
        |group: &&Group| group.namespace != workload.namespace || group.owner.workload.as_ref() != Some(&workload.id);
    owned.departing.extend(cluster.pods.of_jobs().filter(is_another));
}
