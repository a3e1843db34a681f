//! A line on a terminal that tells how far a slow load has come.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use parking_lot::Mutex;

use super::tell;
use crate::cluster::Kind;
use crate::findings::counted;

/// A load that is over sooner shows nothing.
const INTERVAL: Duration = Duration::from_millis(300);

pub struct Progress {
    bar: ProgressBar,
    kind: Arc<Mutex<Option<Kind>>>,
}

impl Default for Progress {
    fn default() -> Self {
        Self { bar: ProgressBar::hidden(), kind: Arc::default() }
    }
}

impl Progress {
    pub fn show_during<T>(&self, work: impl FnOnce() -> T) -> T {
        let kind = self.kind.clone();
        let line = move |state: &ProgressState, out: &mut dyn Write| {
            if state.elapsed() >= INTERVAL {
                let now = kind.lock().map(|kind| format!(", now {}", kind.endpoint().plural)).unwrap_or_default();
                let objects = counted(state.pos(), "object");
                _ = write!(out, "Loading the cluster: {objects} in {} s{now}", state.elapsed().as_secs());
            }
        };
        self.bar.set_style(ProgressStyle::with_template("{line}").expect("a valid template").with_key("line", line));
        self.bar.reset_elapsed();
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
        // The line also moves while the server is silent.
        self.bar.enable_steady_tick(INTERVAL);
        let result = work();
        self.bar.finish_and_clear();
        result
    }

    pub fn await_list(&self, kind: Kind) {
        *self.kind.lock() = Some(kind);
    }

    pub fn count(&self, kind: Kind) {
        self.await_list(kind);
        self.bar.inc(1);
    }

    /// On a line of its own.
    pub fn note(&self, text: &str) {
        self.bar.suspend(|| tell("note", text));
    }
}
