//! The nodes that a pod could use, whatever runs on them.

use super::filters::{node_affinity, taint_toleration, volume_zone};
use super::pod_admission::AdmittedPod;
use crate::cluster::{NodeSet, Nodes, Volume};

/// By its selector, its affinity and its `nodeName`.
pub fn selected_nodes(nodes: &Nodes, pod: &AdmittedPod) -> NodeSet {
    let mut selected = node_affinity::selected(nodes, pod);
    if !pod.is_scheduled() {
        selected.intersect_with(&nodes.only(&pod.spec.node_name));
    }
    selected
}

/// Those that it selects and whose taints it tolerates.
pub fn usable_nodes(nodes: &Nodes, pod: &AdmittedPod) -> NodeSet {
    let mut usable = selected_nodes(nodes, pod);
    taint_toleration::untolerated(nodes, pod).for_each(|(_, tainted)| usable.difference_with(tainted));
    usable
}

/// The nodes that can mount a volume. `None` if all can.
pub fn mounting_nodes(nodes: &Nodes, volume: &Volume) -> Option<NodeSet> {
    let by_affinity = volume.required_nodes.as_ref().map(|required| node_affinity::matching_any(nodes, required));
    let reaches = [by_affinity, volume_zone::located_at(nodes, &volume.location)];
    reaches.into_iter().flatten().reduce(|mut both, next| {
        both.intersect_with(&next);
        both
    })
}
