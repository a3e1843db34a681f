//! The commands: the webhook's judgement on manifests and on what already runs, rehearsals, and sizing.

pub mod audit;
pub mod check;
pub mod landing;
pub mod place;
pub mod rehearse;
pub mod report;
pub mod size;
pub mod subject;
pub mod why;
