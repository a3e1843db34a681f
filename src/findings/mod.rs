//! Findings and their fixes. Every sentence about a workload that a user reads is made in here.

pub mod budgets;
pub mod edit;
pub mod finding;
mod fixes;
mod harm;
mod judgement;
pub mod landing;
pub mod lint;
pub mod nearest;
pub mod neighbours;
mod requests;
pub mod rules;
pub mod scaling;
pub mod stuck;
pub mod way_out;
pub mod wording;

pub use finding::{Action, Code, Finding, Fix, counted};
pub use judgement::Judgement;
pub use stuck::Stuck;
