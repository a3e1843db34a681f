//! What a ResourceQuota charges a claim: `pkg/quota/v1/evaluator/core/persistent_volume_claims.go`.

use crate::cluster::{Claim, Cluster, Text};

/// One line of a quota that some claims would exceed.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimShortage {
    pub quota: Text,
    pub resource: Text,
    pub hard: i64,
    pub needed: i64,
}

fn charge(cluster: &Cluster, resource: &str, claim: &Claim) -> i64 {
    let class = || claim.class.as_ref().or(cluster.storage_class(None).map(|(name, _)| name));
    let resource = match resource.split_once(".storageclass.storage.k8s.io/") {
        Some((wanted, _)) if class().is_none_or(|class| class != wanted) => return 0,
        Some((_, resource)) => resource,
        None => resource,
    };
    match resource {
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => 1,
        "requests.storage" => claim.bytes,
        _ => 0,
    }
}

/// `new_claims` says how many of a claim are yet to be made. It is asked only under a quota that charges that claim.
pub fn shortage<'c>(
    cluster: &Cluster,
    namespace: &str,
    claims: impl Iterator<Item = &'c Claim> + Clone,
    new_claims: impl Fn(usize) -> u32,
) -> Option<ClaimShortage> {
    let quotas = cluster.quotas.within(namespace);
    let unscoped =
        quotas.filter(|(_, it)| it.spec.scopes.is_empty() && it.spec.scope_selector.match_expressions.is_empty());
    let mut lines = unscoped.flat_map(|(name, quota)| quota.spec.hard.iter().map(move |line| (name, quota, line)));
    lines.find_map(|(name, quota, (resource, &hard))| {
        let charges =
            claims.clone().map(|claim| charge(cluster, resource, claim)).enumerate().filter(|&(_, each)| each > 0);
        let added =
            charges.map(|(index, each)| each.saturating_mul(new_claims(index).into())).fold(0, i64::saturating_add);
        if added <= 0 {
            return None;
        }
        let existing = cluster.claims.within(namespace).map(|(_, claim)| charge(cluster, resource, claim));
        let needed =
            existing.fold(0, i64::saturating_add).max(quota.status.used.amount(resource)).saturating_add(added);
        (needed > hard).then(|| ClaimShortage { quota: name.clone(), resource: resource.clone(), hard, needed })
    })
}
