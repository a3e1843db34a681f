//! The one judge of an input, behind `check`, `check --fix` and `place`: what would an apply of these manifests meet?

pub mod arrival;
mod candidate;
pub mod mending;
mod order;
mod release;
pub mod stand_ins;
mod tolls;
pub mod waves;

use std::borrow::Cow;

use serde_json::Value;

use candidate::Candidate;
use release::Release;
use stand_ins::Original;
use waves::Supporting;

use super::report::Report;
use crate::admission::Invalid;
use crate::assessment::Assessor;
use crate::cluster::{Cluster, Text, Workload, WorkloadKind};
use crate::settings::Settings;

/// One workload of the input.
pub struct Written {
    pub kind: WorkloadKind,
    pub namespace: Text,
    pub manifest: Value,
    /// The object of the same name in the cluster.
    pub stored: Option<Value>,
    /// The object of another kind that it stands in for.
    pub original: Option<Original>,
}

/// The workload at this index is one that the API server would reject.
pub struct Rejected(pub usize, pub Invalid);

pub struct Input<'i> {
    /// It is left as it was.
    pub cluster: &'i mut Cluster,
    pub settings: &'i Settings,
    pub workloads: Vec<Written>,
    /// They are in the cluster by now.
    pub supporting: &'i [Supporting],
}

impl Input<'_> {
    /// A report for each workload. `inspect` sees each as it was judged, with its index.
    pub fn check(&mut self, inspect: impl FnMut(usize, &Assessor)) -> Result<Vec<Report>, Rejected> {
        let candidates = self.candidates()?;
        Ok(Release { settings: self.settings, candidates: &candidates, supporting: self.supporting }
            .check(self.cluster, inspect))
    }

    /// The workloads that would get new pods, in the order in which they do. Each is as it was written.
    pub fn in_turn(&self) -> Result<Vec<Workload>, Rejected> {
        let candidates = self.candidates()?;
        let in_turn = order::in_turn(&candidates).into_iter().map(|index| &candidates[index]);
        Ok(in_turn.filter(|it| !it.keeps_its_pods).map(|it| it.workload.clone()).collect())
    }

    fn candidates(&self) -> Result<Vec<Candidate>, Rejected> {
        let candidate = |(index, written @ Written { kind, namespace, stored, .. }): (usize, &Written)| {
            let manifest = self.with_borrowed_template(written);
            let candidate = match &written.original {
                Some(original) => Candidate::standing_in(self.cluster, *kind, namespace, &manifest, original),
                None => Candidate::new(self.cluster, self.settings, *kind, namespace, &manifest, stored.as_ref()),
            };
            candidate.map_err(|invalid| Rejected(index, invalid))
        };
        self.workloads.iter().enumerate().map(candidate).collect()
    }

    /// A Rollout whose `workloadRef` is in the input gets the template as it is there.
    fn with_borrowed_template<'w>(&self, borrower: &'w Written) -> Cow<'w, Value> {
        let mut manifest = Cow::Borrowed(&borrower.manifest);
        let reference = &borrower.manifest["spec"]["workloadRef"];
        let is_the_lender = |other: &&Written| {
            reference["kind"] == other.kind.name()
                && reference["name"] == other.manifest["metadata"]["name"]
                && other.namespace == borrower.namespace
        };
        if let Some(lender) = self.workloads.iter().find(is_the_lender) {
            for field in ["template", "selector"] {
                if manifest["spec"][field].is_null() {
                    manifest.to_mut()["spec"][field] = lender.manifest["spec"][field].clone();
                }
            }
        }
        manifest
    }
}
