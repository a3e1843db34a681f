//! What `audit` finds of the pods that run.

use super::landing;
use super::pods::ailing;
use crate::assessment::pods::Ailing;
use crate::assessment::{Evidence, Pile};
use crate::cluster::{Distress, HOST_KEY, Quote, Text, Workload};
use crate::findings::{Code, Finding, Fix, counted};
use crate::rollout::Verdict;
use crate::settings::Settings;
use crate::simulate::{Block, BudgetStatus};

pub fn stuck_reported(settings: &Settings, workload: &Workload, evidence: &Evidence) -> Finding {
    let message = match evidence {
        Evidence::PodsRefused(Quote(why)) => format!("{workload} cannot create its pods. Kubernetes says: {why}"),
        Evidence::PodsMissing { existing, wanted } => format!(
            "{workload} has created {existing} of its {}. If it stays so, its Events will say why.",
            counted(*wanted, "pod")
        ),
        Evidence::Unschedulable { why: Quote(why), .. } if workload.known_as().0 == "Pod" => {
            format!("{workload} has no node. The scheduler says: {why}")
        }
        Evidence::Unschedulable { pod, why: Quote(why) } => {
            format!("{workload} has a pod without a node, {pod}. The scheduler says: {why}")
        }
        Evidence::Overdue(Quote(what)) => {
            format!("{workload} has passed its progress deadline. Kubernetes says: {what}")
        }
        Evidence::InvalidSpec(why) => {
            format!("{workload} is invalid (InvalidSpec), so Argo Rollouts does not act on it.{}", from_argo(why))
        }
        Evidence::Aborted(why) => {
            format!(
                "{workload} was aborted, and stays on its stable revision until it is retried or changed.{}",
                from_argo(why)
            )
        }
        Evidence::Ailing { pod, others } => return held_up(settings, workload, pod, *others),
    };
    let shared_cause = match evidence {
        // Without the pod's name before it, and the amounts behind it.
        Evidence::PodsRefused(Quote(why)) => {
            let refusal =
                why.rsplit_once(" is forbidden: ").or(why.rsplit_once(" error: ")).map_or(&**why, |(_, rest)| rest);
            let is_a_quota = |(quota, _)| format!("{} {quota}", workload.namespace);
            Some(refusal.split_once(", requested").map_or(refusal.into(), is_a_quota))
        }
        Evidence::Unschedulable { why: Quote(why), .. } => Some(why.to_string()),
        _ => None,
    };
    Finding { shared_cause, ..Finding::new(Code::StuckReported, message) }
}

fn from_argo(Quote(why): &Quote) -> String {
    if why.is_empty() { String::new() } else { format!(" Argo says: {why}") }
}

fn held_up(settings: &Settings, workload: &Workload, pod: &Ailing, others: usize) -> Finding {
    let lead = match workload.distress.as_deref() {
        _ if workload.known_as().0 == "Pod" => String::new(),
        Some(Distress::ProgressDeadlineExceeded(_)) => format!("{workload} has passed its progress deadline."),
        _ if others == 0 => format!("{workload} is held up by a pod."),
        _ => format!("{workload} is held up by {}.", counted(others + 1, "pod")),
    };
    let mut finding = ailing::finding(settings, Code::StuckReported, &lead, &workload.namespace, pod);
    let is_ordered = workload.stateful.as_ref().is_some_and(|set| !set.parallel);
    if is_ordered && pod.fails() {
        let advice = format!(
            "once the template is right, delete pod {}, which no update replaces while it is not ready",
            pod.name
        );
        finding.fixes.push(Fix::elsewhere(advice));
    }
    finding
}

