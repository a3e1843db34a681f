//! A policy report for each workload in trouble, in each of the two APIs that the cluster serves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use xxhash_rust::xxh3::xxh3_64;

use super::board::{Notice, Notices, Standing};
use super::passes::Auditor;
use super::writes::{WRITE_PAUSE, reference_to, stem};
use crate::assessment::Severity;
use crate::commands::subject::Subject;
use crate::findings::Code;
use crate::findings::wording::watching;
use crate::live::cache::Cache;
use crate::webhook::calls::{Complaint, in_time, status_of};
use crate::webhook::election::Election;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const DIGEST_KEY: &str = "elbowroom.dev/digest";
const LONGEST_MESSAGE: usize = 4096;

/// The digest of each report's results, by namespace and name.
type Stored = BTreeMap<(String, String), String>;

pub struct Reports<'a> {
    client: &'a Client,
    election: &'a Election,
    kind: ApiResource,
    listing: Complaint,
    writing: Complaint,
}

impl<'a> Reports<'a> {
    pub fn in_both_apis(client: &'a Client, election: &'a Election) -> [Self; 2] {
        [
            ("openreports.io", "v1alpha1", "Report", "reports"),
            ("wgpolicyk8s.io", "v1alpha2", "PolicyReport", "policyreports"),
        ]
        .map(|(group, version, kind, plural)| Self {
            client,
            election,
            kind: ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural),
            listing: Complaint::default(),
            writing: Complaint::default(),
        })
    }

    /// Each new list finds a CRD that came later, a report that someone deleted, and a write that failed. Never returns.
    pub async fn keep(&self, auditor: &Auditor<'_>, relist_after: Duration) {
        let mut notices = auditor.board.notices.subscribe();
        loop {
            let listed = self.list().await;
            let relist_at = Instant::now() + relist_after;
            let Some(mut stored) = listed else {
                sleep_until(relist_at).await;
                continue;
            };
            loop {
                let current = notices.borrow_and_update().clone();
                let is_whole = self.reconcile(auditor, &current, &mut stored).await;
                let again_at = if is_whole { relist_at } else { Instant::now() + auditor.options.settle() / 4 };
                _ = timeout_at(again_at, notices.changed()).await;
                if Instant::now() >= relist_at {
                    break;
                }
            }
        }
    }

    async fn list(&self) -> Option<Stored> {
        match self.list_pages().await {
            Ok(stored) => {
                self.listing.withdraw();
                return Some(stored);
            }
            Err(error) if status_of(&error) == Some(404) => {}
            Err(error) => self.listing.make(&format!("cannot list {}, so none is written", self.kind.plural), &error),
        }
        None
    }

    async fn list_pages(&self) -> Result<Stored> {
        // RBAC answers 403 even for an API that does not exist, so discovery is asked first.
        in_time(self.client.list_api_group_resources(&self.kind.api_version)).await?;
        let reports = Api::<DynamicObject>::all_with(self.client.clone(), &self.kind);
        let mut page = ListParams::default().labels(&format!("{MANAGED_BY}=elbowroom")).limit(200);
        let mut stored = Stored::new();
        loop {
            let listed = in_time(reports.list_metadata(&page)).await?;
            for meta in listed.items.into_iter().map(|report| report.metadata) {
                let digest = meta.annotations.and_then(|mut all| all.remove(DIGEST_KEY)).unwrap_or_default();
                stored.insert((meta.namespace.unwrap_or_default(), meta.name.unwrap_or_default()), digest);
            }
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(stored);
            }
        }
    }

    /// Whether every trouble now has its report.
    async fn reconcile(&self, auditor: &Auditor<'_>, notices: &Notices, stored: &mut Stored) -> bool {
        let mut unwanted: BTreeSet<_> = stored.keys().cloned().collect();
        let mut is_whole = true;
        for (subject, standing) in notices {
            let Standing::Troubled(notice) = standing else { continue };
            let key = (subject.namespace.to_string(), name_for(subject));
            unwanted.remove(&key);
            let results = results(notice);
            let digest = format!("{:016x}", xxh3_64(json!(results).to_string().as_bytes()));
            if !results.is_empty() && stored.get(&key) != Some(&digest) {
                if auditor.still_true(vec![subject.clone()]).await.is_empty() {
                    is_whole = false;
                    continue;
                }
                self.write(self.put(&auditor.cache, subject, &key.1, results, &digest)).await;
                stored.insert(key, digest);
            }
            // The watches share this thread.
            tokio::task::yield_now().await;
        }
        for key in unwanted {
            self.write(self.delete(&key.0, &key.1)).await;
            stored.remove(&key);
        }
        is_whole
    }

    async fn write(&self, call: impl Future<Output = Result<()>>) {
        self.election.until_held().await;
        match call.await {
            Err(error) if status_of(&error) != Some(404) => {
                self.writing.make(&format!("could not write a {}", self.kind.kind), &error);
            }
            _ => self.writing.withdraw(),
        }
        sleep(WRITE_PAUSE).await;
    }

    fn within(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &self.kind)
    }

    async fn delete(&self, namespace: &str, name: &str) -> Result<()> {
        in_time(self.within(namespace).delete(name, &DeleteParams::default())).await.map(drop)
    }

    async fn put(
        &self,
        cache: &Cache,
        subject: &Subject,
        name: &str,
        mut results: Vec<Value>,
        digest: &str,
    ) -> Result<()> {
        let Some(workload) = reference_to(self.client, cache, subject).await? else { return Ok(()) };
        let now = json!({"seconds": Timestamp::now().as_second(), "nanos": 0});
        results.iter_mut().for_each(|result| result["timestamp"] = now.clone());
        let count = |outcome: &str| results.iter().filter(|result| result["result"] == outcome).count();
        let summary =
            BTreeMap::from(["pass", "fail", "warn", "error", "skip"].map(|outcome| (outcome, count(outcome))));
        let owner = json!({"apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name, "uid": workload.uid});
        let report = json!({
            "apiVersion": self.kind.api_version,
            "kind": self.kind.kind,
            "metadata": {
                "name": name,
                "labels": {MANAGED_BY: "elbowroom"},
                "annotations": {DIGEST_KEY: digest},
                "ownerReferences": [owner],
            },
            "scope": workload,
            "summary": summary,
            "results": results,
        });
        let options = PatchParams::apply("elbowroom").force();
        in_time(self.within(&subject.namespace).patch(name, &options, &Patch::Apply(report))).await.map(drop)
    }
}

fn name_for(Subject { kind, name, .. }: &Subject) -> String {
    let name = format!("elbowroom-{}-{name}", kind.to_lowercase());
    if stem(&name) == name { name } else { format!("{}-{:016x}", stem(&name), xxh3_64(name.as_bytes())) }
}

/// None is ever `pass`. The API's word for what could not be evaluated is `error`.
fn results(Notice { trouble, findings }: &Notice) -> Vec<Value> {
    let results = findings.iter().map(|finding| {
        let (result, severity) = match (finding.code, trouble.severity) {
            (Code::NotJudged, _) => ("error", "info"),
            (Code::HpaExceedsRoom, _) => ("warn", "low"),
            (_, Severity::StuckNow) => ("fail", "high"),
            (_, Severity::NextRolloutStalls) => ("fail", "medium"),
            _ => ("warn", "low"),
        };
        json!({
            "source": "elbowroom",
            "category": "Scheduling",
            "policy": finding.code.name(),
            "result": result,
            "severity": severity,
            "message": watching::with_fixes(finding, LONGEST_MESSAGE),
        })
    });
    results.collect()
}
