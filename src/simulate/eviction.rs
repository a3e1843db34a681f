//! Whether a PodDisruptionBudget refuses an eviction.
//!
//! It mirrors `pkg/controller/disruption/disruption.go` and `pkg/registry/core/pod/storage/eviction.go`.

use std::collections::BTreeSet;

use crate::cluster::{Amount, Cluster, DisruptionBudget, Group, Labels, Nodes, PodState, Quote, Text, WorkloadKind};

/// Why a budget would refuse an eviction for ever.
#[derive(Clone)]
pub enum Block {
    ControllerFailed(Quote),
    NoThreshold,
    /// It selects a pod of this owner, and needs a replica count that the owner does not have.
    UnscalableOwner(Text),
    NoOwner,
    SharesAPod {
        with: Text,
    },
    HoldsUnready {
        pod: Text,
    },
    AllowsNone,
    /// It allowed so many disruptions at first, and the pods that took them never became ready again.
    UsedUp {
        allowed: u32,
    },
    /// Even with every pod healthy.
    WantsAll {
        written: String,
        pods: u32,
    },
}

/// A budget's status, as its controller works it out.
pub struct BudgetStatus {
    pub namespace: Text,
    pub name: Text,
    pub operator: Option<Text>,
    is_liftable: bool,
    healthy: u32,
    desired_healthy: u32,
    /// Why it allows nothing, however many pods are healthy.
    fault: Option<Block>,
}

impl BudgetStatus {
    pub fn of(cluster: &Cluster, namespace: &Text, name: &Text, budget: &DisruptionBudget) -> Self {
        Self::on(cluster, &cluster.nodes, namespace, name, budget)
    }

    /// With the pods as they have moved on these nodes.
    pub fn on(cluster: &Cluster, nodes: &Nodes, namespace: &Text, name: &Text, budget: &DisruptionBudget) -> Self {
        let groups = budget.selector.iter().flat_map(|selector| cluster.pods.matching(namespace, selector));
        let groups: Vec<_> = groups.map(|group| nodes.moved().current(group)).collect();
        let healthy = groups.iter().flat_map(|group| &group.members).filter(|pod| pod.state == PodState::Ready).count();
        let expected = expected_pods(cluster, namespace, &groups, budget);
        let desired_healthy = desired_healthy(budget, expected);
        let asks_the_controllers = !matches!(budget.min_available, Some(Amount::Count(_)));
        let unscalable = groups.iter().filter(|group| group.owner.lacks_scale()).map(|group| &group.owner.name).min();
        let fault = match (&budget.sync_failure, unscalable) {
            (Some(why), _) => Some(Block::ControllerFailed(why.clone())),
            (None, _) if !asks_the_controllers => None,
            (None, _) if budget.min_available.or(budget.max_unavailable).is_none() => Some(Block::NoThreshold),
            (None, Some(owner)) => Some(Block::UnscalableOwner(owner.clone())),
            (None, None) => (expected == 0).then_some(Block::NoOwner),
        };
        Self {
            namespace: namespace.clone(),
            name: name.clone(),
            operator: budget.operator.clone(),
            is_liftable: is_liftable(cluster, namespace, budget),
            healthy: healthy as u32,
            desired_healthy,
            fault,
        }
    }

    /// Its namespace and name.
    pub fn key(&self) -> (Text, Text) {
        (self.namespace.clone(), self.name.clone())
    }

    /// The operator that may get a drain past this block.
    pub fn lifter(&self, block: &Block) -> Option<&Text> {
        if self.is_liftable && !matches!(block, Block::SharesAPod { .. }) { self.operator.as_ref() } else { None }
    }

    /// Why its controller fails, or will.
    pub fn failure(&self) -> Option<Block> {
        self.fault.clone().filter(|fault| matches!(fault, Block::ControllerFailed(_) | Block::UnscalableOwner(_)))
    }

    pub fn disruptions_allowed(&self) -> u32 {
        if self.fault.is_some() { 0 } else { self.healthy.saturating_sub(self.desired_healthy) }
    }

    /// Whether it would have too few healthy pods without one of those that are ready.
    pub fn has_none_to_spare(&self) -> bool {
        self.healthy <= self.desired_healthy
    }

    /// Why it refuses to evict this pod now, as if it were the pod's only budget.
    fn refuses(&self, budget: &DisruptionBudget, pod: &Text, state: PodState) -> Option<Block> {
        let is_ready = state == PodState::Ready;
        let is_met = self.fault.is_none() && self.healthy >= self.desired_healthy && self.desired_healthy > 0;
        if self.disruptions_allowed() > 0 || (!is_ready && (budget.always_evicts_unready || is_met)) {
            return None;
        }
        let otherwise = if is_ready { Block::AllowsNone } else { Block::HoldsUnready { pod: pod.clone() } };
        Some(self.fault.clone().unwrap_or(otherwise))
    }
}

