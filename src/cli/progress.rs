//! A line on a terminal that tells how far a slow load has come.

use std::io::{IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::tell;
use crate::cluster::records::record::Kind;
use crate::findings::finding::counted;

/// A load that is over sooner shows nothing.
const INTERVAL: Duration = Duration::from_millis(300);
const ERASE: &str = "\r\x1b[K";

#[derive(Default)]
pub struct Progress(Mutex<State>);

#[derive(Default)]
struct State {
    objects: usize,
    kind: Option<Kind>,
    is_shown: bool,
}

impl State {
    fn erase(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            _ = write!(std::io::stderr(), "{ERASE}");
        }
    }
}

impl Progress {
    /// Draws from a thread of its own, so that the line also moves while the server is silent.
    pub fn show_during<T>(&self, work: impl FnOnce() -> T) -> T {
        if !std::io::stderr().is_terminal() {
            return work();
        }
        let started = Instant::now();
        std::thread::scope(|scope| {
            let (_working, done) = channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    self.draw(started.elapsed());
                }
                self.0.lock().erase();
            });
            work()
        })
    }

    fn draw(&self, elapsed: Duration) {
        let mut state = self.0.lock();
        let now = state.kind.map(|kind| format!(", now {}", kind.endpoint().plural)).unwrap_or_default();
        let objects = counted(state.objects, "object");
        _ = write!(std::io::stderr(), "{ERASE}Loading the cluster: {objects} in {} s{now}", elapsed.as_secs());
        state.is_shown = true;
    }

    pub fn await_list(&self, kind: Kind) {
        self.0.lock().kind = Some(kind);
    }

    pub fn count(&self, kind: Kind) {
        let mut state = self.0.lock();
        (state.objects, state.kind) = (state.objects + 1, Some(kind));
    }

    /// On a line of its own.
    pub fn note(&self, text: &str) {
        let mut state = self.0.lock();
        state.erase();
        tell("note", text);
    }
}
