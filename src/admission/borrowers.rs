//! An edit of a Deployment's template starts a rollout of each Argo Rollout that borrows it.

use super::waivers::is_waived;
use crate::assessment::{Assessor, AssessorCache, Context, modes};
use crate::cluster::{Workload, WorkloadKind};
use crate::findings::{Finding, Fix, Judgement};
use crate::settings::Mode;

/// What is wrong with those rollouts. One that `is_applied_too` is judged for itself.
pub fn findings(
    context: Context,
    lender: &Workload,
    previous: Option<&Workload>,
    is_applied_too: impl Fn(&Workload) -> bool,
) -> Vec<Finding> {
    let is_edited = previous.is_none_or(|previous| previous.digest != lender.digest);
    if lender.id.kind != WorkloadKind::Deployment || !is_edited {
        return Vec::new();
    }
    let borrows = |rollout: &&Workload| {
        rollout.refers_to(lender)
            && rollout.template.spec.containers.is_empty()
            && modes::mode(context, rollout) != Mode::Off
            && !is_applied_too(rollout)
    };
    let judge = |stored: &Workload| {
        let (edited, cache) = (stored.borrowing_from(lender), AssessorCache::default());
        let assessor = Assessor::new(context, &edited, Some(stored), &cache);
        let judgement = Judgement::of(&assessor).with_fixes(&assessor);
        let is_certain = judgement.stall().is_some_and(|stall| stall.certain);
        let mut finding = judgement.finding.filter(|finding| !is_waived(stored, finding.code))?;
        finding.add_sentence(&format!("It borrows the template of {lender}."));
        // A patch would be taken for one of the Deployment.
        let as_advice = |fix: Fix| Fix { advice: format!("for {stored}, {}", fix.advice), patch: None, ..fix };
        let fixes = finding.fixes.drain(..).map(as_advice).collect();
        Some(Finding { fixes, fails_others: is_certain, ..finding })
    };
    context.cluster.workloads_in(&lender.namespace, WorkloadKind::Rollout).filter(borrows).filter_map(judge).collect()
}
