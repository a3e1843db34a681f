//! One workload's revisions in their placement model, which is all that a controller has to go on.

use super::forecast::{Note, Phase};
use super::ownership::Conventions;
use super::question::Question;
use super::revisions::{OwnPod, Revisions};
use crate::cluster::{PodState, Selector, Text};
use crate::scheduler::constraints::{Assumptions, Constraints, PodTypeId};
use crate::scheduler::{AdmittedPod, PlacementModel};

pub struct Simulation<'a> {
    pub question: Question<'a>,
    pub model: PlacementModel<'a>,
    pub revisions: Revisions,
}

impl<'a> Simulation<'a> {
    pub fn new(
        question: Question<'a>,
        conventions: &'static Conventions,
        assumptions: Assumptions,
    ) -> Result<Self, Note> {
        let (revisions, model) = Revisions::build(question, conventions, assumptions)?;
        Ok(Self { question, model, revisions })
    }

    /// The submitted template's pod.
    pub fn pod(&self) -> &AdmittedPod<'a> {
        self.model.own.admitted(self.revisions.new)
    }

    /// The type of the pods that a phase makes.
    pub fn incoming(&self, phase: Phase) -> PodTypeId {
        if phase == Phase::Apply { self.revisions.new } else { self.revisions.next }
    }

    /// Whether a pod of this type is one that the phase replaces.
    pub fn is_outgoing(&self, pod: PodTypeId, phase: Phase) -> bool {
        if phase == Phase::Apply { !self.revisions.submitted().types.has(pod) } else { pod != self.revisions.next }
    }

    pub fn constraints(&self, phase: Phase) -> &Constraints<'a> {
        self.model.constraints(self.incoming(phase))
    }

    /// By type of pod, what the scheduler's default spread counts.
    pub fn owner_selectors(&self) -> Vec<Selector> {
        self.model.own.types.iter().map(|pod| self.question.workload.owner_selector(&pod.shape.labels)).collect()
    }

    pub fn one_pod_fits(&self) -> bool {
        self.model.fits_alone(self.revisions.new)
    }

    pub fn has_old_pods(&self) -> bool {
        self.revisions.old().iter().any(|old| old.placed + old.pending > 0)
    }

    pub fn has_running_pods(&self) -> bool {
        self.revisions.all.iter().any(|revision| revision.placed > 0)
    }

    pub fn has_pending_pods(&self) -> bool {
        self.revisions.pods.iter().any(|pod| pod.state == PodState::Unbound)
    }

    pub fn name_of(&self, pod: &OwnPod) -> Text {
        let pods = &self.question.cluster.pods;
        let (group, member) = pods.at(pod.place);
        pods.name_of(group, member)
    }

    /// It neither starts nor stops there. A restored node is alive.
    pub fn is_on_a_dead_node(&self, pod: &OwnPod) -> bool {
        !self.model.context.assumptions.restored && pod.node.is_some_and(|node| self.question.nodes.is_dead(node))
    }

    /// The ordinals of the Pending pods that have an earlier template.
    pub fn outdated_pending_ordinals(&self) -> Vec<u32> {
        let outdated = self
            .revisions
            .pods
            .iter()
            .filter(|pod| self.revisions.is_old(pod.revision) && pod.state == PodState::Unbound);
        let mut ordinals: Vec<_> = outdated.filter_map(|pod| pod.ordinal).collect();
        ordinals.sort_unstable();
        ordinals
    }
}
