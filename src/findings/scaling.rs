//! A workload at the replica counts that its HorizontalPodAutoscaler or ScaledObject allows.

use super::finding::{Finding, Fix, Harm};
use super::judgement::Judgement;
use super::wording::autoscalers as wording;
use super::wording::neighbours::{Reader, maxima_not_judged, maxima_together};
use crate::assessment::autoscalers::{Autoscaler, autoscalers_of, is_autoscaled};
use crate::assessment::neighbours::Neighbour;
use crate::assessment::neighbours::maxima::{AtMost, shortfall};
use crate::assessment::replica_range::troubled_ranges;
use crate::assessment::{Assessor, AssessorCache, AutoscalerName, Context, ReplicaRange};
use crate::cluster::Workload;
use crate::rollout::Plan;
use crate::scheduler::WorkLimit;

pub fn findings(context: Context, workload: &Workload) -> Vec<Finding> {
    let autoscalers = autoscalers_of(context.cluster, workload);
    autoscalers.filter_map(|(name, autoscaler)| over_its_range(context, workload, name, autoscaler)).collect()
}

pub fn over_its_range(
    context: Context,
    workload: &Workload,
    name: AutoscalerName,
    autoscaler: Autoscaler,
) -> Option<Finding> {
    let (least, most) = autoscaler.range();
    let at = |replicas| Workload { replicas, paused: false, ..workload.clone() };
    let (largest, growth) = (at(most), AssessorCache::default());
    let assessor = Assessor::new(context, &largest, None, &growth);
    let at_most = assessor.forecast(assessor.plan());
    let ranges = troubled_ranges(&assessor, least, &at_most);
    let Some(&ReplicaRange { last: worst, .. }) = ranges.iter().max_by_key(|stretch| stretch.trouble) else {
        return if most == workload.replicas { None } else { wording::not_judged(workload, name, most, &at_most) };
    };
    let why = if worst == most {
        Judgement::of(&assessor)
    } else {
        Judgement::of(&Assessor::new(context, &at(worst), None, &AssessorCache::default()))
    };
    let why = if why.diagnosis.is_some() { why.finding } else { None };
    let fixes = context.work.limited(WorkLimit::FIXES, || narrower_ranges(&assessor, autoscaler, &ranges));
    Some(Finding { fixes, ..wording::exceeds_room(workload, name, autoscaler, &ranges, worst, why) })
}

/// One finding for all the autoscalers whose maxima do not fit together, with the place among `readers` of the first
/// that it concerns. `changed` take the place of what the cluster has.
pub fn together(context: Context, changed: Vec<AtMost>, readers: &[&Workload]) -> Option<(usize, Finding)> {
    let first = |is_concerned: &dyn Fn(&Workload) -> bool| readers.iter().position(|workload| is_concerned(workload));
    match shortfall(context, changed) {
        Ok(shortfall) => {
            let shortfall = shortfall?;
            let index = first(&|workload| shortfall.workloads.contains_key(&Neighbour::of(workload)))?;
            Some((index, maxima_together(Reader { settings: context.settings, workload: readers[index] }, &shortfall)))
        }
        Err(_) => Some((first(&|workload| is_autoscaled(context.cluster, workload))?, maxima_not_judged())),
    }
}

/// Each leaves out every troubled count. A maximum below what serves now would stop those pods.
fn narrower_ranges(assessor: &Assessor, autoscaler: Autoscaler, ranges: &[ReplicaRange]) -> Vec<Fix> {
    let (least, most) = autoscaler.range();
    let works = |&replicas: &u32| {
        (least..=most).contains(&replicas) && assessor.forecast(Plan { replicas, ..assessor.plan() }).all_complete()
    };
    let below = ranges.first().map(|lowest| lowest.first - 1).filter(|it| *it >= assessor.serving() && works(it));
    let above = ranges.last().and_then(|highest| highest.last.checked_add(1)).filter(|it| works(it) && works(&most));
    let [minimum, maximum] = wording::range_fields(autoscaler);
    let raise = above.map(|replicas| Fix::elsewhere(format!("set {minimum}: {replicas}")));
    let lower =
        below.map(|replicas| Fix { harm: Harm::FewerReplicas, ..Fix::elsewhere(format!("set {maximum}: {replicas}")) });
    raise.into_iter().chain(lower).collect()
}
