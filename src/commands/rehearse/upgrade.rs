//! A rolling upgrade of nodes. A managed pool replaces each with another of its kind, and bare metal gives it back.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::stage::{Stage, runs, uncertain_nodes, unplaced};
use crate::assessment::Pile;
use crate::cluster::{Cluster, Text, Workload};
use crate::commands::audit::assess_stored;
use crate::findings::wording::rehearsals::only_in_some;
use crate::findings::wording::rehearsals::upgrade as wording;
use crate::findings::{Finding, Fix};
use crate::rollout::Verdict;
use crate::settings::Settings;
use crate::simulate::world::{Awaits, Waiting};
use crate::simulate::{Hold, Method, Picking, World, drain};

/// A larger surge, or more nodes or budgets, than this are not tried.
const MOST_TRIED: u32 = 6;
const MOST_TOLD: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    pub nodes: Vec<Text>,
    pub gives_back: bool,
    pub verdict: Verdict,
    /// The node whose drain hangs, or leaves a pod that never runs again.
    pub stuck_at: Option<Text>,
    pub findings: Vec<Finding>,
    pub kubectl_flags: BTreeSet<&'static str>,
    pub runs: u64,
    pub stalled_runs: u64,
}

impl Upgrade {
    /// What could not be judged is no all-clear.
    pub fn fails(&self) -> bool {
        matches!(self.verdict, Verdict::Stalls | Verdict::Unknown)
    }
}

/// How one run went wrong.
struct Failure {
    node: Text,
    /// The one that held it up, unless an operator keeps that.
    budget: Option<(Text, Text)>,
    findings: Vec<Finding>,
}

struct Rehearsal<'r> {
    stage: Stage<'r>,
    nodes: &'r [Text],
    runs: u64,
}

pub fn rehearse(cluster: &mut Cluster, settings: &Settings, mut nodes: Vec<Text>, method: &Method) -> Upgrade {
    nodes.sort();
    let stage = Stage::new(cluster, settings);
    let runs = runs(stage.pods_on(&nodes), stage.cluster.nodes.count());
    let mut unjudged = Vec::from_iter(stage.not_judged());
    let in_the_way = stage.in_the_way_on(&nodes, Some(method));
    let mut rehearsal = Rehearsal { stage, nodes: &nodes, runs };
    let mut failures = Vec::new();
    let mut at_risk = None;
    let mut piles = BTreeMap::<String, Vec<Finding>>::new();
    for seed in 0..runs {
        failures.extend(rehearsal.play(method, seed, |world, passed| {
            if let (None, Some(hold)) = (&at_risk, passed) {
                at_risk = Some(held_up(world, hold, nodes.len()).findings);
            }
            at_risk = at_risk.take().or_else(|| Some(uncertain_nodes(world)).filter(|found| !found.is_empty()));
            if seed == 0 {
                unjudged.extend(
                    world.unjudged.iter().take(MOST_TOLD).map(|(pod, (_, why))| wording::not_judged(pod, *why)),
                );
            }
            piles_in(world, settings).for_each(|(workload, pile)| piles.entry(workload).or_default().push(pile));
        }));
    }
    let stalled_runs = failures.len() as u64;
    let verdict = match stalled_runs {
        _ if in_the_way.verdict() == Verdict::Stalls => Verdict::Stalls,
        0 if !unjudged.is_empty() => Verdict::Unknown,
        0 if at_risk.is_none() => in_the_way.verdict(),
        _ if stalled_runs == runs => Verdict::Stalls,
        _ => Verdict::MayStall,
    };
    let mut findings = Vec::new();
    let mut stuck_at = None;
    if let Some(mut failure) = failures.into_iter().next() {
        failure.findings[0].fixes = rehearsal.fixes(method, &failure);
        if stalled_runs < runs {
            only_in_some(&mut failure.findings[0], stalled_runs, runs);
        }
        (findings, stuck_at) = (failure.findings, Some(failure.node));
    }
    findings.extend(at_risk.into_iter().flatten());
    // No pace and no further node gets a drain past these.
    if in_the_way.verdict() == Verdict::Stalls {
        stuck_at = Some(in_the_way.met[0].node.clone());
        findings.splice(0..0, in_the_way.findings);
    } else {
        findings.extend(in_the_way.findings);
    }
    let usual = piles.into_values().filter(|seen| 2 * seen.len() as u64 >= runs - stalled_runs);
    findings.extend(unjudged.into_iter().chain(usual.filter_map(|seen| seen.into_iter().next())));
    let (gives_back, kubectl_flags) = (method.gives_back, in_the_way.kubectl_flags);
    Upgrade { gives_back, verdict, stuck_at, findings, kubectl_flags, runs, stalled_runs, nodes }
}

