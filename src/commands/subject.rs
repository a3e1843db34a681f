//! What `why` is asked about, and what the server's audit tells of.

use std::fmt;

use serde::Serialize;

use crate::assessment::pods::Stray;
use crate::cluster::{Cluster, Owner, Text, Workload, WorkloadId, WorkloadKind};
use crate::simulate::NamedPod;

/// A workload, the owner of other pods, a pod by itself, or a budget.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub namespace: Text,
    pub kind: Text,
    pub name: Text,
}

impl Subject {
    pub const BUDGET: Text = Text::new_static("PodDisruptionBudget");

    /// Every workload, and those of the others that may be in trouble.
    pub fn all_in(cluster: &Cluster) -> Vec<Self> {
        let of =
            |namespace: &Text, kind: Text, name: &Text| Self { namespace: namespace.clone(), kind, name: name.clone() };
        let workloads = cluster.workloads().map(|it| of(&it.namespace, it.id.kind.name().into(), &it.id.name));
        let strays = Stray::all(cluster, None).into_iter().map(|it| of(&it.namespace, it.kind, &it.name));
        let failing = cluster.disruption_budgets.entries().filter(|(.., budget)| budget.sync_failure.is_some());
        workloads.chain(strays).chain(failing.map(|(namespace, name, _)| of(namespace, Self::BUDGET, name))).collect()
    }

    /// The pod's workload, or else its controller, or else the pod itself.
    pub fn owning(namespace: &Text, pod: &Text, owner: &Owner) -> Self {
        let (kind, name) = match &owner.workload {
            Some(id) => (id.kind.name().into(), id.name.clone()),
            None => owner.known_as(pod),
        };
        Self { namespace: namespace.clone(), kind, name }
    }

    pub fn behind(NamedPod { namespace, name, pod }: &NamedPod) -> Self {
        Self::owning(namespace, name, &pod.owner)
    }

    pub fn of(workload: &Workload) -> Self {
        let (kind, name) = workload.known_as();
        Self { namespace: workload.namespace.clone(), kind: kind.into(), name: name.clone() }
    }

    pub fn stray(&self, cluster: &Cluster) -> Option<Stray> {
        Stray::named(cluster, &self.namespace, &self.kind, &self.name)
    }

    pub fn workload_id(&self) -> Option<WorkloadId> {
        Some(WorkloadId { kind: WorkloadKind::named(&self.kind)?, name: self.name.clone() })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
