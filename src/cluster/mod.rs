//! Compact records of a cluster, and their indexes. Watches and files fill the same [`Cluster`].

pub mod autoscalers;
mod column;
pub mod digest;
pub mod disruption;
pub mod evidence;
pub mod gaps;
pub mod image;
mod label_index;
pub mod labels;
pub mod limits;
pub mod manager;
pub mod meta;
pub mod nodes;
pub mod oversize;
pub mod pod;
pub mod pod_shape;
pub mod pod_spec;
pub mod pods;
pub mod quantity;
pub mod record;
pub mod resources;
pub mod revisions;
pub mod storage;
pub mod strategy;
mod table;
pub mod topology;
pub mod workload;
pub mod workload_kind;

use std::borrow::Cow;

use autoscalers::{AutoscalerStatus, NodePool, STATUS_CONFIG_MAP};
use disruption::DisruptionBudget;
use evidence::CreateFailure;
use foldhash::HashMap;
use gaps::Gaps;
use labels::{Labels, Text};
use limits::{LimitRange, PodAutoscaler, PriorityClass, Quota, RuntimeClass};
use meta::Quote;
use nodes::Nodes;
use oversize::Remains;
use pods::Pods;
use record::{Kind, NAME_KEY, Namespace, Record};
use revisions::{OwnedRevision, Revision, RevisionIndex};
use storage::{Claim, StorageDriver, Volume};
use table::{Keyed, Table};
use workload::{Workload, WorkloadId, WorkloadKind};
use workload_kind::History;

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
    pub volumes: Table<Volume>,
    pub storage_drivers: Table<StorageDriver>,
    pub priority_classes: Table<PriorityClass>,
    pub runtime_classes: Table<RuntimeClass>,
    pub node_pools: Table<NodePool>,
    pub autoscaler_statuses: Table<AutoscalerStatus>,
    pub create_failures: Table<CreateFailure>,
    /// By pod.
    pub unschedulable: Table<Quote>,
    pub gaps: Gaps,
    workloads: [Table<Box<Workload>>; WorkloadKind::ALL.len()],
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
            Kind::StorageDriver => Some($($borrow)+ $cluster.storage_drivers),
            Kind::PriorityClass => Some($($borrow)+ $cluster.priority_classes),
            Kind::RuntimeClass => Some($($borrow)+ $cluster.runtime_classes),
            Kind::NodePool => Some($($borrow)+ $cluster.node_pools),
            Kind::AutoscalerStatus => Some($($borrow)+ $cluster.autoscaler_statuses),
        }
    };
}

impl Cluster {
    pub fn workload(&self, namespace: &str, id: &WorkloadId) -> Option<&Workload> {
        self.workloads[id.kind as usize].get(namespace, &id.name).map(Box::as_ref)
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().flat_map(Table::values).map(Box::as_ref)
    }

    /// Oldest first.
    pub fn revisions(&self, namespace: &str, owner: &WorkloadId) -> &[Revision] {
        self.history(namespace, owner.kind).map_or(&[], |revisions| revisions.of(owner))
    }

    /// The orphaned revisions that the workload's controller would take over.
    pub fn adoptable_revisions<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Revision> + Clone {
        let orphans = self.revisions(&workload.namespace, &OwnedRevision::nobody(workload.id.kind));
        orphans.iter().filter(|orphan| {
            orphan.active.as_ref().is_some_and(|active| workload.selector.matches(&active.template.labels))
        })
    }

    fn history(&self, namespace: &str, kind: WorkloadKind) -> Option<&RevisionIndex> {
        let history = match kind.api().history {
            History::ReplicaSets => &self.replica_sets,
            History::ControllerRevisions => &self.controller_revisions,
        };
        history.0.get(namespace)
    }

    pub fn bound_volume(&self, namespace: &str, claim: &str) -> Option<&Volume> {
        self.volumes.named(&self.claims.get(namespace, claim)?.volume_name)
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
            Record::Node(node) => _ = self.nodes.put(name, node),
            Record::Pod(mut pod) => {
                match pod.unschedulable.take() {
                    Some(why) => self.unschedulable.put(namespace, name, why),
                    None => self.unschedulable.remove(namespace, name),
                }
                self.pods.put(&mut self.nodes, namespace, name, pod);
            }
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
                history.0.entry(namespace.clone()).or_default().put(record);
            }
            Record::Workload(mut record) => {
                let shared =
                    self.history(namespace, record.id.kind).and_then(|held| held.shared(&record.id, &record.template));
                record.template = shared.unwrap_or(record.template);
                record.namespace = namespace.clone();
                self.workloads[record.id.kind as usize].put(namespace, name, Box::new(record));
            }
            Record::LimitRange(record) => self.limit_ranges.put(namespace, name, record),
            Record::Quota(record) => self.quotas.put(namespace, name, record),
            Record::PodAutoscaler(record) => self.pod_autoscalers.put(namespace, name, record),
            Record::DisruptionBudget(record) => self.disruption_budgets.put(namespace, name, record),
            Record::Claim(record) => self.claims.put(namespace, name, record),
            Record::Volume(record) => self.volumes.put(namespace, name, record),
            Record::StorageDriver(record) => self.storage_drivers.put(namespace, name, record),
            Record::PriorityClass(record) => self.priority_classes.put(namespace, name, record),
            Record::RuntimeClass(record) => self.runtime_classes.put(namespace, name, record),
            Record::NodePool(record) => self.node_pools.put(namespace, name, record),
            Record::AutoscalerStatus(record) if name == STATUS_CONFIG_MAP => {
                self.autoscaler_statuses.put(namespace, name, record)
            }
            Record::AutoscalerStatus(_) => {}
        }
    }

    pub fn remove(&mut self, kind: Kind, namespace: &str, name: &str) {
        self.gaps.close(kind, namespace, name);
        match self.table_mut(kind) {
            Some(table) => table.remove(namespace, name),
            None if kind == Kind::Node => self.nodes.remove(name),
            None => {
                self.unschedulable.remove(namespace, name);
                self.pods.remove(&mut self.nodes, namespace, name);
            }
        }
    }

    /// Leaves out an object that does not decode.
    pub fn skip(&mut self, kind: Kind, namespace: &str, name: &str) {
        self.remove(kind, namespace, name);
        self.gaps.open(kind, namespace, name);
    }

    /// Adds or replaces an object that was cut down.
    pub fn set_remains(&mut self, kind: Kind, namespace: &Text, name: &Text, remains: Remains) {
        self.set(kind, namespace, name, remains.record);
        if remains.leaves_gap {
            self.gaps.open(kind, namespace, name);
        }
    }

    /// The namespace and name of every object of a kind.
    pub fn keys(&self, kind: Kind) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        static NO_NAMESPACE: Text = Text::new_static("");
        match self.table(kind) {
            Some(table) => table.keys(),
            None if kind == Kind::Node => {
                Box::new(self.nodes.iter().map(|(id, _)| (&NO_NAMESPACE, self.nodes.name(id))))
            }
            None => Box::new(self.pods.keys()),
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
