//! Explores every order of events in a rollout, and turns the ends that it finds into verdicts.

use std::hash::Hash;

use foldhash::HashSet;

use crate::cluster::NodeSet;
use crate::rollout::{PartialForecast, Phase, Verdict};
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::{OutOfSteps, WorkLimit};

pub enum Progress {
    Moving,
    Finished,
    Stuck { old_pods_remain: bool },
}

/// A state, on the real nodes.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub pods: Vec<Resident>,
    /// Pods that exist and have no node, each with the nodes that its volumes allow.
    pub waiting: Vec<(PodTypeId, Option<NodeSet>)>,
}

/// A controller and the scheduler, as a state machine without cycles.
pub trait Machine {
    type State: Clone + Eq + Hash;

    /// What the work limit is charged for one state.
    fn cost(&self, state: &Self::State) -> usize;

    /// Adds every state that can follow.
    fn advance(&self, state: &Self::State, phase: Phase, next: &mut Vec<Self::State>) -> Result<Progress, OutOfSteps>;

    fn frame(&self, state: &Self::State) -> Frame;

    /// The start of the next rollout, from a finished state.
    fn restart(&self, state: &Self::State) -> Self::State;
}

/// Which kinds of final state the search has reached.
#[derive(Clone, Copy, Default)]
struct Ends {
    finished: bool,
    stuck: bool,
}

impl Ends {
    fn verdict(self, exhaustive: bool) -> Option<Verdict> {
        match (self.finished, self.stuck) {
            (true, true) => Some(Verdict::MayStall),
            (true, false) if exhaustive => Some(Verdict::Completes),
            (false, true) if exhaustive => Some(Verdict::Stalls),
            _ => None,
        }
    }
}

struct Frontier<State> {
    phase: Phase,
    waiting: Vec<State>,
    seen: HashSet<State>,
    following: Vec<State>,
}

impl<State: Clone + Eq + Hash> Frontier<State> {
    fn new(phase: Phase) -> Self {
        Self { phase, waiting: Vec::new(), seen: HashSet::default(), following: Vec::new() }
    }

    fn add(&mut self, state: State) {
        if !self.seen.contains(&state) {
            self.seen.insert(state.clone());
            self.waiting.push(state);
        }
    }

    /// Takes the latest state, and adds those that follow it.
    fn step(
        &mut self,
        machine: &impl Machine<State = State>,
        work: &WorkLimit,
    ) -> Result<Option<(State, Progress)>, OutOfSteps> {
        let Some(state) = self.waiting.pop() else { return Ok(None) };
        let mut following = std::mem::take(&mut self.following);
        let progress = machine.advance(&state, self.phase, &mut following)?;
        work.spend(machine.cost(&state) * (1 + following.len()))?;
        following.drain(..).for_each(|state| self.add(state));
        self.following = following;
        Ok(Some((state, progress)))
    }
}

/// Settles what `forecast` leaves open. It goes depth first, so that a rollout that can end both ways shows it early.
pub fn explore<M: Machine>(
    machine: &M,
    start: M::State,
    work: &WorkLimit,
    forecast: &mut PartialForecast,
) -> Result<(), OutOfSteps> {
    let mut applying = Frontier::new(Phase::Apply);
    let mut restarting = Frontier::new(Phase::NextRollout);
    let [mut apply, mut turnover, mut next] = [Ends::default(); 3];
    applying.add(start);
    work.limited(WorkLimit::ONE_SEARCH, || {
        while !forecast.is_settled() {
            let apply_first = !forecast.apply_is_settled() || restarting.waiting.is_empty();
            let frontier = if apply_first { &mut applying } else { &mut restarting };
            let Some((state, progress)) = frontier.step(machine, work)? else { break };
            match (frontier.phase, progress) {
                (_, Progress::Moving) => {}
                (Phase::NextRollout, Progress::Finished) => next.finished = true,
                (Phase::NextRollout, Progress::Stuck { .. }) => next.stuck = true,
                (Phase::Apply, Progress::Stuck { old_pods_remain }) => {
                    apply.stuck = true;
                    turnover.stuck |= old_pods_remain;
                    turnover.finished |= !old_pods_remain;
                }
                (Phase::Apply, Progress::Finished) => {
                    apply.finished = true;
                    turnover.finished = true;
                    if !forecast.next_is_settled() {
                        restarting.add(machine.restart(&state));
                    }
                }
            }
            let applied = applying.waiting.is_empty();
            forecast.apply = forecast.apply.or(apply.verdict(applied));
            forecast.turnover = forecast.turnover.or(turnover.verdict(applied));
            forecast.next_rollout = forecast.next_rollout.or(next.verdict(applied && restarting.waiting.is_empty()));
        }
        Ok(())
    })
}

/// The fewest and the most pods that are on nodes where the apply comes to rest.
pub fn pods_at_rest<M: Machine>(machine: &M, start: M::State, work: &WorkLimit) -> Result<(u32, u32), OutOfSteps> {
    let mut frontier = Frontier::new(Phase::Apply);
    let mut fewest = u32::MAX;
    let mut most = 0;
    frontier.add(start);
    work.limited(WorkLimit::ONE_SEARCH, || {
        while let Some((state, progress)) = frontier.step(machine, work)? {
            if !matches!(progress, Progress::Moving) {
                let pods = machine.frame(&state).pods.len() as u32;
                fewest = fewest.min(pods);
                most = most.max(pods);
            }
        }
        Ok((fewest, most))
    })
}
