//! HTTP and TLS around the policy.

mod admin;
mod bodies;
mod events;
mod metrics;
pub mod review;
mod routes;
pub mod server;
pub mod tls;
pub mod wire;
