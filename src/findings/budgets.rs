//! Disruption budgets that can never allow an eviction, whichever node is drained.

use super::finding::Finding;
use super::wording::running;
use crate::assessment::autoscalers::autoscalers_of;
use crate::cluster::{Cluster, DisruptionBudget, Group, PodState, Text, Workload};
use crate::simulate::eviction::{budgets_over, never_allows};
use crate::simulate::{Block, BudgetStatus};

fn lasting_pods<'c>(groups: impl Iterator<Item = &'c Group>) -> u32 {
    groups.flat_map(|group| &group.members).filter(|pod| pod.state != PodState::Terminating).count() as u32
}

/// At the most replicas that its autoscaler gives it. A drain leaves daemons, and a Job is meant to be waited for.
pub fn over_workload(cluster: &Cluster, workload: &Workload) -> Vec<Finding> {
    if !workload.api().has_scale() || workload.replicas == 0 {
        return Vec::new();
    }
    let namespace = &workload.namespace;
    let mut budgets: Vec<_> = budgets_over(cluster, namespace, &workload.template.labels).collect();
    // Of two that share its pods, the author's own is the one to change.
    budgets.sort_by_key(|(_, budget)| budget.operator.is_some());
    let block = |budget: &DisruptionBudget| {
        if let Some(why) = &budget.sync_failure {
            return Some(Block::ControllerFailed(why.clone()));
        }
        let most = autoscalers_of(cluster, workload)
            .map(|(_, autoscaler)| autoscaler.range().1)
            .max()
            .unwrap_or(workload.replicas);
        let others = cluster
            .pods
            .matching(namespace, budget.selector.as_ref()?)
            .filter(|it| it.owner.workload.as_ref() != Some(&workload.id));
        never_allows(budget, most.saturating_add(lasting_pods(others)))
    };
    let shared = budgets.get(1).map(|&(other, _)| (budgets[0], Block::SharesAPod { with: other.clone() }));
    let blocks = budgets.iter().filter_map(|&(name, budget)| Some(((name, budget), block(budget)?))).chain(shared);
    let finding = |((name, budget), block): ((&Text, _), Block)| {
        let status = BudgetStatus::of(cluster, namespace, name, budget);
        running::never_evictable(&workload.to_string(), name, &status, &block)
    };
    blocks.map(finding).collect()
}

/// For a budget whose controller says that it fails.
pub fn failing(cluster: &Cluster, namespace: &Text, name: &Text, budget: &DisruptionBudget) -> Option<Finding> {
    let block = Block::ControllerFailed(budget.sync_failure.clone()?);
    let status = BudgetStatus::of(cluster, namespace, name, budget);
    Some(running::never_evictable("its pods", &format!("{namespace}/{name}"), &status, &block))
}

/// For a budget that no workload's findings tell of, such as one over an operator's pods.
pub fn over_other_pods(cluster: &Cluster, namespace: &Text, name: &Text, budget: &DisruptionBudget) -> Option<Finding> {
    let groups = || budget.selector.iter().flat_map(|selector| cluster.pods.matching(namespace, selector));
    let is_judged =
        |group: &Group| cluster.owning_workload(namespace, &group.owner).is_some_and(|it| it.api().has_scale());
    let (pods, status) = (lasting_pods(groups()), || BudgetStatus::of(cluster, namespace, name, budget));
    if budget.sync_failure.is_some() {
        return failing(cluster, namespace, name, budget).filter(|_| !groups().any(is_judged));
    }
    let block = match groups().any(|group| group.owner.lacks_scale()) {
        // A drain leaves daemons, and a Job is meant to be waited for. Other pods beside them suffer.
        true => status().failure().filter(|_| groups().any(|group| !group.owner.lacks_scale()))?,
        false if pods == 0 || groups().any(is_judged) => return None,
        false => never_allows(budget, pods.max(budget.expected_pods.unwrap_or(0)))?,
    };
    let status = status();
    // That is how an operator guards a primary, or a node's data, while all is well.
    if pods == 1 && status.lifter(&block).is_some() {
        return None;
    }
    Some(running::never_evictable("its pods", &format!("{namespace}/{name}"), &status, &block))
}