/// Those that select a pod with these labels.
pub fn budgets_over<'c>(
    cluster: &'c Cluster,
    namespace: &str,
    labels: &Labels,
) -> impl Iterator<Item = (&'c Text, &'c DisruptionBudget)> {
    let budgets = cluster.disruption_budgets.within(namespace);
    budgets.filter(move |(_, budget)| budget.selector.as_ref().is_some_and(|selector| selector.matches(labels)))
}

/// The budgets that refuse a pod's eviction now, but for the `lifted` ones. None has a say before the pod has started.
pub fn refusals(
    cluster: &Cluster,
    namespace: &Text,
    pod: &Text,
    lifted: &[(Text, Text)],
) -> Vec<(BudgetStatus, Block)> {
    let Some((group, member)) = cluster.pods.named(namespace, pod).filter(|(_, member)| member.has_started()) else {
        return Vec::new();
    };
    let is_lifted = |name: &Text| lifted.iter().any(|lifted| (&lifted.0, &lifted.1) == (namespace, name));
    let budgets = budgets_over(cluster, namespace, &group.shape.labels);
    let budgets: Vec<_> = budgets.filter(|(name, _)| !is_lifted(name)).collect();
    let refusals = budgets.iter().filter_map(|&(name, budget)| {
        let status = BudgetStatus::of(cluster, namespace, name, budget);
        let block = match budgets.iter().find(|(other, _)| *other != name) {
            Some(&(other, _)) => Block::SharesAPod { with: other.clone() },
            None => status.refuses(budget, pod, member.state)?,
        };
        Some((status, block))
    });
    refusals.collect()
}

/// Operators delete a budget, or move its pod's role to another, once a node is cordoned. No object says which do.
/// CloudNativePG is known not to, while it has no standby to take over.
fn is_liftable(cluster: &Cluster, namespace: &str, budget: &DisruptionBudget) -> bool {
    const DATABASE_KEY: &str = "cnpg.io/cluster";
    let (Some(selector), Some(_)) = (&budget.selector, &budget.operator) else { return false };
    if !selector.mentions(DATABASE_KEY) {
        return true;
    }
    let of_the_database = selector.without(|key| key != DATABASE_KEY);
    let instances = cluster.pods.matching(namespace, &of_the_database).filter(|group| !group.owner.lacks_scale());
    let instances = instances.filter(|group| !group.shape.labels.contains("cnpg.io/poolerName"));
    instances.flat_map(|group| &group.members).filter(|pod| pod.state == PodState::Ready).count() > 1
}

fn desired_healthy(budget: &DisruptionBudget, expected: u32) -> u32 {
    match (budget.min_available, budget.max_unavailable) {
        (Some(least), _) => least.rounded_up(expected),
        (None, Some(most)) => expected.saturating_sub(most.rounded_up(expected)),
        (None, None) => 0,
    }
}

/// Why the budget would allow no eviction even if it had so many pods, all healthy.
pub fn never_allows(budget: &DisruptionBudget, pods: u32) -> Option<Block> {
    let written = match (budget.min_available, budget.max_unavailable) {
        (Some(least), _) => format!("minAvailable: {least}"),
        (None, Some(most)) => format!("maxUnavailable: {most}"),
        (None, None) => return Some(Block::NoThreshold),
    };
    (desired_healthy(budget, pods) >= pods).then_some(Block::WantsAll { written, pods })
}

/// The sum of the replicas of the pods' controllers. For one that we do not read, its pods or the status stand in.
fn expected_pods(cluster: &Cluster, namespace: &str, groups: &[&Group], budget: &DisruptionBudget) -> u32 {
    let mut known = BTreeSet::new();
    let mut expected = 0_u32;
    let mut has_unread_controller = false;
    for group in groups.iter().filter(|group| !group.owner.name.is_empty()) {
        let replicas = match scale_of(cluster, namespace, group) {
            Some((controller, replicas)) => u32::from(known.insert(controller)) * replicas,
            None => {
                has_unread_controller = true;
                group.members.len() as u32
            }
        };
        expected = expected.saturating_add(replicas);
    }
    if has_unread_controller { expected.max(budget.expected_pods.unwrap_or(0)) } else { expected }
}

/// The kind and name of what the disruption controller asks for these pods' replicas, and its answer. It looks past a
/// ReplicaSet only to a Deployment, so the sets of an Argo Rollout add up.
fn scale_of<'c>(cluster: &'c Cluster, namespace: &str, group: &'c Group) -> Option<((WorkloadKind, &'c Text), u32)> {
    let id = group.owner.workload.as_ref()?;
    if id.kind == WorkloadKind::Rollout {
        let set = cluster.revisions(namespace, id).iter().find(|set| set.name == group.owner.name)?;
        return Some(((id.kind, &set.name), set.active.as_ref().map_or(0, |active| active.replicas)));
    }
    Some(((id.kind, &id.name), cluster.workload(namespace, id)?.replicas))
}
