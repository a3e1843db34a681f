//! What the engine does not model, and so answers with `unknown`.

use super::devices;
use super::forecast::Unmodelled;
use super::ownership::PER_POD_LABELS;
use super::question::Question;
use super::simulation::Simulation;
use crate::cluster::fields::labels::Operator;
use crate::cluster::fields::pod_spec::{Container, has_default_filters};
use crate::cluster::index::topology::Domain;
use crate::cluster::{Cluster, Group, Nodes, PodSpec, Selector, StrategyType, Taint, Text};
use crate::scheduler::filters::node_declared_features;
use crate::scheduler::filters::taint_toleration::untolerated;
use crate::scheduler::usable::usable_nodes;

// Far beyond any real template. Past these, merely reading the rules would take longer than the work limit allows.
const MOST_ENTRIES: usize = 1000;
const MOST_PORTS: usize = 2000;
const MOST_COMPARISONS: usize = 32;

pub fn is_oversized(spec: &PodSpec) -> bool {
    let sum =
        |size: fn(&Container) -> usize| spec.all_containers().map(|(_, container)| size(container)).sum::<usize>();
    let resource_entries =
        sum(|container| 1 + container.resources.requests.iter().chain(container.resources.limits.iter()).count());
    let terms = spec.node_terms().iter();
    let terms = terms.chain(spec.preferred_nodes().iter().map(|preferred| &preferred.preference));
    let requirements = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
    let node_rules = requirements.clone().count() + spec.node_selector.iter().count() + spec.tolerations.len();
    let pod_rules = spec.all_pod_terms().count()
        + spec.topology_spread_constraints.len()
        + spec.resource_claims.len()
        + spec.volumes.claims.len()
        + spec.volumes.ephemeral.len();
    resource_entries.max(node_rules).max(pod_rules) > MOST_ENTRIES
        || sum(|container| container.ports.len()) > MOST_PORTS
        || requirements.filter(|requirement| matches!(requirement.operator, Operator::Gt | Operator::Lt)).count()
            > MOST_COMPARISONS
}

/// Reasons that rule out any verdict.
pub fn in_template(Question { cluster, workload, .. }: Question) -> Option<Unmodelled> {
    let is_newer = workload.strategy.kind == StrategyType::Unknown;
    in_pod(cluster, &workload.namespace, &workload.template.spec)
        .or(is_newer.then_some(Unmodelled::NewerStrategy))
        .or_else(|| devices::in_running_pods(cluster, workload))
}

pub fn in_pod(cluster: &Cluster, namespace: &str, spec: &PodSpec) -> Option<Unmodelled> {
    if !has_default_filters(&spec.scheduler_name) {
        Some(Unmodelled::OtherScheduler)
    } else if spec.scheduling_group.0 {
        Some(Unmodelled::PodGroup)
    } else if spec.has_unknown_rules() {
        Some(Unmodelled::NewerRule)
    } else if spec.required_feature().is_some() && !node_declared_features::applies(&cluster.nodes) {
        Some(Unmodelled::UndeclaredFeatures)
    } else if !spec.scheduling_gates.is_empty() {
        Some(Unmodelled::SchedulingGates)
    } else if let Some(why) = devices::in_pod(cluster, namespace, spec) {
        Some(why)
    } else if spec.volumes.has_inline_disk {
        Some(Unmodelled::InlineDisk)
    } else if spec.tolerations.iter().any(|toleration| !matches!(toleration.operator.as_str(), "" | "Equal" | "Exists"))
    {
        Some(Unmodelled::NumericToleration)
    } else if cluster.namespaces.named(namespace).is_some_and(|namespace| namespace.selects_nodes) {
        Some(Unmodelled::NamespaceNodeSelector)
    } else {
        None
    }
}

/// For the kinds whose pods have [`PER_POD_LABELS`].
pub fn selects_single_pods(question: Question) -> Option<Unmodelled> {
    let spec = &question.workload.template.spec;
    let names_one = |selector: &Option<Selector>, keys: &[Text]| {
        PER_POD_LABELS.iter().any(|label| {
            keys.iter().any(|key| key == label) || selector.as_ref().is_some_and(|selector| selector.mentions(label))
        })
    };
    let mut terms = spec.required_affinity().iter().chain(spec.required_anti_affinity());
    let selects = terms.any(|term| {
        names_one(&term.label_selector, &term.match_label_keys) || names_one(&None, &term.mismatch_label_keys)
    }) || spec.hard_spread().any(|spread| names_one(&spread.label_selector, &spread.match_label_keys));
    selects.then_some(Unmodelled::PerPodLabels)
}

/// Reasons to doubt a stall, since the pods may have a way out that the engine cannot see.
pub fn way_out(simulation: &Simulation) -> Option<Unmodelled> {
    let nodes = simulation.question.nodes;
    let pod = simulation.pod();
    let virtual_nodes = nodes.topology("type").and_then(|types| types.with_value("virtual-kubelet"));
    let is_for_a_resource = |taint: &Taint| taint.key.contains('/') && pod.shape.requests.contains(&taint.key);
    if !pod.is_scheduled() {
        Some(Unmodelled::NamedNode)
    } else if virtual_nodes.is_some_and(|domain| domain.meets(&usable_nodes(nodes, pod))) || may_use_fargate(simulation)
    {
        Some(Unmodelled::VirtualNodes)
    } else {
        untolerated(nodes, pod).any(|(taint, _)| is_for_a_resource(taint)).then_some(Unmodelled::ResourceTaint)
    }
}

pub fn fargate_nodes(nodes: &Nodes) -> Option<&Domain> {
    nodes.topology("eks.amazonaws.com/compute-type")?.with_value("fargate")
}

/// A profile selects pods by namespace and label, and is no API object. So only where pods run can show one.
fn may_use_fargate(simulation: &Simulation) -> bool {
    let Question { cluster, nodes, workload, .. } = simulation.question;
    let Some(domain) = fargate_nodes(nodes) else { return false };
    let mut fargate = nodes.none();
    domain.add_to(&mut fargate);
    let mut neighbours = cluster.pods.in_namespace(&workload.namespace).flat_map(Group::active_nodes);
    nodes.all().is_subset(&fargate)
        || workload.template.labels.contains("eks.amazonaws.com/fargate-profile")
        || neighbours.any(|node| fargate.contains(node as usize))
}
