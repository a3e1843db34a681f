//! Where a driver has room for a new volume: `hasEnoughCapacity` in the scheduler's `volumebinding/binder.go`.

use super::constraints::FilterContext;
use super::filters::node_affinity::meeting;
use super::work::cost;
use crate::cluster::records::storage_capacity::StorageCapacity;
use crate::cluster::{Claim, Cluster, Kind, NodeId, NodeSet, Nodes, Origin, Text, ids};

/// The claim's class, if the scheduler asks its driver for room.
pub fn tracked_class<'c>(cluster: &'c Cluster, claim: &'c Claim) -> Option<&'c Text> {
    let (name, class) = cluster.storage_class(claim.class.as_ref())?;
    let driver = cluster.storage_drivers.named(class.provisioner.as_ref()?)?;
    (driver.storage_capacity && class.waits_for_a_pod && claim.bytes > 0 && claim.volume_name.is_empty())
        .then_some(name)
}

/// The places that the class's driver has published, each with its nodes.
pub fn places<'c>(
    context: &'c FilterContext,
    class: &'c Text,
) -> impl Iterator<Item = (&'c StorageCapacity, Vec<NodeId>)> {
    let published = context.cluster.storage_capacities.values().take_while(|_| context.can_afford(cost::POD_GROUP));
    published.filter(move |it| it.storage_class_name == *class).map(|it| (it, nodes_of(context, it)))
}

fn nodes_of(context: &FilterContext, capacity: &StorageCapacity) -> Vec<NodeId> {
    let (nodes, Some(selector)) = (context.nodes, &capacity.node_topology) else { return Vec::new() };
    // Most name one node or one zone, and there may be thousands.
    if let Some((key, value)) = selector.sole_pair() {
        return nodes.topology(key).and_then(|it| it.with_value(value)).map_or(Vec::new(), |it| it.members().to_vec());
    }
    let mut matching = nodes.all().clone();
    for requirement in selector.requirements().iter().take_while(|_| context.can_afford(cost::volume(nodes.count()))) {
        matching.intersect_with(&meeting(nodes, requirement));
    }
    ids(&matching).collect()
}

/// The nodes that are only played, and whose drivers are taken to publish room.
pub fn yet_to_publish(nodes: &Nodes, published: &NodeSet) -> NodeSet {
    let is_published = |name: &Text| nodes.id_of(name).is_none_or(|model| published.contains(model as usize));
    let played = nodes.iter().filter(|&(id, node)| match &node.origin {
        _ if published.contains(id as usize) => false,
        Origin::Cluster => false,
        Origin::CopyOf(model) => is_published(model),
        Origin::Imagined => true,
    });
    played.map(|(id, _)| id as usize).collect()
}

/// The nodes on which the claim can get a volume now. Each claim is checked by itself. `None` if that is not asked.
/// The workload's own pods give the room of their ephemeral volumes back.
pub fn nodes_with_room(context: &FilterContext, claim: &Claim) -> Option<NodeSet> {
    let class = tracked_class(context.cluster, claim)?;
    if !context.cluster.gaps.has_all(Kind::StorageCapacity) {
        return None;
    }
    let giving_back = context.own_groups().filter(|group| !group.made_from.spec().volumes.ephemeral.is_empty());
    let own: NodeSet = giving_back.flat_map(|group| group.active_nodes()).map(|node| node as usize).collect();
    let (mut with_room, mut published) = (context.nodes.none(), context.nodes.none());
    for (capacity, nodes) in places(context, class) {
        let nodes = nodes.iter().map(|&node| node as usize);
        if capacity.largest() >= claim.bytes || nodes.clone().any(|node| own.contains(node)) {
            with_room.extend(nodes.clone());
        }
        published.extend(nodes);
    }
    Some(&with_room | &yet_to_publish(context.nodes, &published))
}
