//! What Kubernetes itself says of workloads and pods that are stuck.

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::fields::meta::{Condition, condition};
use crate::cluster::{Quote, Text};

/// From a workload's status.
#[derive(Clone, Debug, PartialEq)]
pub enum Distress {
    ReplicaFailure(Quote),
    /// A quota refuses a pod, within the progress deadline. Old pods may be about to make room.
    OverQuota(Quote),
    ProgressDeadlineExceeded(Quote),
    /// A StatefulSet or a DaemonSet has no condition for pods that it fails to create, only these counts.
    PodsMissing {
        existing: u32,
        wanted: u32,
    },
    /// A Job has no pod, which is also so while it backs off. Only an Event tells whether one was refused.
    BetweenPods,
    /// Argo Rollouts does nothing for such a Rollout.
    InvalidSpec(Quote),
    /// Argo Rollouts has gone back to the stable revision, and stays there.
    Aborted(Quote),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    #[serde(alias = "currentPodHash")]
    pub update_revision: Text,
    /// Argo Rollouts writes a string.
    observed_generation: Value,
    /// A CronJob writes a list.
    active: Value,
    conditions: Vec<Condition>,
    abort: bool,
    replicas: u32,
    available_replicas: u32,
    desired_number_scheduled: u32,
    current_number_scheduled: u32,
}

impl WorkloadStatus {
    fn describes(&self, generation: u64) -> bool {
        self.observed_generation.as_u64().is_some_and(|observed| observed >= generation)
    }

    pub fn of_deployment(&self) -> Option<Distress> {
        let failure = condition(&self.conditions, "ReplicaFailure").filter(|failure| failure.status == "True");
        let progress = condition(&self.conditions, "Progressing");
        let overdue = progress.filter(|progress| progress.reason == "ProgressDeadlineExceeded");
        match (failure.map(|failure| failure.message.clone()), overdue) {
            (Some(why), None) if why.0.contains("exceeded quota") => Some(Distress::OverQuota(why)),
            (Some(why), _) => Some(Distress::ReplicaFailure(why)),
            (None, overdue) => overdue.map(|overdue| Distress::ProgressDeadlineExceeded(overdue.message.clone())),
        }
    }

    pub fn of_rollout(&self) -> Option<Distress> {
        let invalid = condition(&self.conditions, "InvalidSpec").filter(|invalid| invalid.status == "True");
        let aborted = condition(&self.conditions, "Progressing").filter(|progress| progress.reason == "RolloutAborted");
        match invalid {
            Some(invalid) => Some(Distress::InvalidSpec(invalid.message.clone())),
            None if self.abort => Some(Distress::Aborted(aborted.map(|it| it.message.clone()).unwrap_or_default())),
            None => self.of_deployment(),
        }
    }

    /// With every pod available, the controller has nothing to wait for before it creates the next.
    pub fn of_stateful_set(&self, generation: u64, wanted: u32) -> Option<Distress> {
        (self.describes(generation) && self.replicas < wanted && self.available_replicas == self.replicas)
            .then_some(Distress::PodsMissing { existing: self.replicas, wanted })
    }

    pub fn has_finished(&self) -> bool {
        let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
        self.conditions.iter().any(|end| end.status == "True" && ends.contains(&end.kind.as_str()))
    }

    pub fn of_job(&self, wanted: u32) -> Option<Distress> {
        (self.active.as_u64().unwrap_or(0) < wanted.into()).then_some(Distress::BetweenPods)
    }

    pub fn of_daemon_set(&self, generation: u64) -> Option<Distress> {
        let existing = self.current_number_scheduled;
        let wanted = self.desired_number_scheduled;
        (self.describes(generation) && existing < wanted).then_some(Distress::PodsMissing { existing, wanted })
    }
}

/// A `FailedCreate` Event.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CreateFailure {
    pub involved_object: Involved,
    pub message: Quote,
    pub last_timestamp: Option<Text>,
    reason: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Involved {
    pub kind: Text,
    pub name: Text,
}

impl CreateFailure {
    pub const REASON: &str = "FailedCreate";

    /// `None` for any other Event.
    pub fn decode(json: &str) -> serde_json::Result<Option<Self>> {
        Ok(Some(serde_json::from_str::<Self>(json)?).filter(|event| event.reason == Self::REASON))
    }
}
