//! The StatefulSet controller and the scheduler, one step at a time.

use super::ordinals::Ordinals;
use crate::placement::budget::{OverBudget, cost};
use crate::placement::constraints::{PodTypeId, PodTypeSet, Resident};
use crate::placement::solve::node_classes::NodeClasses;
use crate::placement::solve::placed::{ClassNode, Placed, Stage};
use crate::workloads::forecast::Phase;
use crate::workloads::question::Plan;
use crate::workloads::revisions::OwnPod;
use crate::workloads::search::{Frame, Machine, Progress};
use crate::workloads::simulation::Simulation;

/// The steps that keeping a state takes, and each of its slots.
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

/// One slot for each replica, then the condemned pods.
type State = Vec<Slot>;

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
    ) -> Result<(Self, State), OverBudget> {
        let revisions = &simulation.revisions;
        let replicas = plan.replicas as usize;
        simulation.question.budget.spend(replicas.saturating_mul(cost::ORDINAL_SEARCHED))?;
        let waiting = revisions.old().iter().filter(|old| old.pending > 0).filter_map(|old| old.makes);
        let remade = ordinals.partition_type.filter(|_| ordinals.partition > 0);
        let placeable: PodTypeSet = waiting.chain(remade).chain([revisions.new, revisions.next]).collect();
        let most_pods = (replicas + ordinals.condemned.len()) as u64;
        let classes = NodeClasses::new(&simulation.model, placeable, most_pods, &ordinals.pins)?;
        let slot = |pod: Option<OwnPod>| match pod {
            Some(OwnPod { node: Some(node), pod_type, .. }) => Slot::On(classes.classify(node), pod_type),
            Some(OwnPod { revision, .. }) => revisions.all[revision].makes.map_or(Slot::Absent, Slot::Pending),
            None => Slot::Absent,
        };
        let kept = (0..replicas).map(|position| ordinals.places.get(position).and_then(|place| place.pod));
        let condemned = ordinals.condemned.iter().filter(|pod| pod.node.is_some()).copied().map(Some);
        let start = kept.chain(condemned).map(slot).collect();
        Ok((Self { simulation, classes, ordinals, replicas }, start))
    }

    /// Creates or places the pod at one position.
    fn bring_up(
        &self,
        state: &State,
        position: usize,
        target: PodTypeId,
        next: &mut Vec<State>,
    ) -> Result<(), OverBudget> {
        let mut set = |slot| next.push(replaced(state, position, slot));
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
                    .takers(pod_type, &placed)?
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
    state[position] = slot;
    state
}

impl Machine for StatefulSetMachine<'_, '_> {
    type State = State;

    fn cost(&self, state: &State) -> usize {
        STATE_COST + SLOT_COST * state.len()
    }

    fn advance(&self, state: &State, phase: Phase, next: &mut Vec<State>) -> Result<Progress, OverBudget> {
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
        let due = updated.clone().rev().find(|&position| is_outdated(position) || !state[position].runs());
        if let Some(position) = due.filter(|&position| is_outdated(position))
            && if parallel { first_absent.is_none() } else { all_run && condemned.is_empty() }
        {
            next.push(replaced(state, position, Slot::Absent));
        }
        Ok(match next.is_empty() {
            false => Progress::Moving,
            true if all_run && due.is_none() => Progress::Finished,
            true => Progress::Stuck { old_pods_remain: updated.into_iter().any(is_outdated) },
        })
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
        state[..self.replicas].to_vec()
    }
}
