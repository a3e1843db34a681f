//! What taking nodes away would do. Pods are evicted and placed again one by one, whatever owns them.
//!
//! A rehearsal is played in several runs, with the scheduler's scores and in random orders. Its verdict is `may-stall`
//! where they differ.

pub mod drain;
mod exposure;
pub mod outage;
pub mod stage;
pub mod upgrade;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Rehearsed {
    pub drain: Option<drain::Drain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drains: Option<Vec<drain::Drain>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<upgrade::Upgrade>,
}

impl Rehearsed {
    pub fn fails(&self) -> bool {
        self.drain.iter().chain(self.drains.iter().flatten()).any(drain::Drain::fails)
            || self.upgrade.as_ref().is_some_and(upgrade::Upgrade::fails)
    }
}
