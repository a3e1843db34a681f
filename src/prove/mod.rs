//! Proves a verdict over every choice that the scheduler and a controller may make. It knows constraints, and no filter.
//!
//! [`bounds`] counts how many pods fit. Where that settles nothing, [`search`] tries every order of events over
//! [`node_classes`].

pub mod bounds;
mod capacity_bound;
pub mod contenders;
mod counting;
pub mod hazards;
mod levels;
pub mod node_classes;
mod node_signature;
pub mod placed;
pub mod search;
pub mod strategy_search;
#[cfg(test)]
pub mod testing;
pub mod trace;

pub use contenders::Contenders;
pub use node_classes::NodeClasses;
pub use placed::Placed;
pub use strategy_search::{StrategyLimits, Works};
pub use trace::{Trace, TraceGoal};
