//! The kinds of workload, and how each looks in the API. What its controller does is in `kinds`.

use std::fmt;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::batch::v1 as batch;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::evidence::{Distress, WorkloadStatus};
use crate::cluster::fields::meta::{Meta, REVISION_HASH_KEY, ROLLOUT_HASH_KEY, TEMPLATE_HASH_KEY};
use crate::cluster::{Amount, Strategy, StrategyType, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Rollout,
    Job,
    CronJob,
}

/// Where a kind keeps its earlier templates.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    ReplicaSets,
    ControllerRevisions,
    None,
}

pub type TypeError = serde_path_to_error::Error<serde_json::Error>;

pub struct KindApi {
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    /// Otherwise it runs a pod on each node.
    pub has_replicas: bool,
    /// Its pods finish, and it never rolls.
    pub runs_once: bool,
    /// Otherwise it is only ever warned of.
    pub may_be_patched_or_denied: bool,
    /// A JSON pointer to the object that has the template in its `spec`.
    pub template_holder: &'static str,
    pub has_ordinals: bool,
    pub strategy_field: &'static str,
    pub default_strategy: Strategy,
    pub history: History,
    /// The label that tells one revision's pods from another's.
    pub revision_key: &'static str,
    /// That label's value, from a revision's metadata.
    pub revision_hash: for<'m> fn(&'m Meta) -> Option<&'m Text>,
    /// From its status, its generation and its replicas.
    pub distress: fn(&WorkloadStatus, u64, u32) -> Option<Distress>,
    pub check_types: fn(&Value) -> Result<(), TypeError>,
}

impl KindApi {
    pub fn has_scale(&self) -> bool {
        self.has_replicas && !self.runs_once
    }
}

const fn rolling(max_surge: Amount, max_unavailable: Amount) -> Strategy {
    Strategy { kind: StrategyType::RollingUpdate, max_surge, max_unavailable, partition: 0 }
}

pub fn decodes_as<T: DeserializeOwned>(value: &Value) -> Result<(), TypeError> {
    serde_path_to_error::deserialize::<_, T>(value).map(drop)
}

const DEPLOYMENT: KindApi = KindApi {
    name: "Deployment",
    group: "apps",
    version: "v1",
    plural: "deployments",
    has_replicas: true,
    runs_once: false,
    may_be_patched_or_denied: true,
    template_holder: "",
    has_ordinals: false,
    strategy_field: "strategy",
    default_strategy: rolling(Amount::Percent(25), Amount::Percent(25)),
    history: History::ReplicaSets,
    revision_key: TEMPLATE_HASH_KEY,
    revision_hash: |revision| revision.labels.get(TEMPLATE_HASH_KEY),
    distress: |status, _, _| status.of_deployment(),
    check_types: decodes_as::<apps::Deployment>,
};

const STATEFUL_SET: KindApi = KindApi {
    name: "StatefulSet",
    plural: "statefulsets",
    has_ordinals: true,
    strategy_field: "updateStrategy",
    default_strategy: rolling(Amount::Count(0), Amount::Count(1)),
    history: History::ControllerRevisions,
    revision_key: REVISION_HASH_KEY,
    revision_hash: |revision| Some(&revision.name),
    distress: WorkloadStatus::of_stateful_set,
    check_types: decodes_as::<apps::StatefulSet>,
    ..DEPLOYMENT
};

const DAEMON_SET: KindApi = KindApi {
    name: "DaemonSet",
    plural: "daemonsets",
    has_replicas: false,
    has_ordinals: false,
    revision_hash: |revision| revision.labels.get(REVISION_HASH_KEY),
    distress: |status, generation, _| status.of_daemon_set(generation),
    check_types: decodes_as::<apps::DaemonSet>,
    ..STATEFUL_SET
};

const ROLLOUT: KindApi = KindApi {
    name: "Rollout",
    group: "argoproj.io",
    version: "v1alpha1",
    plural: "rollouts",
    may_be_patched_or_denied: false,
    revision_key: ROLLOUT_HASH_KEY,
    revision_hash: |revision| revision.labels.get(ROLLOUT_HASH_KEY),
    distress: |status, _, _| status.of_rollout(),
    check_types: |_| Ok(()),
    ..DEPLOYMENT
};

const JOB: KindApi = KindApi {
    name: "Job",
    group: "batch",
    plural: "jobs",
    runs_once: true,
    may_be_patched_or_denied: false,
    strategy_field: "",
    default_strategy: Strategy { kind: StrategyType::Recreate, ..DEPLOYMENT.default_strategy },
    history: History::None,
    revision_key: "batch.kubernetes.io/controller-uid",
    distress: |status, _, wanted| status.of_job(wanted),
    check_types: decodes_as::<batch::Job>,
    ..DEPLOYMENT
};

const CRON_JOB: KindApi = KindApi {
    name: "CronJob",
    plural: "cronjobs",
    template_holder: "/spec/jobTemplate",
    distress: |_, _, _| None,
    check_types: decodes_as::<batch::CronJob>,
    ..JOB
};

impl WorkloadKind {
    pub const ALL: [Self; 6] =
        [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::Rollout, Self::Job, Self::CronJob];

    pub fn api(self) -> &'static KindApi {
        match self {
            Self::Deployment => &DEPLOYMENT,
            Self::StatefulSet => &STATEFUL_SET,
            Self::DaemonSet => &DAEMON_SET,
            Self::Rollout => &ROLLOUT,
            Self::Job => &JOB,
            Self::CronJob => &CRON_JOB,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    pub fn in_group(group: &str, name: &str) -> Option<Self> {
        Self::named(name).filter(|kind| kind.api().group == group)
    }

    /// The name of any kind, such that none passes for one of these. OpenKruise has a StatefulSet, and Volcano a Job.
    pub fn told_apart(group: &str, name: &str) -> Text {
        let is_a_namesake = Self::named(name).is_some_and(|known| known.api().group != group);
        if is_a_namesake { format!("{name}.{group}").into() } else { name.into() }
    }

    /// The kind that a ReplicaSet or a ControllerRevision with these labels was made by.
    pub fn behind_revision(history: History, has_label: impl Fn(&str) -> bool) -> Self {
        match history {
            History::ReplicaSets if has_label(ROLLOUT_HASH_KEY) => Self::Rollout,
            History::ReplicaSets | History::None => Self::Deployment,
            History::ControllerRevisions if has_label(REVISION_HASH_KEY) => Self::DaemonSet,
            History::ControllerRevisions => Self::StatefulSet,
        }
    }

    pub fn name(self) -> &'static str {
        self.api().name
    }

    pub fn api_version(self) -> String {
        format!("{}/{}", self.api().group, self.api().version)
    }
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for WorkloadKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
