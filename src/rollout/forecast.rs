//! Runs a workload's controller on a scene, then allows for preemption and for what the scheduler overlooks.

use std::cell::OnceCell;

use super::lineup::Lineup;
use super::outcomes::Known;
use super::{
    Note, Phase, Plan, Question, Verdict, Verdicts, daemon_set, deployment, hazards, stateful_set, unmodelled,
};
use crate::cluster::nodes::Staying;
use crate::cluster::pod::PodState;
use crate::cluster::topology::NodeSet;
use crate::cluster::workload::WorkloadKind;
use crate::placement::admission::Blueprint;
use crate::placement::budget::OverBudget;
use crate::placement::counting::{Crowd, fewest_blockers, most_pods, quota_slots};
use crate::placement::rules::Rules;
use crate::placement::scene::{KindId, Lens, Scene};

const OVER_BUDGET: &str = "it has too many possible placements to try";

pub struct Simulation<'a> {
    pub question: Question<'a>,
    pub scene: Scene<'a>,
    pub(super) lineup: Lineup,
}

impl<'a> Simulation<'a> {
    fn new(question: Question<'a>, lens: Lens) -> Result<Self, Note> {
        if unmodelled::is_oversized(&question.workload.template.spec) {
            return Err(Note::Unmodelled("its template has too many containers, ports or rules"));
        }
        let (lineup, scene) = Lineup::build(question, lens)?;
        Ok(Self { question, scene, lineup })
    }

    /// The submitted template's pod.
    pub fn pod(&self) -> &Blueprint<'a> {
        self.scene.kinds[self.lineup.new as usize].blueprint.as_ref().expect("the submitted revision makes pods")
    }

    pub fn kind(&self, phase: Phase) -> KindId {
        if phase == Phase::Apply { self.lineup.new } else { self.lineup.next }
    }

    pub fn rules(&self) -> &Rules<'a> {
        self.scene.rules(self.lineup.new)
    }

    pub fn has_old_pods(&self) -> bool {
        self.lineup.old_sets().iter().any(|set| set.placed + set.pending > 0)
    }

    pub fn has_running_pods(&self) -> bool {
        self.lineup.sets.iter().any(|set| set.placed > 0)
    }

    pub fn has_pending_pods(&self) -> bool {
        self.lineup.pods.iter().any(|pod| pod.state == PodState::Unbound)
    }

    /// Whether no `allowance` of the crowd's movers can leave its pod without a node or without quota.
    pub(super) fn cannot_block(
        &self,
        crowd: Crowd,
        within: Option<&NodeSet>,
        allowance: u64,
        plan: Plan,
    ) -> Result<bool, OverBudget> {
        let rules = self.scene.rules(crowd.pod);
        let spare = if rules.are_local() && rules.standing.affinity.is_empty() { plan.spare_nodes.into() } else { 0 };
        let enough = (allowance + 1).saturating_sub(spare);
        Ok(quota_slots(&self.scene, crowd.pod, crowd.movers, crowd.staying | crowd.leaving) > allowance
            && fewest_blockers(&self.scene, crowd, within, enough)? == enough)
    }

    /// At most this many of the crowd's movers can be created and placed. Counting stops at `enough`.
    pub(super) fn room(&self, crowd: Crowd, enough: u64) -> Result<u64, OverBudget> {
        let created = if crowd.movers.has(self.lineup.new) { self.lineup.new_set().pending.into() } else { 0 };
        let by_quota = quota_slots(&self.scene, crowd.pod, crowd.movers, crowd.staying).max(created);
        most_pods(&self.scene, crowd, enough.min(by_quota))
    }

    fn run(&self, plan: Plan) -> Verdicts {
        let mut known = Known::default();
        let result = match self.question.workload.id.kind {
            WorkloadKind::Deployment => deployment::judge(self, plan, &mut known),
            WorkloadKind::StatefulSet => stateful_set::judge(self, plan, &mut known),
            WorkloadKind::DaemonSet => daemon_set::judge(self, plan, &mut known),
        };
        if self.scene.setting.is_incomplete() {
            return Verdicts::unknown(OVER_BUDGET);
        }
        known.note = known.note.or(result.err().map(|OverBudget| Note::Unmodelled(OVER_BUDGET)));
        let mut verdicts = known.verdicts();
        hazards::weigh(self, plan, &mut verdicts);
        verdicts
    }
}

