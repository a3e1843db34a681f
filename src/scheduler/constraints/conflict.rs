//! Pods of the workload that keep each other out of a node, a domain or the whole cluster.

use super::own_pods::{PodTypeSet, Resident};
use crate::cluster::{NodeId, NodeSet, Nodes, Topology};
use crate::scheduler::Contested;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Node,
    /// A node without the key is in no domain, and takes any number.
    Domain(&'a Topology),
    Cluster,
}

pub struct Conflict<'a> {
    pub scope: Scope<'a>,
    /// One pod of these types keeps the pod out of its node, its domain or the cluster.
    pub rivals: PodTypeSet,
    pub about: Contested,
}

impl<'a> Conflict<'a> {
    pub fn topology(&self) -> Option<&'a Topology> {
        match self.scope {
            Scope::Domain(topology) => Some(topology),
            Scope::Node | Scope::Cluster => None,
        }
    }

    /// Adds its rivals to the conflict about the same thing, or else itself to the list.
    pub fn merge_into(self, conflicts: &mut Vec<Self>) {
        match conflicts.iter_mut().find(|known| known.about == self.about) {
            Some(known) => known.rivals = known.rivals | self.rivals,
            None => conflicts.push(self),
        }
    }

    /// Whether a rival on this node closes it.
    pub fn holds_on(&self, node: NodeId) -> bool {
        self.topology().is_none_or(|topology| topology.domain_of(node).is_some())
    }

    /// The nodes that are closed by the rivals among these pods, as far as those have one of the `present` types.
    pub fn closed_by(&self, nodes: &Nodes, pods: &[Resident], present: PodTypeSet) -> NodeSet {
        let mut rivals = Resident::nodes_of(pods, self.rivals & present);
        let mut closed = nodes.none();
        match self.scope {
            Scope::Node => closed.extend(rivals.map(|node| node as usize)),
            Scope::Domain(topology) => topology.add_domains_around(rivals, &mut closed),
            Scope::Cluster => closed.set_range(.., rivals.next().is_some()),
        }
        closed
    }

    /// How many rivals these nodes hold together.
    pub fn room_among(&self, nodes: &NodeSet) -> usize {
        match self.topology() {
            Some(topology) => topology.domains_meeting(nodes) + nodes.difference_count(topology.carriers()),
            None => nodes.count_ones(..),
        }
    }
}
