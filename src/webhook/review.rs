//! One admission request, from its JSON to the answer's. It makes no API call.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::wire::{Request, Response};
use crate::admission::mutate::mutate;
use crate::admission::submission::Submission;
use crate::admission::validate::{Others, Ruling, validate};
use crate::admission::{grounds, repair, scale};
use crate::assessment::Context;
use crate::assessment::autoscalers::Autoscaler;
use crate::assessment::modes::is_opted_out;
use crate::cluster::fields::meta::Object;
use crate::cluster::scope::Scope;
use crate::cluster::{PodAutoscaler, ScaledObject, Text, WorkloadId, WorkloadKind};
use crate::findings::wording::notices;
use crate::findings::{Action, Code, Finding};
use crate::rollout::Verdict;

/// The API server passes on 4,096 characters of warnings from all webhooks together.
const MOST_WARNINGS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Mutate,
    Validate,
}

impl Route {
    pub fn name(self) -> &'static str {
        if self == Self::Mutate { "mutate" } else { "validate" }
    }
}

/// What was decided, for logs, metrics and Events.
#[derive(Default)]
pub struct Outcome {
    pub action: Action,
    pub codes: Vec<Code>,
    pub verdicts: Option<(Verdict, Option<Verdict>)>,
    pub repaired: Option<Repaired>,
    /// What must be confirmed before the answer is sent.
    pub grounds: Vec<Scope>,
    pub panicked: bool,
}

/// A workload that is about to be stored with a new repair.
pub struct Repaired {
    pub id: WorkloadId,
    pub namespace: Text,
    pub uid: Text,
    pub note: String,
}

pub fn answer(context: Context, route: Route, request: &Request) -> (Vec<u8>, Outcome) {
    failing_open(request, |response| match route {
        _ if !matches!(request.operation.as_str(), "CREATE" | "UPDATE") => Outcome::default(),
        _ if is_opted_out(context.cluster, &request.namespace) => Outcome::default(),
        Route::Mutate if request.is_oversized => Outcome::default(),
        Route::Validate if request.is_oversized => tell(response, &[notices::request_too_large()], None),
        Route::Mutate => answer_mutate(context, request, response).unwrap_or_default(),
        Route::Validate => answer_validate(context, request, response).unwrap_or_default(),
    })
}

/// A bug of ours must not block anybody's deploy.
fn failing_open(request: &Request, decide: impl FnOnce(&mut Response) -> Outcome) -> (Vec<u8>, Outcome) {
    let mut response = Response::allowing(request);
    let outcome = catch_unwind(AssertUnwindSafe(|| decide(&mut response))).unwrap_or_else(|_| {
        response = Response::allowing(request);
        Outcome { panicked: true, ..tell(&mut response, &[notices::internal_error()], None) }
    });
    (response.to_json(), outcome)
}

/// `None` for another kind, and for an invalid object, which is the API server's to reject.
fn submission<'a>(request: &Request<'a>) -> Option<Submission<'a>> {
    if request.sub_resource.as_ref().is_some_and(|name| !name.is_empty()) {
        return None;
    }
    let kind = WorkloadKind::in_group(&request.kind.group, &request.kind.kind)?;
    Submission::decode(kind, &request.namespace, request.object?.get(), request.old_object.map(RawValue::get)).ok()
}

fn answer_mutate(context: Context, request: &Request, response: &mut Response) -> Option<Outcome> {
    let submission = submission(request)?;
    let mutation = mutate(context, &submission);
    let mut outcome = tell(response, &mutation.notices, None);
    if mutation.changes_repair {
        outcome.grounds = grounds::of(context, &submission.new.workload);
    }
    if !mutation.patch.is_empty() {
        response.set_patch(&mutation.patch);
    }
    if mutation.injects {
        response.audit_annotations.insert("injected", "true".into());
    }
    if let Some(record) = mutation.repaired {
        response.audit_annotations.insert("repaired", record.into());
        outcome.action = Action::Patch;
    }
    Some(outcome)
}

