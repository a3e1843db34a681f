//! A Kubernetes admission webhook that repairs or rejects rollouts that would deadlock.
//!
//! The interface is the `elbowroom` program. Imports point one way: `cluster` ← `placement` ← `workloads` ← `policy` ←
//! `source` ← `webhook` ← `cli`. The first four are synchronous and know no client, clock or socket.

mod cli;
mod cluster;
mod flags;
#[doc(hidden)]
pub mod internals;
mod placement;
mod policy;
mod source;
mod webhook;
mod workloads;

/// Runs the `elbowroom` program with these arguments, of which the first is its name.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> std::process::ExitCode {
    cli::run(arguments)
}
