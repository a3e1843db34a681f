//! What `kubectl apply` of a manifest would meet, found by running both webhooks on it.

use serde_json::Value;

use super::report::{Report, examine};
use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::meta::LAST_APPLIED_KEY;
use crate::cluster::pod_spec::PodTerm;
use crate::cluster::workload::{Workload, WorkloadKind};
use crate::placement::budget::Budget;
use crate::policy::Context;
use crate::policy::admission::Invalid;
use crate::policy::admission::mutate::{mutate, with_inherited_spread};
use crate::policy::admission::submission::Submission;
use crate::policy::admission::validate::validate;
use crate::policy::advice::finding::{Action, Code, Finding};
use crate::policy::advice::wording::{notes, notices};
use crate::policy::assessment::autoscalers::rescaled;
use crate::policy::assessment::{Assessor, GrowthCell};
use crate::policy::settings::Settings;
use crate::workloads::Verdict;

const RESTARTED_KEY: &str = "kubectl.kubernetes.io/restartedAt";

/// `stored` is the object of the same name in the cluster, and `inspect` sees the workload as it was judged.
/// Fails for a manifest that the API server would reject.
pub fn check(
    cluster: &Cluster,
    settings: &Settings,
    kind: WorkloadKind,
    namespace: &Text,
    manifest: &Value,
    stored: Option<&Value>,
    inspect: impl FnOnce(&Assessor),
) -> Result<Report, Invalid> {
    let budgets = [(); 3].map(|()| Budget::new(Budget::FULL));
    let [mutating, validating, examining] =
        budgets.each_ref().map(|budget| Context { cluster, settings, fresh: true, budget });
    let stored_json = stored.map(Value::to_string);
    let decode = |json| Submission::decode(kind, namespace, json, stored_json.as_deref());

    // Decoding first makes sure of the shape that `as_applied` writes into.
    let written = manifest.to_string();
    decode(&written)?;
    let mut object = as_applied(manifest, stored);
    let submitted_json = object.to_string();
    let submitted = decode(&submitted_json)?;
    let mutation = mutate(mutating, &submitted);
    json_patch::patch(&mut object, &mutation.patch).map_err(|error| error.to_string())?;
    let final_json = object.to_string();
    let ruling = validate(validating, &decode(&final_json)?);

    let growth = GrowthCell::default();
    let mut workload = with_inherited_spread(examining, &submitted).0;
    let rescaled = rescaled(cluster, &submitted.new.workload);
    workload.replicas = rescaled.map_or(workload.replicas, |(_, replicas)| replicas);
    let assessor = Assessor::new(examining, &workload, submitted.previous(), &growth);
    let (judgement, mut findings) = examine(&assessor);
    if let Some((autoscaler, replicas)) = rescaled.filter(|_| judgement.diagnosis.is_some()) {
        findings[0].add_sentence(&notices::rescaled(autoscaler, replicas));
    }
    inspect(&assessor);
    let told = || mutation.notices.iter().chain(&ruling.findings).filter(|finding| !finding.quiet);
    let action = match () {
        () if ruling.denial.is_some() => Action::Deny,
        () if mutation.repaired.is_some() => Action::Patch,
        () if told().any(Finding::is_a_concern) => Action::Warn,
        () => Action::Allow,
    };
    let is_news = |new: &&Finding| findings.iter().all(|known| known.code != new.code);
    let news = told().filter(is_news).filter(|finding| action != Action::Deny || finding.code != Code::SpreadInjected);
    // Their fixes were checked on the repaired object, not on the manifest.
    let news: Vec<_> = news.map(|finding| Finding { fixes: Vec::new(), ..finding.clone() }).collect();
    findings.extend(news);
    let patched = (!mutation.patch.is_empty() && action != Action::Deny).then(|| as_written(object, manifest));
    Ok(Report { patched, ..Report::new(&workload, &judgement.forecast, action, findings) })
}

/// A workload that must sit beside another of the same input does not stall just because that one is not there yet.
pub fn excuse_companions(report: &mut Report, workload: &Workload, newcomers: &[Workload]) {
    let terms = workload.template.spec.required_affinity();
    let is_companion = |other: &&Workload| {
        let is_near = |term: &PodTerm| term.names_namespaces() || other.namespace == workload.namespace;
        other.id != workload.id && terms.iter().all(|term| is_near(term) && term.selects(&other.template.labels))
    };
    let awaits_one =
        !terms.is_empty() && report.findings.first().is_some_and(|finding| finding.code == Code::NoNodeFits);
    if let Some(companion) = newcomers.iter().find(is_companion).filter(|_| awaits_one) {
        report.findings[0] = notes::awaits_companion(workload, companion);
        report.apply = Verdict::Unknown;
        report.next_rollout = Some(Verdict::Unknown);
    }
}

/// The manifest as an apply sends it. Two fields that others set outlive an apply, and both bear on the verdict.
fn as_applied(manifest: &Value, stored: Option<&Value>) -> Value {
    let mut object = manifest.clone();
    object["metadata"]["annotations"][LAST_APPLIED_KEY] = manifest.to_string().into();
    if let Some(stored) = stored {
        if object["spec"]["replicas"].is_null() && stored["spec"]["replicas"].is_number() {
            object["spec"]["replicas"] = stored["spec"]["replicas"].clone();
        }
        let restarted = &stored["spec"]["template"]["metadata"]["annotations"][RESTARTED_KEY];
        let annotations = &mut object["spec"]["template"]["metadata"]["annotations"];
        if restarted.is_string()
            && (annotations.is_null() || annotations.is_object())
            && annotations[RESTARTED_KEY].is_null()
        {
            annotations[RESTARTED_KEY] = restarted.clone();
        }
    }
    object
}

/// Takes out again what [`as_applied`] put in.
fn as_written(mut object: Value, manifest: &Value) -> Value {
    object["spec"]["template"]["metadata"] = manifest["spec"]["template"]["metadata"].clone();
    for (parent, key) in [("/metadata/annotations", LAST_APPLIED_KEY), ("/spec", "replicas")] {
        if let Some(map) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
            match manifest.pointer(parent).and_then(|written| written.get(key)) {
                Some(written) => map.insert(key.into(), written.clone()),
                None => map.remove(key),
            };
        }
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, value| key != "annotations" || value.as_object().is_some_and(|all| !all.is_empty()));
    }
    object
}
