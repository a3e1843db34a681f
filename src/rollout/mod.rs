//! What would the controller do? Each workload kind has a file, and [`Forecast`] gives the verdicts.

mod daemon_set;
mod deployment;
mod deployment_search;
mod forecast;
pub mod growth;
mod hazards;
mod lineup;
mod outcomes;
mod scaling;
mod stateful_set;
mod stateful_set_search;
pub mod trace;
mod unmodelled;

pub use forecast::{Forecast, Simulation};
use serde::Serialize;
pub use unmodelled::fargate_nodes;

use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::nodes::Nodes;
use crate::cluster::strategy::Strategy;
use crate::cluster::workload::Workload;
use crate::placement::budget::Budget;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Whichever nodes the scheduler picks, and whichever old pods the controller deletes.
    Completes,
    Stalls,
    MayStall,
    Unknown,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Completes => "completes",
            Self::Stalls => "stalls",
            Self::MayStall => "may-stall",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// The create or update itself.
    Apply,
    /// A restart after it has finished.
    NextRollout,
}

/// What decided a verdict, where it was not the pods' search for room.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Unmodelled(&'static str),
    Rejected(String),
    SingleNodeVolume(Text),
    DeadNodes(usize),
    /// An ordered StatefulSet waits for an old pod that is not ready.
    UnreadyPod,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdicts {
    pub apply: Verdict,
    /// `None` if `apply` stalls.
    pub next_rollout: Option<Verdict>,
    /// Whether every old pod is replaced, even if some new ones stay Pending.
    pub turnover: Verdict,
    pub note: Option<Note>,
}

impl Verdicts {
    pub const COMPLETE: Self = Self {
        apply: Verdict::Completes,
        next_rollout: Some(Verdict::Completes),
        turnover: Verdict::Completes,
        note: None,
    };

    pub fn unknown(why: &'static str) -> Self {
        let (unknown, note) = (Verdict::Unknown, Some(Note::Unmodelled(why)));
        Self { apply: unknown, next_rollout: Some(unknown), turnover: unknown, note }
    }

    pub fn of(&self, phase: Phase) -> Option<Verdict> {
        if phase == Phase::Apply { Some(self.apply) } else { self.next_rollout }
    }

    pub fn all_complete(&self) -> bool {
        self.apply == Verdict::Completes && self.next_rollout == Some(Verdict::Completes)
    }

    /// The first certain stall, else the first possible one.
    pub fn trouble(&self) -> Option<(Phase, Verdict)> {
        let cases = [Verdict::Stalls, Verdict::MayStall].map(|it| [(Phase::Apply, it), (Phase::NextRollout, it)]);
        cases.into_iter().flatten().find(|&(phase, verdict)| self.of(phase) == Some(verdict))
    }

    /// Makes one verdict at least this bad.
    fn worsen(&mut self, phase: Phase, to: Verdict, note: &Note) {
        let held = self.of(phase);
        if held == Some(Verdict::Completes) || (to == Verdict::Stalls && held.is_some_and(|it| it != to)) {
            match phase {
                Phase::Apply => {
                    (self.apply, self.next_rollout) = (to, self.next_rollout.filter(|_| to != Verdict::Stalls))
                }
                Phase::NextRollout => self.next_rollout = Some(to),
            }
            if self.trouble() == Some((phase, to)) {
                self.note = Some(note.clone());
            }
        }
    }
}

/// A workload as submitted, and the cluster that it meets.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub cluster: &'a Cluster,
    /// The cluster's own, or a copy with nodes added or taken away.
    pub nodes: &'a Nodes,
    pub workload: &'a Workload,
    /// The stored object, on an update.
    pub previous: Option<&'a Workload>,
    pub budget: &'a Budget,
}

/// What can be varied without compiling the rules again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub replicas: u32,
    pub strategy: Strategy,
    /// Imagined room for this many more pods, each on a node of its own.
    pub spare_nodes: u32,
}

impl Plan {
    pub fn of(workload: &Workload) -> Self {
        Self { replicas: workload.replicas, strategy: workload.strategy, spare_nodes: 0 }
    }
}
