//! Compact records of a cluster, and their indexes. Watches and files fill the same [`Cluster`].

pub mod autoscalers;
mod column;
pub mod digest;
pub mod disruption;
pub mod evidence;
pub mod gaps;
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
mod slab;
pub mod storage;
pub mod strategy;
mod table;
pub mod topology;
pub mod workload;

use std::borrow::Cow;

use autoscalers::{AutoscalerStatus, NodePool, STATUS_CONFIG_MAP};
use disruption::DisruptionBudget;
use evidence::{CreateFailure, Quote};
use foldhash::HashMap;
use gaps::Gaps;
use labels::{Labels, Text};
use limits::{LimitRange, PodAutoscaler, PriorityClass, Quota, RuntimeClass};
use nodes::Nodes;
use oversize::Remains;
use pods::Pods;
use record::{Kind, NAME_KEY, Namespace, Record};
use revisions::{Revision, Revisions};
use storage::{Claim, StorageDriver, Volume};
use table::{Keyed, Table};
use workload::{Workload, WorkloadId, WorkloadKind};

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
    workloads: [Table<Box<Workload>>; 3],
    replica_sets: History,
    controller_revisions: History,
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

    fn history(&self, namespace: &str, kind: WorkloadKind) -> Option<&Revisions> {
        let history = if kind == WorkloadKind::Deployment { &self.replica_sets } else { &self.controller_revisions };
        history.0.get(namespace)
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
            Record::Namespace(it) => self.namespaces.put(namespace, name, it),
            Record::Node(node) => _ = self.nodes.put(name, node),
            Record::Pod(mut pod) => {
                match pod.unschedulable.take() {
                    Some(why) => self.unschedulable.put(namespace, name, why),
                    None => self.unschedulable.remove(namespace, name),
                }
                self.pods.put(&mut self.nodes, namespace, name, pod);
            }
            Record::CreateFailure(event) => self.create_failures.put(namespace, name, event),
            Record::Revision(mut it) => {
                if let (Some(active), Some(owner)) = (&mut it.revision.active, self.workload(namespace, &it.owner))
                    && active.template == owner.template
                {
                    active.template = owner.template.clone();
                }
                let history =
                    if kind == Kind::ReplicaSet { &mut self.replica_sets } else { &mut self.controller_revisions };
                history.0.entry(namespace.clone()).or_default().put(it);
            }
            Record::Workload(mut it) => {
                let shared = self.history(namespace, it.id.kind).and_then(|held| held.shared(&it.id, &it.template));
                it.template = shared.unwrap_or(it.template);
                it.namespace = namespace.clone();
                self.workloads[it.id.kind as usize].put(namespace, name, Box::new(it));
            }
            Record::LimitRange(it) => self.limit_ranges.put(namespace, name, it),
            Record::Quota(it) => self.quotas.put(namespace, name, it),
            Record::PodAutoscaler(it) => self.pod_autoscalers.put(namespace, name, it),
            Record::DisruptionBudget(it) => self.disruption_budgets.put(namespace, name, it),
            Record::Claim(it) => self.claims.put(namespace, name, it),
            Record::Volume(it) => self.volumes.put(namespace, name, it),
            Record::StorageDriver(it) => self.storage_drivers.put(namespace, name, it),
            Record::PriorityClass(it) => self.priority_classes.put(namespace, name, it),
            Record::RuntimeClass(it) => self.runtime_classes.put(namespace, name, it),
            Record::NodePool(it) => self.node_pools.put(namespace, name, it),
            Record::AutoscalerStatus(it) if name == STATUS_CONFIG_MAP => {
                self.autoscaler_statuses.put(namespace, name, it)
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

/// Revisions by namespace.
#[derive(Default)]
struct History(HashMap<Text, Revisions>);

impl Keyed for History {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        Box::new(self.0.iter().flat_map(|(namespace, held)| held.names().map(move |name| (namespace, name))))
    }

    fn count(&self) -> usize {
        self.0.values().map(Revisions::len).sum()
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
