//! Counts simulated new nodes by place: their values for the topology keys that matter to one pod. Nodes in one place
//! are interchangeable, so twenty similar pools cost no more than one.

use super::need::Need;
use crate::cluster::{HOST_KEY, Labels, Text};
use crate::scheduler::work::cost;

#[derive(Clone, Default)]
pub struct NewNodeCounts {
    /// The labels that can keep the pod off a node that it selects. `None` where any might, or a node's size.
    keys: Option<Vec<Text>>,
    /// For each place, its values for those keys and its number of new nodes.
    imagined: Vec<(Vec<Option<Text>>, usize)>,
}

impl NewNodeCounts {
    pub fn for_pod(Need { cluster, namespace, pod, claim_prefixes, work, .. }: Need) -> Self {
        let has_volumes =
            !claim_prefixes.is_empty() || !pod.shape.claims.is_empty() || !pod.spec.volumes.ephemeral.is_empty();
        if has_volumes || !pod.spec.required_affinity().is_empty() {
            return Self::default();
        }
        let repellers = cluster.pods.possible_repellers(namespace, &pod.shape.labels);
        let theirs =
            repellers.take_while(|_| work.spend(cost::POD_GROUP).is_ok()).flat_map(|group| &group.shape.repels);
        let terms = theirs.chain(&pod.shape.repels).map(|term| &term.topology_key);
        let keys = terms.chain(pod.spec.hard_spread().map(|spread| &spread.topology_key));
        let keys: std::collections::BTreeSet<_> = keys.filter(|key| *key != HOST_KEY).collect();
        Self { keys: Some(keys.into_iter().cloned().collect()), imagined: Vec::new() }
    }

    fn find(&self, labels: &Labels) -> Option<usize> {
        let keys = self.keys.as_ref()?;
        let values = || keys.iter().map(|key| labels.get(key));
        self.imagined.iter().position(|(known, _)| known.iter().map(Option::as_ref).eq(values()))
    }

    pub fn of(&mut self, labels: &Labels) -> usize {
        self.find(labels).unwrap_or_else(|| {
            self.imagined.push((self.keys.iter().flatten().map(|key| labels.get(key).cloned()).collect(), 0));
            self.imagined.len() - 1
        })
    }

    pub fn nodes_in(&self, place: usize) -> usize {
        self.imagined[place].1
    }

    pub fn add_node(&mut self, place: usize) {
        self.imagined[place].1 += 1;
    }

    /// Whether each of so many pods has a new node like this.
    pub fn is_served(&self, labels: &Labels, pods: usize) -> bool {
        self.find(labels).is_some_and(|place| self.nodes_in(place) >= pods)
    }

    pub fn are_all_served(&self, pods: usize) -> bool {
        self.keys.as_ref().is_some_and(Vec::is_empty) && self.is_served(&Labels::default(), pods)
    }
}
