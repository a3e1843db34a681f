//! The nodes that an autoscaler could add for a workload's pods.

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::cluster::autoscalers::{NODE_POOL_KEY, NodeGroup, NodePool};
use crate::cluster::labels::{Labels, Operator, Requirement, Text};
use crate::cluster::meta::{HOST_KEY, ZONE_KEY};
use crate::cluster::nodes::{Node, Nodes};
use crate::cluster::quantity::LARGEST;
use crate::cluster::topology::{NodeId, NodeSet, ids};
use crate::placement::admission::Blueprint;
use crate::placement::{node_affinity, taints};

/// Whether the nodes can grow in number.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Elastic {
    /// Ask Karpenter's NodePools and Cluster Autoscaler's status
    #[default]
    Auto,
    /// Any node can be multiplied without limit
    Yes,
    /// The nodes are fixed
    No,
}

/// No more nodes than this are imagined for one pool.
const MOST_NEW_NODES: usize = 1024;

/// Labels that tell a node's group on the large clouds and in common installers.
const GROUP_KEYS: [&str; 6] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "hcloud/node-group",
];

#[derive(Default)]
pub struct Growth {
    /// The cluster's nodes and the new ones. `None` if no pool that the pods can use is known to grow.
    pub nodes: Option<Nodes>,
    /// Something can grow, but what it adds cannot be told.
    pub untold: bool,
    /// More nodes could come than were imagined, so a stall that remains proves nothing.
    pub truncated: bool,
    added: usize,
}

impl Growth {
    /// `most_pods` is how many the workload runs at its peak.
    pub fn new(cluster: &Cluster, nodes: &Nodes, elastic: Elastic, pod: &Blueprint, most_pods: usize) -> Self {
        let mut growth = Self::default();
        match elastic {
            Elastic::No => {}
            Elastic::Yes => growth.add(nodes, &copies(cluster, nodes, pod, nodes.all()), usize::MAX, most_pods),
            Elastic::Auto => {
                for (_, pool) in cluster.node_pools.within("").filter(|(_, pool)| pool.launches_nodes) {
                    growth.add_from_pool(nodes, pool, pod, most_pods);
                }
                // Karpenter's nodes are here, but its pools cannot be read.
                growth.untold = cluster.node_pools.values().next().is_none() && nodes.topology(NODE_POOL_KEY).is_some();
                let mut groups = Vec::new();
                for status in cluster.autoscaler_statuses.values() {
                    growth.untold |= status.0.is_none();
                    groups.extend(status.0.iter().flatten().filter(|group| group.headroom > 0));
                }
                groups.sort_by_key(|group| &group.name);
                for group in groups {
                    let members: NodeSet =
                        ids(nodes.all()).filter(|&id| is_in(nodes, id, group)).map(|id| id as usize).collect();
                    growth.untold |= members.is_clear();
                    growth.add(nodes, &copies(cluster, nodes, pod, &members), group.headroom as usize, most_pods);
                }
            }
        }
        growth
    }

    pub fn is_possible(&self) -> bool {
        self.nodes.is_some() || self.untold
    }

    /// Adds up to `headroom` nodes, taking the sorts in turn.
    fn add(&mut self, nodes: &Nodes, sorts: &[Node], headroom: usize, most_pods: usize) {
        let useful = headroom.min(most_pods.saturating_mul(sorts.len()));
        self.truncated |= useful > MOST_NEW_NODES;
        for sort in sorts.iter().cycle().take(useful.min(MOST_NEW_NODES)) {
            self.added += 1;
            let name = Text::from(format!("<new {}>", self.added));
            let node = Node { labels: sort.labels.with(HOST_KEY, name.clone()), ..sort.clone() };
            self.nodes.get_or_insert_with(|| nodes.clone()).put(&name, node);
        }
    }

    /// Karpenter sizes a node to fit, so only the pool's limits bound it.
    fn add_from_pool(&mut self, nodes: &Nodes, pool: &NodePool, pod: &Blueprint, most_pods: usize) {
        let labellings = labellings(nodes, pool, pod);
        let smallest = |resource: &str| {
            pod.shape.requests.amount(resource).max(match resource {
                "cpu" => 1000,
                "nodes" | "memory" => 1,
                _ => 0,
            })
        };
        let by_limit = pool.headroom.iter().filter_map(|(resource, left)| left.max(&0).checked_div(smallest(resource)));
        let count =
            by_limit.min().map_or(usize::MAX, |count| count as usize).min(most_pods.saturating_mul(labellings.len()));
        let share =
            |name: Text| (name.clone(), pool.headroom.get(&name).map_or(LARGEST, |left| left / count.max(1) as i64));
        let names = pod.shape.requests.entries().map(|(name, _)| name).chain(["pods".into()]);
        let sized = Node { allocatable: names.map(share).collect(), taints: pool.taints.clone(), ..Node::default() };
        let sorts: Vec<_> = labellings.into_iter().map(|labels| Node { labels, ..sized.clone() }).collect();
        self.add(nodes, &sorts, count, most_pods);
    }
}

/// Whether Karpenter has a pool that the pod can use.
pub fn is_under_karpenter(cluster: &Cluster, pod: &Blueprint) -> bool {
    cluster.node_pools.values().any(|pool| !labellings(&cluster.nodes, pool, pod).is_empty())
}

