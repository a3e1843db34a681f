//! The verdicts with the nodes that an autoscaler may add.

use super::simulator::Simulator;
use crate::autoscaler::{Growth, Obstacle};
use crate::rollout::{Forecast, Plan, Question, Verdict};
use crate::scheduler::constraints::Assumptions;

/// A stall that would be cured but for an obstacle, and so is only a possible one.
pub struct WayOut<'a> {
    pub obstacle: &'a Obstacle,
    pub forecast: Forecast,
}

impl Growth {
    /// Asks the question of `today` with the new nodes.
    pub fn simulator<'a>(&'a self, today: Question<'a>, assumptions: Assumptions) -> Simulator<'a> {
        let nodes = self.nodes.as_ref().unwrap_or(today.nodes);
        let assumptions = if self.adds_unknown_nodes { assumptions.with_unlimited_room() } else { assumptions };
        Simulator::new(Question { nodes, ..today }, assumptions)
    }

    /// `stalled` is the forecast with the nodes that can be counted on.
    pub fn way_out(&self, today: Question, plan: Plan, stalled: &Forecast) -> Option<WayOut<'_>> {
        let (phase, verdict) = stalled.trouble()?;
        self.contingencies().find_map(|(obstacle, contingent)| {
            let at_best = contingent.simulator(today, Assumptions::default()).forecast(plan);
            let helps = match at_best.of(phase)? {
                Verdict::Completes => true,
                Verdict::MayStall | Verdict::Unknown => verdict == Verdict::Stalls,
                Verdict::Stalls => contingent.truncated,
            };
            let soften = |verdict| if verdict == Verdict::Stalls { Verdict::MayStall } else { verdict };
            let forecast = Forecast {
                apply: soften(stalled.apply),
                next_rollout: Some(stalled.next_rollout.map_or(Verdict::MayStall, soften)),
                ..stalled.clone()
            };
            helps.then_some(WayOut { obstacle, forecast })
        })
    }
}
