//! The commands: the webhook's judgement on manifests and on what already runs, and rehearsals.

pub mod audit;
pub mod check;
pub mod drain;
pub mod mending;
mod piles;
mod report;

pub use report::Report;
