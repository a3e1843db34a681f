//! DaemonSets: `pkg/controller/daemon`. Each pod has one node to go to, so the nodes are judged one by one.

mod node_by_node;
mod player;
mod targets;

use std::collections::BTreeSet;
use std::sync::Arc;

use node_by_node::NodeByNode;

use super::controller::{Controller, InvalidStrategy, SurgeWait};
use crate::cluster::{Amount, NodeSet, PodShape, PodState, Strategy, StrategyType, Workload};
use crate::prove::hazards;
use crate::prove::{StrategyLimits, Works};
use crate::rollout::{
    Conventions, Forecast, Note, OwnPod, PER_POD_LABELS, PartialForecast, Phase, Plan, Question, Simulation,
    Unmodelled, Verdict, unmodelled,
};
use crate::scheduler::{OutOfSteps, Rule};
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

    fn weigh_hazards(&self, simulation: &Simulation, plan: Plan, forecast: &mut Forecast) {
        hazards::pods_that_stay(simulation, forecast);
        if plan.strategy.is_rolling() && simulation.model.context.assumptions.heed(Rule::Startup) {
            weigh_failing_pods(simulation, forecast);
        }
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

/// A pod that fails where others of its revision run has a cause on its node, which no update need mend. Where none
/// runs, the update is likely the cure.
fn weigh_failing_pods(simulation: &Simulation, forecast: &mut Forecast) {
    let Simulation { question: Question { cluster, workload, .. }, revisions, .. } = simulation;
    let is_unready = |pod: &&OwnPod| pod.state == PodState::Unready && !simulation.is_on_a_dead_node(pod);
    let unready: Vec<_> = revisions.pods.iter().filter(is_unready).collect();
    if unready.is_empty() {
        return;
    }
    let targets = targets::target_nodes(simulation);
    let running: BTreeSet<_> =
        revisions.pods.iter().filter(|it| it.state == PodState::Ready).map(|it| it.revision).collect();
    let suspects = unready
        .into_iter()
        .filter(|pod| running.contains(&pod.revision) && pod.node.is_some_and(|node| targets.contains(node as usize)));
    let failing = suspects.map(|pod| (simulation.name_of(pod), revisions.is_old(pod.revision))).filter(|(name, _)| {
        let unready = cluster.unready.get(&workload.namespace, name);
        unready.is_some_and(|it| it.is_stuck_at(cluster.present, Workload::DEFAULT_PROGRESS_DEADLINE))
    });
    if let Some((name, is_old)) = failing.min() {
        let phase = if is_old { Phase::Apply } else { Phase::NextRollout };
        forecast.worsen(phase, Verdict::MayStall, &Note::FailingDaemon(name));
    }
}
