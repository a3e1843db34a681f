//! One run of a rollout on the real nodes, for drawing it and for finding nodes for evicted pods.

pub use super::search::Frame;

use super::search::{Machine, Progress};
use crate::rollout::Phase;
use crate::scheduler::{OutOfSteps, WorkLimit};

/// A stall that depends on the scheduler's picks is looked for in this many random runs.
const ATTEMPTS: u64 = 200;

pub struct Trace {
    /// The phase that is shown: the one that sticks, else the last.
    pub phase: Phase,
    pub frames: Vec<Frame>,
    pub sticks: bool,
}

#[derive(Clone, Copy)]
pub struct TraceGoal {
    /// The last phase to run.
    pub through: Phase,
    pub seeks_a_stall: bool,
}

pub fn follow<M: Machine>(machine: &M, start: &M::State, goal: TraceGoal, work: &WorkLimit) -> Option<Trace> {
    let first = walk(machine, start, goal.through, None, work).ok()?;
    if first.sticks || !goal.seeks_a_stall {
        return Some(first);
    }
    let mut others = (0..ATTEMPTS).map_while(|seed| walk(machine, start, goal.through, Some(seed), work).ok());
    Some(others.find(|trace| trace.sticks).unwrap_or(first))
}

/// Without a seed it spreads the pods over most nodes, much as the scheduler would.
fn walk<M: Machine>(
    machine: &M,
    start: &M::State,
    through: Phase,
    seed: Option<u64>,
    work: &WorkLimit,
) -> Result<Trace, OutOfSteps> {
    let mut state = start.clone();
    let mut rng = seed.map(fastrand::Rng::with_seed);
    let mut next = Vec::new();
    let mut trace = Trace { phase: Phase::Apply, frames: Vec::new(), sticks: false };
    loop {
        let frame = machine.frame(&state);
        if trace.frames.last() != Some(&frame) {
            trace.frames.push(frame);
        }
        let progress = machine.advance(&state, trace.phase, &mut next)?;
        work.spend(machine.cost(&state) * (1 + next.len()))?;
        let nodes_used = |state: &M::State| machine.frame(state).pods.chunk_by(|a, b| a.node == b.node).count();
        let chosen = match &mut rng {
            Some(rng) => rng.choice(next.drain(..)),
            None => next.drain(..).rev().max_by_key(nodes_used),
        };
        match (progress, chosen) {
            (Progress::Moving, Some(chosen)) => state = chosen,
            (Progress::Finished, _) if trace.phase != through => {
                state = machine.restart(&state);
                trace = Trace { phase: through, frames: Vec::new(), sticks: false };
            }
            (progress, _) => return Ok(Trace { sticks: matches!(progress, Progress::Stuck { .. }), ..trace }),
        }
    }
}
