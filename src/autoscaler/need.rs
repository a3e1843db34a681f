//! What new nodes are wanted for.

use std::collections::BTreeMap;

use super::offer::Uncertainty;
use crate::cluster::fields::labels::Operator;
use crate::cluster::fields::resources::Resources;
use crate::cluster::{Cluster, HOST_KEY, Nodes, Requirement, Text};
use crate::scheduler::devices::demands;
use crate::scheduler::{AdmittedPod, WorkLimit};

/// By group or pool, the capacity of the nodes that have been played, and their number as the resource `nodes`. The
/// autoscaler's own status knows nothing of them.
pub type Launched = BTreeMap<Text, Resources>;

#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a Nodes,
    pub namespace: &'a str,
    pub pod: &'a AdmittedPod<'a>,
    /// How many the workload runs at its peak.
    pub most_pods: usize,
    /// How the names start of the claims that its pods get from templates.
    pub claim_prefixes: &'a [String],
    /// Its pods are yet to get volumes for which a driver must have room.
    pub depends_on_capacity: bool,
    /// No node comes in these.
    pub lost_zones: &'a [Text],
    pub launched: &'a Launched,
    /// This uncertainty, and each before it, is taken to turn out well.
    pub lifted: Option<Uncertainty>,
    pub work: &'a WorkLimit,
}

impl Need<'_> {
    pub fn lifts(&self, why: Uncertainty) -> bool {
        self.lifted >= Some(why)
    }

    /// Whether the pods need what only a driver on the node publishes. Karpenter by default launches nothing for a claim
    /// of devices, and neither autoscaler can tell a new node's storage.
    pub fn depends_on_drivers(&self) -> bool {
        self.depends_on_capacity || !demands(self.cluster, self.namespace, &self.pod.shape).is_empty()
    }

    pub fn launched_by(&self, source: &str, resource: &str) -> i64 {
        self.launched.get(source).map_or(0, |capacity| capacity.amount(resource))
    }

    /// The labels by which the pods' bound volumes hold them to a place that is wider than one node.
    pub fn volume_places(&self) -> Vec<Requirement> {
        let Self { cluster, namespace, .. } = *self;
        let own = self.claim_prefixes.iter().flat_map(|prefix| cluster.claims.starting_with(namespace, prefix));
        let claims = self.pod.shape.claims.iter().chain(own.map(|(name, _)| name));
        let mut places = Vec::new();
        for volume in claims.filter_map(|claim| cluster.bound_volume(namespace, claim)) {
            let terms = volume.required_nodes.iter().flat_map(|required| &required.node_selector_terms);
            let located = volume.location.iter().map(|(key, value)| Requirement::new(key, Operator::In, value));
            for place in terms.flat_map(|term| &term.match_expressions).cloned().chain(located) {
                let names_a_node =
                    place.key == HOST_KEY || place.values.iter().any(|it| self.nodes.id_of(it).is_some());
                if place.operator == Operator::In && !names_a_node && !places.contains(&place) && places.len() < 16 {
                    places.push(place);
                }
            }
        }
        places
    }
}
