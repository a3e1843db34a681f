//! Whether a stored workload is stuck, by the model and by what the cluster says.

use super::finding::{Code, Finding};
use super::judgement::Judgement;
use super::wording::running;
use crate::assessment::{Assessor, Diagnosis, DownNodes, Evidence, Severity, Stall};
use crate::rollout::{Note, Simulation, Verdict};
use crate::scheduler::Rule;

pub struct Stuck {
    /// That of the judgement's finding, if it is about a stall, and not only about a pod that is reported.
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
            stalls_now
                && !evidence.is_beyond_the_model()
                && (!evidence.is_about_creation() || judgement.finding.as_ref().is_some_and(is_about_creation))
        };
        let is_about_a_pod = |stall: &Stall| {
            matches!(stall.forecast.note, Some(Note::UnreadyPod(_) | Note::FailingDaemon(_) | Note::LingeringPod(_)))
        };
        let says_more = |stall: &&Stall| !(is_about_a_pod(stall) && matches!(evidence, Some(Evidence::Ailing { .. })));
        Self {
            forecast: judgement
                .stall()
                .filter(says_more)
                .map(|stall| Severity::of_stall(workload, stall, evidence.as_ref())),
            reported: evidence.filter(|evidence| !is_told(evidence)).map(|evidence| {
                (
                    Severity::of_evidence(&evidence),
                    running::stuck_reported(assessor.context.settings, workload, &evidence),
                )
            }),
        }
    }
}

/// For the judgement's finding. A workload's own rules stall only itself, however many others have the same.
pub fn shared_cause(assessor: &Assessor, judgement: &Judgement) -> Option<String> {
    let (Diagnosis { stall, causes, .. }, finding) = judgement.diagnosis.as_ref().zip(judgement.finding.as_ref())?;
    let workload = assessor.workload();
    let is_cured_by_nodes = || {
        let completes = |restored: &Assessor| restored.forecast(stall.plan).of(stall.phase) == Some(Verdict::Completes);
        DownNodes::of(assessor).is_some() && assessor.with_nodes_restored(completes)
    };
    let fits_an_empty_node = || assessor.best_case().simulation().is_some_and(Simulation::one_pod_fits);
    match finding.code {
        _ if stall.self_inflicted => None,
        _ if finding.code == Code::DeadNodes || is_cured_by_nodes() => Some(Finding::DEAD_NODES.into()),
        Code::QuotaExhausted => Some(format!("quota of {}", workload.namespace)),
        _ if causes.main == [Rule::Resources] => fits_an_empty_node().then(|| "full nodes".into()),
        Code::NoNodeFits | Code::PodRejected => Some(finding.message.replace(&workload.to_string(), "")),
        _ => None,
    }
}
