//! Why a node refuses a pod, and the rules that a stall can be due to.

use crate::cluster::Text;

/// Why a node refuses a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NotSelected,
    Cordoned,
    Tainted(Text),
    OutOfVolumeReach(Text),
    OutOfOrdinalVolumeReach,
    ClaimInUse(Text),
    /// For this claim, or for one from a template.
    NoVolume(Option<Text>),
    LacksKey(Text),
    LacksFeature(&'static str),
    LacksDriver(Text),
    /// One of this kind and name, which does not exist.
    AwaitsObject(&'static str, Text),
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

impl Refusal {
    /// The name of kube-scheduler's plugin. For a lack of something that is no resource, its `Capacity` has it.
    pub fn filter(&self) -> &'static str {
        match self {
            Self::NotSelected => "NodeAffinity",
            Self::Cordoned => "NodeUnschedulable",
            Self::Tainted(_) => "TaintToleration",
            Self::OutOfVolumeReach(_) | Self::OutOfOrdinalVolumeReach | Self::NoVolume(_) => "VolumeBinding",
            Self::ClaimInUse(_) | Self::Contested(Contested::Claim(_)) => "VolumeRestrictions",
            Self::LacksKey(_) | Self::Skewed(_) => "PodTopologySpread",
            Self::LacksFeature(_) => "NodeDeclaredFeatures",
            Self::LacksDriver(_) => "NodeVolumeLimits",
            Self::AwaitsObject(..) => "DynamicResources",
            Self::PortTaken(_) | Self::Contested(Contested::Port(_)) => "NodePorts",
            Self::Avoided(_) | Self::Repelled | Self::NoCompanion | Self::Contested(_) => "InterPodAffinity",
            Self::Lacks(_) => "NodeResourcesFit",
        }
    }

    /// Whether it could end once some pods have left the node.
    pub fn is_due_to_pods(&self) -> bool {
        match self {
            Self::ClaimInUse(_) | Self::PortTaken(_) | Self::Avoided(_) | Self::Repelled => true,
            Self::Lacks(_) | Self::Contested(_) | Self::Skewed(_) => true,
            Self::NotSelected | Self::Cordoned | Self::Tainted(_) | Self::LacksKey(_) | Self::NoCompanion => false,
            Self::OutOfVolumeReach(_) | Self::OutOfOrdinalVolumeReach | Self::NoVolume(_) => false,
            Self::LacksFeature(_) | Self::LacksDriver(_) | Self::AwaitsObject(..) => false,
        }
    }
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
    /// Those that a DeviceClass serves.
    Devices,
    Quota,
    /// Volumes that are yet to be bound or attached.
    Storage,
    /// Each pod of a StatefulSet must run where its own volumes are.
    OrdinalVolumes,
    /// An ordered StatefulSet waits for a Pending pod of an earlier template.
    OutdatedPod,
    /// A pod may not start on the node that it gets, or not go once it is deleted.
    Startup,
}
