//! Everything by which the rules can tell two nodes apart, and nothing else.

use super::rules::Scope;
use super::scene::{KindId, KindSet, Scene};
use super::spread::Spread;
use crate::cluster::topology::{NodeId, NodeSet, Topology};

pub struct Traits<'s, 'a> {
    scene: &'s Scene<'a>,
    sets: Vec<&'s NodeSet>,
    wide: Vec<&'s Topology>,
    spreads: Vec<&'s Spread<'a>>,
    /// For each resource, the greatest common divisor and the largest of the kinds' demands.
    grain: Vec<(i64, i64)>,
    same_size: bool,
    most_on_a_node: i64,
}

impl<'s, 'a> Traits<'s, 'a> {
    pub fn new(scene: &'s Scene<'a>, placeable: KindSet, most_pods: u64, marks: &'s [NodeSet]) -> Self {
        let (mut sets, mut topologies, mut spreads) = (Vec::from_iter(marks), Vec::new(), Vec::new());
        for rules in placeable.iter().map(|kind| scene.rules(kind)) {
            sets.push(&rules.standing.open);
            spreads.extend(&rules.standing.spreads);
            sets.extend(rules.standing.affinity.iter().map(|anchors| &anchors.nodes));
            topologies.extend(rules.standing.affinity.iter().map(|anchors| anchors.topology));
            topologies.extend(rules.conflicts.iter().filter_map(|conflict| match conflict.scope {
                Scope::Domain(topology) => Some(topology),
                Scope::Node | Scope::Cluster => None,
            }));
        }
        sets.extend(spreads.iter().map(|spread| &spread.eligible));
        topologies.extend(spreads.iter().map(|spread| spread.topology));
        topologies.sort_by_key(|topology| &topology.key);
        topologies.dedup_by_key(|topology| &topology.key);
        sets.extend(topologies.iter().map(|topology| topology.carriers()));
        topologies.retain(|topology| !topology.is_per_node());

        let kinds = 0..scene.kinds.len() as KindId;
        let grain_of = |resource: usize| {
            let demands = kinds.clone().map(|kind| scene.demand(kind)[resource]);
            demands.fold((0, 0), |(divisor, largest), demand| (gcd(divisor, demand), largest.max(demand)))
        };
        let most_on_a_node = if placeable.iter().all(|kind| scene.rules(kind).keeps_alone_on_its_node(kind)) {
            let residents = scene.residents.iter().map(|pod| scene.residents_on(pod.node).count()).max();
            most_pods.min((residents.unwrap_or(0) + placeable.iter().count()) as u64)
        } else {
            most_pods
        };
        Self {
            scene,
            sets,
            wide: topologies,
            spreads,
            grain: (0..scene.resources.len()).map(grain_of).collect(),
            same_size: kinds.clone().all(|kind| scene.demand(kind) == scene.demand(0)),
            most_on_a_node: most_on_a_node as i64,
        }
    }

    /// The steps that describing one node takes.
    pub fn cost(&self) -> usize {
        8 + self.sets.len() + self.wide.len() + self.spreads.len() + 2 * self.grain.len()
    }

    pub fn describe(&self, node: NodeId, signature: &mut Vec<i64>) {
        signature.clear();
        let membership =
            |sets: &[&NodeSet]| sets.iter().fold(0, |bits, set| bits << 1 | i64::from(set.contains(node as usize)));
        signature.extend(self.sets.chunks(62).map(membership));
        signature.extend(self.wide.iter().map(|topology| topology.domain_of(node).map_or(-1, i64::from)));
        signature.extend(self.spreads.iter().map(|spread| spread.others_around(node) as i64));
        // Room counts in the units that pods take it in, and only up to what they could ever use.
        let room =
            self.grain.iter().enumerate().filter(|(_, grain)| grain.0 > 0).map(|(resource, &(unit, largest))| {
                let free = self.scene.free(node, resource, KindSet::default());
                free.clamp(0, largest.saturating_mul(self.most_on_a_node)) / unit
            });
        if self.same_size { signature.extend(room.min()) } else { signature.extend(room) }
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
