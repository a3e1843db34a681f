//! Required pod affinity: the pod must share a topology domain with a matching pod.

use std::rc::Rc;

use super::own_pods::{Matched, Resident};
use crate::cluster::{NodeSet, Topology};

/// One required term.
pub struct Anchors<'a> {
    pub topology: &'a Topology,
    /// The nodes whose domain holds another workload's pod that matches every term.
    pub nodes: NodeSet,
}

pub struct Affinity<'a> {
    pub terms: Rc<[Anchors<'a>]>,
    /// The workload's own pods that match every term.
    pub companions: Matched,
}

impl Affinity<'_> {
    pub fn has_anchors(&self) -> bool {
        self.terms.iter().any(|anchors| !anchors.nodes.is_clear())
    }

    /// A pod that matches its own affinity may go anywhere while no other pod does.
    pub fn lets_a_first_pod_go_anywhere(&self) -> bool {
        self.companions.itself && !self.has_anchors()
    }

    /// Whether a companion on this node would be in any term's domain.
    pub fn counts_on(&self, node: usize) -> bool {
        self.terms.iter().any(|anchors| anchors.topology.carriers().contains(node))
    }

    /// Narrows `nodes` to those where other workloads' pods meet it.
    pub fn keep_anchored(&self, nodes: &mut NodeSet) {
        self.terms.iter().for_each(|anchors| nodes.intersect_with(&anchors.nodes));
    }

    /// Those of `among` where it is not met, if the workload has exactly these pods.
    pub fn unmet(&self, pods: &[Resident], among: &NodeSet) -> NodeSet {
        let companions = Resident::nodes_of(pods, self.companions.types);
        let mut met = among.clone();
        if !self.lets_a_first_pod_go_anywhere() || companions.clone().any(|node| self.counts_on(node as usize)) {
            for anchors in self.terms.iter() {
                let mut anchored = anchors.nodes.clone();
                anchors.topology.add_domains_around(companions.clone(), &mut anchored);
                met.intersect_with(&anchored);
            }
        }
        met.symmetric_difference_with(among);
        met
    }
}
