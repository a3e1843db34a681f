//! VolumeZone: `pkg/scheduler/framework/plugins/volumezone`. A bound volume's zone and region labels must be the node's.

use super::node_affinity::meeting;
use crate::cluster::fields::labels::Operator;
use crate::cluster::records::storage::LOCATION_KEYS;
use crate::cluster::{Labels, NodeSet, Nodes, Requirement, Text};
use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Refusal};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    for claim in context.affordable(&pod.shape.claims) {
        if let Some(volume) = context.cluster.bound_volume(context.namespace, claim)
            && let Some(reach) = located_at(context.nodes, &volume.location)
        {
            exclusions.keep_only(&reach, Refusal::OutOfVolumeReach(claim.clone()));
        }
    }
}

/// `None` if every node passes.
pub fn located_at(nodes: &Nodes, location: &Labels) -> Option<NodeSet> {
    location.iter().map(|(key, places)| located(nodes, key, places)).reduce(|both, next| &both & &next)
}

/// A node with no location label at all passes.
fn located(nodes: &Nodes, key: &Text, places: &str) -> NodeSet {
    let carriers = |key: &str| nodes.topology(key).map_or_else(|| nodes.none(), |topology| topology.carriers().clone());
    let in_place = |key: &str| {
        let values = places.split("__").map(Text::from).collect();
        meeting(nodes, &Requirement { key: key.into(), operator: Operator::In, values })
    };
    let mut passing = nodes.all().clone();
    LOCATION_KEYS
        .iter()
        .flat_map(|&(current, retired)| [current, retired])
        .for_each(|key| passing.difference_with(&carriers(key)));
    passing.union_with(&in_place(key));
    if let Some((current, _)) = LOCATION_KEYS.iter().find(|(_, retired)| key == retired) {
        passing.extend(in_place(current).difference(&carriers(key)));
    }
    passing
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_volumes_labels_hold_the_pod_to_its_zones_or_to_nodes_without_any() {
        let labelled = |labels| Case::mounting("ReadWriteOnce", json!({"metadata": {"labels": labels}}));
        assert_takers([
            ("one zone", labelled(json!({ZONE: "b"})), "n2 n3"),
            ("two", labelled(json!({ZONE: "a__c"})), "n0 n1 n3"),
            ("the retired key", labelled(json!({"failure-domain.beta.kubernetes.io/zone": "b"})), "n2 n3"),
            ("a region that no node has", labelled(json!({"topology.kubernetes.io/region": "r"})), "n3"),
        ]);
    }
}
