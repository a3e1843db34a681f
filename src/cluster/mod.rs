//! Compact records of a cluster, and their indexes. Watches and files fill the same [`Cluster`].

pub mod fields;
mod gaps;
pub mod index;
pub mod oversize;
pub mod records;
pub mod scope;
pub mod staging;
pub mod undecoded;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::jiff::Timestamp;

pub use fields::additions::{Additions, DryRun};
pub use fields::argo::ArgoStrategy;
pub use fields::digest::Digest;
pub use fields::hook::{Hook, SyncPhase, Syncing, Turn};
pub use fields::labels::{Labels, Requirement, Selector, Text};
pub use fields::meta::{
    HOST_KEY, INJECTED_KEY, LAST_APPLIED_KEY, MODE_KEY, OS_KEY, Quote, REPAIRED_KEY, RESTARTED_KEY, Time, ZONE_KEY,
};
pub use fields::pod_spec::{
    Inclusion, NodeSelector, NodeTerm, Os, PodSpec, PodTerm, SpreadConstraint, Taint, Toleration, Unsatisfiable,
};
pub use fields::quantity::{LARGEST, Quantity};
pub use fields::resources::{Requirements, Role};
pub use fields::strategy::{Amount, Strategy, StrategyType};
pub use fields::template::Template;
use gaps::Gaps;
pub use index::group::{Group, Member, Place};
pub use index::nodes::{Node, Nodes, Origin, Resource, Staying};
pub use index::pods::GroupId;
use index::pods::Pods;
pub use index::revisions::Revision;
use index::revisions::{OwnedRevision, RevisionIndex};
use index::room_needs::RoomNeeds;
use index::table::{Keyed, NO_NAMESPACE, Table};
pub use index::topology::{DomainId, NodeId, NodeSet, Topology, ids};
use oversize::Remains;
use records::autoscalers::AutoscalerStatus;
pub use records::autoscalers::scaled_object::ScaledObject;
use records::autoscalers::vertical::VerticalAutoscaler;
pub use records::autoscalers::{Hindrance, NODE_POOL_KEY, NodeGroup, NodePool, STATUS_CONFIG_MAP};
pub use records::claim::{Access, Claim};
use records::devices::{Allocations, DeviceClass, DeviceRequests, ResourceSlices};
pub use records::disruption::DisruptionBudget;
use records::evidence::CreateFailure;
pub use records::evidence::Distress;
pub use records::limits::PodAutoscaler;
use records::limits::{LimitRange, PriorityClass, Quota, RuntimeClass};
pub use records::manifest::Manifest;
pub use records::pod::{DeletionCost, Lingering, Owner, Pod, PodState};
pub use records::pod_shape::PodShape;
pub use records::record::{Kind, Record};
use records::record::{NAME_KEY, Namespace};
pub use records::storage::Volume;
use records::storage::{StorageClass, StorageDriver, StorageNodes, Volumes};
use records::storage_capacity::StorageCapacity;
pub use records::unready::{Symptom, Unready};
pub use records::workload::{StandsFor, Workload, WorkloadId, WorkloadKind};
pub use records::workload_kind::History;
pub use scope::Which;
pub use staging::Staging;

/// So that no pod event takes long, whatever a tenant writes.
const MOST_TERMS_FOLLOWED: usize = 8;
const MOST_GROUPS_FOLLOWED: usize = 64;
const MOST_GROUPS_ASKED: usize = 1024;

