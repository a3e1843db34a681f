//! The nodes by the value of one label.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::shared::{Chunked, Directory};
use crate::cluster::Text;

pub type NodeId = u32;
pub type DomainId = u32;

/// A set of nodes. Sets of different lengths combine as if padded with zeros.
pub type NodeSet = FixedBitSet;

const NO_DOMAIN: DomainId = DomainId::MAX;

/// From this size a domain also keeps a bitset. One for each host name would take megabytes.
const BITSET_FROM: usize = 32;

/// The nodes that share one value of a label.
#[derive(Clone, Debug, Default)]
pub struct Domain {
    pub value: Text,
    members: SmallVec<[NodeId; 4]>,
    bits: Option<Box<NodeSet>>,
}

impl Domain {
    pub fn members(&self) -> &[NodeId] {
        &self.members
    }

    pub fn add_to(&self, set: &mut NodeSet) {
        match &self.bits {
            Some(bits) => set.union_with(bits),
            None => self.members.iter().for_each(|&node| set.grow_and_insert(node as usize)),
        }
    }

    pub fn meets(&self, set: &NodeSet) -> bool {
        match &self.bits {
            Some(bits) => !bits.is_disjoint(set),
            None => self.members.iter().any(|&node| set.contains(node as usize)),
        }
    }

    fn insert(&mut self, node: NodeId) {
        self.members.insert(self.members.partition_point(|&member| member < node), node);
        match &mut self.bits {
            Some(bits) => bits.grow_and_insert(node as usize),
            None if self.members.len() >= BITSET_FROM => {
                self.bits = Some(Box::new(self.members.iter().map(|&member| member as usize).collect()));
            }
            None => {}
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Topology {
    pub key: Text,
    carriers: NodeSet,
    carrier_count: usize,
    domain_of: Vec<DomainId>,
    domains: Chunked<Domain>,
    vacant: Vec<DomainId>,
    by_value: Directory,
}

impl Topology {
    pub fn new(key: Text) -> Self {
        Self { key, ..Self::default() }
    }

    /// The nodes that have the key.
    pub fn carriers(&self) -> &NodeSet {
        &self.carriers
    }

    pub fn domain_of(&self, node: NodeId) -> Option<DomainId> {
        self.domain_of.get(node as usize).copied().filter(|&domain| domain != NO_DOMAIN)
    }

    pub fn domain(&self, id: DomainId) -> &Domain {
        &self.domains[id as usize]
    }

    pub fn with_value(&self, value: &str) -> Option<&Domain> {
        self.by_value.get(value).map(|id| self.domain(id))
    }

    pub fn domains(&self) -> impl Iterator<Item = (DomainId, &Domain)> {
        (0..).zip(self.domains.iter()).filter(|(_, domain)| !domain.members.is_empty())
    }

    pub fn domain_count(&self) -> usize {
        self.by_value.len()
    }

    /// One more than the largest domain id.
    pub fn id_bound(&self) -> usize {
        self.domains.len()
    }

    /// Whether every domain is a single node, as with host names.
    pub fn is_per_node(&self) -> bool {
        self.domain_count() == self.carrier_count
    }

    pub fn domains_meeting(&self, set: &NodeSet) -> usize {
        if self.is_per_node() {
            return self.carriers.intersection_count(set);
        }
        self.domains().filter(|(_, domain)| domain.meets(set)).count()
    }

    /// Adds the domain around each of these nodes. A node without the key has none.
    pub fn add_domains_around(&self, nodes: impl Iterator<Item = NodeId>, set: &mut NodeSet) {
        if self.is_per_node() {
            // Unlike `extend`, `for_each` turns a chain of iterators into plain loops.
            let mut occupied = NodeSet::with_capacity(set.len());
            nodes.for_each(|node| occupied.grow_and_insert(node as usize));
            occupied.intersect_with(&self.carriers);
            return set.union_with(&occupied);
        }
        let mut seen = FixedBitSet::with_capacity(self.id_bound());
        for domain in nodes.filter_map(|node| self.domain_of(node)) {
            if !seen.put(domain as usize) {
                self.domain(domain).add_to(set);
            }
        }
    }

    /// Whether no domain straddles two of `wider`. Nodes without the wider key count as one more domain of it.
    pub fn nests_in(&self, wider: &Self) -> bool {
        self.domains()
            .all(|(_, domain)| domain.members.windows(2).all(|two| wider.domain_of(two[0]) == wider.domain_of(two[1])))
    }

    /// All of `nodes`, one of each domain in turn. Those without the key count as one more domain.
    pub fn in_turn(&self, nodes: &NodeSet) -> Vec<NodeId> {
        let keyless: Vec<_> = nodes.difference(&self.carriers).map(|node| node as NodeId).collect();
        let mut domains: Vec<_> = self.domains().map(|(_, domain)| domain.members()).chain([&*keyless]).collect();
        let mut order = Vec::new();
        while !domains.is_empty() {
            domains.retain_mut(|rest| rest.split_off_first().map(|&node| order.push(node)).is_some());
        }
        order
    }

    /// Makes room for so many more values.
    pub fn reserve(&mut self, values: usize) {
        self.by_value.reserve(values);
    }

    /// Adds the nodes, and returns the value as it is shared between them.
    pub fn insert(&mut self, nodes: &[NodeId], value: &Text) -> Text {
        let id = self.by_value.get(value).unwrap_or_else(|| {
            let id = self.vacant.pop().unwrap_or_else(|| self.domains.grow() as DomainId);
            self.by_value.add(value.clone(), id);
            id
        });
        let domain = &mut self.domains[id as usize];
        if domain.members.is_empty() {
            domain.value = value.clone();
        }
        for &node in nodes {
            let index = node as usize;
            domain.insert(node);
            if self.domain_of.len() <= index {
                self.domain_of.resize(index + 1, NO_DOMAIN);
            }
            self.domain_of[index] = id;
            self.carriers.grow_and_insert(index);
        }
        self.carrier_count += nodes.len();
        domain.value.clone()
    }

    pub fn remove(&mut self, node: NodeId) {
        let Some(id) = self.domain_of(node) else { return };
        let index = node as usize;
        let domain = &mut self.domains[id as usize];
        domain.members.retain(|member| *member != node);
        if let Some(bits) = &mut domain.bits {
            bits.remove(index);
        }
        if domain.members.is_empty() {
            self.by_value.remove(&std::mem::take(domain).value);
            self.vacant.push(id);
        }
        self.domain_of[index] = NO_DOMAIN;
        self.carriers.remove(index);
        self.carrier_count -= 1;
    }
}

pub fn ids(set: &NodeSet) -> impl Iterator<Item = NodeId> + '_ {
    set.ones().map(|index| index as NodeId)
}
