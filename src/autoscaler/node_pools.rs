//! Karpenter and GKE's auto-provisioning, which make a node to suit the pod.

use super::group_names::{GKE_POOL_KEY, GROUP_KEYS};
use super::node_groups::{is_selected, spanned_keys};
use crate::cluster::fields::labels::Operator;
use crate::cluster::{HOST_KEY, Labels, NodeGroup, NodePool, Nodes, Requirement, Text, ZONE_KEY, ids};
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

fn with_zone_aliases(nodes: &Nodes, labels: Labels) -> Labels {
    let Some(zone) = labels.get(ZONE_KEY) else { return labels };
    let in_use = ZONE_ALIASES.into_iter().filter(|alias| nodes.topology(alias).is_some());
    labels.or(&in_use.map(|alias| (Text::new_static(alias), zone.clone())).collect())
}

/// Autopilot names its nodes `gk3-`, and auto-provisioning its pools `nap-`.
pub fn is_auto_provisioned(nodes: &Nodes, groups: &[&NodeGroup]) -> bool {
    let is_autopilot = |node| nodes.name(node).starts_with("gk3-");
    let mut pools = nodes.topology(GKE_POOL_KEY).into_iter().flat_map(|pools| pools.domains());
    pools.any(|(_, pool)| pool.value.starts_with("nap-") || is_autopilot(pool.members()[0]))
        || groups.iter().any(|group| group.name.contains("/gk3-") || group.name.contains("-nap-"))
        || (nodes.count() > 0 && ids(nodes.all()).all(is_autopilot))
}

/// The pool that GKE would make. It has GKE's own labels, and any that the pod both selects and tolerates.
pub fn auto_provisioned_pool(pod: &AdmittedPod) -> NodePool {
    let terms = pod.spec.required_nodes().into_iter().flat_map(|required| &required.node_selector_terms);
    let asked = terms.flat_map(|term| &term.match_expressions).map(|requirement| &requirement.key);
    let is_offered = |key: &&Text| {
        let is_gke_s_own = key.starts_with("cloud.google.com/") || key.contains(".gke.io/");
        *key != GKE_POOL_KEY && (is_gke_s_own || pod.tolerations.iter().any(|toleration| toleration.key == **key))
    };
    let offer = |key: &Text| Requirement { key: key.clone(), operator: Operator::NotIn, values: Box::default() };
    let keys = asked.chain(pod.node_selector.iter().map(|(key, _)| key));
    let requirements = keys.filter(is_offered).map(offer).collect();
    NodePool { requirements, can_grow: true, is_ready: true, ..NodePool::default() }
}

/// What the pod asks of a node's labels. Any one of the lists will do.
pub fn choices(pod: &AdmittedPod) -> Vec<Vec<Requirement>> {
    let selector = || pod.node_selector.iter().map(|(key, value)| Requirement::new(key, Operator::In, value));
    let terms = pod.spec.required_nodes().map_or(vec![&[][..]], |required| {
        required.node_selector_terms.iter().map(|term| &*term.match_expressions).collect()
    });
    terms.into_iter().take(16).map(|term| selector().chain(term.iter().cloned()).collect()).collect()
}

fn names_a_zone(key: &str) -> bool {
    key == ZONE_KEY || key == "topology.k8s.aws/zone-id" || ZONE_ALIASES.contains(&key)
}

/// A pool that lists no zones uses all that its cloud offers it, which nothing in the cluster tells.
pub fn label_sets_in_unseen_zones(nodes: &Nodes, pool: &NodePool, pod: &AdmittedPod, most_pods: usize) -> Vec<Labels> {
    let lists_zones = pool.labels.iter().any(|(key, _)| names_a_zone(key))
        || pool.requirements.iter().any(|offer| names_a_zone(&offer.key) && offer.operator == Operator::In);
    if lists_zones || !spanned_keys(pod).any(|key| names_a_zone(key)) {
        return Vec::new();
    }
    let Some(known) = label_sets(nodes, pool, pod).into_iter().next() else { return Vec::new() };
    let in_zone = |number| -> Labels {
        let zone = Text::from(format!("<zone {number}>"));
        known
            .entries()
            .map(|(key, value)| (key.clone(), if names_a_zone(&key) { zone.clone() } else { value }))
            .collect()
    };
    (0..most_pods.min(MOST_ZONES)).map(in_zone).filter(|labels| is_selected(pod, labels)).collect()
}

/// The labels that the pool could give a node for this pod: one set for each domain that its rules tell apart.
pub fn label_sets(nodes: &Nodes, pool: &NodePool, pod: &AdmittedPod) -> Vec<Labels> {
    if !pool.taints.iter().all(|taint| taint_toleration::tolerates(pod, taint)) {
        return Vec::new();
    }
    let zone = Text::new_static(ZONE_KEY);
    let spanned: Vec<_> = spanned_keys(pod).chain([&zone]).collect();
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
            let named = requirements.iter().flat_map(|requirement| suggested_values(requirement));
            let seen = nodes
                .topology(key)
                .into_iter()
                .flat_map(|topology| topology.domains())
                .map(|(_, domain)| domain.value.clone());
            let admitted = |value: &Text| requirements.iter().all(|requirement| requirement.admits(Some(value)));
            let mut values: Vec<_> = named.chain(seen).filter(admitted).collect();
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
            sets.into_iter().map(|labels| with_zone_aliases(nodes, labels)).filter(|labels| is_selected(pod, labels)),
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
