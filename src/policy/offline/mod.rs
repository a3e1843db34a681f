//! The commands: the webhook's judgement on manifests and on what already runs, and rehearsals.

pub mod audit;
pub mod check;
pub mod drain;
pub mod landing;
pub mod mending;
mod piles;
pub mod place;
mod report;

pub use report::Report;
