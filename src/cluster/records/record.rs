//! The kinds of object that the engine reads, and their compact records.

use k8s_openapi::api::{apps, autoscaling, core, node, policy, resource, scheduling, storage};
use serde::Deserialize;

use super::autoscalers::scaled_object::ScaledObject;
use super::autoscalers::vertical::VerticalAutoscaler;
use super::autoscalers::{AutoscalerStatus, NodePool};
use super::claim::Claim;
use super::devices::{Allocation, DeviceClass, DeviceRequests, ResourceSlice};
use super::disruption::DisruptionBudget;
use super::evidence::CreateFailure;
use super::limits::{LimitRange, PodAutoscaler, PriorityClass, Quota, RuntimeClass};
use super::manifest::Manifest;
use super::pod::Pod;
use super::storage::{StorageClass, StorageDriver, StorageNode, Volume};
use super::storage_capacity::StorageCapacity;
use super::workload::{Workload, WorkloadKind};
use super::workload_kind::KindApi;
use crate::cluster::fields::meta::Object;
use crate::cluster::fields::meta::Time;
use crate::cluster::fields::presence::Present;
use crate::cluster::fields::sharing::for_keeps;
use crate::cluster::index::revisions::OwnedRevision;
use crate::cluster::{Labels, Node, Toleration};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Namespace,
    Node,
    Pod,
    ReplicaSet,
    ControllerRevision,
    Workload(WorkloadKind),
    LimitRange,
    Quota,
    PodAutoscaler,
    Claim,
    Volume,
    StorageDriver,
    StorageClass,
    StorageNode,
    ScaledObject,
    PriorityClass,
    RuntimeClass,
    DeviceClass,
    ResourceSlice,
    ResourceClaim,
    ResourceClaimTemplate,
    StorageCapacity,
    VerticalAutoscaler,
    NodePool,
    AutoscalerStatus,
    DisruptionBudget,
    CreateFailure,
}

/// Where a kind lives in the API.
pub struct Endpoint {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Endpoint {
    fn of<R: k8s_openapi::Resource>() -> Self {
        Self { group: R::GROUP, version: R::VERSION, kind: R::KIND, plural: R::URL_PATH_SEGMENT }
    }

    /// As `kubectl auth can-i` takes it, such as `nodepools.karpenter.sh`.
    pub fn resource(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').into()
    }
}

impl Kind {
    const SUPPORTING: [Self; 26] = [
        Self::Namespace,
        Self::Node,
        Self::Pod,
        Self::ReplicaSet,
        Self::ControllerRevision,
        Self::LimitRange,
        Self::Quota,
        Self::PodAutoscaler,
        Self::Claim,
        Self::Volume,
        Self::StorageDriver,
        Self::StorageClass,
        Self::StorageNode,
        Self::ScaledObject,
        Self::PriorityClass,
        Self::RuntimeClass,
        Self::DeviceClass,
        Self::ResourceSlice,
        Self::ResourceClaim,
        Self::ResourceClaimTemplate,
        Self::StorageCapacity,
        Self::VerticalAutoscaler,
        Self::NodePool,
        Self::AutoscalerStatus,
        Self::DisruptionBudget,
        Self::CreateFailure,
    ];

    pub const ALL: [Self; Self::SUPPORTING.len() + WorkloadKind::ALL.len()] = {
        let mut all = [Self::Namespace; _];
        let mut index = 0;
        while index < all.len() {
            all[index] = match index.checked_sub(Self::SUPPORTING.len()) {
                None => Self::SUPPORTING[index],
                Some(workload) => Self::Workload(WorkloadKind::ALL[workload]),
            };
            index += 1;
        }
        all
    };

