//! What workloads do to each other. The server names only those of the asker's namespace, and counts the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::lists::some_of;
use super::notes;
use crate::assessment::neighbours::holders::Holder;
use crate::assessment::neighbours::maxima::Shortfall;
use crate::assessment::neighbours::toll::{Loss, RunToll};
use crate::assessment::neighbours::{Neighbour, Toll};
use crate::cluster::Workload;
use crate::cluster::fields::quantity::display;
use crate::findings::{Code, Finding, counted};
use crate::rollout::Verdict;
use crate::scheduler::Refusal;
use crate::settings::Settings;
use crate::simulate::victims::Fate;

const MOST_NAMED: usize = 12;
const MOST_IN_A_WARNING: usize = 2;

/// Who asks, about which workload.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub settings: &'a Settings,
    pub workload: &'a Workload,
}

impl Reader<'_> {
    fn may_see(self, namespace: &str) -> bool {
        self.settings.names_everything || self.workload.namespace == namespace
    }

    /// "a, b and 2 workloads of other namespaces". Each name comes with its namespace.
    fn list<'n>(self, names: impl Iterator<Item = (&'n str, String)>, noun: &str, most: usize) -> String {
        let (seen, unseen): (Vec<_>, Vec<_>) = names.partition(|(namespace, _)| self.may_see(namespace));
        let mut told: Vec<_> = seen.into_iter().map(|(_, name)| name).collect();
        if !unseen.is_empty() {
            let namespaces = if unseen.len() == 1 { "another namespace" } else { "other namespaces" };
            told.insert(told.len().min(most - 1), format!("{} of {namespaces}", counted(unseen.len(), noun)));
        }
        some_of(told.into_iter(), most)
    }

    fn neighbours<'n>(self, all: impl Iterator<Item = &'n Neighbour>, most: usize) -> String {
        self.list(all.map(|it| (it.namespace.as_str(), it.to_string())), "workload", most)
    }

    /// "3 pods of StatefulSet shop/db and Pod shop/debug". The losses are sorted.
    fn pods(self, losses: &[&Loss], most: usize) -> String {
        let (seen, unseen): (Vec<&Loss>, Vec<_>) = losses.iter().partition(|loss| self.may_see(&loss.owner.namespace));
        let of_one_owner = |losses: &[&Loss]| match &losses[0].owner {
            pod if pod.is_a_pod() => pod.to_string(),
            owner => format!("{} of {owner}", counted(losses.len(), "pod")),
        };
        let seen = seen.chunk_by(|a, b| a.owner == b.owner).map(|it| (&*it[0].owner.namespace, of_one_owner(it)));
        let unseen = unseen.iter().map(|loss| (loss.owner.namespace.as_str(), String::new()));
        self.list(seen.chain(unseen), "pod", most)
    }
}

fn likelihood(toll: &Toll, runs: usize) -> &'static str {
    match runs {
        _ if runs == toll.runs.len() && toll.has_enough_runs() => "would",
        _ if 2 * runs >= toll.runs.len() => "would likely",
        _ => "may",
    }
}

fn add_share(finding: &mut Finding, toll: &Toll, runs: usize) {
    if runs < toll.runs.len() {
        finding.add_sentence(&format!("That was so in {runs} of {} simulated runs.", toll.runs.len()));
    }
}

