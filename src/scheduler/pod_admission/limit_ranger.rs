//! LimitRanger: `plugin/pkg/admission/limitranger`.

use super::rejection::{BrokenBound, Rejection};
use crate::cluster::records::limits::Limit;
use crate::cluster::records::pod_shape::whole_pod;
use crate::cluster::{Cluster, LARGEST, PodSpec, Requirements, Role, Text};

fn limits<'a>(cluster: &'a Cluster, namespace: &str) -> impl Iterator<Item = (&'a Text, &'a Limit)> + use<'a> {
    cluster.limit_ranges.within(namespace).flat_map(|(name, range)| range.limits.iter().map(move |limit| (name, limit)))
}

pub fn fill_in_defaults(cluster: &Cluster, namespace: &str, containers: &mut [(Role, Requirements)]) {
    for (_, limit) in limits(cluster, namespace).filter(|(_, limit)| limit.applies_to == "Container") {
        let default = limit.default.or(&limit.max);
        for (_, container) in containers.iter_mut() {
            container.requests = container.requests.or(&limit.default_request).or(&default).or(&limit.min);
            container.limits = container.limits.or(&default);
        }
    }
}

/// The least and the most that a container may have of a resource.
pub fn container_bounds(cluster: &Cluster, namespace: &str, resource: &str) -> (i64, i64) {
    let bounds = limits(cluster, namespace).map(|(_, limit)| limit).filter(|limit| limit.applies_to == "Container");
    bounds.fold((0, LARGEST), |(least, most), limit| {
        (least.max(limit.min.amount(resource)), most.min(limit.max.get(resource).copied().unwrap_or(LARGEST)))
    })
}

pub fn check(
    cluster: &Cluster,
    namespace: &str,
    spec: &PodSpec,
    containers: &[(Role, Requirements)],
) -> Result<(), Rejection> {
    for (range, limit) in limits(cluster, namespace) {
        let broken = match limit.applies_to.as_str() {
            "Container" => containers.iter().find_map(|(_, container)| broken_bound(limit, container)),
            "Pod" => broken_bound(limit, &whole_pod(spec, containers)),
            _ => None,
        };
        if let Some((resource, bound)) = broken {
            let of_the_pod = limit.applies_to == "Pod";
            return Err(Rejection::OutsideLimitRange { range: range.clone(), of_the_pod, resource, bound });
        }
    }
    Ok(())
}

fn broken_bound(bounds: &Limit, Requirements { requests, limits }: &Requirements) -> Option<(Text, BrokenBound)> {
    for (name, &limit) in limits.iter() {
        if bounds.applies_to == "Container" && requests.amount(name) > limit {
            return Some((name.clone(), BrokenBound::Limit(limit)));
        }
    }
    for (name, &least) in bounds.min.iter() {
        if requests.get(name).is_none_or(|&request| request < least)
            || limits.get(name).is_some_and(|&limit| limit < least)
        {
            return Some((name.clone(), BrokenBound::Min(least)));
        }
    }
    for (name, &most) in bounds.max.iter() {
        if limits.get(name).is_none_or(|&limit| limit > most) || requests.amount(name) > most {
            return Some((name.clone(), BrokenBound::Max(most)));
        }
    }
    for (name, ratio) in bounds.max_limit_request_ratio.iter() {
        let request = i128::from(requests.amount(name));
        let limit = i128::from(limits.amount(name));
        if request == 0 || limit == 0 || limit * 1000 > request * i128::from(ratio.millis()) {
            return Some((name.clone(), BrokenBound::Ratio));
        }
    }
    None
}
