//! Deployments, StatefulSets and DaemonSets.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::digest::Digest;
use super::evidence::{Distress, WorkloadStatus};
use super::labels::{Labels, Selector, Text};
use super::manager::Manager;
use super::meta::{Meta, Object, TEMPLATE_HASH_KEY};
use super::pod_spec::PodSpec;
use super::strategy::{Strategy, WrittenStrategy};
use super::workload_kind::KindApi;
pub use super::workload_kind::WorkloadKind;

/// A workload within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadId {
    pub kind: WorkloadKind,
    pub name: Text,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    /// Without the label that a ReplicaSet adds.
    pub labels: Labels,
    pub spec: PodSpec,
}

impl Template {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Labelled {
            labels: Labels,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Written {
            metadata: Labelled,
            spec: PodSpec,
        }
        let Written { metadata: Labelled { labels }, spec } = serde_json::from_str(json)?;
        let labels = if labels.contains(TEMPLATE_HASH_KEY) { labels.without(&[TEMPLATE_HASH_KEY]) } else { labels };
        Ok(Self { labels, spec })
    }
}

/// What only a StatefulSet has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stateful {
    pub parallel: bool,
    pub first_ordinal: u32,
    pub claim_templates: Box<[Text]>,
    /// From its status: the revision that its template had when last observed.
    pub update_revision: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub id: WorkloadId,
    pub namespace: Text,
    pub replicas: u32,
    pub paused: bool,
    pub selector: Selector,
    pub strategy: Strategy,
    pub template: Arc<Template>,
    pub digest: Digest,
    pub stateful: Option<Box<Stateful>>,
    pub operator_owned: bool,
    pub manager: Option<Box<Manager>>,
    pub distress: Option<Box<Distress>>,
    /// The values of its annotations of these names.
    pub mode: Option<Text>,
    pub spread: Option<Text>,
}

impl Workload {
    pub fn api(&self) -> &'static KindApi {
        self.id.kind.api()
    }

    /// The same with a template that equals no revision's, as after a restart.
    pub fn restarted(&self) -> Self {
        Self { digest: Digest { rest: !self.digest.rest, ..self.digest }, ..self.clone() }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.id.kind, self.namespace, self.id.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<i32>,
    paused: bool,
    #[serde(borrow)]
    selector: Option<&'a RawValue>,
    strategy: Option<WrittenStrategy>,
    update_strategy: Option<WrittenStrategy>,
    #[serde(borrow)]
    template: Option<&'a RawValue>,
    pod_management_policy: Text,
    ordinals: Ordinals,
    #[serde(borrow)]
    volume_claim_templates: Vec<ClaimTemplate<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Deserialize)]
struct ClaimTemplate<'a> {
    #[serde(borrow)]
    metadata: Meta<'a>,
}

/// A workload together with the JSON that patches are made against.
pub struct Manifest<'a> {
    pub workload: Workload,
    pub meta: Meta<'a>,
    pub strategy: Option<WrittenStrategy>,
    pub selector_json: &'a str,
    pub template_json: &'a str,
}

impl<'a> Manifest<'a> {
    /// The record to keep of a stored object.
    pub fn into_record(self) -> Workload {
        Workload { manager: Manager::recorded_on(&self.meta).map(Box::new), ..self.workload }
    }

    pub fn decode(kind: WorkloadKind, json: &'a str) -> serde_json::Result<Self> {
        use serde::de::Error;
        let Object::<Spec, WorkloadStatus> { metadata: meta, spec, status } = serde_json::from_str(json)?;
        let selector_json = spec.selector.ok_or_else(|| Error::custom("spec.selector is missing"))?.get();
        let template_json = spec.template.ok_or_else(|| Error::custom("spec.template is missing"))?.get();
        let api = kind.api();
        let strategy = if api.strategy_field == "strategy" { spec.strategy } else { spec.update_strategy };
        let defaults = api.default_strategy;
        let stateful = api.has_ordinals.then(|| Stateful {
            parallel: spec.pod_management_policy == "Parallel",
            first_ordinal: spec.ordinals.start,
            claim_templates: spec.volume_claim_templates.into_iter().map(|claim| claim.metadata.name).collect(),
            update_revision: status.update_revision.clone(),
        });
        let name = if meta.name.is_empty() { &meta.generate_name } else { &meta.name };
        let replicas = spec.replicas.unwrap_or(1).try_into().map_err(|_| Error::custom("spec.replicas is negative"))?;
        let distress = (api.distress)(&status, meta.generation, replicas);
        let workload = Workload {
            id: WorkloadId { kind, name: name.clone() },
            namespace: meta.namespace.clone(),
            replicas,
            paused: spec.paused,
            selector: serde_json::from_str(selector_json)?,
            strategy: strategy.as_ref().map_or(defaults, |written| written.or(defaults)),
            template: Arc::new(Template::decode(template_json)?),
            digest: Digest::of_template(template_json)?,
            stateful: stateful.map(Box::new),
            operator_owned: meta.controller().is_some(),
            manager: Manager::marked_on(&meta).map(Box::new),
            distress: distress.map(Box::new),
            spread: meta.annotation(|all| all.spread.clone()),
            mode: meta.annotation(|all| all.mode.clone()),
        };
        Ok(Self { workload, meta, strategy, selector_json, template_json })
    }
}
