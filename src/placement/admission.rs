//! What happens between a template and its pod: API defaults and the built-in admission plugins.

use std::sync::Arc;

use super::{quota, taints};
use crate::cluster::Cluster;
use crate::cluster::labels::{Labels, Text};
use crate::cluster::limits::{Limit, PriorityClass};
use crate::cluster::nodes::Nodes;
use crate::cluster::pod_shape::{PodShape, container_resources};
use crate::cluster::pod_spec::{Effect, PodSpec, Toleration};
use crate::cluster::quantity::display;
use crate::cluster::resources::{Requirements, Resources, Role, peak};
use crate::cluster::topology::NodeSet;
use crate::cluster::workload::{Template, WorkloadKind};

/// A pod as the scheduler will see it.
#[derive(Clone)]
pub struct Blueprint<'a> {
    pub shape: Arc<PodShape>,
    pub spec: &'a PodSpec,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub preempts: bool,
}

/// Why the API server would refuse every pod of a template.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection(pub String);

impl<'a> Blueprint<'a> {
    pub fn new(
        cluster: &Cluster,
        namespace: &str,
        kind: WorkloadKind,
        template: &'a Template,
        revision: &Text,
    ) -> Result<Self, Rejection> {
        let mut spec = std::borrow::Cow::Borrowed(&template.spec);
        let mut containers = container_resources(&spec);
        if let Some(pod_level) = &spec.resources {
            let requests = pod_level_requests(pod_level, &containers);
            spec.to_mut().resources = Some(Box::new(Requirements { requests, limits: pod_level.limits.clone() }));
        }
        let limits =
            || cluster.limit_ranges.within(namespace).flat_map(|(name, it)| it.limits.iter().map(move |it| (name, it)));
        for (_, limit) in limits().filter(|(_, limit)| limit.applies_to == "Container") {
            let default = limit.default.or(&limit.max);
            for (_, container) in &mut containers {
                container.requests = container.requests.or(&limit.default_request).or(&default).or(&limit.min);
                container.limits = container.limits.or(&default);
            }
        }

        let (mut node_selector, mut tolerations) = (spec.node_selector.clone(), added_tolerations(kind, &spec));
        tolerations.extend_from_slice(&spec.tolerations);
        if !spec.runtime_class_name.is_empty() {
            let name = &spec.runtime_class_name;
            let class = cluster.runtime_classes.named(name);
            let class = class.ok_or_else(|| Rejection(format!("there is no RuntimeClass {name}")))?;
            let wanted = &class.scheduling.node_selector;
            if let Some((key, _)) =
                wanted.iter().find(|(key, value)| node_selector.get(key).is_some_and(|own| own != *value))
            {
                return Err(Rejection(format!("its nodeSelector contradicts RuntimeClass {name} on {key}")));
            }
            if !spec.overhead.is_empty() && spec.overhead != class.overhead.pod_fixed {
                return Err(Rejection(format!("its overhead differs from that of RuntimeClass {name}")));
            }
            node_selector = node_selector.or(wanted);
            tolerations.extend_from_slice(&class.scheduling.tolerations);
            spec.to_mut().overhead = class.overhead.pod_fixed.clone();
        }

        let (priority_class, class) = priority_class(cluster, &spec.priority_class_name)?;
        let labels = template.labels.with(kind.revision_key(), revision.clone());
        let shape = PodShape { priority: class.value, priority_class, ..PodShape::new(labels, &spec, &containers) };
        for (name, limit) in limits() {
            check_limit(limit, &spec, &containers)
                .map_err(|broken| Rejection(format!("{broken} (LimitRange {name})")))?;
        }
        quota::check_stated(cluster, namespace, &shape, &spec, &containers)?;
        let preempts = class.preemption_policy != "Never";
        Ok(Self { shape: Arc::new(shape), spec: &template.spec, node_selector, tolerations, preempts })
    }

    /// The nodes that a DaemonSet makes a pod for. Its controller reads the template, and so misses a RuntimeClass.
    pub fn daemon_targets(&self, nodes: &Nodes) -> NodeSet {
        let tolerations = [&added_tolerations(WorkloadKind::DaemonSet, self.spec)[..], &self.spec.tolerations].concat();
        taints::usable(nodes, &Self { node_selector: self.spec.node_selector.clone(), tolerations, ..self.clone() })
    }

