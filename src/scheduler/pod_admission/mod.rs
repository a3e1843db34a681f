//! What happens between a template and its pod: API defaults, then the built-in plugins of `plugin/pkg/admission/`.

pub mod claim_quota;
pub mod learned;
mod limit_ranger;
mod rejection;
pub mod resource_quota;
pub mod vertical;

use std::borrow::Cow;
use std::sync::Arc;

pub use rejection::{BrokenBound, Rejection};

use crate::cluster::fields::pod_spec::Effect;
use crate::cluster::fields::resources::{Resources, peak};
use crate::cluster::records::limits::{PriorityClass, RuntimeClass};
use crate::cluster::records::pod_shape::{container_resources, sways};
use crate::cluster::{Cluster, Labels, PodShape, PodSpec, Requirements, Role, Text, Toleration};

/// A pod as the scheduler will see it.
#[derive(Clone)]
pub struct AdmittedPod<'a> {
    pub shape: Arc<PodShape>,
    pub spec: &'a PodSpec,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub preempts: bool,
}

impl<'a> AdmittedPod<'a> {
    /// `labels` and `tolerations` are those that its controller gives it; the template's tolerations are added.
    pub fn new(
        cluster: &Cluster,
        namespace: &str,
        template: &'a PodSpec,
        labels: Labels,
        mut tolerations: Vec<Toleration>,
    ) -> Result<Self, Rejection> {
        let mut spec = Cow::Borrowed(template);
        let mut containers = container_resources(&spec);
        if let Some(pod_level) = &spec.resources {
            let requests = pod_level_requests(pod_level, &containers);
            spec.to_mut().resources = Some(Box::new(Requirements { requests, limits: pod_level.limits.clone() }));
        }
        limit_ranger::fill_in_defaults(cluster, namespace, &mut containers);

        let mut node_selector = spec.node_selector.clone();
        if let Some(project) = cluster.project_selector(namespace) {
            if let Some(key) = contradiction(&node_selector, project) {
                return Err(Rejection::ContradictsProject { key });
            }
            node_selector = node_selector.or(project);
        }
        tolerations.extend(default_tolerations());
        tolerations.extend_from_slice(&spec.tolerations);
        if let Some(class) = runtime_class(cluster, template)? {
            node_selector = node_selector.or(&class.scheduling.node_selector);
            tolerations.extend_from_slice(&class.scheduling.tolerations);
            spec.to_mut().overhead = class.overhead.pod_fixed.clone();
        }

        let (priority_class, class) = priority_class(cluster, &spec.priority_class_name)?;
        if let Some(field) = field_at_odds(&spec, &class) {
            return Err(Rejection::ContradictsPriorityClass { class: priority_class, field });
        }
        let shape = PodShape {
            priority: class.value,
            priority_class: priority_class.into(),
            ..PodShape::new(labels, &spec, &containers)
        };
        limit_ranger::check(cluster, namespace, &spec, &containers)?;
        resource_quota::check_stated(cluster, namespace, &shape, &spec, &containers)?;
        let preempts = class.preemption_policy != "Never";
        Ok(Self { shape: Arc::new(shape), spec: template, node_selector, tolerations, preempts })
    }

    /// The same pod in another revision.
    pub fn revised(&self, revision_key: &str, revision: &Text) -> Self {
        let labels = self.shape.labels.with(revision_key, revision.clone());
        let repels = self.spec.required_anti_affinity().iter().map(|term| term.for_pod(&labels)).collect();
        let sways = sways(self.spec, &labels);
        Self { shape: Arc::new(PodShape { labels, repels, sways, ..PodShape::clone(&self.shape) }), ..self.clone() }
    }

    /// Otherwise it names its node, and meets only the kubelet, which checks less.
    pub fn is_scheduled(&self) -> bool {
        self.spec.node_name.is_empty()
    }
}

/// With pod-level limits, a missing request is the containers' total if they state one, else the limit.
fn pod_level_requests(pod_level: &Requirements, containers: &[(Role, Requirements)]) -> Resources {
    if pod_level.limits.is_empty() {
        return pod_level.requests.clone();
    }
    let total = peak(containers.iter().map(|(role, container)| (*role, &container.requests)));
    let total = total.entries().filter(|(name, _)| matches!(name.as_str(), "cpu" | "memory")).collect();
    pod_level.requests.or(&total).or(&pod_level.limits)
}

/// The DefaultTolerationSeconds plugin. The NoSchedule taints of these names still keep a pod out.
pub fn default_tolerations() -> [Toleration; 2] {
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(|key| Toleration::of(key, Effect::NoExecute))
}

/// A key to which the two node selectors give different values.
fn contradiction(own: &Labels, added: &Labels) -> Option<Text> {
    added.iter().find(|(key, value)| own.get(key).is_some_and(|own| own != *value)).map(|(key, _)| key.clone())
}

/// The RuntimeClass plugin.
fn runtime_class<'c>(cluster: &'c Cluster, spec: &PodSpec) -> Result<Option<&'c RuntimeClass>, Rejection> {
    let name = &*spec.runtime_class_name;
    if name.is_empty() {
        return Ok(None);
    }
    let class = cluster.runtime_classes.named(name).ok_or_else(|| Rejection::NoRuntimeClass(name.clone()))?;
    if let Some(key) = contradiction(&spec.node_selector, &class.scheduling.node_selector) {
        return Err(Rejection::ContradictsRuntimeClass { class: name.clone(), key });
    }
    if !spec.overhead.is_empty() && spec.overhead != class.overhead.pod_fixed {
        return Err(Rejection::OtherOverhead { class: name.clone() });
    }
    Ok(Some(class))
}

/// The Priority plugin fills in these two fields, and refuses a pod that states something else.
fn field_at_odds(spec: &PodSpec, class: &PriorityClass) -> Option<&'static str> {
    if spec.priority.is_some_and(|stated| stated != class.value) {
        return Some("priority");
    }
    let policy = &*spec.preemption_policy;
    (!policy.is_empty() && (policy == "Never") != (class.preemption_policy == "Never")).then_some("preemptionPolicy")
}

/// The Priority plugin.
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
        _ => Err(Rejection::NoPriorityClass(name.clone())),
    }
}
