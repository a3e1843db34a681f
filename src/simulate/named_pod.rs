//! One pod that is evicted or preempted: what its controller does, and where its successor goes.

use std::borrow::Cow;
use std::sync::Arc;

use super::cycle::{Cycle, Outcome, Recourse};
use super::eviction::budgets_over;
use super::picking::Picker;
use super::preemption::DryRuns;
use super::queued_pod::QueuedPod;
use crate::cluster::records::disruption::LONGHORN_COMPONENT_KEY;
use crate::cluster::records::pod::ordinal_in;
use crate::cluster::records::pod_shape::container_resources;
use crate::cluster::{
    Access, Additions, Cluster, Group, Member, NodeId, NodeSet, Nodes, Place, Pod, PodShape, PodState, Selector, Text,
    Workload,
};
use crate::prove::hazards::{Attachment, attachment};
use crate::rollout::refusals::cannot_create_pods;
use crate::rollout::unmodelled::fargate_nodes;
use crate::rollout::{Unmodelled, unmodelled};
use crate::scheduler::constraints::Assumptions;
use crate::scheduler::lone_pod::existing;
use crate::scheduler::pod_admission::vertical;
use crate::scheduler::{LONE, LonePod, OwnPlacement, PlacementModel, Refusals, WorkLimit};

/// The cluster, on its own nodes or on a copy where pods have moved.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a Nodes,
    pub work: &'a WorkLimit,
}

