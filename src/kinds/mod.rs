//! What would the controller do? Each kind of workload has a folder, and is known elsewhere only as a [`Controller`].

mod argo_rollout;
pub mod controller;
mod daemon_set;
mod deployment;
mod job;
mod stateful_set;

use controller::Controller;
pub use deployment::ranks::Spread;

use crate::cluster::{Workload, WorkloadKind};

pub fn controller_of(workload: &Workload) -> &'static dyn Controller {
    match workload.id.kind {
        WorkloadKind::Deployment => &deployment::Deployment,
        WorkloadKind::StatefulSet => &stateful_set::StatefulSet,
        WorkloadKind::DaemonSet => &daemon_set::DaemonSet,
        WorkloadKind::Rollout => &argo_rollout::Rollout,
        WorkloadKind::Job | WorkloadKind::CronJob => &job::Job,
    }
}
