//! Tells a change that can move a verdict from a heartbeat or a new reading in a status.

use std::fmt::Debug;

use crate::cluster::index::revisions::OwnedRevision;
use crate::cluster::{Cluster, Node, Record, Revision};
use crate::files::object::RawObject;

/// Whether the cluster has this record already, as far as verdicts go.
pub fn is_known(cluster: &Cluster, RawObject { namespace, name, .. }: &RawObject, record: &Record) -> bool {
    match record {
        // Images only sway scores.
        Record::Node(node, _) => {
            cluster.nodes.named(name).is_some_and(|held| *held == Node { images: held.images.clone(), ..node.clone() })
        }
        Record::Pod(pod) => cluster.pods.named(namespace, name).is_some_and(|(group, member)| {
            (member.state, member.deletion_cost()) == (pod.state, pod.deletion_cost)
                && member.node().map_or("", |node| cluster.nodes.name(node)) == pod.node
                && (&group.owner, &*group.shape) == (&pod.owner, &pod.shape)
                && cluster.unschedulable.get(namespace, name) == pod.unschedulable.as_ref()
                && cluster.unready.get(namespace, name) == pod.unready.as_deref()
                && cluster.lingering.get(namespace, name) == pod.lingering.as_ref()
        }),
        Record::Workload(workload) => cluster.workload(namespace, &workload.id) == Some(workload),
        Record::Revision(OwnedRevision { owner, revision }) => {
            let outline = |it: &Revision| (it.digest, it.number, it.active.as_ref().map(|active| active.replicas));
            cluster
                .revisions(namespace, owner)
                .iter()
                .any(|held| held.name == *name && outline(held) == outline(revision))
        }
        Record::Quota(new) => prints_alike(cluster.quotas.get(namespace, name), new),
        Record::PodAutoscaler(new) => prints_alike(cluster.pod_autoscalers.get(namespace, name), new),
        Record::ScaledObject(new) => prints_alike(cluster.scaled_objects.get(namespace, name), new),
        Record::NodePool(new) => prints_alike(cluster.node_pools.get(namespace, name), new),
        Record::AutoscalerStatus(new) => {
            let held = cluster.autoscaler_statuses.get(namespace, name);
            held.is_some_and(|held| held.groups == new.groups && !held.is_silent_at(cluster.present))
        }
        Record::VerticalAutoscaler(new) => cluster.vertical_autoscalers.get(namespace, name) == Some(new),
        Record::StorageCapacity(new) => prints_alike(cluster.storage_capacities.get(namespace, name), new),
        // A budget holds up no rollout, and is told of only if its controller fails.
        Record::DisruptionBudget(new) => {
            cluster.disruption_budgets.get(namespace, name).and_then(|it| it.sync_failure.as_ref())
                == new.sync_failure.as_ref()
        }
        // Nothing rewrites the other kinds while the cluster is at rest.
        _ => false,
    }
}

/// The derived `Debug` visits every field, and these records are small.
fn prints_alike<T: Debug>(held: Option<&T>, new: &T) -> bool {
    held.is_some_and(|held| format!("{held:?}") == format!("{new:?}"))
}
