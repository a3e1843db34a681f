//! Whether a stored workload is stuck, by the model and by what the cluster says.

use super::finding::{Code, Finding};
use super::judgement::Judgement;
use super::wording::running;
use crate::assessment::{Assessor, Evidence, Severity, Stall};

pub struct Stuck {
    /// That of the judgement's finding, if it is about a stall.
    pub forecast: Option<Severity>,
    /// What the cluster says, unless the judgement's finding tells it already.
    pub reported: Option<(Severity, Finding)>,
}

impl Stuck {
    pub fn of(assessor: &Assessor, judgement: &Judgement) -> Self {
        let workload = assessor.workload();
        let stalls_now = judgement.stall().is_some_and(Stall::is_immediate);
        let evidence = Evidence::against(assessor, stalls_now);
        let is_about_creation = |stall: &Finding| matches!(stall.code, Code::PodRejected | Code::QuotaExhausted);
        let is_told = |evidence: &Evidence| {
            stalls_now && (!evidence.is_about_creation() || judgement.finding.as_ref().is_some_and(is_about_creation))
        };
        Self {
            forecast: judgement.stall().map(|stall| Severity::of_stall(workload, stall, evidence.as_ref())),
            reported: evidence
                .filter(|evidence| !is_told(evidence))
                .map(|evidence| (Severity::of_evidence(&evidence), running::stuck_reported(workload, &evidence))),
        }
    }
}
