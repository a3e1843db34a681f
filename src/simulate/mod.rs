//! What is played, as opposed to proven: the scheduling cycle, one rollout, and a whole cluster.

pub mod cycle;
pub mod drain;
pub mod eviction;
pub mod named_pod;
pub mod picking;
pub mod run;
pub mod volumes;
pub mod world;

pub use cycle::{Cycle, Recourse};
pub use drain::{Hold, Method};
pub use eviction::{Block, BudgetStatus};
pub use named_pod::NamedPod;
pub use picking::{Picker, Picking};
pub use run::{Player, Run, RunPod};
pub use world::{PodsByNode, World};
