//! What the webhook does with a request: repairs, injection and denials.

mod authorship;
pub mod borrowers;
pub mod grounds;
pub mod injection;
pub mod mutate;
pub mod repair;
mod repair_record;
pub mod scale;
pub mod submission;
pub mod validate;
mod validity;
pub mod waivers;

pub use validity::{Invalid, check_node_labels};