/// For deleted pods that stay, although others have taken their place.
pub fn lingering(settings: &Settings, workload: &Workload, pods: &[Ailing]) -> Option<Finding> {
    let mut staying = pods.iter().filter(|pod| pod.is_stuck && !pod.holds_up_its_owner).filter(|pod| pod.is_deleted());
    let first = staying.next()?;
    let lead = format!("{workload} has {} that will not go.", counted(1 + staying.count(), "deleted pod"));
    Some(ailing::finding(settings, Code::PodLingers, &lead, &workload.namespace, first).quiet())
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

/// "3 of its 3 pods on node node-2".
pub fn pile(pile: &Pile) -> String {
    let place = if pile.topology.key == HOST_KEY { "on node" } else { "in zone" };
    format!("{} of its {} {place} {}", pile.held, counted(pile.pods, "pod"), pile.topology.domain(pile.fullest).value)
}

pub fn piled_up(workload: &Workload, pile: &Pile, outlook: Outlook) -> Finding {
    let key = &pile.topology.key;
    let message = format!("{workload} has {}.", self::pile(pile));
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

pub fn why_it_blocks(block: &Block) -> String {
    match block {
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
        Block::UsedUp { allowed } => {
            format!("it allows {}, which evicted pods that are never replaced use up", counted(*allowed, "disruption"))
        }
        Block::WantsAll { written, pods } => format!(
            "with {written} it keeps {}",
            if *pods == 1 { "its only pod".into() } else { format!("all its {pods} pods") }
        ),
    }
}

/// What follows the reason for which a budget blocks a drain, if an operator keeps it.
pub fn add_operator(finding: &mut Finding, budget: &BudgetStatus, block: &Block) {
    match (budget.lifter(block), &budget.operator) {
        (Some(operator), _) => {
            finding.add_sentence(&format!("{operator} keeps it, and may make way once the node is cordoned."))
        }
        (None, Some(operator)) => finding.add_sentence(&format!("{operator} keeps it, so look to that for a way out.")),
        (None, None) => {}
    }
}

/// `verdict` is `stalls` if the budget surely blocks it.
pub fn drain_blocked(budget: &BudgetStatus, block: &Block, verdict: Verdict) -> Finding {
    let BudgetStatus { namespace, name, .. } = budget;
    let would = if verdict == Verdict::Stalls { "would" } else { "may" };
    let message = format!("PodDisruptionBudget {namespace}/{name} {would} block the drain: {}.", why_it_blocks(block));
    let mut finding = Finding::new(Code::DrainBlocked, message);
    add_operator(&mut finding, budget, block);
    finding
}

/// `protected` is a workload, or the pods of something else. `name` is the budget's, with or without its namespace.
pub fn never_evictable(protected: &str, name: &str, budget: &BudgetStatus, block: &Block) -> Finding {
    let why = why_it_blocks(block);
    let message = match budget.lifter(block) {
        Some(_) => format!("As it stands, PodDisruptionBudget {name} allows no eviction of {protected}: {why}."),
        None => format!(
            "PodDisruptionBudget {name} can never allow an eviction of {protected}: {why}. Every drain of a node with such a pod hangs."
        ),
    };
    let advice = match block {
        _ if budget.operator.is_some() => None,
        Block::WantsAll { pods: 1, .. } => Some(
            "give the budget maxUnavailable: 1 (the pod is then down while it moves; more replicas avoid that)".into(),
        ),
        Block::WantsAll { .. } | Block::NoThreshold => Some("give the budget maxUnavailable: 1".into()),
        Block::ControllerFailed(_) | Block::UnscalableOwner(_) => Some(
            "have the budget select only pods whose owner has replicas, or give it a number as minAvailable".into(),
        ),
        Block::SharesAPod { .. } => Some(format!("narrow the selector of {name}, or delete it")),
        _ => None,
    };
    let mut finding = Finding::new(Code::BudgetNeverAllows, message).quiet();
    finding.shared_cause = Some(format!("{}/{}", budget.namespace, budget.name));
    finding.fixes.extend(advice.map(Fix::elsewhere));
    add_operator(&mut finding, budget, block);
    finding
}
