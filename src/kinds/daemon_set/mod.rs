//! DaemonSets: `pkg/controller/daemon`. Each pod has one node to go to, so the nodes are judged one by one.

mod node_by_node;
mod player;
mod targets;

use std::sync::Arc;

use node_by_node::NodeByNode;

use super::controller::{Controller, InvalidStrategy, SurgeWait};
use crate::cluster::{Amount, NodeSet, PodShape, Strategy, StrategyType, Workload};
use crate::prove::{StrategyLimits, Works};
use crate::rollout::{
    Conventions, Note, PER_POD_LABELS, PartialForecast, Phase, Plan, Question, Simulation, Unmodelled, Verdict,
    unmodelled,
};
use crate::scheduler::OutOfSteps;
use crate::simulate::Player;

pub struct DaemonSet;

impl Controller for DaemonSet {
    fn conventions(&self) -> &'static Conventions {
        &Conventions {
            adopt_pods: |question, owned| owned.adopt_bare_pods(question, |_| true),
            tolerations: targets::added_tolerations,
            shared_shape: |_, group| {
                Arc::new(PodShape {
                    labels: group.shape.labels.without(&PER_POD_LABELS),
                    ..PodShape::clone(&group.shape)
                })
            },
            ..Conventions::PLAIN
        }
    }

    fn check_strategy(&self, strategy: Strategy, _: bool) -> Result<(), InvalidStrategy> {
        match strategy.kind {
            StrategyType::Recreate => Err(InvalidStrategy::NoSuchType),
            StrategyType::RollingUpdate if !strategy.max_surge.is_zero() && !strategy.max_unavailable.is_zero() => {
                Err(InvalidStrategy::BothSurgeAndUnavailable)
            }
            StrategyType::RollingUpdate | StrategyType::OnDelete | StrategyType::Unknown => Ok(()),
        }
    }

    fn unmodelled(&self, question: Question) -> Option<Unmodelled> {
        unmodelled::selects_single_pods(question)
    }

    fn judge(&self, simulation: &Simulation, plan: Plan, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        if ![Phase::Apply, Phase::NextRollout].into_iter().all(|phase| simulation.constraints(phase).are_local()) {
            forecast.note = Some(Note::Unmodelled(Unmodelled::DaemonPodsAcrossNodes));
            return Ok(());
        }
        NodeByNode::new(simulation, plan)?.settle(forecast);
        Ok(())
    }

    fn player<'s>(&self, simulation: &'s Simulation, plan: Plan) -> Option<Box<dyn Player + 's>> {
        Some(Box::new(NodeByNode::new(simulation, plan).ok()?))
    }

    /// In place, one node at a time.
    fn smallest_strategy(&self, plan: Plan, limits: StrategyLimits, works: Works) -> Option<Strategy> {
        let in_place = Strategy { max_surge: Amount::Count(0), max_unavailable: Amount::Count(1), ..plan.strategy };
        (!plan.strategy.max_surge.is_zero() && limits.least_surge == Some(0) && works(in_place)).then_some(in_place)
    }

    fn keeps_serving(&self, simulation: &Simulation, plan: Plan, _: Verdict, _: Plan) -> Result<bool, OutOfSteps> {
        Ok(NodeByNode::new(simulation, plan)?.can_replace_all_that_serve())
    }

    fn surge_wait(&self, _: &Workload, plan: Plan) -> Option<SurgeWait> {
        (plan.strategy.is_rolling() && !plan.strategy.max_surge.is_zero()).then_some(SurgeWait::BesideEach)
    }

    fn target_nodes(&self, simulation: &Simulation) -> Option<NodeSet> {
        Some(targets::target_nodes(simulation))
    }
}