#[derive(Default)]
pub struct Cluster {
    pub nodes: Nodes,
    pub pods: Pods,
    pub namespaces: Table<Namespace>,
    pub limit_ranges: Table<LimitRange>,
    pub quotas: Table<Quota>,
    pub pod_autoscalers: Table<PodAutoscaler>,
    pub disruption_budgets: Table<DisruptionBudget>,
    pub claims: Table<Claim>,
    pub volumes: Volumes,
    pub storage_classes: Table<StorageClass>,
    pub storage_nodes: StorageNodes,
    pub scaled_objects: Table<ScaledObject>,
    pub storage_drivers: Table<StorageDriver>,
    pub priority_classes: Table<PriorityClass>,
    pub runtime_classes: Table<RuntimeClass>,
    pub device_classes: Table<DeviceClass>,
    pub resource_slices: ResourceSlices,
    /// By ResourceClaim.
    pub allocations: Allocations,
    /// By ResourceClaimTemplate.
    pub device_requests: Table<DeviceRequests>,
    pub storage_capacities: Table<StorageCapacity>,
    pub vertical_autoscalers: Table<VerticalAutoscaler>,
    pub node_pools: Table<NodePool>,
    pub autoscaler_statuses: Table<AutoscalerStatus>,
    pub create_failures: Table<CreateFailure>,
    /// By pod.
    pub unschedulable: Table<Quote>,
    pub unready: Table<Unready>,
    pub lingering: Table<Lingering>,
    pub room_needs: RoomNeeds,
    /// When it was read, or else the newest time in a node or a pod that is no deadline.
    pub present: Time,
    pub gaps: Gaps,
    /// By namespace and workload. Only `check` asks for these.
    pub dry_runs: HashMap<(Text, WorkloadId), DryRun>,
    workloads: [Table<Workload>; WorkloadKind::ALL.len()],
    replica_sets: RevisionsByNamespace,
    controller_revisions: RevisionsByNamespace,
}

/// Borrows the table of a kind, shared or mutably. Nodes and pods have none.
macro_rules! table_of {
    ($cluster:ident, $kind:ident, $($borrow:tt)+) => {
        match $kind {
            Kind::Node | Kind::Pod => None,
            Kind::Namespace => Some($($borrow)+ $cluster.namespaces),
            Kind::ReplicaSet => Some($($borrow)+ $cluster.replica_sets),
            Kind::ControllerRevision => Some($($borrow)+ $cluster.controller_revisions),
            Kind::Workload(kind) => Some($($borrow)+ $cluster.workloads[kind as usize]),
            Kind::LimitRange => Some($($borrow)+ $cluster.limit_ranges),
            Kind::Quota => Some($($borrow)+ $cluster.quotas),
            Kind::PodAutoscaler => Some($($borrow)+ $cluster.pod_autoscalers),
            Kind::DisruptionBudget => Some($($borrow)+ $cluster.disruption_budgets),
            Kind::CreateFailure => Some($($borrow)+ $cluster.create_failures),
            Kind::Claim => Some($($borrow)+ $cluster.claims),
            Kind::Volume => Some($($borrow)+ $cluster.volumes),
            Kind::StorageClass => Some($($borrow)+ $cluster.storage_classes),
            Kind::StorageNode => Some($($borrow)+ $cluster.storage_nodes),
            Kind::ScaledObject => Some($($borrow)+ $cluster.scaled_objects),
            Kind::StorageDriver => Some($($borrow)+ $cluster.storage_drivers),
            Kind::PriorityClass => Some($($borrow)+ $cluster.priority_classes),
            Kind::RuntimeClass => Some($($borrow)+ $cluster.runtime_classes),
            Kind::DeviceClass => Some($($borrow)+ $cluster.device_classes),
            Kind::ResourceSlice => Some($($borrow)+ $cluster.resource_slices),
            Kind::ResourceClaim => Some($($borrow)+ $cluster.allocations),
            Kind::ResourceClaimTemplate => Some($($borrow)+ $cluster.device_requests),
            Kind::StorageCapacity => Some($($borrow)+ $cluster.storage_capacities),
            Kind::VerticalAutoscaler => Some($($borrow)+ $cluster.vertical_autoscalers),
            Kind::NodePool => Some($($borrow)+ $cluster.node_pools),
            Kind::AutoscalerStatus => Some($($borrow)+ $cluster.autoscaler_statuses),
        }
    };
}

impl Cluster {
    pub fn workload(&self, namespace: &str, id: &WorkloadId) -> Option<&Workload> {
        self.workloads[id.kind as usize].get(namespace, &id.name)
    }

