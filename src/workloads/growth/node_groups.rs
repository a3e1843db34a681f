//! Cluster Autoscaler, which copies the nodes that a group has.

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::cluster::autoscalers::NodeGroup;
use crate::cluster::labels::{Labels, Operator, Text};
use crate::cluster::meta::{HOST_KEY, ZONE_KEY};
use crate::cluster::nodes::{Node, Nodes};
use crate::cluster::topology::{NodeId, NodeSet, ids};
use crate::placement::filters::taint_toleration;
use crate::placement::pod_admission::AdmittedPod;
use crate::placement::usable::selected_nodes;

pub const GKE_POOL_KEY: &str = "cloud.google.com/gke-nodepool";

/// Labels that tell a node's group on the large clouds and in common installers.
pub const GROUP_KEYS: [&str; 6] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
    GKE_POOL_KEY,
    "kubernetes.azure.com/agentpool",
    "hcloud/node-group",
];

/// Whether the pod asks for groups by name, so that no pool that is made for it can take it.
pub fn is_pinned_to_groups(pod: &AdmittedPod) -> bool {
    let names_a_group = |key: &Text| GROUP_KEYS.contains(&key.as_str());
    let by_affinity = pod.spec.required_nodes().is_some_and(|required| {
        required.node_selector_terms.iter().all(|term| {
            term.match_expressions.iter().any(|demand| demand.operator == Operator::In && names_a_group(&demand.key))
        })
    });
    by_affinity || pod.node_selector.iter().any(|(key, _)| names_a_group(key))
}

/// The status names groups as the cloud does, so the name is looked for in the node's own and in its labels.
pub fn is_in(nodes: &Nodes, id: NodeId, group: &NodeGroup) -> bool {
    let name = group.name.rsplit('/').next().unwrap_or_default();
    let stem = name.strip_suffix("-grp").unwrap_or(name);
    let is_followed_by_an_id =
        |rest: &str| stem.ends_with("vmss") || rest.strip_prefix('-').is_some_and(|suffix| !suffix.contains('-'));
    let is_eks_group = |pool: &str| {
        let rest = name.strip_prefix("eks-").and_then(|rest| rest.strip_prefix(pool)?.strip_prefix('-'));
        rest.is_some_and(|uuid| uuid.matches('-').count() == 4)
    };
    let mut pools = GROUP_KEYS.iter().filter_map(|key| nodes.get(id)?.labels.get(key));
    nodes.name(id).strip_prefix(stem).is_some_and(is_followed_by_an_id)
        || pools.any(|pool| pool == name || is_eks_group(pool))
}

/// A fresh copy of each sort of node among `members` that the pod could use.
pub fn copies(cluster: &Cluster, nodes: &Nodes, pod: &AdmittedPod, members: &NodeSet) -> Vec<Node> {
    let terms =
        pod.spec.required_affinity().iter().chain(pod.spec.required_anti_affinity()).map(|rule| &rule.topology_key);
    let keys: Vec<_> =
        terms.chain(pod.spec.hard_spread().map(|spread| &spread.topology_key)).filter(|key| *key != HOST_KEY).collect();
    let lasting = |node: &Node| {
        node.taints.iter().filter(|taint| !taint_toleration::is_passing(cluster, taint)).cloned().collect::<Box<[_]>>()
    };
    let size = |node: &Node| (node.allocatable.amount("cpu"), node.allocatable.amount("memory"));
    let mut sorts = BTreeMap::new();
    for id in ids(&(&selected_nodes(nodes, pod) & members)) {
        let Some(node) =
            nodes.get(id).filter(|node| lasting(node).iter().all(|taint| taint_toleration::tolerates(pod, taint)))
        else {
            continue;
        };
        let provides = pod.shape.requests.iter().all(|(name, &amount)| node.allocatable.amount(name) >= amount);
        let place: Vec<_> = keys.iter().map(|key| node.labels.get(key)).chain([node.labels.get(ZONE_KEY)]).collect();
        if provides && sorts.get(&place).is_none_or(|&(_, held)| size(held) < size(node)) {
            sorts.insert(place, (id, node));
        }
    }
    let copy = |(id, node): (NodeId, &Node)| {
        let labels = node.labels.entries().filter(|(key, value)| key != HOST_KEY && value != nodes.name(id)).collect();
        Node { labels, taints: lasting(node), allocatable: node.allocatable.clone(), ..Node::default() }
    };
    sorts.into_values().map(copy).filter(|node| is_selected(pod, &node.labels)).collect()
}

pub fn is_selected(pod: &AdmittedPod, labels: &Labels) -> bool {
    let mut alone = Nodes::default();
    alone.put(&"<new>".into(), Node { labels: labels.with(HOST_KEY, "<new>".into()), ..Node::default() });
    !selected_nodes(&alone, pod).is_clear()
}
