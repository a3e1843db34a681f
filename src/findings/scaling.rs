//! A workload at the replica counts that its HorizontalPodAutoscaler or ScaledObject allows, and on its way down.

use super::finding::{Finding, Fix, Harm};
use super::judgement::Judgement;
use super::wording::autoscalers as wording;
use super::wording::landing::scale_down_breaks;
use super::wording::neighbours::{Reader, maxima_not_judged, maxima_together};
use crate::assessment::autoscalers::{Autoscaler, autoscalers_of, is_autoscaled};
use crate::assessment::landing::hard_spreads::{Breach, after_a_scale_down, is_a_scale_down_at_risk};
use crate::assessment::modes::may_be_ranked;
use crate::assessment::neighbours::Neighbour;
use crate::assessment::neighbours::maxima::{AtMost, shortfall};
use crate::assessment::replica_range::troubled_ranges;
use crate::assessment::{Assessor, AssessorCache, AutoscalerName, Context, ReplicaRange, Sampler};
use crate::cluster::{Workload, WorkloadKind};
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

/// Of a scale-down that commonly breaks a `DoNotSchedule` constraint.
pub fn broken_spread(assessor: &Assessor) -> Option<Finding> {
    let workload = assessor.workload();
    assessor.today.simulation().filter(|simulation| is_a_scale_down_at_risk(simulation))?;
    let likely = assessor.sample_landings(after_a_scale_down)?;
    let holds_if_ranked = || {
        let holds = |sampler: &Sampler| Some(after_a_scale_down(sampler).is_none());
        assessor.with_ranks(true, |ranked| ranked.sample_landings(holds)) == Some(true)
    };
    let can_be_kept =
        !assessor.today.question.is_ranked && may_be_ranked(assessor.context, workload) && holds_if_ranked();
    let fixes = [
        (a_restart_mends(assessor, &likely.breach), "restart it afterwards"),
        (can_be_kept, "first turn on the webhook's --keep-spread"),
    ];
    let fixes = fixes.into_iter().filter(|&(works, _)| works && !assessor.context.work.is_exhausted());
    let fixes = fixes.map(|(_, advice)| Fix::elsewhere(advice.into())).collect();
    Some(Finding { fixes, at: "/spec/replicas".into(), ..scale_down_breaks(workload, &likely) })
}

/// Without downtime. A StatefulSet replaces its pods one by one, and their volumes may hold them.
pub fn a_restart_mends(assessor: &Assessor, breach: &Breach) -> bool {
    let plan = assessor.plan();
    breach.ends_with_a_rollout
        && assessor.workload().id.kind == WorkloadKind::Deployment
        && !assessor.workload().paused
        && plan.unavailable() < plan.replicas
        && assessor.today.forecast(plan).all_complete()
}
