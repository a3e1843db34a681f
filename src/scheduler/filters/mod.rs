//! The default scheduler's filters, one file each, named as in `pkg/scheduler/framework/plugins/`.

mod dynamic_resources;
pub mod filter;
pub mod inter_pod_affinity;
pub mod node_affinity;
pub mod node_declared_features;
mod node_name;
mod node_ports;
mod node_resources_fit;
pub mod node_unschedulable;
mod node_volume_limits;
pub mod pod_topology_spread;
pub mod taint_toleration;
mod volume_binding;
pub mod volume_restrictions;
pub mod volume_zone;

use filter::{Constrain, Exclude};

/// A node is blamed on the first that excludes it, so what the author chose comes before what is in the way.
pub const EXCLUDING: [Exclude; 13] = [
    node_affinity::exclude,
    node_name::exclude,
    node_unschedulable::exclude,
    taint_toleration::exclude,
    node_declared_features::exclude,
    dynamic_resources::exclude,
    volume_binding::exclude,
    volume_zone::exclude,
    volume_restrictions::exclude,
    node_volume_limits::exclude,
    node_ports::exclude,
    pod_topology_spread::exclude,
    inter_pod_affinity::exclude,
];

/// Among constraints of one kind, a node is likewise blamed on the first.
pub const CONSTRAINING: [Constrain; 8] = [
    volume_restrictions::constrain,
    node_volume_limits::constrain,
    volume_binding::constrain,
    dynamic_resources::constrain,
    node_ports::constrain,
    pod_topology_spread::constrain,
    inter_pod_affinity::constrain,
    node_resources_fit::constrain,
];
