//! What a rolling upgrade of nodes runs into.

use crate::assessment::Pile;
use crate::cluster::{Text, Workload};
use crate::findings::wording::lists::some_of;
use crate::findings::wording::refusals::describe;
use crate::findings::wording::{notes, running};
use crate::findings::{Code, Finding, counted};
use crate::rollout::Unmodelled;
use crate::scheduler::Refusals;
use crate::simulate::named_pod::NotCreated;
use crate::simulate::world::Awaits;
use crate::simulate::{Hold, Method, NamedPod};

const MOST_NAMED: usize = 5;

/// A pod that runs nowhere.
pub struct Unplaced<'w> {
    pub pod: &'w NamedPod,
    /// `None` if it was Pending before.
    pub from: Option<&'w Text>,
    pub awaits: &'w Awaits,
    pub not_created: Option<NotCreated>,
    pub refusals: Refusals,
}

fn plight(unplaced @ Unplaced { pod, from, .. }: &Unplaced) -> String {
    let who = match from {
        Some(node) => format!("Pod {}, evicted from {node},", pod.path()),
        None => format!("Pod {}, which is Pending now,", pod.path()),
    };
    plight_of(&who, unplaced)
}

/// A sentence that starts with `who`.
pub fn plight_of(who: &str, Unplaced { awaits, not_created, refusals, .. }: &Unplaced) -> String {
    if let Awaits::Volume { node, claim } = awaits {
        return format!(
            "{who} is bound to {node} and never starts, since a pod on another node has claim {claim} (ReadWriteOnce)."
        );
    }
    match not_created {
        Some(NotCreated::Refused) => {
            format!("{who} is not replaced, since the API server refuses its workload's pods.")
        }
        Some(NotCreated::OutOfTurn) => format!("{who} is not replaced until the ordinals before it are ready."),
        Some(NotCreated::OverQuota(quota)) => format!("{who} is not replaced, since ResourceQuota {quota} is used up."),
        None => {
            let counts = refusals.iter().map(|(why, nodes)| (why, nodes.count_ones(..)));
            format!(
                "{who} finds no node: {}.",
                some_of(counts.map(|(why, count)| format!("{count} {}", describe(why, count))), MOST_NAMED)
            )
        }
    }
}

/// `missed` is a pod that the budget waits for.
pub fn held_up(hold: &Hold, steps: usize, missed: Option<Unplaced>) -> Finding {
    let Hold { position, pod, budget, block } = hold;
    let would = if hold.is_certain() { "would" } else { "may" };
    let message = format!(
        "Step {} of {steps}, the drain of {}, {would} hang. PodDisruptionBudget {}/{} holds pod {}: {}.",
        position + 1,
        pod.pod.node,
        budget.namespace,
        budget.name,
        pod.name,
        running::why_it_blocks(block)
    );
    let mut finding = Finding::new(Code::DrainBlocked, message);
    running::add_operator(&mut finding, budget, block);
    missed.iter().for_each(|missed| finding.add_sentence(&plight(missed)));
    finding
}

pub fn stranded(pod: &Unplaced) -> Finding {
    Finding::new(Code::PodStranded, plight(pod))
}

pub fn stranded_for_good(pod: &Unplaced) -> Finding {
    Finding::new(Code::PodStranded, format!("{} That is still so after the last node.", plight(pod)))
}

pub fn not_judged((namespace, name): &(Text, Text), why: Unmodelled) -> Finding {
    Finding::new(
        Code::NotJudged,
        format!("Where pod {namespace}/{name} goes was not judged: {}.", notes::unmodelled(why)),
    )
}

pub fn piled_up(workload: &Workload, pile: &Pile) -> Finding {
    let message = format!("{workload} would likely end with {}.", running::pile(pile));
    Finding::new(Code::ReplicasPiledUp, message).quiet()
}

pub fn other_pace(&Method { surge, max_unavailable, gives_back, .. }: &Method) -> String {
    match gives_back {
        true => format!("drain {} at a time", counted(max_unavailable, "node")),
        false => format!("upgrade with a surge of {surge} and {max_unavailable} unavailable"),
    }
}

pub fn more_nodes(like: &[Text]) -> String {
    let mut distinct: Vec<_> = like.iter().map(ToString::to_string).collect();
    distinct.sort();
    distinct.dedup();
    format!("first add {} like {}", counted(like.len(), "node"), some_of(distinct.into_iter(), MOST_NAMED))
}

pub fn lift_budgets(budgets: &[(Text, Text)]) -> String {
    let names = some_of(budgets.iter().map(|(namespace, name)| format!("{namespace}/{name}")), usize::MAX);
    format!("delete PodDisruptionBudget {names} for the upgrade, at the cost of what it protects")
}