    /// What the webhook needs. Events are only quoted.
    pub fn watched() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|kind| *kind != Self::CreateFailure)
    }

    /// A kind that many clusters lack, or that an earlier release's role may not read.
    pub fn is_optional(self) -> bool {
        match self {
            Self::Workload(kind) => !kind.api().may_be_patched_or_denied,
            Self::DeviceClass
            | Self::ResourceSlice
            | Self::ResourceClaim
            | Self::ResourceClaimTemplate
            | Self::StorageCapacity
            | Self::VerticalAutoscaler
            | Self::DisruptionBudget
            | Self::NodePool
            | Self::AutoscalerStatus
            | Self::ScaledObject
            | Self::StorageClass
            | Self::StorageNode => true,
            _ => false,
        }
    }

    pub fn endpoint(self) -> Endpoint {
        match self {
            Self::Namespace => Endpoint::of::<core::v1::Namespace>(),
            Self::Node => Endpoint::of::<core::v1::Node>(),
            Self::Pod => Endpoint::of::<core::v1::Pod>(),
            Self::ReplicaSet => Endpoint::of::<apps::v1::ReplicaSet>(),
            Self::ControllerRevision => Endpoint::of::<apps::v1::ControllerRevision>(),
            Self::Workload(kind) => {
                let &KindApi { group, version, name, plural, .. } = kind.api();
                Endpoint { group, version, kind: name, plural }
            }
            Self::LimitRange => Endpoint::of::<core::v1::LimitRange>(),
            Self::Quota => Endpoint::of::<core::v1::ResourceQuota>(),
            Self::PodAutoscaler => Endpoint::of::<autoscaling::v2::HorizontalPodAutoscaler>(),
            Self::Claim => Endpoint::of::<core::v1::PersistentVolumeClaim>(),
            Self::Volume => Endpoint::of::<core::v1::PersistentVolume>(),
            Self::StorageDriver => Endpoint::of::<storage::v1::CSIDriver>(),
            Self::StorageClass => Endpoint::of::<storage::v1::StorageClass>(),
            Self::StorageNode => Endpoint::of::<storage::v1::CSINode>(),
            Self::ScaledObject => {
                Endpoint { group: "keda.sh", version: "v1alpha1", kind: "ScaledObject", plural: "scaledobjects" }
            }
            Self::PriorityClass => Endpoint::of::<scheduling::v1::PriorityClass>(),
            Self::RuntimeClass => Endpoint::of::<node::v1::RuntimeClass>(),
            Self::DeviceClass => Endpoint::of::<resource::v1::DeviceClass>(),
            Self::ResourceSlice => Endpoint::of::<resource::v1::ResourceSlice>(),
            Self::ResourceClaim => Endpoint::of::<resource::v1::ResourceClaim>(),
            Self::ResourceClaimTemplate => Endpoint::of::<resource::v1::ResourceClaimTemplate>(),
            Self::StorageCapacity => Endpoint::of::<storage::v1::CSIStorageCapacity>(),
            Self::VerticalAutoscaler => Endpoint {
                group: "autoscaling.k8s.io",
                version: "v1",
                kind: "VerticalPodAutoscaler",
                plural: "verticalpodautoscalers",
            },
            Self::NodePool => Endpoint { group: "karpenter.sh", version: "v1", kind: "NodePool", plural: "nodepools" },
            Self::AutoscalerStatus => Endpoint::of::<core::v1::ConfigMap>(),
            Self::DisruptionBudget => Endpoint::of::<policy::v1::PodDisruptionBudget>(),
            Self::CreateFailure => Endpoint::of::<core::v1::Event>(),
        }
    }

    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        Self::ALL.into_iter().find(|known| (known.endpoint().group, known.endpoint().kind) == (group, kind))
    }

    pub fn is_namespaced(self) -> bool {
        use Kind::*;
        !matches!(
            self,
            Namespace
                | Node
                | Volume
                | StorageDriver
                | StorageClass
                | StorageNode
                | PriorityClass
                | RuntimeClass
                | DeviceClass
                | ResourceSlice
                | NodePool
        )
    }

    /// A cluster without any of these can run nothing, now or later.
    pub fn gives_nodes(self) -> bool {
        matches!(self, Self::Node | Self::NodePool | Self::AutoscalerStatus)
    }

    /// Whether whoever has a namespace can write one that we read.
    pub fn is_a_tenants(self) -> bool {
        self.is_namespaced() && !matches!(self, Self::AutoscalerStatus | Self::StorageCapacity)
    }

    /// `None` for an object that means nothing to the engine, such as a finished pod.
    pub fn decode(self, json: &str) -> serde_json::Result<Option<Record>> {
        for_keeps(|| self.record_of(json))
    }

    fn record_of(self, json: &str) -> serde_json::Result<Option<Record>> {
        fn spec<'a, T: Default + Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
            Ok(serde_json::from_str::<Object<T>>(json)?.spec)
        }
        Ok(Some(match self {
            Self::Namespace => {
                let meta = serde_json::from_str::<Object<Present>>(json)?.metadata;
                let selects_nodes =
                    meta.annotation(|held| held.node_selector.clone()).is_some_and(|held| !held.is_empty());
                let tolerations = meta.annotation(|all| serde_json::from_str(all.default_tolerations.as_ref()?).ok());
                let project_selector = meta.annotation(|all| all.project_selector.as_deref().map(pairs_in));
                let labels = meta.labels.with(NAME_KEY, meta.name);
                Record::Namespace(Namespace {
                    labels,
                    selects_nodes,
                    project_selector,
                    default_tolerations: tolerations.unwrap_or_default(),
                })
            }
            Self::Node => Node::decode(json).map(|(node, heartbeat)| Record::Node(node, heartbeat))?,
            Self::Pod => return Ok(Pod::decode(json)?.map(Record::Pod)),
            Self::ReplicaSet | Self::ControllerRevision => {
                return Ok(OwnedRevision::decode(json)?.map(Record::Revision));
            }
            Self::Workload(kind) => return Ok(Manifest::decode(kind, json)?.into_record().map(Record::Workload)),
            Self::DisruptionBudget => Record::DisruptionBudget(DisruptionBudget::decode(json)?),
            Self::CreateFailure => return Ok(CreateFailure::decode(json)?.map(Record::CreateFailure)),
            Self::LimitRange => Record::LimitRange(spec(json)?),
            Self::Quota => Record::Quota(serde_json::from_str(json)?),
            Self::PodAutoscaler => Record::PodAutoscaler(spec(json)?),
            Self::Claim => Record::Claim(Claim::decode(json)?),
            Self::StorageClass => Record::StorageClass(StorageClass::decode(json)?),
            Self::StorageNode => Record::StorageNode(spec(json)?),
            Self::ScaledObject => Record::ScaledObject(ScaledObject::decode(json)?),
            Self::Volume => Record::Volume(Volume::decode(json)?),
            Self::StorageDriver => Record::StorageDriver(spec(json)?),
            Self::PriorityClass => Record::PriorityClass(serde_json::from_str(json)?),
            Self::RuntimeClass => Record::RuntimeClass(serde_json::from_str(json)?),
            Self::DeviceClass => Record::DeviceClass(DeviceClass::decode(json)?),
            Self::ResourceSlice => Record::ResourceSlice(ResourceSlice::decode(json)?),
            Self::ResourceClaim => return Ok(Allocation::decode(json)?.map(Record::Allocation)),
            Self::ResourceClaimTemplate => Record::DeviceRequests(DeviceRequests::decode(json)?),
            Self::StorageCapacity => Record::StorageCapacity(serde_json::from_str(json)?),
            Self::VerticalAutoscaler => return Ok(VerticalAutoscaler::decode(json)?.map(Record::VerticalAutoscaler)),
            Self::NodePool => Record::NodePool(NodePool::decode(json)?),
            Self::AutoscalerStatus => Record::AutoscalerStatus(AutoscalerStatus::decode(json)?),
        }))
    }
}

