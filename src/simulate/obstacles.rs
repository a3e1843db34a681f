//! What a drain meets on a node besides budgets and a lack of room. It mirrors kubectl's `pkg/drain`.

use foldhash::HashMap;

use crate::cluster::{Cluster, Group, Lingering, Member, NODE_POOL_KEY, NodeId, PodState, Text, WorkloadKind};
use crate::rollout::Verdict;
use crate::scheduler::filters::node_unschedulable::cordon_taint;

/// Worst first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    DeadNode,
    /// With the finalizer that keeps it, if one does.
    Overdue(Option<Text>),
    /// These two hold up only Karpenter, which replaces the nodes of its pools.
    UndisruptableNode,
    UndisruptablePod,
    Finalizer(Text),
    Ownerless,
    ToleratesTheCordon,
    EmptyDir,
    Daemon,
}

impl Obstacle {
    /// The best that a drain can then be.
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::DeadNode | Self::Overdue(_) | Self::UndisruptableNode | Self::UndisruptablePod => Verdict::Stalls,
            Self::Finalizer(_) | Self::Ownerless | Self::ToleratesTheCordon => Verdict::MayStall,
            Self::EmptyDir | Self::Daemon => Verdict::Completes,
        }
    }

    /// Without it `kubectl drain` refuses, or never returns.
    pub fn kubectl_flag(&self) -> Option<&'static str> {
        match self {
            Self::DeadNode | Self::Overdue(_) => Some("--skip-wait-for-delete-timeout=60"),
            Self::Ownerless => Some("--force"),
            Self::EmptyDir => Some("--delete-emptydir-data"),
            Self::Daemon => Some("--ignore-daemonsets"),
            Self::UndisruptableNode | Self::UndisruptablePod | Self::Finalizer(_) | Self::ToleratesTheCordon => None,
        }
    }

    pub fn is_karpenters(&self) -> bool {
        matches!(self, Self::UndisruptableNode | Self::UndisruptablePod)
    }

    fn of_a_pod(group: &Group, pod: &Member, is_on_a_dead_node: bool) -> Vec<Self> {
        if group.owner.is_tied_to_its_node() {
            return Vec::from_iter(group.owner.is_a(WorkloadKind::DaemonSet).then_some(Self::Daemon));
        }
        let (spec, is_active) = (group.made_from.spec(), pod.state != PodState::Terminating);
        let has_an_owner = !group.owner.name.is_empty();
        let tolerates_the_cordon = spec.tolerations.iter().any(|it| it.tolerates(&cordon_taint()));
        let all = [
            (Self::DeadNode, is_on_a_dead_node),
            (Self::Ownerless, is_active && !has_an_owner),
            (Self::ToleratesTheCordon, is_active && has_an_owner && tolerates_the_cordon),
            (Self::EmptyDir, is_active && spec.volumes.has_empty_dir),
        ];
        all.into_iter().filter_map(|(obstacle, applies)| applies.then_some(obstacle)).collect()
    }

    /// A drain waits neither for a pod without a node, nor for a daemon.
    fn of_a_lingering_pod(cluster: &Cluster, pod @ Lingering { node, finalizer, .. }: &Lingering) -> Option<Self> {
        if node.is_empty() || pod.owner.is_tied_to_its_node() {
            return None;
        }
        if pod.is_overdue_at(cluster.present) {
            let is_dead = cluster.nodes.named(node).is_some_and(|node| node.dead);
            return Some(if is_dead && finalizer.is_none() {
                Self::DeadNode
            } else {
                Self::Overdue(finalizer.clone())
            });
        }
        finalizer.clone().map(Self::Finalizer)
    }
}

/// Whether the node is Karpenter's, and its pool sets no end to the wait for a pod that may not be disrupted.
fn waits_for_pods(cluster: &Cluster, node: NodeId) -> bool {
    let pool = cluster.nodes.get(node).and_then(|node| node.labels.get(NODE_POOL_KEY));
    pool.is_some_and(|name| cluster.node_pools.named(name).is_none_or(|pool| !pool.bounds_drains))
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Met {
    pub obstacle: Obstacle,
    pub node: Text,
    /// As namespace/name. Empty where the node itself is the obstacle.
    pub pod: String,
}

/// Those of every node.
pub struct Obstacles(HashMap<Text, Vec<Met>>);

impl Obstacles {
    pub fn of(cluster: &Cluster) -> Self {
        let mut by_node = HashMap::<Text, Vec<Met>>::default();
        let mut add = |obstacle, node: &Text, namespace: &Text, name: &Text| {
            let met = Met { obstacle, node: node.clone(), pod: format!("{namespace}/{name}") };
            by_node.entry(node.clone()).or_default().push(met);
        };
        for group in cluster.pods.groups() {
            for (node, pod) in group.members.iter().filter_map(|pod| Some((pod.node()?, pod))) {
                let mut obstacles = Obstacle::of_a_pod(group, pod, cluster.nodes.is_dead(node));
                if group.shape.is_undisruptable && pod.active_node().is_some() && waits_for_pods(cluster, node) {
                    obstacles.push(Obstacle::UndisruptablePod);
                }
                for obstacle in obstacles {
                    add(obstacle, cluster.nodes.name(node), &group.namespace, &cluster.pods.name_of(group, pod));
                }
            }
        }
        for (namespace, name, pod) in cluster.lingering.entries() {
            Obstacle::of_a_lingering_pod(cluster, pod).into_iter().for_each(|it| add(it, &pod.node, namespace, name));
        }
        for (id, _) in cluster.nodes.iter().filter(|(_, it)| it.is_undisruptable && it.labels.contains(NODE_POOL_KEY)) {
            let node = cluster.nodes.name(id).clone();
            let met = Met { obstacle: Obstacle::UndisruptableNode, node: node.clone(), pod: String::new() };
            by_node.entry(node).or_default().push(met);
        }
        Self(by_node)
    }

    /// Worst first.
    pub fn on(&self, nodes: &[Text]) -> Vec<Met> {
        let mut met: Vec<_> = nodes.iter().filter_map(|node| self.0.get(node)).flatten().cloned().collect();
        met.sort();
        met.dedup();
        met
    }
}
