//! What the server's handlers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};

use super::bodies::Bodies;
use super::metrics::Metrics;
use super::review::Repaired;
use super::tls::ServingCertificate;
use super::watching::board::Board;
use crate::live::Confirmer;
use crate::live::cache::Cache;
use crate::settings::Settings;

/// A lost watch is mostly back sooner.
const CUT_OFF_AFTER: Duration = Duration::from_secs(10);

pub struct State {
    pub cache: Arc<Cache>,
    /// `None` on a snapshot.
    pub confirmer: Option<Confirmer>,
    pub settings: Settings,
    pub metrics: Metrics,
    /// `None` with `--audit off`.
    pub audit: Option<Board>,
    pub certificate: Arc<ServingCertificate>,
    pub repairs: mpsc::Sender<Repaired>,
    /// One at a time, so that they take one core at most.
    pub hard_requests: Arc<Semaphore>,
    /// Likewise, which also bounds the memory that decoding takes.
    pub large_requests: Arc<Semaphore>,
    pub bodies: Bodies,
    pub draining: AtomicBool,
}

impl State {
    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// Another replica may then do better.
    pub fn is_cut_off(&self) -> bool {
        !self.cache.is_fresh() && self.cache.stale_for() > CUT_OFF_AFTER
    }
}
