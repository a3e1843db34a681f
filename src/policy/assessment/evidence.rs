//! Where the cluster itself says that a workload is stuck, that wins over the model.

use super::assessor::Assessor;
use crate::cluster::Cluster;
use crate::cluster::evidence::Distress;
use crate::cluster::labels::Text;
use crate::cluster::meta::Quote;
use crate::cluster::pod::PodState;
use crate::cluster::workload::Workload;

pub enum Evidence<'a> {
    PodsRefused(&'a Quote),
    /// Pods are missing and no Event says why, so their controller may only be a moment behind.
    PodsMissing {
        existing: u32,
        wanted: u32,
    },
    Unschedulable {
        pod: Text,
        why: &'a Quote,
    },
    Overdue(&'a Quote),
}

impl<'a> Evidence<'a> {
    /// The one that says most of the cause. `stalls` is whether the model finds a stall that no new node cures.
    pub fn against(assessor: &Assessor<'a>, stalls: bool) -> Option<Self> {
        let cluster = assessor.context.cluster;
        let workload = assessor.workload();
        let awaits_a_node = |why: &Quote| !stalls && is_about_nodes(why) && assessor.growth().is_coming();
        // A Job's pods take turns, with each other and with other Jobs'.
        let takes_turns =
            workload.api().runs_once && !stalls && cluster.pods.of_jobs().any(|it| it.seats().next().is_some());
        let unschedulable =
            unschedulable_pods(cluster, workload).filter(|(_, why)| !takes_turns && !awaits_a_node(why));
        let pending =
            unschedulable.min_by_key(|(pod, _)| pod.clone()).map(|(pod, why)| Self::Unschedulable { pod, why });
        match workload.distress.as_deref() {
            Some(Distress::ReplicaFailure(why)) => Some(Self::PodsRefused(why)),
            Some(Distress::ProgressDeadlineExceeded(what)) => pending.or(Some(Self::Overdue(what))),
            Some(&Distress::PodsMissing { existing, wanted }) => {
                // A DaemonSet's counts leave out its Pending pods.
                let pods: usize =
                    cluster.pods.of_workload(&workload.namespace, &workload.id).map(|group| group.members.len()).sum();
                let missing =
                    last_refusal(cluster, workload).map_or(Self::PodsMissing { existing, wanted }, Self::PodsRefused);
                pending.or((pods < wanted as usize).then_some(missing))
            }
            Some(Distress::BetweenPods) => pending.or(last_refusal(cluster, workload).map(Self::PodsRefused)),
            None => pending,
        }
    }

    pub fn is_certain(&self) -> bool {
        !matches!(self, Self::PodsMissing { existing: 1.., .. })
    }

    /// Otherwise its pods exist.
    pub fn is_about_creation(&self) -> bool {
        matches!(self, Self::PodsRefused(_) | Self::PodsMissing { .. })
    }
}

/// Whether the replacement of an evicted pod would be refused too.
pub fn cannot_create_pods(cluster: &Cluster, workload: &Workload) -> bool {
    match workload.distress.as_deref() {
        Some(Distress::ReplicaFailure(_)) => true,
        Some(Distress::PodsMissing { .. } | Distress::BetweenPods) => last_refusal(cluster, workload).is_some(),
        Some(Distress::ProgressDeadlineExceeded(_)) | None => false,
    }
}

pub fn unschedulable_pods<'a>(cluster: &'a Cluster, workload: &'a Workload) -> impl Iterator<Item = (Text, &'a Quote)> {
    let pods = cluster.pods.of_workload(&workload.namespace, &workload.id).flat_map(|group| &group.members);
    let unbound = pods.filter(|pod| pod.state == PodState::Unbound).map(|pod| cluster.pods.name_of(pod));
    unbound.filter_map(|name| cluster.unschedulable.get(&workload.namespace, &name).map(|why| (name, why)))
}

/// A refusal that comes before any node is looked at, as for an unbound claim, counts none by reason.
fn is_about_nodes(Quote(why): &Quote) -> bool {
    ["node(s)", "Insufficient ", "Too many pods", "no nodes available"].iter().any(|words| why.contains(words))
}

fn last_refusal<'a>(cluster: &'a Cluster, workload: &Workload) -> Option<&'a Quote> {
    let events = cluster.create_failures.within(&workload.namespace).map(|(_, event)| event);
    let own = events.filter(|event| {
        event.involved_object.name == workload.id.name && event.involved_object.kind == workload.id.kind.name()
    });
    own.max_by_key(|event| &event.last_timestamp).map(|event| &event.message)
}
