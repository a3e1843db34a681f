//! The nodes that have each taint.

use std::collections::BTreeMap;

use super::topology::{NodeId, NodeSet};
use crate::cluster::Taint;

#[derive(Clone, Default)]
pub struct TaintIndex(BTreeMap<Taint, NodeSet>);

impl TaintIndex {
    pub fn iter(&self) -> impl Iterator<Item = (&Taint, &NodeSet)> {
        self.0.iter()
    }

    pub fn insert(&mut self, node: NodeId, taints: &[Taint]) {
        for taint in taints {
            self.0.entry(taint.clone()).or_default().grow_and_insert(node as usize);
        }
    }

    pub fn remove(&mut self, node: NodeId, taints: &[Taint]) {
        for taint in taints {
            if let Some(tainted) = self.0.get_mut(taint) {
                tainted.remove(node as usize);
                if tainted.is_clear() {
                    self.0.remove(taint);
                }
            }
        }
    }
}
