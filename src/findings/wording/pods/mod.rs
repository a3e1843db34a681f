//! What is said of single pods.

pub mod ailing;
pub mod pending;
pub mod state;
