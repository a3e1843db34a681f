//! Which nodes are in a Cluster Autoscaler group. Its status names groups as the cloud does, and names no labels.

use crate::cluster::{Labels, Node, NodeGroup, NodeSet, Nodes};

pub const GKE_POOL_KEY: &str = "cloud.google.com/gke-nodepool";
const EKS_KEY: &str = "eks.amazonaws.com/nodegroup";
const EKSCTL_KEY: &str = "alpha.eksctl.io/nodegroup-name";
const KOPS_GROUP_KEY: &str = "kops.k8s.io/instancegroup";

/// Labels that tell a node's group on the large clouds and in common installers.
pub const GROUP_KEYS: [&str; 7] = [
    EKS_KEY,
    EKSCTL_KEY,
    KOPS_GROUP_KEY,
    GKE_POOL_KEY,
    "kubernetes.azure.com/agentpool",
    "hcloud/node-group",
    "cluster.x-k8s.io/deployment-name",
];

pub fn members(nodes: &Nodes, group: &NodeGroup) -> NodeSet {
    let name = group.name.rsplit('/').next().unwrap_or_default();
    let those = |is_in: &dyn Fn(&str, &Node) -> bool| -> NodeSet {
        let is_member = |id, node| is_labelled_for(node, name) || is_in(nodes.name(id), node);
        nodes.iter().filter(|&(id, node)| is_member(id, node)).map(|(id, _)| id as usize).collect()
    };
    if !["MachineDeployment/", "MachineSet/", "MachinePool/"].iter().any(|kind| group.name.starts_with(kind)) {
        return those(&|node_name, _| is_named_after(node_name, name));
    }
    // The nodes of `md-large` look like those of `md`. If more match than the group has, only generated suffixes count.
    let all = those(&|node_name, node| is_machine_of(node_name, node, name, |id| id.len() >= 5));
    if all.count_ones(..) <= group.size as usize {
        all
    } else {
        those(&|node_name, node| is_machine_of(node_name, node, name, is_generated))
    }
}

/// As on GCE and in Azure's scale sets.
fn is_named_after(node_name: &str, group: &str) -> bool {
    let stem = group.strip_suffix("-grp").unwrap_or(group);
    let is_an_id = |rest: &str| stem.ends_with("vmss") || rest.strip_prefix('-').is_some_and(|id| !id.contains('-'));
    node_name.strip_prefix(stem).is_some_and(is_an_id)
}

/// The NAME in `eks-NAME-UUID`, whether or not eksctl made it.
fn managed_by_eks(group: &str) -> Option<&str> {
    group.strip_prefix("eks-")?.rsplitn(6, '-').nth(5)
}

/// What comes before the ID in `eksctl-CLUSTER-nodegroup-NAME-NodeGroup-ID`.
fn eksctl_stack(group: &str) -> Option<&str> {
    Some(group.strip_prefix("eksctl-")?.rsplit_once("-NodeGroup-")?.0)
}

/// The labels that a group's name gives away, although it may have no node.
pub fn labels_by_name(group: &str) -> Labels {
    let of_stack = || eksctl_stack(group)?.rsplit_once("-nodegroup-").map(|(_, name)| (EKSCTL_KEY, name));
    let managed = managed_by_eks(group).into_iter().flat_map(|name| [(EKS_KEY, name), (EKSCTL_KEY, name)]);
    managed.chain(of_stack()).map(|(key, name)| (key.into(), name.into())).collect()
}

fn is_labelled_for(node: &Node, group: &str) -> bool {
    let is_an_eksctl_stack = |pool: &str| {
        eksctl_stack(group).and_then(|stack| stack.strip_suffix(pool)).is_some_and(|rest| rest.ends_with("-nodegroup-"))
    };
    // `NAME.CLUSTER`.
    let is_of_kops = |pool: &str| group.strip_prefix(pool).is_some_and(|rest| rest.starts_with('.'));
    GROUP_KEYS.iter().filter_map(|&key| Some((key, node.labels.get(key)?))).any(|(key, pool)| {
        pool == group
            || managed_by_eks(group) == Some(pool)
            || is_an_eksctl_stack(pool)
            || (key == KOPS_GROUP_KEY && is_of_kops(pool))
    })
}

/// Cluster API adds an id to a MachineDeployment's name for its MachineSet, and another for each machine.
fn is_machine_of(node_name: &str, node: &Node, group: &str, is_an_id: fn(&str) -> bool) -> bool {
    let (name, most_ids) = node.machine_owner.as_ref().map_or((node_name, 2), |owner| (owner.as_str(), 1));
    let ids = name.strip_prefix(group).and_then(|rest| rest.strip_prefix('-'));
    name == group || ids.is_some_and(|ids| ids.split('-').count() <= most_ids && ids.split('-').all(is_an_id))
}

/// Kubernetes leaves vowels out of the names that it generates.
fn is_generated(id: &str) -> bool {
    id.len() >= 5 && !id.contains(['a', 'e', 'i', 'o', 'u'])
}
