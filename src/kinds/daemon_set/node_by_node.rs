//! A DaemonSet's verdicts: `pkg/controller/daemon/update.go`.

use smallvec::SmallVec;

use super::targets::target_nodes;
use crate::cluster::{NodeId, NodeSet, PodState, ids};
use crate::prove::bounds::quota_slots;
use crate::rollout::{Note, OwnPod, PartialForecast, Plan, Simulation, Verdict};
use crate::scheduler::OutOfSteps;
use crate::scheduler::constraints::{PodTypeId, PodTypeSet};
use crate::scheduler::work::cost;

type Neighbours = SmallVec<[PodTypeId; 2]>;

pub struct NodeByNode<'s, 'a> {
    pub(super) simulation: &'s Simulation<'a>,
    pub(super) targets: NodeSet,
    target_count: u32,
    /// The nodes that would take a new pod if the DaemonSet had no other.
    pub(super) feasible: NodeSet,
    pub(super) updated: NodeSet,
    serving_old: NodeSet,
    /// A dead node keeps its pod for ever, neither ready nor gone, even where the DaemonSet would make no new one.
    pub(super) dead: NodeSet,
    pub(super) is_rolling: bool,
    pub(super) surge: u32,
    /// How many nodes may be in transition.
    pub(super) at_once: usize,
    /// How many pods the quotas allow.
    quota: u64,
}

impl<'s, 'a> NodeByNode<'s, 'a> {
    pub fn new(simulation: &'s Simulation<'a>, plan: Plan) -> Result<Self, OutOfSteps> {
        let Simulation { question, model, revisions } = simulation;
        let targets = target_nodes(simulation);
        let target_count = targets.count_ones(..) as u32;
        question.work.spend(cost::POD_JUDGED * target_count as usize + revisions.pods.len())?;
        let nodes_with = |is_wanted: &dyn Fn(&OwnPod) -> bool| -> NodeSet {
            revisions.pods.iter().filter(|pod| is_wanted(pod)).filter_map(|pod| Some(pod.node? as usize)).collect()
        };
        let mut dead = &nodes_with(&|_| true) | &targets;
        dead.intersect_with(question.nodes.dead());
        if model.context.assumptions.restored {
            dead.clear();
        }

        let is_rolling = plan.strategy.is_rolling();
        let surge = if is_rolling { plan.strategy.max_surge.rounded_up(target_count) } else { 0 };
        let at_once = if surge > 0 { surge } else { plan.strategy.max_unavailable.rounded_up(target_count).max(1) };
        Ok(Self {
            simulation,
            targets,
            target_count,
            feasible: model.survey(revisions.new).open,
            updated: nodes_with(&|pod| !revisions.is_old(pod.revision) && pod.state != PodState::Terminating),
            serving_old: nodes_with(&|pod| revisions.is_old(pod.revision) && pod.state == PodState::Ready),
            dead,
            is_rolling,
            surge,
            at_once: at_once as usize,
            quota: quota_slots(model, revisions.new, PodTypeSet::of(revisions.new), PodTypeSet::NONE),
        })
    }

    pub fn settle(&self, forecast: &mut PartialForecast) {
        self.settle_apply(forecast);
        if forecast.apply == Some(Verdict::Completes) {
            self.settle_next_rollout(forecast);
        }
    }

    /// Whether each target that serves now can take a new pod in place of its old one.
    pub fn can_replace_all_that_serve(&self) -> bool {
        (&self.serving_old & &self.targets).is_subset(&self.feasible) && self.quota >= self.target_count.into()
    }

    fn dead_nodes_use_up_max_unavailable(&self) -> bool {
        self.surge == 0 && self.dead.count_ones(..) >= self.at_once
    }

    pub(super) fn residents(&self, node: NodeId, types: PodTypeSet) -> Neighbours {
        self.simulation.model.own.residents_on(node).filter(|&pod| types.has(pod)).collect()
    }

    /// How many of the live targets that are due would never run this pod. With surge it must start beside others.
    fn blocked(&self, pod: PodTypeId, is_due: impl Fn(NodeId) -> bool, beside: impl Fn(NodeId) -> Neighbours) -> usize {
        let fits = |node: NodeId| {
            self.feasible.contains(node as usize)
                && (self.surge == 0 || self.simulation.model.fits_beside(pod, node, &beside(node)))
        };
        ids(&self.targets).filter(|&node| is_due(node) && !self.dead.contains(node as usize) && !fits(node)).count()
    }

    fn settle_apply(&self, forecast: &mut PartialForecast) {
        let revisions = &self.simulation.revisions;
        let has_old = |node: NodeId| self.serving_old.contains(node as usize);
        let is_due = |node: NodeId| !self.updated.contains(node as usize) && (self.is_rolling || !has_old(node));
        let old_types = revisions.old_types();
        let beside_old = |node| if has_old(node) { self.residents(node, old_types) } else { Neighbours::new() };
        let stuck = self.blocked(revisions.new, is_due, beside_old);
        let old_count = if self.is_rolling { self.serving_old.intersection_count(&self.targets) } else { 0 };
        let surging = u64::from(self.surge > 0 && old_count > 0);
        let lacks_quota = ids(&self.targets).any(is_due) && self.quota < u64::from(self.target_count) + surging;
        let waits_for_dead_nodes =
            !self.dead.is_disjoint(&self.targets) || (self.dead_nodes_use_up_max_unavailable() && old_count > 0);
        if stuck == 0 && !lacks_quota && !waits_for_dead_nodes {
            return forecast.set_apply_completes();
        }

        let dead_count = self.dead.count_ones(..);
        let an_old_pod_never_stops =
            || self.surge > 0 && self.blocked(revisions.new, |node| is_due(node) && has_old(node), beside_old) > 0;
        forecast.apply = Some(Verdict::Stalls);
        forecast.turnover = Some(match old_count {
            0 => Verdict::Completes,
            _ if self.dead_nodes_use_up_max_unavailable() || an_old_pod_never_stops() => Verdict::Stalls,
            _ if stuck + dead_count < self.at_once && !lacks_quota => Verdict::Completes,
            // It depends on the order in which the controller visits the nodes.
            _ => Verdict::MayStall,
        });
        forecast.note = (stuck == 0 && !lacks_quota).then_some(Note::DeadNodes(dead_count));
    }

    fn settle_next_rollout(&self, forecast: &mut PartialForecast) {
        let revisions = &self.simulation.revisions;
        let restarts = self.is_rolling && self.target_count > 0;
        let beside_new = |node: NodeId| {
            if self.updated.contains(node as usize) {
                self.residents(node, revisions.submitted().types)
            } else {
                Neighbours::from_slice(&[revisions.new])
            }
        };
        let lacks_quota = self.quota < u64::from(self.target_count) + u64::from(self.surge > 0);
        let is_stuck = lacks_quota || self.blocked(revisions.next, |_| true, beside_new) > 0;
        let stalls = restarts && (is_stuck || self.dead_nodes_use_up_max_unavailable());
        forecast.next_rollout = Some(if stalls { Verdict::Stalls } else { Verdict::Completes });
        forecast.note = (stalls && !is_stuck).then_some(Note::DeadNodes(self.dead.count_ones(..)));
    }
}
