//! What `kubectl apply` of a manifest would meet, found by running both webhooks on it.

use serde_json::Value;

use super::arrival::Arrival;
use super::stand_ins::Original;
use crate::admission::mutate::{mutate, with_inherited_spread};
use crate::admission::submission::Submission;
use crate::admission::validate::{Others, validate};
use crate::admission::{Invalid, check_node_labels};
use crate::assessment::autoscalers::rescaled;
use crate::assessment::{Assessor, AssessorCache, Context, modes};
use crate::cluster::{Cluster, LAST_APPLIED_KEY, Manifest, RESTARTED_KEY, Syncing, Text, Workload, WorkloadKind};
use crate::commands::report::{Report, examine};
use crate::findings::finding::Harm;
use crate::findings::wording::notices;
use crate::findings::{Action, Code, Finding};
use crate::rollout::ownership::pods_of_the_original;
use crate::scheduler::WorkLimit;
use crate::settings::{Mode, Settings};
use crate::simulate::Picker;

/// A manifest that has been through both webhooks.
pub struct Candidate {
    /// As it was written, with the replicas that its autoscaler gives it.
    pub workload: Workload,
    /// The same with what the webhook adds and repairs, which decides where its pods land.
    admitted: Workload,
    pub previous: Option<Workload>,
    pub syncing: Syncing,
    original: Option<Original>,
    /// It stands in for an object that has pods, and nothing tells whether its controller would replace those.
    pub keeps_its_pods: bool,
    rescaled: Option<String>,
    action: Action,
    /// What the webhooks said.
    told: Vec<Finding>,
    patched: Option<Value>,
}

/// The other workloads of the input, which the webhooks did not see.
#[derive(Clone, Copy, PartialEq)]
pub enum Neighbours {
    ChangeNothing,
    /// What the webhooks said of a stall then gives way to the judgement among them.
    ChangeTheVerdicts,
}

impl Candidate {
    /// `stored` is the object of the same name in the cluster. Fails for a manifest that the API server would reject.
    pub fn new(
        cluster: &Cluster,
        settings: &Settings,
        kind: WorkloadKind,
        namespace: &Text,
        manifest: &Value,
        stored: Option<&Value>,
    ) -> Result<Self, Invalid> {
        let limits = [(); 3].map(|()| WorkLimit::new(WorkLimit::FULL));
        let [mutating, validating, examining] =
            limits.each_ref().map(|work| Context { cluster, settings, fresh: true, work });
        // Decoding first makes sure of the shape that `as_applied` writes into.
        let written = manifest.to_string();
        // A hook is deleted and made anew.
        let is_a_hook = Submission::decode(kind, namespace, &written, None)?.new.workload.hook.is_some();
        let stored = if is_a_hook { None } else { stored };
        let stored_json = stored.map(Value::to_string);
        let decode = |json| Submission::decode(kind, namespace, json, stored_json.as_deref());
        let mut object = as_applied(manifest, stored);
        let submitted_json = object.to_string();
        let submitted = decode(&submitted_json)?;
        check_node_labels(cluster, &submitted.new.workload, submitted.previous())?;
        let mutation = mutate(mutating, &submitted);
        json_patch::patch(&mut object, &mutation.patch).map_err(|error| error.to_string())?;
        let final_json = object.to_string();
        let admitted = decode(&final_json)?;
        let ruling = validate(validating, &admitted, Others::LeftOut);

        let mut workload = with_inherited_spread(examining, &submitted).0;
        let rescaled = rescaled(cluster, &submitted.new.workload);
        workload.replicas = rescaled.map_or(workload.replicas, |(_, replicas)| replicas);
        if submitted.old.as_ref().is_some_and(|old| old.has_finished) {
            workload.replicas = 0;
        }
        let action = if ruling.denial.is_some() {
            Action::Deny
        } else if mutation.repaired.is_some() {
            Action::Patch
        } else {
            Action::Allow
        };
        let is_told =
            |finding: &Finding| !finding.quiet && (action != Action::Deny || finding.code != Code::SpreadInjected);
        // Their fixes were checked on the repaired object, not on the manifest.
        let told = mutation.notices.into_iter().chain(ruling.findings).filter(is_told);
        Ok(Self {
            admitted: Workload { replicas: workload.replicas, ..admitted.new.workload },
            workload,
            previous: submitted.previous().cloned(),
            syncing: Syncing::marked_on(&submitted.new.meta),
            original: None,
            keeps_its_pods: false,
            rescaled: rescaled.map(|(autoscaler, replicas)| notices::rescaled(autoscaler, replicas)),
            action,
            told: told.map(|finding| Finding { fixes: Vec::new(), ..finding }).collect(),
            patched: (!mutation.patch.is_empty() && action != Action::Deny).then(|| as_written(object, manifest)),
        })
    }

