//! Sums up a note that many healthy workloads share, so that it does not bury the other findings.

use crate::commands::report::Report;
use crate::findings::{Code, Finding};

const MOST_NAMES: usize = 3;

pub struct SharedNote {
    code: Code,
    /// `None` unless several workloads have the note. A single one is printed in full.
    pub summary: Option<String>,
}

impl SharedNote {
    /// `what` says what the workloads with this note do.
    pub fn among<'a>(reports: impl Iterator<Item = &'a Report>, code: Code, what: &str) -> Self {
        let noted: Vec<_> = reports.filter(|report| report.finding(code).is_some()).collect();
        let summary = (noted.len() > 1).then(|| {
            let names: Vec<_> = noted.iter().take(MOST_NAMES).map(ToString::to_string).collect();
            let rest = match noted.len() - names.len() {
                0 => String::new(),
                more => format!(" and {more} more (see -o json)"),
            };
            format!("{}: {} workloads {what}: {}{rest}.", code.name(), noted.len(), names.join(", "))
        });
        Self { code, summary }
    }

    /// The findings that the summary does not stand for.
    pub fn others<'a>(&self, report: &'a Report) -> impl Iterator<Item = &'a Finding> {
        report.findings.iter().filter(|found| self.summary.is_none() || found.code != self.code)
    }
}
