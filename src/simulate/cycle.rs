//! The scheduling cycle of one pod: filter, score and pick, or else preempt, or else wait for a new node.
//!
//! Every pod that is played goes through it. It mirrors `pkg/scheduler/schedule_one.go`.

use super::picking::{Pick, Picker};
use super::preemption::{Candidate, DryRuns, best_candidate};
use super::queued_pod::QueuedPod;
use crate::autoscaler::{Growth, Need};
use crate::cluster::{HOST_KEY, Node, Selector, Text, ids};
use crate::scheduler::{PlacementModel, Scorer};
use crate::settings::Settings;

/// What may be done for a pod that no node takes.
#[derive(Clone, Copy)]
pub enum Recourse<'s> {
    None,
    Preemption,
    PreemptionOrNewNode(Autoscaling<'s>),
}

#[derive(Clone, Copy)]
pub struct Autoscaling<'s> {
    pub settings: &'s Settings,
    /// The autoscaler's status knows nothing of the nodes that the caller has added already.
    pub added: usize,
    pub lost_zones: &'s [Text],
}

impl Autoscaling<'_> {
    /// Counts a new node, and names it.
    pub fn launch(&mut self, node: Node) -> (Text, Node) {
        self.added += 1;
        let name = Text::from(format!("<added {}>", self.added));
        (name.clone(), Node { labels: node.labels.with(HOST_KEY, name), ..node })
    }
}

pub enum Outcome {
    Bound(Pick),
    Preempts(Candidate),
    /// An autoscaler adds a node for it. `None` if what that node looks like cannot be told.
    NeedsNewNode(Option<Box<Node>>),
    Pending,
}

/// It compiles the filters and scores once, for any number of pods of one workload.
pub struct Cycle<'s, 'a> {
    pub scorer: Scorer<'s, 'a>,
    pub recourse: Recourse<'s>,
}

impl<'s, 'a> Cycle<'s, 'a> {
    pub fn new(model: &'s PlacementModel<'a>, owner_selectors: &'s [Selector], recourse: Recourse<'s>) -> Self {
        Self { scorer: Scorer::new(model, owner_selectors), recourse }
    }

    /// Whether the work limit cut the model short, which makes every outcome void.
    pub fn is_incomplete(&self) -> bool {
        self.scorer.model.context.is_incomplete()
    }

    pub fn schedule(&self, pod: QueuedPod, picker: &mut Picker, dry_runs: &mut DryRuns) -> Outcome {
        let model = self.scorer.model;
        if let Some(pick) = picker.pick(&self.scorer, pod.pod_type, pod.own, pod.feasible_in(model)) {
            return Outcome::Bound(pick);
        }
        if !matches!(self.recourse, Recourse::None)
            && model.may_preempt(pod.pod_type)
            && let Some(candidate) = best_candidate(model, pod, picker, dry_runs)
        {
            return Outcome::Preempts(candidate);
        }
        match self.recourse {
            Recourse::PreemptionOrNewNode(autoscaling) => self.ask_for_a_node(pod, autoscaling),
            Recourse::None | Recourse::Preemption => Outcome::Pending,
        }
    }

    fn ask_for_a_node(&self, pod: QueuedPod, Autoscaling { settings, added, lost_zones }: Autoscaling) -> Outcome {
        let model = self.scorer.model;
        let context = &model.context;
        let need = Need {
            cluster: context.cluster,
            nodes: context.nodes,
            namespace: context.namespace,
            pod: model.own.admitted(pod.pod_type),
            most_pods: added + 1,
            has_own_volumes: false,
            lost_zones,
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
