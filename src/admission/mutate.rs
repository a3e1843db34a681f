//! Repairs and injects. It never denies, and a second pass changes nothing.

use json_patch::{Patch, PatchOperation};
use serde_json::{Map, Value};

use super::authorship::SPREAD_PATH;
use super::injection::{self, SpreadList};
use super::repair::{self, Repair};
use super::repair_record::Field;
use super::submission::{Change, Submission};
use crate::assessment::{AssessorCache, Context, modes};
use crate::cluster::{INJECTED_KEY, Manifest, REPAIRED_KEY, Strategy, Workload};
use crate::findings::Finding;
use crate::findings::edit::{add, entry, remove, set_strategy};
use crate::kinds::controller_of;
use crate::rollout::Plan;
use crate::settings::Mode;

#[derive(Default)]
pub struct Mutation {
    pub patch: Patch,
    pub notices: Vec<Finding>,
    /// The record of the repair, if this patch makes one.
    pub repaired: Option<String>,
    /// It makes, alters or undoes a repair because of what the cluster is like now.
    pub changes_repair: bool,
    pub injects: bool,
}

/// The workload with the constraints that it inherits, which decide whether its template is a new one.
pub fn with_inherited_spread(context: Context, submission: &Submission) -> (Workload, Option<SpreadList>) {
    let workload = &submission.new.workload;
    let inherited = if controller_of(workload).takes_injected_spread() {
        injection::inherited(context.cluster, submission)
    } else {
        Some(SpreadList::default())
    };
    let lacks_facts = || !context.fresh || context.cluster.gaps.bearing_on(workload).is_some();
    let inherited = inherited.or_else(|| lacks_facts().then(|| injection::unchanged(submission)));
    let list = inherited.as_ref().map_or(Some(&[][..]), |constraints| constraints.list.as_deref());
    match list.filter(|list| !workload.digest.has_spread(list)).map(|list| injection::with_constraints(workload, list))
    {
        Some(Some(changed)) => (changed, inherited),
        // Constraints rebuilt from a manifest that the API server would not accept.
        Some(None) => (workload.clone(), Some(SpreadList::default())),
        None => (workload.clone(), inherited),
    }
}

pub fn mutate(context: Context, submission: &Submission) -> Mutation {
    let manifest = &submission.new;
    let previous = submission.previous();
    let mode = modes::mode(context, &manifest.workload);
    if mode == Mode::Off
        || !manifest.workload.api().may_be_patched_or_denied
        || manifest.meta.deletion_timestamp.is_some()
    {
        return Mutation::default();
    }

    let (workload, inherited) = with_inherited_spread(context, submission);
    let change = Change::of(context.cluster, &workload, previous);
    let growth = AssessorCache::default();
    let assessor = std::cell::LazyCell::new(|| repair::assessor_for(context, &workload, previous, &growth));
    let repair = repair::decide(submission, mode, (context.fresh && change != Change::NoRollout).then(|| &*assessor));
    let constraints = inherited.unwrap_or_else(|| {
        let spread = modes::spread(context, &workload);
        let plan = Plan { strategy: repair.strategy, ..Plan::of(&workload) };
        injection::new_constraints(&assessor, manifest.selector_json, spread, plan)
    });
    assemble(manifest, repair, constraints)
}

/// Targeted operations on the raw JSON, so that fields we do not know survive.
fn assemble(manifest: &Manifest, repair: Repair, constraints: SpreadList) -> Mutation {
    let mut operations = strategy_operations(manifest, repair.strategy);
    let repaired = if operations.is_empty() { None } else { repair.annotation.clone() };
    let mut injects = false;
    if let Some(list) = constraints.list.filter(|list| !manifest.workload.digest.has_spread(list)) {
        injects = constraints.annotation.is_some();
        operations.push(if list.is_empty() { remove(SPREAD_PATH) } else { add(SPREAD_PATH, list) });
    }
    let wanted = [(REPAIRED_KEY, repair.annotation), (INJECTED_KEY, constraints.annotation)];
    match &manifest.meta.annotations {
        Some(held) => {
            for ((key, wanted), held) in wanted.into_iter().zip([&held.repaired, &held.injected]) {
                if wanted.as_deref() != held.as_deref() {
                    let path = entry("/metadata/annotations", key);
                    operations.push(wanted.map_or_else(|| remove(&path), |value| add(&path, value)));
                }
            }
        }
        None => {
            let all: Map<_, _> =
                wanted.into_iter().filter_map(|(key, value)| Some((key.into(), Value::from(value?)))).collect();
            operations.extend((!all.is_empty()).then(|| add("/metadata/annotations", all)));
        }
    }
    let notices = repair.notice.into_iter().chain(constraints.notice).collect();
    Mutation { patch: Patch(operations), notices, repaired, changes_repair: repair.is_new, injects }
}

fn strategy_operations(manifest: &Manifest, wanted: Strategy) -> Vec<PatchOperation> {
    let kind = manifest.workload.id.kind;
    let submitted = manifest.workload.strategy;
    if wanted == submitted {
        return Vec::new();
    }
    if manifest.strategy.as_ref().is_none_or(|written| written.rolling_update.is_none()) {
        return vec![set_strategy(kind, wanted)];
    }
    let path = |field: Field| format!("/spec/{}/rollingUpdate/{}", kind.api().strategy_field, field.name());
    let changed = Field::BOTH.into_iter().filter(|field| field.of(submitted) != field.of(wanted));
    changed.map(|field| add(&path(field), field.of(wanted))).collect()
}
