//! What an apply costs other workloads, with ways out under which it rolls and costs them nothing.

use super::edit::{self, Edit};
use super::finding::{Code, Finding, Fix};
use super::wording::neighbours::{self as wording, Reader};
use super::wording::strategy;
use super::{fixes, requests};
use crate::assessment::Assessor;
use crate::assessment::neighbours::{Depth, Toll};
use crate::cluster::{Amount, Strategy, Workload};
use crate::rollout::Forecast;
use crate::scheduler::WorkLimit;

/// For a request. A warning has room for one short fix, and a larger cluster no time to check it.
pub fn warnings(assessor: &Assessor, forecast: &Forecast) -> Vec<Finding> {
    let work = assessor.context.work;
    let toll =
        work.limited(WorkLimit::NEIGHBOURS, || Toll::of(assessor, &|| forecast.clone(), &|_| false, Depth::Usual));
    let mut findings = without_fixes(assessor, &toll);
    let ways_out = WaysOut { assessor, is_applied_too: &|_| false };
    for finding in findings.iter_mut().filter(|it| it.code == Code::PreemptsOthers && toll.has_enough_runs()) {
        finding
            .fixes
            .extend(work.limited(WorkLimit::FIXES, || ways_out.no_surge().or_else(|| ways_out.never_preempt())));
    }
    findings
}

/// `is_applied_too` is as it was for the toll.
pub fn findings(assessor: &Assessor, toll: &Toll, is_applied_too: &dyn Fn(&Workload) -> bool) -> Vec<Finding> {
    let mut findings = without_fixes(assessor, toll);
    let ways_out = WaysOut { assessor, is_applied_too };
    if findings.iter().any(|finding| finding.code != Code::NotJudged) {
        let for_both: Vec<_> = ways_out.smaller_requests().into_iter().chain(ways_out.fewer_replicas()).collect();
        for finding in findings.iter_mut().filter(|finding| finding.code != Code::NotJudged) {
            if finding.code == Code::PreemptsOthers {
                finding.fixes.extend(ways_out.no_surge().into_iter().chain(ways_out.never_preempt()));
            }
            finding.fixes.extend_from_slice(&for_both);
            finding.fixes.sort_by_key(Fix::rank);
        }
    }
    findings
}

fn without_fixes(assessor: &Assessor, toll: &Toll) -> Vec<Finding> {
    if toll.is_harmless() {
        return Vec::new();
    }
    let reader = Reader { settings: assessor.context.settings, workload: assessor.workload() };
    let priority = assessor.today.simulation().map_or(0, |simulation| simulation.pod().shape.priority);
    let found = [wording::preempts_others(reader, toll, priority), wording::crowds_out_others(reader, toll)];
    found.into_iter().flatten().chain(toll.is_cut_short.then(|| wording::not_judged(reader.workload))).collect()
}

struct WaysOut<'w, 'a> {
    assessor: &'w Assessor<'a>,
    is_applied_too: &'w dyn Fn(&Workload) -> bool,
}

impl WaysOut<'_, '_> {
    fn will_do(&self, edits: &[Edit]) -> bool {
        let (edited, _) = edit::apply(self.assessor.workload(), edits);
        self.assessor.about_another(&edited, self.assessor.previous(), |edited| {
            let forecast = edited.forecast(edited.plan());
            forecast.all_complete()
                && Toll::of(edited, &|| forecast.clone(), self.is_applied_too, Depth::UntilHarm).is_harmless()
        })
    }

    fn no_surge(&self) -> Option<Fix> {
        let workload = self.assessor.workload();
        let from = workload.strategy;
        if !workload.api().may_be_patched_or_denied || workload.api().has_ordinals || from.surge(workload.replicas) == 0
        {
            return None;
        }
        let max_unavailable =
            if from.unavailable(workload.replicas) == 0 { Amount::Count(1) } else { from.max_unavailable };
        let to = Strategy { max_surge: Amount::Count(0), max_unavailable, ..from };
        let advice =
            format!("set spec.{}.rollingUpdate.{}", workload.api().strategy_field, strategy::differences(from, to));
        let edits = [Edit::Strategy(to)];
        self.will_do(&edits)
            .then(|| fixes::passed(self.assessor, &edits, advice, Some(strategy::serving(workload, to))))
    }

    /// The policy is the class's. The API server refuses a pod that states another.
    fn never_preempt(&self) -> Option<Fix> {
        let waiting = self.assessor.never_preempting(|it| it.forecast(it.plan()));
        waiting.all_complete().then(|| Fix {
            effect: Some("its pods then wait for room, also after a node is lost".into()),
            ..Fix::elsewhere("give it a PriorityClass with preemptionPolicy: Never".into())
        })
    }

    fn smaller_requests(&self) -> Option<Fix> {
        let (edits, advice) = requests::largest_that(self.assessor, &|edits| self.will_do(edits))?;
        Some(fixes::passed(self.assessor, &edits, advice, Some(requests::PRICE.into())))
    }

    fn fewer_replicas(&self) -> Option<Fix> {
        fixes::fewer_replicas(self.assessor, self.assessor.plan(), &|replicas| {
            self.will_do(&[Edit::Replicas(replicas)])
        })
    }
}
