//! The VerticalPodAutoscaler's webhook: `pkg/admission-controller/resource/pod/recommendation` in its source.

use super::limit_ranger;
use crate::cluster::fields::additions::Resize;
use crate::cluster::records::autoscalers::vertical::VerticalAutoscaler;
use crate::cluster::records::pod_shape::container_resources;
use crate::cluster::{Additions, Cluster, LARGEST, PodSpec, Requirements, Text, WorkloadId};

fn autoscaler_of<'c>(
    cluster: &'c Cluster,
    namespace: &str,
    id: &WorkloadId,
) -> Option<(&'c Text, &'c VerticalAutoscaler)> {
    let all = cluster.vertical_autoscalers.within(namespace);
    let aimed = all.filter(|(_, it)| it.target.name == id.name && it.target.of_any_kind().as_ref() == Some(id));
    aimed.min_by_key(|(_, autoscaler)| &autoscaler.created)
}

/// Puts the target of the workload's autoscaler in the place of what was learned of the same resources.
pub fn add_target(cluster: &Cluster, namespace: &str, id: &WorkloadId, spec: &PodSpec, additions: &mut Additions) {
    let Some((name, autoscaler)) = autoscaler_of(cluster, namespace, id) else { return };
    let mut defaulted = container_resources(spec);
    limit_ranger::fill_in_defaults(cluster, namespace, &mut defaulted);
    let containers = spec.all_containers().zip(defaulted).skip(spec.init_containers.len());
    for ((_, container), (_, Requirements { requests, limits })) in containers {
        let Some(recommended) = autoscaler.containers.iter().find(|it| it.container == container.name) else {
            continue;
        };
        for (resource, &target) in recommended.requests.iter() {
            additions.resizes.retain(|learned| learned.container != container.name || learned.resource != *resource);
            let (written, limit) = (requests.get(resource).copied(), limits.get(resource).copied());
            let in_proportion = |amount: i64, to: i64, of: i64| {
                (i128::from(amount) * i128::from(to) / i128::from(of.max(1))).min(LARGEST.into()) as i64
            };
            let (least, most) = limit_ranger::container_bounds(cluster, namespace, resource);
            // The limit must stay within a LimitRange too.
            let (request, new_limit) = match (written.filter(|&it| it > 0), limit) {
                (_, Some(limit)) if recommended.keeps_limits => (target.max(least).min(limit), Some(limit)),
                (Some(written), Some(limit)) => {
                    let request = target.max(least).min(in_proportion(most, written, limit));
                    (request, Some(in_proportion(request, limit, written)))
                }
                _ => (target.max(least).min(most), limit.map(|limit| limit.max(target.min(most)))),
            };
            for (is_limit, written, got) in [(false, written, Some(request)), (true, limit, new_limit)] {
                if written != got {
                    let (container, resource) = (container.name.clone(), resource.clone());
                    additions.resizes.push(Resize { container, resource, is_limit, written, got });
                    additions.vertical_autoscaler = Some(name.clone());
                }
            }
        }
    }
}