/// Of `key=value,key=value`.
fn pairs_in(selector: &str) -> Labels {
    let pairs = selector.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.trim().into(), value.trim_start_matches('=').trim().into())).collect()
}

/// The API server gives every namespace this label.
pub const NAME_KEY: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug)]
pub struct Namespace {
    pub labels: Labels,
    /// It has the annotation of the PodNodeSelector admission plugin, which may or may not be on.
    pub selects_nodes: bool,
    /// What OpenShift adds to the node selector of its pods, if it is annotated with that.
    pub project_selector: Option<Labels>,
    /// What the PodTolerationRestriction plugin adds to its pods, which likewise may be off.
    pub default_tolerations: Box<[Toleration]>,
}

#[derive(Clone, Debug)]
pub enum Record {
    Namespace(Namespace),
    /// With its last heartbeat.
    Node(Node, Option<Time>),
    Pod(Pod),
    Revision(OwnedRevision),
    Workload(Workload),
    LimitRange(LimitRange),
    DisruptionBudget(DisruptionBudget),
    CreateFailure(CreateFailure),
    Quota(Quota),
    PodAutoscaler(PodAutoscaler),
    Claim(Claim),
    Volume(Volume),
    StorageDriver(StorageDriver),
    StorageClass(StorageClass),
    StorageNode(StorageNode),
    ScaledObject(ScaledObject),
    PriorityClass(PriorityClass),
    RuntimeClass(RuntimeClass),
    DeviceClass(DeviceClass),
    ResourceSlice(ResourceSlice),
    Allocation(Allocation),
    DeviceRequests(DeviceRequests),
    StorageCapacity(StorageCapacity),
    VerticalAutoscaler(VerticalAutoscaler),
    NodePool(NodePool),
    AutoscalerStatus(AutoscalerStatus),
}
