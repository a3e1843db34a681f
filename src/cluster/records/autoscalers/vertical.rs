//! The requests that a VerticalPodAutoscaler gives each new pod.

use serde::Deserialize;

use crate::cluster::Text;
use crate::cluster::fields::meta::Object;
use crate::cluster::fields::resources::Resources;
use crate::cluster::records::limits::ScaleTarget;

#[derive(Clone, Debug, PartialEq)]
pub struct VerticalAutoscaler {
    pub target: ScaleTarget,
    /// Of two with one target, the older decides.
    pub created: Option<Text>,
    pub containers: Vec<Recommendation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recommendation {
    pub container: Text,
    /// Within the bounds of its policy.
    pub requests: Resources,
    /// Otherwise its limits keep their ratio to the requests.
    pub keeps_limits: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    target_ref: ScaleTarget,
    update_policy: UpdatePolicy,
    resource_policy: ResourcePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy {
    update_mode: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourcePolicy {
    container_policies: Vec<Policy>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    container_name: Text,
    mode: Text,
    min_allowed: Resources,
    max_allowed: Resources,
    controlled_resources: Option<Vec<Text>>,
    controlled_values: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    recommendation: Recommended,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Recommended {
    container_recommendations: Vec<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    container_name: Text,
    target: Resources,
}

impl VerticalAutoscaler {
    /// `None` for one that only recommends.
    pub fn decode(json: &str) -> serde_json::Result<Option<Self>> {
        let Object::<Spec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let policy_for =
            |name: &str| spec.resource_policy.container_policies.iter().find(|it| it.container_name == name);
        let recommendation = |Target { container_name, target }| {
            let policy = policy_for(&container_name).or_else(|| policy_for("*")).cloned().unwrap_or_default();
            let is_controlled = |name: &Text| policy.controlled_resources.as_ref().is_none_or(|all| all.contains(name));
            let bounded = |(name, amount): (Text, i64)| {
                let most = policy.max_allowed.get(&name).copied().filter(|&most| most > 0).unwrap_or(i64::MAX);
                let amount = amount.max(policy.min_allowed.amount(&name)).min(most);
                (name, amount)
            };
            let requests = target.entries().filter(|(name, _)| is_controlled(name)).map(bounded).collect();
            let keeps_limits = policy.controlled_values == "RequestsOnly";
            (policy.mode != "Off").then_some(Recommendation { container: container_name, requests, keeps_limits })
        };
        let containers =
            status.recommendation.container_recommendations.into_iter().filter_map(recommendation).collect();
        let record = Self { target: spec.target_ref.clone(), created: metadata.creation_timestamp, containers };
        Ok((spec.update_policy.update_mode != "Off").then_some(record))
    }
}
