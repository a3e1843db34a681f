//! Questions about a [`super::PlacementModel`]. These know constraints, and no filter.
//!
//! [`bounds`] counts how many pods fit. [`node_classes`] tells which nodes take one more pod in an exact state of a
//! search. [`explanation`] tells the same of real nodes, and why the others refuse.

pub mod bounds;
mod capacity_bound;
mod contenders;
pub mod explanation;
mod levels;
pub mod node_classes;
mod node_signature;
pub mod placed;

pub use contenders::Contenders;
