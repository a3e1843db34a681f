//! What is played, as opposed to proven: the scheduling cycle, one rollout, and a whole cluster.

pub mod drain;
pub mod eviction;
pub mod picking;
pub mod run;
mod scheduling;
pub mod world;
