//! A Kubernetes admission webhook that repairs or rejects rollouts that would deadlock.
//!
//! The interface is the `elbowroom` program. `docs/architecture.md` lists the modules in the order in which they may
//! import each other.

mod admission;
mod assessment;
mod autoscaler;
mod cli;
mod cluster;
mod commands;
mod files;
mod findings;
mod flags;
#[doc(hidden)]
pub mod internals;
mod kinds;
mod live;
mod prove;
mod rollout;
mod scheduler;
mod settings;
mod simulate;
mod webhook;

/// Runs the `elbowroom` program with these arguments, of which the first is its name.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> std::process::ExitCode {
    cli::run(arguments)
}
