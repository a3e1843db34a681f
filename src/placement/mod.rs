//! Where may this pod go? Each scheduler rule has a file.
//!
//! A [`scene::Scene`] fixes what does not change during a rollout: the nodes and other workloads' pods. Two kinds of
//! question are then asked of it. [`counting`] bounds how many pods fit, and [`board`] lists the nodes that take one
//! more pod in an exact state.

pub mod admission;
pub mod board;
pub mod budget;
pub mod counting;
mod host_ports;
pub mod node_affinity;
pub mod pod_affinity;
pub mod quota;
pub mod refusals;
pub mod rules;
pub mod scene;
pub mod spread;
pub mod taints;
mod tally;
mod traits;
pub mod volumes;