    /// `None` for the pods of any other controller, and of a workload that was not read.
    pub fn owning_workload(&self, namespace: &str, owner: &Owner) -> Option<&Workload> {
        self.workload(namespace, owner.workload.as_ref()?)
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().flat_map(Table::values)
    }

    pub fn workloads_of(&self, kind: WorkloadKind) -> impl Iterator<Item = &Workload> {
        self.workloads[kind as usize].values()
    }

    pub fn workloads_in(&self, namespace: &str, kind: WorkloadKind) -> impl Iterator<Item = &Workload> + use<'_> {
        self.workloads[kind as usize].within(namespace).map(|(_, workload)| workload)
    }

    /// With those that have finished, which are in no group.
    pub fn deleted_pods_of<'c>(&'c self, workload: &'c Workload) -> impl Iterator<Item = (&'c Text, &'c Lingering)> {
        // A controller may cut its own name short to make a pod's.
        let stem = &workload.id.name[..workload.id.name.floor_char_boundary(50)];
        let lingering = self.lingering.starting_with(&workload.namespace, stem);
        lingering.filter(|(_, pod)| pod.deadline.is_some() && pod.owner.workload.as_ref() == Some(&workload.id))
    }

    /// The unfinished ones. Each is named after its CronJob and a time.
    pub fn jobs_of<'c>(&'c self, cron_job: &Workload) -> impl Iterator<Item = &'c Workload> {
        let is_its = |job: &&Workload| {
            job.operator_owned && job.id.name.rsplit_once('-').is_some_and(|(stem, _)| stem == cron_job.id.name)
        };
        self.workloads_in(&cron_job.namespace, WorkloadKind::Job).filter(is_its)
    }

    /// Oldest first.
    pub fn revisions(&self, namespace: &str, owner: &WorkloadId) -> &[Revision] {
        self.history(namespace, owner.kind).map_or(&[], |revisions| revisions.of(owner))
    }

    /// The orphaned revisions that the workload's controller would take over.
    pub fn adoptable_revisions<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Revision> + Clone {
        self.orphaned_revisions(&workload.namespace, workload.id.kind, &workload.selector)
    }

    fn orphaned_revisions<'a>(
        &'a self,
        namespace: &str,
        kind: WorkloadKind,
        selector: &'a Selector,
    ) -> impl Iterator<Item = &'a Revision> + Clone + use<'a> {
        let orphans = self.revisions(namespace, &OwnedRevision::nobody(kind)).iter();
        orphans.filter(|orphan| orphan.active.as_ref().is_some_and(|active| selector.matches(&active.template.labels)))
    }

    fn history(&self, namespace: &str, kind: WorkloadKind) -> Option<&RevisionIndex> {
        let history = match kind.api().history {
            History::ReplicaSets => &self.replica_sets,
            History::ControllerRevisions => &self.controller_revisions,
            History::None => return None,
        };
        history.0.get(namespace)
    }

    /// The revision that made these pods, and its template.
    pub fn template_of(&self, group: &Group) -> Option<(&Revision, &Arc<Template>)> {
        let owner = group.owner.workload.as_ref()?;
        let hash = group.shape.labels.get(owner.kind.api().revision_key)?;
        let revision = self.revisions(&group.namespace, owner).iter().find(|revision| revision.hash == *hash)?;
        Some((revision, &revision.active.as_ref()?.template))
    }

    /// Whether GKE hands its packing scheduler every pod that names no other.
    pub fn packs_all_pods(&self) -> bool {
        let was_given_it =
            |group: &Group| self.template_of(group).is_some_and(|(_, written)| !written.spec.is_packed());
        self.nodes.is_autopilot() || self.pods.packed().any(was_given_it)
    }

    /// Most pods are as their template says, and need no copy of it.
    fn share_template(&mut self, id: GroupId) {
        let group = self.pods.group(id);
        let Some((_, template)) = self.template_of(group) else { return };
        let spec = group.made_from.spec();
        // A DaemonSet's waiting pod must keep the name of its node.
        let names_its_node = group.owner.is_a(WorkloadKind::DaemonSet) && spec.required_nodes().is_some();
        let has_same_volumes = spec.volumes.has_empty_dir == template.spec.volumes.has_empty_dir;
        if !names_its_node
            && has_same_volumes
            && Additions::between(&template.spec, spec, &group.shape.labels).is_empty()
        {
            let template = template.clone();
            self.pods.made_from_mut(id).share(&template);
        }
    }

    /// For a new group: those of its workload, and of the others that it keeps away.
    fn note_room_needs_around(&mut self, id: GroupId) {
        let group = self.pods.group(id);
        let most_terms = if self.room_needs.classes().next().is_some() { MOST_TERMS_FOLLOWED } else { 0 };
        let mut affected = vec![group];
        for term in group.shape.repels.iter().take(most_terms) {
            let Some(selector) = &term.label_selector else { continue };
            if term.names_namespaces() {
                let candidates = self.pods.possibly_matching(selector).take(MOST_GROUPS_ASKED);
                affected.extend(candidates.filter(|it| term.selects(&it.shape.labels)).take(MOST_GROUPS_FOLLOWED));
            } else {
                affected.extend(self.pods.matching(&group.namespace, selector).take(MOST_GROUPS_FOLLOWED));
            }
        }
        let owners = affected.into_iter().filter_map(|it| Some((&it.namespace, it.owner.workload.as_ref()?)));
        for (namespace, id) in owners.take(MOST_GROUPS_FOLLOWED).collect::<BTreeSet<_>>() {
            if let Some(workload) = self.workloads[id.kind as usize].get(namespace, &id.name) {
                self.room_needs.put(workload, &self.pods);
            }
        }
    }

    /// The pods that are on a node, and not terminating. `nodes` may be a copy on which some have moved.
    pub fn pods_on<'c>(&'c self, nodes: &'c Nodes, node: NodeId) -> Vec<(Place, &'c Group, &'c Member)> {
        self.still_on(nodes, node, self.pods.on(node))
    }

    /// At least those of them that have claims, and the pods that the cluster lacks.
    pub fn claim_users_on<'c>(&'c self, nodes: &'c Nodes, node: NodeId) -> impl Iterator<Item = &'c Group> {
        let added = nodes.moved().added_on(node);
        self.still_on(nodes, node, self.pods.claim_users_on(node)).into_iter().map(|(_, group, _)| group).chain(added)
    }

    fn still_on<'c>(
        &'c self,
        nodes: &'c Nodes,
        node: NodeId,
        stored: impl Iterator<Item = Place>,
    ) -> Vec<(Place, &'c Group, &'c Member)> {
        // They lie far apart in memory. With each step in a loop of its own, the processor fetches many at once.
        let places = stored.chain(nodes.moved().arrivals_on(node));
        let groups: Vec<_> = places.map(|place| (place, self.pods.group(place.group))).collect();
        let with_member = |(place, group): (Place, &'c Group)| {
            let group = nodes.moved().current(group);
            (place, group, &group.members[place.position as usize])
        };
        let mut pods: Vec<_> = groups.into_iter().map(with_member).collect();
        pods.retain(|(_, _, member)| member.active_node() == Some(node));
        pods
    }

    pub fn advance_to(&mut self, now: Timestamp) {
        self.present = self.present.max(now.as_second().try_into().unwrap_or(0));
    }

    /// The record that would put it back.
    pub fn pod(&self, namespace: &str, name: &str) -> Option<Pod> {
        let (group, member) = self.pods.named(namespace, name)?;
        Some(Pod {
            unschedulable: self.unschedulable.get(namespace, name).cloned(),
            unready: self.unready.get(namespace, name).cloned().map(Box::new),
            lingering: self.lingering.get(namespace, name).cloned(),
            ..self.pods.record_of(&self.nodes, group, member)
        })
    }

    pub fn put_pod(&mut self, namespace: &Text, name: &Text, mut pod: Pod) {
        self.present = self.present.max(pod.since).max(pod.changed);
        self.unschedulable.set(namespace, name, pod.unschedulable.take());
        self.unready.set(namespace, name, pod.unready.take().map(|unready| *unready));
        self.lingering.set(namespace, name, pod.lingering.take());
        if pod.has_finished {
            return self.pods.remove(&mut self.nodes, namespace, name);
        }
        let id = self.pods.put(&mut self.nodes, namespace, name, pod);
        if self.pods.group(id).members.len() == 1 {
            self.share_template(id);
            self.note_room_needs_around(id);
        }
    }

    /// The class of a claim that names this one, or none.
    pub fn storage_class<'c>(&'c self, named: Option<&'c Text>) -> Option<(&'c Text, &'c StorageClass)> {
        match named {
            Some(name) => Some((name, self.storage_classes.named(name)?)),
            None => {
                let defaults = self.storage_classes.within("").filter(|(_, class)| class.default_since.is_some());
                defaults.max_by_key(|(name, class)| (&class.default_since, std::cmp::Reverse(*name)))
            }
        }
    }

    pub fn bound_volume(&self, namespace: &str, claim: &str) -> Option<&Volume> {
        self.volumes.named(&self.claims.get(namespace, claim)?.volume_name)
    }

    pub fn project_selector(&self, namespace: &str) -> Option<&Labels> {
        self.namespaces.named(namespace)?.project_selector.as_ref().filter(|selector| !selector.is_empty())
    }

    pub fn namespace_labels(&self, name: &str) -> Cow<'_, Labels> {
        match self.namespaces.named(name) {
            Some(namespace) => Cow::Borrowed(&namespace.labels),
            None => Cow::Owned(Labels::default().with(NAME_KEY, name.into())),
        }
    }

    /// Adds or replaces an object. `None` removes it.
    pub fn set(&mut self, kind: Kind, namespace: &Text, name: &Text, record: Option<Record>) {
        let Some(record) = record else { return self.remove(kind, namespace, name) };
        self.gaps.close(kind, namespace, name);
        match record {
            Record::Namespace(record) => self.namespaces.put(namespace, name, record),
            Record::Node(node, heartbeat) => {
                self.nodes.put(name, node);
                self.present = self.present.max(heartbeat.unwrap_or(0));
            }
            Record::Pod(pod) => self.put_pod(namespace, name, pod),
            Record::CreateFailure(event) => self.create_failures.put(namespace, name, event),
            Record::Revision(mut record) => {
                if let (Some(active), Some(owner)) =
                    (&mut record.revision.active, self.workload(namespace, &record.owner))
                    && active.template == owner.template
                {
                    active.template = owner.template.clone();
                }
                let history =
                    if kind == Kind::ReplicaSet { &mut self.replica_sets } else { &mut self.controller_revisions };
                let owner = record.owner.clone();
                history.0.entry(namespace.clone()).or_default().put(record);
                let groups = self.pods.of_workload(namespace, &owner).filter(|group| !group.made_from.is_as_written);
                for group in groups.map(|group| group.id).collect::<Vec<_>>() {
                    self.share_template(group);
                }
            }
            Record::Workload(mut record) => {
                let shared =
                    self.history(namespace, record.id.kind).and_then(|held| held.shared(&record.id, &record.template));
                record.template = shared.unwrap_or(record.template);
                record.namespace = namespace.clone();
                self.room_needs.put(&record, &self.pods);
                self.workloads[record.id.kind as usize].put(namespace, name, record);
            }
            Record::LimitRange(record) => self.limit_ranges.put(namespace, name, record),
            Record::Quota(record) => self.quotas.put(namespace, name, record),
            Record::PodAutoscaler(record) => self.pod_autoscalers.put(namespace, name, record),
            Record::DisruptionBudget(record) => self.disruption_budgets.put(namespace, name, record),
            Record::Claim(record) => self.claims.put(namespace, name, self.volumes.share_name(record)),
            Record::Volume(record) => self.volumes.put(name, record),
            Record::StorageClass(record) => self.storage_classes.put(namespace, name, record),
            Record::StorageNode(record) => self.storage_nodes.put(name, record),
            Record::ScaledObject(record) => self.scaled_objects.put(namespace, name, record),
            Record::StorageDriver(record) => self.storage_drivers.put(namespace, name, record),
            Record::PriorityClass(record) => self.priority_classes.put(namespace, name, record),
            Record::RuntimeClass(record) => self.runtime_classes.put(namespace, name, record),
            Record::DeviceClass(record) => self.device_classes.put(namespace, name, record),
            Record::ResourceSlice(record) => self.resource_slices.put(name, record),
            Record::Allocation(record) => self.allocations.put(namespace, name, record),
            Record::DeviceRequests(record) => self.device_requests.put(namespace, name, record),
            Record::StorageCapacity(record) => self.storage_capacities.put(namespace, name, record),
            Record::VerticalAutoscaler(record) => self.vertical_autoscalers.put(namespace, name, record),
            Record::NodePool(record) => self.node_pools.put(namespace, name, record),
            Record::AutoscalerStatus(record) if name == STATUS_CONFIG_MAP => {
                self.autoscaler_statuses.put(namespace, name, record)
            }
            Record::AutoscalerStatus(_) => {}
        }
    }

    pub fn remove(&mut self, kind: Kind, namespace: &str, name: &str) {
        self.gaps.close(kind, namespace, name);
        if let Kind::Workload(kind) = kind {
            self.room_needs.remove(namespace, &WorkloadId { kind, name: name.into() });
        }
        match self.table_mut(kind) {
            Some(table) => table.remove(namespace, name),
            None if kind == Kind::Node => self.nodes.remove(name),
            None => {
                self.unschedulable.remove(namespace, name);
                self.unready.remove(namespace, name);
                self.lingering.remove(namespace, name);
                self.pods.remove(&mut self.nodes, namespace, name);
            }
        }
    }

    pub fn remove_all(&mut self, kind: Kind) {
        let unread = self.gaps.keys(kind).map(|(namespace, name)| (namespace, name.clone()));
        let keys: Vec<_> = self.keys(kind).chain(unread).map(|(namespace, name)| (namespace.clone(), name)).collect();
        keys.iter().for_each(|(namespace, name)| self.remove(kind, namespace, name));
    }

    /// Adds or replaces an object that was cut down, or that does not decode.
    pub fn set_remains(&mut self, kind: Kind, namespace: &Text, name: &Text, remains: Remains) {
        self.set(kind, namespace, name, remains.record);
        self.gaps.open(kind, namespace, name, remains.reach);
    }

    /// The namespace and name of every object of a kind.
    pub fn keys(&self, kind: Kind) -> Box<dyn Iterator<Item = (&Text, Text)> + '_> {
        match self.table(kind) {
            Some(table) => Box::new(table.keys().map(|(namespace, name)| (namespace, name.clone()))),
            None if kind == Kind::Node => {
                Box::new(self.nodes.iter().map(|(id, _)| (&NO_NAMESPACE, self.nodes.name(id).clone())))
            }
            None => {
                let finished =
                    self.lingering.keys().filter(|(namespace, name)| self.pods.named(namespace, name).is_none());
                Box::new(self.pods.keys().chain(finished.map(|(namespace, name)| (namespace, name.clone()))))
            }
        }
    }

    pub fn count(&self, kind: Kind) -> usize {
        match self.table(kind) {
            Some(table) => table.count(),
            None if kind == Kind::Node => self.nodes.count(),
            None => self.pods.count(),
        }
    }

    fn table(&self, kind: Kind) -> Option<&dyn Keyed> {
        table_of!(self, kind, &)
    }

    fn table_mut(&mut self, kind: Kind) -> Option<&mut dyn Keyed> {
        table_of!(self, kind, &mut)
    }
}

#[derive(Default)]
struct RevisionsByNamespace(HashMap<Text, RevisionIndex>);

impl Keyed for RevisionsByNamespace {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        Box::new(self.0.iter().flat_map(|(namespace, held)| held.names().map(move |name| (namespace, name))))
    }

    fn count(&self) -> usize {
        self.0.values().map(RevisionIndex::len).sum()
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        if let Some(held) = self.0.get_mut(namespace) {
            held.remove(name);
            if held.len() == 0 {
                self.0.remove(namespace);
            }
        }
    }
}
