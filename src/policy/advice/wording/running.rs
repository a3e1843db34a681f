//! What `audit` finds of the pods that run.

use super::landing;
use crate::cluster::labels::Text;
use crate::cluster::meta::{HOST_KEY, Quote};
use crate::cluster::workload::Workload;
use crate::policy::advice::finding::{Code, Finding, counted};
use crate::policy::assessment::eviction::{Block, BudgetStatus};
use crate::policy::assessment::evidence::Evidence;
use crate::policy::assessment::piles::Pile;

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

/// What would even out a pile.
pub enum Outlook {
    Restart,
    Evict(usize),
    Refused(Text),
    HeldByVolumes,
    GetsSpread,
    PutBack,
    Unknown,
}

pub fn piled_up(workload: &Workload, pile: &Pile, outlook: Outlook) -> Finding {
    let key = &pile.topology.key;
    let place = if key == HOST_KEY { "on node" } else { "in zone" };
    let fullest = &pile.topology.domain(pile.fullest).value;
    let message = format!("{workload} has {} of its {} {place} {fullest}.", pile.held, counted(pile.pods, "pod"));
    let mut finding = Finding::new(Code::ReplicasPiledUp, message).quiet();
    let rule = format!("`elbowroom place --even-over {}` writes a rule that holds.", landing::domain(key));
    finding.add_sentence(&match outlook {
        Outlook::Restart => "A restart would likely even them out.".into(),
        Outlook::Evict(pods) => {
            format!(
                "A restart may not even them out, but evicting {}, one at a time, likely would.",
                counted(pods, "pod")
            )
        }
        Outlook::Refused(budget) => {
            format!(
                "A restart may not even them out, and PodDisruptionBudget {budget} would refuse an eviction. {rule}"
            )
        }
        Outlook::HeldByVolumes => "A restart would not even them out where their volumes hold them.".into(),
        Outlook::GetsSpread => {
            "With the webhook installed, a restart adds spread and would likely even them out.".into()
        }
        Outlook::PutBack => format!("After a restart or an eviction the scheduler would likely put them back. {rule}"),
        Outlook::Unknown => rule,
    });
    finding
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
