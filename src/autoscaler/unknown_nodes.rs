//! Nodes of which no example is known, as those of a group at zero. They may cure any stall, or none.

use super::need::Need;
use super::new_node::{Daemon, NewNode};
use super::node_labels::{choices, in_unseen_domains, label_sets, names_a_zone, pool_offering, spanned_keys};
use super::offer::{Offer, Uncertainty};
use crate::cluster::{LARGEST, Labels, Node, NodePool, Origin, Requirement, Text};

/// Apart from the `known` labels, they are taken to be just what the pods want, once the uncertainty is lifted.
pub fn offer(
    need: Need,
    volumes: &[Requirement],
    (why, source): (Uncertainty, &Text),
    known: Labels,
    headroom: usize,
) -> Offer {
    let Need { cluster, nodes, pod, most_pods, .. } = need;
    let asked = choices(pod).concat();
    let keys = asked.iter().chain(volumes).map(|requirement| &requirement.key).chain(spanned_keys(pod));
    let pool = NodePool { labels: known, ..pool_offering(keys) };
    let mut sets = label_sets(nodes, &pool, pod, volumes);
    let Some(first) = sets.first().cloned() else { return Offer::default() };
    let is_open = |key: &Text| {
        !pool.labels.contains(key) && (names_a_zone(key) || spanned_keys(pod).any(|spanned| spanned == key))
    };
    sets.extend(in_unseen_domains(&first, is_open, pod, most_pods));
    let names = pod.shape.requests.entries().map(|(name, _)| name).chain(["cpu", "memory", "pods"].map(Text::from));
    let roomy =
        Node { allocatable: names.map(|name| (name, LARGEST)).collect(), origin: Origin::Imagined, ..Node::default() };
    let daemons = if need.lifts(why) { Daemon::all_for(cluster, nodes, &first, &[], None) } else { Vec::new() };
    let sort =
        |labels| NewNode { node: Node { labels, ..roomy.clone() }, daemons: daemons.clone(), ..NewNode::default() };
    let mut offer = Offer::anywhere(sets.into_iter().map(sort).collect(), headroom);
    offer.withhold(why, source, need.lifted);
    offer
}
