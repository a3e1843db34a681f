//! What only an Argo Rollout has: `pkg/apis/rollouts/v1alpha1/types.go`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::labels::Text;
use super::presence::Present;
use super::strategy::{Amount, Strategy};

#[derive(Clone, Debug, PartialEq)]
pub struct ArgoRollout {
    pub strategy: ArgoStrategy,
    pub workload_ref: Option<WorkloadReference>,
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
    anti_affinity: AntiAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Canary {
    pub steps: Box<[Step]>,
    pub traffic_routing: Option<TrafficRouting>,
    pub dynamic_stable_scale: bool,
    pub min_pods_per_replica_set: u32,
    #[serde(deserialize_with = "amount")]
    max_surge: Option<Amount>,
    #[serde(deserialize_with = "amount")]
    max_unavailable: Option<Amount>,
    anti_affinity: AntiAffinity,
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
