//! VolumeBinding: `pkg/scheduler/framework/plugins/volumebinding`. A bound volume's node affinity must hold, and an
//! unbound claim must be able to get a volume there.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::filter::Incoming;
use super::node_affinity::matching_any;
use crate::cluster::records::claim::ClaimTemplate;
use crate::cluster::{Group, LARGEST, NodeId, NodeSet, Text};
use crate::scheduler::constraints::{Exclusions, FilterContext, Stock};
use crate::scheduler::storage_capacity::{places, tracked_class, yet_to_publish};
use crate::scheduler::{AdmittedPod, Capacity, Constraint, Refusal, Rule, Supply};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    for claim in context.affordable(&pod.shape.claims) {
        if let Some(volume) = context.cluster.bound_volume(context.namespace, claim)
            && let Some(required) = &volume.required_nodes
        {
            exclusions.keep_only(&matching_any(context.nodes, required), Refusal::OutOfVolumeReach(claim.clone()));
        }
    }
    if !context.assumptions.heed(Rule::Storage) {
        return;
    }
    for claim in context.affordable(&pod.shape.claims) {
        if let Some(supply) = Supply::of_claim(context, claim) {
            let chosen = context.assumptions.binding.and_then(|pool| usize::from(pool).checked_rem(supply.pools.len()));
            let reach = chosen.map_or_else(|| supply.reach(), |pool| supply.pools[pool].nodes.clone());
            exclusions.keep_only(&reach, Refusal::NoVolume(Some(claim.clone())));
        }
    }
    for template in context.affordable(&pod.spec.volumes.ephemeral) {
        if let Some(supply) = Supply::of_template(context, &template.claim) {
            exclusions.keep_only(&supply.reach(), Refusal::NoVolume(None));
        }
    }
}

/// The scheduler does not add volumes up, but a driver that has run out refuses the next.
pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    if !context.assumptions.uses_up_storage || !context.assumptions.heed(Rule::Storage) {
        return;
    }
    let own = incoming.own;
    let claims = |pod: &AdmittedPod<'a>| context.claim_templates.iter().chain(&pod.spec.volumes.ephemeral);
    let class_of = |template: &'a ClaimTemplate| tracked_class(context.cluster, &template.claim);
    for class in claims(incoming.pod).filter_map(class_of).collect::<BTreeSet<_>>() {
        let bytes_of = |pod| claims(pod).filter(|it| class_of(it) == Some(class)).map(|it| it.claim.bytes).sum::<i64>();
        let need = bytes_of(incoming.pod);
        // A revision's first type is the one that it makes, and its others are taken to be like that.
        let mut latest = 0;
        let taken = own.types.iter().map(|pod| {
            latest = pod.admitted.as_ref().map_or(latest, bytes_of);
            latest
        });
        let taken: Vec<_> = taken.collect();
        let name = format!("free storage of StorageClass {class}");
        let stock = Rc::new(FreeStorage::of(context, class, need, incoming.open));
        list.push(Constraint::Capacity(Capacity::of_stock(context, own, &name, need, stock).taking(&taken)));
    }
}

/// In bytes, by node.
struct FreeStorage(Vec<i64>);

impl FreeStorage {
    /// A place of several nodes deals its room out among the `open` ones, for one pod at a time.
    fn of(context: &FilterContext, class: &Text, per_pod: i64, open: &NodeSet) -> Self {
        let (mut free, mut published) = (vec![0; context.nodes.all().len()], context.nodes.none());
        for (capacity, mut nodes) in places(context, class) {
            published.extend(nodes.iter().map(|&node| node as usize));
            nodes.retain(|&node| open.contains(node as usize));
            nodes.sort_by_key(|&node| context.nodes.name(node));
            let (total, sharers) = (capacity.total().unwrap_or(LARGEST), nodes.len() as i64);
            for (turn, node) in (0..).zip(nodes) {
                let share =
                    if sharers == 1 { total } else { (total / per_pod + sharers - 1 - turn) / sharers * per_pod };
                free[node as usize] = share.max(free[node as usize]);
            }
        }
        yet_to_publish(context.nodes, &published).ones().for_each(|node| free[node] = LARGEST);
        Self(free)
    }
}

impl Stock for FreeStorage {
    fn filter(&self) -> &'static str {
        "VolumeBinding"
    }

    /// A volume outlasts its pod.
    fn taken_by(&self, _: &Group) -> i64 {
        0
    }

    fn free(&self, node: NodeId) -> i64 {
        self.0[node as usize]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_bound_volume_holds_the_pod_to_its_nodes() {
        let in_zone_a =
            json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]});
        assert_takers([
            (
                "with affinity",
                Case::mounting("ReadWriteOnce", json!({"spec": {"nodeAffinity": {"required": in_zone_a}}})),
                "n0 n1",
            ),
            ("without", Case::mounting("ReadWriteOnce", json!({})), "n0 n1 n2 n3"),
            ("a claim that may yet come", Case::of(mounts_data()), "n0 n1 n2 n3"),
        ]);
    }
}
