//! One run of one workload's rollout, on a cluster that is only read. A [`Player`] creates and deletes the pods, each goes
//! through the scheduling [`Cycle`], and each takes a while to start and to stop.

use std::ops::Range;

use super::cycle::{Cycle, Outcome, QueuedPod};
use super::picking::{Pick, Picker};
use super::volumes::Volumes;
use crate::cluster::{NodeId, PodState, ids};
use crate::rollout::{Phase, Simulation};
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::{MissedPreference, OwnPlacement, Ranking};

/// How long things take. The unit is arbitrary, since only the order of events matters.
pub struct Pace {
    to_sync: u64,
    to_schedule: Range<u64>,
    /// The scheduler's back-off, after a pod found no node.
    to_retry: Range<u64>,
    to_start: Range<u64>,
    to_delete: Range<u64>,
    to_stop: Range<u64>,
}

impl Pace {
    /// Controllers and the scheduler are quick, and a kubelet is slow.
    pub const USUAL: Self = Self {
        to_sync: 10,
        to_schedule: 5..25,
        to_retry: 100..400,
        to_start: 100..400,
        to_delete: 0..15,
        to_stop: 50..400,
    };
    /// New pods turn ready together, so old ones go in batches.
    pub const IN_BATCHES: Self =
        Self { to_sync: 0, to_schedule: 1..2, to_retry: 1..2, to_start: 100..101, to_delete: 0..1, to_stop: 0..1 };
    /// They turn ready far apart, so old ones go one by one.
    pub const ONE_BY_ONE: Self = Self { to_start: 100..1_000_000, ..Self::IN_BATCHES };
}

/// An old pod that is unready now is not counted on while anything else can happen.
const TO_RECOVER: u64 = 1 << 40;

/// A kind's controller.
pub trait Player {
    /// Plays a phase until nothing more happens, and says whether it finished.
    fn play(&self, run: &mut Run, phase: Phase) -> bool;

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

/// In the order in which a ReplicaSet gives them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Unscheduled,
    Starting,
    Ready,
    /// Deleted, which the scheduler has yet to hear.
    ChosenForDeletion,
    Terminating,
}

/// How a pod came by its node.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// It was there before the run.
    Stored,
    Scheduled,
    Preempted,
}

#[derive(Clone)]
pub struct RunPod {
    pub revision: usize,
    pub pod_type: PodTypeId,
    pub ordinal: Option<u32>,
    pub node: Option<NodeId>,
    pub origin: Origin,
    pub stage: Stage,
    /// When it moves on by itself.
    due: Option<u64>,
}

impl RunPod {
    /// The workload's pods as the cluster has them.
    pub fn stored(simulation: &Simulation) -> Vec<Self> {
        let can_be_made = |pod: PodTypeId| simulation.model.own.types[pod as usize].admitted.is_some();
        let pods = simulation.revisions.pods.iter().filter_map(|pod| {
            let makes = simulation.revisions.all[pod.revision].makes;
            let (stage, pod_type, due) = match pod.state {
                PodState::Unbound if can_be_made(pod.pod_type) => (Stage::Unscheduled, pod.pod_type, Some(0)),
                PodState::Unbound => (Stage::Unscheduled, makes?, Some(0)),
                PodState::Unready if simulation.revisions.is_old(pod) => {
                    (Stage::Starting, pod.pod_type, Some(TO_RECOVER))
                }
                PodState::Unready => (Stage::Starting, pod.pod_type, Some(Pace::USUAL.to_start.start)),
                PodState::Ready => (Stage::Ready, pod.pod_type, None),
                PodState::Terminating => return None,
            };
            let origin = if pod.node.is_some() { Origin::Stored } else { Origin::Scheduled };
            Some(Self { revision: pod.revision, pod_type, ordinal: pod.ordinal, node: pod.node, origin, stage, due })
        });
        let mut pods: Vec<_> = pods.collect();
        // The order in which the cluster has them must not change what a seed draws.
        pods.sort_by_key(|pod| (pod.revision, pod.node, pod.ordinal, pod.stage));
        pods
    }

    pub fn ready_on(node: NodeId, revision: usize, pod_type: PodTypeId) -> Self {
        let (origin, stage) = (Origin::Scheduled, Stage::Ready);
        Self { revision, pod_type, ordinal: None, node: Some(node), origin, stage, due: None }
    }

    fn resident(&self) -> Option<Resident> {
        Some(Resident { node: self.node?, pod_type: self.pod_type })
    }

    pub fn is_active(&self) -> bool {
        self.stage <= Stage::Ready
    }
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
    cycle: &'r Cycle<'s, 'a>,
    volumes: Volumes<'r>,
    pub pods: Vec<RunPod>,
    /// Those of them that are on nodes.
    own: OwnPlacement,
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
    pub fn new(simulation: &Simulation, cycle: &'r Cycle<'s, 'a>, player: &'r dyn Player, picker: Picker) -> Self {
        let pods = RunPod::stored(simulation);
        let (mut volumes, mut own) = (player.volumes(), OwnPlacement::default());
        for pod in &pods {
            if let Some(resident) = pod.resident() {
                volumes.bind(pod.ordinal, resident.node);
                own.add(resident);
            }
        }
        Self {
            cycle,
            volumes,
            pods,
            own,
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

    /// `false` if a quota refuses it.
    pub fn create(&mut self, revision: usize, pod_type: PodTypeId, ordinal: Option<u32>) -> bool {
        let existing = || self.pods.iter().map(|pod| (pod.pod_type, 1));
        let is_admitted = self.cycle.scorer.model.quota.iter().all(|limit| limit.admits(pod_type, existing()));
        if is_admitted {
            let (origin, stage, due) = (Origin::Scheduled, Stage::Unscheduled, self.after(&self.pace.to_schedule));
            self.pods.push(RunPod { revision, pod_type, ordinal, node: None, origin, stage, due });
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
                        self.retry_unscheduled();
                        is_news = true;
                    }
                }
            }
        }
        true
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

    /// Says whether the pod got a node.
    fn schedule(&mut self, index: usize) -> bool {
        let RunPod { pod_type, ordinal, .. } = self.pods[index];
        if self.refused == Some(pod_type) {
            return false;
        }
        let pin = self.volumes.pin(ordinal);
        self.cycles += 1;
        let queued = QueuedPod { pod_type, own: &self.own, pin: pin.as_deref() };
        let (node, origin) = match self.cycle.schedule(queued, &mut self.picker) {
            Outcome::Bound(pick) => {
                self.note(pod_type, &pick);
                (pick.node, Origin::Scheduled)
            }
            Outcome::Preempts(node) => (node, Origin::Preempted),
            Outcome::NeedsNewNode(_) | Outcome::Pending => {
                self.has_refused_some = true;
                if pin.is_none() {
                    self.refused = Some(pod_type);
                }
                return false;
            }
        };
        self.volumes.bind(ordinal, node);
        self.own.add(Resident { node, pod_type });
        let due = self.after(&self.pace.to_start);
        self.pods[index] = RunPod { node: Some(node), origin, stage: Stage::Starting, due, ..self.pods[index] };
        self.retry_unscheduled();
        true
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
