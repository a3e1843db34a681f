//! What the commands print of one workload.

use serde::Serialize;
use serde_json::Value;

use super::landing::Landing;
use crate::cluster::labels::Text;
use crate::cluster::workload::{Workload, WorkloadKind};
use crate::policy::advice::finding::{Action, Finding};
use crate::policy::advice::{Judgement, landing, lint, scaling};
use crate::policy::assessment::Assessor;
use crate::workloads::{Forecast, Verdict};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub kind: WorkloadKind,
    pub namespace: Text,
    pub name: Text,
    pub apply: Verdict,
    pub next_rollout: Option<Verdict>,
    pub action: Action,
    pub findings: Vec<Finding>,
    pub patched: Option<Value>,
    /// Left out unless it was asked for, and null where there is no forecast.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landing: Option<Option<Landing>>,
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Report {
    pub fn new(workload: &Workload, forecast: &Forecast, action: Action, findings: Vec<Finding>) -> Self {
        Self {
            kind: workload.id.kind,
            namespace: workload.namespace.clone(),
            name: workload.id.name.clone(),
            apply: forecast.apply,
            next_rollout: forecast.next_rollout,
            action,
            findings,
            patched: None,
            landing: None,
        }
    }

    pub fn stalls(&self) -> bool {
        self.apply == Verdict::Stalls || self.next_rollout == Some(Verdict::Stalls)
    }
}

/// Every finding about a workload, the quiet ones too.
pub fn examine(assessor: &Assessor) -> (Judgement, Vec<Finding>) {
    let judgement = Judgement::of(assessor).with_fixes(assessor);
    let mut findings: Vec<_> = judgement.finding.iter().cloned().chain(lint::findings(assessor, true)).collect();
    if judgement.diagnosis.is_none() {
        findings.extend(scaling::findings(assessor.context, assessor.workload()));
        findings.extend(landing::findings(assessor));
    }
    (judgement, findings)
}
