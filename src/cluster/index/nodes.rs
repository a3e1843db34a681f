//! The nodes, indexed by label and taint, with what their pods use.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

pub use crate::cluster::records::node::{Node, Origin};

use super::column::Column;
use super::group::Group;
use super::moved::{Moved, Newcomers};
use super::shared::{Chunked, Directory};
use super::table::tally;
use super::taint_index::TaintIndex;
use super::topology::{NodeId, NodeSet, Topology, ids};
use crate::cluster::fields::image::{ImageHolders, ImageId};
use crate::cluster::{HOST_KEY, PodShape, PodState, Taint, Text, ZONE_KEY};

const COMMON_RESOURCES: [&str; 3] = ["pods", "cpu", "memory"];

/// A resource name, resolved once so that the common ones are read from a dense array.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub name: Text,
    column: Option<usize>,
}

impl Resource {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), column: COMMON_RESOURCES.iter().position(|common| *common == name) }
    }

    pub fn taken_by(&self, pod: &PodShape) -> i64 {
        if self.column == Some(0) { 1 } else { pod.requests.amount(&self.name).max(0) }
    }
}

/// Which of the pods on a node are taken to stay there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Staying {
    #[default]
    All,
    /// Those that a pod of this priority cannot preempt.
    FromPriority(i32),
    None,
}

impl Staying {
    pub fn includes(self, priority: i32) -> bool {
        match self {
            Self::All => true,
            Self::FromPriority(least) => priority >= least,
            Self::None => false,
        }
    }
}

/// One common resource, by node.
#[derive(Clone, Default)]
struct Stock {
    allocatable: Column,
    free: Column,
}

impl Stock {
    #[inline]
    fn on(&self, id: NodeId) -> (i64, i64) {
        let allocatable = self.allocatable.get(id as usize);
        (allocatable, allocatable.saturating_sub(self.free.get(id as usize)))
    }
}

#[derive(Clone, Debug)]
struct Use {
    priority: i32,
    resource: Text,
    amount: i64,
}

impl Use {
    fn key(&self) -> (&Text, i32) {
        (&self.resource, self.priority)
    }
}

/// A slot outlives its node while pods name it, since the two watches run apart.
#[derive(Clone, Default)]
struct Slot {
    name: Text,
    node: Option<Arc<Node>>,
    /// Sorted by resource, then priority.
    uses: Arc<Vec<Use>>,
    references: u32,
}

#[derive(Clone, Default)]
pub struct Nodes {
    slots: Chunked<Slot>,
    stocks: [Stock; 3],
    /// Minus the claims that its pods mount.
    mounts: Column,
    /// The sum of its pods' [`PodShape::assumed`].
    assumed: Chunked<[i64; 2]>,
    vacant: Vec<NodeId>,
    by_name: Directory,
    by_label: HashMap<Text, Arc<Topology>>,
    by_taint: TaintIndex,
    by_soft_taint: TaintIndex,
    image_holders: ImageHolders,
    by_version: BTreeMap<u16, u32>,
    /// Worked out when it is first asked for after a change.
    zone_by_zone: OnceLock<Arc<[NodeId]>>,
    present: NodeSet,
    cordoned: NodeSet,
    dead: NodeSet,
    imagined: NodeSet,
    /// Empty but on a copy.
    moved: Moved,
}

impl Nodes {
    pub fn all(&self) -> &NodeSet {
        &self.present
    }

    pub fn none(&self) -> NodeSet {
        NodeSet::with_capacity(self.slots.len())
    }

    /// The node of this name, or none.
    pub fn only(&self, name: &str) -> NodeSet {
        let mut only = self.none();
        only.extend(self.id_of(name).map(|id| id as usize));
        only
    }

    pub fn count(&self) -> usize {
        self.present.count_ones(..)
    }

    pub fn cordoned(&self) -> &NodeSet {
        &self.cordoned
    }

    pub fn dead(&self) -> &NodeSet {
        &self.dead
    }

    /// See [`Origin::Imagined`].
    pub fn imagined(&self) -> &NodeSet {
        &self.imagined
    }

