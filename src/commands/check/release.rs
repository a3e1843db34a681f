//! The workloads of one input, which compete for room and quota, and repel and attract each other.
//!
//! Each is judged over all its own placements, as at admission. Its neighbours' are sampled: the whole input is played
//! in several worlds, and a verdict that differs between them is `may-stall`.

use xxhash_rust::xxh3::xxh3_64;

use super::arrival::Arrival;
use super::candidate::{Candidate, Neighbours};
use super::order;
use super::tolls::Tolls;
use super::waves::{self, Supporting};
use crate::admission::borrowers;
use crate::assessment::{Assessor, Context};
use crate::cluster::{Cluster, Hook, Staging, Workload};
use crate::commands::report::Report;
use crate::findings::wording::release as wording;
use crate::findings::{Action, Finding, Judgement};
use crate::rollout::{Forecast, Phase, Verdict};
use crate::scheduler::WorkLimit;
use crate::settings::Settings;
use crate::simulate::{Picker, Picking, World};

const MOST_WORLDS: usize = 16;
const FEWEST_WORLDS: usize = 3;
/// A larger input gets fewer worlds, so that about this many pods are placed in all.
const PODS_PLACED: u64 = 20_000;
/// So many neighbours are tried one by one, to name only those that matter.
const MOST_SUSPECTS: usize = 32;
const PHASES: [Phase; 2] = [Phase::Apply, Phase::NextRollout];

fn picking_in(world: usize) -> Picking {
    match world {
        1 => Picking::Apart,
        2 => Picking::Together,
        0..6 => Picking::ByScore,
        _ => Picking::AtRandom,
    }
}

/// When a workload is looked at.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    /// For its apply.
    AtItsTurn,
    /// For its next rollout, once all are there. It is judged as if its new pods had yet to come.
    Afterwards,
    /// The same before the later ones come, to tell what they change.
    RightAfter,
}

/// What a workload meets at one moment of one world.
struct Scene<'s, 'c> {
    cluster: Staging<'c>,
    index: usize,
    moment: Moment,
    /// The stored workload, unless its pods have been replaced by now.
    previous: Option<&'s Workload>,
    /// The workloads that have been applied.
    arrivals: &'s [(usize, Arrival)],
}

/// One workload's forecasts in one world.
#[derive(Clone)]
struct Outcome {
    at_its_turn: Forecast,
    /// The verdict on its next rollout at [`Moment::RightAfter`].
    right_after: Option<Verdict>,
    /// The same afterwards. `None` where the later workloads change nothing, or its apply no longer fits among them.
    afterwards: Option<Verdict>,
}

impl Outcome {
    fn verdict(&self, phase: Phase) -> Option<Verdict> {
        match (phase, self.afterwards) {
            (Phase::NextRollout, Some(afterwards)) => Some(afterwards),
            _ => self.at_its_turn.of(phase),
        }
    }
}

pub struct Release<'r> {
    pub settings: &'r Settings,
    pub candidates: &'r [Candidate],
    pub supporting: &'r [Supporting],
}

