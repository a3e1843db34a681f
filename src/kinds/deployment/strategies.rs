//! The smallest change to a Deployment's rolling update that works.

use crate::cluster::{Amount, Strategy};
use crate::prove::StrategyLimits;
use crate::prove::strategy_search::{Works, least_that_works};
use crate::rollout::Plan;

pub fn smallest(plan: Plan, limits: StrategyLimits, works: Works) -> Option<Strategy> {
    let Plan { replicas, strategy: from, .. } = plan;
    let most = if limits.gentle { replicas.div_ceil(4).min(replicas.checked_sub(1)?) } else { replicas };
    let lower_surges = (limits.least_surge.unwrap_or(u32::MAX)..from.surge(replicas).min(2)).rev().map(Amount::Count);
    let attempt = |unavailable: u32| {
        let max_unavailable = match unavailable {
            _ if unavailable == from.max_unavailable.rounded_down(replicas) => from.max_unavailable,
            _ if replicas == 1 || !limits.as_percentage => Amount::Count(unavailable),
            _ => Amount::Percent((100 * u64::from(unavailable)).div_ceil(replicas.into()) as u32),
        };
        let surges = std::iter::once(from.max_surge).chain(lower_surges.clone());
        let mut candidates = surges.map(|max_surge| Strategy { max_surge, max_unavailable, ..from });
        candidates.find(|&candidate| candidate.unavailable(replicas) <= most && works(candidate))
    };
    least_that_works(plan.unavailable().max(1), most, attempt)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::records::workload::WorkloadKind;

    #[test]
    fn a_gentle_change_lets_a_quarter_go_and_keeps_one() {
        let limits = StrategyLimits { gentle: true, least_surge: None, as_percentage: true };
        for (replicas, needed, percent) in
            [(1, 1, None), (2, 1, Some(50)), (3, 1, Some(34)), (3, 2, None), (10, 3, Some(30)), (10, 4, None)]
        {
            let plan = Plan { replicas, strategy: WorkloadKind::Deployment.api().default_strategy, spare_nodes: 0 };
            let found = smallest(plan, limits, &|strategy| strategy.unavailable(replicas) >= needed);
            assert_eq!(
                found.map(|strategy| strategy.max_unavailable),
                percent.map(Amount::Percent),
                "{needed} of {replicas}"
            );
        }
    }
}
