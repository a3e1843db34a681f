//! A Kubernetes admission webhook that repairs or rejects rollouts that would deadlock.
//!
//! The interface is the `elbowroom` program. Imports point one way: `cluster` ← `placement` ← `rollout` ← `policy` ←
//! `source` ← `webhook` ← `cli`. The first four are synchronous and know no client, clock or socket.

mod cli;
mod cluster;
#[doc(hidden)]
pub mod internals;
mod placement;
mod policy;
mod rollout;
mod source;
mod webhook;

/// Runs the `elbowroom` program with these arguments, of which the first is its name.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> std::process::ExitCode {
    cli::run(arguments)
}
