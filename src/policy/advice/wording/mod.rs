//! From facts to sentences.

pub mod landing;
pub mod notes;
pub mod notices;
pub mod refusals;
pub mod running;
pub mod stall;
pub mod strategy;
pub mod wishes;

mod explainer;
