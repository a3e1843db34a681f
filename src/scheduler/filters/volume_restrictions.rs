//! VolumeRestrictions: `pkg/scheduler/framework/plugins/volumerestrictions`. A ReadWriteOncePod claim that is in use
//! closes every node. ReadWriteOnce is not the scheduler's concern.

use super::filter::Incoming;
use crate::cluster::{Access, Group, Text};
use crate::scheduler::constraints::{Exclusions, FilterContext, Scope};
use crate::scheduler::{AdmittedPod, Conflict, Constraint, Contested, Refusal, Rule};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    for claim in for_one_pod(context, pod) {
        if let Some(user) = other_users(context, claim).find(|user| context.nodes_held_by(user).next().is_some()) {
            context.note_reach(&pod.shape, user);
            exclusions.refuse(Refusal::ClaimInUse(claim.clone()), context.nodes.all());
        }
    }
}

pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    if !context.assumptions.heed(Rule::Volume) {
        return;
    }
    for claim in for_one_pod(context, incoming.pod) {
        let rivals = incoming.own.types_where(|other| other.claims.contains(claim));
        list.push(Constraint::Conflict(Conflict {
            scope: Scope::Cluster,
            rivals,
            about: Contested::Claim(claim.clone()),
        }));
    }
}

fn for_one_pod<'p>(context: &FilterContext, pod: &'p AdmittedPod) -> impl Iterator<Item = &'p Text> {
    let claims = pod.shape.claims.iter().filter(|name| {
        context.cluster.claims.get(context.namespace, name).is_some_and(|claim| claim.modes.access() == Access::OnePod)
    });
    context.affordable(claims)
}

/// Other workloads' pods that mount the claim.
pub fn other_users<'a>(context: &'a FilterContext, claim: &'a Text) -> impl Iterator<Item = &'a Group> {
    let neighbours = context
        .others(context.cluster.pods.in_namespace(context.namespace), |group| group.namespace == context.namespace);
    neighbours.filter(|group| group.shape.claims.contains(claim))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_claim_for_one_pod_closes_every_node_while_it_is_used() {
        let mounting = |access| Case::mounting(access, json!({}));
        assert_takers([
            ("unused", mounting("ReadWriteOncePod"), "n0 n1 n2 n3"),
            ("by its own pod", mounting("ReadWriteOncePod").own_pods(&["n2"]), ""),
            ("by another", mounting("ReadWriteOncePod").neighbour("db", "n2", mounts_data()), ""),
            ("ReadWriteOnce", mounting("ReadWriteOnce").own_pods(&["n2"]), "n0 n1 n2 n3"),
        ]);
    }
}
