//! The scheduling cycle of one pod: filter, score and pick, or else preempt, or else wait for a new node.
//!
//! Every pod that is played goes through it. It mirrors `pkg/scheduler/schedule_one.go`.

use std::cell::OnceCell;

use super::picking::{Pick, Picker};
use crate::autoscaler::{Growth, Need};
use crate::cluster::{Node, NodeId, NodeSet, Selector, Staying, ids};
use crate::scheduler::constraints::PodTypeId;
use crate::scheduler::{OwnPlacement, PlacementModel, Scorer};
use crate::settings::Settings;

/// What may be done for a pod that no node takes.
#[derive(Clone, Copy)]
pub enum Recourse<'s> {
    None,
    Preemption,
    /// The autoscaler's status knows nothing of the nodes that the caller has `added` already.
    PreemptionOrNewNode {
        settings: &'s Settings,
        added: usize,
    },
}

pub enum Outcome {
    Bound(Pick),
    /// It gets this node once pods of lower priority have gone.
    Preempts(NodeId),
    /// An autoscaler adds a node for it. `None` if what that node looks like cannot be told.
    NeedsNewNode(Option<Box<Node>>),
    Pending,
}

/// The pod to be placed, among the other pods of its workload.
#[derive(Clone, Copy)]
pub struct QueuedPod<'p> {
    pub pod_type: PodTypeId,
    pub own: &'p OwnPlacement,
    /// The nodes that its own volumes allow.
    pub pin: Option<&'p NodeSet>,
}

impl QueuedPod<'_> {
    fn feasible_in(self, model: &PlacementModel) -> NodeSet {
        model.feasible_nodes(self.pod_type, &self.own.present, &self.own.staying, self.pin)
    }
}

/// It compiles the filters and scores once, for any number of pods of one workload.
pub struct Cycle<'s, 'a> {
    pub scorer: Scorer<'s, 'a>,
    recourse: Recourse<'s>,
    /// By type of pod: the model without the pods that it may preempt.
    without_victims: Vec<OnceCell<PlacementModel<'a>>>,
}

impl<'s, 'a> Cycle<'s, 'a> {
    pub fn new(model: &'s PlacementModel<'a>, owner_selectors: &'s [Selector], recourse: Recourse<'s>) -> Self {
        let without_victims = owner_selectors.iter().map(|_| OnceCell::new()).collect();
        Self { scorer: Scorer::new(model, owner_selectors), recourse, without_victims }
    }

    /// Whether the work limit cut a model short, which makes every outcome void.
    pub fn is_incomplete(&self) -> bool {
        let mut models = self.without_victims.iter().filter_map(OnceCell::get).chain([self.scorer.model]);
        models.any(|model| model.context.is_incomplete())
    }

    pub fn schedule(&self, pod: QueuedPod, picker: &mut Picker) -> Outcome {
        if let Some(pick) = picker.pick(&self.scorer, pod.pod_type, pod.own, pod.feasible_in(self.scorer.model)) {
            return Outcome::Bound(pick);
        }
        if let Recourse::None = self.recourse {
            return Outcome::Pending;
        }
        if let Some(node) = self.preempt(pod, picker) {
            return Outcome::Preempts(node);
        }
        match self.recourse {
            Recourse::PreemptionOrNewNode { settings, added } => self.ask_for_a_node(pod, settings, added),
            Recourse::None | Recourse::Preemption => Outcome::Pending,
        }
    }

    /// Any node will do that takes the pod without those of lower priority.
    fn preempt(&self, pod: QueuedPod, picker: &mut Picker) -> Option<NodeId> {
        let model = self.scorer.model;
        let admitted = model.own.admitted(pod.pod_type);
        if !admitted.may_preempt(model.context.cluster) {
            return None;
        }
        let without_victims = self.without_victims[pod.pod_type as usize].get_or_init(|| {
            let staying = Staying::FromPriority(admitted.shape.priority);
            model.recompiled(model.context.nodes, model.context.assumptions.staying(staying))
        });
        picker.any_of(&pod.feasible_in(without_victims))
    }

    fn ask_for_a_node(&self, pod: QueuedPod, settings: &Settings, added: usize) -> Outcome {
        let model = self.scorer.model;
        let context = &model.context;
        let need = Need {
            cluster: context.cluster,
            nodes: context.nodes,
            namespace: context.namespace,
            pod: model.own.admitted(pod.pod_type),
            most_pods: added + 1,
            has_own_volumes: false,
            work: context.work,
        };
        let growth = Growth::new(need, settings.elastic, &settings.autoscaler_namespaces);
        if let Some(grown) = &growth.nodes
            && grown.count() > context.nodes.count() + added
            && let Some(node) = ids(&pod.feasible_in(&model.recompiled(grown, context.assumptions))).next()
        {
            return Outcome::NeedsNewNode(grown.get(node).cloned().map(Box::new));
        }
        let with_room = || pod.feasible_in(&model.recompiled(context.nodes, context.assumptions.with_unlimited_room()));
        if growth.adds_unknown_nodes && !with_room().is_clear() {
            Outcome::NeedsNewNode(None)
        } else {
            Outcome::Pending
        }
    }
}