    /// The same pod in another revision.
    pub fn revised(&self, key: &str, revision: &Text) -> Self {
        let labels = self.shape.labels.with(key, revision.clone());
        let repels = self.spec.required_anti_affinity().iter().map(|term| term.for_pod(&labels)).collect();
        Self { shape: Arc::new(PodShape { labels, repels, ..PodShape::clone(&self.shape) }), ..self.clone() }
    }
}

/// With pod-level limits, a missing request is the containers' total if they state one, else the limit.
fn pod_level_requests(pod_level: &Requirements, containers: &[(Role, Requirements)]) -> Resources {
    if pod_level.limits.is_empty() {
        return pod_level.requests.clone();
    }
    let total = peak(containers.iter().map(|(role, it)| (*role, &it.requests)));
    let total = total.entries().filter(|(name, _)| matches!(name.as_str(), "cpu" | "memory")).collect();
    pod_level.requests.or(&total).or(&pod_level.limits)
}

fn added_tolerations(kind: WorkloadKind, spec: &PodSpec) -> Vec<Toleration> {
    let mut added = vec![
        Toleration::of("node.kubernetes.io/not-ready", Effect::NoExecute),
        Toleration::of("node.kubernetes.io/unreachable", Effect::NoExecute),
    ];
    if kind == WorkloadKind::DaemonSet {
        let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
        let conditions = conditions.chain(spec.host_network.then_some("network-unavailable"));
        added.extend(conditions.map(|name| Toleration::of(&format!("node.kubernetes.io/{name}"), Effect::NoSchedule)));
    }
    added
}

fn priority_class(cluster: &Cluster, name: &Text) -> Result<(Text, PriorityClass), Rejection> {
    let built_in = |value| Ok((name.clone(), PriorityClass { value, ..PriorityClass::default() }));
    match (name.as_str(), cluster.priority_classes.named(name)) {
        (_, Some(class)) => Ok((name.clone(), class.clone())),
        ("system-cluster-critical", _) => built_in(2_000_000_000),
        ("system-node-critical", _) => built_in(2_000_001_000),
        ("", _) => {
            let defaults = cluster.priority_classes.within("").filter(|(_, class)| class.global_default);
            let lowest = defaults.min_by_key(|(_, class)| class.value);
            lowest.map_or(built_in(0), |(name, class)| Ok((name.clone(), class.clone())))
        }
        _ => Err(Rejection(format!("there is no PriorityClass {name}"))),
    }
}

fn check_limit(limit: &Limit, spec: &PodSpec, containers: &[(Role, Requirements)]) -> Result<(), String> {
    match limit.applies_to.as_str() {
        "Container" => containers.iter().try_for_each(|(_, container)| check_bounds(limit, "a container", container)),
        "Pod" => {
            let pod_level = spec.resources.as_deref().cloned().unwrap_or_default();
            let requests = pod_level.requests.or(&peak(containers.iter().map(|(role, it)| (*role, &it.requests))));
            let limits = pod_level.limits.or(&peak(containers.iter().map(|(role, it)| (*role, &it.limits))));
            check_bounds(limit, "the pod", &Requirements { requests, limits })
        }
        _ => Ok(()),
    }
}

fn check_bounds(bounds: &Limit, subject: &str, Requirements { requests, limits }: &Requirements) -> Result<(), String> {
    for (name, &limit) in limits.iter() {
        if bounds.applies_to == "Container" && requests.amount(name) > limit {
            return Err(format!("{subject} requests more {name} than its limit of {}", display(name, limit)));
        }
    }
    for (name, &least) in bounds.min.iter() {
        if requests.get(name).is_none_or(|&it| it < least) || limits.get(name).is_some_and(|&it| it < least) {
            return Err(format!("{subject} must request at least {} {name}", display(name, least)));
        }
    }
    for (name, &most) in bounds.max.iter() {
        if limits.get(name).is_none_or(|&it| it > most) || requests.amount(name) > most {
            return Err(format!("{subject} must be limited to at most {} {name}", display(name, most)));
        }
    }
    for (name, ratio) in bounds.max_limit_request_ratio.iter() {
        let (request, limit) = (i128::from(requests.amount(name)), i128::from(limits.amount(name)));
        if request == 0 || limit == 0 || limit * 1000 > request * i128::from(ratio.millis()) {
            return Err(format!("{subject} breaks the allowed ratio of {name} limit to request"));
        }
    }
    Ok(())
}
