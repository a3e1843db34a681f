//! Claims: where their volumes can be mounted, and by how many.

use super::node_affinity::{matching_any, meeting};
use super::scene::Setting;
use crate::cluster::Cluster;
use crate::cluster::labels::{Operator, Requirement, Text};
use crate::cluster::nodes::Nodes;
use crate::cluster::pods::Group;
use crate::cluster::storage::{Access, LOCATION_KEYS, Volume};
use crate::cluster::topology::NodeSet;

/// A claim that is missing or unbound may be settled by the rest of the same apply, so it restricts nothing.
fn bound_volume<'a>(cluster: &'a Cluster, namespace: &str, claim: &str) -> Option<&'a Volume> {
    cluster.volumes.named(&cluster.claims.get(namespace, claim)?.volume_name)
}

/// The nodes that reach the claim's volume. `None` if all do.
pub fn reachable(setting: &Setting, claim: &str) -> Option<NodeSet> {
    let (volume, nodes) = (bound_volume(setting.cluster, setting.namespace, claim)?, setting.nodes);
    if volume.required_nodes.is_none() && volume.location.is_empty() {
        return None;
    }
    let mut reach = volume.required_nodes.as_ref().map_or_else(|| nodes.all().clone(), |it| matching_any(nodes, it));
    for (key, places) in volume.location.iter() {
        reach.intersect_with(&located(nodes, key, places));
    }
    Some(reach)
}

/// The scheduler's VolumeZone rule. A node with no location label at all passes.
fn located(nodes: &Nodes, key: &Text, places: &str) -> NodeSet {
    let carriers = |key: &str| nodes.topology(key).map_or_else(|| nodes.none(), |it| it.carriers().clone());
    let in_place = |key: &str| {
        let values = places.split("__").map(Text::from).collect();
        meeting(nodes, &Requirement { key: key.into(), operator: Operator::In, values })
    };
    let mut passing = nodes.all().clone();
    LOCATION_KEYS.iter().flat_map(|&(a, b)| [a, b]).for_each(|key| passing.difference_with(&carriers(key)));
    passing.union_with(&in_place(key));
    if let Some((current, _)) = LOCATION_KEYS.iter().find(|(_, retired)| key == retired) {
        passing.extend(in_place(current).difference(&carriers(key)));
    }
    passing
}

pub fn is_for_one_pod(cluster: &Cluster, namespace: &str, claim: &str) -> bool {
    cluster.claims.get(namespace, claim).is_some_and(|claim| claim.access_modes == Access::OnePod)
}

/// Other workloads' pods that mount the claim.
pub fn other_users<'a>(setting: &'a Setting, claim: &'a Text) -> impl Iterator<Item = &'a Group> {
    setting
        .others(setting.cluster.pods.in_namespace(setting.namespace))
        .filter(|group| group.shape.claims.contains(claim))
}

/// Whether pods on two nodes cannot mount a claim at once. The scheduler does not ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attachment {
    Anywhere,
    /// ReadWriteOnce, and not yet bound to a volume whose driver we could ask.
    PerhapsOneNode,
    OneNode,
}

pub fn attachment(cluster: &Cluster, namespace: &str, claim: &str) -> Attachment {
    let Some(volume) = bound_volume(cluster, namespace, claim) else {
        let once = cluster.claims.get(namespace, claim).is_some_and(|claim| claim.access_modes == Access::OneNode);
        return if once { Attachment::PerhapsOneNode } else { Attachment::Anywhere };
    };
    let driver = volume.csi_driver.as_ref().and_then(|name| cluster.storage_drivers.named(name));
    let attaches = !volume.never_attached && driver.is_none_or(|driver| driver.attach_required != Some(false));
    if attaches && volume.access == Access::OneNode { Attachment::OneNode } else { Attachment::Anywhere }
}
