//! Tells which Deployments' deletion costs a change may have put out of date.

use crate::cluster::index::revisions::OwnedRevision;
use crate::cluster::{Cluster, Kind, Owner, Record, Text, WorkloadId, WorkloadKind};

/// The namespace and name of each, as its pods are filed. `cluster` is as it was before, and `new` is `None` for an
/// object that has gone.
pub fn deployments(
    cluster: &Cluster,
    kind: Kind,
    (namespace, name): (&Text, &Text),
    new: Option<&Record>,
) -> Vec<(Text, Text)> {
    let named = |namespace: &Text, id: &WorkloadId| {
        (id.kind == WorkloadKind::Deployment).then(|| (namespace.clone(), id.name.clone()))
    };
    let owning = |namespace: &Text, owner: &Owner| named(namespace, owner.workload.as_ref()?);
    match (kind, new) {
        (Kind::Pod, _) => {
            let held = cluster.pods.named(namespace, name);
            let pod = if let Some(Record::Pod(pod)) = new { Some(pod) } else { None };
            let before = held.map(|(group, member)| (&group.owner, member.state, member.deletion_cost()));
            let after = pod.map(|pod| (&pod.owner, pod.state, pod.deletion_cost));
            let changed = [before, after].into_iter().flatten().filter(|_| before != after);
            changed.filter_map(|(owner, ..)| owning(namespace, owner)).collect()
        }
        (Kind::Workload(WorkloadKind::Deployment), _) => vec![(namespace.clone(), name.clone())],
        (Kind::ReplicaSet, Some(Record::Revision(OwnedRevision { revision, .. }))) => {
            let namesake = Owner::namesake_of(name, WorkloadKind::Deployment, Some(&revision.hash));
            vec![(namespace.clone(), namesake.name)]
        }
        (Kind::Namespace, _) => {
            cluster.workloads_in(name, WorkloadKind::Deployment).filter_map(|it| named(name, &it.id)).collect()
        }
        (Kind::Node, _) => {
            let labels = if let Some(Record::Node(node, _)) = new { Some(&node.labels) } else { None };
            let is_relabelled = cluster.nodes.named(name).map(|held| &held.labels) != labels;
            let node = cluster.nodes.id_of(name).filter(|_| is_relabelled);
            let groups = node.into_iter().flat_map(|node| cluster.pods.on(node)).map(|it| cluster.pods.group(it.group));
            groups.filter_map(|group| owning(&group.namespace, &group.owner)).collect()
        }
        _ => Vec::new(),
    }
}