impl<'a> Surroundings<'a> {
    pub fn of(cluster: &'a Cluster, work: &'a WorkLimit) -> Self {
        Self { cluster, nodes: &cluster.nodes, work }
    }
}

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
    /// As the cluster has it.
    pub fn at(cluster: &Cluster, place: Place) -> Self {
        let (group, member) = cluster.pods.at(place);
        Self::of(cluster, group, member)
    }

    pub fn of(cluster: &Cluster, group: &Group, member: &Member) -> Self {
        let pod = cluster.pods.record_of(&cluster.nodes, group, member);
        Self { namespace: group.namespace.clone(), name: cluster.pods.name_of(group, member), pod }
    }

    /// Those that have no node, sorted. Daemons are left out.
    pub fn all_unbound(cluster: &Cluster) -> impl Iterator<Item = Self> {
        let mut unbound = Vec::new();
        for (group, _) in cluster.pods.waiting().filter(|(group, _)| !group.owner.is_tied_to_its_node()) {
            let pods = group.places().filter(|(_, pod)| pod.state == PodState::Unbound);
            unbound.extend(pods.map(|(place, pod)| (&group.namespace, cluster.pods.name_of(group, pod), place)));
        }
        unbound.sort();
        unbound.into_iter().map(|(.., place)| Self::at(cluster, place))
    }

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
        cluster.owning_workload(&self.namespace, &self.pod.owner)
    }

    /// A DaemonSet's pod or a static one, which a drain leaves.
    pub fn belongs_to_its_node(&self) -> bool {
        self.pod.owner.is_tied_to_its_node()
    }

    /// Nothing brings back a pod without an owner, and Longhorn's instance manager is for its one node.
    pub fn gets_a_successor(&self) -> bool {
        let component = self.pod.shape.labels.get(LONGHORN_COMPONENT_KEY);
        !self.pod.owner.name.is_empty() && component.is_none_or(|component| component != "instance-manager")
    }

    /// Its successor, which gets the target of a VerticalPodAutoscaler.
    pub fn made_anew(mut self, cluster: &Cluster) -> Self {
        let (Pod { shape, made_from, owner, .. }, mut additions) = (&mut self.pod, Additions::default());
        let mut spec = Cow::Borrowed(made_from.spec());
        owner.workload.iter().for_each(|id| vertical::add_target(cluster, &self.namespace, id, &spec, &mut additions));
        if !additions.is_empty() {
            additions.apply_to(spec.to_mut());
            let resized = PodShape::new(shape.labels.clone(), &spec, &container_resources(&spec));
            (shape.requests, shape.limits) = (resized.requests.or(&shape.requests), resized.limits.or(&shape.limits));
        }
        self
    }

    /// A StatefulSet or a DaemonSet makes no successor while the pod exists.
    pub fn must_be_gone_first(&self) -> bool {
        self.belongs_to_its_node() || self.pod.owner.workload.as_ref().is_some_and(|id| id.kind.api().has_ordinals)
    }

    /// Whether it has a volume that no other node can mount while this pod exists.
    pub fn has_a_single_node_volume(&self, cluster: &Cluster) -> bool {
        self.pod.shape.claims.iter().any(|name| {
            let claim = cluster.claims.get(&self.namespace, name);
            attachment(cluster, &self.namespace, name) != Attachment::Anywhere
                || claim.is_some_and(|claim| claim.modes.access() == Access::OnePod)
        })
    }

    /// Its ReadWriteOnce claims that other pods may mount too.
    pub fn shared_single_node_claims<'p>(&'p self, cluster: &'p Cluster) -> impl Iterator<Item = &'p Text> {
        let shared = self.pod.made_from.spec().volumes.claims.iter();
        shared.filter(|claim| attachment(cluster, &self.namespace, claim) != Attachment::Anywhere)
    }

    /// The scheduler ignores ReadWriteOnce, so it may bind the pod where it cannot start.
    pub fn claim_held_away_from(&self, cluster: &Cluster, nodes: &Nodes, node: NodeId) -> Option<Text> {
        let is_held = |claim: &&Text| {
            let users = cluster.pods.in_namespace(&self.namespace).filter(|group| group.shape.claims.contains(claim));
            let users = users.flat_map(|group| &nodes.moved().current(group).members).filter(|pod| pod.has_started());
            let mut hosts =
                users.filter_map(|pod| pod.active_node().or_else(|| pod.node().filter(|&host| nodes.is_dead(host))));
            hosts.any(|host| host != node)
        };
        self.shared_single_node_claims(cluster).find(is_held).cloned()
    }

    pub fn has_a_budget(&self, cluster: &Cluster) -> bool {
        budgets_over(cluster, &self.namespace, &self.pod.shape.labels).next().is_some()
    }

    /// What the scheduler's default spread counts for it.
    fn owner_selector(&self, cluster: &Cluster) -> Selector {
        let owner = self.workload(cluster).filter(|workload| !workload.api().runs_once);
        owner.map(|workload| workload.owner_selector(&self.pod.shape.labels)).unwrap_or_default()
    }

    pub fn unmodelled(&self, cluster: &Cluster) -> Option<Unmodelled> {
        let names_its_node = self.workload(cluster).is_some_and(|it| !it.template.spec.node_name.is_empty());
        unmodelled::in_pod(cluster, &self.namespace, self.pod.made_from.spec())
            .or(names_its_node.then_some(Unmodelled::NamedNode))
    }

    fn model<'a>(&'a self, among: Surroundings<'a>, assumptions: Assumptions) -> PlacementModel<'a> {
        let shape = Arc::new(self.pod.shape.clone());
        let pod = LonePod { namespace: &self.namespace, shape, spec: self.pod.made_from.spec() };
        // A daemon tolerates a cordon and the node's conditions, which its template need not say.
        let assumptions = if self.belongs_to_its_node() { assumptions.restored() } else { assumptions };
        pod.assuming(assumptions, among.cluster, among.nodes, &[], among.work)
    }

    /// A daemon that has never had its node names it in its node affinity.
    fn pin(&self, nodes: &Nodes) -> Option<NodeSet> {
        (self.belongs_to_its_node() && !self.pod.node.is_empty()).then(|| nodes.only(&self.pod.node))
    }

    pub fn feasible_nodes(&self, among: Surroundings) -> NodeSet {
        self.model(among, existing()).feasible_nodes(LONE, &[], &[], self.pin(among.nodes).as_ref())
    }

    /// Why each of the other nodes refuses it. For a daemon that is its one node.
    pub fn refusals(&self, among: Surroundings) -> Refusals {
        let mut refusals = self.model(among, existing()).explain(LONE, &[], None).refusals;
        if let Some(pin) = self.pin(among.nodes) {
            refusals.iter_mut().for_each(|(_, nodes)| nodes.intersect_with(&pin));
            refusals.retain(|(_, nodes)| !nodes.is_clear());
        }
        refusals
    }

    /// Takes it, or its successor, through the scheduling cycle.
    pub fn schedule(
        &self,
        among: Surroundings,
        recourse: Recourse,
        picker: &mut Picker,
    ) -> Result<Outcome, Unmodelled> {
        if let Some(why) = self.unmodelled(among.cluster) {
            return Err(why);
        }
        let pin = self.pin(among.nodes);
        let recourse = if self.belongs_to_its_node() { Recourse::Preemption } else { recourse };
        let (model, selectors) = (self.model(among, existing()), [self.owner_selector(among.cluster)]);
        let cycle = Cycle::new(&model, &selectors, recourse);
        let alone = QueuedPod { pod_type: LONE, own: &OwnPlacement::default(), pin: pin.as_ref() };
        let outcome = cycle.schedule(alone, picker, &mut DryRuns::default());
        let was_on_fargate =
            || fargate_nodes(among.nodes).is_some_and(|fargate| fargate.meets(&among.nodes.only(&self.pod.node)));
        match outcome {
            _ if cycle.is_incomplete() => Err(Unmodelled::OutOfSteps),
            Outcome::Bound(_) => Ok(outcome),
            _ if was_on_fargate() => Err(Unmodelled::VirtualNodes),
            _ => Ok(outcome),
        }
    }

    pub fn why_not_created(&self, among: Surroundings) -> Option<NotCreated> {
        match self.workload(among.cluster) {
            Some(workload) if cannot_create_pods(among.cluster, workload) => return Some(NotCreated::Refused),
            Some(workload) if self.waits_for_earlier_ordinals(among, workload) => return Some(NotCreated::OutOfTurn),
            _ => {}
        }
        among.cluster.quotas.within(&self.namespace).next()?;
        let quotas = self.model(among, Assumptions::default()).quota;
        let used_up = quotas.into_iter().find(|limit| !limit.admits(LONE, std::iter::empty()))?;
        Some(NotCreated::OverQuota(used_up.quota))
    }

    fn waits_for_earlier_ordinals(
        &self,
        Surroundings { cluster, nodes, .. }: Surroundings,
        workload: &Workload,
    ) -> bool {
        let Some(ordered) = workload.stateful.as_ref().filter(|set| !set.parallel) else { return false };
        let earlier = ordered.first_ordinal..ordinal_in(&self.name).unwrap_or(0);
        let groups = cluster.pods.of_workload(&workload.namespace, &workload.id).map(|it| nodes.moved().current(it));
        let ready = groups.flat_map(|group| cluster.pods.names_in(group, |pod| pod.state == PodState::Ready));
        ready.filter_map(|name| ordinal_in(&name)).filter(|ordinal| earlier.contains(ordinal)).count() < earlier.len()
    }
}
