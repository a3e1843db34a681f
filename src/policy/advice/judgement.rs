//! What the engine makes of a workload, before any mode has its say.

use super::finding::Finding;
use super::fixes;
use super::wording::{notes, stall};
use crate::placement::budget::Budget;
use crate::policy::assessment::{Assessor, Diagnosis, Stall};
use crate::workloads::{Forecast, Verdict};

pub struct Judgement {
    /// As it is reported: a stall that only new nodes would cure is a possible one.
    pub forecast: Forecast,
    pub diagnosis: Option<Diagnosis>,
    /// About the stall, or about why there is no definite verdict.
    pub finding: Option<Finding>,
}

impl Judgement {
    /// The finding comes without its fixes, which cost most.
    pub fn of(assessor: &Assessor) -> Self {
        let plan = assessor.plan();
        let today = assessor.today.forecast(plan);
        let grown = assessor.with_growth(plan, today.clone());
        let diagnosis = Stall::in_forecast(assessor, plan, &grown).map(|stall| Diagnosis::of(assessor, stall));
        let finding = match &diagnosis {
            Some(diagnosis) => Some(stall::finding(assessor, diagnosis)),
            None if today.trouble().is_some() => Some(notes::needs_new_nodes(assessor.workload())),
            None => notes::not_judged(assessor.workload(), &grown),
        };
        Self { forecast: reported(&today, grown), diagnosis, finding }
    }

    pub fn with_fixes(mut self, assessor: &Assessor) -> Self {
        if let (Some(diagnosis), Some(finding)) = (&self.diagnosis, &mut self.finding) {
            finding.fixes = assessor.context.budget.limited(Budget::FIXES, || fixes::for_stall(assessor, diagnosis));
        }
        self
    }

    pub fn stall(&self) -> Option<&Stall> {
        self.diagnosis.as_ref().map(|diagnosis| &diagnosis.stall)
    }
}

fn reported(today: &Forecast, grown: Forecast) -> Forecast {
    let blend = |today: Option<Verdict>, grown: Verdict| match (today, grown) {
        (Some(Verdict::Completes), _) => Verdict::Completes,
        (Some(Verdict::Unknown), _) | (_, Verdict::Stalls) => grown,
        _ => Verdict::MayStall,
    };
    let apply = blend(Some(today.apply), grown.apply);
    let next_rollout = match grown.next_rollout {
        _ if apply == Verdict::Stalls => None,
        Some(next) => Some(blend(today.next_rollout, next)),
        None => today.next_rollout,
    };
    Forecast { apply, next_rollout, ..grown }
}
