//! Placement rules as we write them into a manifest.

use serde_json::{Map, Value, json};

use crate::cluster::{HOST_KEY, Selector, Workload};
use crate::kinds::controller_of;
use crate::rollout::Plan;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// A soft constraint with such a skew takes a few points from a node for each pod, where the default takes about 40.
const GENTLE_SKEW: u32 = 100;

pub fn selector(selector: &Selector) -> Value {
    let pairs: Map<_, _> = selector.required_pairs().map(|(key, value)| (key.to_string(), json!(value))).collect();
    if pairs.len() == selector.requirements().len() { json!({"matchLabels": pairs}) } else { as_expressions(selector) }
}

pub fn as_expressions(selector: &Selector) -> Value {
    let expressions = selector.requirements().iter();
    let expressions = expressions.map(
        |requirement| json!({"key": requirement.key, "operator": format!("{:?}", requirement.operator), "values": requirement.values}),
    );
    json!({"matchExpressions": expressions.collect::<Vec<_>>()})
}

/// A term for the workload's own pods: those of one revision, if two can run side by side.
pub fn own_term(workload: &Workload, key: &str) -> Value {
    let mut term = json!({"topologyKey": key, "labelSelector": selector(&workload.selector)});
    let rolling = Plan { replicas: u32::MAX, strategy: workload.api().default_strategy, spare_nodes: 0 };
    if controller_of(workload).drifts(rolling) {
        term["matchLabelKeys"] = json!([workload.api().revision_key]);
    }
    term
}

/// It honours taints, so that a domain that takes no pod does not hold up the others.
pub fn hard_spread(workload: &Workload, key: &str, max_skew: u32) -> Value {
    let mut spread = own_term(workload, key);
    spread["maxSkew"] = json!(max_skew);
    spread["whenUnsatisfiable"] = json!("DoNotSchedule");
    spread["nodeTaintsPolicy"] = json!("Honor");
    spread
}

/// Any constraint turns the scheduler's default spread off. This one is too gentle to outscore a preference.
pub fn gentle_spread(workload: &Workload) -> Value {
    let mut spread = own_term(workload, HOST_KEY);
    spread["maxSkew"] = json!(GENTLE_SKEW.max(workload.replicas));
    spread["whenUnsatisfiable"] = json!("ScheduleAnyway");
    spread
}