/// The status names groups as the cloud does, so the name is looked for in the node's own and in its labels.
fn is_in(nodes: &Nodes, id: NodeId, group: &NodeGroup) -> bool {
    let name = group.name.rsplit('/').next().unwrap_or_default();
    let stem = name.strip_suffix("-grp").unwrap_or(name);
    let is_followed_by_an_id =
        |rest: &str| stem.ends_with("vmss") || rest.strip_prefix('-').is_some_and(|it| !it.contains('-'));
    let is_eks_group = |pool: &str| {
        let rest = name.strip_prefix("eks-").and_then(|it| it.strip_prefix(pool)?.strip_prefix('-'));
        rest.is_some_and(|uuid| uuid.matches('-').count() == 4)
    };
    let mut pools = GROUP_KEYS.iter().filter_map(|key| nodes.get(id)?.labels.get(key));
    nodes.name(id).strip_prefix(stem).is_some_and(is_followed_by_an_id)
        || pools.any(|pool| pool == name || is_eks_group(pool))
}

/// A fresh copy of each sort of node among `members` that the pod could use.
fn copies(cluster: &Cluster, nodes: &Nodes, pod: &Blueprint, members: &NodeSet) -> Vec<Node> {
    let terms = pod.spec.required_affinity().iter().chain(pod.spec.required_anti_affinity()).map(|it| &it.topology_key);
    let keys: Vec<_> =
        terms.chain(pod.spec.hard_spread().map(|it| &it.topology_key)).filter(|key| *key != HOST_KEY).collect();
    let lasting =
        |node: &Node| node.taints.iter().filter(|it| !taints::is_passing(cluster, it)).cloned().collect::<Box<[_]>>();
    let size = |node: &Node| (node.allocatable.amount("cpu"), node.allocatable.amount("memory"));
    let mut sorts = BTreeMap::new();
    for id in ids(&(&node_affinity::selected(nodes, pod) & members)) {
        let Some(node) = nodes.get(id).filter(|node| lasting(node).iter().all(|it| taints::tolerates(pod, it))) else {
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
        Node { labels, taints: lasting(node), allocatable: node.allocatable.clone(), cordoned: false, dead: false }
    };
    sorts.into_values().map(copy).filter(|node| is_selected(pod, &node.labels)).collect()
}

fn is_selected(pod: &Blueprint, labels: &Labels) -> bool {
    let mut alone = Nodes::default();
    alone.put(&"<new>".into(), Node { labels: labels.with(HOST_KEY, "<new>".into()), ..Node::default() });
    !node_affinity::selected(&alone, pod).is_clear()
}

/// The labels that the pool could give a node for this pod: one set for each domain that its rules tell apart.
fn labellings(nodes: &Nodes, pool: &NodePool, pod: &Blueprint) -> Vec<Labels> {
    if !pool.taints.iter().all(|taint| taints::tolerates(pod, taint)) {
        return Vec::new();
    }
    let selector: Vec<_> =
        pod.node_selector.iter().map(|(key, value)| Requirement::new(key, Operator::In, value)).collect();
    let terms = pod
        .spec
        .required_nodes()
        .map_or(vec![&[][..]], |it| it.node_selector_terms.iter().map(|it| &*it.match_expressions).collect());
    let pod_terms =
        pod.spec.required_affinity().iter().chain(pod.spec.required_anti_affinity()).map(|it| &it.topology_key);
    let zone = Text::new_static(ZONE_KEY);
    let spanned: Vec<_> = pod_terms.chain(pod.spec.hard_spread().map(|it| &it.topology_key)).chain([&zone]).collect();
    let mut all = Vec::new();
    for term in terms.into_iter().take(16) {
        let demands = || selector.iter().chain(term).chain(&pool.requirements);
        let mut keys: Vec<_> = demands().map(|it| &it.key).chain(spanned.iter().copied()).collect();
        keys.sort();
        keys.dedup();
        let mut sets = vec![pool.labels.clone()];
        // The cloud provider fills in well-known labels. Any other must come from the pool.
        let is_offered = |key: &Text| {
            pool.requirements.iter().any(|it| it.key == *key)
                || ["kubernetes.io/", "karpenter.", "k8s.aws/", "eks.amazonaws.com/"].iter().any(|it| key.contains(it))
        };
        for key in keys.into_iter().filter(|key| *key != HOST_KEY && !pool.labels.contains(key) && is_offered(key)) {
            let demands: Vec<_> = demands().filter(|it| it.key == *key).collect();
            let named = demands.iter().flat_map(|demand| suggested_values(demand));
            let seen =
                nodes.topology(key).into_iter().flat_map(|it| it.domains()).map(|(_, domain)| domain.value.clone());
            let admitted = |value: &Text| demands.iter().all(|demand| demand.admits(Some(value)));
            let mut values: Vec<_> = named.chain(seen).filter(admitted).collect();
            values.sort();
            values.dedup();
            if values.is_empty() {
                values.extend(Some(Text::new_static("<any>")).filter(admitted));
            }
            if values.is_empty() && demands.iter().all(|demand| demand.admits(None)) {
                continue;
            }
            values.truncate(if spanned.contains(&key) { 16 } else { 1 });
            sets =
                sets.iter().flat_map(|set| values.iter().map(|value| set.with(key, value.clone()))).take(64).collect();
        }
        all.extend(sets.into_iter().filter(|labels| is_selected(pod, labels)));
    }
    all
}

fn suggested_values(demand: &Requirement) -> Vec<Text> {
    let beside = |by: i64| {
        demand
            .values
            .iter()
            .filter_map(|it| Some(it.parse::<i64>().ok()?.checked_add(by)?.to_string().into()))
            .collect()
    };
    match demand.operator {
        Operator::In | Operator::Gte | Operator::Lte => demand.values.to_vec(),
        Operator::Gt => beside(1),
        Operator::Lt => beside(-1),
        Operator::NotIn | Operator::Exists | Operator::DoesNotExist => Vec::new(),
    }
}
