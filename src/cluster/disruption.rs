//! PodDisruptionBudgets.

use serde::Deserialize;

use super::labels::{Selector, Text};
use super::meta::{Condition, Object, Quote, condition};
use super::strategy::Amount;

#[derive(Clone, Debug, Default)]
pub struct DisruptionBudget {
    /// `None` matches no pod.
    pub selector: Option<Selector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub always_evicts_unready: bool,
    /// Why its controller failed, after which it allows nothing.
    pub sync_failure: Option<Quote>,
    /// As its controller last counted, which also knows the replicas of custom resources.
    pub expected_pods: Option<u32>,
}

impl DisruptionBudget {
    pub(super) fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            selector: Option<Selector>,
            min_available: Option<Amount>,
            max_unavailable: Option<Amount>,
            unhealthy_pod_eviction_policy: Text,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            conditions: Vec<Condition>,
            expected_pods: Option<u32>,
        }
        let Object::<Spec, Status> { spec, status, .. } = serde_json::from_str(json)?;
        let failure = condition(&status.conditions, "DisruptionAllowed").filter(|state| state.reason == "SyncFailed");
        Ok(Self {
            selector: spec.selector,
            min_available: spec.min_available,
            max_unavailable: spec.max_unavailable,
            always_evicts_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            sync_failure: failure.map(|failure| failure.message.clone()),
            expected_pods: status.expected_pods,
        })
    }
}
