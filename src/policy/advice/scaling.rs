//! A workload at the most replicas that its HorizontalPodAutoscaler allows.

use super::finding::{Code, Finding, Fix};
use super::judgement::Judgement;
use crate::cluster::labels::Text;
use crate::cluster::limits::PodAutoscaler;
use crate::cluster::workload::Workload;
use crate::policy::Context;
use crate::policy::assessment::autoscalers::autoscalers_of;
use crate::policy::assessment::{Assessor, GrowthCell};
use crate::workloads::Plan;
use crate::workloads::strategy_search::least_that_works;

pub fn findings(context: Context, workload: &Workload) -> Vec<Finding> {
    let autoscalers = autoscalers_of(context.cluster, workload);
    autoscalers.filter_map(|(name, autoscaler)| at_its_largest(context, workload, name, autoscaler)).collect()
}

pub fn at_its_largest(
    context: Context,
    workload: &Workload,
    name: &Text,
    autoscaler: &PodAutoscaler,
) -> Option<Finding> {
    let (least, most) = autoscaler.range();
    let largest = Workload { replicas: most, paused: false, ..workload.clone() };
    let growth = GrowthCell::default();
    let assessor = Assessor::new(context, &largest, None, &growth);
    let judgement = Judgement::of(&assessor);
    let plan = judgement.stall().filter(|stall| stall.certain)?.plan;
    let why = judgement.finding?;
    let safe = least_that_works(1, most - least, |fewer| {
        assessor.forecast(Plan { replicas: most - fewer, ..plan }).all_complete().then_some(most - fewer)
    });
    let lead = format!("At the {most} replicas that HorizontalPodAutoscaler {name} allows:");
    Some(Finding {
        summary: format!("{lead} {}", why.summary),
        fixes: safe.map(|safe| Fix::elsewhere(format!("set maxReplicas: {safe}"))).into_iter().collect(),
        ..Finding::new(Code::HpaExceedsRoom, format!("{lead} {}", why.message))
    })
}
