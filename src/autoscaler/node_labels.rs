//! The labels that a node can get which is made to suit a pod.

use super::group_names::GROUP_KEYS;
use crate::cluster::fields::labels::Operator;
use crate::cluster::{HOST_KEY, Labels, NodePool, NodeTerm, Nodes, PodSpec, Requirement, Text, ZONE_KEY};
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::taint_toleration;

/// Labels that repeat the zone, for volumes and for older manifests.
const ZONE_ALIASES: [&str; 4] = [
    "failure-domain.beta.kubernetes.io/zone",
    "topology.ebs.csi.aws.com/zone",
    "topology.disk.csi.azure.com/zone",
    "topology.gke.io/zone",
];

/// No cloud has nearly so many in a region.
const MOST_ZONES: usize = 16;

/// How the keys start that a provider sets by itself. Karpenter's own are in its `pkg/apis/v1/labels.go`.
const WELL_KNOWN: [&str; 13] = [
    "topology.kubernetes.io/",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "beta.kubernetes.io/",
    "failure-domain.beta.kubernetes.io/",
    "karpenter.",
    "topology.k8s.aws/",
    "eks.amazonaws.com/instance-",
    "eks.amazonaws.com/capacity-reservation-",
    "eks.amazonaws.com/compute-type",
    "kubernetes.azure.com/",
];

/// A new node has any other label only if its pool sets it.
fn is_well_known(key: &str) -> bool {
    ZONE_ALIASES.contains(&key) || (WELL_KNOWN.iter().any(|start| key.starts_with(start)) && !GROUP_KEYS.contains(&key))
}

/// With those that a node has, or that are among the `named` keys.
fn with_zone_aliases<'k>(nodes: &Nodes, named: impl Iterator<Item = &'k Text> + Clone, labels: Labels) -> Labels {
    let Some(zone) = labels.get(ZONE_KEY) else { return labels };
    let is_in_use = |alias: &&str| nodes.topology(alias).is_some() || named.clone().any(|key| key == alias);
    labels.or(&ZONE_ALIASES
        .into_iter()
        .filter(is_in_use)
        .map(|alias| (Text::new_static(alias), zone.clone()))
        .collect())
}

/// Whether the pod asks for groups by name, so that no pool that is made for it can take it.
pub fn is_pinned_to_groups(pod: &AdmittedPod) -> bool {
    let names_a_group = |it: &Requirement| it.operator == Operator::In && GROUP_KEYS.contains(&it.key.as_str());
    choices(pod).iter().all(|choice| choice.iter().any(names_a_group))
}

/// The topology keys of the pod's hard rules.
pub fn spanned_keys<'a>(pod: &'a AdmittedPod) -> impl Iterator<Item = &'a Text> {
    let terms = pod.spec.required_affinity().iter().chain(pod.spec.required_anti_affinity());
    terms.map(|term| &term.topology_key).chain(pod.spec.hard_spread().map(|spread| &spread.topology_key))
}

/// For a node whose name is not known yet.
pub fn is_selected(pod: &AdmittedPod, labels: &Labels) -> bool {
    selects(&pod.node_selector, pod.spec, |key| labels.get(key).cloned())
}

/// The same for a node on which `label` finds each value.
pub fn selects(node_selector: &Labels, spec: &PodSpec, label: impl Fn(&Text) -> Option<Text>) -> bool {
    let value = |key: &Text| if key == HOST_KEY { Some(Text::new_static("<new>")) } else { label(key) };
    let matches = |term: &NodeTerm| {
        let shuns_another = |field: &Requirement| field.key == "metadata.name" && field.operator == Operator::NotIn;
        !(term.match_expressions.is_empty() && term.match_fields.is_empty())
            && term.invalid_value().is_none()
            && term.match_expressions.iter().all(|requirement| requirement.admits(value(&requirement.key).as_ref()))
            && term.match_fields.iter().all(shuns_another)
    };
    spec.node_name.is_empty()
        && node_selector.iter().all(|(key, wanted)| value(key).as_ref() == Some(wanted))
        && spec.required_nodes().is_none_or(|required| required.node_selector_terms.iter().any(matches))
}

/// A pool without limits that gives these keys any value.
pub fn pool_offering<'k>(keys: impl Iterator<Item = &'k Text>) -> NodePool {
    let offer = |key: &Text| Requirement { key: key.clone(), operator: Operator::NotIn, values: Box::default() };
    NodePool { requirements: keys.map(offer).collect(), can_grow: true, is_ready: true, ..NodePool::default() }
}

/// What the pod asks of a node's labels. Any one of the lists will do.
pub fn choices(pod: &AdmittedPod) -> Vec<Vec<Requirement>> {
    let selector = || pod.node_selector.iter().map(|(key, value)| Requirement::new(key, Operator::In, value));
    let terms = pod.spec.required_nodes().map_or(vec![&[][..]], |required| {
        required.node_selector_terms.iter().map(|term| &*term.match_expressions).collect()
    });
    terms.into_iter().take(16).map(|term| selector().chain(term.iter().cloned()).collect()).collect()
}

