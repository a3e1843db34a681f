//! Cluster Autoscaler, which copies the nodes that a group has.

use std::collections::BTreeMap;

use super::group_names::GROUP_KEYS;
use crate::cluster::fields::labels::Operator;
use crate::cluster::{
    Cluster, HOST_KEY, Labels, Node, NodeId, NodeSet, NodeTerm, Nodes, Requirement, Text, ZONE_KEY, ids,
};
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::taint_toleration;
use crate::scheduler::usable::selected_nodes;

/// Whether the pod asks for groups by name, so that no pool that is made for it can take it.
pub fn is_pinned_to_groups(pod: &AdmittedPod) -> bool {
    let names_a_group = |key: &Text| GROUP_KEYS.contains(&key.as_str());
    let by_affinity = pod.spec.required_nodes().is_some_and(|required| {
        required.node_selector_terms.iter().all(|term| {
            term.match_expressions
                .iter()
                .any(|requirement| requirement.operator == Operator::In && names_a_group(&requirement.key))
        })
    });
    by_affinity || pod.node_selector.iter().any(|(key, _)| names_a_group(key))
}

/// The topology keys of the pod's hard rules.
pub fn spanned_keys<'a>(pod: &'a AdmittedPod) -> impl Iterator<Item = &'a Text> {
    let terms = pod.spec.required_affinity().iter().chain(pod.spec.required_anti_affinity());
    terms.map(|term| &term.topology_key).chain(pod.spec.hard_spread().map(|spread| &spread.topology_key))
}

/// Templates for new nodes: in each topology domain, an empty copy of the largest of `members` that the pod could use.
pub fn copies(cluster: &Cluster, nodes: &Nodes, pod: &AdmittedPod, members: &NodeSet) -> Vec<Node> {
    let keys: Vec<_> = spanned_keys(pod).filter(|key| *key != HOST_KEY).collect();
    let lasting = |node: &Node| {
        node.taints.iter().filter(|taint| !taint_toleration::is_passing(cluster, taint)).cloned().collect::<Box<[_]>>()
    };
    let size = |node: &Node| (node.allocatable.amount("cpu"), node.allocatable.amount("memory"));
    let mut templates = BTreeMap::new();
    for id in ids(&(&selected_nodes(nodes, pod) & members)) {
        let Some(node) =
            nodes.get(id).filter(|node| lasting(node).iter().all(|taint| taint_toleration::tolerates(pod, taint)))
        else {
            continue;
        };
        let provides = pod.shape.requests.iter().all(|(name, &amount)| node.allocatable.amount(name) >= amount);
        let place: Vec<_> = keys.iter().map(|key| node.labels.get(key)).chain([node.labels.get(ZONE_KEY)]).collect();
        if provides && templates.get(&place).is_none_or(|&(_, held)| size(held) < size(node)) {
            templates.insert(place, (id, node));
        }
    }
    let copy = |(id, node): (NodeId, &Node)| {
        let labels = node.labels.entries().filter(|(key, value)| key != HOST_KEY && value != nodes.name(id)).collect();
        Node { labels, taints: lasting(node), allocatable: node.allocatable.clone(), ..Node::default() }
    };
    templates.into_values().map(copy).filter(|node| is_selected(pod, &node.labels)).collect()
}

/// For a node whose name is not known yet.
pub fn is_selected(pod: &AdmittedPod, labels: &Labels) -> bool {
    static NAME: Text = Text::new_static("<new>");
    let value = |key: &Text| if key == HOST_KEY { Some(&NAME) } else { labels.get(key) };
    let matches = |term: &NodeTerm| {
        let shuns_another = |field: &Requirement| field.key == "metadata.name" && field.operator == Operator::NotIn;
        !(term.match_expressions.is_empty() && term.match_fields.is_empty())
            && term.match_expressions.iter().all(|requirement| requirement.admits(value(&requirement.key)))
            && term.match_fields.iter().all(shuns_another)
    };
    pod.is_scheduled()
        && pod.node_selector.iter().all(|(key, wanted)| value(key) == Some(wanted))
        && pod.spec.required_nodes().is_none_or(|required| required.node_selector_terms.iter().any(matches))
}
