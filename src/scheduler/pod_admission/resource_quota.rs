//! What a ResourceQuota charges a pod: `pkg/quota/v1/evaluator/core/pods.go`.

use super::rejection::Rejection;
use crate::cluster::fields::labels::Operator;
use crate::cluster::records::limits::Quota;
use crate::cluster::{Cluster, PodShape, PodSpec, Requirement, Requirements, Role, Text};

pub fn charge(resource: &str, pod: &PodShape) -> i64 {
    match resource.split_once('.') {
        _ if matches!(resource, "pods" | "count/pods") => 1,
        Some(("requests", name)) => pod.requests.amount(name),
        Some(("limits", name)) if !name.contains('/') => pod.limits.amount(name),
        Some(_) => 0,
        None => pod.requests.amount(resource),
    }
    .max(0)
}

pub fn covers(quota: &Quota, pod: &PodShape) -> bool {
    let in_scope = |scope: &Requirement| match scope.key.as_str() {
        "Terminating" => pod.has_deadline,
        "NotTerminating" => !pod.has_deadline,
        "BestEffort" => pod.best_effort,
        "NotBestEffort" => !pod.best_effort,
        "CrossNamespacePodAffinity" => pod.crosses_namespaces,
        "PriorityClass" => scope.admits(Some(&*pod.priority_class).filter(|name| !name.is_empty())),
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
    if spec.resources.as_ref().is_some_and(|own| !own.requests.is_empty() || !own.limits.is_empty()) {
        return Ok(());
    }
    for (name, quota) in cluster.quotas.within(namespace).filter(|(_, quota)| covers(quota, pod)) {
        for (tracked, _) in quota.spec.hard.iter() {
            let (side, resource) = tracked.split_once('.').unwrap_or(("requests", tracked));
            let states = |stated: &Requirements| {
                if side == "limits" { &stated.limits } else { &stated.requests }.contains(resource)
            };
            if matches!(resource, "cpu" | "memory") && !containers.iter().all(|(_, container)| states(container)) {
                return Err(Rejection::Unstated { quota: name.clone(), tracked: format!("{side}.{resource}").into() });
            }
        }
    }
    Ok(())
}
