//! The nodes, indexed by label and taint, with what their pods use.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;

use super::column::Column;
use super::image::PulledImages;
use super::labels::{Labels, Text};
use super::meta::{Condition, Object, condition};
use super::pod_shape::PodShape;
use super::pod_spec::{Effect, Taint};
use super::resources::Resources;
use super::topology::{NodeId, NodeSet, Topology, ids};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub labels: Labels,
    /// Those that keep pods out.
    pub taints: Box<[Taint]>,
    /// Those with the effect `PreferNoSchedule`, which only score.
    pub soft_taints: Box<[Taint]>,
    pub images: PulledImages,
    pub allocatable: Resources,
    pub cordoned: bool,
    /// Its kubelet does not report Ready, so pods on it neither start nor stop.
    pub dead: bool,
}

impl Node {
    pub(super) fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            taints: Vec<Taint>,
            unschedulable: bool,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            allocatable: Option<Resources>,
            capacity: Resources,
            conditions: Vec<Condition>,
            #[serde(alias = "elbowroomImages")]
            images: PulledImages,
        }
        let Object::<Spec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let (soft_taints, taints): (Vec<_>, Vec<_>) =
            spec.taints.into_iter().partition(|taint| taint.effect == Effect::PreferNoSchedule);
        Ok(Self {
            labels: metadata.labels,
            taints: taints.into(),
            soft_taints: soft_taints.into(),
            images: status.images,
            allocatable: status.allocatable.unwrap_or(status.capacity),
            cordoned: spec.unschedulable,
            dead: condition(&status.conditions, "Ready").is_some_and(|ready| ready.status != "True"),
        })
    }
}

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

    pub fn is_common(&self) -> bool {
        self.column.is_some()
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
    /// The sum of its pods' [`PodShape::assumed`].
    assumed: [i64; 2],
    references: u32,
}

#[derive(Clone, Default)]
pub struct Nodes {
    slots: Vec<Slot>,
    stocks: [Stock; 3],
    vacant: Vec<NodeId>,
    by_name: HashMap<Text, NodeId>,
    by_label: HashMap<Text, Topology>,
    by_taint: BTreeMap<Taint, NodeSet>,
    present: NodeSet,
    cordoned: NodeSet,
    dead: NodeSet,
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

    pub fn taints(&self) -> impl Iterator<Item = (&Taint, &NodeSet)> {
        self.by_taint.iter()
    }

    pub fn topology(&self, key: &str) -> Option<&Topology> {
        self.by_label.get(key)
    }

    pub fn topologies(&self) -> impl Iterator<Item = &Topology> {
        self.by_label.values()
    }

    pub fn id_of(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied().filter(|&id| self.present.contains(id as usize))
    }

    pub fn name(&self, id: NodeId) -> &Text {
        &self.slots[id as usize].name
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.slots[id as usize].node.as_deref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        ids(&self.present).filter_map(|id| Some((id, self.get(id)?)))
    }

    /// The CPU and memory that scoring assumes of its pods beyond their requests.
    pub fn assumed(&self, id: NodeId) -> [i64; 2] {
        self.slots[id as usize].assumed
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
        let index = id as usize;
        let shared = node.labels.iter().map(|(key, value)| {
            let topology = self.by_label.entry(key.clone()).or_insert_with(|| Topology::new(key.clone()));
            (topology.key.clone(), topology.insert(id, value))
        });
        node.labels = shared.collect();
        for taint in &node.taints {
            self.by_taint.entry(taint.clone()).or_default().grow_and_insert(index);
        }
        self.present.insert(index);
        self.cordoned.set(index, node.cordoned);
        self.dead.set(index, node.dead);
        for (stock, name) in self.stocks.iter_mut().zip(COMMON_RESOURCES) {
            let gain = node.allocatable.amount(name).wrapping_sub(stock.allocatable.get(index));
            stock.allocatable.add(index, gain);
            stock.free.add(index, gain);
        }
        self.slots[index].node = Some(Arc::new(node));
        id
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
            if let Some(topology) = self.by_label.get_mut(key) {
                topology.remove(id);
                if topology.domain_count() == 0 {
                    self.by_label.remove(key);
                }
            }
        }
        for taint in &node.taints {
            if let Some(tainted) = self.by_taint.get_mut(taint) {
                tainted.remove(index);
                if tainted.is_clear() {
                    self.by_taint.remove(taint);
                }
            }
        }
        for set in [&mut self.present, &mut self.cordoned, &mut self.dead] {
            set.remove(index);
        }
        true
    }

    /// The id for a name, kept until a matching [`Self::release`].
    pub(super) fn hold(&mut self, name: &Text) -> NodeId {
        let id = *self.by_name.entry(name.clone()).or_insert_with(|| {
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.slots.push(Slot::default());
                for stock in &mut self.stocks {
                    stock.allocatable.push_zero();
                    stock.free.push_zero();
                }
                for set in [&mut self.present, &mut self.cordoned, &mut self.dead] {
                    set.grow(self.slots.len());
                }
                self.slots.len() as NodeId - 1
            });
            self.slots[id as usize].name = name.clone();
            id
        });
        self.slots[id as usize].references += 1;
        id
    }

    pub(super) fn release(&mut self, id: NodeId) {
        let slot = &mut self.slots[id as usize];
        slot.references -= 1;
        if slot.references == 0 {
            self.by_name.remove(&std::mem::take(slot).name);
            self.vacant.push(id);
        }
    }

    /// Books a pod on a node (`sign` 1) or off it (`sign` -1).
    pub(super) fn charge(&mut self, id: NodeId, pod: &PodShape, sign: i64) {
        for (held, amount) in self.slots[id as usize].assumed.iter_mut().zip(pod.assumed) {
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
        }
        uses.retain(|held| held.amount != 0);
    }
}
