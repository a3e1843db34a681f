//! How bad things are for a workload that runs. `audit` and the server's watch rank by it alike.

use serde::Serialize;

use super::evidence::Evidence;
use super::stall::Stall;
use crate::cluster::{Workload, WorkloadKind};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    StuckNow,
    NextRolloutStalls,
    MayStall,
    NoSpareNode,
    PiledUp,
    /// `audit` lists this and the next two as advice.
    ScalesPastRoom,
    BlocksDrains,
    NotJudged,
    Advice,
    Healthy,
}

impl Severity {
    pub fn of_stall(workload: &Workload, stall: &Stall, evidence: Option<&Evidence>) -> Self {
        let makes_pods_now = !workload.paused && workload.id.kind != WorkloadKind::CronJob;
        if !stall.certain {
            Self::MayStall
        } else if stall.is_immediate() && (makes_pods_now || evidence.is_some_and(Evidence::is_certain)) {
            Self::StuckNow
        } else {
            Self::NextRolloutStalls
        }
    }

    pub fn of_evidence(evidence: &Evidence) -> Self {
        if evidence.is_certain() { Self::StuckNow } else { Self::MayStall }
    }

    /// The reason of an Event.
    pub fn name(self) -> &'static str {
        match self {
            Self::StuckNow => "StuckNow",
            Self::NextRolloutStalls => "NextRolloutStalls",
            Self::MayStall => "MayStall",
            Self::NoSpareNode => "NoSpareNode",
            Self::PiledUp => "PiledUp",
            Self::ScalesPastRoom => "ScalesPastRoom",
            Self::BlocksDrains => "BlocksDrains",
            Self::NotJudged => "NotJudged",
            Self::Advice => "Advice",
            Self::Healthy => "Healthy",
        }
    }
}
