//! The default scheduler's filters, one file each, named as in `pkg/scheduler/framework/plugins/`.

pub mod inter_pod_affinity;
pub mod node_affinity;
pub mod node_name;
mod node_ports;
mod node_resources_fit;
pub mod node_unschedulable;
mod node_volume_limits;
pub mod pod_topology_spread;
pub mod taint_toleration;
mod volume_binding;
pub mod volume_restrictions;
pub mod volume_zone;

use super::constraints::{Constraint, Constraints, Exclusions, FilterContext, Matched, OwnPods};
use super::pod_admission::AdmittedPod;
use crate::cluster::labels::Text;
use crate::cluster::pod_shape::PodShape;
use crate::cluster::topology::NodeSet;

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

pub trait Filter {
    /// Rules out the nodes that refuse the pod wherever the workload's other pods stand.
    fn exclude(&self, _: &FilterContext, _: &AdmittedPod, _: &mut Exclusions) {}

    /// Adds how the workload's other pods bear on it.
    fn constrain<'a>(&self, _: &FilterContext<'a>, _: &Incoming<'_, 'a>, _: &mut Vec<Constraint<'a>>) {}
}

/// The pod to be placed, among the workload's others.
pub struct Incoming<'s, 'a> {
    pub pod: &'s AdmittedPod<'a>,
    pub own: &'s OwnPods<'a>,
    /// The nodes that no filter excludes.
    pub open: &'s NodeSet,
    /// The constraints of an earlier revision of its template. What other workloads' pods decide can be reused.
    pub like: Option<&'s Constraints<'a>>,
}

impl Incoming<'_, '_> {
    fn matching(&self, matches: impl Fn(&PodShape) -> bool) -> Matched {
        Matched { types: self.own.types_where(&matches), itself: matches(&self.pod.shape) }
    }
}

/// Why a node refuses a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NotSelected,
    Cordoned,
    Tainted(Text),
    OutOfVolumeReach(Text),
    OutOfOrdinalVolumeReach,
    ClaimInUse(Text),
    /// For this claim, or for an ephemeral one.
    NoVolume(Option<Text>),
    LacksKey(Text),
    PortTaken(u16),
    /// By the pod's own anti-affinity on this key.
    Avoided(Text),
    Repelled,
    NoCompanion,
    Lacks(Text),
    /// By one of the workload's own pods.
    Contested(Contested),
    Skewed(Text),
}

/// What the workload's own pods cannot share.
#[derive(Clone, Debug, PartialEq)]
pub enum Contested {
    /// Anti-affinity on this key, in the pod's own spec.
    Key(Text),
    /// Anti-affinity on this key, in the other pods' spec only.
    TheirKey(Text),
    Port(u16),
    Claim(Text),
}

impl Contested {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Key(_) | Self::TheirKey(_) => Rule::AntiAffinity,
            Self::Port(_) => Rule::HostPort,
            Self::Claim(_) => Rule::Volume,
        }
    }
}

/// What a stall can be due to. Each can be assumed away, to find out whether it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    AntiAffinity,
    HostPort,
    Volume,
    Spread,
    Affinity,
    Resources,
    Quota,
    /// Volumes that are yet to be bound or attached.
    Storage,
    /// Each pod of a StatefulSet must run where its own volumes are.
    OrdinalVolumes,
    /// An ordered StatefulSet waits for a Pending pod of an earlier template.
    OutdatedPod,
}
