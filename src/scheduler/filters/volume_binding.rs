//! VolumeBinding: `pkg/scheduler/framework/plugins/volumebinding`. A bound volume's node affinity must hold, and an
//! unbound claim must be able to get a volume there.

use super::node_affinity::matching_any;
use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Refusal, Rule, Supply};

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
