//! HTTP and TLS around the policy.

mod admin;
mod bodies;
mod calls;
mod election;
mod events;
mod keeping;
mod metrics;
pub mod review;
mod routes;
pub mod server;
mod state;
pub mod tls;
mod watching;
pub mod wire;
