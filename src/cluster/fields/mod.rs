//! The parts that records are made of.

pub mod additions;
pub mod argo;
pub mod digest;
pub mod hook;
pub mod image;
pub mod labels;
pub mod manager;
pub mod meta;
pub mod pod_spec;
pub mod presence;
pub mod quantity;
pub mod resources;
pub mod sharing;
pub mod strategy;
pub mod template;