impl Release<'_> {
    /// A report for each candidate. `inspect` sees each as it was judged.
    pub fn check(&self, cluster: &mut Cluster, mut inspect: impl FnMut(usize, &Assessor)) -> Vec<Report> {
        let pods: u64 = self.candidates.iter().map(|candidate| u64::from(candidate.workload.replicas).max(1)).sum();
        let affordable = ((PODS_PLACED / pods) as usize).clamp(FEWEST_WORLDS, MOST_WORLDS);
        let worlds = if self.has_neighbours() { affordable } else { 1 };
        let alone: Vec<_> = self.candidates.iter().map(|it| self.forecast(cluster, it, it.previous.as_ref())).collect();
        let mut outcomes = vec![Vec::new(); self.candidates.len()];
        let mut tolls = Tolls::new(self.settings, self.candidates);
        for world in 0..worlds {
            self.play(cluster, world, |scene| {
                let outcomes = &mut outcomes[scene.index];
                self.note_outcome(&scene, &alone[scene.index], outcomes);
                // Another world is worth its time only if its pods stand otherwise, and as the scheduler would have them.
                let is_news = world == 0 || scene.arrivals.iter().any(|(_, arrival)| arrival.moves_pods());
                if scene.moment == Moment::AtItsTurn && picking_in(world) == Picking::ByScore && is_news {
                    tolls.play(&scene.cluster, scene.index, world);
                }
            });
        }
        let shown: Vec<_> = outcomes.iter().map(|outcomes| worst_scene(outcomes)).collect();
        let mut reports: Vec<_> = self.candidates.iter().map(|_| None).collect();
        let is_shown = |&world: &usize| shown.iter().any(|&(wanted, _)| wanted == world) || tolls.are_shown_in(world);
        for world in (0..worlds).filter(is_shown).collect::<Vec<_>>() {
            self.play(cluster, world, |scene| {
                let index = scene.index;
                if scene.moment == Moment::AtItsTurn {
                    tolls.word(&scene.cluster, index, world);
                }
                if shown[index] == (world, scene.moment) {
                    reports[index] = Some(self.report(scene, &alone[index], &outcomes[index], |it| inspect(index, it)));
                }
            });
        }
        let mut reports: Vec<_> = reports.into_iter().flatten().collect();
        tolls.add_to(cluster, &mut reports);
        waves::add_deadlocks(cluster, self.supporting, self.candidates, &mut reports);
        for (report, candidate) in reports.iter_mut().zip(self.candidates) {
            self.add_borrowers(cluster, candidate, report);
            candidate.translate(report);
            report.waive(&candidate.workload, self.settings);
        }
        reports
    }

    fn add_borrowers(&self, cluster: &Cluster, Candidate { workload, previous, .. }: &Candidate, report: &mut Report) {
        let context = Context { cluster, settings: self.settings, fresh: true, work: &WorkLimit::new(WorkLimit::FULL) };
        let is_applied_too = |other: &Workload| {
            self.candidates.iter().any(|it| (&it.workload.namespace, &it.workload.id) == (&other.namespace, &other.id))
        };
        let findings = borrowers::findings(context, workload, previous.as_ref(), is_applied_too);
        report.warn_of(&findings);
        report.findings.extend(findings);
    }

    fn forecast(&self, cluster: &Cluster, candidate: &Candidate, previous: Option<&Workload>) -> Forecast {
        candidate.assess(cluster, self.settings, previous, Judgement::forecast_of)
    }

    /// Worlds differ only in where a workload's neighbours land.
    fn has_neighbours(&self) -> bool {
        self.candidates.len() > 1
    }

    /// The same world always plays alike.
    fn play(&self, cluster: &mut Cluster, number: usize, mut visit: impl FnMut(Scene)) {
        let picker = |seed: u64| Picker::new(picking_in(number), seed.wrapping_add(number as u64));
        let mut world = World::new(cluster, self.settings, picker(0));
        let mut arrivals = Vec::new();
        for index in order::in_turn(self.candidates) {
            let candidate = &self.candidates[index];
            let previous = candidate.previous.as_ref();
            let mut cluster = world.cluster.nested();
            if candidate.workload.hook == Some(Hook::Alone) {
                self.clear_away(&mut cluster);
            }
            visit(Scene { cluster, index, moment: Moment::AtItsTurn, previous, arrivals: &arrivals });
            if !self.has_neighbours() {
                return;
            }
            // Seeded by its name, so that no other document changes its picks.
            let picker = picker(xxh3_64(candidate.workload.to_string().as_bytes()));
            let arrival = candidate.arrival(&world.cluster, self.settings, picker);
            arrival.stage(&mut world);
            arrivals.push((index, arrival));
            if arrivals[arrivals.len() - 1].1.leaves_traces() && arrivals.len() < self.candidates.len() {
                visit(self.scene_after(&mut world, &arrivals, arrivals.len() - 1, Moment::RightAfter));
            }
        }
        for turn in 0..arrivals.len() - 1 {
            let workload = &self.candidates[arrivals[turn].0].workload;
            if !workload.api().runs_once || matches!(workload.hook, Some(Hook::BesideOld | Hook::InItsWave)) {
                visit(self.scene_after(&mut world, &arrivals, turn, Moment::Afterwards));
            }
        }
    }

    fn scene_after<'s, 'c>(
        &'s self,
        world: &'c mut World,
        arrivals: &'s [(usize, Arrival)],
        turn: usize,
        moment: Moment,
    ) -> Scene<'s, 'c> {
        let (index, ref arrival) = arrivals[turn];
        let mut cluster = world.cluster.nested();
        arrival.withdraw(&mut cluster);
        let previous = if arrival.replaces_old_pods { None } else { self.candidates[index].previous.as_ref() };
        Scene { cluster, index, moment, previous, arrivals }
    }

    /// Ends the pods that the release has now.
    fn clear_away(&self, staging: &mut Staging) {
        for Candidate { workload, .. } in self.candidates {
            let groups = staging.pods.of_workload(&workload.namespace, &workload.id);
            let names: Vec<_> = groups.flat_map(|group| staging.pods.names_in(group, |_| true)).collect();
            names.iter().for_each(|name| staging.terminate_pod(&workload.namespace, name));
        }
    }

    fn note_outcome(&self, scene: &Scene, alone: &Forecast, outcomes: &mut Vec<Outcome>) {
        let candidate = &self.candidates[scene.index];
        // What is outside the model stays so, and may be costly to find out again.
        let forecast = || match alone.apply {
            Verdict::Unknown => alone.clone(),
            _ => self.forecast(&scene.cluster, candidate, scene.previous),
        };
        if scene.moment == Moment::AtItsTurn {
            let comes_first = scene.arrivals.is_empty() && candidate.workload.hook.is_none();
            let at_its_turn = if comes_first { alone.clone() } else { forecast() };
            return outcomes.push(Outcome { right_after: at_its_turn.next_rollout, at_its_turn, afterwards: None });
        }
        let Some(outcome) = outcomes.last_mut().filter(|it| it.at_its_turn.apply == Verdict::Completes) else { return };
        let next_rollout = match forecast() {
            forecast if candidate.workload.api().runs_once => Some(forecast.apply),
            forecast if forecast.apply == Verdict::Completes => forecast.next_rollout,
            _ => return,
        };
        if scene.moment == Moment::RightAfter {
            outcome.right_after = next_rollout;
        } else if next_rollout != outcome.right_after {
            outcome.afterwards = next_rollout;
        }
    }

    fn report(
        &self,
        mut scene: Scene,
        alone: &Forecast,
        outcomes: &[Outcome],
        inspect: impl FnOnce(&Assessor),
    ) -> Report {
        let candidate = &self.candidates[scene.index];
        let is_as_alone = |it: &Outcome| PHASES.iter().all(|&phase| it.verdict(phase) == alone.of(phase));
        let neighbours =
            if outcomes.iter().all(is_as_alone) { Neighbours::ChangeNothing } else { Neighbours::ChangeTheVerdicts };
        let mut report = candidate.report(&scene.cluster, self.settings, scene.previous, neighbours, inspect);
        let here = (report.apply, report.next_rollout);
        let [apply, next_rollout] =
            PHASES.map(|phase| outcomes.iter().filter_map(|it| it.verdict(phase)).reduce(Verdict::or));
        (report.apply, report.next_rollout) = (apply.unwrap_or(report.apply), next_rollout);
        if let Some(finding) = report.findings.first_mut().filter(|finding| finding.code.is_a_stall()) {
            if here != alone.verdicts() {
                self.name_neighbours(&mut scene, here, finding);
            }
            if scene.moment == Moment::Afterwards && candidate.workload.api().runs_once {
                wording::at_the_next_upgrade(finding);
            }
            let is_sound = |outcome: &Outcome| PHASES.iter().all(|&it| outcome.verdict(it) == Some(Verdict::Completes));
            let stalling: Vec<_> = (0..outcomes.len()).filter(|&world| !is_sound(&outcomes[world])).collect();
            if (1..outcomes.len()).contains(&stalling.len()) {
                let is_likely = stalling.iter().any(|&world| picking_in(world) == Picking::ByScore);
                wording::only_in_some(finding, stalling.len(), outcomes.len(), is_likely);
            }
            if neighbours == Neighbours::ChangeTheVerdicts && finding.is_a_concern() && !report.is_opted_out {
                report.action = report.action.max(Action::Warn);
            }
        }
        report
    }

    /// Those without whose pods the verdicts would differ, or else all that bring pods.
    fn name_neighbours(&self, scene: &mut Scene, here: (Verdict, Option<Verdict>), finding: &mut Finding) {
        let neighbours =
            scene.arrivals.iter().filter(|(other, arrival)| *other != scene.index && arrival.brings_pods());
        let matters = |(_, arrival): &&(usize, Arrival)| {
            let mut without = scene.cluster.nested();
            arrival.withdraw(&mut without);
            self.forecast(&without, &self.candidates[scene.index], scene.previous).verdicts() != here
        };
        let mut named: Vec<_> = neighbours.clone().take(MOST_SUSPECTS).filter(matters).collect();
        if named.is_empty() {
            named.extend(neighbours);
        }
        if !named.is_empty() {
            let names = named.iter().map(|(other, _)| self.candidates[*other].workload.to_string());
            wording::name_neighbours(finding, names);
        }
    }
}

/// The first world with the worst verdicts, and the moment that shows them.
fn worst_scene(outcomes: &[Outcome]) -> (usize, Moment) {
    let badness = |outcome: &Outcome| {
        let of = |phase, verdict| outcome.verdict(phase) == Some(verdict);
        [Verdict::Stalls, Verdict::MayStall, Verdict::Unknown]
            .map(|verdict| (of(Phase::Apply, verdict), of(Phase::NextRollout, verdict)))
    };
    let worst = outcomes.iter().enumerate().rev().max_by_key(|(_, outcome)| badness(outcome));
    worst.map_or((0, Moment::AtItsTurn), |(world, outcome)| {
        (world, if outcome.afterwards.is_some() { Moment::Afterwards } else { Moment::AtItsTurn })
    })
}
