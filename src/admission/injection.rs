//! Topology spread for Deployments that have none. It never starts a rollout, nor spoils a rollback.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::authorship::Authorship;
use super::submission::Submission;
use crate::assessment::Assessor;
use crate::autoscaler::{is_under_karpenter, may_keep_a_node_in_each_zone};
use crate::cluster::fields::meta::TEMPLATE_HASH_KEY;
use crate::cluster::{Access, Cluster, Digest, HOST_KEY, Kind, Manifest, Topology, Workload, ZONE_KEY};
use crate::findings::Finding;
use crate::findings::wording::notices;
use crate::rollout::{Forecast, Plan};
use crate::scheduler::AdmittedPod;
use crate::scheduler::usable::usable_nodes;
use crate::settings::SpreadMode;

/// The constraints to store, and our record of them.
#[derive(Default)]
pub struct SpreadList {
    /// `None` leaves the submitted ones.
    pub list: Option<Vec<Value>>,
    pub annotation: Option<String>,
    pub notice: Option<Finding>,
}

impl SpreadList {
    fn ours(list: Vec<Value>) -> Self {
        let annotation = if list.is_empty() { None } else { serde_json::to_string(&list).ok() };
        Self { annotation, list: Some(list), notice: None }
    }

    fn authors(list: Vec<Value>) -> Self {
        Self { list: Some(list), ..Self::default() }
    }

    fn untouched(annotation: Option<&str>) -> Self {
        Self { annotation: annotation.map(str::to_owned), ..Self::default() }
    }
}

pub fn annotation<'a>(manifest: &'a Manifest) -> Option<&'a str> {
    manifest.meta.annotations.as_ref()?.injected.as_deref()
}

fn parsed(record: Option<&str>) -> Vec<Value> {
    record.and_then(|record| serde_json::from_str(record).ok()).unwrap_or_default()
}

/// Our constraints, if they are all that the template has.
pub fn injected(manifest: &Manifest) -> Option<Vec<Value>> {
    Some(parsed(annotation(manifest))).filter(|list| !list.is_empty() && manifest.workload.digest.has_spread(list))
}

fn submitted(manifest: &Manifest) -> Vec<Value> {
    #[derive(Deserialize)]
    struct Template {
        spec: Spec,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        topology_spread_constraints: Vec<Value>,
    }
    if manifest.workload.digest.spread == 0 {
        return Vec::new();
    }
    let template = serde_json::from_str::<Template>(manifest.template_json);
    template.map(|template| template.spec.topology_spread_constraints).unwrap_or_default()
}

/// The constraints that follow from the author's wishes or the workload's history. `None` if they are ours to work out.
pub fn inherited(cluster: &Cluster, submission: &Submission) -> Option<SpreadList> {
    let new = &submission.new;
    let old = submission.old.as_ref();
    let workload = &new.workload;
    let stored_record = old.and_then(annotation);
    // On a create, a namesake's ReplicaSets may be orphans that the cache has yet to see as such.
    let revisions =
        cluster.revisions(&workload.namespace, &workload.id).iter().chain(cluster.adoptable_revisions(workload));
    let history = || revisions.clone().filter(|revision| revision.digest.rest == workload.digest.rest);
    let same_revision = history().find(|revision| revision.digest == workload.digest);

    if workload.digest.spread != 0 {
        if stored_record.is_none() && annotation(new).is_none() {
            return Some(SpreadList::untouched(same_revision.and_then(|revision| revision.injected.as_deref())));
        }
        let list = submitted(new);
        if let Some(old) = old {
            let author = Authorship::of(new);
            let declared = author.spread(&list);
            if !declared.is_empty()
                && !author.copies_our_injection()
                && !author.declares_the_same_spread(&Authorship::of(old))
            {
                return Some(SpreadList::authors(declared));
            }
            if old.workload.digest == workload.digest {
                return Some(SpreadList::untouched(stored_record));
            }
        }
        let records = [parsed(stored_record), parsed(annotation(new))];
        if !records.contains(&list) {
            return Some(match same_revision {
                Some(revision) => SpreadList::untouched(revision.injected.as_deref()),
                // Only a merge keeps our annotation. Without it, the whole list was replaced.
                None if annotation(new).is_none() => SpreadList::default(),
                None => without_ours(workload, list, &records.concat()),
            });
        }
    }

    if let Some(old) = old.filter(|old| old.workload.digest.rest == workload.digest.rest)
        && let Some(list) = injected(old).or((old.workload.digest.spread == 0).then(Vec::new))
    {
        return Some(SpreadList::ours(list));
    }
    let only_ours = history().filter(|revision| revision.digest.spread == 0 || revision.injected.is_some());
    let revision = same_revision.or(only_ours.max_by_key(|revision| revision.number))?;
    Some(if revision.digest == workload.digest {
        SpreadList::untouched(revision.injected.as_deref())
    } else {
        SpreadList::ours(parsed(revision.injected.as_deref()))
    })
}

/// For a merge that left no record of what the author wrote, as client-side Helm's.
fn without_ours(workload: &Workload, mut list: Vec<Value>, ours: &[Value]) -> SpreadList {
    list.retain(|entry| !ours.contains(entry));
    let shares =
        |entry: &Value, fields: &[&str]| ours.iter().any(|our| fields.iter().all(|field| our[field] == entry[field]));
    let merged = list.iter().find(|entry| shares(entry, &["topologyKey", "matchLabelKeys", "nodeTaintsPolicy"]));
    let notice =
        merged.and_then(|entry| entry["topologyKey"].as_str()).map(|key| notices::spread_merged(workload, key));
    SpreadList { notice, ..SpreadList::authors(list) }
}

