//! VolumeBinding: `pkg/scheduler/framework/plugins/volumebinding`. A bound volume's node affinity must hold.
//!
//! A claim that is missing or unbound may be settled by the rest of the same apply, so it restricts nothing.

use super::node_affinity::matching_any;
use super::{Filter, Refusal};
use crate::cluster::topology::NodeSet;
use crate::placement::constraints::{Exclusions, FilterContext};
use crate::placement::pod_admission::AdmittedPod;

pub struct VolumeBinding;

impl Filter for VolumeBinding {
    fn exclude(&self, context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
        for claim in context.affordable(&pod.shape.claims) {
            if let Some(reach) = reach_of(context, claim) {
                exclusions.keep_only(&reach, Refusal::OutOfVolumeReach(claim.clone()));
            }
        }
    }
}

/// `None` if every node passes.
pub fn reach_of(context: &FilterContext, claim: &str) -> Option<NodeSet> {
    let required = context.cluster.bound_volume(context.namespace, claim)?.required_nodes.as_ref()?;
    Some(matching_any(context.nodes, required))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::placement::testing::*;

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
