//! One pod, as it arrives.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::pod_shape::{PodShape, container_resources};
use super::unready::Unready;
use super::workload::{WorkloadId, WorkloadKind};
use super::workload_kind::History;
use crate::cluster::fields::meta::{COST_MANAGER, Condition, DELETION_COST_KEY, Meta, Object, Time, condition, time};
use crate::cluster::fields::resources::Resources;
use crate::cluster::fields::sharing::SharedText;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::{PodSpec, Quote, Requirements, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Unbound,
    Unready,
    Ready,
    /// It only delays others, so it is not counted against them.
    Terminating,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The controlling object's name. For a Deployment's pod that is the ReplicaSet.
    pub name: Text,
    /// Its kind, with the group if a kind of workload has the same name.
    pub kind: SharedText,
    pub workload: Option<WorkloadId>,
}

impl Owner {
    fn of(pod: &Meta) -> Self {
        let Some(controller) = pod.controller() else { return Self::default() };
        let workload = match (controller.group(), controller.kind.as_str()) {
            ("apps", "ReplicaSet") => {
                let kind = WorkloadKind::behind_revision(History::ReplicaSets, |key| pod.labels.contains(key));
                Some(Self::namesake_of(&controller.name, kind, pod.labels.get(kind.api().revision_key)))
            }
            (group, kind) => {
                WorkloadKind::in_group(group, kind).map(|kind| WorkloadId { kind, name: controller.name.clone() })
            }
        };
        let kind = WorkloadKind::told_apart(controller.group(), &controller.kind);
        Self { name: controller.name.clone(), kind: kind.into(), workload }
    }

    /// A Job, a DaemonSet or a static pod's node. None has the `scale` subresource that a disruption budget may ask.
    pub fn lacks_scale(&self) -> bool {
        self.workload.as_ref().map_or(*self.kind == "Node", |id| !id.kind.api().has_scale())
    }

    /// For a pod that is only played, and has no ReplicaSet.
    pub fn directly(id: &WorkloadId) -> Self {
        Self { name: id.name.clone(), kind: Text::new_static(id.kind.name()).into(), workload: Some(id.clone()) }
    }

    /// The kind and the name under which this pod of its is told of. The API server takes any text in an owner
    /// reference, but only that of a real object is plain.
    pub fn known_as(&self, pod: &Text) -> (Text, Text) {
        let is_plain = |text: &str| {
            (1..=253).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it))
        };
        match is_plain(&self.kind) && is_plain(&self.name) && *self.kind != "Node" {
            true => (Text::clone(&self.kind), self.name.clone()),
            false => ("Pod".into(), pod.clone()),
        }
    }

    pub fn is_a(&self, kind: WorkloadKind) -> bool {
        self.workload.as_ref().is_some_and(|workload| workload.kind == kind)
    }

    /// A DaemonSet, or the node of a static pod.
    pub fn is_tied_to_its_node(&self) -> bool {
        self.workload.as_ref().map_or(self.lacks_scale(), |id| !id.kind.api().has_replicas)
    }

    /// The workload that a ReplicaSet is named after.
    pub fn namesake_of(replica_set: &str, kind: WorkloadKind, hash: Option<&Text>) -> WorkloadId {
        let name = hash.and_then(|hash| replica_set.strip_suffix(hash.as_str())?.strip_suffix('-'));
        WorkloadId { kind, name: name.unwrap_or(replica_set).into() }
    }
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub shape: PodShape,
    pub made_from: MadeFrom,
    pub owner: Owner,
    pub node: Text,
    pub state: PodState,
    /// Its phase is past Pending, so a disruption budget has a say in evicting it.
    pub has_started: bool,
    /// When a kubelet took it up. Of two pods of one priority, the scheduler preempts the later one.
    pub start_time: Time,
    /// That time, or for a pod without one when it was made. It is 0 if neither is known.
    pub since: Time,
    pub deletion_cost: DeletionCost,
    /// What the scheduler says, if it has found no node for it.
    pub unschedulable: Option<Quote>,
    pub unready: Option<Box<Unready>>,
    pub lingering: Option<Lingering>,
    /// When one of its conditions last changed.
    pub changed: Time,
    /// Only one that lingers is kept, and only as such.
    pub has_finished: bool,
}

/// The start time of a pod that has none yet.
pub const NOT_STARTED: Time = Time::MAX;

/// Of the ready pods of a ReplicaSet, the cheapest is deleted first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeletionCost {
    /// The pod has no annotation at all, which a JSON Patch must allow for.
    #[default]
    NoAnnotations,
    Unset,
    Ours(i32),
    Others(i32),
}

impl DeletionCost {
    fn of(pod: &Meta) -> Self {
        #[derive(Deserialize)]
        struct Entry<'a> {
            manager: Option<Text>,
            #[serde(borrow, rename = "fieldsV1")]
            fields: Option<&'a RawValue>,
        }
        let Some(annotations) = &pod.annotations else { return Self::NoAnnotations };
        let Some(written) = &annotations.deletion_cost else { return Self::Unset };
        let wrote_it = |entry: &Entry| {
            entry.manager.as_deref() == Some(COST_MANAGER)
                && entry.fields.is_some_and(|fields| fields.get().contains(DELETION_COST_KEY))
        };
        let value = written.parse().unwrap_or(0);
        if pod.managers().iter().any(wrote_it) { Self::Ours(value) } else { Self::Others(value) }
    }

    pub fn value(self) -> i32 {
        match self {
            Self::NoAnnotations | Self::Unset => 0,
            Self::Ours(value) | Self::Others(value) => value,
        }
    }

    pub fn ours(self) -> Option<i32> {
        if let Self::Ours(value) = self { Some(value) } else { None }
    }
}

