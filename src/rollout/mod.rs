//! What is asked about one workload, its pods as the engine sees them, and the answer.

pub mod argo;
mod devices;
pub mod forecast;
pub mod ownership;
pub mod question;
pub mod refusals;
pub mod revisions;
pub mod simulation;
pub mod storage;
pub mod unmodelled;

pub use forecast::{Forecast, Note, PartialForecast, Phase, Unmodelled, Verdict};
pub use ownership::{Conventions, Owned, PER_POD_LABELS};
pub use question::{Plan, Question};
pub use revisions::{OwnPod, Revisions};
pub use simulation::Simulation;
pub use storage::Wanted;
