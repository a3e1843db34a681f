//! What the audit has to tell. Every output reads it from here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use tokio::sync::watch;

use super::trouble::Trouble;
use crate::commands::subject::Subject;
use crate::findings::Finding;

pub struct Notice {
    pub trouble: Trouble,
    /// Empty for a trouble that was taken over from another replica, until this one has found it too.
    pub findings: Vec<Finding>,
}

impl Notice {
    pub fn taken_over(trouble: &Trouble) -> Arc<Self> {
        Arc::new(Self { trouble: trouble.clone(), findings: Vec::new() })
    }
}

#[derive(Clone)]
pub enum Standing {
    Troubled(Arc<Notice>),
    /// Its trouble has gone, but its pods have yet to be ready for long enough.
    Unready,
    Recovered,
}

/// A workload that has long been sound has no entry, nor has one that is gone or opted out.
pub type Notices = BTreeMap<Subject, Standing>;

#[derive(Default)]
pub struct Board {
    pub notices: watch::Sender<Arc<Notices>>,
    /// Whether each workload in trouble gets a series.
    pub has_gauges: bool,
    pub is_judging: AtomicBool,
    pub passes: AtomicU64,
    pub busy_microseconds: AtomicU64,
    /// When the verdicts were last known to be current, in seconds since 1970.
    pub current_at: AtomicI64,
}

impl Board {
    pub fn notices(&self) -> Arc<Notices> {
        self.notices.borrow().clone()
    }
}

/// Those that this replica has found in trouble itself. Another's word may be long out of date.
pub fn in_trouble(notices: &Notices) -> impl Iterator<Item = (&Subject, &Notice)> {
    notices.iter().filter_map(|(subject, standing)| match standing {
        Standing::Troubled(notice) if !notice.findings.is_empty() => Some((subject, &**notice)),
        _ => None,
    })
}
