//! The scheduling cycle of one pod: filter, score and pick, or else preempt, or else wait for a new node.
//!
//! Every pod that is played goes through it. It mirrors `pkg/scheduler/schedule_one.go`.

use super::picking::{Pick, Picker};
use super::preemption::{Candidate, DryRuns, best_candidate};
use super::queued_pod::QueuedPod;
use crate::autoscaler::{Growth, Launched, Need, NewNode, Obstacle};
use crate::cluster::{Selector, Text, ids};
use crate::scheduler::storage_capacity::tracked_class;
use crate::scheduler::{PlacementModel, Scorer};
use crate::settings::Settings;

/// What may be done for a pod that no node takes.
#[derive(Clone, Copy)]
pub enum Recourse<'s> {
    None,
    Preemption,
    PreemptionOrNewNode(&'s Autoscaling<'s>),
}

pub struct Autoscaling<'s> {
    pub settings: &'s Settings,
    pub lost_zones: &'s [Text],
    launched: Launched,
    added: usize,
}

impl<'s> Autoscaling<'s> {
    pub fn new(settings: &'s Settings) -> Self {
        Self { settings, lost_zones: &[], launched: Launched::new(), added: 0 }
    }

    /// Counts a new node against the limits of its group or pool, and names it.
    pub fn launch(&mut self, new: &NewNode) -> Text {
        let launched = self.launched.entry(new.source.clone()).or_default();
        *launched = launched.plus(&new.node.capacity).plus(&[("nodes".into(), 1)].into_iter().collect());
        self.added += 1;
        format!("<added {}>", self.added).into()
    }
}

pub enum Outcome {
    Bound(Pick),
    Preempts(Candidate),
    /// An autoscaler adds this node for it. With an obstacle, it only may.
    NeedsNewNode(Box<NewNode>, Option<Obstacle>),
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

    fn ask_for_a_node(&self, pod: QueuedPod, autoscaling: &Autoscaling) -> Outcome {
        let Autoscaling { settings, lost_zones, launched, .. } = autoscaling;
        let model = self.scorer.model;
        let context = &model.context;
        let ephemeral = &model.own.admitted(pod.pod_type).spec.volumes.ephemeral;
        let grow = |lifted| {
            let need = Need {
                cluster: context.cluster,
                nodes: context.nodes,
                namespace: context.namespace,
                pod: model.own.admitted(pod.pod_type),
                most_pods: 1,
                claim_prefixes: &[],
                depends_on_capacity: ephemeral.iter().any(|it| tracked_class(context.cluster, &it.claim).is_some()),
                lost_zones,
                launched,
                lifted,
                work: context.work,
            };
            Growth::new(need, settings.elastic, &settings.autoscaler_namespaces)
        };
        let node_in = |growth: &Growth| {
            let feasible = pod.feasible_in(&model.recompiled(growth.nodes.as_ref()?, context.assumptions));
            ids(&feasible).find_map(|node| growth.sort_of(node)).cloned().map(Box::new)
        };
        let counted = grow(None);
        if let Some(node) = node_in(&counted) {
            return Outcome::NeedsNewNode(node, None);
        }
        let mut obstacles = counted.obstacles.into_iter();
        let hoped = obstacles.find_map(|it| Some(Outcome::NeedsNewNode(node_in(&grow(Some(it.why)))?, Some(it))));
        hoped.unwrap_or(Outcome::Pending)
    }
}
