//! Where may this pod go?
//!
//! Each of the scheduler's [`filters`] compiles to [`constraints`]. A [`PlacementModel`] holds those for one workload's
//! pods, and [`solve`] answers questions about them without knowing any filter.
//!
//! Where will it go? The [`scheduler`] ranks the nodes that pass by their [`scores`].

pub mod budget;
pub mod constraints;
pub mod filters;
pub mod lone_pod;
mod model;
pub mod pod_admission;
pub mod quota;
pub mod scheduler;
pub mod scores;
pub mod solve;
pub mod supply;
#[cfg(test)]
pub mod testing;
pub mod usable;

pub use model::PlacementModel;
