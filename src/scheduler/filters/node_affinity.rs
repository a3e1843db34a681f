//! NodeAffinity: `pkg/scheduler/framework/plugins/nodeaffinity`. `nodeSelector` and required node affinity must both hold.

use crate::cluster::fields::labels::Operator;
use crate::cluster::{NodeSelector, NodeSet, NodeTerm, Nodes, Requirement};
use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Refusal};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    if !pod.node_selector.is_empty() || pod.spec.required_nodes().is_some() {
        exclusions.keep_only(&selected(context.nodes, pod), Refusal::NotSelected);
    }
}

pub fn selected(nodes: &Nodes, pod: &AdmittedPod) -> NodeSet {
    let mut selected = nodes.all().clone();
    for (key, value) in pod.node_selector.iter() {
        selected.intersect_with(&meeting(nodes, &Requirement::new(key, Operator::In, value)));
    }
    if let Some(required) = pod.spec.required_nodes() {
        selected.intersect_with(&matching_any(nodes, required));
    }
    selected
}

pub fn matching_any(nodes: &Nodes, selector: &NodeSelector) -> NodeSet {
    let mut any = nodes.none();
    selector.node_selector_terms.iter().for_each(|term| any.union_with(&matching(nodes, term)));
    any
}

/// An empty term matches nothing, and nor does one that cannot be parsed.
pub fn matching(nodes: &Nodes, term: &NodeTerm) -> NodeSet {
    if (term.match_expressions.is_empty() && term.match_fields.is_empty()) || term.invalid_value().is_some() {
        return nodes.none();
    }
    let mut all = nodes.all().clone();
    term.match_expressions.iter().for_each(|requirement| all.intersect_with(&meeting(nodes, requirement)));
    for field in &term.match_fields {
        match (field.key.as_str(), field.operator, &*field.values) {
            ("metadata.name", Operator::In, [name]) => all.intersect_with(&nodes.only(name)),
            ("metadata.name", Operator::NotIn, [name]) => all.difference_with(&nodes.only(name)),
            _ => all.clear(),
        }
    }
    all
}

pub fn meeting(nodes: &Nodes, requirement: &Requirement) -> NodeSet {
    let mut labelled = nodes.none();
    if let Some(topology) = nodes.topology(&requirement.key) {
        match requirement.operator {
            Operator::Exists | Operator::DoesNotExist => labelled.union_with(topology.carriers()),
            Operator::In | Operator::NotIn => {
                let listed = requirement.values.iter().filter_map(|value| topology.with_value(value));
                listed.for_each(|domain| domain.add_to(&mut labelled));
            }
            Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte => {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn terms_are_alternatives_and_all_within_one_must_hold() {
        let demand =
            |key: &str, operator: &str, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
        let any_of = |terms| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
        let all_of = |demands| any_of(json!([{"matchExpressions": demands}]));
        assert_takers([
            ("a selector", Case::of(json!({"nodeSelector": {ZONE: "a"}})), "n0 n1"),
            ("NotIn, also without the label", Case::of(all_of(json!([demand(ZONE, "NotIn", &["a"])]))), "n2 n3"),
            ("Gt compares numbers", Case::of(all_of(json!([demand("rank", "Gt", &["1"])]))), "n2 n3"),
            ("both", Case::of(all_of(json!([demand(ZONE, "Exists", &[]), demand("rank", "Gt", &["1"])]))), "n2"),
            ("an empty term", Case::of(any_of(json!([{}]))), ""),
            ("either", Case::of(any_of(json!([{}, {"matchFields": [demand("metadata.name", "In", &["n3"])]}]))), "n3"),
        ]);
    }
}
