//! A line on a terminal that tells how far slow work has come.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use parking_lot::Mutex;

use super::tell;
use crate::cluster::Kind;
use crate::findings::counted;

/// Work that is over sooner shows nothing.
const INTERVAL: Duration = Duration::from_millis(300);

enum Task {
    Loading(Option<Kind>),
    Told(String),
}

pub struct Progress {
    bar: ProgressBar,
    task: Arc<Mutex<Task>>,
}

/// That of a load.
impl Default for Progress {
    fn default() -> Self {
        Self { bar: ProgressBar::hidden(), task: Arc::new(Mutex::new(Task::Loading(None))) }
    }
}

impl Progress {
    pub fn show_during<T>(&self, work: impl FnOnce() -> T) -> T {
        let task = self.task.clone();
        let line = move |state: &ProgressState, out: &mut dyn Write| {
            let seconds = state.elapsed().as_secs();
            _ = match &*task.lock() {
                _ if state.elapsed() < INTERVAL => Ok(()),
                Task::Loading(kind) => {
                    let now = kind.map(|kind| format!(", now {}", kind.endpoint().plural)).unwrap_or_default();
                    write!(out, "Loading the cluster: {} in {seconds} s{now}", counted(state.pos(), "object"))
                }
                Task::Told(text) => write!(out, "{text} ({seconds} s)"),
            };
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
        *self.task.lock() = Task::Loading(Some(kind));
    }

    /// In place of a load.
    pub fn tell(&self, text: String) {
        *self.task.lock() = Task::Told(text);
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
