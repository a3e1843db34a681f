//! One run of one workload's rollout, on a cluster that is only read. A [`Player`] creates and deletes the pods, each goes
//! through the scheduling [`Cycle`], and each takes a while to start and to stop.

use std::ops::Range;

use super::cycle::{Autoscaling, Cycle, Outcome, Recourse};
use super::named_pod::Surroundings;
use super::pace::Pace;
use super::picking::{Pick, Picker};
use super::preemption::{Candidate, Victim};
use super::queued_pod::QueuedPod;
use super::run_pod::{RunPod, Stage, lay_over};
use super::victims::{Clock, Victims};
use super::volumes::Volumes;
use crate::cluster::{NodeId, NodeSet, Nodes, ids};
use crate::rollout::{Phase, Question, Simulation};
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::work::cost;
use crate::scheduler::{MissedPreference, OwnPlacement, Ranking};
use crate::settings::Settings;

/// A kind's controller.
pub trait Player {
    /// Plays a phase until nothing more happens, and says whether it finished.
    fn play(&self, run: &mut Run, phase: Phase) -> bool;

    /// Goes on from another player's finished apply, to this one's replicas.
    fn rescale(&self, run: &mut Run) -> bool {
        self.play(run, Phase::Apply)
    }

    /// As they are before the run.
    fn volumes(&self) -> Volumes<'_> {
        Volumes::default()
    }

    /// Whether some pods are not free to move.
    fn pins_pods(&self) -> bool {
        false
    }

    /// Whether its runs tell where the pods will likely land, and not just where they could.
    fn forecasts_landings(&self) -> bool;
}

/// What is noted of the picks in one phase.
#[derive(Clone, Default)]
pub struct Picks {
    pub count: u32,
    /// Every feasible node, for the first pod.
    pub first: Option<Ranking>,
    /// The first for each preference.
    pub missed_preferences: Vec<MissedPreference>,
}

/// How much a run notes of its picks. Each note takes a look at every node.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Notes {
    None,
    MissedPreferences,
    MissedPreferencesAndFirstScores,
}

#[derive(Clone)]
pub struct Run<'r, 's, 'a> {
    simulation: &'s Simulation<'a>,
    cycle: &'r Cycle<'s, 'a>,
    volumes: Volumes<'r>,
    pub pods: Vec<RunPod>,
    /// Those of them that are on nodes.
    own: OwnPlacement,
    pub victims: Victims<'a>,
    /// The fewest of its pods that were ready just after it had preempted one of them.
    pub fewest_spared: Option<u32>,
    pub picker: Picker,
    pub pace: &'static Pace,
    pub notes: Notes,
    pub picks: Picks,
    /// How many times a pod has been through the cycle.
    pub cycles: usize,
    /// Asked after each pick. A run that it stops does not finish.
    pub stops_at: &'r dyn Fn(&[RunPod]) -> bool,
    now: u64,
    /// The type of pod that found no node, with nothing changed since.
    refused: Option<PodTypeId>,
    has_refused_some: bool,
}

impl<'r, 's, 'a> Run<'r, 's, 'a> {
    pub fn new(
        simulation: &'s Simulation<'a>,
        cycle: &'r Cycle<'s, 'a>,
        player: &'r dyn Player,
        picker: Picker,
    ) -> Self {
        let pods = RunPod::stored(simulation);
        let mut volumes = player.volumes();
        pods.iter().filter_map(|pod| Some((pod.ordinal, pod.node?))).for_each(|(it, node)| volumes.bind(it, node));
        let Question { cluster, nodes, work, .. } = simulation.question;
        Self {
            simulation,
            cycle,
            volumes,
            own: OwnPlacement::of(pods.iter().filter_map(RunPod::resident)),
            pods,
            victims: Victims::none(Surroundings { cluster, nodes, work }),
            fewest_spared: None,
            picker,
            pace: &Pace::USUAL,
            notes: Notes::None,
            picks: Picks::default(),
            cycles: 0,
            stops_at: &|_| false,
            now: 0,
            refused: None,
            has_refused_some: false,
        }
    }

    fn after(&mut self, delay: &Range<u64>) -> Option<u64> {
        Some(self.now + self.picker.random.u64(delay.clone()))
    }

    /// Lets the time pass that a controller takes to see its own change.
    pub fn wait_for_a_sync(&mut self) {
        self.now += self.pace.to_sync;
    }

