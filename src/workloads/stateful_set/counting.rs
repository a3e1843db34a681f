//! A StatefulSet's verdicts from bounds alone. A pod waits for a node beside at most all the others, so it is enough
//! that those cannot block it.

use super::ordinals::{Ordinals, Place};
use crate::cluster::topology::NodeSet;
use crate::placement::budget::{OverBudget, cost};
use crate::placement::constraints::PodTypeSet;
use crate::placement::solve::Contenders;
use crate::workloads::forecast::{PartialForecast, Verdict};
use crate::workloads::question::Plan;
use crate::workloads::simulation::Simulation;

pub fn settle(
    simulation: &Simulation,
    plan: Plan,
    ordinals: &Ordinals,
    forecast: &mut PartialForecast,
) -> Result<(), OverBudget> {
    let revisions = &simulation.revisions;
    let replicas = u64::from(plan.replicas);
    let first_updated = ordinals.first_updated as usize;
    let is_settled = |&(position, place): &(usize, &Place)| {
        place.pod.is_some_and(|pod| pod.node.is_some() && (position < first_updated || !revisions.is_old(&pod)))
    };
    let to_place = replicas - ordinals.places.iter().enumerate().filter(is_settled).count() as u64;
    let is_missing = |position: usize| ordinals.places.get(position).is_none_or(|place| place.pod.is_none());
    let remakes_old = revisions.old().iter().any(|old| old.pending > 0)
        || (ordinals.partition_type != Some(revisions.new) && (0..ordinals.partition as usize).any(is_missing));
    let old_types = revisions.old_types();
    let new_types = revisions.submitted().types;
    let always_fits = |contenders, allowance| always_fits(simulation, plan, ordinals, contenders, allowance);

    let new = Contenders::alone(revisions.new);
    let others = replicas - 1 + ordinals.condemned.len() as u64;
    let all_anywhere = Contenders { movers: old_types | new_types, ..new };
    let staying = if ordinals.condemned.is_empty() { new_types } else { PodTypeSet::NONE };
    let all_in_place = Contenders { staying, leaving: (old_types | new_types).without(staying), ..new };
    if to_place == 0
        || (!remakes_old && (always_fits(all_anywhere, others)? || always_fits(all_in_place, to_place - 1)?))
    {
        forecast.set_apply_completes();
    } else if !simulation.has_old_pods() {
        forecast.turnover = Some(Verdict::Completes);
        if plan.spare_nodes == 0 && simulation.room(all_in_place, to_place)? < to_place {
            forecast.apply = Some(Verdict::Stalls);
        }
    }

    let kept = if first_updated > 0 { old_types } else { PodTypeSet::NONE };
    let next = Contenders::alone(revisions.next);
    let restarting = Contenders { movers: next.movers | new_types | kept, forerunners: to_place, ..next };
    if ordinals.first_updated == plan.replicas
        || (!(remakes_old && first_updated > 0) && always_fits(restarting, replicas - 1)?)
    {
        forecast.next_rollout = Some(Verdict::Completes);
    }
    Ok(())
}

/// Whether `allowance` movers cannot block any of the pods, each within its pin.
fn always_fits(
    simulation: &Simulation,
    plan: Plan,
    ordinals: &Ordinals,
    contenders: Contenders,
    allowance: u64,
) -> Result<bool, OverBudget> {
    if ordinals.pins.is_empty() {
        return simulation.cannot_block(contenders, None, allowance, plan);
    }
    // A pinned pod cannot go where the count is lowest, so spread needs the search.
    let constraints = simulation.model.constraints(contenders.pod);
    if constraints.skews().next().is_some() {
        return Ok(false);
    }
    let plan = Plan { spare_nodes: 0, ..plan };
    let mut pinned_to = vec![0; ordinals.pins.len()];
    for place in &ordinals.places {
        let node = place.pod.and_then(|pod| pod.node);
        if let Some(pin) = place.pin.filter(|&pin| node.is_none_or(|node| ordinals.pins[pin].contains(node as usize))) {
            pinned_to[pin] += 1;
        }
    }
    let pinned: u64 = pinned_to.iter().sum();
    let in_other_pins_are_harmless = are_disjoint(ordinals)
        && constraints.are_local()
        && simulation.model.quota.is_empty()
        && contenders.perhaps_in_place().is_empty();
    for (pin, here) in ordinals.pins.iter().zip(pinned_to) {
        simulation.question.budget.spend(cost::node_set(pin.len()))?;
        let elsewhere = if in_other_pins_are_harmless { pinned - here } else { 0 };
        if !simulation.cannot_block(contenders, Some(pin), allowance.saturating_sub(elsewhere), plan)? {
            return Ok(false);
        }
    }
    Ok(pinned == u64::from(plan.replicas) || simulation.cannot_block(contenders, None, allowance, plan)?)
}

fn are_disjoint(ordinals: &Ordinals) -> bool {
    let mut covered = NodeSet::new();
    ordinals.pins.iter().all(|pin| {
        let is_new = covered.is_disjoint(pin);
        covered.union_with(pin);
        is_new
    })
}
