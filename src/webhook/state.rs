//! What the server's handlers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{Semaphore, mpsc};

use super::bodies::Bodies;
use super::metrics::Metrics;
use super::review::Repaired;
use super::tls::ServingCertificate;
use super::watching::board::Board;
use crate::policy::settings::Settings;
use crate::source::cache::Cache;

pub struct State {
    pub cache: Arc<Cache>,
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
}
