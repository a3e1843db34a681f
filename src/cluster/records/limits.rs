//! Objects that change or limit a pod when it is created, and those that scale a workload.

use serde::Deserialize;

use super::workload::{WorkloadId, WorkloadKind};
use crate::cluster::fields::labels::{Operator, SortedMap};
use crate::cluster::fields::resources::Resources;
use crate::cluster::{Labels, Quantity, Requirement, Text, Toleration};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limit {
    #[serde(rename = "type")]
    pub applies_to: Text,
    pub min: Resources,
    pub max: Resources,
    pub default: Resources,
    pub default_request: Resources,
    pub max_limit_request_ratio: SortedMap<Quantity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub spec: QuotaSpec,
    pub status: QuotaStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub hard: Resources,
    pub scopes: Vec<Text>,
    pub scope_selector: ScopeSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScopeSelector {
    pub match_expressions: Vec<ScopeRequirement>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WrittenScope")]
pub struct ScopeRequirement(pub Requirement);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenScope {
    scope_name: Text,
    operator: Operator,
    #[serde(default)]
    values: Box<[Text]>,
}

impl From<WrittenScope> for ScopeRequirement {
    fn from(WrittenScope { scope_name, operator, values }: WrittenScope) -> Self {
        Self(Requirement { key: scope_name, operator, values })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub used: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    pub preemption_policy: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    pub overhead: Overhead,
    pub scheduling: Scheduling,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub pod_fixed: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

/// A HorizontalPodAutoscaler's spec.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAutoscaler {
    pub scale_target_ref: ScaleTarget,
    pub min_replicas: Option<u32>,
    pub max_replicas: u32,
}

impl PodAutoscaler {
    /// The fewest and the most replicas that it leaves a running workload.
    pub fn range(&self) -> (u32, u32) {
        let least = self.min_replicas.unwrap_or(1).max(1);
        (least, self.max_replicas.max(least))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleTarget {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
}

impl ScaleTarget {
    /// `None` for a kind that is not judged. Custom resources reuse names such as StatefulSet, in groups with a dot.
    pub fn workload(&self) -> Option<WorkloadId> {
        self.of_any_kind().filter(|id| id.kind.api().has_replicas)
    }

    /// The same with the kinds that have no replicas.
    pub fn of_any_kind(&self) -> Option<WorkloadId> {
        let kind = match self.api_version.split_once('/') {
            Some((group, _)) if group.contains('.') => WorkloadKind::in_group(group, &self.kind),
            _ => WorkloadKind::named(&self.kind),
        };
        Some(WorkloadId { kind: kind?, name: self.name.clone() })
    }
}
