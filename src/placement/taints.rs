//! Taints and cordons.

use super::admission::Blueprint;
use crate::cluster::Cluster;
use crate::cluster::nodes::{Node, Nodes};
use crate::cluster::pod_spec::{Effect, Taint};
use crate::cluster::topology::{NodeId, NodeSet};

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

fn cordon_taint() -> Taint {
    Taint { key: "node.kubernetes.io/unschedulable".into(), effect: Effect::NoSchedule, ..Taint::default() }
}

/// As `kubectl cordon` and the node controller do between them.
pub fn set_cordon(nodes: &mut Nodes, id: NodeId, cordoned: bool) {
    if let Some(node) = nodes.get(id).cloned() {
        let others = node.taints.iter().filter(|taint| **taint != cordon_taint()).cloned();
        let taints = others.chain(cordoned.then(cordon_taint)).collect();
        nodes.put(&nodes.name(id).clone(), Node { cordoned, taints, ..node });
    }
}

pub fn is_passing(cluster: &Cluster, taint: &Taint) -> bool {
    PASSING_PREFIXES.iter().any(|prefix| taint.key.starts_with(prefix))
        || taint.key.ends_with("not-ready")
        || cluster.node_pools.values().flat_map(|pool| &pool.startup_taints).any(|startup| startup.key == taint.key)
}

pub fn tolerates(pod: &Blueprint, taint: &Taint) -> bool {
    // A pod that names its node meets only the kubelet, which ignores NoSchedule.
    (!pod.spec.node_name.is_empty() && taint.effect == Effect::NoSchedule)
        || pod.tolerations.iter().any(|toleration| toleration.tolerates(taint))
}

pub fn untolerated<'a>(nodes: &'a Nodes, pod: &Blueprint) -> impl Iterator<Item = (&'a Taint, &'a NodeSet)> {
    nodes.taints().filter(|(taint, _)| !tolerates(pod, taint))
}

pub fn tolerates_cordon(pod: &Blueprint) -> bool {
    tolerates(pod, &cordon_taint())
}

/// The nodes that the pod selects and may enter today, whatever runs on them.
pub fn usable(nodes: &Nodes, pod: &Blueprint) -> NodeSet {
    let mut usable = super::node_affinity::selected(nodes, pod);
    untolerated(nodes, pod).for_each(|(_, tainted)| usable.difference_with(tainted));
    usable
}
