//! The volumes that a workload's pods have yet to get.

use super::simulation::Simulation;
use crate::cluster::records::claim::ClaimTemplate;
use crate::cluster::{Cluster, Kind, Text, Workload};
use crate::scheduler::storage_capacity::tracked_class;
use crate::scheduler::supply::Source;
use crate::scheduler::{MOST_POOLS, Supply};

pub enum Wanted {
    /// A claim that its pods share, or that one ordinal has already.
    Claim(Text),
    /// A StatefulSet's claim template.
    ForEachOrdinal(Text),
    Ephemeral,
}

pub fn supplies(simulation: &Simulation) -> Vec<(Wanted, Supply)> {
    let context = &simulation.model.context;
    let pod = simulation.pod();
    let of_claim = |name: &Text| Some((Wanted::Claim(name.clone()), Supply::of_claim(context, name)?));
    let mut supplies: Vec<_> = context.affordable(&pod.shape.claims).filter_map(of_claim).collect();
    for template in context.affordable(context.claim_templates) {
        let prefix = simulation.question.workload.claim_prefix(template);
        let own = context.cluster.claims.starting_with(context.namespace, &prefix);
        let (bound, unbound): (Vec<_>, Vec<_>) = own.partition(|(_, claim)| !claim.volume_name.is_empty());
        let is_wanted = bound.len() < simulation.question.workload.replicas as usize;
        let fresh = if is_wanted { Supply::of_template(context, &template.claim) } else { None };
        let odd = unbound.into_iter().filter_map(|(name, _)| of_claim(name)).find(|(_, it)| Some(it) != fresh.as_ref());
        supplies
            .extend(odd.into_iter().chain(fresh.map(|supply| (Wanted::ForEachOrdinal(template.name.clone()), supply))));
    }
    let ephemeral =
        context.affordable(&pod.spec.volumes.ephemeral).filter_map(|it| Supply::of_template(context, &it.claim));
    supplies.extend(ephemeral.map(|supply| (Wanted::Ephemeral, supply)));
    supplies
}

/// How many ways of binding its claims must be forecast separately, because the controller's search does not try them.
pub fn bindings(supplies: &[(Wanted, Supply)]) -> u8 {
    let is_tried = |(wanted, supply): &&(Wanted, Supply)| match wanted {
        Wanted::Claim(_) => true,
        Wanted::ForEachOrdinal(_) => supply.is_provisioned() && !supply.waits_for_a_pod,
        Wanted::Ephemeral => false,
    };
    let counts = supplies.iter().filter(is_tried).map(|(_, supply)| supply.pools.len());
    counts.filter(|&count| count <= MOST_POOLS).max().unwrap_or(0) as u8
}

/// Whether a volume that would do may exist, although we have not seen it.
pub fn may_have_unseen_volumes(simulation: &Simulation, supply: &Supply) -> bool {
    !supply.is_provisioned()
        && supply.source != Source::NoClaim
        && !simulation.question.cluster.gaps.has_all(Kind::Volume)
}

/// Whether a volume is still to be made for which a driver must have room.
pub fn depends_on_capacity(cluster: &Cluster, workload: &Workload) -> bool {
    let (namespace, volumes) = (&workload.namespace, &workload.template.spec.volumes);
    let lacks_volumes = |template: &ClaimTemplate| {
        let prefix = workload.claim_prefix(template);
        let bound = cluster.claims.starting_with(namespace, &prefix).filter(|(_, it)| !it.volume_name.is_empty());
        bound.count() < workload.replicas as usize
    };
    let is_tracked = |claim| tracked_class(cluster, claim).is_some();
    volumes.claims.iter().filter_map(|name| cluster.claims.get(namespace, name)).any(is_tracked)
        || volumes.ephemeral.iter().any(|template| is_tracked(&template.claim))
        || workload.claim_templates().iter().filter(|it| is_tracked(&it.claim)).any(lacks_volumes)
}
