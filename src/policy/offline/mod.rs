//! The commands: the webhook's judgement on manifests and on what already runs, and rehearsals.

pub mod audit;
pub mod check;
pub mod landing;
pub mod mending;
mod piles;
pub mod place;
pub mod rehearsal;
pub mod release;
mod report;
pub mod trouble;

pub use report::Report;
