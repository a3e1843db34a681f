//! What `audit` finds of the pods that run.

use crate::cluster::meta::{HOST_KEY, Quote};
use crate::cluster::workload::Workload;
use crate::policy::advice::finding::{Code, Finding, counted};
use crate::policy::assessment::eviction::{Block, BudgetStatus};
use crate::policy::assessment::evidence::Evidence;

pub fn stuck_reported(workload: &Workload, evidence: &Evidence) -> Finding {
    let message = match evidence {
        Evidence::PodsRefused(Quote(why)) => format!("{workload} cannot create its pods. Kubernetes says: {why}"),
        Evidence::PodsMissing { existing, wanted } => format!(
            "{workload} has created {existing} of its {}. If it stays so, its Events will say why.",
            counted(*wanted, "pod")
        ),
        Evidence::Unschedulable { pod, why: Quote(why) } => {
            format!("{workload} has a pod without a node, {pod}. The scheduler says: {why}")
        }
        Evidence::Overdue(Quote(what)) => {
            format!("{workload} has passed its progress deadline. Kubernetes says: {what}")
        }
    };
    Finding::new(Code::StuckReported, message)
}

pub fn no_spare_node(workload: &Workload) -> Finding {
    let message =
        format!("{workload} rolls, but no node could take one more pod. Lose a node, and a replica may stay Pending.");
    Finding::new(Code::NoSpareNode, message).quiet()
}

/// What a restart would do about a pile.
pub enum Restart {
    HeldByVolumes,
    CountsOutgoing,
    EvensOut,
    LikelyEvensOut,
    GetsSpread,
    NothingAsks,
}

pub fn piled_up(workload: &Workload, held: usize, pods: usize, key: &str, fullest: &str, restart: Restart) -> Finding {
    let outlook = match restart {
        Restart::HeldByVolumes => "A restart would not even them out where their volumes hold them.",
        Restart::CountsOutgoing => "A restart may not even them out, since its spread counts the outgoing pods too.",
        Restart::EvensOut => "A restart would even them out, to within its maxSkew.",
        Restart::LikelyEvensOut => "A restart would likely even them out.",
        Restart::GetsSpread => "With the webhook installed, a restart adds spread and would likely even them out.",
        Restart::NothingAsks => "A restart may not even them out, since no spread constraint asks for it.",
    };
    let place = if key == HOST_KEY { "on node" } else { "in zone" };
    let message = format!("{workload} has {held} of its {} {place} {fullest}. {outlook}", counted(pods, "pod"));
    Finding::new(Code::ReplicasPiledUp, message).quiet()
}

pub fn drain_blocked(BudgetStatus { namespace, name, .. }: &BudgetStatus, block: &Block) -> Finding {
    let why = match block {
        Block::ControllerFailed(Quote(why)) => format!("its controller failed ({why}), so it allows no disruption"),
        Block::NoThreshold => "it sets neither minAvailable nor maxUnavailable, so it allows no disruption".into(),
        Block::UnscalableOwner(owner) => {
            format!(
                "it selects a pod of {owner}, which has no replica count, so its controller fails and allows no disruption"
            )
        }
        Block::NoOwner => "no controller owns its pods, so it allows no disruption".into(),
        Block::SharesAPod { with } => {
            format!("it shares a pod with {with}, and the API server evicts no pod that has two budgets")
        }
        Block::HoldsUnready { pod } => format!(
            "it has too few ready pods, and then holds unready ones such as {pod} too, unless its \
             unhealthyPodEvictionPolicy is AlwaysAllow"
        ),
        Block::AllowsNone => "it allows no disruption".into(),
        Block::AllowsTooFew { allowed, lost } => {
            format!(
                "it allows {}, and {} would never be replaced",
                counted(*allowed, "disruption"),
                counted(*lost, "pod")
            )
        }
    };
    Finding::new(Code::DrainBlocked, format!("PodDisruptionBudget {namespace}/{name} would block the drain: {why}."))
}
