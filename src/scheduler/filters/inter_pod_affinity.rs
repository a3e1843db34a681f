//! InterPodAffinity: `pkg/scheduler/framework/plugins/interpodaffinity/filtering.go`. The pod's required affinity and
//! anti-affinity must hold, and so must the required anti-affinity of the pods that are there.

use std::rc::Rc;

use super::filter::Incoming;
use crate::cluster::{Cluster, Group, NodeSet, PodShape, PodTerm, Staying, Topology, ids};
use crate::scheduler::constraints::{Anchors, Exclusions, FilterContext, PodTypeSet, Scope};
use crate::scheduler::work::cost;
use crate::scheduler::{AdmittedPod, Affinity, Conflict, Constraint, Contested, Refusal, Rule};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    if !pod.is_scheduled() {
        return;
    }
    if context.assumptions.heed(Rule::Affinity) {
        for term in context.affordable(pod.spec.required_affinity()) {
            exclusions.require_label(context.nodes, &term.topology_key);
        }
    }
    for term in context.affordable(&pod.shape.repels) {
        exclusions.refuse(Refusal::Avoided(term.topology_key.clone()), &avoided(context, &pod.shape, term));
    }
    exclusions.refuse(Refusal::Repelled, &repelled(context, &pod.shape));
}

pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    if incoming.pod.is_scheduled() && context.assumptions.heed(Rule::AntiAffinity) {
        list.extend(conflicts(context, incoming).into_iter().map(Constraint::Conflict));
    }
    if incoming.pod.is_scheduled() && context.assumptions.heed(Rule::Affinity) {
        list.extend(affinity(context, incoming).map(Constraint::Affinity));
    }
}

/// Every group of pods that a term of a pod in `home` matches.
pub fn matches<'a>(cluster: &'a Cluster, home: &'a str, term: &'a PodTerm) -> impl Iterator<Item = &'a Group> {
    let selector = term.label_selector.as_ref();
    let (at_home, elsewhere) = if term.names_namespaces() { (None, selector) } else { (selector, None) };
    let is_everywhere = term.reaches_everywhere();
    let is_reached = move |group: &&Group| {
        is_everywhere || term.reaches(home, &group.namespace, &cluster.namespace_labels(&group.namespace))
    };
    let far = elsewhere.into_iter().flat_map(|selector| cluster.pods.matching_anywhere(selector)).filter(is_reached);
    at_home.into_iter().flat_map(move |selector| cluster.pods.matching(home, selector)).chain(far)
}

fn is_match(context: &FilterContext, term: &PodTerm, group: &Group) -> bool {
    term.selects(&group.shape.labels)
        && term.reaches(context.namespace, &group.namespace, &context.cluster.namespace_labels(&group.namespace))
}

/// Other workloads' pods that stay, and that a term of the workload's matches.
pub fn other_matches<'g>(context: &'g FilterContext, term: &'g PodTerm) -> impl Iterator<Item = &'g Group> {
    context.others(matches(context.cluster, context.namespace, term), |group| is_match(context, term, group))
}

/// The nodes that one of the pod's anti-affinity terms bans for other workloads' pods.
fn avoided(context: &FilterContext, pod: &PodShape, term: &PodTerm) -> NodeSet {
    let mut banned = context.nodes.none();
    let Some(topology) = context.nodes.topology(&term.topology_key) else { return banned };
    if let Some(hosts) = indexed_hosts(context, pod, term, topology) {
        topology.add_domains_around(ids(hosts), &mut banned);
    } else if context.can_afford_a_scan(term) {
        let groups = other_matches(context, term);
        // Two short loops let the processor fetch many groups from memory at once.
        let groups: Vec<_> = groups.collect();
        if !topology.is_per_node() {
            groups.iter().for_each(|group| context.note_reach(pod, group));
        }
        topology.add_domains_around(groups.into_iter().flat_map(|group| context.nodes_held_by(group)), &mut banned);
    }
    banned
}

/// The nodes of a term's matches, where no match needs telling apart by its namespace, owner or priority.
fn indexed_hosts<'a>(
    context: &FilterContext<'a>,
    pod: &PodShape,
    term: &PodTerm,
    topology: &Topology,
) -> Option<&'a NodeSet> {
    let pods = &context.cluster.pods;
    let may_preempt_afar =
        || !topology.is_per_node() && pods.lowest_priority().is_some_and(|lowest| lowest < pod.priority);
    let all_alike = term.reaches_everywhere()
        && context.assumptions.staying == Staying::All
        && !may_preempt_afar()
        && context.nodes.moved().is_empty()
        && (topology.is_per_node() || context.nodes.dead().is_clear())
        && !context.own_groups().any(|group| term.selects(&group.shape.labels));
    if all_alike { pods.hosts_of(term.label_selector.as_ref()?) } else { None }
}

/// The nodes from which other workloads' anti-affinity bans the pod.
fn repelled(context: &FilterContext, pod: &PodShape) -> NodeSet {
    let mut banned = context.nodes.none();
    for group in context.others(context.cluster.pods.possible_repellers(context.namespace, &pod.labels), |_| true) {
        for term in &group.shape.repels {
            if term.selects(&pod.labels)
                && term.reaches(&group.namespace, context.namespace, &context.namespace_labels)
                && let Some(topology) = context.nodes.topology(&term.topology_key)
            {
                if !topology.is_per_node() {
                    context.note_reach(pod, group);
                }
                topology.add_domains_around(context.nodes_held_by(group), &mut banned);
            }
        }
    }
    banned
}

