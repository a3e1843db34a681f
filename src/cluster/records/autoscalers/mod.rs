//! What Karpenter and Cluster Autoscaler say of the nodes that they may add.

pub mod scaled_object;
pub mod vertical;

use serde::Deserialize;

use crate::cluster::fields::meta::{Condition, Labelled, Object, Time, condition, time};
use crate::cluster::fields::pod_spec::Effect;
use crate::cluster::fields::presence::Present;
use crate::cluster::fields::resources::Resources;
use crate::cluster::{Labels, Requirement, Taint, Text};

pub const NODE_POOL_KEY: &str = "karpenter.sh/nodepool";
pub const STATUS_CONFIG_MAP: &str = "cluster-autoscaler-status";

/// A Karpenter NodePool.
#[derive(Clone, Debug, Default)]
pub struct NodePool {
    pub labels: Labels,
    pub requirements: Vec<Requirement>,
    pub taints: Box<[Taint]>,
    pub startup_taints: Vec<Taint>,
    /// What is left under each of its limits.
    pub headroom: Resources,
    /// False for a pool of fixed size, and for one that is being deleted.
    pub can_grow: bool,
    /// Only a ready pool launches nodes. A manifest has no conditions yet, and is taken to become ready.
    pub is_ready: bool,
    /// Its `terminationGracePeriod` is set, after which no pod holds up the replacement of a node.
    pub bounds_drains: bool,
}

impl NodePool {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            template: NodeTemplate,
            limits: Resources,
            replicas: Option<u64>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct NodeTemplate {
            metadata: Labelled,
            spec: NodeSpec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct NodeSpec {
            requirements: Vec<Requirement>,
            taints: Vec<Taint>,
            startup_taints: Vec<Taint>,
            termination_grace_period: Present,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            resources: Resources,
            conditions: Vec<Condition>,
        }
        let Object::<Spec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let NodeSpec { requirements, taints, startup_taints, termination_grace_period } = spec.template.spec;
        let is_ready = condition(&status.conditions, "Ready").is_some_and(|ready| ready.status == "True");
        let left = |(name, limit): (Text, i64)| (name.clone(), limit - status.resources.amount(&name));
        Ok(Self {
            labels: spec.template.metadata.labels.with(NODE_POOL_KEY, metadata.name),
            requirements,
            taints: taints.into_iter().filter(|taint| taint.effect != Effect::PreferNoSchedule).collect(),
            startup_taints,
            headroom: spec.limits.entries().map(left).collect(),
            can_grow: spec.replicas.is_none() && metadata.deletion_timestamp.is_none(),
            is_ready: is_ready || status.conditions.is_empty(),
            bounds_drains: termination_grace_period.0,
        })
    }
}

/// One of Cluster Autoscaler's node groups.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeGroup {
    /// The cloud provider's name for it.
    pub name: Text,
    /// The nodes that have registered.
    pub size: u32,
    /// How many more it may have.
    pub headroom: u32,
    pub hindrance: Option<Hindrance>,
    /// The cloud has been asked for more nodes than have registered.
    pub is_growing: bool,
}

/// Why a group gets no new node for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hindrance {
    /// A scale-up failed, and will be tried again later.
    BackOff,
    Unhealthy,
    /// So many nodes are not ready that the autoscaler does nothing.
    ClusterUnhealthy,
}

/// The status ConfigMap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AutoscalerStatus {
    /// Empty where it lists none in YAML, as while the autoscaler starts.
    pub groups: Vec<NodeGroup>,
    written: Option<Time>,
}

impl AutoscalerStatus {
    /// It is written every ten seconds. The autoscaler fails its own health check after ten minutes without a loop.
    pub fn is_silent_at(&self, present: Time) -> bool {
        self.written.is_some_and(|written| written.saturating_add(600) < present)
    }

    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ConfigMap {
            data: Data,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Data {
            status: String,
        }
        Ok(Self::parse(&serde_json::from_str::<ConfigMap>(json)?.data.status))
    }

    fn parse(status: &str) -> Self {
        let options = serde_saphyr::options! { with_snippet: false };
        let status: serde_json::Value = serde_saphyr::from_str_with_options(status, options).unwrap_or_default();
        Self { groups: node_groups(&status).unwrap_or_default(), written: written(&status) }
    }
}

/// As Go prints a time: `2026-01-02 03:04:05.678 +0000 UTC`.
fn written(status: &serde_json::Value) -> Option<Time> {
    let [date, clock, offset, ..] = status["time"].as_str()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    time(Some(&format!("{date}T{clock}{offset}").into()))
}

fn node_groups(status: &serde_json::Value) -> Option<Vec<NodeGroup>> {
    let group = |group: &serde_json::Value| {
        let health = &group["health"];
        let size = health["nodeCounts"]["registered"]["total"].as_u64().or(health["cloudProviderTarget"].as_u64())?;
        let headroom = health["maxSize"].as_u64()?.saturating_sub(size).try_into().ok()?;
        let cluster_health = status["clusterWide"]["health"]["status"].as_str();
        let hindrance = match (cluster_health, health["status"].as_str(), group["scaleUp"]["status"].as_str()) {
            (Some("Unhealthy"), ..) => Some(Hindrance::ClusterUnhealthy),
            (.., Some("Backoff")) => Some(Hindrance::BackOff),
            (_, Some("Unhealthy"), _) | (.., Some("Unhealthy")) => Some(Hindrance::Unhealthy),
            _ => None,
        };
        let is_growing = hindrance.is_none() && group["scaleUp"]["status"] == "InProgress";
        let name = group["name"].as_str()?.into();
        Some(NodeGroup { name, size: size.try_into().ok()?, headroom, hindrance, is_growing })
    };
    status["nodeGroups"].as_array()?.iter().map(group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_groups_size_and_headroom() {
        let status = "time: 2026-01-02 03:04:05 +0000 UTC\nautoscalerStatus: Running\nnodeGroups:\n\
            - name: general\n  health:\n    nodeCounts: {registered: {total: 3, ready: 3}}\n    \
              cloudProviderTarget: 4\n    minSize: 1\n    maxSize: 10\n\
            - name: https://example.test/groups/full-grp\n  health: {cloudProviderTarget: 2, minSize: 2, maxSize: 2}\n";
        let group = |name: &str, size, headroom| NodeGroup {
            name: name.into(),
            size,
            headroom,
            hindrance: None,
            is_growing: false,
        };
        let groups = vec![group("general", 3, 7), group("https://example.test/groups/full-grp", 2, 0)];
        assert_eq!(AutoscalerStatus::parse(status), AutoscalerStatus { groups, written: Some(1_767_323_045) });
    }

    #[test]
    fn a_status_without_groups_tells_nothing() {
        for status in ["", "autoscalerStatus: Initializing\n", "Cluster-autoscaler status at noon:\nInitializing"] {
            assert_eq!(AutoscalerStatus::parse(status), AutoscalerStatus::default());
        }
    }
}
