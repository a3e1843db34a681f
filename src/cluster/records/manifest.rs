//! Decodes a workload, and keeps hold of the JSON that patches are made against.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::Error;
use serde_json::Value;
use serde_json::value::RawValue;

use super::claim::ClaimTemplate;
use super::evidence::WorkloadStatus;
use super::workload::{Stateful, Workload, WorkloadId, WorkloadKind};
use crate::cluster::fields::argo::ArgoRollout;
use crate::cluster::fields::manager::Manager;
use crate::cluster::fields::meta::{Meta, Object};
use crate::cluster::fields::presence::Present;
use crate::cluster::fields::sharing::shared;
use crate::cluster::fields::strategy::WrittenStrategy;
use crate::cluster::{Digest, Hook, Selector, Template, Text};

/// The fields of every kind's spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<i32>,
    paused: bool,
    progress_deadline_seconds: Option<u32>,
    #[serde(borrow)]
    selector: Option<&'a RawValue>,
    #[serde(borrow)]
    strategy: Option<&'a RawValue>,
    update_strategy: Option<WrittenStrategy>,
    #[serde(borrow)]
    template: Option<&'a RawValue>,
    pod_management_policy: Text,
    ordinals: Ordinals,
    volume_claim_templates: Box<[ClaimTemplate]>,
    #[serde(borrow)]
    job_template: Option<Box<JobTemplate<'a>>>,
    suspend: bool,
    parallelism: Option<u32>,
    completions: Option<u32>,
    managed_by: Option<Text>,
    scheduling: Present,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate<'a> {
    #[serde(borrow)]
    spec: Spec<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

impl Spec<'_> {
    /// A suspended Job waits for a queue, which may yet change its template.
    fn starts_pods(&self) -> bool {
        let runs_here = self.managed_by.as_ref().is_none_or(|name| name == "kubernetes.io/job-controller");
        runs_here && !self.suspend && self.parallelism != Some(0)
    }
}

pub struct Manifest<'a> {
    pub workload: Workload,
    pub meta: Meta<'a>,
    pub strategy: Option<WrittenStrategy>,
    pub json: &'a str,
    pub selector_json: &'a str,
    pub template_json: &'a str,
    /// A Job that has succeeded or failed.
    pub has_finished: bool,
}

impl<'a> Manifest<'a> {
    /// The record to keep of a stored object.
    pub fn into_record(self) -> Option<Workload> {
        (!self.has_finished)
            .then(|| Workload { manager: Manager::recorded_on(&self.meta, self.json).map(Box::new), ..self.workload })
    }

    /// Whether a new pod counts as available the moment that it starts. Few requests ask, so it is not decoded ahead.
    pub fn trusts_a_started_pod(&self) -> bool {
        let object: Value = serde_json::from_str(self.json).unwrap_or_default();
        let mut containers = object["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
        object["spec"]["minReadySeconds"].as_u64().unwrap_or(0) == 0
            && containers.all(|container| container["readinessProbe"].is_null())
    }

    pub fn decode(kind: WorkloadKind, json: &'a str) -> serde_json::Result<Self> {
        let Object::<Spec, WorkloadStatus> { metadata: meta, mut spec, status } = serde_json::from_str(json)?;
        let api = kind.api();
        if kind == WorkloadKind::CronJob
            && let Some(job) = spec.job_template.take()
        {
            spec = Spec { paused: spec.suspend, ..job.spec };
        }
        let argo = (kind == WorkloadKind::Rollout).then(|| ArgoRollout::decode(json).map(Box::new)).transpose()?;
        let borrows = argo.as_ref().is_some_and(|argo| argo.workload_ref.is_some());
        let field = |written: Option<&'a RawValue>, is_optional: bool, name: &str| match written {
            None if !is_optional => Err(Error::custom(format!("spec.{name} is missing"))),
            _ => Ok::<_, serde_json::Error>(written.map_or("{}", RawValue::get)),
        };
        let selector_json = field(spec.selector, borrows || api.runs_once, "selector")?;
        let template_json = field(spec.template, borrows, "template")?;
        let name = if meta.name.is_empty() { &meta.generate_name } else { &meta.name };
        let mut template = Template::decode(template_json)?;
        let mut selector = serde_json::from_str(selector_json)?;
        let mut replicas =
            spec.replicas.unwrap_or(1).try_into().map_err(|_| Error::custom("spec.replicas is negative"))?;
        if api.runs_once {
            // A CronJob's Jobs are named after it and the time.
            let job: Text = if kind == WorkloadKind::Job { name.clone() } else { format!("{name}-<time>").into() };
            let generated = ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key.into(), job.clone()));
            selector = Selector::of_pairs(&generated.iter().take(1).cloned().collect());
            template.labels = generated.into_iter().chain(template.labels.entries()).collect();
            template.spec.scheduling_group.0 |= spec.scheduling.0;
            replicas = spec.starts_pods().into();
        }
        let written = match api.strategy_field {
            "strategy" if argo.is_none() => spec.strategy.map(|raw| serde_json::from_str(raw.get())).transpose()?,
            _ => spec.update_strategy,
        };
        let defaults = argo.as_ref().map_or(api.default_strategy, |argo| argo.strategy.limits(api.default_strategy));
        let stateful = api.has_ordinals.then(|| Stateful {
            parallel: spec.pod_management_policy == "Parallel",
            first_ordinal: spec.ordinals.start,
            has_max_unavailable: written.as_ref().and_then(|it| Some(it.rolling_update?.max_unavailable.is_some())),
            claim_templates: spec.volume_claim_templates,
        });
        let workload = Workload {
            id: WorkloadId { kind, name: name.clone() },
            namespace: meta.namespace.clone(),
            replicas,
            parallelism: spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX)),
            paused: spec.paused,
            progress_deadline: spec.progress_deadline_seconds.unwrap_or(Workload::DEFAULT_PROGRESS_DEADLINE),
            selector,
            strategy: written.as_ref().map_or(defaults, |written: &WrittenStrategy| written.or(defaults)),
            template: Arc::new(template),
            digest: Digest::of_template(template_json)?,
            stateful: stateful.map(Box::new),
            argo,
            hook: if kind == WorkloadKind::Job { Hook::marked_on(&meta) } else { None },
            stands_for: None,
            update_revision: status.update_revision.clone(),
            operator_owned: meta.controller().is_some(),
            manager: Manager::marked_on(&meta).map(Box::new),
            distress: (api.distress)(&status, meta.generation, replicas).map(Box::new),
            spread: meta.annotation(|all| all.spread.clone()).map(shared),
            mode: meta.annotation(|all| all.mode.clone()).map(shared),
            waived: meta.annotation(|all| all.waived.clone()).map(shared),
        };
        let has_finished = kind == WorkloadKind::Job && status.has_finished();
        Ok(Self { workload, meta, strategy: written, json, selector_json, template_json, has_finished })
    }
}
