//! The scheduler's filters, written plainly on JSON and sharing no code with the engine.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::objects::{Edit, REQUIRED};
use crate::support::{items, text};

pub struct Bound<'a> {
    pub pod: &'a Value,
    pub node: &'a Value,
    pub terminating: bool,
}

pub fn pod_of(workload: &Value, hash: &str) -> Value {
    let namespace = json!({"metadata": {"namespace": workload["metadata"]["namespace"]}});
    workload["spec"]["template"].clone().labelled("pod-template-hash", hash).with(namespace)
}

fn label<'a>(object: &'a Value, key: &Value) -> Option<&'a Value> {
    object["metadata"]["labels"].get(text(key))
}

fn has_labels(object: &Value, labels: &Value) -> bool {
    labels.as_object().into_iter().flatten().all(|(key, value)| object["metadata"]["labels"][key] == *value)
}

fn selects(rule: &Value, owner: &Value, other: &Value) -> bool {
    let same = |key: &Value| label(owner, key) == label(other, key);
    has_labels(other, &rule["labelSelector"]["matchLabels"])
        && items(&rule["matchLabelKeys"]).all(same)
        && !items(&rule["mismatchLabelKeys"]).any(same)
        && (rule["namespaceSelector"].is_object() || owner["metadata"]["namespace"] == other["metadata"]["namespace"])
}

fn share_domain(rule: &Value, a: &Value, b: &Value) -> bool {
    label(a, &rule["topologyKey"]).is_some_and(|value| Some(value) == label(b, &rule["topologyKey"]))
}

fn is_selected(pod: &Value, node: &Value) -> bool {
    let not_in = |it: &Value| !items(&it["values"]).any(|value| Some(value) == label(node, &it["key"]));
    let terms = &pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
    has_labels(node, &pod["spec"]["nodeSelector"])
        && (terms.is_null() || items(terms).any(|it| items(&it["matchExpressions"]).all(not_in)))
}

fn tolerates(pod: &Value, node: &Value) -> bool {
    items(&node["spec"]["taints"]).all(|taint| items(&pod["spec"]["tolerations"]).any(|it| it["key"] == taint["key"]))
}

fn millis(amount: &Value) -> u32 {
    text(amount)
        .strip_suffix('m')
        .map_or_else(|| text(amount).parse::<u32>().unwrap_or(0) * 1000, |it| it.parse().unwrap())
}

fn has_room(pod: &Value, node: &Value, bound: &[Bound]) -> bool {
    let here: Vec<_> = bound.iter().filter(|it| std::ptr::eq(it.node, node)).map(|it| it.pod).collect();
    let cpu = |pod: &Value| millis(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]);
    let has_port = |pod: &Value| pod["spec"]["containers"][0]["ports"].is_array();
    let room = &node["status"]["allocatable"];
    here.len() < text(&room["pods"]).parse::<usize>().unwrap()
        && (cpu(pod) == 0 || cpu(pod) + here.iter().map(|it| cpu(it)).sum::<u32>() <= millis(&room["cpu"]))
        && !(has_port(pod) && here.iter().any(|it| has_port(it)))
}

fn meets_affinity(pod: &Value, node: &Value, bound: &[Bound]) -> bool {
    let repels = |a: &Value, b: &Value, other_node| {
        items(&a["spec"]["affinity"]["podAntiAffinity"][REQUIRED])
            .any(|it| selects(it, a, b) && share_domain(it, node, other_node))
    };
    let terms = || items(&pod["spec"]["affinity"]["podAffinity"][REQUIRED]);
    let companions = || bound.iter().filter(|other| terms().all(|term| selects(term, pod, other.pod)));
    let has_key = |node, term: &Value| label(node, &term["topologyKey"]).is_some();
    let is_first =
        terms().all(|it| selects(it, pod, pod)) && !companions().any(|other| terms().any(|it| has_key(other.node, it)));
    !bound.iter().any(|other| repels(pod, other.pod, other.node) || repels(other.pod, pod, other.node))
        && terms().all(|term| {
            has_key(node, term) && (is_first || companions().any(|other| share_domain(term, node, other.node)))
        })
}

fn meets_spread(pod: &Value, node: &Value, nodes: &[&Value], bound: &[Bound]) -> bool {
    let rules = || items(&pod["spec"]["topologySpreadConstraints"]);
    let has_all_keys = |node| rules().all(|rule| label(node, &rule["topologyKey"]).is_some());
    has_all_keys(node)
        && rules().all(|rule| {
            let mut counts = BTreeMap::new();
            for &other in nodes {
                if has_all_keys(other)
                    && (rule["nodeAffinityPolicy"] == "Ignore" || is_selected(pod, other))
                    && (rule["nodeTaintsPolicy"] != "Honor" || tolerates(pod, other))
                {
                    let here = bound
                        .iter()
                        .filter(|it| std::ptr::eq(it.node, other) && !it.terminating && selects(rule, pod, it.pod));
                    *counts.entry(label(other, &rule["topologyKey"]).map(text)).or_insert(0) += here.count() as u64;
                }
            }
            let enough_domains = counts.len() as u64 >= rule["minDomains"].as_u64().unwrap_or(1);
            let least = if enough_domains { *counts.values().min().unwrap() } else { 0 };
            let count = counts[&label(node, &rule["topologyKey"]).map(text)] + u64::from(selects(rule, pod, pod));
            count <= least + rule["maxSkew"].as_u64().unwrap()
        })
}

pub fn fits(pod: &Value, node: &Value, nodes: &[&Value], bound: &[Bound]) -> bool {
    is_selected(pod, node)
        && tolerates(pod, node)
        && has_room(pod, node, bound)
        && meets_affinity(pod, node, bound)
        && meets_spread(pod, node, nodes, bound)
}
