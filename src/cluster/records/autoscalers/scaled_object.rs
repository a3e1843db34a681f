//! KEDA's ScaledObjects: `apis/keda/v1alpha1/scaledobject_types.go`.

use serde::Deserialize;

use crate::cluster::Text;
use crate::cluster::records::limits::{PodAutoscaler, ScaleTarget};

pub const PAUSED_REPLICAS_KEY: &str = "autoscaling.keda.sh/paused-replicas";
const DEFAULT_MOST: u32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct ScaledObject {
    /// The HorizontalPodAutoscaler that KEDA keeps for it while it is not paused.
    pub hpa: PodAutoscaler,
    hpa_name: Text,
    pub has_default_maximum: bool,
    /// It lifts a workload from 0 replicas even while no trigger is active.
    pub never_idles: bool,
    pub pause: Option<Pause>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    AsItIs,
    At(u32),
}

impl ScaledObject {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Written {
            metadata: Metadata,
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            annotations: Option<Annotations>,
        }
        #[derive(Default, Deserialize)]
        struct Annotations {
            #[serde(rename = "autoscaling.keda.sh/paused")]
            paused: Option<Text>,
            #[serde(rename = "autoscaling.keda.sh/paused-replicas")]
            paused_replicas: Option<Text>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            scale_target_ref: ScaleTarget,
            min_replica_count: Option<u32>,
            max_replica_count: Option<u32>,
            idle_replica_count: Option<u32>,
            advanced: Option<Advanced>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Advanced {
            horizontal_pod_autoscaler_config: Option<Named>,
        }
        #[derive(Deserialize)]
        struct Named {
            name: Option<Text>,
        }
        let Written { metadata, spec } = serde_json::from_str(json)?;
        let Annotations { paused, paused_replicas } = metadata.annotations.unwrap_or_default();
        let pause = match paused_replicas {
            Some(count) => Some(count.parse().map_or(Pause::AsItIs, Pause::At)),
            None => paused.filter(|value| !is_false(value)).map(|_| Pause::AsItIs),
        };
        let mut target = spec.scale_target_ref;
        if target.kind.is_empty() {
            target.kind = Text::new_static("Deployment");
        }
        Ok(Self {
            hpa: PodAutoscaler {
                scale_target_ref: target,
                min_replicas: spec.min_replica_count,
                max_replicas: spec.max_replica_count.unwrap_or(DEFAULT_MOST),
            },
            hpa_name: spec.advanced.and_then(|held| held.horizontal_pod_autoscaler_config?.name).unwrap_or_default(),
            has_default_maximum: spec.max_replica_count.is_none(),
            never_idles: spec.min_replica_count > Some(0) && spec.idle_replica_count.is_none(),
            pause,
        })
    }

    /// Whether KEDA makes an HPA called `hpa_name` for it. One of the default name may be left from before a renaming.
    pub fn owns(&self, own_name: &str, hpa_name: &str) -> bool {
        self.hpa_name == hpa_name || hpa_name.strip_prefix("keda-hpa-") == Some(own_name)
    }
}

/// By Go's `ParseBool`. KEDA takes what does not parse for true.
fn is_false(value: &str) -> bool {
    matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE")
}
