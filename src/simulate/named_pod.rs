//! One pod in a world, and what its controller does when it is evicted.

use std::sync::Arc;

use crate::cluster::records::disruption::LONGHORN_COMPONENT_KEY;
use crate::cluster::records::pod::ordinal_in;
use crate::cluster::{Cluster, DisruptionBudget, NodeSet, Pod, PodState, Selector, Text, Workload};
use crate::rollout::refusals::cannot_create_pods;
use crate::rollout::{Unmodelled, unmodelled};
use crate::scheduler::constraints::Assumptions;
use crate::scheduler::lone_pod::existing;
use crate::scheduler::{LONE, LonePod, PlacementModel, Refusals, WorkLimit};

#[derive(Clone)]
pub struct NamedPod {
    pub namespace: Text,
    pub name: Text,
    pub pod: Pod,
}

/// Why an evicted pod gets no successor.
pub enum NotCreated {
    /// Kubernetes reports that its workload's pods are refused.
    Refused,
    OutOfTurn,
    OverQuota(Text),
}

impl NamedPod {
    pub fn is(&self, other: &Self) -> bool {
        (&self.namespace, &self.name) == (&other.namespace, &other.name)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Its workload, or else its controller.
    pub fn owner_path(&self) -> String {
        let owner = &self.pod.owner;
        format!("{}/{}", self.namespace, owner.workload.as_ref().map_or(&owner.name, |workload| &workload.name))
    }

    pub fn workload<'c>(&self, cluster: &'c Cluster) -> Option<&'c Workload> {
        cluster.workload(&self.namespace, self.pod.owner.workload.as_ref()?)
    }

    /// A DaemonSet's pod or a static one, which a drain leaves.
    pub fn belongs_to_its_node(&self) -> bool {
        self.pod.owner.workload.as_ref().map_or(self.pod.owner.lacks_scale, |id| !id.kind.api().has_replicas)
    }

    /// Nothing brings back a pod without an owner, and Longhorn's instance manager is for its one node.
    pub fn gets_a_successor(&self) -> bool {
        let component = self.pod.shape.labels.get(LONGHORN_COMPONENT_KEY);
        !self.pod.owner.name.is_empty() && component.is_none_or(|component| component != "instance-manager")
    }

    pub fn is_under(&self, budget: &DisruptionBudget) -> bool {
        self.pod.has_started
            && budget.selector.as_ref().is_some_and(|selector| selector.matches(&self.pod.shape.labels))
    }

    /// What the scheduler's default spread counts for it.
    pub fn owner_selector(&self, cluster: &Cluster) -> Selector {
        let owner = self.workload(cluster).filter(|workload| !workload.api().runs_once);
        owner.map(|workload| workload.owner_selector(&self.pod.shape.labels)).unwrap_or_default()
    }

    pub fn unmodelled(&self, cluster: &Cluster) -> Option<Unmodelled> {
        let names_its_node = self.workload(cluster).is_some_and(|it| !it.template.spec.node_name.is_empty());
        unmodelled::in_pod(cluster, &self.namespace, self.pod.made_from.spec())
            .or(names_its_node.then_some(Unmodelled::NamedNode))
    }

    pub fn model<'a>(
        &'a self,
        cluster: &'a Cluster,
        assumptions: Assumptions,
        work: &'a WorkLimit,
    ) -> PlacementModel<'a> {
        let shape = Arc::new(self.pod.shape.clone());
        let pod = LonePod { namespace: &self.namespace, shape, spec: self.pod.made_from.spec() };
        pod.assuming(assumptions, cluster, &cluster.nodes, &[], work)
    }

    pub fn feasible_nodes(&self, cluster: &Cluster) -> NodeSet {
        self.model(cluster, existing(), &WorkLimit::new(WorkLimit::FULL)).feasible_nodes(LONE, &[], &[], None)
    }

    /// Why each of the other nodes refuses it.
    pub fn refusals(&self, cluster: &Cluster) -> Refusals {
        self.model(cluster, existing(), &WorkLimit::new(WorkLimit::FULL)).explain(LONE, &[], None).refusals
    }

    pub fn why_not_created(&self, cluster: &Cluster) -> Option<NotCreated> {
        match self.workload(cluster) {
            Some(workload) if cannot_create_pods(cluster, workload) => return Some(NotCreated::Refused),
            Some(workload) if self.waits_for_earlier_ordinals(cluster, workload) => return Some(NotCreated::OutOfTurn),
            _ => {}
        }
        cluster.quotas.within(&self.namespace).next()?;
        let quotas = self.model(cluster, Assumptions::default(), &WorkLimit::new(WorkLimit::FULL)).quota;
        let used_up = quotas.into_iter().find(|limit| !limit.admits(LONE, std::iter::empty()))?;
        Some(NotCreated::OverQuota(used_up.quota))
    }

    fn waits_for_earlier_ordinals(&self, cluster: &Cluster, workload: &Workload) -> bool {
        let Some(ordered) = workload.stateful.as_ref().filter(|set| !set.parallel) else { return false };
        let earlier = ordered.first_ordinal..ordinal_in(&self.name).unwrap_or(0);
        let pods = cluster.pods.of_workload(&workload.namespace, &workload.id).flat_map(|group| &group.members);
        let ready = pods.filter(|pod| pod.state == PodState::Ready);
        let ordinals = ready.filter_map(|pod| ordinal_in(&cluster.pods.name_of(pod)));
        ordinals.filter(|ordinal| earlier.contains(ordinal)).count() < earlier.len()
    }
}
