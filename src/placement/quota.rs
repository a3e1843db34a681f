//! ResourceQuota. A pod that would exceed one is never created.

use smallvec::SmallVec;

use super::admission::Rejection;
use super::scene::{KindId, PodKind, Setting};
use crate::cluster::Cluster;
use crate::cluster::labels::{Operator, Requirement, Text};
use crate::cluster::limits::Quota;
use crate::cluster::pod::PodState;
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pod_spec::PodSpec;
use crate::cluster::pods::Group;
use crate::cluster::resources::{Requirements, Role};

/// One line of one quota.
#[derive(Clone, Debug)]
pub struct QuotaLimit {
    pub quota: Text,
    pub resource: Text,
    pub hard: i64,
    /// What other workloads leave.
    pub room: i64,
    cost: SmallVec<[i64; 4]>,
}

impl QuotaLimit {
    pub fn cost(&self, kind: KindId) -> i64 {
        self.cost[kind as usize]
    }

    /// Whether one more pod of `kind` may be created beside these, given by kind and number.
    pub fn admits(&self, kind: KindId, existing: impl Iterator<Item = (KindId, u32)>) -> bool {
        let used =
            existing.fold(0_i64, |sum, (kind, count)| sum.saturating_add(self.cost(kind).saturating_mul(count.into())));
        self.cost(kind) == 0 || used.saturating_add(self.cost(kind)) <= self.room
    }
}

pub fn limits(setting: &Setting, kinds: &[PodKind]) -> Vec<QuotaLimit> {
    let mut limits = Vec::new();
    for (name, quota) in setting.cluster.quotas.within(setting.namespace) {
        let groups = setting.charged(setting.cluster.pods.in_namespace(setting.namespace));
        let (own, others): (Vec<_>, Vec<_>) =
            groups.filter(|it| covers(quota, &it.shape)).partition(|it| setting.owns(it));
        for (resource, &hard) in quota.spec.hard.iter() {
            let cost_of = |kind: &PodKind| if covers(quota, &kind.shape) { charge(resource, &kind.shape) } else { 0 };
            let cost: SmallVec<_> = kinds.iter().map(cost_of).collect();
            if cost.iter().all(|&cost| cost == 0) {
                continue;
            }
            // Usage comes from the pods, since the quota's status lags. Only it knows of finished pods, though.
            let mut used = usage(resource, &others);
            if resource == "count/pods" {
                used = used.max(quota.status.used.amount(resource) - usage(resource, &own));
            }
            limits.push(QuotaLimit { quota: name.clone(), resource: resource.clone(), hard, room: hard - used, cost });
        }
    }
    limits
}

fn usage(resource: &str, groups: &[&Group]) -> i64 {
    let lasting = |group: &Group| group.members.iter().filter(|pod| pod.state != PodState::Terminating).count() as i64;
    let total = groups
        .iter()
        .fold(0_i64, |sum, it| sum.saturating_add(charge(resource, &it.shape).saturating_mul(lasting(it))));
    total.min(i64::MAX / 2)
}

fn charge(resource: &str, pod: &PodShape) -> i64 {
    match resource.split_once('.') {
        _ if matches!(resource, "pods" | "count/pods") => 1,
        Some(("requests", name)) => pod.requests.amount(name),
        Some(("limits", name)) if !name.contains('/') => pod.limits.amount(name),
        Some(_) => 0,
        None => pod.requests.amount(resource),
    }
    .max(0)
}

fn covers(quota: &Quota, pod: &PodShape) -> bool {
    let in_scope = |scope: &Requirement| match scope.key.as_str() {
        "Terminating" => pod.has_deadline,
        "NotTerminating" => !pod.has_deadline,
        "BestEffort" => pod.best_effort,
        "NotBestEffort" => !pod.best_effort,
        "CrossNamespacePodAffinity" => pod.crosses_namespaces,
        "PriorityClass" => scope.admits(Some(&pod.priority_class).filter(|name| !name.is_empty())),
        _ => false,
    };
    let plain = |scope: &Text| Requirement { key: scope.clone(), operator: Operator::Exists, values: Box::default() };
    quota.spec.scopes.iter().all(|scope| in_scope(&plain(scope)))
        && quota.spec.scope_selector.match_expressions.iter().all(|scope| in_scope(&scope.0))
}

/// Where a quota tracks CPU or memory, every container must state it.
pub fn check_stated(
    cluster: &Cluster,
    namespace: &str,
    pod: &PodShape,
    spec: &PodSpec,
    containers: &[(Role, Requirements)],
) -> Result<(), Rejection> {
    if spec.resources.as_ref().is_some_and(|it| !it.requests.is_empty() || !it.limits.is_empty()) {
        return Ok(());
    }
    for (name, quota) in cluster.quotas.within(namespace).filter(|(_, quota)| covers(quota, pod)) {
        for (tracked, _) in quota.spec.hard.iter() {
            let (side, resource) = tracked.split_once('.').unwrap_or(("requests", tracked));
            let states =
                |it: &Requirements| if side == "limits" { &it.limits } else { &it.requests }.contains(resource);
            if matches!(resource, "cpu" | "memory") && !containers.iter().all(|(_, container)| states(container)) {
                return Err(Rejection(format!("every container must state {side}.{resource} (ResourceQuota {name})")));
            }
        }
    }
    Ok(())
}
