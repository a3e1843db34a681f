//! PodDisruptionBudgets.

use serde::Deserialize;

use crate::cluster::fields::meta::{Condition, Object, condition};
use crate::cluster::{Amount, Quote, Selector, Text};

pub const LONGHORN_COMPONENT_KEY: &str = "longhorn.io/component";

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
    /// What keeps it, such as "Cluster db". That undoes an edit, and may lift the budget for a drain.
    pub operator: Option<Text>,
}

impl DisruptionBudget {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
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
        let Object::<Spec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let owner = metadata.controller().or(metadata.owner_references.first());
        // Longhorn leaves no owner reference on the budgets of its instance managers.
        let is_longhorns = spec.selector.as_ref().is_some_and(|selector| selector.mentions(LONGHORN_COMPONENT_KEY));
        let operator = match owner {
            Some(owner) => Some(format!("{} {}", owner.kind, owner.name).into()),
            None => is_longhorns.then(|| "Longhorn".into()),
        };
        let failure = condition(&status.conditions, "DisruptionAllowed").filter(|state| state.reason == "SyncFailed");
        Ok(Self {
            selector: spec.selector,
            min_available: spec.min_available,
            max_unavailable: spec.max_unavailable,
            always_evicts_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            sync_failure: failure.map(|failure| failure.message.clone()),
            expected_pods: status.expected_pods,
            operator,
        })
    }
}
