//! The StatefulSet controller and the scheduler, one step at a time.

use super::forecast::Simulation;
use super::lineup::OwnPod;
use super::outcomes::{Machine, Standing};
use super::stateful_set::Roster;
use super::trace::Frame;
use super::{Phase, Plan};
use crate::placement::board::{Board, Placed, Seat, Stage};
use crate::placement::budget::OverBudget;
use crate::placement::scene::{KindId, KindSet, Resident};

/// The machine and its first state.
pub fn machine<'s, 'a>(
    simulation: &'s Simulation<'a>,
    plan: Plan,
    roster: &'s Roster,
) -> Result<(Rollout<'s, 'a>, State), OverBudget> {
    let (lineup, replicas) = (&simulation.lineup, plan.replicas as usize);
    simulation.question.budget.spend(replicas.saturating_mul(64))?;
    let waiting = lineup.old_sets().iter().filter(|set| set.pending > 0).filter_map(|set| set.maker);
    let remade = roster.partition_kind.filter(|_| roster.partition > 0);
    let placeable: KindSet = waiting.chain(remade).chain([lineup.new, lineup.next]).collect();
    let board = Board::new(&simulation.scene, placeable, (replicas + roster.condemned.len()) as u64, &roster.pins)?;
    let slot = |pod: Option<OwnPod>| match pod {
        Some(OwnPod { node: Some(node), kind, .. }) => Slot::On(board.seat(node), kind),
        Some(OwnPod { set, .. }) => lineup.sets[set].maker.map_or(Slot::Absent, Slot::Pending),
        None => Slot::Absent,
    };
    let kept = (0..replicas).map(|position| roster.places.get(position).and_then(|place| place.pod));
    let start =
        kept.chain(roster.condemned.iter().filter(|pod| pod.node.is_some()).copied().map(Some)).map(slot).collect();
    Ok((Rollout { simulation, board, roster, replicas }, start))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Absent,
    Pending(KindId),
    On(Seat, KindId),
}

impl Slot {
    fn kind(self) -> Option<KindId> {
        match self {
            Self::Absent => None,
            Self::Pending(kind) | Self::On(_, kind) => Some(kind),
        }
    }

    fn runs(self) -> bool {
        matches!(self, Self::On(..))
    }
}

/// One slot for each replica, then the condemned pods.
type State = Vec<Slot>;

pub struct Rollout<'s, 'a> {
    simulation: &'s Simulation<'a>,
    board: Board<'s, 'a>,
    roster: &'s Roster,
    replicas: usize,
}

impl Rollout<'_, '_> {
    /// Creates or places the pod at one position.
    fn start(&self, state: &State, position: usize, target: KindId, next: &mut Vec<State>) -> Result<(), OverBudget> {
        let mut set = |slot| next.push(replaced(state, position, slot));
        match state[position] {
            Slot::On(..) => {}
            Slot::Absent => {
                let kind =
                    if position < self.roster.partition as usize { self.roster.partition_kind } else { Some(target) };
                let existing = || state.iter().filter_map(|slot| Some((slot.kind()?, 1)));
                let admitted =
                    |&kind: &KindId| self.simulation.scene.quota.iter().all(|it| it.admits(kind, existing()));
                kind.filter(admitted).into_iter().for_each(|kind| set(Slot::Pending(kind)));
            }
            Slot::Pending(kind) => {
                let placed = state.iter().filter_map(|slot| match *slot {
                    Slot::On(seat, kind) => Some(Placed { seat, kind, stage: Stage::Ready }),
                    _ => None,
                });
                let mut placed: Vec<_> = placed.collect();
                placed.sort_unstable();
                let pin = self.roster.pin(position);
                let within = |&seat: &Seat| pin.is_none_or(|pin| pin.contains(self.board.node(seat) as usize));
                self.board.takers(kind, &placed)?.into_iter().filter(within).for_each(|seat| set(Slot::On(seat, kind)));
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

impl Machine for Rollout<'_, '_> {
    type State = State;

    fn cost(&self, state: &State) -> usize {
        16 + 2 * state.len()
    }

    fn advance(&self, state: &State, phase: Phase, next: &mut Vec<State>) -> Result<Standing, OverBudget> {
        let (lineup, parallel) = (&self.simulation.lineup, self.roster.parallel);
        let target = self.simulation.kind(phase);
        let current = if phase == Phase::Apply { lineup.new_set().kinds } else { KindSet::of(target) };
        let is_outdated = |position: usize| state[position].kind().is_some_and(|kind| !current.has(kind));

        // OrderedReady waits for the first pod that does not run. Parallel creates them in order without waiting.
        let mut not_running = (0..self.replicas).filter(|&position| !state[position].runs()).peekable();
        let all_run = not_running.peek().is_none();
        let first_absent = state[..self.replicas].iter().position(|slot| *slot == Slot::Absent);
        for position in not_running.take(if parallel { usize::MAX } else { 1 }) {
            if state[position] != Slot::Absent || Some(position) == first_absent {
                self.start(state, position, target, next)?;
            }
        }
        let condemned = (self.replicas..state.len()).rev().filter(|&position| state[position].runs());
        let condemned: Vec<_> = condemned.take(if parallel { usize::MAX } else { usize::from(all_run) }).collect();
        next.extend(condemned.iter().map(|&position| replaced(state, position, Slot::Absent)));

        let updated = self.roster.first_updated as usize..self.replicas;
        let due = updated.clone().rev().find(|&position| is_outdated(position) || !state[position].runs());
        if let Some(position) = due.filter(|&position| is_outdated(position))
            && if parallel { first_absent.is_none() } else { all_run && condemned.is_empty() }
        {
            next.push(replaced(state, position, Slot::Absent));
        }
        Ok(match next.is_empty() {
            false => Standing::Moving,
            true if all_run && due.is_none() => Standing::Finished,
            true => Standing::Stuck { old_pods_remain: updated.into_iter().any(is_outdated) },
        })
    }

    fn frame(&self, state: &State) -> Frame {
        let mut frame = Frame::default();
        for (position, slot) in state.iter().enumerate() {
            match *slot {
                Slot::On(seat, kind) => frame.pods.push(Resident { node: self.board.node(seat), kind }),
                Slot::Pending(kind) => frame.waiting.push((kind, self.roster.pin(position).cloned())),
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
