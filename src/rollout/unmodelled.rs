//! What the engine does not model, and so answers with `unknown`.

use super::Question;
use super::forecast::Simulation;
use super::lineup::PER_POD_LABELS;
use crate::cluster::labels::Operator;
use crate::cluster::nodes::Nodes;
use crate::cluster::pod_spec::{Container, PodSpec};
use crate::cluster::pods::Group;
use crate::cluster::topology::Domain;
use crate::cluster::workload::WorkloadKind;
use crate::placement::taints;

/// Far beyond any real template. Past these, merely reading the rules would take longer than the budget allows.
pub fn is_oversized(spec: &PodSpec) -> bool {
    let sum =
        |size: fn(&Container) -> usize| spec.all_containers().map(|(_, container)| size(container)).sum::<usize>();
    let terms = spec.required_nodes().into_iter().flat_map(|it| &it.node_selector_terms);
    let terms = terms.chain(spec.preferred_nodes().iter().map(|it| &it.preference));
    let requirements = || terms.clone().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
    let comparisons = requirements().filter(|it| matches!(it.operator, Operator::Gt | Operator::Lt)).count();
    sum(|it| 1 + it.resources.requests.iter().chain(it.resources.limits.iter()).count()) > 1000
        || sum(|it| it.ports.len()) > 2000
        || requirements().count() + spec.node_selector.iter().count() + spec.tolerations.len() > 1000
        || spec.all_pod_terms().count() + spec.topology_spread_constraints.len() + spec.volumes.claims.len() > 1000
        || comparisons > 32
}

/// Reasons that rule out any verdict.
pub fn in_template(Question { cluster, workload, .. }: Question) -> Option<&'static str> {
    let spec = &workload.template.spec;
    let lacks_replica_set_quota = || {
        const COUNT: &str = "count/replicasets.apps";
        let mut quotas = cluster.quotas.within(&workload.namespace);
        quotas.any(|(_, quota)| {
            quota.spec.hard.get(COUNT).is_some_and(|&hard| hard - quota.status.used.amount(COUNT) < 2)
        })
    };
    if !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler") {
        Some("it uses another scheduler")
    } else if !spec.scheduling_gates.is_empty() {
        Some("it has scheduling gates")
    } else if !spec.resource_claims.is_empty() {
        Some("it claims devices")
    } else if spec.volumes.has_inline_disk {
        Some("it names a disk without a claim")
    } else if spec.tolerations.iter().any(|it| !matches!(it.operator.as_str(), "" | "Equal" | "Exists")) {
        Some("it has a toleration that compares numbers")
    } else if cluster.namespaces.named(&workload.namespace).is_some_and(|namespace| namespace.selects_nodes) {
        Some("its namespace has a node selector, which an optional admission plugin applies")
    } else if workload.id.kind == WorkloadKind::Deployment {
        lacks_replica_set_quota().then_some("its namespace is near its quota of ReplicaSets")
    } else {
        selects_single_pods(spec).then_some("its rules select pods by a label that differs from pod to pod")
    }
}

fn selects_single_pods(spec: &PodSpec) -> bool {
    let terms = spec.required_affinity().iter().chain(spec.required_anti_affinity());
    let terms = terms.flat_map(|it| [(&it.label_selector, &it.match_label_keys), (&None, &it.mismatch_label_keys)]);
    terms.chain(spec.hard_spread().map(|it| (&it.label_selector, &it.match_label_keys))).any(|(selector, keys)| {
        PER_POD_LABELS
            .iter()
            .any(|label| keys.iter().any(|key| key == label) || selector.as_ref().is_some_and(|it| it.mentions(label)))
    })
}

/// Reasons to doubt a stall, since the pods may have a way out that the engine cannot see.
pub fn way_out(simulation: &Simulation) -> Option<&'static str> {
    let (nodes, pod) = (simulation.question.nodes, simulation.pod());
    let labelled = |key, value| nodes.topology(key).and_then(|topology| topology.with_value(value));
    let may_use_virtual = labelled("type", "virtual-kubelet").is_some_and(|it| it.meets(&taints::usable(nodes, pod)));
    if !pod.spec.node_name.is_empty() {
        Some("it names its node, so the kubelet decides")
    } else if may_use_virtual || may_use_fargate(simulation) {
        Some("its pods may run on virtual nodes")
    } else if taints::untolerated(nodes, pod)
        .any(|(taint, _)| taint.key.contains('/') && pod.shape.requests.contains(&taint.key))
    {
        Some("an optional admission plugin may let it tolerate the taint named after a resource that it requests")
    } else {
        None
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
    let mut neighbours = cluster.pods.in_namespace(&workload.namespace).flat_map(Group::seats);
    nodes.all().is_subset(&fargate)
        || workload.template.labels.contains("eks.amazonaws.com/fargate-profile")
        || neighbours.any(|node| fargate.contains(node as usize))
}
