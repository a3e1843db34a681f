//! Sums up a note or a cause that many workloads share, so that it does not bury the other findings.

use foldhash::{HashMap, HashSet};

use crate::commands::report::Report;
use crate::findings::{Code, Finding};

const MOST_NAMES: usize = 3;
/// Fewer workloads with one cause are printed in full.
const FEWEST_SHARERS: usize = 3;

pub struct SharedNote {
    code: Code,
    /// `None` unless several workloads have the note. A single one is printed in full.
    pub summary: Option<String>,
}

impl SharedNote {
    /// `what` says what the workloads with this note do.
    pub fn among<'a>(reports: impl Iterator<Item = &'a Report>, code: Code, what: &str) -> Self {
        let noted: Vec<_> = reports.filter(|report| report.finding(code).is_some()).collect();
        let summary =
            (noted.len() > 1).then(|| format!("{}: {} workloads {what}: {}.", code.name(), noted.len(), names(&noted)));
        Self { code, summary }
    }

    /// The findings that the summary does not stand for.
    pub fn others<'a>(&self, report: &'a Report) -> impl Iterator<Item = &'a Finding> {
        report.findings.iter().filter(|found| self.summary.is_none() || found.code != self.code)
    }
}

fn names(reports: &[&Report]) -> String {
    let names: Vec<_> = reports.iter().take(MOST_NAMES).map(ToString::to_string).collect();
    match reports.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more (see -o json)", names.join(", ")),
    }
}

/// The workloads by cause. Once the first has been printed, only that is left.
pub struct SharedCauses<'a>(HashMap<(bool, &'a str), Vec<&'a Report>>);

/// A workload's stalls go together, under the cause of the first.
fn cause_of<'a>(report: &'a Report, finding: &'a Finding) -> Option<(bool, &'a str)> {
    let first = report.findings.iter().find(|first| first.code.is_a_stall() && finding.code.is_a_stall());
    Some((first.is_some(), first.unwrap_or(finding).shared_cause.as_deref()?))
}

impl<'a> SharedCauses<'a> {
    pub fn among(reports: impl Iterator<Item = &'a Report>) -> Self {
        let mut by_cause = HashMap::<_, Vec<_>>::default();
        for report in reports {
            let causes: HashSet<_> = report.findings.iter().filter_map(|finding| cause_of(report, finding)).collect();
            causes.into_iter().for_each(|cause| by_cause.entry(cause).or_default().push(report));
        }
        by_cause.retain(|_, reports| reports.len() >= FEWEST_SHARERS);
        Self(by_cause)
    }

    /// `None` if an earlier workload's finding stands for this one. Otherwise the sentence that names the others, once.
    pub fn others_with(&mut self, report: &'a Report, finding: &'a Finding) -> Option<Option<String>> {
        let Some(sharers) = cause_of(report, finding).and_then(|cause| self.0.get_mut(&cause)) else {
            return Some(None);
        };
        std::ptr::eq(sharers[0], report).then(|| {
            let others = sharers.split_off(1);
            (!others.is_empty()).then(|| format!("The same cause hits {} more: {}.", others.len(), names(&others)))
        })
    }
}
