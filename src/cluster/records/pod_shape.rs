//! What a pod means to the pods around it.

use crate::cluster::fields::pod_spec::{DeviceClaim, Protocol};
use crate::cluster::fields::resources::{Resources, peak, peak_of_one};
use crate::cluster::fields::sharing::{SharedList, SharedText};
use crate::cluster::{Labels, PodSpec, PodTerm, Requirements, Role, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Protocol,
    /// Empty for every address.
    pub address: Text,
}

impl HostPort {
    pub fn clashes(&self, other: &Self) -> bool {
        (self.port, self.protocol) == (other.port, other.protocol)
            && (self.address.is_empty() || other.address.is_empty() || self.address == other.address)
    }
}

/// Pods of one shape are interchangeable to the scheduler and to quotas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodShape {
    pub labels: Labels,
    pub requests: Resources,
    pub limits: Resources,
    pub ports: SharedList<HostPort>,
    /// Required anti-affinity, with its label keys merged.
    pub repels: SharedList<PodTerm>,
    /// What it adds to the score of a pod that a term matches, within the term's domain.
    pub sways: SharedList<(i32, PodTerm)>,
    /// The CPU and memory that scoring assumes beyond its requests, for containers that state none.
    pub assumed: [i64; 2],
    pub claims: Box<[Text]>,
    pub devices: SharedList<DeviceClaim>,
    pub priority: i32,
    pub priority_class: SharedText,
    /// It is annotated so that Karpenter does not evict it.
    pub is_undisruptable: bool,
    pub best_effort: bool,
    pub has_deadline: bool,
    pub crosses_namespaces: bool,
}

impl PodShape {
    /// The shape of a pod whose containers have these resources, in the order of [`PodSpec::all_containers`].
    pub fn new(labels: Labels, spec: &PodSpec, containers: &[(Role, Requirements)]) -> Self {
        let Requirements { requests, limits } = whole_pod(spec, containers);
        let best_effort = ["cpu", "memory"].iter().all(|name| requests.amount(name) == 0 && limits.amount(name) == 0);
        let overhead_on_limits = spec.overhead.entries().filter(|(name, _)| limits.amount(name) != 0).collect();
        Self {
            sways: sways(spec, &labels),
            assumed: assumed(spec, containers, &requests),
            requests: requests.plus(&spec.overhead),
            limits: limits.plus(&overhead_on_limits),
            ports: host_ports(spec).collect(),
            repels: spec.required_anti_affinity().iter().map(|term| term.for_pod(&labels)).collect(),
            claims: spec.volumes.claims[..].into(),
            devices: spec.resource_claims.clone(),
            priority: spec.priority.unwrap_or(0),
            priority_class: spec.priority_class_name.clone(),
            is_undisruptable: false,
            best_effort,
            has_deadline: spec.active_deadline_seconds.0,
            crosses_namespaces: spec.all_pod_terms().any(PodTerm::names_namespaces),
            labels,
        }
    }

    /// Such a pod is there to be preempted, as those that keep room free for an autoscaler are.
    pub fn is_a_placeholder(&self) -> bool {
        self.priority < 0
    }

    pub fn clashing_port(&self, other: &Self) -> Option<&HostPort> {
        self.ports.iter().find(|port| other.ports.iter().any(|taken| port.clashes(taken)))
    }
}

/// What the containers need at their peak, unless the pod states its own amounts.
pub fn whole_pod(spec: &PodSpec, containers: &[(Role, Requirements)]) -> Requirements {
    let requests = peak(containers.iter().map(|(role, stated)| (*role, &stated.requests)));
    let limits = peak(containers.iter().map(|(role, stated)| (*role, &stated.limits)));
    let Some(pod_level) = &spec.resources else { return Requirements { requests, limits } };
    Requirements { requests: pod_level.requests.or(&requests), limits: pod_level.limits.or(&limits) }
}

/// InterPodAffinity gives a running pod's required affinity a weight of 1.
pub fn sways(spec: &PodSpec, labels: &Labels) -> SharedList<(i32, PodTerm)> {
    let required = spec.required_affinity().iter().map(|term| (1, term));
    spec.weighted_terms().chain(required).map(|(weight, term)| (weight, term.for_pod(labels))).collect()
}

/// `pkg/scheduler/util/pod_resources.go`
fn assumed(spec: &PodSpec, containers: &[(Role, Requirements)], requests: &Resources) -> [i64; 2] {
    [("cpu", 100), ("memory", 200 << 20)].map(|(name, default)| {
        let is_stated_for_the_pod = spec.resources.as_ref().is_some_and(|pod| pod.requests.contains(name));
        if is_stated_for_the_pod || containers.iter().all(|(_, stated)| stated.requests.contains(name)) {
            return 0;
        }
        let amounts = containers.iter().map(|(role, stated)| (*role, *stated.requests.get(name).unwrap_or(&default)));
        peak_of_one(amounts) - requests.amount(name)
    })
}

/// Each container's resources, where a limit without a request stands for the request.
pub fn container_resources(spec: &PodSpec) -> Vec<(Role, Requirements)> {
    let defaulted = |stated: &Requirements| Requirements {
        requests: stated.requests.or(&stated.limits),
        limits: stated.limits.clone(),
    };
    spec.all_containers().map(|(role, container)| (role, defaulted(&container.resources))).collect()
}

fn host_ports(spec: &PodSpec) -> impl Iterator<Item = HostPort> {
    let lasting = spec.all_containers().filter(|(role, _)| *role != Role::Init);
    lasting.flat_map(|(_, container)| &container.ports).filter_map(|declared| {
        let port =
            if declared.host_port == 0 && spec.host_network { declared.container_port } else { declared.host_port };
        let address = if declared.host_ip == "0.0.0.0" { Text::default() } else { declared.host_ip.clone() };
        (port != 0).then_some(HostPort { port, protocol: declared.protocol, address })
    })
}
