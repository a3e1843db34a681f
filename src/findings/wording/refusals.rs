//! Why nodes refuse a pod.

use crate::cluster::Topology;
use crate::scheduler::{Contested, Refusal};

/// What follows the subject, for this many nodes.
pub fn describe(refusal: &Refusal, count: usize) -> String {
    let [is, has, lacks] = if count == 1 { ["is", "has", "lacks"] } else { ["are", "have", "lack"] };
    match refusal {
        Refusal::NotSelected => format!("{is} outside its node selector or affinity"),
        Refusal::Cordoned => format!("{is} cordoned"),
        Refusal::Tainted(key) => format!("{is} tainted {key}"),
        Refusal::OutOfVolumeReach(claim) => format!("cannot reach the volume of claim {claim}"),
        Refusal::OutOfOrdinalVolumeReach => "cannot reach the volumes of this ordinal".into(),
        Refusal::ClaimInUse(claim) => format!("cannot mount claim {claim}, which another pod holds"),
        Refusal::NoVolume(Some(claim)) => format!("can get no volume for claim {claim}"),
        Refusal::NoVolume(None) => "can get no new volume for it".into(),
        Refusal::LacksKey(key) => format!("{lacks} the label {key}"),
        Refusal::LacksFeature(feature) => format!("{lacks} the declared feature {feature}"),
        Refusal::LacksDriver(driver) => format!("{lacks} the CSI driver {driver}"),
        Refusal::AwaitsObject(kind, name) => format!("cannot take it until {kind} {name} exists"),
        Refusal::PortTaken(port) => format!("{has} host port {port} taken"),
        Refusal::Avoided(key) => format!("{is} near other pods that its anti-affinity on {key} avoids"),
        Refusal::Repelled => format!("{is} closed by another pod's anti-affinity"),
        Refusal::NoCompanion => format!("{lacks} the pod that its affinity requires"),
        Refusal::Contested(Contested::Key(key) | Contested::TheirKey(key)) => {
            format!("{is} taken by its own pods (podAntiAffinity on {key})")
        }
        Refusal::Contested(Contested::Port(port)) => format!("{has} host port {port} taken by its own pods"),
        Refusal::Contested(Contested::Claim(claim)) => {
            format!("cannot mount claim {claim}, which one of its pods holds")
        }
        Refusal::Skewed(key) => format!("would break its spread over {key}"),
        Refusal::Lacks(resource) if resource == "pods" => format!("{is} full of pods"),
        Refusal::Lacks(resource) => format!("{lacks} {resource}"),
    }
}

pub fn domain_noun(topology: &Topology) -> &'static str {
    let last_word = topology.key.rsplit('/').next().unwrap_or_default();
    ["zone", "region", "rack"].into_iter().find(|word| last_word == *word).unwrap_or(match last_word {
        "hostname" => "node",
        _ => "domain",
    })
}
