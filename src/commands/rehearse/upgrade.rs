//! A rolling replacement of nodes by others of their kind, as managed node pools do it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stage::{Stage, runs};
use crate::assessment::Pile;
use crate::cluster::{Cluster, Text, Workload};
use crate::commands::audit::assess_stored;
use crate::findings::wording::upgrade::{self as wording, Unplaced};
use crate::findings::{Finding, Fix};
use crate::rollout::Verdict;
use crate::settings::Settings;
use crate::simulate::world::Waiting;
use crate::simulate::{Hold, Method, Picking, World, drain};

/// A larger surge, or more nodes or budgets, than this are not tried.
const MOST_TRIED: u32 = 6;
const MOST_TOLD: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    pub nodes: Vec<Text>,
    pub verdict: Verdict,
    /// The node whose drain hangs, or leaves a pod that never runs again.
    pub stuck_at: Option<Text>,
    pub findings: Vec<Finding>,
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
    let mut rehearsal = Rehearsal { stage, nodes: &nodes, runs };
    let mut failures = Vec::new();
    let mut at_risk = None;
    let mut piles = BTreeMap::<String, Vec<Finding>>::new();
    for seed in 0..runs {
        failures.extend(rehearsal.play(method, seed, |world, passed| {
            if let (None, Some(hold)) = (&at_risk, passed) {
                at_risk = Some(held_up(world, hold, nodes.len()).findings);
            }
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
        0 if !unjudged.is_empty() => Verdict::Unknown,
        0 if at_risk.is_none() => Verdict::Completes,
        _ if stalled_runs == runs => Verdict::Stalls,
        _ => Verdict::MayStall,
    };
    let mut findings = Vec::new();
    let mut stuck_at = None;
    if let Some(mut failure) = failures.into_iter().next() {
        failure.findings[0].fixes = rehearsal.fixes(method, &failure);
        if verdict == Verdict::MayStall {
            wording::only_in_some(&mut failure.findings[0], stalled_runs, runs);
        }
        (findings, stuck_at) = (failure.findings, Some(failure.node));
    }
    let usual = piles.into_values().filter(|seen| 2 * seen.len() as u64 >= runs - stalled_runs);
    findings.extend(at_risk.into_iter().flatten());
    findings.extend(unjudged.into_iter().chain(usual.filter_map(|seen| seen.into_iter().next())));
    Upgrade { verdict, stuck_at, findings, runs, stalled_runs, nodes }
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
        let told = stranded.iter().take(MOST_TOLD).map(|waiting| wording::stranded(&unplaced(&world, waiting)));
        Some(Failure { node: first.from.clone().unwrap_or_default(), budget: None, findings: told.collect() })
    }

    /// The first thing to go wrong in any run.
    fn first_failure(&mut self, method: &Method) -> Option<Failure> {
        (0..self.runs).find_map(|seed| self.play(method, seed, |_, _| {}))
    }

    /// Each lets every run finish.
    fn fixes(&mut self, method: &Method, failure: &Failure) -> Vec<Fix> {
        let most = self.nodes.len() as u32;
        let unavailable = [method.max_unavailable, 0].into_iter().take(1 + usize::from(method.max_unavailable > 0));
        let mut paces: Vec<_> = unavailable
            .flat_map(|it| (0..=most.min(method.surge + MOST_TRIED)).map(move |surge| (surge, it)))
            .collect();
        paces.retain(|&pace| pace != (0, 0) && pace != (method.surge, method.max_unavailable));
        paces.sort_by_key(|&(surge, unavailable)| (surge, unavailable != method.max_unavailable));
        let paced = |(surge, max_unavailable)| Method { surge, max_unavailable, ..method.clone() };
        let pace = paces.into_iter().find(|&pace| self.first_failure(&paced(pace)).is_none());
        let more_nodes = self.mended(method, failure, |method, failure| {
            method.extra_nodes.push(failure.node.clone());
            Some(())
        });
        let fewer_budgets = self.mended(method, failure, |method, failure| {
            method.lifted_budgets.push(failure.budget.clone()?);
            Some(())
        });
        let advice = [
            pace.map(|(surge, unavailable)| wording::other_pace(surge, unavailable)),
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

fn unplaced<'w>(world: &'w World, waiting: &'w Waiting) -> Unplaced<'w> {
    let Waiting { pod, from, is_created } = waiting;
    let not_created = if *is_created { None } else { pod.why_not_created(&world.cluster) };
    Unplaced { pod, from: from.as_ref(), not_created, refusals: pod.refusals(&world.cluster) }
}

fn held_up(world: &World, hold: &Hold, steps: usize) -> Failure {
    let budget = &hold.budget;
    let selector =
        world.cluster.disruption_budgets.get(&budget.namespace, &budget.name).and_then(|it| it.selector.as_ref());
    let is_missed = |Waiting { pod, .. }: &&Waiting| {
        pod.namespace == budget.namespace && selector.is_some_and(|it| it.matches(&pod.pod.shape.labels))
    };
    let missed = world.waiting.iter().filter(is_missed).min_by_key(|waiting| (!waiting.is_created, &waiting.pod.name));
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
            && hosts.any(|node| world.arrivals.contains_key(world.cluster.nodes.name(node)))
    };
    world.cluster.workloads().filter(has_moved).filter_map(|workload| {
        let pile = assess_stored(&world.cluster, settings, workload, |assessor| {
            Some(wording::piled_up(workload, &Pile::find(assessor.today.simulation()?)?))
        })?;
        Some((workload.to_string(), pile))
    })
}
