//! The nodes that refuse a pod wherever the workload's other pods stand.

use crate::cluster::{NodeSet, Nodes, Text, Topology};
use crate::scheduler::Refusal;

pub type Refusals = Vec<(Refusal, NodeSet)>;

#[derive(Clone)]
pub struct Exclusions {
    /// The nodes that are not excluded.
    pub open: NodeSet,
    pub refusals: Refusals,
    lists_every_reason: bool,
}

impl Exclusions {
    /// Lists each node once, under its first reason.
    pub fn by_first_reason(nodes: &Nodes) -> Self {
        Self { open: nodes.all().clone(), refusals: Vec::new(), lists_every_reason: false }
    }

    /// Lists each node under all its reasons, and so leaves `open` whole.
    pub fn by_every_reason(nodes: &Nodes) -> Self {
        Self { lists_every_reason: true, ..Self::by_first_reason(nodes) }
    }

    pub fn refuse(&mut self, why: Refusal, nodes: &NodeSet) {
        if self.open.is_disjoint(nodes) {
            return;
        }
        let mut refused = self.open.clone();
        refused.intersect_with(nodes);
        self.refusals.push((why, refused));
        if !self.lists_every_reason {
            self.open.difference_with(nodes);
        }
    }

    pub fn keep_only(&mut self, nodes: &NodeSet, why_not: Refusal) {
        if !self.open.is_subset(nodes) {
            let mut others = self.open.clone();
            others.difference_with(nodes);
            self.refuse(why_not, &others);
        }
    }

    pub fn require_label(&mut self, nodes: &Nodes, key: &Text) {
        self.keep_only(nodes.topology(key).map_or(&NodeSet::new(), Topology::carriers), Refusal::LacksKey(key.clone()));
    }
}
