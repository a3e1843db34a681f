//! Runs a workload's controller, then allows for preemption, unbound claims, waiting pods and for what the engine cannot see.

use std::cell::OnceCell;

use super::rivals::Crowding;
use crate::cluster::{Kind, Staying, StrategyType};
use crate::kinds::controller::Aftermath;
use crate::kinds::controller_of;
use crate::prove::hazards;
use crate::rollout::{
    Forecast, Note, PartialForecast, Phase, Plan, Question, Simulation, Unmodelled, Verdict, Wanted, storage,
    unmodelled,
};
use crate::scheduler::Rule;
use crate::scheduler::constraints::Assumptions;

/// It compiles the filters once, and then forecasts any number of plans.
pub struct Simulator<'a> {
    pub question: Question<'a>,
    pub assumptions: Assumptions,
    simulation: Result<Simulation<'a>, Note>,
    /// The same with every pod that it can preempt gone.
    preempting: OnceCell<Result<Simulation<'a>, Note>>,
}

impl<'a> Simulator<'a> {
    pub fn new(question: Question<'a>, assumptions: Assumptions) -> Self {
        Self { question, assumptions, simulation: simulate(question, assumptions), preempting: OnceCell::new() }
    }

    /// The same question under other assumptions.
    pub fn assuming(&self, assumptions: Assumptions) -> Self {
        Self::new(self.question, assumptions)
    }