pub fn names_a_zone(key: &str) -> bool {
    key == ZONE_KEY || key == "topology.k8s.aws/zone-id" || ZONE_ALIASES.contains(&key)
}

/// Otherwise it uses all that its cloud offers it, which nothing in the cluster tells.
pub fn lists_its_zones(pool: &NodePool) -> bool {
    pool.labels.iter().any(|(key, _)| names_a_zone(key))
        || pool.requirements.iter().any(|offer| names_a_zone(&offer.key) && offer.operator == Operator::In)
}

/// Sets like the `known` one, where the chosen keys have values that no node has.
pub fn in_unseen_domains(
    known: &Labels,
    is_chosen: impl Fn(&Text) -> bool,
    pod: &AdmittedPod,
    most: usize,
) -> Vec<Labels> {
    if !spanned_keys(pod).any(|key| key != HOST_KEY && is_chosen(key)) {
        return Vec::new();
    }
    let in_domain = |number| -> Labels {
        let unseen = Text::from(format!("<domain {number}>"));
        known
            .entries()
            .map(|(key, value)| (key.clone(), if is_chosen(&key) { unseen.clone() } else { value }))
            .collect()
    };
    (0..most.min(MOST_ZONES)).map(in_domain).filter(|labels| is_selected(pod, labels)).collect()
}

/// The labels that the pool could give a node for this pod: one set for each domain that its rules tell apart. Its
/// `volumes` show further zones.
pub fn label_sets(nodes: &Nodes, pool: &NodePool, pod: &AdmittedPod, volumes: &[Requirement]) -> Vec<Labels> {
    if !pool.taints.iter().all(|taint| taint_toleration::tolerates(pod, taint)) {
        return Vec::new();
    }
    let zone = Text::new_static(ZONE_KEY);
    let named: Vec<_> = spanned_keys(pod).chain([&zone]).chain(volumes.iter().map(|place| &place.key)).collect();
    // An alias follows the zone.
    let spanned: Vec<_> = named.iter().copied().filter(|key| !ZONE_ALIASES.contains(&key.as_str())).collect();
    let mut all = Vec::new();
    for choice in choices(pod) {
        let requirements = || choice.iter().chain(&pool.requirements);
        let mut keys: Vec<_> =
            requirements().map(|requirement| &requirement.key).chain(spanned.iter().copied()).collect();
        keys.sort();
        keys.dedup();
        let mut sets = vec![pool.labels.clone()];
        let is_offered = |key: &Text| is_well_known(key) || pool.requirements.iter().any(|offer| offer.key == *key);
        for key in keys.into_iter().filter(|key| *key != HOST_KEY && !pool.labels.contains(key) && is_offered(key)) {
            let requirements: Vec<_> = requirements().filter(|requirement| requirement.key == *key).collect();
            let is_alike = |place: &&Requirement| {
                place.key == *key || (key == ZONE_KEY && ZONE_ALIASES.contains(&place.key.as_str()))
            };
            let suggested =
                requirements.iter().copied().chain(volumes.iter().filter(is_alike)).flat_map(suggested_values);
            let seen = nodes
                .topology(key)
                .into_iter()
                .flat_map(|topology| topology.domains())
                .map(|(_, domain)| domain.value.clone());
            let admitted = |value: &Text| requirements.iter().all(|requirement| requirement.admits(Some(value)));
            let mut values: Vec<_> = suggested.chain(seen).filter(admitted).collect();
            values.sort();
            values.dedup();
            if values.is_empty() {
                values.extend(Some(Text::new_static("<any>")).filter(admitted));
            }
            if values.is_empty() && requirements.iter().all(|requirement| requirement.admits(None)) {
                continue;
            }
            values.truncate(if spanned.contains(&key) { 16 } else { 1 });
            sets =
                sets.iter().flat_map(|set| values.iter().map(|value| set.with(key, value.clone()))).take(64).collect();
        }
        all.extend(
            sets.into_iter()
                .map(|labels| with_zone_aliases(nodes, named.iter().copied(), labels))
                .filter(|labels| is_selected(pod, labels)),
        );
    }
    all
}

fn suggested_values(requirement: &Requirement) -> Vec<Text> {
    let beside = |by: i64| {
        requirement
            .values
            .iter()
            .filter_map(|number| Some(number.parse::<i64>().ok()?.checked_add(by)?.to_string().into()))
            .collect()
    };
    match requirement.operator {
        Operator::In | Operator::Gte | Operator::Lte => requirement.values.to_vec(),
        Operator::Gt => beside(1),
        Operator::Lt => beside(-1),
        Operator::NotIn | Operator::Exists | Operator::DoesNotExist => Vec::new(),
    }
}