/// It tells of the worst run, and of whom else the others leave without a node.
pub fn preempts_others(reader: Reader, toll: &Toll, priority: i32) -> Option<Finding> {
    let count = |holds: fn(&RunToll) -> bool| toll.runs.iter().filter(|run| holds(run)).count();
    let harm = |run: &&RunToll| {
        let lost = |counts: fn(&Loss) -> bool| run.preempted.iter().filter(|loss| counts(loss)).count();
        (
            lost(Loss::is_lasting),
            lost(Loss::may_last),
            run.broken_budgets.len(),
            run.left_serving.map(std::cmp::Reverse),
        )
    };
    let worst = toll.runs.iter().filter(|run| run.preempts_harmfully()).rev().max_by_key(harm)?;
    let runs = if worst.may_strand() { count(RunToll::may_strand) } else { count(RunToll::preempts_harmfully) };
    let lead = format!("{} {} preempt", reader.workload, likelihood(toll, runs));
    let summary = format!("{lead} {}.", victims(reader, worst, MOST_IN_A_WARNING)[0]);
    let message = format!("{lead} {}.", victims(reader, worst, MOST_NAMED).join(". It also preempts "));
    let mut finding = Finding { summary, ..Finding::new(Code::PreemptsOthers, message) };
    if !worst.broken_budgets.is_empty() {
        let budgets = worst.broken_budgets.iter();
        let budgets =
            budgets.map(|(namespace, name)| (&**namespace, format!("PodDisruptionBudget {namespace}/{name}")));
        let sentence = format!("That breaks {}.", reader.list(budgets, "PodDisruptionBudget", MOST_NAMED));
        finding.add_to_warning_if_it_fits(&sentence);
        finding.add_sentence(&sentence);
    }
    finding.add_sentence(&format!(
        "Its pods have priority {priority}. The scheduler preempts as soon as one of them finds no room, and no budget stops that."
    ));
    if reader.workload.api().runs_once && worst.preempted.iter().any(|loss| loss.fate == Fate::Pending) {
        finding.add_sentence("The room comes back when the Job has finished.");
    }
    add_share(&mut finding, toll, runs);
    let told: BTreeSet<_> = worst.preempted.iter().filter(|loss| loss.may_last()).map(|loss| &loss.owner).collect();
    let lost = toll.runs.iter().flat_map(|run| &run.preempted).filter(|loss| loss.may_last()).map(|loss| &loss.owner);
    let others: BTreeSet<_> = lost.filter(|owner| !told.contains(owner)).collect();
    if !others.is_empty() {
        let others = reader.neighbours(others.into_iter(), MOST_NAMED);
        finding.add_sentence(&format!("Other runs left {others} short of pods."));
    }
    // Whether one victim is back before the next goes depends on how long pods take, which no object says.
    finding.quiet = !worst.may_strand() && 2 * runs < toll.runs.len();
    finding.fails_others = toll.surely_strands() && !reader.workload.api().runs_once;
    finding.at = "/spec/template/spec/priorityClassName".into();
    Some(finding)
}

/// One clause for each fate, worst first. A run that does harm has at least one.
fn victims(reader: Reader, run: &RunToll, most: usize) -> Vec<String> {
    let mut by_fate = BTreeMap::<_, Vec<_>>::new();
    for loss in &run.preempted {
        let (rank, one, several) = match loss.fate {
            Fate::NotYetReplaced | Fate::Pending => (0, "then has no node".into(), "then have no node".into()),
            Fate::Destroyed => (1, "no controller makes again".to_owned(), "no controller makes again".to_owned()),
            Fate::Unjudged(why) => {
                let told = format!("may then have no node (not judged: {})", notes::unmodelled(why));
                (3, told.clone(), told)
            }
            Fate::Starting(_) | Fate::Running => (4, "later runs again".into(), "later run again".into()),
        };
        by_fate.entry((rank, one, several)).or_default().push(loss);
    }
    let own = run.left_serving.map(|serving| {
        let Workload { replicas, strategy, .. } = reader.workload;
        let clause = format!(
            "its own old pods, which have a lower priority, until {serving} of {} serve. Its maxUnavailable is {}",
            counted(*replicas, "replica"),
            strategy.max_unavailable
        );
        (2, clause)
    });
    let others = by_fate.into_iter().map(|((rank, one, several), losses)| {
        (rank, format!("{}, which {}", reader.pods(&losses, most), if losses.len() == 1 { one } else { several }))
    });
    let mut clauses: Vec<_> = others.chain(own).collect();
    clauses.sort_by_key(|&(rank, _)| rank);
    clauses.into_iter().map(|(_, clause)| clause).collect()
}

