//! The default scheduler's filters, one file each, named as in `pkg/scheduler/framework/plugins/`.

pub mod filter;
pub mod inter_pod_affinity;
pub mod node_affinity;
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

use filter::Filter;

/// A node is blamed on the first that excludes it, so what the author chose comes before what is in the way.
pub const FILTERS: [&dyn Filter; 12] = [
    &node_affinity::NodeAffinity,
    &node_name::NodeName,
    &node_unschedulable::NodeUnschedulable,
    &taint_toleration::TaintToleration,
    &volume_binding::VolumeBinding,
    &volume_zone::VolumeZone,
    &volume_restrictions::VolumeRestrictions,
    &node_volume_limits::NodeVolumeLimits,
    &node_ports::NodePorts,
    &pod_topology_spread::PodTopologySpread,
    &inter_pod_affinity::InterPodAffinity,
    &node_resources_fit::NodeResourcesFit,
];
