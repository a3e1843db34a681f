//! Cluster Autoscaler, which copies the nodes that a group has.

use std::collections::BTreeMap;

use super::group_names::{labels_by_name, members};
use super::need::Need;
use super::new_node::{NewNode, has_room};
use super::node_labels::{is_selected, names_a_zone, spanned_keys};
use super::offer::{Misfit, Offer, Uncertainty};
use super::unknown_nodes;
use crate::cluster::{HOST_KEY, Node, NodeGroup, NodeSet, PodShape, Requirement, ZONE_KEY, ids};
use crate::scheduler::filters::taint_toleration::{is_passing, tolerates};
use crate::scheduler::usable::selected_nodes;

/// The default of `--expendable-pods-priority-cutoff`.
const EXPENDABLE_BELOW: i32 = -10;

pub fn is_expendable(pod: &PodShape) -> bool {
    pod.priority < EXPENDABLE_BELOW
}

/// A status that `is_silent` tells nothing of how far the group may still grow.
pub fn offer(need: Need, volumes: &[Requirement], group: &NodeGroup, is_silent: bool) -> Offer {
    let (name, mut members) = (&group.name, members(need.nodes, group));
    members.difference_with(need.nodes.imagined());
    let left = (i64::from(group.headroom) - need.launched_by(name, "nodes")).max(0) as usize;
    let headroom = if is_silent { usize::MAX } else { left };
    let mut offer = if members.is_clear() {
        let why = if group.size == 0 { Uncertainty::GroupAtZero } else { Uncertainty::NodesNotFound };
        unknown_nodes::offer(need, volumes, (why, name), labels_by_name(name), headroom)
    } else if depends_on_the_zone(need, volumes, &members) {
        let mut offer = Offer::anywhere(copies(need, &members), headroom);
        offer.withhold(Uncertainty::SeveralZones, name, need.lifted);
        offer
    } else {
        Offer::of(copies(need, &members), headroom)
    };
    if is_expendable(&need.pod.shape) && offer.holds_promise() {
        return Offer::refused(Misfit::Expendable);
    }
    let hindrance =
        if is_silent { Some(Uncertainty::SilentStatus) } else { group.hindrance.map(Uncertainty::Hindered) };
    if let Some(why) = hindrance {
        offer.withhold(why, name, need.lifted);
    }
    offer
}

/// The autoscaler only raises a group's size. If that spans zones, the cloud picks the zone of each new node.
fn depends_on_the_zone(Need { nodes, pod, .. }: Need, volumes: &[Requirement], members: &NodeSet) -> bool {
    let Some(zones) = nodes.topology(ZONE_KEY) else { return false };
    let all = zones.domains_meeting(members);
    let mut keys = spanned_keys(pod).chain(volumes.iter().map(|place| &place.key));
    all > 1
        && (keys.any(|key| names_a_zone(key)) || zones.domains_meeting(&(&selected_nodes(nodes, pod) & members)) < all)
}

/// In each topology domain, a copy of the largest of `members` that the pod could use.
pub fn copies(Need { cluster, nodes, pod, .. }: Need, members: &NodeSet) -> Vec<NewNode> {
    let keys: Vec<_> = spanned_keys(pod).filter(|key| *key != HOST_KEY).collect();
    let size = |node: &Node| (node.allocatable.amount("cpu"), node.allocatable.amount("memory"));
    let mut largest = BTreeMap::new();
    for (id, node) in ids(&(&selected_nodes(nodes, pod) & members)).filter_map(|id| Some((id, nodes.get(id)?))) {
        let place: Vec<_> = keys.iter().map(|key| node.labels.get(key)).chain([node.labels.get(ZONE_KEY)]).collect();
        let rank = (size(node), nodes.name(id));
        if node.taints.iter().all(|taint| is_passing(cluster, taint) || tolerates(pod, taint))
            && has_room(cluster, &node.allocatable, &[], pod)
            && largest.get(&place).is_none_or(|(held, _)| *held < rank)
        {
            largest.insert(place, (rank, id));
        }
    }
    let copy = |((_, name), id)| {
        let mut copy = NewNode::like(cluster, nodes, id)?;
        let Node { labels, allocatable, .. } = &mut copy.node;
        *labels = labels.entries().filter(|(key, value)| key != HOST_KEY && value != name).collect();
        (is_selected(pod, labels) && has_room(cluster, allocatable, &copy.daemons, pod)).then_some(copy)
    };
    largest.into_values().filter_map(copy).collect()
}
