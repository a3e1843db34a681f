//! The objects that a denial or a repair depends on, which are read again from the API server before either is made.
//! Other workloads' pods and quotas never cause one, so they are not among them.

use crate::assessment::Context;
use crate::autoscaler::Elastic;
use crate::cluster::scope::Scope;
use crate::cluster::{Cluster, History, Kind, STATUS_CONFIG_MAP, Workload};

/// More volumes than this are read in one list of all.
const MOST_VOLUMES_BY_NAME: usize = 8;

pub fn of(Context { cluster, settings, .. }: Context, workload: &Workload) -> Vec<Scope> {
    let in_its_namespace = |kind| Scope::all(kind).within(&workload.namespace);
    let mut grounds = vec![
        Scope::all(Kind::Node),
        Scope::named(Kind::Namespace, &workload.namespace),
        Scope::selected_by(Kind::Pod, workload),
    ];
    match workload.api().history {
        History::ReplicaSets => grounds.push(Scope::selected_by(Kind::ReplicaSet, workload)),
        History::ControllerRevisions => grounds.push(Scope::selected_by(Kind::ControllerRevision, workload)),
        History::None => {}
    }
    if workload.api().has_replicas {
        grounds.extend([Kind::PodAutoscaler, Kind::ScaledObject].map(in_its_namespace));
    }
    if settings.elastic == Elastic::Auto {
        let status = |namespace| Scope::named(Kind::AutoscalerStatus, STATUS_CONFIG_MAP).within(namespace);
        grounds.push(Scope::all(Kind::NodePool));
        grounds.extend(settings.autoscaler_namespaces.iter().map(status));
    }
    // A new LimitRange can cure no stall, but the end of one can.
    if cluster.limit_ranges.within(&workload.namespace).next().is_some() {
        grounds.push(in_its_namespace(Kind::LimitRange));
    }
    let spec = &workload.template.spec;
    for (kind, name) in
        [(Kind::PriorityClass, &spec.priority_class_name), (Kind::RuntimeClass, &spec.runtime_class_name)]
    {
        grounds.extend((!name.is_empty()).then(|| Scope::named(kind, name)));
    }
    if spec.extended_resources().next().is_some() || !spec.resource_claims.is_empty() {
        grounds.extend([Kind::DeviceClass, Kind::ResourceSlice].map(Scope::all));
    }
    if !spec.resource_claims.is_empty() {
        grounds.push(in_its_namespace(Kind::ResourceClaimTemplate));
    }
    // A new one has no recommendation yet.
    if cluster.vertical_autoscalers.within(&workload.namespace).next().is_some() {
        grounds.push(in_its_namespace(Kind::VerticalAutoscaler));
    }
    if !(spec.volumes.claims.is_empty() && spec.volumes.ephemeral.is_empty() && workload.claim_templates().is_empty()) {
        grounds.extend([
            in_its_namespace(Kind::Claim),
            Scope::all(Kind::StorageClass),
            Scope::all(Kind::StorageDriver),
        ]);
        grounds.extend(bound_volumes(cluster, workload));
    }
    grounds
}

fn bound_volumes(cluster: &Cluster, workload: &Workload) -> Vec<Scope> {
    let claims = cluster.claims.within(&workload.namespace);
    let bound = claims.filter(|(name, claim)| !claim.volume_name.is_empty() && workload.mounts(name));
    let volumes: Vec<_> = bound.map(|(_, claim)| Scope::named(Kind::Volume, &claim.volume_name)).collect();
    if volumes.len() > MOST_VOLUMES_BY_NAME { vec![Scope::all(Kind::Volume)] } else { volumes }
}
