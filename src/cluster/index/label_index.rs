//! The groups of pods by label, for selectors that span namespaces. Pairs are known by their hash.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::topology::{NodeId, NodeSet};
use crate::cluster::Labels;
use crate::cluster::fields::labels::hash_of_pair;

pub type GroupId = u32;

/// From this many groups a pair has its hosts kept, until half are left. Fewer are quick enough to visit.
pub const COMMON_FROM: usize = 64;

/// The groups that carry a common pair, and the nodes of their pods.
#[derive(Default)]
struct Common {
    /// Sorted.
    groups: Vec<GroupId>,
    nodes: NodeSet,
    pods_on: HashMap<NodeId, u32>,
}

impl Common {
    fn add_pod(&mut self, node: NodeId) {
        *self.pods_on.entry(node).or_default() += 1;
        self.nodes.grow_and_insert(node as usize);
    }

    fn remove_pod(&mut self, node: NodeId) {
        match self.pods_on.get_mut(&node) {
            Some(pods @ 2..) => *pods -= 1,
            _ => {
                self.pods_on.remove(&node);
                self.nodes.remove(node as usize);
            }
        }
    }
}

#[derive(Default)]
pub struct LabelIndex {
    /// The hash is in halves, which spares a quarter in padding.
    rare: BTreeSet<([u32; 2], GroupId)>,
    common: HashMap<u64, Common>,
}

fn pairs(labels: &Labels) -> impl Iterator<Item = u64> {
    labels.iter().map(|(key, value)| hash_of_pair(key, value))
}

fn halves(pair: u64) -> [u32; 2] {
    [(pair >> 32) as u32, pair as u32]
}

impl LabelIndex {
    pub fn carriers(&self, pair: u64) -> impl Iterator<Item = GroupId> + Clone {
        let rare = self.rare.range((halves(pair), 0)..=(halves(pair), GroupId::MAX)).map(|(_, group)| group);
        self.common.get(&pair).map_or(&[][..], |common| &common.groups).iter().chain(rare).copied()
    }

    /// `None` unless the pair is common.
    pub fn hosts(&self, pair: u64) -> Option<&NodeSet> {
        self.common.get(&pair).map(|common| &common.nodes)
    }

    /// For a group that has no pod yet.
    pub fn add_group<Nodes: Iterator<Item = NodeId>>(
        &mut self,
        id: GroupId,
        labels: &Labels,
        nodes_of: impl Fn(GroupId) -> Nodes,
    ) {
        for pair in pairs(labels) {
            if let Some(Common { groups, .. }) = self.common.get_mut(&pair) {
                groups.insert(groups.partition_point(|&held| held < id), id);
                continue;
            }
            self.rare.insert((halves(pair), id));
            if self.carriers(pair).nth(COMMON_FROM - 1).is_some() {
                let mut common = Common::default();
                for group in self.carriers(pair).collect::<Vec<_>>() {
                    self.rare.remove(&(halves(pair), group));
                    common.groups.push(group);
                    nodes_of(group).for_each(|node| common.add_pod(node));
                }
                self.common.insert(pair, common);
            }
        }
    }

    /// For a group that has no pod left.
    pub fn remove_group(&mut self, id: GroupId, labels: &Labels) {
        for pair in pairs(labels) {
            let Some(Common { groups, .. }) = self.common.get_mut(&pair) else {
                self.rare.remove(&(halves(pair), id));
                continue;
            };
            if let Ok(index) = groups.binary_search(&id) {
                groups.remove(index);
            }
            if groups.len() <= COMMON_FROM / 2 {
                self.rare.extend(groups.iter().map(|&group| (halves(pair), group)));
                self.common.remove(&pair);
            }
        }
    }

    pub fn add_pod(&mut self, labels: &Labels, node: NodeId) {
        pairs(labels).for_each(|pair| _ = self.common.entry(pair).and_modify(|common| common.add_pod(node)));
    }

    pub fn remove_pod(&mut self, labels: &Labels, node: NodeId) {
        pairs(labels).for_each(|pair| _ = self.common.entry(pair).and_modify(|common| common.remove_pod(node)));
    }
}
