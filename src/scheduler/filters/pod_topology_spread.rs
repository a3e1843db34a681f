//! PodTopologySpread: `pkg/scheduler/framework/plugins/podtopologyspread/filtering.go`, for `DoNotSchedule`.

use std::rc::Rc;

use super::filter::Incoming;
use super::{node_affinity, taint_toleration};
use crate::cluster::{Inclusion, NodeSet, SpreadConstraint, Topology};
use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Constraint, DomainCounts, Rule, Skew, SpreadDomains};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    if applies(context, pod) {
        for written in context.affordable(pod.spec.hard_spread()) {
            exclusions.require_label(context.nodes, &written.topology_key);
        }
    }
}

pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    let all_domains = match incoming.like {
        Some(like) => like.skews().map(|skew| skew.domains.clone()).collect(),
        None => spread_domains(context, incoming.pod),
    };
    for domains in all_domains {
        let selector = domains.written.selector_for(&incoming.pod.shape.labels);
        let counted =
            incoming.matching(|other| selector.as_ref().is_some_and(|selector| selector.matches(&other.labels)));
        list.push(Constraint::Skew(Skew { domains, counted }));
    }
}

fn applies(context: &FilterContext, pod: &AdmittedPod) -> bool {
    pod.is_scheduled() && context.assumptions.heed(Rule::Spread)
}

fn spread_domains<'a>(context: &FilterContext<'a>, pod: &AdmittedPod<'a>) -> Vec<Rc<SpreadDomains<'a>>> {
    if !applies(context, pod) || context.is_incomplete() {
        return Vec::new();
    }
    let with_topology = |written: &'a SpreadConstraint| Some((written, context.nodes.topology(&written.topology_key)?));
    let keyed: Vec<_> = pod.spec.hard_spread().filter_map(with_topology).collect();
    let Some(((_, first), rest)) = keyed.split_first() else { return Vec::new() };
    let mut with_every_key = first.carriers().clone();
    rest.iter().for_each(|(_, topology)| with_every_key.intersect_with(topology.carriers()));

    let selected = node_affinity::selected(context.nodes, pod);
    let domains = keyed.into_iter().map(|(written, topology)| {
        let eligible = eligible(context, pod, written, &selected, with_every_key.clone());
        let others = count_others(context, pod, written, topology, &eligible);
        Rc::new(SpreadDomains::new(written, topology, eligible, others))
    });
    domains.collect()
}

/// Those of `nodes` whose pods count. By default node affinity is honoured and taints are not.
pub fn eligible(
    context: &FilterContext,
    pod: &AdmittedPod,
    written: &SpreadConstraint,
    selected: &NodeSet,
    mut nodes: NodeSet,
) -> NodeSet {
    if written.node_affinity_policy != Some(Inclusion::Ignore) {
        nodes.intersect_with(selected);
    }
    if written.node_taints_policy == Some(Inclusion::Honor) {
        taint_toleration::in_the_way(context, pod).for_each(|(_, tainted)| nodes.difference_with(tainted));
    }
    nodes
}

fn count_others(
    context: &FilterContext,
    pod: &AdmittedPod,
    written: &SpreadConstraint,
    topology: &Topology,
    eligible: &NodeSet,
) -> DomainCounts {
    let mut counts = DomainCounts::default();
    let Some(selector) = written.selector_for(&pod.shape.labels) else { return counts };
    for group in context.others_matching(&selector) {
        context.note_reach(&pod.shape, group);
        counts.add_eligible(topology, eligible, group.active_nodes());
    }
    counts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_domain_may_lead_the_poorest_by_max_skew() {
        let spread = |changes| {
            let written = merged(term("web", ZONE), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
            Case::of(json!({"topologySpreadConstraints": [merged(written, changes)]}))
        };
        let plain = || spread(json!({}));
        assert_takers([
            ("a node needs the key", plain(), "n0 n1 n2"),
            ("its own pods", plain().own_pods(&["n0"]), "n2"),
            ("another's", plain().neighbour("web", "n2", json!({})), "n0 n1"),
            ("even", plain().own_pods(&["n0", "n2"]), "n0 n1 n2"),
            ("a wider skew", spread(json!({"maxSkew": 2})).own_pods(&["n0"]), "n0 n1 n2"),
            ("too few domains", spread(json!({"minDomains": 3})).own_pods(&["n0", "n2"]), ""),
            ("a tainted domain counts", plain().tainted("n2", "NoSchedule").own_pods(&["n0"]), ""),
            (
                "unless taints are honoured",
                spread(json!({"nodeTaintsPolicy": "Honor"})).tainted("n2", "NoSchedule").own_pods(&["n0"]),
                "n0 n1",
            ),
            (
                "an empty selector counts nothing",
                spread(json!({"labelSelector": {"matchLabels": null}})).own_pods(&["n0"]),
                "n0 n1 n2",
            ),
        ]);
    }
}
