//! TaintToleration: `pkg/scheduler/framework/plugins/tainttoleration`. Each NoSchedule or NoExecute taint needs a toleration.

use crate::cluster::fields::pod_spec::Effect;
use crate::cluster::{Cluster, NodeSet, Nodes, Taint};
use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Refusal};

/// Taints that conditions, start-up agents and autoscalers put on a node for a while.
const PASSING_PREFIXES: [&str; 11] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/",
    "readiness.k8s.io/",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
];

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    for (taint, tainted) in in_the_way(context, pod) {
        exclusions.refuse(Refusal::Tainted(taint.key.clone()), tainted);
    }
}

/// The untolerated taints that are not assumed away.
pub fn in_the_way<'a>(
    context: &FilterContext<'a>,
    pod: &AdmittedPod,
) -> impl Iterator<Item = (&'a Taint, &'a NodeSet)> {
    untolerated(context.nodes, pod)
        .filter(|(taint, _)| !(context.assumptions.restored && is_passing(context.cluster, taint)))
}

pub fn untolerated<'a>(nodes: &'a Nodes, pod: &AdmittedPod) -> impl Iterator<Item = (&'a Taint, &'a NodeSet)> {
    nodes.taints().filter(|(taint, _)| !tolerates(pod, taint))
}

pub fn tolerates(pod: &AdmittedPod, taint: &Taint) -> bool {
    let kubelet_ignores_it = !pod.is_scheduled() && taint.effect == Effect::NoSchedule;
    kubelet_ignores_it || pod.tolerations.iter().any(|toleration| toleration.tolerates(taint))
}

pub fn is_passing(cluster: &Cluster, taint: &Taint) -> bool {
    PASSING_PREFIXES.iter().any(|prefix| taint.key.starts_with(prefix))
        || taint.key.ends_with("not-ready")
        || cluster.node_pools.values().flat_map(|pool| &pool.startup_taints).any(|startup| startup.key == taint.key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn each_hard_taint_needs_a_toleration() {
        let tolerating = |toleration| Case::of(json!({"tolerations": [toleration]})).tainted("n1", "NoSchedule");
        let not_ready = || {
            Case::of(json!({})).node(
                "n1",
                json!({"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}}),
            )
        };
        assert_takers([
            ("only a preference", Case::of(json!({})).tainted("n1", "PreferNoSchedule"), "n0 n1 n2 n3"),
            ("by key and value", tolerating(json!({"key": "team", "value": "x"})), "n0 n1 n2 n3"),
            ("another value", tolerating(json!({"key": "team", "value": "y"})), "n0 n2 n3"),
            ("another effect", tolerating(json!({"operator": "Exists", "effect": "NoExecute"})), "n0 n2 n3"),
            ("everything", tolerating(json!({"operator": "Exists"})), "n0 n1 n2 n3"),
            ("the default toleration is for NoExecute only", not_ready(), "n0 n2 n3"),
            ("a passing taint is lifted", not_ready().best_case(), "n0 n1 n2 n3"),
            ("a lasting one is not", Case::of(json!({})).tainted("n1", "NoSchedule").best_case(), "n0 n2 n3"),
        ]);
    }
}
