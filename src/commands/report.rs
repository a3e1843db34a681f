//! What the commands print of one workload.

use serde::Serialize;
use serde_json::Value;

use super::landing::Landing;
use crate::admission::waivers::is_waived;
use crate::assessment::Assessor;
use crate::cluster::{Text, Workload, WorkloadKind};
use crate::findings::{Action, Code, Finding, Judgement, budgets, landing, lint, scaling};
use crate::rollout::{Forecast, Verdict};
use crate::settings::Settings;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub kind: Text,
    /// Another kind is judged as one of these.
    #[serde(skip)]
    pub judged_as: WorkloadKind,
    pub namespace: Text,
    pub name: Text,
    pub apply: Verdict,
    pub next_rollout: Option<Verdict>,
    pub action: Action,
    pub findings: Vec<Finding>,
    /// The findings that an annotation or a flag accepts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waived: Vec<Finding>,
    #[serde(skip)]
    pub is_opted_out: bool,
    /// `not-judged` is waived.
    #[serde(skip)]
    pub may_go_unjudged: bool,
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
        let (kind, name) = workload.known_as();
        Self {
            kind: kind.into(),
            judged_as: workload.id.kind,
            namespace: workload.namespace.clone(),
            name: name.clone(),
            apply: forecast.apply,
            next_rollout: forecast.next_rollout,
            action,
            findings,
            waived: Vec::new(),
            is_opted_out: false,
            may_go_unjudged: false,
            patched: None,
            landing: None,
        }
    }

    pub fn waive(&mut self, workload: &Workload, settings: &Settings) {
        let is_waived = |code| is_waived_by(workload, settings, code);
        self.may_go_unjudged = is_waived(Code::NotJudged);
        // A denial fails whatever is waived, so its reason stays.
        let is_denied = |finding: &Finding| self.action == Action::Deny && finding.code.is_a_stall();
        self.waived.extend(self.findings.extract_if(.., |finding| is_waived(finding.code) && !is_denied(finding)));
        if self.action == Action::Warn && !self.waived.is_empty() && !self.findings.iter().any(Finding::is_a_concern) {
            self.action = Action::Allow;
        }
    }

    /// Whether a verdict is this one, unless the stall is waived. What the webhook would deny cannot be.
    pub fn has(&self, verdict: Verdict) -> bool {
        let is_told = |findings: &[Finding]| findings.iter().any(|finding| finding.code.is_a_stall());
        let is_accepted = is_told(&self.waived) && !is_told(&self.findings);
        (self.apply == verdict || self.next_rollout == Some(verdict)) && !is_accepted
    }

    /// Whether a verdict is `unknown`, unless that is waived.
    pub fn is_unjudged(&self) -> bool {
        (self.apply == Verdict::Unknown || self.next_rollout == Some(Verdict::Unknown)) && !self.may_go_unjudged
    }

    pub fn finding(&self, code: Code) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.code == code)
    }

    /// Whether it is nearer to a stall than it was `before` some edit, or newly preempts others.
    pub fn is_worse_than(&self, before: &Self) -> bool {
        let badness = |report: &Self| (report.stalls(), report.is_unjudged() || report.has(Verdict::MayStall));
        let is_new = |code| self.finding(code).is_some_and(Finding::is_a_concern) && before.finding(code).is_none();
        (!before.stalls() && badness(self) > badness(before)) || is_new(Code::PreemptsOthers)
    }

    /// The webhook would warn of a concern among these findings.
    pub fn warn_of(&mut self, findings: &[Finding]) {
        if findings.iter().any(Finding::is_a_concern) && !self.is_opted_out {
            self.action = self.action.max(Action::Warn);
        }
    }

    pub fn fails_others(&self) -> bool {
        self.findings.iter().any(|finding| finding.fails_others)
    }

    pub fn stalls(&self) -> bool {
        self.has(Verdict::Stalls)
    }
}

/// By its annotation or by a flag.
pub fn is_waived_by(workload: &Workload, settings: &Settings, code: Code) -> bool {
    is_waived(workload, code) || settings.waivers.iter().any(|waiver| waiver.covers(workload, code.name()))
}

/// Every finding about a workload, the quiet ones too.
pub fn examine(assessor: &Assessor) -> (Judgement, Vec<Finding>) {
    let judgement = Judgement::of(assessor).with_fixes(assessor);
    let mut findings: Vec<_> =
        judgement.finding.iter().cloned().chain(lint::findings(assessor, lint::Level::Note)).collect();
    if judgement.diagnosis.is_none() {
        findings.extend(scaling::findings(assessor.context, assessor.workload()));
        findings.extend(landing::findings(assessor));
    }
    findings.extend(scaling::broken_spread(assessor));
    findings.extend(budgets::over_workload(assessor.context.cluster, assessor.today.question.workload));
    let holder = assessor.workload().api().template_holder;
    findings.iter_mut().for_each(|finding| finding.at = format!("{holder}{}", finding.at).into());
    (judgement, findings)
}