pub fn crowds_out_others(reader: Reader, toll: &Toll) -> Option<Finding> {
    let mut crowded = BTreeMap::<&Neighbour, usize>::new();
    toll.runs.iter().flat_map(|run| run.crowded_out.keys()).for_each(|it| *crowded.entry(it).or_default() += 1);
    let mut crowded: Vec<_> = crowded.into_iter().collect();
    crowded.sort_by_key(|&(_, runs)| std::cmp::Reverse(runs));
    let needs = if crowded.len().checked_sub(1)? == 0 { "needs for its" } else { "need for their" };
    let runs = toll.runs.iter().filter(|run| !run.crowded_out.is_empty()).count();
    let mut verdicts = toll.runs.iter().flat_map(|run| run.crowded_out.values());
    let hangs = if verdicts.all(|&verdict| verdict == Verdict::Stalls) { "would then hang" } else { "may then hang" };
    let told = |most| {
        let names = reader.neighbours(crowded.iter().map(|&(neighbour, _)| neighbour), most);
        let (subject, would) = (reader.workload, likelihood(toll, runs));
        format!("{subject} {would} take the room that {names} {needs} next rollout, which {hangs}.")
    };
    let mut finding =
        Finding { summary: told(MOST_IN_A_WARNING), ..Finding::new(Code::CrowdsOutOthers, told(MOST_NAMED)) };
    add_share(&mut finding, toll, runs);
    finding.quiet = 2 * runs < toll.runs.len();
    finding.at = "/spec/template/spec/containers/0/resources".into();
    Some(finding)
}

pub fn not_judged(workload: &Workload) -> Finding {
    let message = format!(
        "What {workload} does to other workloads was not judged in full: it takes too many steps, or leaves the model."
    );
    Finding::new(Code::NotJudged, message).quiet()
}

pub fn maxima_together(reader: Reader, Shortfall { workloads, missing_pods }: &Shortfall) -> Finding {
    let told = |most| {
        let names = workloads.iter().map(|(it, replicas)| (it.namespace.as_str(), format!("{it} at {replicas}")));
        format!(
            "The autoscalers' maxima fit one by one, but not together: with {}, about {} would not run.",
            reader.list(names, "workload", most),
            counted(*missing_pods, "pod")
        )
    };
    Finding { summary: told(MOST_IN_A_WARNING), ..Finding::new(Code::HpaExceedsRoom, told(MOST_NAMED)) }
}

pub fn maxima_not_judged() -> Finding {
    let message = "Whether the autoscalers' maxima fit together was not judged: it takes too many steps.";
    Finding::new(Code::NotJudged, message.into()).quiet()
}

pub fn room_taken(
    reader: Reader,
    Holder { neighbour, nodes, holds: (resource, amount), outranks, came_later }: &Holder,
) -> String {
    if !reader.may_see(&neighbour.namespace) {
        return "A workload of another namespace has the room.".into();
    }
    let why = match (outranks, came_later) {
        (true, Some(_)) => "came later with a higher priority, and took",
        (true, None) => "has a higher priority, and holds",
        (false, _) => "came later and took",
    };
    let up_to = if *nodes == 1 { "on 1 node".into() } else { format!("on a node, and it is in the way on {nodes}") };
    format!("{neighbour} {why} the room: {} {resource} {up_to}.", display(resource, *amount))
}

pub fn held_by_others(reader: Reader, holders: &Option<(Refusal, BTreeSet<Neighbour>)>) -> Option<String> {
    let (refusal, owners) = holders.as_ref().filter(|(_, owners)| !owners.is_empty())?;
    let who = reader.neighbours(owners.iter(), 3);
    Some(match refusal {
        Refusal::PortTaken(port) => format!("Host port {port} is held by {who}."),
        Refusal::ClaimInUse(claim) => format!("Claim {claim} is held by {who}."),
        _ => format!("The anti-affinity is that of {who}."),
    })
}
