//! The StatefulSet controller and the scheduler, one step at a time.

use super::ordinals::Ordinals;
use crate::prove::placed::{ClassNode, Stage};
use crate::prove::search::{Frame, Machine, Progress};
use crate::prove::{NodeClasses, Placed};
use crate::rollout::{OwnPod, Phase, Plan, Simulation};
use crate::scheduler::constraints::{PodTypeId, PodTypeSet, Resident};
use crate::scheduler::work::cost;
use crate::scheduler::{OutOfSteps, Supply};

/// What the work limit is charged for a state, and for each of its slots.
const STATE_COST: usize = 16;
const SLOT_COST: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Absent,
    Pending(PodTypeId),
    On(ClassNode, PodTypeId),
}

impl Slot {
    fn pod_type(self) -> Option<PodTypeId> {
        match self {
            Self::Absent => None,
            Self::Pending(pod_type) | Self::On(_, pod_type) => Some(pod_type),
        }
    }

    fn runs(self) -> bool {
        matches!(self, Self::On(..))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct State {
    /// One for each replica, then the condemned pods.
    slots: Vec<Slot>,
    /// By position, the pool from which it has drawn its volume. Empty without a supply.
    drawn: Vec<Option<u32>>,
}

impl std::ops::Deref for State {
    type Target = [Slot];

    fn deref(&self) -> &[Slot] {
        &self.slots
    }
}

pub struct StatefulSetMachine<'s, 'a> {
    simulation: &'s Simulation<'a>,
    classes: NodeClasses<'s, 'a>,
    ordinals: &'s Ordinals,
    replicas: usize,
}

impl<'s, 'a> StatefulSetMachine<'s, 'a> {
    /// The machine and its first state.
    pub fn start(
        simulation: &'s Simulation<'a>,
        plan: Plan,
        ordinals: &'s Ordinals,
    ) -> Result<(Self, State), OutOfSteps> {
        let revisions = &simulation.revisions;
        let replicas = plan.replicas as usize;
        simulation.question.work.spend(replicas.saturating_mul(cost::ORDINAL_SEARCHED))?;
        let waiting = revisions.old().iter().filter(|old| old.pending > 0).filter_map(|old| old.makes);
        let remade = if ordinals.partition > 0 { ordinals.partition_type } else { None };
        let placeable: PodTypeSet = waiting.chain(remade).chain([revisions.new, revisions.next]).collect();
        let most_pods = (replicas + ordinals.condemned.len()) as u64;
        let pools = ordinals.supply.iter().flat_map(|supply| &supply.pools).map(|pool| pool.nodes.clone());
        let marks: Vec<_> = ordinals.pins.iter().cloned().chain(pools).collect();
        let classes = NodeClasses::new(&simulation.model, placeable, most_pods, &marks)?;
        let slot = |pod: Option<OwnPod>| match pod {
            Some(OwnPod { node: Some(node), pod_type, .. }) => Slot::On(classes.classify(node), pod_type),
            Some(OwnPod { revision, .. }) => revisions.all[revision].makes.map_or(Slot::Absent, Slot::Pending),
            None => Slot::Absent,
        };
        let kept = (0..replicas).map(|position| ordinals.places.get(position).and_then(|place| place.pod));
        let condemned = ordinals.condemned.iter().filter(|pod| pod.node.is_some()).copied().map(Some);
        let drawn = vec![None; if ordinals.supply.is_some() { replicas } else { 0 }];
        let start = State { slots: kept.chain(condemned).map(slot).collect(), drawn };
        Ok((Self { simulation, classes, ordinals, replicas }, start))
    }

    /// Each way in which the pod that was just made or placed gets its volume.
    fn with_a_volume(&self, supply: &Supply, state: State, position: usize) -> Vec<State> {
        let node = match state[position] {
            Slot::On(node, _) => Some(self.classes.node(node) as usize),
            Slot::Absent | Slot::Pending(_) => None,
        };
        let reaches = |pool: u32| node.is_none_or(|node| supply.pools[pool as usize].nodes.contains(node));
        match state.drawn[position] {
            Some(pool) => return Vec::from_iter(reaches(pool).then_some(state)),
            None if node.is_none() && supply.waits_for_a_pod => return vec![state],
            None => {}
        }
        let has_one_left = |pool: u32| {
            let taken = state.drawn.iter().filter(|drawn| **drawn == Some(pool)).count() as u32;
            supply.pools[pool as usize].volumes.is_none_or(|volumes| taken < volumes)
        };
        // With Immediate binding, a provisioner assigns a StatefulSet's volumes to its zones round-robin.
        let takes_turns = supply.is_provisioned() && !supply.waits_for_a_pod;
        let turn = if takes_turns { self.simulation.model.context.assumptions.binding } else { None };
        let is_due =
            |pool: u32| turn.is_none_or(|first| (usize::from(first) + position) % supply.pools.len() == pool as usize);
        let drawing = |pool| {
            let mut state = state.clone();
            state.drawn[position] = Some(pool);
            state
        };
        let pools = (0..supply.pools.len() as u32).filter(|&pool| reaches(pool) && is_due(pool) && has_one_left(pool));
        let ways: Vec<_> = pools.map(drawing).collect();
        if ways.is_empty() && node.is_none() { vec![state] } else { ways }
    }

    /// Creates or places the pod at one position.
    fn bring_up(
        &self,
        state: &State,
        position: usize,
        target: PodTypeId,
        next: &mut Vec<State>,
    ) -> Result<(), OutOfSteps> {
        let supply = match &self.ordinals.supply {
            Some(supply) if self.ordinals.needs_a_volume(self.simulation, position) => Some(supply),
            _ => None,
        };
        let mut set = |slot: Slot| {
            let after = replaced(state, position, slot);
            match supply {
                Some(supply) => next.extend(self.with_a_volume(supply, after, position)),
                None => next.push(after),
            }
        };
        match state[position] {
            Slot::On(..) => {}
            Slot::Absent => {
                let pod_type = if position < self.ordinals.partition as usize {
                    self.ordinals.partition_type
                } else {
                    Some(target)
                };
                let existing = || state.iter().filter_map(|slot| Some((slot.pod_type()?, 1)));
                let admitted = |&pod_type: &PodTypeId| {
                    self.simulation.model.quota.iter().all(|limit| limit.admits(pod_type, existing()))
                };
                pod_type.filter(admitted).into_iter().for_each(|pod_type| set(Slot::Pending(pod_type)));
            }
            Slot::Pending(pod_type) => {
                let placed = state.iter().filter_map(|slot| match *slot {
                    Slot::On(node, pod_type) => Some(Placed { node, pod_type, stage: Stage::Ready }),
                    _ => None,
                });
                let mut placed: Vec<_> = placed.collect();
                placed.sort_unstable();
                let pin = self.ordinals.pin(position);
                let within = |&node: &ClassNode| pin.is_none_or(|pin| pin.contains(self.classes.node(node) as usize));
                self.classes
                    .feasible(pod_type, &placed)?
                    .into_iter()
                    .filter(within)
                    .for_each(|node| set(Slot::On(node, pod_type)));
            }
        }
        Ok(())
    }
}

fn replaced(state: &State, position: usize, slot: Slot) -> State {
    let mut state = state.clone();
    state.slots[position] = slot;
    state
}

impl Machine for StatefulSetMachine<'_, '_> {
    type State = State;

    fn cost(&self, state: &State) -> usize {
        STATE_COST + SLOT_COST * state.len()
    }

    fn advance(&self, state: &State, phase: Phase, next: &mut Vec<State>) -> Result<Progress, OutOfSteps> {
        let revisions = &self.simulation.revisions;
        let parallel = self.ordinals.parallel;
        let target = self.simulation.incoming(phase);
        let current = if phase == Phase::Apply { revisions.submitted().types } else { PodTypeSet::of(target) };
        let is_outdated = |position: usize| state[position].pod_type().is_some_and(|pod_type| !current.has(pod_type));

        // OrderedReady waits for the first pod that does not run. Parallel creates them in order without waiting.
        let mut not_running = (0..self.replicas).filter(|&position| !state[position].runs()).peekable();
        let all_run = not_running.peek().is_none();
        let first_absent = state[..self.replicas].iter().position(|slot| *slot == Slot::Absent);
        for position in not_running.take(if parallel { usize::MAX } else { 1 }) {
            if state[position] != Slot::Absent || Some(position) == first_absent {
                self.bring_up(state, position, target, next)?;
            }
        }
        let condemned = (self.replicas..state.len()).rev().filter(|&position| state[position].runs());
        let condemned: Vec<_> = condemned.take(if parallel { usize::MAX } else { usize::from(all_run) }).collect();
        next.extend(condemned.iter().map(|&position| replaced(state, position, Slot::Absent)));

        let updated = self.ordinals.first_updated as usize..self.replicas;
        let may_update = if parallel { first_absent.is_none() } else { all_run && condemned.is_empty() };
        if may_update {
            let due = self.ordinals.allowance.due(updated.clone(), is_outdated, |it| state[it].runs());
            next.extend(due.split_first().map(|(&first, rest)| {
                let mut after = replaced(state, first, Slot::Absent);
                rest.iter().for_each(|&position| after.slots[position] = Slot::Absent);
                after
            }));
        }
        if !next.is_empty() {
            return Ok(Progress::Moving);
        }
        let old_pods_remain = updated.into_iter().any(is_outdated);
        Ok(if all_run && !old_pods_remain { Progress::Finished } else { Progress::Stuck { old_pods_remain } })
    }

    fn frame(&self, state: &State) -> Frame {
        let mut frame = Frame::default();
        for (position, slot) in state.iter().enumerate() {
            match *slot {
                Slot::On(node, pod_type) => frame.pods.push(Resident { node: self.classes.node(node), pod_type }),
                Slot::Pending(pod_type) => frame.waiting.push((pod_type, self.ordinals.pin(position).cloned())),
                Slot::Absent => {}
            }
        }
        frame.pods.sort_unstable();
        frame
    }

    fn restart(&self, state: &State) -> State {
        State { slots: state[..self.replicas].to_vec(), drawn: state.drawn.clone() }
    }
}