/// For when the cluster is not known well enough to choose constraints: the injected ones stay as submitted.
pub fn unchanged(submission: &Submission) -> SpreadList {
    SpreadList { list: None, ..SpreadList::ours(submitted(&submission.new)) }
}

pub fn with_constraints(workload: &Workload, list: &[Value]) -> Option<Workload> {
    let mut workload = workload.clone();
    Arc::make_mut(&mut workload.template).spec.topology_spread_constraints =
        list.iter().map(|entry| Deserialize::deserialize(entry).ok()).collect::<Option<_>>()?;
    workload.digest.spread = Digest::of_spread(list);
    Some(workload)
}

/// New constraints for a template without any. `plan` has the strategy that will be stored.
pub fn new_constraints(assessor: &Assessor, selector_json: &str, mode: SpreadMode, plan: Plan) -> SpreadList {
    let cluster = assessor.context.cluster;
    let workload = assessor.workload();
    let Some(simulation) = assessor.today.simulation() else { return SpreadList::ours(Vec::new()) };
    if mode == SpreadMode::Off || would_hurt(cluster, workload) {
        return SpreadList::ours(Vec::new());
    }
    let pod = simulation.pod();

    // A key that some nodes lack would make the scheduler avoid them, or stop spreading altogether.
    let mut usable = usable_nodes(&cluster.nodes, pod);
    usable.difference_with(cluster.nodes.cordoned());
    let has_karpenter = is_under_karpenter(cluster, pod);
    let mut topologies = Vec::new();
    for key in assessor.context.settings.spread_keys.iter().filter(|key| !(has_karpenter && *key == HOST_KEY)) {
        let topology =
            cluster.nodes.topology(key).filter(|topology| !usable.is_clear() && usable.is_subset(topology.carriers()));
        if topologies.iter().all(|held: &&Topology| held.key != *key) {
            topologies.extend(topology);
        }
    }
    let selector: Value = serde_json::from_str(selector_json).unwrap_or_default();
    let constraint = |key: &str| {
        json!({
            "maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector,
            "matchLabelKeys": [TEMPLATE_HASH_KEY], "nodeTaintsPolicy": "Honor",
        })
    };
    let soft: Vec<_> = topologies.iter().map(|topology| constraint(&topology.key)).collect();
    let width = |&index: &usize| (topologies[index].domains_meeting(&usable), topologies[index].key == HOST_KEY);
    if mode != SpreadMode::Hard {
        return SpreadList::ours(soft);
    }
    let Some(widest) = (0..topologies.len()).min_by_key(width) else { return SpreadList::ours(soft) };

    let mut hard = soft.clone();
    hard[widest]["whenUnsatisfiable"] = "DoNotSchedule".into();
    let hardened = with_constraints(workload, &hard).map(|hardened| Workload { strategy: plan.strategy, ..hardened });
    let forecast = hardened.map(|hardened| assessor.forecast_for(&hardened, assessor.previous()));
    if forecast.as_ref().is_some_and(Forecast::all_complete) {
        return SpreadList::ours(hard);
    }
    let could_stall = forecast.is_some_and(|forecast| forecast.trouble().is_some());
    SpreadList {
        notice: Some(notices::spread_kept_soft(workload, &topologies[widest].key, could_stall)),
        ..SpreadList::ours(soft)
    }
}

/// Whether spreading would conflict with the author's own placement rules or with a volume. A claim that does not exist yet may be ReadWriteOnce.
fn would_hurt(cluster: &Cluster, workload: &Workload) -> bool {
    let spec = &workload.template.spec;
    let is_shared = |claim: &str| {
        cluster.claims.get(&workload.namespace, claim).is_some_and(|claim| claim.modes.access() == Access::ManyNodes)
    };
    workload.operator_owned
        || !spec.node_name.is_empty()
        || !spec.required_affinity().is_empty()
        || spec.preferred_affinity().next().is_some()
        || !spec.preferred_nodes().is_empty()
        || !spec.volumes.claims.iter().all(|claim| is_shared(claim))
        || workload.selector.mentions(TEMPLATE_HASH_KEY)
}

/// The warning that announces an injection. It is made from the final object, since a second `/mutate` may undo one.
pub fn announcement(cluster: &Cluster, submission: &Submission) -> Option<Finding> {
    let workload = &submission.new.workload;
    if submission.previous().is_some_and(|previous| previous.digest.spread == workload.digest.spread) {
        return None;
    }
    let list = injected(&submission.new)?;
    let keys = list.iter().map(|entry| {
        (entry["topologyKey"].as_str().unwrap_or_default(), entry["whenUnsatisfiable"] == "DoNotSchedule")
    });
    let mut notice = notices::spread_injected(workload, keys);
    let Workload { namespace, template, replicas, .. } = workload;
    let pod = || AdmittedPod::new(cluster, namespace, &template.spec, template.labels.clone(), Vec::new());
    if *replicas > 1
        && cluster.count(Kind::NodePool) > 0
        && list.iter().any(|entry| entry["topologyKey"] == ZONE_KEY)
        && pod().is_ok_and(|pod| may_keep_a_node_in_each_zone(cluster, &pod))
    {
        notices::add_the_cost_in_nodes(&mut notice);
    }
    Some(notice)
}
