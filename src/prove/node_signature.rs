//! Everything by which the constraints can tell two nodes apart, and nothing else.

use crate::cluster::{NodeId, NodeSet, Topology};
use crate::scheduler::constraints::{OwnPods, PodTypeSet};
use crate::scheduler::work::cost;
use crate::scheduler::{Capacity, Constraint, PlacementModel, SpreadDomains};

/// Room counts in the units that pods take it in, and only up to what they could ever use.
struct Room<'s, 'a> {
    capacity: &'s Capacity<'a>,
    unit: i64,
    most_used: i64,
    /// A stock is slow to count, so only on these nodes is it counted. The others have all that could be used.
    scarce: Option<NodeSet>,
}

impl<'s, 'a> Room<'s, 'a> {
    fn new(capacity: &'s Capacity<'a>, most_on_a_node: i64, nodes: &NodeSet) -> Self {
        let most_used = capacity.demands().iter().max().map_or(0, |largest| largest.saturating_mul(most_on_a_node));
        let scarce = (!capacity.is_requested()).then(|| capacity.reporting_less_than(most_used, nodes));
        Self { capacity, unit: capacity.demands().iter().copied().fold(0, gcd), most_used, scarce }
    }

    fn units_on(&self, node: NodeId, own: &OwnPods) -> i64 {
        let is_ample = self.scarce.as_ref().is_some_and(|scarce| !scarce.contains(node as usize));
        let free = if is_ample { self.most_used } else { self.capacity.free(own, node, PodTypeSet::NONE) };
        free.clamp(0, self.most_used) / self.unit
    }
}

pub struct NodeSignature<'s, 'a> {
    model: &'s PlacementModel<'a>,
    sets: Vec<&'s NodeSet>,
    wide: Vec<&'s Topology>,
    spreads: Vec<&'s SpreadDomains<'a>>,
    rooms: Vec<Room<'s, 'a>>,
    /// With pods of one size, only the scarcest resource matters.
    pods_are_one_size: bool,
}

impl<'s, 'a> NodeSignature<'s, 'a> {
    /// It can describe only the `relevant` nodes.
    pub fn new(
        model: &'s PlacementModel<'a>,
        placeable: PodTypeSet,
        most_pods: u64,
        marks: &'s [NodeSet],
        relevant: &NodeSet,
    ) -> Self {
        let mut sets = Vec::from_iter(marks);
        let mut topologies = Vec::new();
        let mut spreads = Vec::new();
        let mut capacities: Vec<&Capacity> = Vec::new();
        for constraints in placeable.iter().map(|pod| model.constraints(pod)) {
            sets.push(&constraints.exclusions.open);
            for constraint in constraints.iter() {
                match constraint {
                    Constraint::Conflict(conflict) => topologies.extend(conflict.topology()),
                    Constraint::Capacity(capacity)
                        if capacities.iter().any(|known| known.resource == capacity.resource) => {}
                    Constraint::Capacity(capacity) => capacities.push(capacity),
                    Constraint::Affinity(affinity) => {
                        sets.extend(affinity.terms.iter().map(|anchors| &anchors.nodes));
                        topologies.extend(affinity.terms.iter().map(|anchors| anchors.topology));
                    }
                    Constraint::Skew(skew) => spreads.push(&*skew.domains),
                }
            }
        }
        sets.extend(spreads.iter().map(|spread| &spread.eligible));
        topologies.extend(spreads.iter().map(|spread| spread.topology));
        topologies.sort_by_key(|topology| &topology.key);
        topologies.dedup_by_key(|topology| &topology.key);
        sets.extend(topologies.iter().map(|topology| topology.carriers()));
        topologies.retain(|topology| !topology.is_per_node());

        let most_on_a_node = most_on_a_node(model, placeable, most_pods) as i64;
        let room = |capacity| Room::new(capacity, most_on_a_node, relevant);
        let is_one_size = |capacity: &&Capacity| capacity.demands().iter().all(|&demand| demand == capacity.need);
        let pods_are_one_size = capacities.iter().all(is_one_size);
        Self {
            model,
            sets,
            wide: topologies,
            spreads,
            rooms: capacities.into_iter().map(room).collect(),
            pods_are_one_size,
        }
    }

    /// The steps that describing one node takes.
    pub fn cost(&self) -> usize {
        cost::NODE_SIGNATURE + self.sets.len() + self.wide.len() + self.spreads.len() + 2 * self.rooms.len()
    }

    pub fn describe(&self, node: NodeId, signature: &mut Vec<i64>) {
        signature.clear();
        let membership =
            |sets: &[&NodeSet]| sets.iter().fold(0, |bits, set| bits << 1 | i64::from(set.contains(node as usize)));
        signature.extend(self.sets.chunks(62).map(membership));
        signature.extend(self.wide.iter().map(|topology| topology.domain_of(node).map_or(-1, i64::from)));
        signature.extend(self.spreads.iter().map(|spread| spread.others_around(node) as i64));
        let units = self.rooms.iter().map(|room| room.units_on(node, &self.model.own));
        if self.pods_are_one_size { signature.extend(units.min()) } else { signature.extend(units) }
    }
}

fn most_on_a_node(model: &PlacementModel, placeable: PodTypeSet, most_pods: u64) -> u64 {
    if !placeable.iter().all(|pod| model.constraints(pod).keep_it_alone_on_its_node(pod)) {
        return most_pods;
    }
    let residents = model.own.residents.iter().map(|pod| model.own.residents_on(pod.node).count()).max();
    most_pods.min((residents.unwrap_or(0) + placeable.iter().count()) as u64)
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
