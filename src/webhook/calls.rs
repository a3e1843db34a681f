//! What the leader's calls to the API server share.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};

/// Of the Lease and of the ConfigMap.
pub const STATE_NAME: &str = "elbowroom-audit";
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(PATIENCE, call).await.context("timed out")??)
}

/// The HTTP status, if the API server answered.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

/// Whether trying again soon is of no use.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    matches!(status_of(error), Some(400 | 403 | 404 | 422))
}

/// Logs a failure once, until it has passed.
#[derive(Default)]
pub struct Complaint(Cell<Option<bool>>);

impl Complaint {
    pub fn make(&self, what: &str, error: &anyhow::Error) {
        if self.0.replace(Some(is_refusal(error))) != Some(is_refusal(error)) {
            tracing::warn!(%error, "{what}");
        }
    }

    pub fn withdraw(&self) {
        self.0.set(None);
    }
}
