//! `check`: what an apply of some manifests would meet.

mod arrival;
pub mod candidate;
pub mod mending;
mod order;
pub mod release;
mod seating;
