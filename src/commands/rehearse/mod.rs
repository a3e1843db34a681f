//! What taking nodes away would do. Pods are evicted and placed again one by one, whatever owns them.
//!
//! A rehearsal is played in several runs, with the scheduler's scores and in random orders. Its verdict is `may-stall`
//! where they differ.

pub mod drain;
mod exposure;
pub mod upgrade;

use serde::Serialize;

use crate::cluster::Cluster;
use crate::cluster::records::record::Kind;

#[derive(Default, Serialize)]
pub struct Rehearsed {
    pub drain: Option<drain::Drain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drains: Option<Vec<drain::Drain>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<upgrade::Upgrade>,
}

impl Rehearsed {
    pub fn fails(&self) -> bool {
        self.drain.iter().chain(self.drains.iter().flatten()).any(drain::Drain::fails)
            || self.upgrade.as_ref().is_some_and(upgrade::Upgrade::fails)
    }
}

/// A kind that every drain depends on, and that could not be read in full.
fn unread_kind(cluster: &Cluster) -> Option<Kind> {
    let is_unread = |&kind: &Kind| cluster.gaps.is_forbidden(kind) || cluster.gaps.keys(kind).next().is_some();
    [Kind::DisruptionBudget, Kind::Pod].into_iter().find(is_unread)
}

/// How many runs to play, where each places so many pods on so many nodes.
fn runs(pods: usize, nodes: usize) -> u64 {
    const LOOKS: usize = 2_000_000;
    // A few pods on a few nodes can pack badly in one order of hundreds, and are quick to play.
    let most = if pods <= 32 && nodes <= 32 { 400 } else { 48 };
    (LOOKS / (pods.max(1) * nodes.max(50))).clamp(1, most) as u64
}
