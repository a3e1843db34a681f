//! One course of a rollout on real nodes, with the scheduler's scores and with pods that take a random while.

use std::ops::Range;
use std::rc::Rc;

use super::picking::Picking;
use crate::cluster::index::topology::{NodeId, NodeSet, ids};
use crate::cluster::records::pod::PodState;
use crate::rollout::forecast::Phase;
use crate::rollout::simulation::Simulation;
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::ranking::{MissedPreference, Ranking, Scorer};
use crate::scheduler::scores::score::OwnPlacement;

// Only the order of events matters. Controllers and the scheduler are quick, and a kubelet is slow.
pub const SYNC: u64 = 10;
const TO_SCHEDULE: Range<u64> = 5..25;
const TO_DELETE: Range<u64> = 0..15;
const TO_START: Range<u64> = 100..400;
const TO_STOP: Range<u64> = 50..400;
/// A pod that is unready now is not counted on while anything else can happen.
const TO_RECOVER: u64 = 1 << 40;

/// A kind's controller.
pub trait Player {
    /// Plays a phase until nothing more happens, and says whether it finished.
    fn play(&self, run: &mut Run, phase: Phase) -> bool;

    fn pins_pods(&self) -> bool {
        false
    }
}

/// In the order in which a ReplicaSet gives them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Unscheduled,
    Starting,
    Ready,
    /// Deleted, which the scheduler has yet to hear.
    Doomed,
    Terminating,
}

#[derive(Clone)]
pub struct RunPod {
    pub revision: usize,
    pub pod_type: PodTypeId,
    pub ordinal: Option<u32>,
    pub node: Option<NodeId>,
    /// The nodes that its volumes allow.
    pub pin: Option<Rc<NodeSet>>,
    pub stage: Stage,
    /// When it moves on by itself.
    due: Option<u64>,
}

impl RunPod {
    pub fn is_active(&self) -> bool {
        self.stage <= Stage::Ready
    }
}

/// What is noted of the picks in one phase.
#[derive(Default)]
pub struct Picks {
    pub count: u32,
    /// Every feasible node, for the first pod.
    pub first: Option<Ranking>,
    /// The first for each preference.
    pub missed_preferences: Vec<MissedPreference>,
}

/// How much a run notes of its picks. Each step takes a look at every node.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Notes {
    None,
    MissedPreferences,
    MissedPreferencesAndFirstScores,
}

pub struct Run<'r, 's, 'a> {
    scheduler: &'r Scorer<'s, 'a>,
    pub pods: Vec<RunPod>,
    pub random: fastrand::Rng,
    pub now: u64,
    pub picking: Picking,
    pub picks: Picks,
    /// Asked after each pick. A run that it stops does not finish.
    pub stops_at: &'r dyn Fn(&[RunPod]) -> bool,
    notes: Notes,
    cursor: usize,
}

impl<'r, 's, 'a> Run<'r, 's, 'a> {
    pub fn new(simulation: &Simulation, scheduler: &'r Scorer<'s, 'a>, seed: u64, notes: Notes) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let can_be_made = |pod: PodTypeId| simulation.model.own.types[pod as usize].admitted.is_some();
        let pods = simulation.revisions.pods.iter().filter_map(|pod| {
            let makes = simulation.revisions.all[pod.revision].makes;
            let (stage, pod_type, due) = match pod.state {
                PodState::Unbound if can_be_made(pod.pod_type) => (Stage::Unscheduled, pod.pod_type, Some(0)),
                PodState::Unbound => (Stage::Unscheduled, makes?, Some(0)),
                PodState::Unready if simulation.revisions.is_old(pod) => {
                    (Stage::Starting, pod.pod_type, Some(TO_RECOVER))
                }
                PodState::Unready => (Stage::Starting, pod.pod_type, Some(TO_START.start)),
                PodState::Ready => (Stage::Ready, pod.pod_type, None),
                PodState::Terminating => return None,
            };
            Some(RunPod {
                revision: pod.revision,
                pod_type,
                ordinal: pod.ordinal,
                node: pod.node,
                pin: None,
                stage,
                due,
            })
        });
        // Other workloads' pods move the start of the scheduler's search.
        let cursor = random.u32(..) as usize;
        Self {
            scheduler,
            pods: pods.collect(),
            random,
            now: 0,
            picking: Picking::ByScore,
            picks: Picks::default(),
            stops_at: &|_| false,
            notes,
            cursor,
        }
    }

