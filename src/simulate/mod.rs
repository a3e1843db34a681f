//! What is played, as opposed to proven: the scheduling cycle, one rollout, and a whole cluster.

pub mod cycle;
pub mod drain;
pub mod eviction;
pub mod named_pod;
pub mod obstacles;
pub mod outage;
pub mod pace;
pub mod picking;
mod preemption;
mod queued_pod;
pub mod run;
pub mod run_pod;
pub mod victims;
pub mod volumes;
pub mod world;

pub use cycle::{Cycle, Recourse};
pub use drain::{Hold, Method};
pub use eviction::{Block, BudgetStatus};
pub use named_pod::NamedPod;
pub use picking::{Picker, Picking};
pub use run::{Player, Run};
pub use run_pod::{RunPod, Stage};
pub use world::World;
