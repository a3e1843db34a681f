//! Which devices cannot be judged by counting.

use super::forecast::Unmodelled;
use crate::cluster::fields::pod_spec::DeviceClaim;
use crate::cluster::records::devices::IMPLICIT_PREFIX;
use crate::cluster::{Cluster, Kind, PodShape, PodSpec, Resource, Staying, Workload};
use crate::scheduler::devices::{Demand, class_serving, demands, overlap};

/// No real pod asks for devices of so many classes.
const MOST_DEMANDS: usize = 32;

pub fn in_pod(cluster: &Cluster, namespace: &str, spec: &PodSpec) -> Option<Unmodelled> {
    if spec.resource_claims.is_empty() && spec.extended_resources().next().is_none() {
        return None;
    }
    if spec.extended_resources().any(|name| may_have_an_unseen_class(cluster, name)) {
        return Some(Unmodelled::UnlistedDevices);
    }
    let requests = spec.extended_resources().map(|name| (name.clone(), 1)).collect();
    let all = demands(
        cluster,
        namespace,
        &PodShape { devices: spec.resource_claims.clone(), requests, ..PodShape::default() },
    );
    if all.is_empty() && spec.resource_claims.is_empty() {
        return None;
    }
    let is_unlisted = |claim: &DeviceClaim| {
        claim.template.as_ref().is_some_and(|name| cluster.device_requests.get(namespace, name).is_none())
            && !cluster.gaps.has_all(Kind::ResourceClaimTemplate)
    };
    let has_the_devices = [Kind::DeviceClass, Kind::ResourceSlice].iter().all(|&kind| cluster.gaps.has_all(kind));
    let has_a_quota = cluster
        .quotas
        .within(namespace)
        .any(|(_, quota)| quota.spec.hard.iter().any(|(name, _)| name.contains(".resource.k8s.io")));
    if !has_the_devices
        || cluster.gaps.is_forbidden(Kind::ResourceClaim)
        || spec.resource_claims.iter().any(is_unlisted)
    {
        Some(Unmodelled::UnlistedDevices)
    } else if spec.resource_claims.iter().any(|claim| claim.template.is_none()) {
        Some(Unmodelled::SharedDeviceClaim)
    } else if has_a_quota {
        Some(Unmodelled::DeviceQuota)
    } else if !spec.resource_claims.iter().all(|claim| is_countable(cluster, namespace, claim) != Some(false))
        || !can_be_counted(cluster, &all)
    {
        Some(Unmodelled::UncountedDevices)
    } else {
        None
    }
}

/// What its running pods give back is told by their templates.
pub fn in_running_pods(cluster: &Cluster, workload: &Workload) -> Option<Unmodelled> {
    let Workload { namespace, id, template, .. } = workload;
    let mut served = template.spec.extended_resources().filter_map(|name| class_serving(cluster, name));
    if template.spec.resource_claims.is_empty() && served.next().is_none() {
        return None;
    }
    let is_told = |pod: &PodShape| {
        pod.devices.iter().all(|claim| is_countable(cluster, namespace, claim) == Some(true))
            && demands(cluster, namespace, pod).iter().all(|demand| demand.devices().is_some())
    };
    let mut running = cluster.pods.of_workload(namespace, id).filter(|group| group.active_nodes().next().is_some());
    running.any(|group| !is_told(&group.shape)).then_some(Unmodelled::UncountedDevices)
}

/// `None` if its template is not known.
fn is_countable(cluster: &Cluster, namespace: &str, claim: &DeviceClaim) -> Option<bool> {
    Some(cluster.device_requests.get(namespace, claim.template.as_ref()?)?.is_countable)
}

/// Two demands that could take the same device must be alike in every way.
fn can_be_counted(cluster: &Cluster, all: &[Demand]) -> bool {
    let compete_unevenly = |first: &Demand, second: &Demand| {
        first.devices().zip(second.devices()).is_some_and(|(ours, theirs)| {
            overlap(ours, theirs) && (ours != theirs || first.resource != second.resource)
        })
    };
    all.len() <= MOST_DEMANDS
        && all.iter().filter(|demand| demand.class.is_some()).all(|demand| {
            demand.devices().is_some_and(|devices| cluster.resource_slices.can_count(devices))
                && !all.iter().any(|other| compete_unevenly(demand, other))
        })
}

/// Without the classes, a pod on a node that does not list the resource is the sign.
fn may_have_an_unseen_class(cluster: &Cluster, name: &str) -> bool {
    let is_used_where_unlisted = || {
        let (nodes, resource) = (&cluster.nodes, Resource::named(name));
        nodes.iter().any(|(id, node)| node.allocatable.amount(name) == 0 && nodes.free(id, &resource, Staying::All) < 0)
    };
    // The implicit name needs the gate `DRAExtendedResource`, which is on from 1.36.
    let is_gate_seen = || {
        cluster.nodes.minor_version() >= 36
            || cluster.device_classes.values().any(|it| !it.extended_resource_name.is_empty())
    };
    match (name.starts_with(IMPLICIT_PREFIX), cluster.gaps.has_all(Kind::DeviceClass)) {
        (true, has_all) => !(has_all && is_gate_seen()),
        (false, has_all) => !has_all && is_used_where_unlisted(),
    }
}
