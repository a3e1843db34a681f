//! Argo CD starts a wave once the earlier ones are healthy, so what one of them needs must not come later.

use super::candidate::Candidate;
use crate::cluster::{Cluster, Kind, Syncing, Text, Workload, WorkloadKind};
use crate::commands::report::Report;
use crate::findings::wording::release::{Deadlock, wave_hangs};
use crate::rollout::Verdict;

/// An object of the input that is no workload.
pub struct Supporting {
    pub kind: Kind,
    pub namespace: Text,
    pub name: Text,
    pub syncing: Syncing,
    /// The cluster does not have it yet.
    pub is_new: bool,
}

impl Supporting {
    fn is_needed_by(&self, workload: &Workload) -> bool {
        let spec = &workload.template.spec;
        let makes_pods = workload.replicas > 0 && workload.id.kind != WorkloadKind::CronJob;
        makes_pods
            && match self.kind {
                Kind::Claim => workload.namespace == self.namespace && workload.mounts(&self.name),
                Kind::PriorityClass => *spec.priority_class_name == self.name,
                Kind::RuntimeClass => *spec.runtime_class_name == self.name,
                _ => false,
            }
    }

    /// Argo CD counts a Pending claim as progressing.
    fn waits_for_a_pod(&self, cluster: &Cluster) -> bool {
        let Some(claim) = cluster.claims.get(&self.namespace, &self.name).filter(|_| self.kind == Kind::Claim) else {
            return false;
        };
        claim.volume_name.is_empty()
            && cluster.storage_class(claim.class.as_ref()).is_some_and(|(_, class)| class.waits_for_a_pod)
            && !cluster.pods.in_namespace(&self.namespace).any(|group| group.shape.claims.contains(&self.name))
    }
}

pub fn add_deadlocks(cluster: &Cluster, supporting: &[Supporting], candidates: &[Candidate], reports: &mut [Report]) {
    let first_of = |is_chosen: &dyn Fn(&Candidate) -> bool| {
        let chosen = candidates.iter().enumerate().filter(|(_, it)| !it.syncing.is_apart && is_chosen(it));
        chosen.min_by_key(|(_, it)| it.syncing.turn)
    };
    for object in
        supporting.iter().filter(|it| matches!(it.kind, Kind::Claim | Kind::PriorityClass | Kind::RuntimeClass))
    {
        let comes_after_it = |it: &Candidate| it.syncing.waits_for(object.syncing);
        let (held_up, deadlock) = match first_of(&|it| object.is_needed_by(&it.workload)) {
            Some(user) if object.is_new && object.syncing.waits_for(user.1.syncing) => {
                (Some(user), Deadlock::ComesLater)
            }
            Some(user) if !comes_after_it(user.1) => continue,
            _ if !object.waits_for_a_pod(cluster) => continue,
            Some(user) => (Some(user), Deadlock::AwaitsThisConsumer),
            None => (first_of(&comes_after_it), Deadlock::HasNoConsumer),
        };
        let Some((index, Candidate { workload, syncing, .. })) = held_up else { continue };
        let named = format!("{} {}", object.kind.endpoint().kind, object.name);
        let report = &mut reports[index];
        (report.apply, report.next_rollout) = (Verdict::Stalls, None);
        report.findings.insert(0, wave_hangs(workload, syncing.turn, &named, object.syncing.turn, deadlock));
    }
}
