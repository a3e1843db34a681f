//! Update strategies.

use crate::cluster::{Strategy, Workload};
use crate::rollout::argo::UnmodelledRollout;

/// How many replicas keep serving during a rollout.
pub fn serving(workload: &Workload, strategy: Strategy) -> String {
    let replicas = workload.replicas;
    match replicas - strategy.unavailable(replicas) {
        _ if !workload.api().has_replicas => "each node is briefly without its pod".into(),
        0 => "downtime: no replica serves during a rollout".into(),
        1 => format!("1 of {replicas} keeps serving"),
        serving => format!("{serving} of {replicas} keep serving"),
    }
}

/// "maxSurge: 0 and maxUnavailable: 1", for the fields that differ.
pub fn differences(from: Strategy, to: Strategy) -> String {
    let surge = (from.max_surge != to.max_surge).then(|| format!("maxSurge: {}", to.max_surge));
    let unavailable =
        (from.max_unavailable != to.max_unavailable).then(|| format!("maxUnavailable: {}", to.max_unavailable));
    unavailable.into_iter().chain(surge).collect::<Vec<_>>().join(" and ")
}

/// The price of running fewer replicas of a StatefulSet.
pub fn quorum(from: u32, to: u32) -> String {
    match (to.saturating_sub(1) / 2, from / 2 + 1) {
        (_, majority) if to < majority => {
            format!("if they form a quorum of {majority}, it cannot be reached until its members are reconfigured")
        }
        (0, _) => "if they form a quorum, it then survives no failure".into(),
        (losses, _) => format!("if they form a quorum, it then survives the loss of {losses}"),
    }
}

pub fn unmodelled_rollout(why: UnmodelledRollout) -> &'static str {
    match why {
        UnmodelledRollout::BorrowedTemplate => "its workloadRef names no Deployment that is there",
        UnmodelledRollout::Migration => "it is taking over from a Deployment step by step",
        UnmodelledRollout::NeedsARouter => "Argo refuses setCanaryScale and dynamicStableScale without trafficRouting",
        UnmodelledRollout::ThresholdOutOfReach => "its replicaProgressThreshold asks for more pods than a step has",
        UnmodelledRollout::Experiment => "its steps run an experiment",
        UnmodelledRollout::ExtraCanaries => {
            "it runs more new pods than replicas, and counting does not show that they fit"
        }
        UnmodelledRollout::FallingWeight => "a step gives stable pods back, and they may take the room of the canary",
        UnmodelledRollout::SkippedSteps => "it skips its steps, and how fast its outgoing pods go is up to its router",
        UnmodelledRollout::Aborted => "its rollout was aborted",
        UnmodelledRollout::Interrupted => "an earlier rollout of it has not ended",
    }
}