    /// The webhook never sees the original.
    pub fn standing_in(
        cluster: &Cluster,
        kind: WorkloadKind,
        namespace: &Text,
        manifest: &Value,
        original: &Original,
    ) -> Result<Self, Invalid> {
        let json = manifest.to_string();
        let Manifest { mut workload, meta, .. } = Submission::decode(kind, namespace, &json, None)?.new;
        workload.stands_for = Some(Box::new(original.what.clone()));
        // An apply moves no pod.
        let stored = cluster.pods.named(namespace, &original.what.name).filter(|_| original.what.kind == "Pod");
        if workload.hook.is_none() && stored.is_some_and(|(_, pod)| pod.node().is_some()) {
            workload.replicas = 0;
        }
        Ok(Self {
            syncing: Syncing::marked_on(&meta),
            original: Some(original.clone()),
            keeps_its_pods: !pods_of_the_original(cluster, &workload).is_empty(),
            admitted: workload.clone(),
            workload,
            previous: None,
            rescaled: None,
            action: Action::Allow,
            told: Vec::new(),
            patched: None,
        })
    }

    /// Takes out of a stand-in's report what would hold only for the stand-in.
    pub fn translate(&self, report: &mut Report) {
        let Some(Original { pod_spec, .. }) = self.original else { return };
        report.next_rollout = None;
        for finding in &mut report.findings {
            finding.at = finding.at.replacen("/spec/template/spec", pod_spec, 1).into();
            finding.fixes.retain(|fix| fix.harm != Harm::FewerReplicas);
            finding.fixes.iter_mut().for_each(|fix| fix.patch = None);
        }
        report.warn_of(&report.findings.clone());
    }

    /// With a work limit of its own. `previous` is its stored object, or `None` to ask as if its old pods were gone.
    pub fn assess<T>(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        previous: Option<&Workload>,
        ask: impl FnOnce(&Assessor) -> T,
    ) -> T {
        let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::FULL) };
        ask(&Assessor::new(context, &self.workload, previous, &AssessorCache::default()))
    }

    pub fn arrival(&self, cluster: &Cluster, settings: &Settings, picker: Picker) -> Arrival {
        if self.keeps_its_pods {
            return Arrival::default();
        }
        let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::UNHURRIED) };
        Arrival::of(&Assessor::new(context, &self.workload, self.previous.as_ref(), &AssessorCache::default()), picker)
    }

    /// Asks what its apply does to other workloads. `None` if it is denied, or moves no pod that we know of.
    pub fn assess_admitted<T>(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        ask: impl FnOnce(&Assessor) -> T,
    ) -> Option<T> {
        let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::UNHURRIED) };
        let is_admitted = self.action != Action::Deny && !self.keeps_its_pods;
        is_admitted
            .then(|| ask(&Assessor::new(context, &self.admitted, self.previous.as_ref(), &AssessorCache::default())))
    }

    pub fn report(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        previous: Option<&Workload>,
        neighbours: Neighbours,
        inspect: impl FnOnce(&Assessor),
    ) -> Report {
        let (judgement, mut findings, is_heard) = self.assess(cluster, settings, previous, |assessor| {
            let (judgement, findings) = examine(assessor);
            inspect(assessor);
            (judgement, findings, modes::mode(assessor.context, &self.workload) != Mode::Off)
        });
        if let (Some(sentence), Some(_)) = (&self.rescaled, &judgement.diagnosis) {
            findings[0].add_sentence(sentence);
        }
        let told = || self.told.iter().filter(|it| neighbours == Neighbours::ChangeNothing || !it.code.is_a_stall());
        let news = told().filter(|new| findings.iter().all(|known| known.code != new.code));
        findings.extend(news.cloned().collect::<Vec<_>>());
        let warns = told().any(Finding::is_a_concern);
        let action = self.action.max(if warns { Action::Warn } else { Action::Allow });
        let report = Report::new(&self.workload, &judgement.forecast, action, findings);
        Report { patched: self.patched.clone(), is_opted_out: !is_heard, ..report }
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
        if restarted.is_string()
            && let annotations = &mut object["spec"]["template"]["metadata"]["annotations"]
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
