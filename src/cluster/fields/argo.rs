//! What only an Argo Rollout has: `pkg/apis/rollouts/v1alpha1/types.go`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::labels::{Labels, Text};
use super::meta::{Labelled, Object};
use super::presence::Present;
use super::strategy::{Amount, Strategy};

#[derive(Clone, Debug, PartialEq)]
pub struct ArgoRollout {
    pub strategy: ArgoStrategy,
    pub workload_ref: Option<WorkloadReference>,
    /// Within so many revisions of the stable one, a rollback skips the steps.
    pub rollback_window: u32,
    pub status: ArgoStatus,
    /// It is looked at as it will be once the submitted revision is the stable one.
    pub is_promoted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ArgoStatus {
    /// The hash of the stable revision.
    #[serde(rename = "stableRS")]
    pub stable: Text,
    pub current_step_index: usize,
    pub promote_full: bool,
    pub abort: bool,
}

impl ArgoRollout {
    /// Of a whole Rollout.
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            strategy: ArgoStrategy,
            workload_ref: Option<WorkloadReference>,
            rollback_window: Window,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Window {
            revisions: u32,
        }
        let Object::<Spec, ArgoStatus> { spec, status, .. } = serde_json::from_str(json)?;
        let Spec { strategy, workload_ref, rollback_window } = spec;
        Ok(Self { strategy, workload_ref, rollback_window: rollback_window.revisions, status, is_promoted: false })
    }

    /// The Deployment whose template it borrows.
    pub fn lender(&self) -> Option<&Text> {
        self.workload_ref.as_ref().filter(|reference| reference.kind == "Deployment").map(|reference| &reference.name)
    }
}

/// The workload whose template it borrows.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadReference {
    pub kind: Text,
    pub name: Text,
    pub scale_down: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ArgoStrategy {
    pub canary: Option<Canary>,
    pub blue_green: Option<BlueGreen>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BlueGreen {
    pub preview_replica_count: u32,
    preview_metadata: Labelled,
    active_metadata: Labelled,
    anti_affinity: AntiAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Canary {
    pub steps: Box<[Step]>,
    pub traffic_routing: Option<TrafficRouting>,
    pub dynamic_stable_scale: bool,
    pub min_pods_per_replica_set: u32,
    pub replica_progress_threshold: Option<Threshold>,
    canary_metadata: Labelled,
    stable_metadata: Labelled,
    #[serde(deserialize_with = "amount")]
    max_surge: Option<Amount>,
    #[serde(deserialize_with = "amount")]
    max_unavailable: Option<Amount>,
    anti_affinity: AntiAffinity,
}

/// How many of the pods that a step asks for must be available for it to end.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Threshold {
    #[serde(rename = "type")]
    unit: Text,
    value: i32,
}

impl Threshold {
    /// It can be more than those.
    pub fn of(&self, pods: u32) -> u32 {
        match u32::try_from(self.value) {
            Ok(percent) if self.unit == "Percent" => Amount::Percent(percent).rounded_up(pods),
            Ok(count) => count,
            Err(_) => pods,
        }
    }
}

/// Argo takes any number in quotes for a percentage: `resolveFenceposts` in `utils/replicaset/replicaset.go`.
fn amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Amount>, D::Error> {
    let Some(written) = Option::<Value>::deserialize(deserializer)? else { return Ok(None) };
    match written.as_str().and_then(|text| text.replace('%', "").parse().ok()) {
        Some(percent) => Ok(Some(Amount::Percent(percent))),
        None => Amount::try_from(written).map(Some).map_err(Error::custom),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrafficRouting {
    pub max_traffic_weight: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    pub set_weight: Option<u32>,
    pub set_canary_scale: Option<CanaryScale>,
    /// It starts further ReplicaSets for a while.
    pub experiment: Present,
}

/// With neither field, the scale follows the traffic again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CanaryScale {
    pub replicas: Option<u32>,
    pub weight: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct AntiAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Present,
}

impl ArgoStrategy {
    /// The labels that Argo gives the pods of a revision on trial, and those of the stable one.
    pub fn ephemeral_labels(&self) -> Option<[&Labels; 2]> {
        let of_canary = self.canary.as_ref().map(|it| [&it.canary_metadata.labels, &it.stable_metadata.labels]);
        let of_preview = self.blue_green.as_ref().map(|it| [&it.preview_metadata.labels, &it.active_metadata.labels]);
        of_canary.or(of_preview).filter(|both| both.iter().any(|labels| !labels.is_empty()))
    }

    /// Whether a new pod may not share a node with a stable one.
    pub fn keeps_revisions_apart(&self) -> bool {
        let rules =
            self.canary.iter().map(|it| &it.anti_affinity).chain(self.blue_green.iter().map(|it| &it.anti_affinity));
        rules.into_iter().any(|rule| rule.required.0)
    }

    /// Only a canary without traffic routing has limits on its surge and on what may be unavailable.
    pub fn limits(&self, defaults: Strategy) -> Strategy {
        match self.canary.as_ref().filter(|canary| canary.traffic_routing.is_none()) {
            Some(canary) => Strategy {
                max_surge: canary.max_surge.unwrap_or(defaults.max_surge),
                max_unavailable: canary.max_unavailable.unwrap_or(defaults.max_unavailable),
                ..defaults
            },
            None => Strategy { max_surge: Amount::Percent(100), max_unavailable: Amount::Percent(100), ..defaults },
        }
    }
}