fn answer_validate(context: Context, request: &Request, response: &mut Response) -> Option<Outcome> {
    let (mut repaired, mut grounds) = (None, Vec::new());
    let ruling = match (request.kind.group.as_str(), request.kind.kind.as_str()) {
        ("autoscaling", "Scale") => validate_scale(context, request)?,
        ("autoscaling", "HorizontalPodAutoscaler") => {
            let new = spec_of::<PodAutoscaler>(request.object)?;
            let old = spec_of(request.old_object);
            let (new, old) = (Autoscaler::Horizontal(&new), old.as_ref().map(Autoscaler::Horizontal));
            scale::validate_autoscaler(context, &request.namespace, &request.name, new, old)
        }
        ("keda.sh", "ScaledObject") => {
            let decode = |object: Option<&RawValue>| ScaledObject::decode(object?.get()).ok();
            let (new, old) = (decode(request.object)?, decode(request.old_object));
            let (new, old) = (Autoscaler::Keda(&new), old.as_ref().map(Autoscaler::Keda));
            scale::validate_autoscaler(context, &request.namespace, &request.name, new, old)
        }
        _ => {
            let submission = submission(request)?;
            repaired = repair::newly_made(&submission).map(|note| Repaired {
                id: submission.new.workload.id.clone(),
                namespace: request.namespace.clone(),
                uid: submission.new.meta.uid.clone(),
                note,
            });
            let ruling = validate(context, &submission, Others::Told);
            if ruling.needs_confirming {
                grounds = grounds::of(context, &submission.new.workload);
            }
            ruling
        }
    };
    let outcome = tell(response, &ruling.findings, ruling.denial.as_ref());
    let verdicts = ruling.forecast.map(|forecast| (forecast.apply, forecast.next_rollout));
    if let Some((apply, next_rollout)) = verdicts {
        response.audit_annotations.insert("apply", apply.name().into());
        response.audit_annotations.extend(next_rollout.map(|verdict| ("next-rollout", verdict.name().into())));
    }
    let is_stored = ruling.denial.is_none() && request.dry_run != Some(true);
    Some(Outcome { verdicts, repaired: if is_stored { repaired } else { None }, grounds, ..outcome })
}

fn spec_of<'a, T: Default + Deserialize<'a>>(object: Option<&'a RawValue>) -> Option<T> {
    Some(serde_json::from_str::<Object<T>>(object?.get()).ok()?.spec)
}

fn validate_scale(context: Context, request: &Request) -> Option<Ruling> {
    /// Zero replicas arrives as an empty spec.
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Scale {
        replicas: u32,
    }
    let is_the_resource = |kind: &WorkloadKind| {
        kind.api().group == request.resource.group && kind.api().plural == request.resource.resource
    };
    let kind = WorkloadKind::ALL.into_iter().find(is_the_resource).filter(|kind| kind.api().has_replicas)?;
    let from = spec_of::<Scale>(request.old_object)?.replicas;
    let to = spec_of::<Scale>(request.object)?.replicas;
    let id = WorkloadId { kind, name: request.name.clone() };
    (to <= i32::MAX as u32).then(|| scale::validate_scale(context, &request.namespace, &id, from, to))
}

fn tell(response: &mut Response, findings: &[Finding], denial: Option<&Finding>) -> Outcome {
    // A denied object is not stored, so nothing was injected into it.
    let findings = || findings.iter().filter(|finding| denial.is_none() || finding.code != Code::SpreadInjected);
    response.warnings = findings().filter(|finding| !finding.quiet).take(MOST_WARNINGS).map(Finding::warning).collect();
    let codes: Vec<_> = denial.into_iter().chain(findings()).map(|finding| finding.code).collect();
    if !codes.is_empty() {
        let names: Vec<_> = codes.iter().map(|code| code.name()).collect();
        response.audit_annotations.insert("findings", names.join(",").into());
    }
    let action = match denial {
        Some(denial) => {
            response.deny(denial.denial());
            Action::Deny
        }
        None if findings().any(Finding::is_a_concern) => Action::Warn,
        None => Action::Allow,
    };
    Outcome { action, codes, ..Outcome::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_panic_allows_the_request_and_says_so() {
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
            "request": {"uid": "7", "kind": {"kind": "Deployment"}, "operation": "CREATE"}})
        .to_string();
        let (answer, outcome) = failing_open(&Request::parse(body.as_bytes()).unwrap(), |response| {
            response.deny("half done".into());
            panic!("a bug")
        });
        let response = &serde_json::from_slice::<Value>(&answer).unwrap()["response"];
        assert!(outcome.panicked);
        assert_eq!(
            (&response["uid"], &response["allowed"], &response["status"]),
            (&json!("7"), &json!(true), &Value::Null)
        );
        assert!(response["warnings"][0].as_str().unwrap().contains("internal error"));
    }
}
