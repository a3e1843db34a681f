//! A create or an update, and what kind of change it is.

use super::validity::{self, Invalid};
use crate::cluster::fields::meta::describe;
use crate::cluster::{Cluster, Manifest, StrategyType, Text, Workload, WorkloadKind};

pub struct Submission<'a> {
    pub new: Manifest<'a>,
    pub old: Option<Manifest<'a>>,
}

impl<'a> Submission<'a> {
    /// Fails for an object that the API server will reject.
    pub fn decode(kind: WorkloadKind, namespace: &Text, new: &'a str, old: Option<&'a str>) -> Result<Self, Invalid> {
        let decode = |json| {
            let mut manifest = Manifest::decode(kind, json).map_err(|error| Invalid::from(describe(&error)))?;
            manifest.workload.namespace = namespace.clone();
            Ok::<_, Invalid>(manifest)
        };
        let submission = Self { new: decode(new)?, old: old.map(decode).transpose()? };
        validity::check(&submission.new, submission.previous())?;
        Ok(submission)
    }

    pub fn previous(&self) -> Option<&Workload> {
        self.old.as_ref().map(|old| &old.workload)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Create,
    Rollout,
    /// A rollout to a template that the workload has had before.
    Rollback,
    /// Scaling, a label, a strategy edit, or any edit while it is paused.
    NoRollout,
}

impl Change {
    pub fn of(cluster: &Cluster, workload: &Workload, previous: Option<&Workload>) -> Self {
        let Some(previous) = previous else { return Self::Create };
        let history = cluster.revisions(&workload.namespace, &workload.id);
        let is_held = workload.paused || workload.strategy.kind == StrategyType::OnDelete;
        if is_held || (workload.digest == previous.digest && !previous.paused) {
            Self::NoRollout
        } else if history.iter().any(|revision| revision.digest == workload.digest) {
            Self::Rollback
        } else {
            Self::Rollout
        }
    }
}
