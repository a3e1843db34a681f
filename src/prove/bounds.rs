//! Bounds on how many pods fit, without trying placements.
//!
//! Nodes lie in domains, and those in wider ones, and each constraint caps the pods in one of these cells. On such a tree
//! every way of filling up ends at the same total, so one sum tells both how many pods fit and how few can block the
//! next. Where constraints do not form a tree the two bounds part, and the caller must search.

use std::borrow::Cow;

use super::capacity_bound::{CapacityBound, Side};
use super::contenders::Contenders;
use crate::cluster::{NodeSet, ids};
use crate::scheduler::constraints::{PodTypeId, PodTypeSet, Resident, slots_in};
use crate::scheduler::{Constraint, OutOfSteps, PlacementModel};

/// At least this many floating pods are needed to leave the pod no node. Counting stops at `enough`.
pub fn fewest_blockers(
    model: &PlacementModel,
    contenders: Contenders,
    within: Option<&NodeSet>,
    enough: u64,
) -> Result<u64, OutOfSteps> {
    let mut bound = CapacityBound::new(model, contenders, Side::Lower);
    let mut required_affinity = None;
    for constraint in model.constraints(contenders.pod).iter() {
        match constraint {
            Constraint::Conflict(conflict) => bound.add_conflict(conflict),
            Constraint::Capacity(capacity) => bound.add_capacity(capacity),
            Constraint::Affinity(affinity) => required_affinity = Some(affinity),
            Constraint::Skew(skew) if skew.counted.itself => bound.add_skew(skew),
            Constraint::Skew(skew) if skew.counted.types.meets(contenders.floating | contenders.perhaps_in_place()) => {
                return Ok(0);
            }
            Constraint::Skew(skew) => {
                let admitting = ids(&bound.open).filter(|&node| skew.admits_first(node));
                bound.open = Cow::Owned(admitting.map(|node| node as usize).collect());
            }
        }
    }
    if let Some(within) = within {
        bound.open.to_mut().intersect_with(within);
    }
    bound.exclude_full_nodes()?;
    if !bound.is_a_tree()? {
        return Ok(0);
    }
    let enough = enough.min(bound.cluster_cap);
    match required_affinity {
        None => match bound.lower_bound(enough)? {
            fewest if fewest < enough && bound.skip_sure_rounds(enough)? => bound.lower_bound(enough),
            fewest => Ok(fewest),
        },
        Some(affinity) if affinity.has_anchors() => {
            affinity.keep_anchored(bound.open.to_mut());
            bound.lower_bound(enough)
        }
        Some(affinity) if affinity.terms.len() == 1 && affinity.companions.itself && contenders.by_other_rules == 0 => {
            bound.lower_bound_in_any_domain(affinity, enough)
        }
        Some(_) => Ok(0),
    }
}

/// At most this many floating pods fit, if each is placed by the pod's rules. Counting stops at `enough`.
pub fn most_pods(model: &PlacementModel, contenders: Contenders, enough: u64) -> Result<u64, OutOfSteps> {
    let constraints = model.constraints(contenders.pod);
    let mut bound = upper_bound(model, contenders);
    if let Some(affinity) = constraints.affinity().filter(|affinity| !affinity.lets_a_first_pod_go_anywhere()) {
        let mut own_anchors =
            Resident::nodes_of(&model.own.residents, affinity.companions.types & contenders.perhaps_in_place());
        if contenders.by_other_rules == 0 && own_anchors.next().is_none() {
            affinity.keep_anchored(bound.open.to_mut());
        }
    }
    bound.exclude_full_nodes()?;
    let mut most = bound.total(enough.min(bound.cluster_cap))?;
    for skew in constraints.skews() {
        if skew.counted.itself && contenders.floating.is_subset(skew.counted.types) && contenders.by_other_rules == 0 {
            most = most.min(bound.upper_bound(skew, most)?);
        }
    }
    Ok(most)
}

/// At most this many floating pods fit on any one of these nodes. Counting stops at `enough`.
pub fn most_on_one_node(
    model: &PlacementModel,
    contenders: Contenders,
    nodes: &NodeSet,
    enough: u64,
) -> Result<u64, OutOfSteps> {
    let bound = upper_bound(model, contenders);
    model.context.work.spend(nodes.len())?;
    let open = ids(nodes).filter(|&node| bound.open.contains(node as usize));
    Ok(open.map(|node| bound.alone_on(node, enough.min(bound.cluster_cap))).max().unwrap_or(0))
}

fn upper_bound<'s, 'a>(model: &'s PlacementModel<'a>, contenders: Contenders) -> CapacityBound<'s, 'a> {
    let mut bound = CapacityBound::new(model, contenders, Side::Upper);
    for constraint in model.constraints(contenders.pod).iter() {
        match constraint {
            Constraint::Conflict(conflict) => bound.add_conflict(conflict),
            Constraint::Capacity(capacity) => bound.add_capacity(capacity),
            // These two shift as pods arrive. Left out, the bound is looser and still holds.
            Constraint::Affinity(_) | Constraint::Skew(_) => {}
        }
    }
    bound
}

/// How many floating pods the quotas certainly allow, beside residents of the `present` types.
pub fn quota_slots(model: &PlacementModel, pod: PodTypeId, floating: PodTypeSet, present: PodTypeSet) -> u64 {
    let slots = model.quota.iter().filter(|limit| limit.cost(pod) > 0).map(|limit| {
        let held = model.own.residents.iter().filter(|resident| present.has(resident.pod_type));
        let left = held.fold(limit.room, |left, resident| left.saturating_sub(limit.cost(resident.pod_type)));
        slots_in(left, limit.cost(pod), floating.iter().map(|other| limit.cost(other)).max().unwrap_or(0))
    });
    slots.min().unwrap_or(u64::MAX)
}