    /// Skips ahead to these pods, none of which is terminating.
    pub fn skip_to(&mut self, pods: Vec<RunPod>) {
        self.own = OwnPlacement::of(pods.iter().filter_map(RunPod::resident));
        self.pods = pods;
    }

    /// `false` if a quota refuses it.
    pub fn create(&mut self, pod: RunPod) -> bool {
        let existing = || self.pods.iter().map(|pod| (pod.pod_type, 1));
        let is_admitted = self.simulation.model.quota.iter().all(|limit| limit.admits(pod.pod_type, existing()));
        if is_admitted {
            let due = self.after(&self.pace.to_schedule);
            self.pods.push(RunPod { due, ..pod });
        }
        is_admitted
    }

    /// The pod keeps its index until the next step.
    pub fn delete(&mut self, index: usize) {
        self.pods[index].stage = Stage::ChosenForDeletion;
        self.pods[index].due = self.after(&self.pace.to_delete);
    }

    /// Lets time pass until some pod turns ready or is gone, which is all that a controller acts on. `false` if none will.
    pub fn step(&mut self) -> bool {
        let mut is_news = false;
        while !is_news {
            let Some(instant) = self.pods.iter().filter_map(|pod| pod.due).min() else { return false };
            if self.cycle.is_incomplete() {
                return false;
            }
            self.now = self.now.max(instant);
            let mut index = 0;
            while let Some(offset) = self.pods[index..].iter().position(|pod| pod.due == Some(instant)) {
                index += offset;
                self.pods[index].due = None;
                match (self.pods[index].stage, self.pods[index].resident()) {
                    (Stage::Unscheduled, _) => {
                        if self.schedule(index) && (self.stops_at)(&self.pods) {
                            return false;
                        }
                    }
                    (Stage::Nominated, _) => {
                        self.pods[index].stage = Stage::Starting;
                        self.pods[index].due = self.after(&self.pace.to_start);
                    }
                    (Stage::Starting | Stage::Ready, _) => (self.pods[index].stage, is_news) = (Stage::Ready, true),
                    (Stage::ChosenForDeletion, Some(resident)) => {
                        self.own.terminate(resident);
                        self.pods[index].stage = Stage::Terminating;
                        self.pods[index].due = self.after(&self.pace.to_stop);
                        self.retry_unscheduled();
                    }
                    (Stage::ChosenForDeletion | Stage::Terminating, resident) => {
                        resident.into_iter().for_each(|resident| self.own.remove(resident));
                        self.pods.remove(index);
                        self.retry_nominated();
                        self.retry_unscheduled();
                        self.victims.note_a_chance(self.now);
                        is_news = true;
                    }
                }
            }
        }
        let mut clock = Clock { now: self.now, pace: self.pace, picker: &mut self.picker };
        self.victims.catch_up(&mut clock, |nodes| lay_over(self.simulation, &self.pods, nodes));
        true
    }

    /// Lets its victims' successors come to rest. Returns the nodes as other workloads then meet them.
    pub fn settle(&mut self, settings: &Settings) -> Nodes {
        let mut clock = Clock { now: self.now, pace: self.pace, picker: &mut self.picker };
        let autoscaling = Autoscaling::new(settings);
        self.victims.settle(&mut clock, autoscaling, |nodes| lay_over(self.simulation, &self.pods, nodes))
    }

    /// While its victims stop, a pod takes any other node that has come free.
    fn retry_nominated(&mut self) {
        for index in 0..self.pods.len() {
            let RunPod { stage: Stage::Nominated, node: Some(nominee), ordinal: None, target: None, pod_type, .. } =
                self.pods[index]
            else {
                continue;
            };
            self.own.take_off(Resident { node: nominee, pod_type });
            let mut elsewhere = self.simulation.question.nodes.all().clone();
            elsewhere.remove(nominee as usize);
            match self.run_cycle(pod_type, Some(&elsewhere), Recourse::None) {
                Outcome::Bound(pick) => self.bind(index, pick.node, Stage::Starting),
                _ => self.own.add(Resident { node: nominee, pod_type }),
            }
        }
    }

    fn retry_unscheduled(&mut self) {
        self.refused = None;
        if !std::mem::take(&mut self.has_refused_some) {
            return;
        }
        for pod in self.pods.iter_mut().filter(|pod| pod.stage == Stage::Unscheduled && pod.due.is_none()) {
            pod.due = Some(self.now + self.picker.random.u64(self.pace.to_retry.clone()));
        }
    }

