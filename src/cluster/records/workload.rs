//! The record of a workload, of whichever kind.

use std::fmt;
use std::sync::Arc;

pub use super::workload_kind::WorkloadKind;

use super::claim::ClaimTemplate;
use super::evidence::Distress;
use super::workload_kind::{History, KindApi};
use crate::cluster::fields::argo::ArgoRollout;
use crate::cluster::fields::labels::hash_of_pair;
use crate::cluster::fields::manager::Manager;
use crate::cluster::{Digest, Hook, Labels, Selector, Strategy, Template, Text, Time};

/// A workload within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadId {
    pub kind: WorkloadKind,
    pub name: Text,
}

impl WorkloadId {
    /// A hash that stands for it in an index.
    pub fn key(&self) -> u64 {
        hash_of_pair(self.kind.name(), &self.name)
    }
}

/// What only a StatefulSet has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stateful {
    pub parallel: bool,
    pub first_ordinal: u32,
    /// Whether its `rollingUpdate` has `maxUnavailable`. `None` without a `rollingUpdate`.
    pub has_max_unavailable: Option<bool>,
    pub claim_templates: Box<[ClaimTemplate]>,
}

/// The object in whose place a workload is judged: one of another kind that makes pods, or a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StandsFor {
    pub kind: Text,
    pub name: Text,
    /// Such as "workers", where its pods are of several sorts.
    pub part: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub id: WorkloadId,
    pub namespace: Text,
    /// For a Job 1, since its pods can take turns, or 0 if it makes none.
    pub replicas: u32,
    /// How many pods a Job runs at once, if there is room.
    pub parallelism: u32,
    pub paused: bool,
    /// In seconds. A kind without a progress deadline has that of a Deployment.
    pub progress_deadline: Time,
    pub selector: Selector,
    pub strategy: Strategy,
    pub template: Arc<Template>,
    pub digest: Digest,
    pub stateful: Option<Box<Stateful>>,
    pub argo: Option<Box<ArgoRollout>>,
    pub hook: Option<Hook>,
    pub stands_for: Option<Box<StandsFor>>,
    /// From its status: the revision that its template had when last observed.
    pub update_revision: Text,
    pub operator_owned: bool,
    pub manager: Option<Box<Manager>>,
    pub distress: Option<Box<Distress>>,
    /// The values of its annotations of these names.
    pub mode: Option<Arc<Text>>,
    pub spread: Option<Arc<Text>>,
    pub waived: Option<Arc<Text>>,
}

impl Workload {
    pub const DEFAULT_PROGRESS_DEADLINE: Time = 600;

    /// One pod of this template, which is judged as a Job's is.
    pub fn standing_for(what: StandsFor, namespace: &Text, template: Template) -> Self {
        Self {
            // No stored Job has such a name.
            id: WorkloadId { kind: WorkloadKind::Job, name: format!("<{}>", what.name).into() },
            namespace: namespace.clone(),
            replicas: 1,
            parallelism: 1,
            paused: false,
            progress_deadline: Self::DEFAULT_PROGRESS_DEADLINE,
            selector: Selector::default(),
            strategy: WorkloadKind::Job.api().default_strategy,
            template: Arc::new(template),
            digest: Digest::default(),
            stateful: None,
            argo: None,
            hook: None,
            stands_for: Some(Box::new(what)),
            update_revision: Text::default(),
            operator_owned: true,
            manager: None,
            distress: None,
            mode: None,
            spread: None,
            waived: None,
        }
    }

    /// The kind and the name by which its author knows it.
    pub fn known_as(&self) -> (&str, &Text) {
        self.stands_for.as_ref().map_or((self.id.kind.name(), &self.id.name), |it| (&it.kind, &it.name))
    }

    pub fn api(&self) -> &'static KindApi {
        self.id.kind.api()
    }

    pub fn claim_templates(&self) -> &[ClaimTemplate] {
        self.stateful.as_ref().map_or(&[], |stateful| &stateful.claim_templates)
    }

    /// A claim from the template is named by this and an ordinal.
    pub fn claim_prefix(&self, template: &ClaimTemplate) -> String {
        format!("{}-{}-", template.name, self.id.name)
    }

    /// Whether one of its pods would mount a claim of this name.
    pub fn mounts(&self, claim: &str) -> bool {
        self.template.spec.volumes.claims.iter().any(|named| named == claim)
            || self.claim_templates().iter().any(|template| claim.starts_with(&self.claim_prefix(template)))
    }

    /// What the scheduler's default spread counts for a pod of its with these labels.
    pub fn owner_selector(&self, labels: &Labels) -> Selector {
        let own_key = (self.api().history == History::ReplicaSets).then(|| self.api().revision_key.into());
        self.selector.with_label_keys(labels, own_key.as_slice(), &[])
    }

    /// A Rollout with the template of the Deployment that its `workloadRef` names.
    pub fn borrowing_from(&self, lender: &Self) -> Self {
        let selector = if self.selector.is_empty() { &lender.selector } else { &self.selector }.clone();
        Self { template: lender.template.clone(), digest: lender.digest, selector, ..self.clone() }
    }

    /// Whether it is a Rollout whose `workloadRef` names this Deployment.
    pub fn refers_to(&self, other: &Self) -> bool {
        self.namespace == other.namespace
            && other.id.kind == WorkloadKind::Deployment
            && self.argo.as_ref().is_some_and(|argo| argo.lender() == Some(&other.id.name))
    }

    /// The same where it will scale that down.
    pub fn takes_over_from(&self, other: &Self) -> bool {
        let reference = self.argo.as_ref().and_then(|argo| argo.workload_ref.as_ref());
        self.refers_to(other) && reference.is_some_and(|it| matches!(&*it.scale_down, "onsuccess" | "progressively"))
    }

    /// The same with a template that equals no revision's, as after a restart.
    pub fn restarted(&self) -> Self {
        Self { digest: Digest { rest: !self.digest.rest, ..self.digest }, ..self.clone() }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (kind, name) = self.known_as();
        write!(f, "{kind} {}/{name}", self.namespace)?;
        self.stands_for.iter().flat_map(|it| &it.part).try_for_each(|part| write!(f, " ({part})"))
    }
}
