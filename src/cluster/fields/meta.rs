//! Object metadata, reduced to what is read.

use std::borrow::Cow;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::labels::{Labels, Text};
use super::presence::Present;

pub const MODE_KEY: &str = "elbowroom.dev/mode";
pub const SPREAD_KEY: &str = "elbowroom.dev/spread";
pub const REPAIRED_KEY: &str = "elbowroom.dev/repaired";
pub const INJECTED_KEY: &str = "elbowroom.dev/injected";
pub const LAST_APPLIED_KEY: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const RESTARTED_KEY: &str = "kubectl.kubernetes.io/restartedAt";
pub const HOST_KEY: &str = "kubernetes.io/hostname";
pub const OS_KEY: &str = "kubernetes.io/os";
pub const ZONE_KEY: &str = "topology.kubernetes.io/zone";
pub const TEMPLATE_HASH_KEY: &str = "pod-template-hash";
pub const ROLLOUT_HASH_KEY: &str = "rollouts-pod-template-hash";
/// The labels that a ReplicaSet adds to its template.
pub const REPLICA_SET_KEYS: [&str; 2] = [TEMPLATE_HASH_KEY, ROLLOUT_HASH_KEY];
pub const WAIVED_KEY: &str = "elbowroom.dev/waive";
pub const DELETION_COST_KEY: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The field manager under which the server writes deletion costs.
pub const COST_MANAGER: &str = "elbowroom";
pub const REVISION_HASH_KEY: &str = "controller-revision-hash";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta<'a> {
    pub name: Text,
    pub generate_name: Text,
    pub namespace: Text,
    pub uid: Text,
    pub generation: u64,
    pub labels: Labels,
    #[serde(borrow)]
    pub annotations: Option<Annotations<'a>>,
    pub owner_references: Vec<OwnerReference>,
    pub creation_timestamp: Option<Text>,
    /// For a pod, when its grace period ends.
    pub deletion_timestamp: Option<Text>,
    pub finalizers: Vec<Text>,
    /// Left as it came, since it is half the text of an object and seldom needed.
    #[serde(borrow)]
    pub managed_fields: Option<&'a RawValue>,
}

impl<'a> Meta<'a> {
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn annotation<T>(&self, read: impl FnOnce(&Annotations<'a>) -> Option<T>) -> Option<T> {
        read(self.annotations.as_ref()?)
    }

    /// A duration in place of `true` ends by itself.
    pub fn is_undisruptable(&self) -> bool {
        self.annotation(|all| all.do_not_disrupt.clone()).is_some_and(|value| value == "true")
    }

    /// The entries of `managedFields`.
    pub fn managers<Entry: Deserialize<'a>>(&self) -> Vec<Entry> {
        self.managed_fields.and_then(|entries| serde_json::from_str(entries.get()).ok()).unwrap_or_default()
    }

    /// The manifest of the last client-side apply.
    pub fn last_applied(&self) -> Option<serde_json::Value> {
        let text = self.annotation(|all| serde_json::from_str::<String>(all.last_applied?.get()).ok())?;
        serde_json::from_str(&text).ok()
    }
}

/// The metadata of a template.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Labelled {
    pub labels: Labels,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Annotations<'a> {
    #[serde(rename = "elbowroom.dev/mode")]
    pub mode: Option<Text>,
    #[serde(rename = "elbowroom.dev/spread")]
    pub spread: Option<Text>,
    #[serde(rename = "elbowroom.dev/repaired")]
    pub repaired: Option<Cow<'a, str>>,
    #[serde(rename = "elbowroom.dev/injected")]
    pub injected: Option<Cow<'a, str>>,
    /// Left escaped, since it is large and seldom needed.
    #[serde(rename = "kubectl.kubernetes.io/last-applied-configuration", borrow)]
    pub last_applied: Option<&'a RawValue>,
    #[serde(rename = "deployment.kubernetes.io/desired-replicas")]
    pub desired_replicas: Option<Text>,
    #[serde(rename = "deployment.kubernetes.io/max-replicas")]
    pub max_replicas: Option<Text>,
    #[serde(rename = "deployment.kubernetes.io/revision")]
    pub revision: Option<Text>,
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    pub deletion_cost: Option<Text>,
    #[serde(rename = "cluster.x-k8s.io/owner-name")]
    pub machine_owner: Option<Text>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/node-selector")]
    pub node_selector: Option<Text>,
    #[serde(rename = "openshift.io/node-selector")]
    pub project_selector: Option<Text>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/defaultTolerations")]
    pub default_tolerations: Option<Cow<'a, str>>,
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    pub do_not_disrupt: Option<Text>,
    #[serde(rename = "meta.helm.sh/release-name")]
    pub helm_release: Option<Text>,
    #[serde(rename = "argocd.argoproj.io/tracking-id")]
    pub argo_tracking_id: Option<Text>,
    #[serde(rename = "elbowroom.dev/waive")]
    pub waived: Option<Text>,
    #[serde(rename = "helm.sh/hook")]
    pub helm_hook: Option<Text>,
    #[serde(rename = "argocd.argoproj.io/hook")]
    pub argo_hook: Option<Text>,
    #[serde(rename = "argocd.argoproj.io/sync-wave")]
    pub sync_wave: Option<Text>,
    #[serde(rename = "helm.sh/hook-weight")]
    pub hook_weight: Option<Text>,
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    pub selected_node: Option<Text>,
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    pub retired_storage_class: Option<Text>,
    #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
    pub is_default_class: Option<Text>,
    #[serde(rename = "storageclass.beta.kubernetes.io/is-default-class")]
    pub retired_is_default_class: Option<Text>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub controller: bool,
}

impl OwnerReference {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Text,
    pub status: Text,
    pub reason: Text,
    pub message: Quote,
    #[serde(rename = "lastHeartbeatTime")]
    pub heartbeat: Option<Text>,
    #[serde(rename = "lastTransitionTime")]
    pub transition: Option<Text>,
}

/// Seconds since 1970.
pub type Time = u32;

pub fn time(written: Option<&Text>) -> Option<Time> {
    written?.parse::<Timestamp>().ok()?.as_second().try_into().ok()
}

const LONGEST_QUOTE: usize = 500;

/// A message from a status or an Event. Admission plugins write these, so they can be of any length.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Text")]
pub struct Quote(pub Text);

impl From<Text> for Quote {
    fn from(text: Text) -> Self {
        match text.len() {
            ..=LONGEST_QUOTE => Self(text),
            _ => Self(format!("{}...", &text[..text.floor_char_boundary(LONGEST_QUOTE)]).into()),
        }
    }
}

pub fn condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

/// A decoding error without its position, which is in JSON that no user has seen.
pub fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(what, _)| what).to_owned()
}

/// The usual outline of an API object.
#[derive(Deserialize)]
pub struct Object<'a, Spec: Default, Status: Default = Present> {
    #[serde(borrow)]
    pub metadata: Meta<'a>,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}
