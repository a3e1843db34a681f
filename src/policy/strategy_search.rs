//! The smallest change to an update strategy that lets a workload roll.

use super::assessor::Assessor;
use crate::cluster::strategy::{Amount, Strategy};
use crate::cluster::workload::WorkloadKind;
use crate::rollout::{Plan, Verdicts};

#[derive(Clone, Copy)]
pub struct Latitude {
    /// Keeps one replica serving, and lets at most a quarter go down, rounded up.
    pub gentle: bool,
    /// The lowest that `maxSurge` may be set to, if it may be changed.
    pub least_surge: Option<u32>,
    /// A percentage shrinks with a later scale-down, where a plain 1 would take the last pod down.
    pub as_percentage: bool,
}

pub fn smallest(
    assessor: &Assessor,
    plan: Plan,
    latitude: Latitude,
    is_enough: fn(&Verdicts) -> bool,
) -> Option<Strategy> {
    let (replicas, from) = (plan.replicas, plan.strategy);
    let works =
        |strategy: &Strategy| *strategy != from && is_enough(&assessor.verdicts(Plan { strategy: *strategy, ..plan }));
    match assessor.workload().id.kind {
        _ if !from.is_rolling() => None,
        // It already replaces pods in place, and what else could matter is immutable.
        WorkloadKind::StatefulSet => None,
        WorkloadKind::DaemonSet => {
            let in_place = Strategy { max_surge: Amount::Count(0), max_unavailable: Amount::Count(1), ..from };
            Some(in_place).filter(|it| !from.max_surge.is_zero() && latitude.least_surge == Some(0) && works(it))
        }
        WorkloadKind::Deployment => {
            let lower_surges =
                (latitude.least_surge.unwrap_or(u32::MAX)..from.surge(replicas).min(2)).rev().map(Amount::Count);
            let most = if latitude.gentle { replicas.div_ceil(4).min(replicas.checked_sub(1)?) } else { replicas };
            let attempt = |unavailable: u32| {
                let max_unavailable = match unavailable {
                    _ if unavailable == from.max_unavailable.rounded_down(replicas) => from.max_unavailable,
                    _ if replicas == 1 || !latitude.as_percentage => Amount::Count(unavailable),
                    _ => Amount::Percent((100 * u64::from(unavailable)).div_ceil(replicas.into()) as u32),
                };
                let surges = std::iter::once(from.max_surge).chain(lower_surges.clone());
                let candidates = surges.map(|max_surge| Strategy { max_surge, max_unavailable, ..from });
                candidates.filter(|candidate| candidate.unavailable(replicas) <= most).find(works)
            };
            least_that_works(from.unavailable(replicas).max(1), most, attempt)
        }
    }
}

/// The result for the smallest number that gives one. The first few are tried in turn and the rest by halving.
pub fn least_that_works<T>(least: u32, most: u32, attempt: impl Fn(u32) -> Option<T>) -> Option<T> {
    let mut low = least.saturating_add(2);
    if let Some(found) = (least..low).take_while(|&number| number <= most).find_map(&attempt) {
        return Some(found);
    }
    let (mut high, mut found) = (most, (low <= most).then(|| attempt(most))??);
    while low < high {
        let middle = low + (high - low) / 2;
        match attempt(middle) {
            Some(smaller) => (high, found) = (middle, smaller),
            None => low = middle + 1,
        }
    }
    Some(found)
}