/// Anti-affinity between the pod and the workload's others, in both directions.
fn conflicts<'a>(context: &FilterContext<'a>, incoming: &Incoming) -> Vec<Conflict<'a>> {
    let pod = &incoming.pod.shape;
    let mut conflicts: Vec<Conflict> = Vec::new();
    for (id, other) in (0..).zip(&incoming.own.types) {
        let ours = pod.repels.iter().map(|term| (term, &other.shape.labels, true));
        let theirs = other.shape.repels.iter().map(|term| (term, &pod.labels, false));
        for (term, labels, is_ours) in ours.chain(theirs).take_while(|_| context.can_afford(cost::TERM_MATCH)) {
            let key = &term.topology_key;
            let Some(topology) = context.nodes.topology(key) else { continue };
            if !context.matches_own(term, labels) {
                continue;
            }
            let own_key = Contested::Key(key.clone());
            if conflicts.iter().any(|known| known.about == own_key && known.rivals.has(id)) {
                continue;
            }
            let is_per_node = topology.is_per_node() && incoming.open.is_subset(topology.carriers());
            let conflict = Conflict {
                scope: if is_per_node { Scope::Node } else { Scope::Domain(topology) },
                rivals: PodTypeSet::of(id),
                about: if is_ours { own_key } else { Contested::TheirKey(key.clone()) },
            };
            conflict.merge_into(&mut conflicts);
        }
    }
    conflicts
}

/// An existing pod counts only if it matches every term.
fn affinity<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>) -> Option<Affinity<'a>> {
    let pod = &incoming.pod.shape;
    let written = Some(incoming.pod.spec.required_affinity()).filter(|terms| !terms.is_empty())?;
    let terms: Vec<_> = written.iter().map(|term| term.for_pod(&pod.labels)).collect();
    let companions = incoming.matching(|other| terms.iter().all(|term| context.matches_own(term, &other.labels)));
    let anchors = match incoming.like {
        Some(like) => like.affinity()?.terms.clone(),
        None => anchors(context, pod, &terms)?,
    };
    let affinity = Affinity { terms: anchors, companions };
    // `best_case` assumes that other workloads' matching pods are everywhere, so only affinity among its own pods remains.
    (!context.assumptions.best_case || affinity.lets_a_first_pod_go_anywhere()).then_some(affinity)
}

/// `None` if no node has one of the keys, which excludes them all.
fn anchors<'a>(context: &FilterContext<'a>, pod: &PodShape, terms: &[PodTerm]) -> Option<Rc<[Anchors<'a>]>> {
    let FilterContext { cluster, namespace, nodes, .. } = *context;
    let topologies: Vec<_> = terms.iter().map(|term| nodes.topology(&term.topology_key)).collect::<Option<_>>()?;
    let (first, rest) = terms.split_first()?;
    let matches_rest = |group: &&Group| rest.iter().all(|term| is_match(context, term, group));
    let groups = context.as_moved(matches(cluster, namespace, first), |group| is_match(context, first, group));
    let groups = groups.filter(|group| !context.owns(group));
    let groups: Vec<_> = groups.filter(matches_rest).inspect(|group| context.note_reach(pod, group)).collect();
    let anchors = topologies.into_iter().map(|topology| {
        let mut anchored = nodes.none();
        topology
            .add_domains_around(context.charged(groups.iter().copied()).flat_map(Group::active_nodes), &mut anchored);
        Anchors { topology, nodes: anchored }
    });
    Some(anchors.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn anti_affinity_bans_domains_in_both_directions() {
        let avoiding = |term| json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}});
        let elsewhere = merged(term("db", HOST), json!({"namespaces": ["other"]}));
        assert_takers([
            ("by node", Case::of(avoiding(term("web", HOST))).own_pods(&["n0", "n3"]), "n1 n2"),
            (
                "a node without the key takes any number",
                Case::of(avoiding(term("web", ZONE))).own_pods(&["n0", "n3"]),
                "n2 n3",
            ),
            ("another's pods", Case::of(avoiding(term("db", ZONE))).neighbour("db", "n1", json!({})), "n2 n3"),
            ("another's rule", Case::of(json!({})).neighbour("db", "n1", avoiding(term("web", ZONE))), "n2 n3"),
            (
                "only the namespaces named",
                Case::of(avoiding(elsewhere)).neighbour("db", "n1", json!({})),
                "n0 n1 n2 n3",
            ),
        ]);
    }

    #[test]
    fn affinity_needs_a_companion_unless_the_pod_is_its_own_first() {
        let beside = |terms| Case::of(json!({"affinity": {"podAffinity": {REQUIRED: terms}}}));
        assert_takers([
            ("no companion", beside(json!([term("db", ZONE)])), ""),
            ("a companion", beside(json!([term("db", ZONE)])).neighbour("db", "n1", json!({})), "n0 n1"),
            ("its own first", beside(json!([term("web", ZONE)])), "n0 n1 n2"),
            ("its own second", beside(json!([term("web", ZONE)])).own_pods(&["n2"]), "n2"),
            (
                "one pod must match every term",
                beside(json!([term("db", ZONE), term("cache", ZONE)])).neighbour("db", "n1", json!({})).neighbour(
                    "cache",
                    "n1",
                    json!({}),
                ),
                "",
            ),
        ]);
    }
}
