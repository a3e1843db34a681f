//! Explores every course that a rollout can take, and turns the ends that it finds into verdicts.

use std::hash::Hash;

use foldhash::HashSet;

use super::trace::Frame;
use super::{Note, Phase, Verdict, Verdicts};
use crate::placement::budget::{Budget, OverBudget};

/// The verdicts that are settled so far.
#[derive(Clone, Debug, Default)]
pub struct Known {
    pub apply: Option<Verdict>,
    pub turnover: Option<Verdict>,
    pub next: Option<Verdict>,
    pub note: Option<Note>,
}

impl Known {
    pub fn set_apply_completes(&mut self) {
        (self.apply, self.turnover) = (Some(Verdict::Completes), Some(Verdict::Completes));
    }

    fn apply_is_settled(&self) -> bool {
        self.apply.is_some() && self.turnover.is_some()
    }

    fn next_is_settled(&self) -> bool {
        self.next.is_some() || self.apply == Some(Verdict::Stalls)
    }

    pub fn is_settled(&self) -> bool {
        self.apply_is_settled() && self.next_is_settled()
    }

    pub fn verdicts(self) -> Verdicts {
        let [apply, turnover, next] = [self.apply, self.turnover, self.next].map(|it| it.unwrap_or(Verdict::Unknown));
        let next_rollout = (apply != Verdict::Stalls).then_some(next);
        let all_known = apply != Verdict::Unknown && next_rollout != Some(Verdict::Unknown);
        let note = self.note.filter(|note| !(all_known && matches!(note, Note::Unmodelled(_))));
        Verdicts { apply, next_rollout, turnover, note }
    }
}

/// Where a state stands.
pub enum Standing {
    Moving,
    Finished,
    Stuck { old_pods_remain: bool },
}

/// A controller and the scheduler, as a state machine without cycles.
pub trait Machine {
    type State: Clone + Eq + Hash;

    /// The steps that keeping one state takes.
    fn cost(&self, state: &Self::State) -> usize;

    /// Adds every state that can follow.
    fn advance(&self, state: &Self::State, phase: Phase, next: &mut Vec<Self::State>) -> Result<Standing, OverBudget>;

    fn frame(&self, state: &Self::State) -> Frame;

    /// The start of the next rollout, from a finished state.
    fn restart(&self, state: &Self::State) -> Self::State;
}

/// Which ends have been reached.
#[derive(Clone, Copy, Default)]
struct Ends {
    good: bool,
    bad: bool,
}

impl Ends {
    fn verdict(self, exhaustive: bool) -> Option<Verdict> {
        match (self.good, self.bad) {
            (true, true) => Some(Verdict::MayStall),
            (true, false) if exhaustive => Some(Verdict::Completes),
            (false, true) if exhaustive => Some(Verdict::Stalls),
            _ => None,
        }
    }

    fn reach(&mut self, good: bool) {
        (self.good, self.bad) = (self.good || good, self.bad || !good);
    }
}

struct Frontier<State> {
    waiting: Vec<State>,
    seen: HashSet<State>,
}

impl<State: Clone + Eq + Hash> Frontier<State> {
    fn add(&mut self, state: State) {
        if !self.seen.contains(&state) {
            self.seen.insert(state.clone());
            self.waiting.push(state);
        }
    }
}

/// Settles what `known` leaves open. It goes depth first, so that a rollout that can end both ways shows it early.
pub fn explore<M: Machine>(machine: &M, start: M::State, budget: &Budget, known: &mut Known) -> Result<(), OverBudget> {
    let [mut applying, mut restarting] = [(); 2].map(|()| Frontier { waiting: Vec::new(), seen: HashSet::default() });
    let (mut apply, mut turnover, mut next) = (Ends::default(), Ends::default(), Ends::default());
    let mut following = Vec::new();
    applying.add(start);
    budget.limited(Budget::ONE_SEARCH, || {
        while !known.is_settled() {
            let apply_first = !known.apply_is_settled() || restarting.waiting.is_empty();
            let (phase, frontier) =
                if apply_first { (Phase::Apply, &mut applying) } else { (Phase::NextRollout, &mut restarting) };
            let Some(state) = frontier.waiting.pop() else { break };
            let standing = machine.advance(&state, phase, &mut following)?;
            budget.spend(machine.cost(&state) * (1 + following.len()))?;
            following.drain(..).for_each(|state| frontier.add(state));
            match (phase, standing) {
                (_, Standing::Moving) => {}
                (Phase::NextRollout, end) => next.reach(matches!(end, Standing::Finished)),
                (Phase::Apply, Standing::Stuck { old_pods_remain }) => {
                    apply.reach(false);
                    turnover.reach(!old_pods_remain);
                }
                (Phase::Apply, Standing::Finished) => {
                    apply.reach(true);
                    turnover.reach(true);
                    if !known.next_is_settled() {
                        restarting.add(machine.restart(&state));
                    }
                }
            }
            let applied = applying.waiting.is_empty();
            known.apply = known.apply.or(apply.verdict(applied));
            known.turnover = known.turnover.or(turnover.verdict(applied));
            known.next = known.next.or(next.verdict(applied && restarting.waiting.is_empty()));
        }
        Ok(())
    })
}

/// The fewest and the most pods that are on nodes where the apply comes to rest.
pub fn pods_at_rest<M: Machine>(machine: &M, start: M::State, budget: &Budget) -> Result<(u32, u32), OverBudget> {
    let mut frontier = Frontier { waiting: Vec::new(), seen: HashSet::default() };
    let mut range = (u32::MAX, 0);
    let mut following = Vec::new();
    frontier.add(start);
    budget.limited(Budget::ONE_SEARCH, || {
        while let Some(state) = frontier.waiting.pop() {
            let standing = machine.advance(&state, Phase::Apply, &mut following)?;
            budget.spend(machine.cost(&state) * (1 + following.len()))?;
            following.drain(..).for_each(|state| frontier.add(state));
            if !matches!(standing, Standing::Moving) {
                let pods = machine.frame(&state).pods.len() as u32;
                range = (range.0.min(pods), range.1.max(pods));
            }
        }
        Ok(range)
    })
}