/// A pod that has been deleted and is still there, or that a finalizer would keep.
#[derive(Clone, Debug, PartialEq)]
pub struct Lingering {
    pub owner: Owner,
    pub node: Text,
    /// The end of its grace period, once it is deleted.
    pub deadline: Option<Time>,
    pub finalizer: Option<Text>,
}

impl Lingering {
    /// A deleted pod that is still there so long after its grace period is taken to stay.
    const OVERDUE: Time = 300;

    fn of(pod: &Meta, node: &Text, owner: &Owner) -> Option<Self> {
        let deadline = time(pod.deletion_timestamp.as_ref());
        // The Job controller takes its own off as soon as the pod has stopped.
        let finalizer = pod.finalizers.iter().find(|name| *name != "batch.kubernetes.io/job-tracking");
        let lingers = deadline.is_some() || finalizer.is_some();
        lingers.then(|| Self { owner: owner.clone(), node: node.clone(), deadline, finalizer: finalizer.cloned() })
    }

    pub fn is_overdue_at(&self, present: Time) -> bool {
        self.deadline.is_some_and(|deadline| deadline.saturating_add(Self::OVERDUE) < present)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Text,
    start_time: Option<Text>,
    nominated_node_name: Text,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    /// These two are those of the whole pod, by default from 1.36.
    resources: Option<Requirements>,
    allocated_resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: Text,
    resources: Option<Requirements>,
    allocated_resources: Resources,
}

impl Pod {
    /// `None` for a pod that has finished, unless it lingers.
    pub fn decode(json: &str) -> serde_json::Result<Option<Self>> {
        let Object::<PodSpec, Status> { metadata, mut spec, status } = serde_json::from_str(json)?;
        let owner = Owner::of(&metadata);
        let lingering = Lingering::of(&metadata, &spec.node_name, &owner);
        let has_finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        if has_finished && lingering.is_none() {
            return Ok(None);
        }
        // During an in-place resize the scheduler charges the larger size, unless the new one can never fit.
        let infeasible =
            condition(&status.conditions, "PodResizePending").is_some_and(|pending| pending.reason == "Infeasible");
        let charged = |asked: &Resources, actual: &Requirements, allocated: &Resources| {
            let held = actual.requests.max(allocated);
            if infeasible { held } else { held.max(asked) }
        };
        let mut containers = container_resources(&spec);
        let statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        let sized: HashMap<_, _> =
            statuses.filter(|status| status.resources.is_some()).map(|status| (&status.name, status)).collect();
        for ((_, asked), (_, container)) in containers.iter_mut().zip(spec.all_containers()) {
            if let Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) =
                sized.get(&container.name)
            {
                asked.requests = charged(&asked.requests, actual, allocated_resources);
            }
        }
        let written = spec.resources.clone();
        if let (Some(asked), Some(actual)) = (&mut spec.resources, &status.resources) {
            let held = charged(&asked.requests, actual, &status.allocated_resources);
            asked.requests = held
                .entries()
                .filter(|(name, _)| asked.requests.contains(name))
                .collect::<Resources>()
                .or(&asked.requests);
        }
        let state = if metadata.deletion_timestamp.is_some() {
            PodState::Terminating
        } else if spec.node_name.is_empty() {
            PodState::Unbound
        } else if condition(&status.conditions, "Ready")
            .map_or(status.phase == "Running", |ready| ready.status == "True")
        {
            PodState::Ready
        } else {
            PodState::Unready
        };
        let deletion_cost = DeletionCost::of(&metadata);
        let is_undisruptable = metadata.is_undisruptable();
        let shape = PodShape { is_undisruptable, ..PodShape::new(metadata.labels, &spec, &containers) };
        spec.resources = written;
        // A pod that preempts others is marked too, until they have gone.
        let is_refused = |scheduled: &&Condition| {
            state == PodState::Unbound && scheduled.reason == "Unschedulable" && status.nominated_node_name.is_empty()
        };
        let refusal = condition(&status.conditions, "PodScheduled").filter(is_refused);
        let unschedulable = refusal.map(|refusal| refusal.message.clone());
        let has_started = status.phase != "Pending";
        let node = Text::clone(&spec.node_name);
        // A DaemonSet replaces its pod's node affinity with the name of one node.
        if owner.is_a(WorkloadKind::DaemonSet)
            && !node.is_empty()
            && let Some(affinity) = &mut spec.affinity
        {
            affinity.node_affinity.required = None;
        }
        let made_from = MadeFrom::pod(spec, &metadata.name);
        let start_time = time(status.start_time.as_ref());
        let since = start_time.or_else(|| time(metadata.creation_timestamp.as_ref())).unwrap_or(0);
        Ok(Some(Self {
            shape,
            made_from,
            owner,
            node,
            state,
            has_started,
            start_time: start_time.unwrap_or(NOT_STARTED),
            since,
            deletion_cost,
            unschedulable,
            unready: (state == PodState::Unready).then(|| Unready::decode(json).map(Box::new)).transpose()?,
            lingering,
            changed: time(status.conditions.iter().filter_map(|it| it.transition.as_ref()).max()).unwrap_or(0),
            has_finished,
        }))
    }

    /// One that a controller has just made.
    pub fn unbound(shape: PodShape, made_from: MadeFrom, owner: Owner) -> Self {
        Self {
            shape,
            made_from,
            owner,
            node: Text::default(),
            state: PodState::Unbound,
            has_started: false,
            start_time: NOT_STARTED,
            since: 0,
            deletion_cost: DeletionCost::default(),
            unschedulable: None,
            unready: None,
            lingering: None,
            changed: 0,
            has_finished: false,
        }
    }
}

/// The number that ends the name of a StatefulSet's pod.
pub fn ordinal_in(name: &str) -> Option<u32> {
    name.rsplit_once('-')?.1.parse().ok()
}
