//! What would the controller do? Each kind of workload has a folder, and is known elsewhere only as a [`Controller`].
//!
//! A [`Simulator`] puts a [`Question`] to one, and gives a [`Forecast`].

mod daemon_set;
mod deployment;
mod job;
mod rollout;
mod stateful_set;

mod controller;
mod forecast;
pub mod growth;
mod hazards;
pub mod landing;
mod ownership;
mod question;
mod revisions;
mod rivals;
mod search;
pub mod seating;
mod simulation;
mod simulator;
pub mod storage;
pub mod strategy_search;
pub mod trace;
mod unmodelled;

pub use controller::{Controller, InvalidStrategy, SurgeWait};
pub use forecast::{Forecast, Note, Phase, Unmodelled, Verdict};
pub use question::{Plan, Question};
pub use simulation::Simulation;
pub use simulator::Simulator;
pub use unmodelled::{fargate_nodes, in_pod as unmodelled_in_pod};

use crate::cluster::workload::{Workload, WorkloadKind};

pub fn controller_of(workload: &Workload) -> &'static dyn Controller {
    match workload.id.kind {
        WorkloadKind::Deployment => &deployment::Deployment,
        WorkloadKind::StatefulSet => &stateful_set::StatefulSet,
        WorkloadKind::DaemonSet => &daemon_set::DaemonSet,
        WorkloadKind::Rollout => &rollout::Rollout,
        WorkloadKind::Job | WorkloadKind::CronJob => &job::Job,
    }
}