impl Rehearsal<'_> {
    /// `inspect` sees a run that ends well, with the first hold that an operator had to lift for that.
    fn play(&mut self, method: &Method, seed: u64, inspect: impl FnOnce(&World, Option<&Hold>)) -> Option<Failure> {
        let mut world = self.stage.world(Picking::ByScoreOfFew, seed);
        let holds = drain::play(&mut world, self.nodes, Some(method));
        if let Some(hold) = holds.iter().filter(|hold| hold.is_certain()).min_by_key(|hold| hold.position) {
            return Some(held_up(&world, hold, self.nodes.len()));
        }
        let mut stranded: Vec<_> = world.stranded().collect();
        stranded.sort_by_cached_key(|waiting| (&waiting.from, waiting.pod.path()));
        let Some(first) = stranded.first() else {
            inspect(&world, holds.first());
            return None;
        };
        let told =
            stranded.iter().take(MOST_TOLD).map(|waiting| wording::stranded_for_good(&unplaced(&world, waiting)));
        Some(Failure { node: first.from.clone().unwrap_or_default(), budget: None, findings: told.collect() })
    }

    /// The first thing to go wrong in any run.
    fn first_failure(&mut self, method: &Method) -> Option<Failure> {
        (0..self.runs).find_map(|seed| self.play(method, seed, |_, _| {}))
    }

    /// Each lets every run finish.
    fn fixes(&mut self, method: &Method, failure: &Failure) -> Vec<Fix> {
        let pace = other_paces(method, self.nodes.len() as u32).find(|paced| self.first_failure(paced).is_none());
        let more_nodes = self.mended(method, failure, |method, failure| {
            method.extra_nodes.push(failure.node.clone());
            Some(())
        });
        let fewer_budgets = self.mended(method, failure, |method, failure| {
            method.lifted_budgets.push(failure.budget.clone()?);
            Some(())
        });
        let advice = [
            pace.as_ref().map(wording::other_pace),
            more_nodes.map(|method| wording::more_nodes(&method.extra_nodes)),
            fewer_budgets.map(|method| wording::lift_budgets(&method.lifted_budgets)),
        ];
        advice.into_iter().flatten().map(Fix::elsewhere).collect()
    }

    /// Answers each failure in the same way, until there is none.
    fn mended(
        &mut self,
        method: &Method,
        first: &Failure,
        answer: impl Fn(&mut Method, &Failure) -> Option<()>,
    ) -> Option<Method> {
        let mut method = method.clone();
        answer(&mut method, first)?;
        for _ in 0..MOST_TRIED {
            let Some(failure) = self.first_failure(&method) else { return Some(method) };
            answer(&mut method, &failure)?;
        }
        None
    }
}

/// The smallest surge first. Nodes that are given back have none, and can only go fewer at a time.
fn other_paces(method: &Method, nodes: u32) -> impl Iterator<Item = Method> {
    let Method { surge, max_unavailable, .. } = *method;
    let mut paces: Vec<_> = match method.gives_back {
        true => (1..max_unavailable.min(nodes)).rev().take(MOST_TRIED as usize).chain([1]).map(|it| (0, it)).collect(),
        false => (0..=nodes.min(surge + MOST_TRIED)).flat_map(|surge| [(surge, max_unavailable), (surge, 0)]).collect(),
    };
    paces.dedup();
    paces.retain(|&pace| pace != (0, 0) && pace != (surge, max_unavailable));
    paces.into_iter().map(|(surge, max_unavailable)| Method { surge, max_unavailable, ..method.clone() })
}

fn held_up(world: &World, hold: &Hold, steps: usize) -> Failure {
    let budget = &hold.budget;
    let selector =
        world.cluster.disruption_budgets.get(&budget.namespace, &budget.name).and_then(|it| it.selector.as_ref());
    let is_missed = |Waiting { pod, .. }: &&Waiting| {
        pod.namespace == budget.namespace && selector.is_some_and(|it| it.matches(&pod.pod.shape.labels))
    };
    let missed = world
        .waiting
        .iter()
        .filter(is_missed)
        .min_by_key(|waiting| (waiting.awaits == Awaits::Creation, &waiting.pod.name));
    Failure {
        node: hold.pod.pod.node.clone(),
        budget: budget.operator.is_none().then(|| budget.key()),
        findings: vec![wording::held_up(hold, steps, missed.map(|it| unplaced(world, it)))],
    }
}

fn piles_in<'w>(world: &'w World, settings: &'w Settings) -> impl Iterator<Item = (String, Finding)> + 'w {
    let has_moved = |workload: &&Workload| {
        let mut hosts =
            world.cluster.pods.of_workload(&workload.namespace, &workload.id).flat_map(|group| group.active_nodes());
        workload.api().has_scale()
            && workload.replicas > 1
            && hosts.any(|node| world.arrivals.contains(world.cluster.nodes.name(node)))
    };
    world.cluster.workloads().filter(has_moved).filter_map(|workload| {
        let pile = assess_stored(&world.cluster, settings, workload, |assessor| {
            Some(wording::piled_up(workload, &Pile::find(assessor.today.simulation()?)?))
        })?;
        Some((workload.to_string(), pile))
    })
}