    fn after(&mut self, delay: Range<u64>) -> Option<u64> {
        Some(self.now + self.random.u64(delay))
    }

    /// `false` if a quota refuses it.
    pub fn create(
        &mut self,
        revision: usize,
        pod_type: PodTypeId,
        ordinal: Option<u32>,
        pin: Option<Rc<NodeSet>>,
    ) -> bool {
        let existing = || self.pods.iter().map(|pod| (pod.pod_type, 1));
        let is_admitted = self.scheduler.model.quota.iter().all(|limit| limit.admits(pod_type, existing()));
        if is_admitted {
            let due = self.after(TO_SCHEDULE);
            self.pods.push(RunPod { revision, pod_type, ordinal, node: None, pin, stage: Stage::Unscheduled, due });
        }
        is_admitted
    }

    /// The pod keeps its index until the next step.
    pub fn delete(&mut self, index: usize) {
        self.pods[index].stage = Stage::Doomed;
        self.pods[index].due = self.after(TO_DELETE);
    }

    /// Lets the next thing happen. `false` if nothing will.
    pub fn step(&mut self) -> bool {
        let next = self.pods.iter().enumerate().filter_map(|(index, pod)| Some((pod.due?, index))).min();
        let Some((due, index)) = next else { return false };
        self.now = self.now.max(due);
        let (stage, due) = match self.pods[index].stage {
            Stage::Unscheduled => {
                self.pods[index].node = self.schedule(index);
                if self.pods[index].node.is_none() {
                    self.pods[index].due = None;
                    return true;
                }
                if (self.stops_at)(&self.pods) {
                    return false;
                }
                (Stage::Starting, self.after(TO_START))
            }
            Stage::Starting | Stage::Ready => (Stage::Ready, None),
            Stage::Doomed if self.pods[index].node.is_some() => (Stage::Terminating, self.after(TO_STOP)),
            Stage::Doomed | Stage::Terminating => {
                self.pods.swap_remove(index);
                self.retry_unscheduled();
                return true;
            }
        };
        self.pods[index].stage = stage;
        self.pods[index].due = due;
        if stage != Stage::Ready {
            self.retry_unscheduled();
        }
        true
    }

    fn retry_unscheduled(&mut self) {
        for pod in self.pods.iter_mut().filter(|pod| pod.stage == Stage::Unscheduled && pod.due.is_none()) {
            pod.due = Some(self.now + self.random.u64(TO_START));
        }
    }

    fn residents(&self, are_terminating: bool) -> Vec<Resident> {
        let pods = self.pods.iter().filter(|pod| (pod.stage == Stage::Terminating) == are_terminating);
        pods.filter_map(|pod| Some(Resident { node: pod.node?, pod_type: pod.pod_type })).collect()
    }

    fn schedule(&mut self, index: usize) -> Option<NodeId> {
        let scheduler = self.scheduler;
        let pod = self.pods[index].pod_type;
        let own = OwnPlacement::new(self.residents(false), &self.residents(true));
        let feasible = scheduler.model.takers(pod, &own.present, &own.staying, self.pods[index].pin.as_deref());
        if feasible.is_clear() {
            return None;
        }
        if let Picking::Unscored(way) = self.picking {
            return way.pick(scheduler.model, &feasible, &own.present, &mut self.random);
        }
        let ranking = scheduler.rank(pod, &own, scheduler.sample(&feasible, &mut self.cursor));
        let picked = ranking.pick(&mut self.random)?;
        self.picks.count += 1;
        if self.notes == Notes::MissedPreferencesAndFirstScores {
            self.picks.first.get_or_insert_with(|| scheduler.rank(pod, &own, ids(&feasible).collect()));
        }
        if self.notes >= Notes::MissedPreferences {
            scheduler.note_missed_preferences(
                pod,
                &own,
                &feasible,
                &ranking,
                picked,
                &mut self.picks.missed_preferences,
            );
        }
        Some(ranking.nodes[picked])
    }
}
