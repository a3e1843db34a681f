//! The nodes that are sized, and those that could join them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::autoscaler::{Daemon, NewNode};
use crate::cluster::fields::resources::Resources;
use crate::cluster::{Cluster, HOST_KEY, Node, NodeId, NodeSet, Nodes, Text, ZONE_KEY};
use crate::simulate::World;

/// Those of kubeadm, k3s and RKE.
const CONTROL_PLANE_KEYS: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
];

#[derive(PartialEq)]
pub struct Member {
    pub name: Text,
    /// Empty without a zone label.
    pub zone: Text,
    pub is_cordoned: bool,
    pub is_dead: bool,
    pub runs_the_control_plane: bool,
}

pub struct Pool {
    /// The least used first.
    pub members: Vec<Member>,
    /// By zone, the member that new nodes there are like, and such a node.
    models: BTreeMap<Text, (Text, Node)>,
    /// The size of another machine. With one, every pod is placed anew.
    room: Option<Resources>,
}

impl Pool {
    /// `chosen` are alike, and at least one.
    pub fn of(cluster: &Cluster, chosen: &[NodeId], room: Option<Resources>) -> Self {
        let nodes = &cluster.nodes;
        let mut chosen: Vec<_> = chosen.iter().filter_map(|&id| Some((id, nodes.get(id)?))).collect();
        chosen.sort_by_key(|&(id, _)| (load(nodes, id), Reverse(nodes.name(id))));
        let member = |&(id, node): &(NodeId, &Node)| Member {
            name: nodes.name(id).clone(),
            zone: zone_of(node),
            is_cordoned: node.cordoned && room.is_none(),
            is_dead: node.dead && room.is_none(),
            runs_the_control_plane: runs_the_control_plane(node),
        };
        Self { members: chosen.iter().map(member).collect(), models: models(cluster, &chosen, room.as_ref()), room }
    }

    pub fn is_made_anew(&self) -> bool {
        self.room.is_some()
    }

    pub fn zones(&self) -> impl ExactSizeIterator<Item = &Text> + DoubleEndedIterator {
        self.models.keys()
    }

    /// With the daemons that the cluster would start on it now.
    pub fn new_node(&self, cluster: &Cluster, zone: &Text) -> NewNode {
        let (model, node) = self.models[zone].clone();
        let example = cluster.nodes.id_of(&model);
        let daemons = Daemon::all_for(cluster, &cluster.nodes, &node.labels, &node.taints, example);
        NewNode { node, daemons, source: Text::default() }
    }

    /// Returns their names, which have `word` in them.
    pub fn add_nodes(&self, world: &mut World, zone: &Text, count: usize, word: &str) -> Vec<Text> {
        let new = self.new_node(&world.cluster, zone);
        let place = if zone.is_empty() { String::new() } else { format!(" in {zone}") };
        let names: Vec<Text> = (1..=count).map(|number| format!("<{word} node {number}{place}>").into()).collect();
        names.iter().for_each(|name| world.add_node(name, &new));
        names
    }

    /// Asks about a world with so many empty nodes more in each zone, but for one that is lost.
    pub fn with_spare_nodes<T>(
        &self,
        world: &mut World,
        count: usize,
        lost_zone: Option<&Text>,
        ask: impl FnOnce(&World, &NodeSet) -> T,
    ) -> T {
        let mut world = world.nested();
        let zones = self.zones().filter(|&zone| Some(zone) != lost_zone);
        let names: Vec<_> = zones.flat_map(|zone| self.add_nodes(&mut world, zone, count, "spare")).collect();
        let mut spare = world.cluster.nodes.none();
        spare.extend(names.iter().filter_map(|name| Some(world.cluster.nodes.id_of(name)? as usize)));
        ask(&world, &spare)
    }

    /// Puts the other machine in a member's place. It keeps the name and the labels, which pods may be tied to.
    pub fn replace_machine(&self, world: &mut World, name: &Text) {
        let nodes = &world.cluster.nodes;
        let new = nodes.id_of(name).and_then(|id| NewNode::like(&world.cluster, nodes, id));
        let replaced = new.map(|new| Node { origin: Default::default(), ..resized(&new.node, self.room.as_ref()) });
        world.cluster.set_node(name, replaced);
    }
}

/// It reserves as much for its system as before.
fn resized(node: &Node, room: Option<&Resources>) -> Node {
    let Some(room) = room else { return node.clone() };
    let reserve = |name: &str| (node.capacity.amount(name) - node.allocatable.amount(name)).max(0);
    let left: Resources = room.iter().map(|(name, amount)| (name.clone(), (amount - reserve(name)).max(0))).collect();
    Node { allocatable: left.or(&node.allocatable), capacity: room.or(&node.capacity), ..node.clone() }
}

/// In thousandths of its CPU or of its memory, whichever is more.
pub fn load(nodes: &Nodes, node: NodeId) -> i64 {
    let shares = nodes.cpu_and_memory(node).map(|(all, used)| (1000.0 * used as f64 / all.max(1) as f64) as i64);
    shares[0].max(shares[1])
}

fn zone_of(node: &Node) -> Text {
    node.labels.get(ZONE_KEY).cloned().unwrap_or_default()
}

fn runs_the_control_plane(node: &Node) -> bool {
    CONTROL_PLANE_KEYS.iter().any(|key| node.labels.contains(key))
}

/// In each zone the most usual node, without the labels that only some of the pool have.
fn models(cluster: &Cluster, chosen: &[(NodeId, &Node)], room: Option<&Resources>) -> BTreeMap<Text, (Text, Node)> {
    let (mut with_key, mut with_pair) = (HashMap::<_, usize>::default(), HashMap::<_, usize>::default());
    for (key, value) in chosen.iter().flat_map(|(_, node)| node.labels.iter()) {
        *with_key.entry(key).or_default() += 1;
        *with_pair.entry((key, value)).or_default() += 1;
    }
    let is_on_all = |key: &Text| with_key[key] == chosen.len();
    let mut usual_first = chosen.to_vec();
    usual_first.sort_by_cached_key(|&(id, node)| {
        let (shared, own): (Vec<_>, Vec<_>) = node.labels.iter().partition(|(key, _)| is_on_all(key));
        let likeness: usize = shared.iter().map(|pair| with_pair[pair]).sum();
        let size = ["cpu", "memory"].map(|name| node.allocatable.amount(name));
        (node.dead, runs_the_control_plane(node), own.len(), Reverse(likeness), size, cluster.nodes.name(id))
    });
    let mut models = BTreeMap::new();
    for (id, node) in usual_first {
        if !models.contains_key(&zone_of(node))
            && let Some(NewNode { node: mut new, .. }) = NewNode::like(cluster, &cluster.nodes, id)
        {
            let is_kept = |key: &Text| is_on_all(key) || key == ZONE_KEY || key == HOST_KEY;
            new.labels = new.labels.entries().filter(|(key, _)| is_kept(key)).collect();
            models.insert(zone_of(node), (cluster.nodes.name(id).clone(), resized(&new, room)));
        }
    }
    models
}