    /// `None` if no pod of the template would be created.
    pub fn simulation(&self) -> Option<&Simulation<'a>> {
        self.simulation.as_ref().ok()
    }

    /// The simulation that shows why a pod finds no node.
    pub fn after_preemption(&self) -> Option<&Simulation<'a>> {
        self.preempting.get().map_or(self.simulation(), |preempting| preempting.as_ref().ok())
    }

    pub fn forecast(&self, plan: Plan) -> Forecast {
        let forecast = self.of_both_phases(plan);
        match forecast.apply {
            // How the original of a stand-in rolls is not known, so nothing is held against it.
            Verdict::Completes if self.question.workload.stands_for.is_some() => Forecast::COMPLETE,
            Verdict::MayStall if self.question.workload.stands_for.is_some() => {
                Forecast { next_rollout: Some(Verdict::Completes), ..forecast }
            }
            _ => forecast,
        }
    }

    fn of_both_phases(&self, plan: Plan) -> Forecast {
        let forecast = self.as_things_stand(plan);
        match self.simulation() {
            Some(simulation) if plan.replicas > 0 && forecast.apply != Verdict::Unknown => {
                let forecast = self.with_scarce_storage(plan, self.with_unbound_claims(simulation, plan, forecast));
                self.with_rivals(simulation, plan, forecast)
            }
            _ => forecast,
        }
    }

    /// Every pod must run where a shared claim gets its volume, which could be any of several places.
    fn with_unbound_claims(&self, simulation: &Simulation, plan: Plan, anywhere: Forecast) -> Forecast {
        let supplies = if self.assumptions.heed(Rule::Storage) { storage::supplies(simulation) } else { Vec::new() };
        if supplies.iter().any(|(wanted, supply)| {
            matches!(wanted, Wanted::Ephemeral) && supply.pools.iter().any(|it| it.volumes.is_some())
        }) {
            return Forecast::unknown(Unmodelled::ScarceEphemeralVolumes);
        }
        let waits_for_a_pod = supplies.iter().all(|(_, supply)| supply.waits_for_a_pod);
        let bindings = storage::bindings(&supplies);
        let pools = if bindings > 1 { 0..bindings } else { 0..0 };
        let bound = pools.map(|pool| self.assuming(self.assumptions.binding(pool)));
        let possible =
            bound.filter(|bound| !waits_for_a_pod || bound.simulation().is_some_and(Simulation::one_pod_fits));
        let forecast = possible.map(|bound| bound.as_things_stand(plan)).reduce(Forecast::or).unwrap_or(anywhere);
        if forecast.trouble().is_some()
            && supplies.iter().any(|(_, supply)| storage::may_have_unseen_volumes(simulation, supply))
        {
            return forecast.or(self.assuming(self.assumptions.ignoring(Rule::Storage)).as_things_stand(plan));
        }
        forecast
    }

    /// Whether a driver's published capacity falls with each volume is up to the driver.
    fn with_scarce_storage(&self, plan: Plan, mut forecast: Forecast) -> Forecast {
        let Question { cluster, workload, .. } = self.question;
        if !self.assumptions.heed(Rule::Storage) || !storage::depends_on_capacity(cluster, workload) {
            return forecast;
        }
        if !cluster.gaps.has_all(Kind::StorageCapacity) {
            return if forecast.apply == Verdict::Stalls {
                forecast
            } else {
                Forecast::unknown(Unmodelled::UnlistedStorageCapacity)
            };
        }
        let used_up = self.assuming(self.assumptions.using_up_storage()).as_things_stand(plan);
        for phase in [Phase::Apply, Phase::NextRollout] {
            // A StatefulSet's pods return to the volumes that its apply has made.
            let makes_volumes = phase == Phase::Apply || !workload.template.spec.volumes.ephemeral.is_empty();
            if makes_volumes && used_up.of(phase) != Some(Verdict::Completes) {
                forecast.worsen(phase, Verdict::MayStall, &Note::ScarceStorage);
            }
        }
        forecast
    }

    fn with_rivals(&self, simulation: &Simulation, plan: Plan, mut forecast: Forecast) -> Forecast {
        let workload = self.question.workload;
        let are_in_the_way =
            self.assumptions.staying == Staying::All && forecast.apply != Verdict::Stalls && !workload.api().runs_once;
        let crowding = are_in_the_way.then(|| Crowding::of(simulation, controller_of(workload).peak(workload, plan)));
        let Some(Crowding { nodes, rival, comes_later }) = crowding.flatten() else { return forecast };
        let behind_them =
            Simulator::new(Question { nodes: &nodes, ..self.question }, self.assumptions).as_things_stand(plan);
        if let Some((phase, _)) = behind_them.trouble() {
            forecast.worsen(if comes_later { Phase::NextRollout } else { phase }, Verdict::MayStall, &rival);
        }
        forecast
    }

    fn as_things_stand(&self, plan: Plan) -> Forecast {
        let forecast = self.with_pods_deleted(plan, self.in_one_simulation(plan));
        let goes_on = matches!(forecast.apply, Verdict::Completes | Verdict::MayStall) && plan.replicas > 0;
        let aftermath = if goes_on { controller_of(self.question.workload).aftermath(self.question) } else { None };
        let Some(Aftermath { workload, nodes }) = &aftermath else { return forecast };
        let later =
            Simulator::new(Question { workload, nodes, ..self.question }, self.assumptions).in_one_simulation(plan);
        let note = if forecast.apply == Verdict::Completes { later.note } else { forecast.note };
        Forecast { next_rollout: later.next_rollout.or(forecast.next_rollout), note, ..forecast }
    }

    /// Under `OnDelete` the next rollout is whatever deletes the pods, in an order that nobody has chosen yet. It stalls if
    /// their successors could not run even with all of them gone.
    fn with_pods_deleted(&self, plan: Plan, forecast: Forecast) -> Forecast {
        let is_held =
            plan.strategy.kind == StrategyType::OnDelete && self.simulation().is_some_and(Simulation::has_old_pods);
        if !is_held || !forecast.all_complete() {
            return forecast;
        }
        let anew =
            Simulator::new(Question { previous: None, ..self.question }, self.assumptions).in_one_simulation(plan);
        Forecast { next_rollout: Some(anew.apply), note: anew.note, ..forecast }
    }

    fn in_one_simulation(&self, plan: Plan) -> Forecast {
        let workload = self.question.workload;
        if plan.replicas == 0 && workload.api().has_replicas {
            return Forecast::COMPLETE;
        }
        if let Some(why) =
            unmodelled::in_template(self.question).or_else(|| controller_of(workload).unmodelled(self.question))
        {
            return Forecast::unknown(why);
        }
        let simulation = match &self.simulation {
            Ok(simulation) => simulation,
            Err(Note::Unmodelled(why)) => return Forecast::unknown(*why),
            Err(note) => {
                return Forecast {
                    apply: Verdict::Stalls,
                    next_rollout: None,
                    turnover: Verdict::Unknown,
                    note: Some(note.clone()),
                };
            }
        };
        let forecast = run(simulation, plan);
        if forecast.all_complete() {
            return forecast;
        }
        let forecast = self.with_preemption(simulation, plan, forecast);
        match unmodelled::way_out(simulation) {
            Some(why) if !forecast.all_complete() => Forecast::unknown(why),
            _ => forecast,
        }
    }

    /// Whether the apply surely ends with as many replicas serving as serve now or are asked for, and as it would under
    /// the plan `instead`.
    pub fn keeps_serving(&self, plan: Plan, instead: Plan) -> bool {
        let forecast = self.forecast(plan);
        let Some(simulation) = self.after_preemption() else { return false };
        if forecast.apply == Verdict::Completes || !simulation.has_old_pods() {
            return true;
        }
        let controller = controller_of(self.question.workload);
        forecast.note.is_none() && controller.keeps_serving(simulation, plan, forecast.turnover, instead) == Ok(true)
    }

    /// DefaultPreemption: a pod preempts only when no node takes it, and then any node counts that would take it
    /// without the victims.
    fn with_preemption(&self, simulation: &Simulation<'a>, plan: Plan, without: Forecast) -> Forecast {
        let pod = simulation.pod();
        let own = &simulation.model.own;
        let priority = pod.shape.priority;
        if !simulation.model.may_preempt(simulation.revisions.new) {
            return without;
        }
        if own.residents.iter().any(|resident| own.shape(resident.pod_type).priority < priority) {
            return Forecast::unknown(Unmodelled::PreemptsOwnPods);
        }
        if self.assumptions.staying != Staying::All {
            return without;
        }
        let assumptions = self.assumptions.staying(Staying::FromPriority(priority));
        let Ok(preempting) = self.preempting.get_or_init(|| simulate(self.question, assumptions)) else {
            return without;
        };
        let with = run(preempting, plan);
        if simulation.model.context.preemption_reaches_far() && with != without {
            return Forecast::unknown(Unmodelled::PreemptsCountedPods);
        }
        with
    }
}

fn simulate(question: Question, assumptions: Assumptions) -> Result<Simulation, Note> {
    if unmodelled::is_oversized(&question.workload.template.spec) {
        return Err(Note::Unmodelled(Unmodelled::OversizedTemplate));
    }
    if question.cluster.gaps.bearing_on(question.workload).is_some() {
        return Err(Note::Unmodelled(Unmodelled::UnreadObject));
    }
    Simulation::new(question, controller_of(question.workload).conventions(), assumptions)
}

fn run(simulation: &Simulation, plan: Plan) -> Forecast {
    let controller = controller_of(simulation.question.workload);
    let mut partial = PartialForecast::default();
    let judged = controller.judge(simulation, plan, &mut partial);
    if simulation.model.context.is_incomplete() {
        return Forecast::unknown(Unmodelled::OutOfSteps);
    }
    if judged.is_err() {
        partial.note.get_or_insert(Note::Unmodelled(Unmodelled::OutOfSteps));
    }
    let mut forecast = partial.finish();
    hazards::other_os(simulation, || controller.target_nodes(simulation), &mut forecast);
    controller.weigh_hazards(simulation, plan, &mut forecast);
    forecast
}
