//! Two Deployments in the place of one: a fixed few on the nodes of `--at-least`, and the rest where they are preferred.
//! No rule of one Deployment holds a number of pods on some nodes while its replicas change.

use serde_json::{Value, json};

use super::trial::{Floor, Subject, Trial};
use crate::assessment::autoscalers::autoscalers_of;
use crate::assessment::{Label, Wish};
use crate::cluster::WorkloadKind;
use crate::commands::check::{Rejected, Written};
use crate::findings::rules::PREFERRED;
use crate::findings::wording::wishes as wording;

/// Keeps the two selectors apart. A Service that selects the other labels gets the pods of both.
const PART_KEY: &str = "elbowroom.dev/part";

/// The fields in which a part may differ from the manifest. No other is shown, since some hold secrets.
const FIELDS: [&str; 8] = [
    "/metadata/name",
    "/spec/replicas",
    "/spec/selector",
    "/spec/strategy",
    "/spec/template/metadata/labels",
    "/spec/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "/spec/template/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution",
    "/spec/template/spec/topologySpreadConstraints",
];

pub struct Split {
    pub explanation: String,
    /// For each Deployment, a JSON merge patch on the manifest.
    pub parts: [Value; 2],
}

/// `None` if the wishes call for none, or if it would not run and roll.
pub fn split(subject: &mut Subject, written: &Trial, wishes: &[Wish]) -> Result<Option<Split>, Rejected> {
    let (floors, others): (Vec<_>, Vec<_>) = wishes.iter().cloned().partition(|wish| matches!(wish, Wish::AtLeast(..)));
    let [floor @ Wish::AtLeast(least, label)] = &floors[..] else { return Ok(None) };
    // Each part would keep only its own pods apart.
    let needs_one_deployment = |wish: &Wish| match wish {
        Wish::OnePer(_) => true,
        Wish::EvenOver(key) => *key == label.key,
        Wish::Prefer(preferred) | Wish::AtLeast(_, preferred) => preferred == label,
    };
    let workload = &written.workload;
    let most = autoscalers_of(subject.input.cluster, workload).next().map_or(workload.replicas, |(_, it)| it.range().1);
    if workload.id.kind != WorkloadKind::Deployment || most <= *least || others.iter().any(needs_one_deployment) {
        return Ok(None);
    }
    let for_the_base = others.iter().filter(|wish| matches!(wish, Wish::EvenOver(_))).chain([floor]).cloned().collect();
    let parts = [
        (part(written, "base", *least, label), for_the_base),
        (part(written, "rest", workload.replicas.saturating_sub(*least).max(1), label), others),
    ];
    let original = subject.input.workloads.remove(subject.index);
    let placed = place_both(subject, written, parts);
    subject.input.workloads.splice(subject.index..subject.index + 2, [original]);
    let Some([base, mut rest]) = placed.map_err(|Rejected(_, why)| Rejected(subject.index, why))? else {
        return Ok(None);
    };
    let autoscaler = autoscalers_of(subject.input.cluster, workload).next().map(|(name, it)| (name, it.range()));
    // An apply would undo what the autoscaler did.
    if autoscaler.is_some() && written.manifest["spec"]["replicas"].is_null() {
        rest.manifest["spec"].as_object_mut().map(|spec| spec.remove("replicas"));
    }
    let explanation = wording::split(workload, &base.workload, &rest.workload, label, autoscaler);
    Ok(Some(Split { explanation, parts: [base, rest].map(|part| differences(&written.manifest, &part.manifest)) }))
}

fn part(written: &Trial, part: &str, replicas: u32, label: &Label) -> Value {
    let mut manifest = written.manifest.clone();
    let name = &written.workload.id.name;
    manifest["metadata"]["name"] = format!("{}-{part}", &name[..name.floor_char_boundary(240)]).into();
    let spec = &mut manifest["spec"];
    spec["replicas"] = replicas.into();
    spec["selector"]["matchLabels"][PART_KEY] = part.into();
    spec["template"]["metadata"]["labels"][PART_KEY] = part.into();
    let pod = &mut spec["template"]["spec"];
    drop_entries(pod, "topologySpreadConstraints", |constraint| constraint["topologyKey"] == label.key.as_str());
    if let Some(affinity) = pod.pointer_mut("/affinity/nodeAffinity").filter(|_| part == "base") {
        drop_entries(affinity, PREFERRED, |term| {
            term["preference"]["matchExpressions"][0]["key"] == label.key.as_str()
        });
    }
    manifest
}

/// A list that is left empty goes too.
fn drop_entries(parent: &mut Value, list: &str, is_dropped: impl Fn(&Value) -> bool) {
    let Some(entries) = parent.get_mut(list).and_then(Value::as_array_mut) else { return };
    entries.retain(|entry| !is_dropped(entry));
    if entries.is_empty() {
        parent.as_object_mut().map(|fields| fields.remove(list));
    }
}

/// Adds both to the input, where the subject was. The stored Deployment still runs meanwhile, as it would.
fn place_both(
    subject: &mut Subject,
    written: &Trial,
    parts: [(Value, Vec<Wish>); 2],
) -> Result<Option<[Trial; 2]>, Rejected> {
    let (kind, namespace) = (written.workload.id.kind, &written.workload.namespace);
    let added = parts.iter().map(|(manifest, _)| manifest.clone());
    let added =
        added.map(|manifest| Written { kind, namespace: namespace.clone(), manifest, stored: None, original: None });
    subject.input.workloads.splice(subject.index..subject.index, added);
    let mut placed = Vec::new();
    for (index, (manifest, wishes)) in (subject.index..).zip(parts) {
        let mut part = Subject { input: subject.input, index };
        let plain = part.try_out(manifest, &[])?;
        if plain.out_of_reach(&part.input.cluster.nodes, &wishes, plain.workload.replicas).is_some() {
            return Ok(None);
        }
        let Some(manifest) = part.draft(&plain, &wishes, plain.workload.replicas, Floor::AllThere) else {
            return Ok(None);
        };
        let trial = part.with_its_strategy(manifest, &wishes)?;
        let stalls_another = trial.others.iter().filter(|other| other.stalls()).count()
            > written.others.iter().filter(|other| other.stalls()).count();
        let is_last = !placed.is_empty();
        if !trial.works() || trial.defeat(&part.input.cluster.nodes, &wishes).is_some() || (is_last && stalls_another) {
            return Ok(None);
        }
        placed.push(trial);
    }
    Ok(placed.try_into().ok())
}

fn differences(written: &Value, part: &Value) -> Value {
    let mut changed = json!({});
    for field in FIELDS.into_iter().filter(|field| written.pointer(field) != part.pointer(field)) {
        let place = field.split('/').skip(1).fold(&mut changed, |parent, step| &mut parent[step]);
        *place = part.pointer(field).cloned().unwrap_or_default();
    }
    changed
}