    /// Whether they all have the names of GKE Autopilot.
    pub fn is_autopilot(&self) -> bool {
        !self.present.is_clear() && ids(&self.present).all(|node| self.is_autopilots(node))
    }

    pub fn is_autopilots(&self, node: NodeId) -> bool {
        self.name(node).starts_with("gk3-")
    }

    /// The minor version of the newest kubelet, which the control plane has at least. It is 0 if no node tells.
    pub fn minor_version(&self) -> u16 {
        self.by_version.last_key_value().map_or(0, |(&minor, _)| minor)
    }

    pub fn is_dead(&self, node: NodeId) -> bool {
        self.dead.contains(node as usize)
    }

    pub fn taints(&self) -> impl Iterator<Item = (&Taint, &NodeSet)> {
        self.by_taint.iter()
    }

    pub fn soft_taints(&self) -> impl Iterator<Item = (&Taint, &NodeSet)> {
        self.by_soft_taint.iter()
    }

    /// How many have pulled the image.
    pub fn holding(&self, image: ImageId) -> u32 {
        self.image_holders.of(image)
    }

    /// One node of each zone in turn, as the scheduler's node tree lists them.
    pub fn zone_by_zone(&self) -> &[NodeId] {
        self.zone_by_zone.get_or_init(|| match self.topology(ZONE_KEY) {
            Some(zones) => zones.in_turn(&self.present).into(),
            None => ids(&self.present).collect(),
        })
    }

    pub fn topology(&self, key: &str) -> Option<&Topology> {
        self.by_label.get(key).map(Arc::as_ref)
    }

    pub fn topologies(&self) -> impl Iterator<Item = &Topology> {
        self.by_label.values().map(Arc::as_ref)
    }