    fn run_cycle(&mut self, pod_type: PodTypeId, pin: Option<&NodeSet>, recourse: Recourse) -> Outcome {
        self.cycles += 1;
        let pod = QueuedPod { pod_type, own: &self.own, pin };
        let model = &self.simulation.model;
        let (nodes, dry_runs) = self.victims.for_a_cycle();
        if nodes.is_none() && std::mem::discriminant(&recourse) == std::mem::discriminant(&self.cycle.recourse) {
            return self.cycle.schedule(pod, &mut self.picker, dry_runs);
        }
        // Other workloads' pods have moved, so the filters and scores are compiled again.
        let moved = model.recompiled(nodes.unwrap_or(model.context.nodes), model.context.assumptions);
        let cycle = Cycle::new(&moved, self.cycle.scorer.owner_selectors, recourse);
        let outcome = cycle.schedule(pod, &mut self.picker, dry_runs);
        let steps = cost::rule(moved.context.nodes.all().len()) + 4 * self.pods.len();
        if model.context.can_afford(steps) { outcome } else { Outcome::Pending }
    }

    /// Says whether the pod got a node.
    fn schedule(&mut self, index: usize) -> bool {
        let RunPod { pod_type, ordinal, target, .. } = self.pods[index];
        if self.refused == Some(pod_type) {
            return false;
        }
        let pin =
            target.map_or_else(|| self.volumes.pin(ordinal), |node| Some(NodeSet::from_iter([node as usize]).into()));
        match self.run_cycle(pod_type, pin.as_deref(), self.cycle.recourse) {
            Outcome::Bound(pick) => {
                self.note(pod_type, &pick);
                self.bind(index, pick.node, Stage::Starting);
            }
            Outcome::Preempts(candidate) => {
                self.preempt(&candidate);
                self.bind(index, candidate.node, Stage::Nominated);
            }
            Outcome::NeedsNewNode(..) | Outcome::Pending => {
                self.has_refused_some = true;
                if pin.is_none() {
                    self.refused = Some(pod_type);
                }
                return false;
            }
        }
        self.retry_unscheduled();
        true
    }

    fn bind(&mut self, index: usize, node: NodeId, stage: Stage) {
        let RunPod { pod_type, ordinal, .. } = self.pods[index];
        self.volumes.bind(ordinal, node);
        self.own.add(Resident { node, pod_type });
        let due = self.after(if stage == Stage::Nominated { &self.pace.to_stop } else { &self.pace.to_start });
        self.pods[index] = RunPod { node: Some(node), stage, due, ..self.pods[index] };
    }

    fn preempt(&mut self, Candidate { node, victims, .. }: &Candidate) {
        for &victim in victims {
            match victim {
                Victim::Other(place) => {
                    self.victims
                        .preempt(place, &mut Clock { now: self.now, pace: self.pace, picker: &mut self.picker });
                }
                Victim::Own(pod_type) => self.preempt_own(Resident { node: *node, pod_type }),
            }
        }
    }

    /// One that is going already is as good a victim as any.
    fn preempt_own(&mut self, victim: Resident) {
        let alike = (0..self.pods.len()).filter(|&index| self.pods[index].resident() == Some(victim));
        let Some(index) = alike.max_by_key(|&index| self.pods[index].stage) else { return };
        let stage = self.pods[index].stage;
        if stage <= Stage::Ready {
            self.delete(index);
        }
        if stage == Stage::Ready {
            let ready = self.pods.iter().filter(|pod| pod.stage == Stage::Ready).count() as u32;
            self.fewest_spared = Some(self.fewest_spared.map_or(ready, |fewest| fewest.min(ready)));
        }
    }

    fn note(&mut self, pod: PodTypeId, Pick { feasible, scored, .. }: &Pick) {
        let Some((ranking, picked)) = scored else { return };
        let (scorer, own) = (&self.cycle.scorer, &self.own);
        self.picks.count += 1;
        if self.notes == Notes::MissedPreferencesAndFirstScores {
            self.picks.first.get_or_insert_with(|| scorer.rank(pod, own, ids(feasible).collect()));
        }
        if self.notes >= Notes::MissedPreferences {
            scorer.note_missed_preferences(pod, own, feasible, ranking, *picked, &mut self.picks.missed_preferences);
        }
    }
}
