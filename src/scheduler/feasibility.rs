//! Which real nodes take one pod in one state, and why the others do not.

use std::borrow::Cow;

use super::PlacementModel;
use super::constraints::{Constraint, Exclusions, PodTypeId, PodTypeSet, Refusals, Resident};
use super::refusal::Refusal;
use crate::cluster::{NodeId, NodeSet, ids};

impl PlacementModel<'_> {
    /// Why a constraint refuses nodes, and at least those of `among` that it refuses beside these sorted pods.
    fn refused_by(&self, constraint: &Constraint, pods: &[Resident], among: &NodeSet) -> (Refusal, NodeSet) {
        match constraint {
            Constraint::Conflict(conflict) => (
                Refusal::Contested(conflict.about.clone()),
                conflict.closed_by(self.context.nodes, pods, conflict.rivals),
            ),
            Constraint::Capacity(capacity) => {
                (Refusal::Lacks(capacity.resource.name.clone()), capacity.too_full(&self.own, pods, among))
            }
            Constraint::Affinity(affinity) => (Refusal::NoCompanion, affinity.unmet(pods, among)),
            Constraint::Skew(skew) => (Refusal::Skewed(skew.domains.topology.key.clone()), skew.overfull(pods)),
        }
    }

    fn apply<'c>(
        &self,
        constraints: impl Iterator<Item = &'c Constraint<'c>>,
        pods: &[Resident],
        mut exclusions: Exclusions,
    ) -> Exclusions {
        for constraint in constraints {
            let (why, refused) = self.refused_by(constraint, pods, &exclusions.open);
            exclusions.refuse(why, &refused);
        }
        exclusions
    }

    /// Where the workload has exactly these pods, which are sorted. `pin` has the nodes that its ordinal's volumes allow.
    pub fn explain(&self, pod: PodTypeId, pods: &[Resident], pin: Option<&NodeSet>) -> Exclusions {
        let constraints = self.constraints(pod);
        let mut exclusions = Exclusions::clone(&constraints.exclusions);
        if let Some(pin) = pin {
            exclusions.keep_only(pin, Refusal::OutOfOrdinalVolumeReach);
        }
        self.apply(constraints.iter(), pods, exclusions)
    }

    /// The same nodes at a moment when some pods are terminating, which every rule but spread still counts.
    pub fn feasible_nodes(
        &self,
        pod: PodTypeId,
        present: &[Resident],
        staying: &[Resident],
        pin: Option<&NodeSet>,
    ) -> NodeSet {
        self.feasible_under(|_| true, pod, present, staying, pin)
    }

    /// The same by some of the constraints.
    pub fn feasible_under(
        &self,
        is_heeded: fn(&Constraint) -> bool,
        pod: PodTypeId,
        present: &[Resident],
        staying: &[Resident],
        pin: Option<&NodeSet>,
    ) -> NodeSet {
        let constraints = self.constraints(pod);
        let mut open = constraints.exclusions.open.clone();
        pin.into_iter().for_each(|pin| open.intersect_with(pin));
        for constraint in constraints.iter().filter(|constraint| is_heeded(constraint)) {
            let counted = match constraint {
                Constraint::Conflict(_) | Constraint::Capacity(_) | Constraint::Affinity(_) => present,
                Constraint::Skew(_) => staying,
            };
            let (_, refused) = self.refused_by(constraint, counted, &open);
            open.difference_with(&refused);
        }
        open
    }

    /// The nodes that could hold a pod if the workload had no other. Skew is left out, since it shifts as pods arrive.
    pub fn survey(&self, pod: PodTypeId) -> Exclusions {
        let constraints = self.constraints(pod);
        let lasting = constraints.iter().filter(|constraint| match constraint {
            Constraint::Capacity(_) | Constraint::Affinity(_) => true,
            Constraint::Conflict(_) | Constraint::Skew(_) => false,
        });
        self.apply(lasting, &[], Exclusions::clone(&constraints.exclusions))
    }

    /// Every reason for which each node would refuse a first pod.
    pub fn obstacles(&self, pod: PodTypeId) -> Refusals {
        let exclusions = self.exclude(pod, Exclusions::by_every_reason(self.context.nodes));
        self.apply(self.constraints(pod).iter(), &[], exclusions).refusals
    }

    /// Whether one pod would fit somewhere if the workload had no other. It stops at the first node that takes it.
    pub fn fits_alone(&self, pod: PodTypeId) -> bool {
        let constraints = self.constraints(pod);
        let mut open = Cow::Borrowed(&constraints.exclusions.open);
        if let Some(affinity) = constraints.affinity().filter(|affinity| !affinity.lets_a_first_pod_go_anywhere()) {
            affinity.keep_anchored(open.to_mut());
        }
        ids(&open).any(|node| {
            constraints.iter().all(|constraint| match constraint {
                Constraint::Conflict(_) | Constraint::Affinity(_) => true,
                Constraint::Capacity(capacity) => capacity.fits(&self.own, node, std::iter::empty()),
                Constraint::Skew(skew) => skew.admits_first(node),
            })
        })
    }

    /// Whether a node that takes the pod alone still does beside these. The constraints must be local.
    pub fn fits_beside(&self, pod: PodTypeId, node: NodeId, neighbours: &[PodTypeId]) -> bool {
        let types: PodTypeSet = neighbours.iter().copied().collect();
        self.constraints(pod).iter().all(|constraint| match constraint {
            Constraint::Conflict(conflict) => !(conflict.rivals.meets(types) && conflict.holds_on(node)),
            Constraint::Capacity(capacity) => capacity.fits(&self.own, node, neighbours.iter().copied()),
            Constraint::Affinity(_) | Constraint::Skew(_) => true,
        })
    }
}
