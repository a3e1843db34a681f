//! The commands: the webhook's judgement on manifests and on what already runs, and rehearsals.

pub mod audit;
pub mod check;
pub mod landing;
pub mod place;
pub mod rehearse;
pub mod report;
pub mod subject;
pub mod why;
