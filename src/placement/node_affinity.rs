//! `nodeSelector` and required node affinity.

use super::admission::Blueprint;
use crate::cluster::labels::{Operator, Requirement};
use crate::cluster::nodes::Nodes;
use crate::cluster::pod_spec::{NodeSelector, NodeTerm};
use crate::cluster::topology::NodeSet;

pub fn selected(nodes: &Nodes, pod: &Blueprint) -> NodeSet {
    let mut selected = nodes.all().clone();
    for (key, value) in pod.node_selector.iter() {
        selected.intersect_with(&meeting(nodes, &Requirement::new(key, Operator::In, value)));
    }
    if let Some(required) = pod.spec.required_nodes() {
        selected.intersect_with(&matching_any(nodes, required));
    }
    if !pod.spec.node_name.is_empty() {
        selected.intersect_with(&named(nodes, &pod.spec.node_name));
    }
    selected
}

pub fn matching_any(nodes: &Nodes, selector: &NodeSelector) -> NodeSet {
    let mut any = nodes.none();
    selector.node_selector_terms.iter().for_each(|term| any.union_with(&matching(nodes, term)));
    any
}

/// An empty term matches nothing.
pub fn matching(nodes: &Nodes, term: &NodeTerm) -> NodeSet {
    if term.match_expressions.is_empty() && term.match_fields.is_empty() {
        return nodes.none();
    }
    let mut all = nodes.all().clone();
    term.match_expressions.iter().for_each(|requirement| all.intersect_with(&meeting(nodes, requirement)));
    for field in &term.match_fields {
        match (field.key.as_str(), field.operator, &*field.values) {
            ("metadata.name", Operator::In, [name]) => all.intersect_with(&named(nodes, name)),
            ("metadata.name", Operator::NotIn, [name]) => all.difference_with(&named(nodes, name)),
            _ => all.clear(),
        }
    }
    all
}

fn named(nodes: &Nodes, name: &str) -> NodeSet {
    nodes.id_of(name).map(|id| id as usize).into_iter().collect()
}

pub fn meeting(nodes: &Nodes, requirement: &Requirement) -> NodeSet {
    let mut labelled = nodes.none();
    if let Some(topology) = nodes.topology(&requirement.key) {
        match requirement.operator {
            Operator::Exists | Operator::DoesNotExist => labelled.union_with(topology.carriers()),
            Operator::In | Operator::NotIn => {
                requirement
                    .values
                    .iter()
                    .filter_map(|it| topology.with_value(it))
                    .for_each(|it| it.add_to(&mut labelled));
            }
            _ => {
                let within = topology.domains().filter(|(_, domain)| requirement.admits(Some(&domain.value)));
                within.for_each(|(_, domain)| domain.add_to(&mut labelled));
            }
        }
    }
    if matches!(requirement.operator, Operator::NotIn | Operator::DoesNotExist) {
        labelled.symmetric_difference_with(nodes.all());
    }
    labelled
}
