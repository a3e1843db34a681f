//! Why a claim gets no volume, or not one that its pods can use.

use crate::cluster::fields::quantity::display;
use crate::findings::counted;
use crate::rollout::storage::may_have_unseen_volumes;
use crate::rollout::{Simulation, Wanted};
use crate::scheduler::supply::Source;
use crate::scheduler::{ClaimShortage, Supply};

pub fn shortage(simulation: &Simulation, wanted: &Wanted, supply: &Supply) -> String {
    let claim = match wanted {
        Wanted::Claim(name) => format!("claim {name}"),
        Wanted::ForEachOrdinal(name) => format!("claim template {name}"),
        Wanted::Ephemeral => "its ephemeral volume".into(),
    };
    let volumes: u32 = supply.pools.iter().filter_map(|pool| pool.volumes).sum();
    let nodes = counted(supply.reach().count_ones(..), "node");
    let free = match volumes {
        0 if may_have_unseen_volumes(simulation, supply) => {
            "no free volume is known (PersistentVolumes were not listed)".into()
        }
        0 => "no free volume suits it".into(),
        _ => format!("it has {} to choose from, on {nodes}", counted(volumes, "free volume")),
    };
    let when = match supply.waits_for_a_pod {
        _ if supply.pools.len() < 2 => "",
        true => ", and a volume holds its pods to where it lies",
        false => ", and a volume is picked before any node is (volumeBindingMode: Immediate)",
    };
    match &supply.source {
        Source::NoClaim => format!("{claim} does not exist"),
        Source::NoDefaultClass => format!("{claim} names no StorageClass, none is the default, and {free}{when}"),
        Source::NoSuchClass(class) => {
            format!("{claim} names StorageClass {class}, which does not exist, and {free}{when}")
        }
        Source::ByHand(class) if class.is_empty() => {
            format!("{claim} asks for a volume without a StorageClass, and {free}{when}")
        }
        Source::ByHand(class) => format!("{claim} uses StorageClass {class}, which makes no volumes, and {free}{when}"),
        Source::Provisioned(class) => {
            format!("{claim} uses StorageClass {class}, whose volumes {nodes} can mount{when}")
        }
        Source::WhereThereIsRoom(class, bytes) => format!(
            "{claim} asks for {} of StorageClass {class}, which has that much free storage on {nodes} (CSIStorageCapacity)",
            display("storage", *bytes)
        ),
    }
}

/// `classes` are those that make volumes on demand.
pub fn way_out(wanted: &Wanted, supply: &Supply, classes: Option<&str>) -> Option<String> {
    let name_one = classes.map(|classes| format!("set storageClassName to {classes}"));
    let or = |other: String| Some(name_one.iter().cloned().chain([other]).collect::<Vec<_>>().join(", or "));
    match (&supply.source, wanted) {
        (Source::NoClaim, Wanted::Claim(name)) => Some(format!("create the claim {name}")),
        (Source::NoDefaultClass, _) => or("make a StorageClass the default".into()),
        (Source::NoSuchClass(class), _) => or(format!("create StorageClass {class}")),
        (Source::ByHand(_), _) => or("add PersistentVolumes that suit it".into()),
        (Source::Provisioned(_), _) if !supply.waits_for_a_pod && supply.pools.len() > 1 => {
            Some("use a StorageClass with volumeBindingMode: WaitForFirstConsumer".into())
        }
        (Source::Provisioned(class), _) => {
            Some(format!("use a StorageClass whose volumes reach more nodes than those of {class}"))
        }
        (Source::WhereThereIsRoom(class, _), _) => {
            Some(format!("add capacity to StorageClass {class}, or ask for less"))
        }
        (Source::NoClaim, _) => None,
    }
}

pub fn over_quota(ClaimShortage { quota, resource, hard, needed }: &ClaimShortage) -> String {
    let [hard, needed] = [hard, needed].map(|&amount| display(counted_in(resource), amount));
    format!("its new claims take {resource} to {needed}, and ResourceQuota {quota} allows {hard}")
}

pub fn raise_quota(ClaimShortage { quota, resource, needed, .. }: &ClaimShortage) -> String {
    format!("raise {resource} in ResourceQuota {quota} to {}", display(counted_in(resource), *needed))
}

/// Without the class's name, whose words could pass for a unit.
fn counted_in(resource: &str) -> &str {
    resource.rsplit('/').next().unwrap_or(resource)
}
