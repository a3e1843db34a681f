//! The autoscalers that a cluster has.

use super::group_names::GKE_POOL_KEY;
use super::node_labels::{is_pinned_to_groups, label_sets};
use crate::cluster::records::autoscalers::AutoscalerStatus;
use crate::cluster::{Cluster, NODE_POOL_KEY, Text, ZONE_KEY};
use crate::scheduler::AdmittedPod;
use crate::scheduler::usable::usable_nodes;

/// Whether the nodes can grow in number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Elastic {
    /// Ask Karpenter's NodePools and Cluster Autoscaler's status
    #[default]
    Auto,
    /// Any node can be multiplied without limit
    Yes,
    /// The nodes are fixed
    No,
}

/// A status counts only in the `trusted` namespaces.
pub fn statuses<'a>(cluster: &'a Cluster, trusted: &'a [Text]) -> impl Iterator<Item = &'a AutoscalerStatus> {
    trusted.iter().flat_map(|namespace| cluster.autoscaler_statuses.within(namespace)).map(|(_, status)| status)
}

/// Whether the pod can use a node of Karpenter's, or one of its pools.
pub fn is_under_karpenter(cluster: &Cluster, pod: &AdmittedPod) -> bool {
    let nodes = &cluster.nodes;
    nodes.topology(NODE_POOL_KEY).is_some_and(|pools| !pools.carriers().is_disjoint(&usable_nodes(nodes, pod)))
        || cluster.node_pools.values().any(|pool| !label_sets(nodes, pool, pod, &[]).is_empty())
}

/// Karpenter treats a preferred spread as a required one for as long as it can, and consolidates no node against it.
pub fn may_keep_a_node_in_each_zone(cluster: &Cluster, pod: &AdmittedPod) -> bool {
    let nodes = &cluster.nodes;
    let is_in_several_zones = nodes
        .topology(NODE_POOL_KEY)
        .zip(nodes.topology(ZONE_KEY))
        .is_some_and(|(pools, zones)| zones.domains_meeting(&(pools.carriers() & &usable_nodes(nodes, pod))) > 1);
    is_in_several_zones || cluster.node_pools.values().any(|pool| label_sets(nodes, pool, pod, &[]).len() > 1)
}

/// On an autoscaled GKE cluster, nothing shows auto-provisioning until it has made its first pool.
pub fn may_auto_provision(cluster: &Cluster, trusted: &[Text], pod: &AdmittedPod) -> bool {
    cluster.nodes.topology(GKE_POOL_KEY).is_some()
        && statuses(cluster, trusted).next().is_some()
        && !is_pinned_to_groups(pod)
}
