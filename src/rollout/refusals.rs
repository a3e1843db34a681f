//! What the cluster says of pods that it would not create.

use crate::cluster::{Cluster, Distress, Quote, Workload};

/// Whether the replacement of an evicted pod would be refused too.
pub fn cannot_create_pods(cluster: &Cluster, workload: &Workload) -> bool {
    match workload.distress.as_deref() {
        Some(Distress::ReplicaFailure(_) | Distress::OverQuota(_)) => true,
        Some(Distress::PodsMissing { .. } | Distress::BetweenPods) => last_refusal(cluster, workload).is_some(),
        Some(Distress::ProgressDeadlineExceeded(_) | Distress::InvalidSpec(_) | Distress::Aborted(_)) | None => false,
    }
}

pub fn last_refusal<'a>(cluster: &'a Cluster, workload: &Workload) -> Option<&'a Quote> {
    let events = cluster.create_failures.within(&workload.namespace).map(|(_, event)| event);
    let own = events.filter(|event| {
        event.involved_object.name == workload.id.name && event.involved_object.kind == workload.id.kind.name()
    });
    own.max_by_key(|event| &event.last_timestamp).map(|event| &event.message)
}
