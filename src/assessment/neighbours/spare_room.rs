//! Which neighbours could lack the room for their next rollout. Counting rules out nearly all, a class at a time.

use smallvec::SmallVec;

use crate::cluster::index::room_needs::{RoomClass, RoomNeed};
use crate::cluster::{Cluster, NodeId, Nodes, PodShape, Resource, Staying, ids};
use crate::scheduler::LonePod;
use crate::scheduler::usable::usable_nodes;

/// So many pods that have yet to come, and may land anywhere.
#[derive(Clone, Copy)]
pub struct Coming<'a> {
    pub shape: &'a PodShape,
    pub pods: u64,
}

/// Whether each workload of the class surely has the room that it needs on these nodes.
pub fn is_ample(cluster: &Cluster, nodes: &Nodes, class: &RoomClass, coming: Option<Coming>) -> bool {
    let Some(need) = &class.need else { return false };
    let mut groups = class.workloads.iter().flat_map(|(namespace, id)| cluster.pods.of_workload(namespace, id));
    let Some(sample) = groups.next() else { return true };
    let mut usable = usable_nodes(nodes, &LonePod::of(sample).admitted(cluster));
    usable.difference_with(nodes.cordoned());
    usable.difference_with(nodes.dead());

    let requested = need.requests.iter().filter(|(_, amount)| **amount > 0).map(|(name, &amount)| (&**name, amount));
    let requests: SmallVec<[_; 4]> = requested.chain([("pods", 1)]).map(|it| (Resource::named(it.0), it.1)).collect();
    let most_on_a_node = if need.are_apart { 1 } else { need.pods };
    let seats_on = |node: NodeId| {
        let seats = requests.iter().map(|(resource, each)| nodes.free(node, resource, Staying::All).max(0) / each);
        seats.fold(most_on_a_node, |fewest, seats| fewest.min(seats as u64))
    };
    let lost = coming.map_or(0, |it| it.pods.saturating_mul(seats_taken(it.shape, &requests).min(most_on_a_node)));
    let has_enough = |hosts: &mut dyn Iterator<Item = NodeId>| {
        let mut sums = hosts.scan(0, |sum, node| Some(*sum + seats_on(node)).inspect(|&more| *sum = more));
        sums.any(|seats| seats >= need.pods.saturating_add(lost))
    };
    let RoomNeed { keys, .. } = need;
    let domains = keys.iter().filter_map(|key| nodes.topology(key)).flat_map(|topology| topology.domains());
    has_enough(&mut ids(&usable))
        && domains.filter(|(_, domain)| domain.meets(&usable)).all(|(_, domain)| {
            has_enough(&mut domain.members().iter().copied().filter(|&node| usable.contains(node as usize)))
        })
}

/// How many pods with these requests one pod of this shape can displace.
fn seats_taken(shape: &PodShape, requests: &[(Resource, i64)]) -> u64 {
    if !shape.repels.is_empty() {
        return u64::MAX;
    }
    requests.iter().map(|(resource, each)| (resource.taken_by(shape) as u64).div_ceil(*each as u64)).max().unwrap_or(1)
}