pub struct Forecast<'a> {
    pub question: Question<'a>,
    pub lens: Lens,
    simulation: Result<Simulation<'a>, Note>,
    /// The same with every pod that it can preempt gone.
    preempting: OnceCell<Result<Simulation<'a>, Note>>,
}

impl<'a> Forecast<'a> {
    pub fn new(question: Question<'a>, lens: Lens) -> Self {
        Self { question, lens, simulation: Simulation::new(question, lens), preempting: OnceCell::new() }
    }

    /// `None` if no pod of the template would be created.
    pub fn simulation(&self) -> Option<&Simulation<'a>> {
        self.simulation.as_ref().ok()
    }

    /// The simulation that shows why a pod finds no node.
    pub fn after_preemption(&self) -> Option<&Simulation<'a>> {
        self.preempting.get().map_or(self.simulation(), |preempting| preempting.as_ref().ok())
    }

    pub fn verdicts(&self, plan: Plan) -> Verdicts {
        let workload = self.question.workload;
        if plan.replicas == 0 && workload.id.kind != WorkloadKind::DaemonSet {
            return Verdicts::COMPLETE;
        }
        if let Some(why) = unmodelled::in_template(self.question) {
            return Verdicts::unknown(why);
        }
        let simulation = match &self.simulation {
            Ok(simulation) => simulation,
            Err(Note::Unmodelled(why)) => return Verdicts::unknown(why),
            Err(note) => {
                return Verdicts {
                    apply: Verdict::Stalls,
                    next_rollout: None,
                    turnover: Verdict::Unknown,
                    note: Some(note.clone()),
                };
            }
        };
        let verdicts = simulation.run(plan);
        if verdicts.all_complete() {
            return verdicts;
        }
        let verdicts = self.with_preemption(simulation, plan, verdicts);
        match unmodelled::way_out(simulation).filter(|_| !verdicts.all_complete()) {
            Some(why) => Verdicts::unknown(why),
            None => verdicts,
        }
    }

    /// Whether the apply surely ends with as many replicas serving as serve now or are asked for, and as it would under
    /// the plan `instead`.
    pub fn keeps_serving(&self, plan: Plan, instead: Plan) -> bool {
        let verdicts = self.verdicts(plan);
        let Some(simulation) = self.after_preemption() else { return false };
        if verdicts.apply == Verdict::Completes || !simulation.has_old_pods() {
            return true;
        }
        verdicts.note.is_none()
            && match self.question.workload.id.kind {
                WorkloadKind::Deployment => {
                    deployment::keeps_serving(simulation, plan, verdicts.turnover, instead).unwrap_or(false)
                }
                WorkloadKind::DaemonSet => daemon_set::keeps_serving(simulation),
                WorkloadKind::StatefulSet => false,
            }
    }

    /// A pod preempts only when no node takes it, and then any node counts that would take it without the victims.
    fn with_preemption(&self, simulation: &Simulation<'a>, plan: Plan, without: Verdicts) -> Verdicts {
        let (pod, scene) = (simulation.pod(), &simulation.scene);
        let priority = pod.shape.priority;
        let outranks_some = self.question.cluster.pods.lowest_priority().is_some_and(|lowest| lowest < priority);
        if !pod.preempts || !outranks_some || !pod.spec.node_name.is_empty() {
            return without;
        }
        if scene.residents.iter().any(|own| scene.kinds[own.kind as usize].shape.priority < priority) {
            return Verdicts::unknown("its new pods can preempt its old ones");
        }
        if self.lens.staying != Staying::All {
            return without;
        }
        let lens = self.lens.staying(Staying::FromPriority(priority));
        let Ok(preempting) = self.preempting.get_or_init(|| Simulation::new(self.question, lens)) else {
            return without;
        };
        let with = preempting.run(plan);
        if scene.setting.preemption_reaches_far() && with != without {
            return Verdicts::unknown("it can preempt pods that its affinity or spread rules count");
        }
        with
    }
}
