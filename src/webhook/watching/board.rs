//! What the audit has to tell. Every output reads it from here.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use tokio::sync::watch;

use crate::cluster::labels::Text;
use crate::cluster::workload::WorkloadId;
use crate::policy::advice::finding::Finding;
use crate::policy::offline::trouble::Trouble;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub namespace: Text,
    pub id: WorkloadId,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.id.kind, self.namespace, self.id.name)
    }
}

pub struct Notice {
    pub trouble: Trouble,
    /// Empty for a trouble that was taken over from another replica, until this one has found it too.
    pub findings: Vec<Finding>,
}

/// `None` for a workload that has lately turned sound. One that is gone or opted out has no entry.
pub type Notices = BTreeMap<Subject, Option<Arc<Notice>>>;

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

pub fn in_trouble(notices: &Notices) -> impl Iterator<Item = (&Subject, &Notice)> {
    notices.iter().filter_map(|(subject, notice)| Some((subject, notice.as_deref()?)))
}
