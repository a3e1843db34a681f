//! A stall, certain or possible, that no new node would cure.

use super::assessor::Assessor;
use crate::workloads::{Forecast, Note, Phase, Plan, Simulation, Verdict};

#[derive(Clone, Debug)]
pub struct Stall {
    pub plan: Plan,
    pub phase: Phase,
    pub certain: bool,
    /// Certain, and due to the workload's own pods alone. Only such a stall is ever patched or denied.
    pub self_inflicted: bool,
    pub forecast: Forecast,
}

impl Stall {
    pub fn in_forecast(assessor: &Assessor, plan: Plan, forecast: &Forecast) -> Option<Self> {
        let (phase, verdict) = forecast.trouble()?;
        let certain = verdict == Verdict::Stalls;
        let self_inflicted = certain
            && !matches!(forecast.note, Some(Note::Rejected(_) | Note::DeadNodes(_)))
            && assessor.deciding().after_preemption().is_some_and(Simulation::one_pod_fits)
            && assessor.lifted().forecast(plan).of(phase) == Some(Verdict::Stalls);
        Some(Self { plan, phase, certain, self_inflicted, forecast: forecast.clone() })
    }

    /// Whether the apply itself hangs, whatever the picks.
    pub fn is_immediate(&self) -> bool {
        self.certain && self.phase == Phase::Apply
    }
}
