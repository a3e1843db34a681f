//! A stall, certain or possible, that no new node would cure.

use super::assessor::Assessor;
use crate::rollout::{Forecast, Note, Phase, Plan, Simulation, Verdict};

#[derive(Clone, Debug)]
pub struct Stall {
    pub plan: Plan,
    pub phase: Phase,
    pub certain: bool,
    /// Certain, and due to the workload's own pods alone. Only such a stall is ever patched or denied.
    pub self_inflicted: bool,
    /// It stalls only with what other admission plugins are inferred to add to its pods, such as a sidecar.
    pub rests_on_additions: bool,
    pub forecast: Forecast,
}

impl Stall {
    pub fn in_forecast(assessor: &Assessor, plan: Plan, forecast: &Forecast) -> Option<Self> {
        let (phase, verdict) = forecast.trouble()?;
        let certain = verdict == Verdict::Stalls;
        let as_written =
            assessor.without_additions(|written| Self::in_forecast(written, plan, &written.forecast(plan)));
        let as_written = as_written.map(|stall| stall.filter(|stall| (stall.phase, stall.certain) == (phase, certain)));
        let rests_on_additions = matches!(as_written, Some(None));
        let is_no_better = |stall: Stall| stall.self_inflicted && stall.forecast.turnover == forecast.turnover;
        let self_inflicted = certain
            && as_written.is_none_or(|stall| stall.is_some_and(is_no_better))
            && !matches!(forecast.note, Some(Note::Rejected(_) | Note::DeadNodes(_) | Note::OtherOs(..)))
            && assessor.deciding().after_preemption().is_some_and(Simulation::one_pod_fits)
            && assessor.best_case().forecast(plan).of(phase) == Some(Verdict::Stalls);
        Some(Self { plan, phase, certain, self_inflicted, rests_on_additions, forecast: forecast.clone() })
    }

    /// Whether the apply itself hangs, whichever nodes the scheduler picks.
    pub fn is_immediate(&self) -> bool {
        self.certain && self.phase == Phase::Apply
    }
}
