//! One node, as it arrives.

use serde::Deserialize;

use crate::cluster::fields::image::PulledImages;
use crate::cluster::fields::meta::{Condition, Object, Time, condition, time};
use crate::cluster::fields::pod_spec::Effect;
use crate::cluster::fields::resources::Resources;
use crate::cluster::fields::sharing::SharedList;
use crate::cluster::{Labels, Taint, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub labels: Labels,
    /// Those that keep pods out.
    pub taints: Box<[Taint]>,
    /// Those with the effect `PreferNoSchedule`, which only score.
    pub soft_taints: Box<[Taint]>,
    pub images: PulledImages,
    pub allocatable: Resources,
    /// With what the system reserves.
    pub capacity: Resources,
    pub cordoned: bool,
    /// Its kubelet does not report Ready, so pods on it neither start nor stop.
    pub dead: bool,
    /// Under Cluster API, its MachineSet or MachinePool.
    pub machine_owner: Option<Text>,
    /// It is annotated so that Karpenter does not replace it.
    pub is_undisruptable: bool,
    /// Of its kubelet, or 0.
    pub minor_version: u16,
    pub declared_features: SharedList<Text>,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    #[default]
    Cluster,
    /// It is only played, and is like the node of this name.
    CopyOf(Text),
    /// It is only played, and nothing shows what its drivers will publish.
    Imagined,
}

impl Node {
    /// With its last heartbeat, which is kept apart since it changes nothing of the node.
    pub fn decode(json: &str) -> serde_json::Result<(Self, Option<Time>)> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            taints: Vec<Taint>,
            unschedulable: bool,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            allocatable: Option<Resources>,
            capacity: Resources,
            conditions: Vec<Condition>,
            #[serde(alias = "elbowroomImages")]
            images: PulledImages,
            #[serde(rename = "declaredFeatures")]
            declared_features: SharedList<Text>,
            #[serde(rename = "nodeInfo")]
            node_info: Info,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Info {
            kubelet_version: Text,
        }
        let Object::<Spec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let (soft_taints, taints): (Vec<_>, Vec<_>) =
            spec.taints.into_iter().partition(|taint| taint.effect == Effect::PreferNoSchedule);
        let ready = condition(&status.conditions, "Ready");
        let node = Self {
            machine_owner: metadata.annotation(|all| all.machine_owner.clone()),
            is_undisruptable: metadata.is_undisruptable(),
            minor_version: status
                .node_info
                .kubelet_version
                .split('.')
                .nth(1)
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            declared_features: status.declared_features,
            origin: Origin::Cluster,
            labels: metadata.labels,
            taints: taints.into(),
            soft_taints: soft_taints.into(),
            images: status.images,
            allocatable: status.allocatable.unwrap_or_else(|| status.capacity.clone()),
            capacity: status.capacity,
            cordoned: spec.unschedulable,
            dead: ready.is_some_and(|ready| ready.status != "True"),
        };
        Ok((node, ready.and_then(|ready| time(ready.heartbeat.as_ref().max(ready.transition.as_ref())))))
    }
}
