//! A stall that new nodes would cure, if only they could be counted on.

use super::assessor::Assessor;
use crate::autoscaler::Obstacle;
use crate::rollout::{Forecast, Plan, Verdict};
use crate::scheduler::constraints::Assumptions;

pub struct WayOut<'a> {
    pub obstacle: &'a Obstacle,
    /// With each stall as a possible one.
    pub forecast: Forecast,
}

impl<'a> WayOut<'a> {
    /// `stalled` is the forecast with the nodes that can be counted on.
    pub fn of(assessor: &Assessor<'a>, plan: Plan, stalled: &Forecast) -> Option<Self> {
        let (phase, verdict) = stalled.trouble()?;
        let helps = |obstacle: &&Obstacle| {
            let growth = assessor.growth_lifting(Some(obstacle.why));
            let at_best = assessor.simulator_with(&growth, Assumptions::default()).forecast(plan);
            match at_best.of(phase) {
                Some(Verdict::Completes) => true,
                Some(Verdict::MayStall | Verdict::Unknown) => verdict == Verdict::Stalls,
                Some(Verdict::Stalls) | None => growth.truncated,
            }
        };
        let obstacle = assessor.growth().obstacles.iter().find(helps)?;
        let soften = |verdict| if verdict == Verdict::Stalls { Verdict::MayStall } else { verdict };
        let forecast = Forecast {
            apply: soften(stalled.apply),
            next_rollout: Some(stalled.next_rollout.map_or(Verdict::MayStall, soften)),
            ..stalled.clone()
        };
        Some(Self { obstacle, forecast })
    }
}
