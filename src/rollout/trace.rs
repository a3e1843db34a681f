//! One course of a rollout on the real nodes, for drawing it and for finding seats for evicted pods.

use super::forecast::Simulation;
use super::outcomes::{Machine, Standing};
use super::{Phase, Plan, deployment_search, scaling, stateful_set, stateful_set_search};
use crate::cluster::topology::NodeSet;
use crate::cluster::workload::WorkloadKind;
use crate::placement::budget::{Budget, OverBudget};
use crate::placement::scene::{KindId, Resident};

/// A stall that depends on the scheduler's picks is looked for in this many random courses.
const ATTEMPTS: u64 = 200;

#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    pub pods: Vec<Resident>,
    /// Pods that exist and have no node, each with the nodes that its volumes allow.
    pub waiting: Vec<(KindId, Option<NodeSet>)>,
}

pub struct Trace {
    /// The phase that is shown: the one that sticks, else the last.
    pub phase: Phase,
    pub frames: Vec<Frame>,
    pub sticks: bool,
}

#[derive(Clone, Copy)]
pub struct Wish {
    /// The last phase to run.
    pub through: Phase,
    pub seeks_a_stall: bool,
}

impl Simulation<'_> {
    /// `None` for a DaemonSet, whose nodes take no turns, and past the budget.
    pub fn trace(&self, plan: Plan, wish: Wish) -> Option<Trace> {
        let budget = self.question.budget;
        match self.question.workload.id.kind {
            WorkloadKind::Deployment => {
                let (machine, start) =
                    deployment_search::machine(self, plan, &scaling::sizes(&self.lineup, plan), false).ok()?;
                follow(&machine, &start, wish, budget)
            }
            WorkloadKind::StatefulSet => {
                let roster = stateful_set::Roster::new(self, plan).ok()?;
                let (machine, start) = stateful_set_search::machine(self, plan, &roster).ok()?;
                follow(&machine, &start, wish, budget)
            }
            WorkloadKind::DaemonSet => None,
        }
    }

    /// Whether a pod of this kind is one that the phase replaces.
    pub fn is_outgoing(&self, kind: KindId, phase: Phase) -> bool {
        if phase == Phase::Apply { !self.lineup.new_set().kinds.has(kind) } else { kind != self.lineup.next }
    }
}

fn follow<M: Machine>(machine: &M, start: &M::State, wish: Wish, budget: &Budget) -> Option<Trace> {
    let first = walk(machine, start, wish.through, None, budget).ok()?;
    let seeds = (0..ATTEMPTS).take_while(|_| wish.seeks_a_stall && !first.sticks);
    let mut others = seeds.map_while(|seed| walk(machine, start, wish.through, Some(seed), budget).ok());
    Some(others.find(|trace| trace.sticks).unwrap_or(first))
}

/// Without a seed it takes the course that spreads the pods over most nodes, much as the scheduler would.
fn walk<M: Machine>(
    machine: &M,
    start: &M::State,
    through: Phase,
    seed: Option<u64>,
    budget: &Budget,
) -> Result<Trace, OverBudget> {
    let (mut state, mut dice, mut next) = (start.clone(), seed.map(fastrand::Rng::with_seed), Vec::new());
    let mut trace = Trace { phase: Phase::Apply, frames: Vec::new(), sticks: false };
    loop {
        let frame = machine.frame(&state);
        if trace.frames.last() != Some(&frame) {
            trace.frames.push(frame);
        }
        let standing = machine.advance(&state, trace.phase, &mut next)?;
        budget.spend(machine.cost(&state) * (1 + next.len()))?;
        let nodes_used = |state: &M::State| machine.frame(state).pods.chunk_by(|a, b| a.node == b.node).count();
        let chosen = match &mut dice {
            Some(dice) => dice.choice(next.drain(..)),
            None => next.drain(..).rev().max_by_key(nodes_used),
        };
        match (standing, chosen) {
            (Standing::Moving, Some(chosen)) => state = chosen,
            (Standing::Finished, _) if trace.phase != through => {
                (state, trace.phase, trace.frames) = (machine.restart(&state), through, Vec::new());
            }
            (standing, _) => return Ok(Trace { sticks: matches!(standing, Standing::Stuck { .. }), ..trace }),
        }
    }
}
