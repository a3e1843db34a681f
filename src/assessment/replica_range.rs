//! The replica counts within a range at which a workload stalls.

use super::assessor::Assessor;
use super::growth::WayOut;
use crate::prove::strategy_search::least_that_works;
use crate::rollout::{Forecast, Phase, Plan, Simulation, Verdict};
use crate::scheduler::WorkLimit;

/// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    MayStall,
    RolloutHangs,
    ReplicasPending,
}

/// Consecutive counts with the same trouble.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaRange {
    pub first: u32,
    pub last: u32,
    pub trouble: Trouble,
}

/// In rising order. `assessor` and `at_most` are for the workload at its most replicas.
pub fn troubled_ranges(assessor: &Assessor, least: u32, at_most: &Forecast) -> Vec<ReplicaRange> {
    let Plan { replicas: most, strategy, .. } = assessor.plan();
    // More replicas only need more room, except at the count from which a pod may be unavailable.
    let eased = least_that_works(least, most, |replicas| (strategy.unavailable(replicas) > 0).then_some(replicas));
    let mut counts: Vec<_> = eased.into_iter().flat_map(|eased| [least.max(eased - 1), eased]).collect();
    counts.push(most);
    let at = |replicas| {
        let plan = Plan { replicas, ..assessor.plan() };
        trouble_in(assessor, plan, &if replicas == most { at_most.clone() } else { assessor.forecast(plan) })
    };
    assessor.context.work.limited(WorkLimit::FIXES, || ranges(least, &counts, at))
}

fn trouble_in(assessor: &Assessor, plan: Plan, forecast: &Forecast) -> Option<Trouble> {
    let (phase, verdict) = forecast.trouble()?;
    let keeps_old_pods =
        assessor.today.simulation().is_some_and(Simulation::has_old_pods) && forecast.turnover != Verdict::Completes;
    Some(match phase {
        _ if verdict == Verdict::MayStall => Trouble::MayStall,
        _ if WayOut::of(assessor, plan, forecast).is_some() => Trouble::MayStall,
        Phase::Apply if !keeps_old_pods => Trouble::ReplicasPending,
        Phase::Apply | Phase::NextRollout => Trouble::RolloutHangs,
    })
}

/// Asks at `least` and at the rising `counts`, and halves the gap between neighbours that differ.
fn ranges(least: u32, counts: &[u32], at: impl Fn(u32) -> Option<Trouble>) -> Vec<ReplicaRange> {
    let mut runs = vec![(least, least, at(least))];
    for &count in counts {
        let mut ahead = Vec::new();
        if runs.last().is_some_and(|&(_, last, _)| last < count) {
            ahead.push((count, at(count)));
        }
        while let (Some(&(next, trouble)), Some((_, last, so_far))) = (ahead.last(), runs.last_mut()) {
            if trouble == *so_far {
                *last = next;
            } else if next == *last + 1 {
                runs.push((next, next, trouble));
            } else {
                let middle = last.midpoint(next);
                ahead.push((middle, at(middle)));
                continue;
            }
            ahead.pop();
        }
    }
    runs.into_iter()
        .filter_map(|(first, last, trouble)| Some(ReplicaRange { first, last, trouble: trouble? }))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn it_finds_trouble_below_a_healthy_top_and_each_border_in_few_questions() {
        let asked = Cell::new(0);
        let at = |replicas| {
            asked.set(asked.get() + 1);
            match replicas {
                2..=3 => Some(Trouble::RolloutHangs),
                700.. => Some(Trouble::ReplicasPending),
                _ => None,
            }
        };
        let hangs = ReplicaRange { first: 2, last: 3, trouble: Trouble::RolloutHangs };
        assert_eq!(ranges(1, &[3, 4, 10], at), [hangs]);
        let pending = ReplicaRange { first: 700, last: 1000, trouble: Trouble::ReplicasPending };
        assert_eq!(ranges(1, &[3, 4, 1000], at), [hangs, pending]);
        assert!(asked.get() <= 20, "{asked:?}");
    }
}
