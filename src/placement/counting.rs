//! Bounds on how many pods fit, without trying placements.
//!
//! Nodes lie in domains, and those in wider ones, and each rule caps the pods in one of these cells. On such a tree
//! every way of filling up ends at the same total, so one sum tells both how many pods fit and how few can block the
//! next. Where rules do not form a tree the two bounds part, and the caller must search.

use std::borrow::Cow;

use super::budget::OverBudget;
use super::rules::Rules;
use super::scene::{KindId, KindSet, Scene};
use super::tally::{Bound, Tally, slots_in};
use crate::cluster::topology::{NodeSet, ids};

/// The workload's pods that one more pod has to fit among.
#[derive(Clone, Copy, Default)]
pub struct Crowd {
    /// The kind of the pod to be placed.
    pub pod: KindId,
    /// The kinds whose pods are being counted. They may stand anywhere.
    pub movers: KindSet,
    /// Residents of these kinds stay where they are.
    pub staying: KindSet,
    /// Residents of these kinds are where they are or gone.
    pub leaving: KindSet,
    /// How many movers are yet to be placed by some other template's rules.
    pub strangers: u64,
    /// How many movers are yet to be placed by the rules of the pod's own template, in the revision before it.
    pub forerunners: u64,
    /// One pod of this kind may be on every node, besides the movers. It takes room and nothing else.
    pub everywhere: Option<KindId>,
}

/// At least this many movers are needed to leave the pod no node. Counting stops at `enough`.
pub fn fewest_blockers(scene: &Scene, crowd: Crowd, within: Option<&NodeSet>, enough: u64) -> Result<u64, OverBudget> {
    let present = crowd.staying | crowd.leaving;
    let mut tally = Tally::new(scene, crowd, Bound::Lower);
    let Rules { standing, companions, .. } = tally.rules;
    let enough = enough.min(tally.cluster_cap);
    if let Some(within) = within {
        tally.open.to_mut().intersect_with(within);
    }
    for (spread, counted) in tally.rules.spreads() {
        if counted.itself {
            tally.add_skew(spread, counted);
        } else if counted.kinds.meets(crowd.movers | present) {
            return Ok(0);
        } else {
            tally.open = Cow::Owned(
                ids(&tally.open).filter(|&it| spread.admits_first(it, false)).map(|it| it as usize).collect(),
            );
        }
    }
    if !tally.is_a_tree()? {
        return Ok(0);
    }
    match &*standing.affinity {
        [] => tally.lower_bound(enough),
        _ if standing.has_anchors() => {
            standing.keep_anchored(tally.open.to_mut());
            tally.lower_bound(enough)
        }
        [only] if companions.itself && crowd.strangers == 0 => tally.lower_bound_in_any_domain(only.topology, enough),
        _ => Ok(0),
    }
}

/// At most this many movers fit, if each is placed by the pod's rules. Counting stops at `enough`.
pub fn most_pods(scene: &Scene, crowd: Crowd, enough: u64) -> Result<u64, OverBudget> {
    let mut tally = Tally::new(scene, crowd, Bound::Upper);
    let Rules { standing, companions, .. } = tally.rules;
    let may_anchor = |kind| companions.kinds.has(kind) && (crowd.staying | crowd.leaving).has(kind);
    let own_anchors = crowd.strangers > 0 || scene.residents.iter().any(|resident| may_anchor(resident.kind));
    if !standing.affinity.is_empty() && !own_anchors && (standing.has_anchors() || !companions.itself) {
        standing.keep_anchored(tally.open.to_mut());
    }
    let mut most = tally.total(enough.min(tally.cluster_cap))?;
    for (spread, counted) in tally.rules.spreads() {
        if counted.itself && crowd.movers.without(counted.kinds).is_empty() && crowd.strangers == 0 {
            most = most.min(tally.upper_bound(spread, counted, most)?);
        }
    }
    Ok(most)
}

/// At most this many movers fit on any one of these nodes. Counting stops at `enough`.
pub fn most_on_one_node(scene: &Scene, crowd: Crowd, nodes: &NodeSet, enough: u64) -> Result<u64, OverBudget> {
    let tally = Tally::new(scene, crowd, Bound::Upper);
    scene.setting.budget.spend(nodes.len())?;
    let open = ids(nodes).filter(|&node| tally.open.contains(node as usize));
    Ok(open.map(|node| tally.alone_on(node, enough.min(tally.cluster_cap))).max().unwrap_or(0))
}

/// How many movers the quotas certainly allow, beside residents of the `present` kinds.
pub fn quota_slots(scene: &Scene, pod: KindId, movers: KindSet, present: KindSet) -> u64 {
    let slots = scene.quota.iter().filter(|limit| limit.cost(pod) > 0).map(|limit| {
        let held = scene.residents.iter().filter(|resident| present.has(resident.kind));
        let left = held.fold(limit.room, |left, resident| left.saturating_sub(limit.cost(resident.kind)));
        slots_in(left, limit.cost(pod), movers.iter().map(|kind| limit.cost(kind)).max().unwrap_or(0))
    });
    slots.min().unwrap_or(u64::MAX)
}
