//! A node that only other pods close to a pod, and which of those would have to go.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use crate::cluster::{Cluster, Group, NodeId, Place};
use crate::scheduler::Capacity;

/// So many sets of one size are looked at on one node.
const MOST_STEPS: usize = 2000;

pub struct Opening {
    pub node: NodeId,
    /// Those that a rule keeps it from. They may be on other nodes of the domain.
    pub by_rule: Vec<Place>,
    /// Of each thing that the node would still lack without those.
    missing: Vec<i64>,
    /// The other pods that are not tied to it, largest first, each with what it takes of those things.
    occupants: Vec<(Place, Vec<i64>)>,
}

impl Opening {
    /// `None` if the node is too small beside its daemons and the pods that `must_stay`. `short` is what it lacks.
    pub fn new(
        cluster: &Cluster,
        node: NodeId,
        by_rule: Vec<Place>,
        short: &[&Capacity],
        must_stay: impl Fn(&Group) -> bool,
    ) -> Option<Self> {
        let taken_by = |group: &Group| short.iter().map(|capacity| capacity.taken_by(group)).collect::<Vec<_>>();
        let mut missing: Vec<_> = short.iter().map(|it| it.need.saturating_sub(it.reported_free(node))).collect();
        let mut occupants = Vec::new();
        for (place, group, _) in if short.is_empty() { Vec::new() } else { cluster.pods_on(&cluster.nodes, node) } {
            if by_rule.contains(&place) {
                missing = without(&missing, &taken_by(group));
            } else if !group.owner.is_tied_to_its_node() && !must_stay(group) {
                occupants.push((place, taken_by(group)));
            }
        }
        occupants.retain(|(_, taken)| share(taken, &missing) > 0);
        occupants.sort_by_cached_key(|(place, taken)| {
            let (group, member) = cluster.pods.at(*place);
            (Reverse((share(taken, &missing), taken.clone())), cluster.pods.lot_of(group, member, 0))
        });
        let left = occupants.iter().fold(missing.clone(), |left, (_, taken)| without(&left, taken));
        is_met(&left).then_some(Self { node, by_rule, missing, occupants })
    }

    /// Enough to let the pod in: those of a rule, and then the largest.
    pub fn holders(&self) -> Vec<Place> {
        let (mut holders, mut left) = (self.by_rule.clone(), self.missing.clone());
        for (place, taken) in &self.occupants {
            if share(taken, &left) > 0 {
                holders.push(*place);
                left = without(&left, taken);
            }
        }
        holders
    }

    /// Visits the sets of so many pods that would let it in, among those that `may_go`.
    pub fn each_set<T>(
        &self,
        size: usize,
        may_go: &mut dyn FnMut(Place) -> bool,
        visit: &mut dyn FnMut(&[Place]) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        if size < self.by_rule.len() || !self.by_rule.iter().all(|&place| may_go(place)) {
            return ControlFlow::Continue(());
        }
        let mut search = Search { chosen: self.by_rule.clone(), size, steps: 0, may_go, visit };
        search.extend(&self.occupants, &self.missing)
    }
}

struct Search<'s, T> {
    chosen: Vec<Place>,
    size: usize,
    steps: usize,
    may_go: &'s mut dyn FnMut(Place) -> bool,
    visit: &'s mut dyn FnMut(&[Place]) -> ControlFlow<T>,
}

impl<T> Search<'_, T> {
    fn extend(&mut self, among: &[(Place, Vec<i64>)], left: &[i64]) -> ControlFlow<T> {
        let slots = (self.size - self.chosen.len()) as i64;
        if is_met(left) || slots == 0 {
            return if is_met(left) && slots == 0 { (self.visit)(&self.chosen) } else { ControlFlow::Continue(()) };
        }
        let most_of = |index: usize| among.iter().map(|(_, taken)| taken[index]).max().unwrap_or(0);
        if (0..left.len()).any(|index| most_of(index).saturating_mul(slots) < left[index]) {
            return ControlFlow::Continue(());
        }
        for (index, (place, taken)) in among.iter().enumerate() {
            self.steps += 1;
            let rest = without(left, taken);
            // Asking whether it may go costs most.
            if self.steps < MOST_STEPS
                && share(taken, left) > 0
                && (slots > 1 || is_met(&rest))
                && (self.may_go)(*place)
            {
                self.chosen.push(*place);
                self.extend(&among[index + 1..], &rest)?;
                self.chosen.pop();
            }
        }
        ControlFlow::Continue(())
    }
}

fn without(missing: &[i64], taken: &[i64]) -> Vec<i64> {
    missing.iter().zip(taken).map(|(missing, taken)| missing.saturating_sub(*taken)).collect()
}

fn is_met(missing: &[i64]) -> bool {
    missing.iter().all(|&amount| amount <= 0)
}

/// How much of what is missing a pod takes, in thousandths of each thing.
fn share(taken: &[i64], missing: &[i64]) -> i128 {
    let lacking = taken.iter().zip(missing).filter(|(taken, missing)| **taken > 0 && **missing > 0);
    lacking.map(|(&taken, &missing)| (i128::from(taken.min(missing)) * 1000 / i128::from(missing)).max(1)).sum()
}
