//! A StatefulSet's verdicts from bounds alone. A pod waits for a node beside at most all the others, so it is enough
//! that those cannot block it.

use super::new_volumes::most_served;
use super::ordinals::{Ordinals, Place};
use crate::cluster::NodeSet;
use crate::prove::Contenders;
use crate::rollout::{PartialForecast, Plan, Simulation, Verdict};
use crate::scheduler::constraints::PodTypeSet;
use crate::scheduler::supply::Pool;
use crate::scheduler::work::cost;
use crate::scheduler::{MOST_POOLS, OutOfSteps, Supply};

pub fn settle(
    simulation: &Simulation,
    plan: Plan,
    ordinals: &Ordinals,
    forecast: &mut PartialForecast,
) -> Result<(), OutOfSteps> {
    let revisions = &simulation.revisions;
    let replicas = u64::from(plan.replicas);
    let first_updated = ordinals.first_updated as usize;
    let is_settled = |&(position, place): &(usize, &Place)| {
        place.pod.is_some_and(|pod| pod.node.is_some() && (position < first_updated || !revisions.is_old(pod.revision)))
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
    let all_anywhere = Contenders { floating: old_types | new_types, ..new };
    let staying = if ordinals.condemned.is_empty() { new_types } else { PodTypeSet::NONE };
    let all_in_place = Contenders { staying, leaving: (old_types | new_types).without(staying), ..new };
    if to_place == 0
        || (!remakes_old && (always_fits(all_anywhere, others)? || always_fits(all_in_place, to_place - 1)?))
    {
        forecast.set_apply_completes();
    } else if lacks_volumes(simulation, plan, ordinals) {
        forecast.apply = Some(Verdict::Stalls);
        forecast.turnover = (!simulation.has_old_pods()).then_some(Verdict::Completes);
    } else if !simulation.has_old_pods() {
        forecast.turnover = Some(Verdict::Completes);
        if plan.spare_nodes == 0 && simulation.room(all_in_place, to_place)? < to_place {
            forecast.apply = Some(Verdict::Stalls);
        }
    }

    let kept = if first_updated > 0 { old_types } else { PodTypeSet::NONE };
    let next = Contenders::alone(revisions.next);
    let restarting = Contenders { floating: next.floating | new_types | kept, by_earlier_revision: to_place, ..next };
    if ordinals.first_updated == plan.replicas
        || (!(remakes_old && first_updated > 0) && always_fits(restarting, replicas - 1)?)
    {
        forecast.next_rollout = Some(Verdict::Completes);
    }
    Ok(())
}

/// Whether `allowance` floating pods cannot block any of the pods, each on the nodes that its volumes allow.
fn always_fits(
    simulation: &Simulation,
    plan: Plan,
    ordinals: &Ordinals,
    contenders: Contenders,
    allowance: u64,
) -> Result<bool, OutOfSteps> {
    if ordinals.pins.is_empty() && ordinals.supply.is_none() {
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
        simulation.question.work.spend(cost::node_set(pin.len()))?;
        let elsewhere = if in_other_pins_are_harmless { pinned - here } else { 0 };
        if !simulation.cannot_block(contenders, Some(pin), allowance.saturating_sub(elsewhere), plan)? {
            return Ok(false);
        }
    }
    match &ordinals.supply {
        Some(supply) => {
            let needing = ordinals.needing_volumes(simulation, plan);
            new_volumes_always_fit(simulation, plan, supply, needing, contenders, allowance)
        }
        None => Ok(pinned == u64::from(plan.replicas) || simulation.cannot_block(contenders, None, allowance, plan)?),
    }
}

fn new_volumes_always_fit(
    simulation: &Simulation,
    plan: Plan,
    supply: &Supply,
    needing: u64,
    contenders: Contenders,
    allowance: u64,
) -> Result<bool, OutOfSteps> {
    let fits_in = |pool: &Pool| simulation.cannot_block(contenders, Some(&pool.nodes), allowance, plan);
    if supply.pools.len() <= MOST_POOLS && most_served(supply, simulation.question.nodes.all(), u64::MAX) >= needing {
        // Then it does not matter which pool it gets.
        if supply.pools.iter().try_fold(true, |all, pool| Ok::<_, OutOfSteps>(all && fits_in(pool)?))? {
            return Ok(true);
        }
    }
    // With volumes that one node mounts, each other pod blocks one node at most, and a replaced pod fits its node again.
    let new = simulation.revisions.new;
    let constraints = simulation.model.constraints(contenders.pod);
    let can_return =
        simulation.model.constraints(new).keep_it_alone_on_its_node(new) || !constraints.notice(PodTypeSet::of(new));
    let are_local = supply.waits_for_a_pod && supply.pools.iter().all(|pool| pool.nodes.count_ones(..) == 1);
    let others = u64::from(plan.replicas).max(simulation.model.own.residents.len() as u64 + needing) - 1;
    Ok(are_local
        && can_return
        && constraints.are_local()
        && simulation.cannot_block(contenders, None, allowance, plan)?
        && most_served(supply, &simulation.model.survey(contenders.pod).open, 1) > others)
}

fn lacks_volumes(simulation: &Simulation, plan: Plan, ordinals: &Ordinals) -> bool {
    let new = simulation.revisions.new;
    // Below a partition, pods are made from another template.
    if ordinals.partition > 0 && simulation.has_old_pods() {
        return false;
    }
    ordinals.supply.as_ref().is_some_and(|supply| {
        let constraints = simulation.model.constraints(new);
        let per_node = if constraints.keep_it_alone_on_its_node(new) { 1 } else { u64::MAX };
        most_served(supply, &constraints.exclusions.open, per_node) < ordinals.needing_volumes(simulation, plan)
    })
}

fn are_disjoint(ordinals: &Ordinals) -> bool {
    let mut covered = NodeSet::new();
    ordinals.pins.iter().all(|pin| {
        let is_new = covered.is_disjoint(pin);
        covered.union_with(pin);
        is_new
    })
}