    pub fn id_of(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).filter(|&id| self.present.contains(id as usize))
    }

    pub fn name(&self, id: NodeId) -> &Text {
        &self.slots[id as usize].name
    }

    /// The node whose drivers show what this one's publish. That is itself, unless it is only played.
    pub fn model_of(&self, id: NodeId) -> Option<&Text> {
        match &self.get(id)?.origin {
            Origin::Cluster => Some(self.name(id)),
            Origin::CopyOf(model) => Some(model),
            Origin::Imagined => None,
        }
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.slots[id as usize].node.as_deref()
    }

    pub fn named(&self, name: &str) -> Option<&Node> {
        self.get(self.id_of(name)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        ids(&self.present).filter_map(|id| Some((id, self.get(id)?)))
    }

    /// The CPU and memory that scoring assumes of its pods beyond their requests.
    #[inline]
    pub fn assumed(&self, id: NodeId) -> [i64; 2] {
        self.assumed[id as usize]
    }

    /// Its allocatable CPU and memory, each with what its pods request.
    #[inline]
    pub fn cpu_and_memory(&self, id: NodeId) -> [(i64, i64); 2] {
        let [_, cpu, memory] = &self.stocks;
        [cpu.on(id), memory.on(id)]
    }

    /// What is left of a resource. It is negative on an overcommitted node.
    #[inline]
    pub fn free(&self, id: NodeId, resource: &Resource, staying: Staying) -> i64 {
        match self.column(resource, staying) {
            Some(free) => free.get(id as usize),
            None => self.free_by_ledger(id, &resource.name, staying),
        }
    }

    #[inline]
    fn column(&self, resource: &Resource, staying: Staying) -> Option<&Column> {
        let stock = &self.stocks[resource.column?];
        match staying {
            Staying::All => Some(&stock.free),
            Staying::None => Some(&stock.allocatable),
            Staying::FromPriority(_) => None,
        }
    }

    /// Those of `among` that have less than `need` left.
    pub fn short_of(&self, resource: &Resource, need: i64, staying: Staying, among: &NodeSet) -> NodeSet {
        match self.column(resource, staying) {
            Some(free) => free.below(need, among),
            None => among.ones().filter(|&id| self.free(id as NodeId, resource, staying) < need).collect(),
        }
    }

    /// Those of `among` whose pods mount more than so many claims, counting a shared one for each pod.
    pub fn mounting_more_than(&self, claims: i64, among: &NodeSet) -> NodeSet {
        self.mounts.below(claims.saturating_neg(), among)
    }

    fn free_by_ledger(&self, id: NodeId, resource: &Text, staying: Staying) -> i64 {
        let allocatable = self.get(id).map_or(0, |node| node.allocatable.amount(resource));
        let uses = &self.slots[id as usize].uses;
        let from_first = &uses[uses.partition_point(|held| held.resource < *resource)..];
        let of_resource = from_first.iter().take_while(|held| held.resource == *resource);
        of_resource
            .filter(|held| staying.includes(held.priority))
            .fold(allocatable, |left, held| left.saturating_sub(held.amount))
    }

    pub fn put(&mut self, name: &Text, mut node: Node) -> NodeId {
        let id = self.hold(name);
        if self.get(id) == Some(&node) {
            self.release(id);
            return id;
        }
        // The slot holds one reference for the node itself.
        if self.unindex(id) {
            self.release(id);
        }
        for (key, value) in node.labels.iter_mut() {
            *value = self.topology_mut(key).insert(&[id], value);
        }
        self.settle(id, node);
        id
    }

    /// Adds nodes of new names in this order, each a copy of one of the sorts with its name for a host label.
    /// Returns them by sort.
    pub fn add_copies(&mut self, sorts: &[&Node], copies: &[(Text, usize)]) -> Vec<Vec<NodeId>> {
        let mut by_sort = vec![Vec::new(); sorts.len()];
        let mut hosts = Vec::with_capacity(copies.len());
        // Once they have the key, the copies of a sort differ in a value only, which is quick to set.
        let with_host_key: Vec<_> = sorts.iter().map(|sort| sort.labels.with(HOST_KEY, Text::default())).collect();
        self.by_name.reserve(copies.len());
        for (name, sort) in copies {
            let id = self.hold(name);
            self.settle(id, Node { labels: with_host_key[*sort].with(HOST_KEY, name.clone()), ..sorts[*sort].clone() });
            by_sort[*sort].push(id);
            hosts.push((id, name));
        }
        // A label at a time, since the copies share all but one.
        for (sort, ids) in sorts.iter().zip(&by_sort).filter(|(_, ids)| !ids.is_empty()) {
            for (key, value) in sort.labels.iter().filter(|(key, _)| *key != HOST_KEY) {
                self.topology_mut(key).insert(ids, value);
            }
        }
        if !hosts.is_empty() {
            let topology = self.topology_mut(&Text::new_static(HOST_KEY));
            topology.reserve(hosts.len());
            hosts.into_iter().for_each(|(id, name)| _ = topology.insert(&[id], name));
        }
        by_sort
    }

    fn topology_mut(&mut self, key: &Text) -> &mut Topology {
        Arc::make_mut(self.by_label.entry(key.clone()).or_insert_with(|| Topology::new(key.clone()).into()))
    }

    /// Indexes all but its labels.
    fn settle(&mut self, id: NodeId, node: Node) {
        let index = id as usize;
        self.by_taint.insert(id, &node.taints);
        self.by_soft_taint.insert(id, &node.soft_taints);
        self.image_holders.add(&node.images);
        *self.by_version.entry(node.minor_version).or_default() += 1;
        self.zone_by_zone.take();
        self.present.insert(index);
        self.cordoned.set(index, node.cordoned);
        self.dead.set(index, node.dead);
        self.imagined.set(index, node.origin == Origin::Imagined);
        for (stock, name) in self.stocks.iter_mut().zip(COMMON_RESOURCES) {
            let gain = node.allocatable.amount(name).wrapping_sub(stock.allocatable.get(index));
            stock.allocatable.add(index, gain);
            stock.free.add(index, gain);
        }
        self.slots[index].node = Some(Arc::new(node));
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(id) = self.id_of(name) {
            self.unindex(id);
            self.release(id);
        }
    }

    fn unindex(&mut self, id: NodeId) -> bool {
        let index = id as usize;
        let Some(node) = self.slots[index].node.take() else { return false };
        for (key, _) in node.labels.iter() {
            if let Some(topology) = self.by_label.get_mut(key).map(Arc::make_mut) {
                topology.remove(id);
                if topology.domain_count() == 0 {
                    self.by_label.remove(key);
                }
            }
        }
        self.by_taint.remove(id, &node.taints);
        self.by_soft_taint.remove(id, &node.soft_taints);
        self.image_holders.remove(&node.images);
        tally(&mut self.by_version, node.minor_version, -1);
        self.zone_by_zone.take();
        for set in [&mut self.present, &mut self.cordoned, &mut self.dead, &mut self.imagined] {
            set.remove(index);
        }
        true
    }

    /// The id for a name, kept until a matching [`Self::release`].
    pub fn hold(&mut self, name: &Text) -> NodeId {
        let id = self.by_name.get(name).unwrap_or_else(|| {
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.slots.grow();
                self.mounts.push_zero();
                self.assumed.grow();
                for stock in &mut self.stocks {
                    stock.allocatable.push_zero();
                    stock.free.push_zero();
                }
                for set in [&mut self.present, &mut self.cordoned, &mut self.dead, &mut self.imagined] {
                    set.grow(self.slots.len());
                }
                self.slots.len() as NodeId - 1
            });
            self.by_name.add(name.clone(), id);
            id
        });
        let slot = &mut self.slots[id as usize];
        if slot.references == 0 {
            slot.name = name.clone();
        }
        slot.references += 1;
        id
    }

    pub fn release(&mut self, id: NodeId) {
        let slot = &mut self.slots[id as usize];
        slot.references -= 1;
        if slot.references == 0 {
            self.by_name.remove(&std::mem::take(slot).name);
            self.assumed[id as usize] = [0; 2];
            self.vacant.push(id);
        }
    }

    pub fn moved(&self) -> &Moved {
        &self.moved
    }

    /// On a copy, changes the node or the state of a pod of one of the cluster's groups.
    pub fn move_pod(&mut self, group: &Group, position: u32, node: Option<NodeId>, state: PodState) {
        let host = |moved: &Moved| moved.current(group).members[position as usize].active_node();
        let before = host(&self.moved);
        self.moved.replace(group, position, node, state);
        let after = host(&self.moved);
        if before != after {
            before.into_iter().for_each(|node| self.charge(node, &group.shape, -1));
            after.into_iter().for_each(|node| self.charge(node, &group.shape, 1));
        }
    }

    /// On a copy, adds pods that the cluster lacks.
    pub fn add_pods(&mut self, pods: Newcomers) {
        pods.nodes.iter().flatten().for_each(|&node| self.charge(node, &pods.shape, 1));
        self.moved.add(pods);
    }

    /// The same for groups with one pod on each of these nodes, which are alike and empty. The sum is worked out once.
    pub fn add_pods_to_each(&mut self, copies: &[NodeId], groups: impl Iterator<Item = Newcomers>) {
        let Some((&first, rest)) = copies.split_first() else { return };
        for group in groups {
            self.charge(first, &group.shape, 1);
            self.moved.add(group);
        }
        let first = first as usize;
        for index in rest.iter().map(|&id| id as usize) {
            self.slots[index].uses = self.slots[first].uses.clone();
            self.assumed[index] = self.assumed[first];
            for column in self.stocks.iter_mut().map(|stock| &mut stock.free).chain([&mut self.mounts]) {
                column.add(index, column.get(first).wrapping_sub(column.get(index)));
            }
        }
    }

    /// Books a pod on a node (`sign` 1) or off it (`sign` -1).
    pub fn charge(&mut self, id: NodeId, pod: &PodShape, sign: i64) {
        if !pod.claims.is_empty() {
            self.mounts.add(id as usize, -sign * pod.claims.len() as i64);
        }
        for (held, amount) in self.assumed[id as usize].iter_mut().zip(pod.assumed) {
            *held = held.wrapping_add(sign * amount);
        }
        let uses = Arc::make_mut(&mut self.slots[id as usize].uses);
        let pods = (Text::new_static("pods"), 1);
        let sorted = uses.len();
        for (resource, amount) in
            pod.requests.entries().filter(|(name, amount)| *amount > 0 && name != "pods").chain([pods])
        {
            if let Some(column) = COMMON_RESOURCES.iter().position(|common| *common == resource) {
                self.stocks[column].free.add(id as usize, -sign * amount);
            }
            let added = Use { priority: pod.priority, resource, amount: sign * amount };
            match uses[..sorted].binary_search_by(|held| held.key().cmp(&added.key())) {
                Ok(index) => uses[index].amount = uses[index].amount.wrapping_add(added.amount),
                Err(_) => uses.push(added),
            }
        }
        if uses.len() > sorted {
            uses.sort_by(|first, second| first.key().cmp(&second.key()));
            uses.shrink_to_fit();
        }
        uses.retain(|held| held.amount != 0);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(zone: Option<&str>, has_extras: bool) -> Node {
        let labels = zone.map_or(json!({}), |zone| json!({ZONE_KEY: zone}));
        let extras = usize::from(has_extras);
        let spec = json!({"taints": vec![json!({"key": "spare", "effect": "PreferNoSchedule"}); extras]});
        let images = vec![json!({"names": ["web", "web:latest"], "sizeBytes": 1}); extras];
        let status = json!({"allocatable": {"cpu": "2"}, "images": images});
        Node::decode(&json!({"metadata": {"labels": labels}, "spec": spec, "status": status}).to_string()).unwrap().0
    }

    #[test]
    fn what_scores_read_follows_each_change() {
        let summary = |nodes: &Nodes| {
            let tainted: Vec<_> = nodes.soft_taints().flat_map(|(_, tainted)| ids(tainted)).collect();
            (nodes.zone_by_zone().to_vec(), tainted, nodes.holding(ImageId::of("web")))
        };
        let mut nodes = Nodes::default();
        for (index, zone) in [Some("a"), Some("a"), None, Some("b")].into_iter().enumerate() {
            nodes.put(&format!("n{index}").into(), node(zone, index < 2));
        }
        let before = nodes.clone();
        assert_eq!(summary(&nodes), (vec![0, 3, 2, 1], vec![0, 1], 2));
        nodes.put(&"n1".into(), node(Some("c"), false));
        assert_eq!(summary(&nodes), (vec![0, 3, 1, 2], vec![0], 1));
        nodes.remove("n0");
        assert_eq!(summary(&nodes), (vec![3, 1, 2], vec![], 0));
        assert_eq!(summary(&before), (vec![0, 3, 2, 1], vec![0, 1], 2));
    }

    #[test]
    fn copies_are_indexed_as_if_each_were_put() {
        let sorts = [node(Some("a"), false), node(Some("b"), false), node(Some("unused"), false)];
        let copies: Vec<_> = (0..70).map(|index| (Text::from(format!("new-{index}")), index % 3 % 2)).collect();
        let mut together = Nodes::default();
        together.put(&"old".into(), node(Some("b"), false));
        let mut singly = together.clone();
        together.add_copies(&sorts.each_ref(), &copies);
        for (name, sort) in &copies {
            singly.put(name, Node { labels: sorts[*sort].labels.with(HOST_KEY, name.clone()), ..sorts[*sort].clone() });
        }
        let indexed = |nodes: &Nodes| {
            let domains = [ZONE_KEY, HOST_KEY].map(|key| nodes.topology(key).unwrap()).map(|topology| {
                let members = topology.domains().map(|(_, domain)| (domain.value.clone(), domain.members().to_vec()));
                (topology.is_per_node(), members.collect::<Vec<_>>())
            });
            (domains, nodes.iter().map(|(id, node)| (node.clone(), nodes.cpu_and_memory(id))).collect::<Vec<_>>())
        };
        assert_eq!(indexed(&together), indexed(&singly));
    }
}
