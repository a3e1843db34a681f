//! Plays a workload's apply until it comes to rest, whether it has then finished or hangs.

use crate::assessment::Assessor;
use crate::cluster::{Amount, Strategy};
use crate::rollout::{Phase, Plan, Simulation};
use crate::simulate::{Cycle, Picker, Player, Recourse, Run};

/// No more new pods of one workload are played.
pub const MOST_PODS: u32 = 5000;

pub struct Applies<'s, 'a> {
    pub simulation: &'s Simulation<'a>,
    pub plan: Plan,
    cycle: Cycle<'s, 'a>,
    player: Box<dyn Player + 's>,
}

/// With as many replicas as a Job runs at once.
pub fn played_plan(assessor: &Assessor, simulation: &Simulation) -> Plan {
    let (workload, Plan { replicas, strategy, .. }) = (assessor.workload(), assessor.plan());
    let replicas = if workload.api().runs_once { replicas.saturating_mul(workload.parallelism) } else { replicas };
    let replicas = replicas.min(MOST_PODS.max(simulation.revisions.pods.len() as u32));
    let max_surge = match workload.api().has_replicas {
        true => Amount::Count(strategy.surge(replicas).min(replicas)),
        false => strategy.max_surge,
    };
    Plan { replicas, strategy: Strategy { max_surge, ..strategy }, spare_nodes: 0 }
}

/// Lends them to `ask`. `None` if no pod of the template would be created.
pub fn with_applies<T>(assessor: &Assessor, ask: impl FnOnce(&Applies) -> Option<T>) -> Option<T> {
    let simulation = assessor.today.simulation()?;
    let (plan, selectors) = (played_plan(assessor, simulation), simulation.owner_selectors());
    let player = assessor.controller().player(simulation, plan)?;
    ask(&Applies { simulation, plan, cycle: Cycle::new(&simulation.model, &selectors, Recourse::Preemption), player })
}

impl<'s, 'a> Applies<'s, 'a> {
    pub fn play(&self, picker: Picker) -> Run<'_, 's, 'a> {
        let mut run = Run::new(self.simulation, &self.cycle, &*self.player, picker);
        self.player.play(&mut run, Phase::Apply);
        run
    }

    pub fn finishes(&self, picker: Picker) -> bool {
        self.player.play(&mut Run::new(self.simulation, &self.cycle, &*self.player, picker), Phase::Apply)
    }

    /// Charges the work limit for one run. Each pod is scored on some nodes, and followed among the others.
    pub fn can_afford_a_run(&self) -> bool {
        let pods = self.plan.replicas as usize;
        self.simulation.model.context.can_afford(pods * (600 + 4 * pods))
    }

    /// Whether the work limit has cut a run short.
    pub fn is_incomplete(&self) -> bool {
        self.cycle.is_incomplete()
    }
}
