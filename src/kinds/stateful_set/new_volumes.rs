//! The volumes that a StatefulSet's ordinals have yet to get.

use std::collections::BTreeSet;

use crate::cluster::NodeSet;
use crate::rollout::{Forecast, Note, Phase, Plan, Simulation, Verdict};
use crate::scheduler::pod_admission::claim_quota;
use crate::scheduler::supply::Pool;
use crate::scheduler::{Rule, Supply};

/// Several claim templates compete for the same PersistentVolumes in a way that is not modelled.
pub struct Entangled;

/// One supply that stands for all the claim templates. `None` if none restricts anything.
pub fn joint_supply(simulation: &Simulation) -> Result<Option<Supply>, Entangled> {
    let context = &simulation.model.context;
    if !context.assumptions.heed(Rule::Storage) {
        return Ok(None);
    }
    let mut supplies: Vec<_> =
        context.affordable(context.claim_templates).filter_map(|it| Supply::of_template(context, &it.claim)).collect();
    supplies.sort_by_key(|supply| (!supply.pools.is_empty(), supply.is_provisioned(), supply.waits_for_a_pod));
    let Some(mut joint) = supplies.first().cloned() else { return Ok(None) };
    for (index, other) in supplies.iter().enumerate() {
        let sharing = supplies.iter().filter(|supply| supply.source == other.source);
        let reach = other.reach();
        for pool in &mut joint.pools {
            if other.is_provisioned() {
                pool.nodes.intersect_with(&reach);
                continue;
            }
            let mut touching = other.pools.iter().filter(|theirs| !theirs.nodes.is_disjoint(&pool.nodes));
            let volumes = match (touching.next(), touching.next()) {
                _ if index == 0 => pool.volumes,
                (None, _) => Some(0),
                (Some(theirs), None) if theirs.nodes == pool.nodes => theirs.volumes,
                _ => return Err(Entangled),
            };
            if sharing.clone().any(|supply| supply != other) {
                return Err(Entangled);
            }
            pool.volumes = pool.volumes.min(volumes.map(|count| count / sharing.clone().count() as u32));
        }
    }
    joint.pools.retain(|pool| pool.volumes != Some(0) && !pool.nodes.is_clear());
    // A pod can return to where its volume was made, unless a spread counts each revision afresh.
    let counts_per_revision = simulation.pod().spec.hard_spread().any(|spread| !spread.match_label_keys.is_empty());
    let is_left_open = if joint.waits_for_a_pod { !counts_per_revision } else { context.assumptions.binding.is_none() };
    if joint.is_provisioned() && is_left_open && !joint.pools.is_empty() {
        joint.pools = vec![Pool { nodes: joint.reach(), volumes: None }];
    }
    let is_everywhere = |pool: &Pool| pool.volumes.is_none() && context.nodes.all().is_subset(&pool.nodes);
    Ok(Some(joint).filter(|joint| !joint.pools.iter().any(is_everywhere)))
}

/// The most new ordinals that these nodes could give a volume, where each takes `per_node` pods at most.
pub fn most_served(supply: &Supply, nodes: &NodeSet, per_node: u64) -> u64 {
    let served = |pool: &Pool| {
        let by_nodes = per_node.saturating_mul(pool.nodes.intersection_count(nodes) as u64);
        pool.volumes.map_or(by_nodes, |volumes| by_nodes.min(volumes.into()))
    };
    supply.pools.iter().map(served).fold(0, u64::saturating_add)
}

/// A pod is not made while a quota refuses one of its claims.
pub fn weigh_quotas(simulation: &Simulation, plan: Plan, forecast: &mut Forecast) {
    let context = &simulation.model.context;
    if !context.assumptions.heed(Rule::Quota) {
        return;
    }
    let workload = simulation.question.workload;
    let first = workload.stateful.as_ref().map_or(0, |stateful| stateful.first_ordinal);
    let new_claims = |index: usize| {
        let prefix = workload.claim_prefix(&context.claim_templates[index]);
        let claims = context.cluster.claims.starting_with(context.namespace, &prefix);
        let claimed = claims.filter_map(|(name, _)| name.strip_prefix(&prefix)?.parse::<u32>().ok());
        let served: BTreeSet<_> =
            claimed.chain(simulation.revisions.pods.iter().filter_map(|pod| pod.ordinal)).collect();
        plan.replicas - served.range(first..first.saturating_add(plan.replicas)).count() as u32
    };
    let claims = context.claim_templates.iter().map(|it| &it.claim);
    if let Some(shortage) = claim_quota::shortage(context.cluster, context.namespace, claims, new_claims) {
        forecast.worsen(Phase::Apply, Verdict::Stalls, &Note::ClaimQuota(shortage));
    }
}
