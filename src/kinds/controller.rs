//! All that differs between the kinds of workload.

use crate::cluster::{Cluster, NodeSet, Nodes, Strategy, Workload};
use crate::prove::{StrategyLimits, Trace, TraceGoal, Works};
use crate::rollout::{Conventions, Forecast, PartialForecast, Plan, Question, Simulation, Unmodelled, Verdict};
use crate::scheduler::OutOfSteps;
use crate::simulate::Player;

/// The defaults suit a kind that is judged and never changed.
pub trait Controller {
    fn conventions(&self) -> &'static Conventions;

    /// What the API server refuses of this kind's strategy. `has_rolling_update` is whether that field is written.
    fn check_strategy(&self, _: Strategy, _has_rolling_update: bool) -> Result<(), InvalidStrategy> {
        Ok(())
    }

    /// The workload with the template that its pods are really made from, if that is not its own.
    fn with_real_template(&self, _: &Cluster, _: &Workload) -> Option<Workload> {
        None
    }

    /// The most pods that must run at once for a rollout to finish.
    fn peak(&self, _: &Workload, plan: Plan) -> u32 {
        plan.replicas.saturating_add(u32::from(plan.unavailable() == 0))
    }

    /// A reason of this kind's own that rules out any verdict.
    fn unmodelled(&self, question: Question) -> Option<Unmodelled>;

    /// Settles as many verdicts as it can.
    fn judge(&self, simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps>;

    /// What the next rollout starts from, if the end of the apply changes more than the workload's own pods.
    fn aftermath(&self, _: Question) -> Option<Aftermath> {
        None
    }

    /// Allows for pods that have a node and still hold up a rollout.
    fn weigh_hazards(&self, _: &Simulation, _: Plan, _: &mut Forecast) {}

    /// One run of the rollout. `None` if the nodes take no turns, and past the work limit.
    fn trace(&self, _: &Simulation, _: Plan, _: TraceGoal) -> Option<Trace> {
        None
    }

    /// What plays its rollouts. `None` if they are too large to play.
    fn player<'s>(&self, simulation: &'s Simulation, plan: Plan) -> Option<Box<dyn Player + 's>>;

    /// The rolling strategy nearest to the plan's that works.
    fn smallest_strategy(&self, _: Plan, _: StrategyLimits, _works: Works) -> Option<Strategy> {
        None
    }

    /// The strategy that stops every old pod before it starts a new one.
    fn recreating(&self, _: Strategy) -> Option<Strategy> {
        None
    }

    /// Whether an apply that cannot finish surely ends with as many pods serving as serve now, and as it would under
    /// the plan `instead`.
    fn keeps_serving(&self, _: &Simulation, _: Plan, _turnover: Verdict, _instead: Plan) -> Result<bool, OutOfSteps> {
        Ok(false)
    }

    /// What must happen before an old pod may stop, if none may stop first.
    fn surge_wait(&self, _: &Workload, _: Plan) -> Option<SurgeWait> {
        None
    }

    /// Whether a rollout places new pods while old ones still count in a spread, and then deletes those regardless.
    fn drifts(&self, _: Plan) -> bool {
        false
    }

    fn takes_injected_spread(&self) -> bool {
        false
    }

    /// The nodes that each get a pod, for a kind without replicas.
    fn target_nodes(&self, _: &Simulation) -> Option<NodeSet> {
        None
    }

    /// The ordinals whose volumes hold them to each set of nodes.
    fn pinned_ordinals(&self, _: &Simulation, _: Plan) -> Vec<(Vec<u32>, NodeSet)> {
        Vec::new()
    }
}

pub struct Aftermath {
    pub workload: Workload,
    pub nodes: Nodes,
}

pub enum InvalidStrategy {
    NoSuchType,
    StrayRollingUpdate,
    BothSurgeAndUnavailable,
}

pub enum SurgeWait {
    /// One pod more than the replicas must run.
    OneMore,
    /// Each new pod must start on the node of the old one.
    BesideEach,
    /// So many new pods must run beside so many stable ones.
    BesideStable { new: u32, stable: u32 },
}
