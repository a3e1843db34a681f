//! The nodes that an autoscaler could add for a workload's pods.

mod node_groups;
mod node_pools;

use node_groups::{GKE_POOL_KEY, copies, is_in, is_pinned_to_groups};
use node_pools::{auto_provisioned_pool, is_auto_provisioned, labellings};

use crate::cluster::Cluster;
use crate::cluster::autoscalers::{AutoscalerStatus, NODE_POOL_KEY, NodePool};
use crate::cluster::labels::Text;
use crate::cluster::meta::HOST_KEY;
use crate::cluster::nodes::{Node, Nodes};
use crate::cluster::quantity::LARGEST;
use crate::cluster::topology::{NodeSet, ids};
use crate::placement::pod_admission::AdmittedPod;
use crate::placement::usable::usable_nodes;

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

/// No more nodes than this are imagined for one pool.
const MOST_NEW_NODES: usize = 1024;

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
    /// `most_pods` is how many the workload runs at its peak. A status counts only in the `trusted` namespaces.
    pub fn new(
        cluster: &Cluster,
        nodes: &Nodes,
        elastic: Elastic,
        trusted: &[Text],
        pod: &AdmittedPod,
        most_pods: usize,
    ) -> Self {
        let mut growth = Self::default();
        match elastic {
            Elastic::No => {}
            Elastic::Yes => growth.add(nodes, &copies(cluster, nodes, pod, nodes.all()), usize::MAX, most_pods),
            Elastic::Auto => {
                growth.ask_karpenter(cluster, nodes, pod, most_pods);
                growth.ask_cluster_autoscaler(cluster, nodes, trusted, pod, most_pods);
            }
        }
        growth
    }

    fn ask_karpenter(&mut self, cluster: &Cluster, nodes: &Nodes, pod: &AdmittedPod, most_pods: usize) {
        let launched = nodes.topology(NODE_POOL_KEY);
        for (name, pool) in cluster.node_pools.within("").filter(|(_, pool)| pool.launches_nodes) {
            if !self.add_from_pool(nodes, pool, pod, most_pods) {
                // If the pool's nodes suit the pod all the same, its provider sets a label that we do not know.
                let members = launched.and_then(|pools| pools.with_value(name));
                self.untold |= members.is_some_and(|members| members.meets(&usable_nodes(nodes, pod)));
            }
        }
        let has_unseen_pools = launched.is_some() && cluster.node_pools.values().next().is_none();
        self.untold |= has_unseen_pools && !is_pinned_to_groups(pod);
    }

    fn ask_cluster_autoscaler(
        &mut self,
        cluster: &Cluster,
        nodes: &Nodes,
        trusted: &[Text],
        pod: &AdmittedPod,
        most_pods: usize,
    ) {
        let mut groups = Vec::new();
        for status in statuses(cluster, trusted) {
            self.untold |= status.0.is_none();
            groups.extend(status.0.iter().flatten());
        }
        groups.sort_by_key(|group| &group.name);
        if is_auto_provisioned(nodes, &groups) {
            self.add_from_pool(nodes, &auto_provisioned_pool(pod), pod, most_pods);
        }
        for group in groups.into_iter().filter(|group| group.headroom > 0) {
            let members: NodeSet =
                ids(nodes.all()).filter(|&id| is_in(nodes, id, group)).map(|id| id as usize).collect();
            self.untold |= members.is_clear();
            self.add(nodes, &copies(cluster, nodes, pod, &members), group.headroom as usize, most_pods);
        }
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

    /// Karpenter sizes a node to fit, so only the pool's limits bound it. Returns whether the pool suits the pod.
    fn add_from_pool(&mut self, nodes: &Nodes, pool: &NodePool, pod: &AdmittedPod, most_pods: usize) -> bool {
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
        !sorts.is_empty()
    }
}

/// Whether Karpenter has a pool that the pod can use.
pub fn is_under_karpenter(cluster: &Cluster, pod: &AdmittedPod) -> bool {
    cluster.node_pools.values().any(|pool| !labellings(&cluster.nodes, pool, pod).is_empty())
}

fn statuses<'a>(cluster: &'a Cluster, trusted: &'a [Text]) -> impl Iterator<Item = &'a AutoscalerStatus> {
    trusted.iter().flat_map(|namespace| cluster.autoscaler_statuses.within(namespace)).map(|(_, status)| status)
}

/// On an autoscaled GKE cluster, nothing shows auto-provisioning until it has made its first pool.
pub fn may_auto_provision(cluster: &Cluster, trusted: &[Text], pod: &AdmittedPod) -> bool {
    cluster.nodes.topology(GKE_POOL_KEY).is_some()
        && statuses(cluster, trusted).next().is_some()
        && !is_pinned_to_groups(pod)
}
