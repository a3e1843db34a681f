//! The parts of a pod spec that placement depends on. Commands and environment values are never read.

use serde::Deserialize;

use super::image::ImageId;
use super::labels::{Labels, Operator, Requirement, Selector, Text, is_a_label_value, shared_key};
use super::meta::HOST_KEY;
use super::presence::{Present, UnknownFields};
use super::resources::{Requirements, Resources, Role, is_extended};
use super::sharing::{SharedList, SharedText};
use crate::cluster::records::claim::ClaimTemplate;

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Box<[Container]>,
    pub init_containers: Box<[Container]>,
    pub resources: Option<Box<Requirements>>,
    pub overhead: Resources,
    pub node_name: SharedText,
    pub node_selector: Labels,
    pub affinity: Option<Box<Affinity>>,
    pub tolerations: SharedList<Toleration>,
    pub topology_spread_constraints: Box<[SpreadConstraint]>,
    pub host_network: bool,
    pub priority: Option<i32>,
    pub priority_class_name: SharedText,
    pub preemption_policy: SharedText,
    pub runtime_class_name: SharedText,
    pub scheduler_name: SharedText,
    pub scheduling_gates: SharedList<Present>,
    pub resource_claims: SharedList<DeviceClaim>,
    pub volumes: Volumes,
    pub active_deadline_seconds: Present,
    /// It is scheduled together with other pods. Kubernetes 1.35 called this `workloadRef`.
    #[serde(alias = "workloadRef")]
    pub scheduling_group: Present,
    pub restart_policy: RestartPolicy,
    pub os: PodOs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize)]
pub enum RestartPolicy {
    #[serde(alias = "OnFailure")]
    Never,
    #[default]
    #[serde(other)]
    Always,
}

/// The scheduler ignores it, and a kubelet of another system refuses the pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct PodOs {
    pub name: Option<Os>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Windows,
    #[serde(other)]
    Linux,
}

impl Os {
    /// The value of a node's label.
    pub fn name(self) -> &'static str {
        if self == Self::Linux { "linux" } else { "windows" }
    }

    pub fn other(self) -> Self {
        if self == Self::Linux { Self::Windows } else { Self::Linux }
    }
}

/// GKE gives it to pods under its optimize-utilization profile, which Autopilot has. It prefers fuller nodes.
const PACKING_SCHEDULER: &str = "gke.io/optimize-utilization-scheduler";

pub fn has_default_filters(scheduler: &str) -> bool {
    matches!(scheduler, "" | "default-scheduler" | "gke.io/default-scheduler" | PACKING_SCHEDULER)
}

impl PodSpec {
    /// Whether its pods are meant to finish.
    pub fn runs_once(&self) -> bool {
        self.restart_policy == RestartPolicy::Never
    }

    pub fn is_packed(&self) -> bool {
        *self.scheduler_name == PACKING_SCHEDULER
    }

    /// As the DaemonSet controller makes it for this node.
    pub fn held_to(&self, node: &Text) -> Self {
        let by_name = Requirement::new(&"metadata.name".into(), Operator::In, node);
        let term = NodeTerm { match_fields: [by_name].into(), ..NodeTerm::default() };
        let mut spec = self.clone();
        spec.affinity.get_or_insert_default().node_affinity.required =
            Some(NodeSelector { node_selector_terms: [term].into() });
        spec
    }

    /// What it needs of a node's `status.declaredFeatures`.
    pub fn required_feature(&self) -> Option<&'static str> {
        let mut rules = self.all_containers().flat_map(|(_, container)| &container.restart_policy_rules);
        rules.any(|rule| rule.action == "RestartAllContainers").then_some("RestartAllContainersOnContainerExits")
    }

    /// Init containers in their order, then the app's.
    pub fn all_containers(&self) -> impl Iterator<Item = (Role, &Container)> + Clone {
        let role =
            |container: &Container| if *container.restart_policy == "Always" { Role::Sidecar } else { Role::Init };
        let init = self.init_containers.iter().map(move |container| (role(container), container));
        init.chain(self.containers.iter().map(|container| (Role::App, container)))
    }

    /// Those that it asks for, some perhaps twice.
    pub fn extended_resources(&self) -> impl Iterator<Item = &Text> {
        let stated = self.all_containers().map(|(_, container)| &container.resources);
        let amounts = stated.flat_map(|stated| stated.requests.iter().chain(stated.limits.iter()));
        amounts.filter(|&(name, &amount)| amount > 0 && is_extended(name)).map(|(name, _)| name)
    }

    pub fn required_nodes(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.required.as_ref()
    }

    /// The terms of its required node affinity, if it has any.
    pub fn node_terms(&self) -> &[NodeTerm] {
        self.required_nodes().map_or(&[], |required| &required.node_selector_terms)
    }

    pub fn preferred_nodes(&self) -> &[PreferredNodes] {
        self.affinity.as_ref().map_or(&[], |affinity| &affinity.node_affinity.preferred)
    }

    pub fn required_affinity(&self) -> &[PodTerm] {
        self.affinity.as_ref().map_or(&[], |affinity| &affinity.pod_affinity.required)
    }

    pub fn required_anti_affinity(&self) -> &[PodTerm] {
        self.affinity.as_ref().map_or(&[], |affinity| &affinity.pod_anti_affinity.required)
    }

    pub fn preferred_affinity(&self) -> impl Iterator<Item = &PodTerm> {
        self.affinity
            .iter()
            .flat_map(|rules| &rules.pod_affinity.preferred)
            .map(|preferred| &preferred.pod_affinity_term)
    }

    pub fn preferred_anti_affinity(&self) -> impl Iterator<Item = &PodTerm> {
        self.affinity
            .iter()
            .flat_map(|rules| &rules.pod_anti_affinity.preferred)
            .map(|preferred| &preferred.pod_affinity_term)
    }

    /// The preferred terms with their weights, which are negative for anti-affinity.
    pub fn weighted_terms(&self) -> impl Iterator<Item = (i32, &PodTerm)> {
        self.affinity.iter().flat_map(|rules| {
            let near = rules.pod_affinity.preferred.iter().map(|near| (near.weight, &near.pod_affinity_term));
            let far = rules.pod_anti_affinity.preferred.iter();
            near.chain(far.map(|far| (far.weight.saturating_neg(), &far.pod_affinity_term)))
        })
    }

    pub fn soft_spread(&self) -> impl Iterator<Item = &SpreadConstraint> {
        let constraints = self.topology_spread_constraints.iter();
        constraints.filter(|spread| spread.when_unsatisfiable == Unsatisfiable::ScheduleAnyway)
    }

    pub fn all_pod_terms(&self) -> impl Iterator<Item = &PodTerm> {
        let required = self.required_affinity().iter().chain(self.required_anti_affinity());
        required.chain(self.preferred_affinity()).chain(self.preferred_anti_affinity())
    }

    /// Whether a rule that can keep a pod out has a field of a newer Kubernetes.
    pub fn has_unknown_rules(&self) -> bool {
        let in_affinity = self.affinity.iter().flat_map(|rules| {
            [rules.unknown, rules.node_affinity.unknown, rules.pod_affinity.unknown, rules.pod_anti_affinity.unknown]
        });
        let in_terms = self.required_affinity().iter().chain(self.required_anti_affinity()).map(|term| term.unknown);
        in_affinity.chain(in_terms).chain(self.hard_spread().map(|spread| spread.unknown)).any(|unknown| unknown.0)
    }

    pub fn hard_spread(&self) -> impl Iterator<Item = &SpreadConstraint> {
        self.topology_spread_constraints
            .iter()
            .filter(|spread| spread.when_unsatisfiable == Unsatisfiable::DoNotSchedule)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    #[serde(alias = "elbowroomImage")]
    pub image: ImageId,
    pub resources: Requirements,
    pub ports: SharedList<ContainerPort>,
    pub restart_policy: SharedText,
    pub restart_policy_rules: SharedList<RestartRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceClaim {
    /// `None` where its pods share one ResourceClaim, and in an older snapshot.
    #[serde(rename = "resourceClaimTemplateName")]
    pub template: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct RestartRule {
    action: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub container_port: u16,
    pub host_port: u16,
    pub protocol: Protocol,
    #[serde(rename = "hostIP")]
    pub host_ip: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    #[serde(alias = "")]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Box<[PreferredNodes]>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Box<[NodeTerm]>,
}

impl NodeSelector {
    /// How many label values and keys it names.
    pub fn values(&self) -> usize {
        self.node_selector_terms.iter().flat_map(|term| &term.match_expressions).map(|it| 1 + it.values.len()).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Box<[Requirement]>,
    pub match_fields: Box<[Requirement]>,
}

impl NodeTerm {
    /// The scheduler cannot parse a term that has one, and takes it to match nothing.
    pub fn invalid_value(&self) -> Option<&Text> {
        self.match_expressions.iter().flat_map(|it| &it.values).find(|value| !is_a_label_value(value))
    }

    /// Whether it admits only nodes that it names.
    pub fn names_its_nodes(&self) -> bool {
        self.match_expressions.iter().chain(&self.match_fields).any(names_nodes)
    }
}

/// Whether a node must have one of the names that this lists.
pub fn names_nodes(demand: &Requirement) -> bool {
    demand.operator == Operator::In && (demand.key == HOST_KEY || demand.key == "metadata.name")
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct PreferredNodes {
    pub weight: i32,
    pub preference: NodeTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Box<[PodTerm]>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Box<[PreferredPods]>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PreferredPods {
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    /// `None` matches no pod.
    pub label_selector: Option<Selector>,
    #[serde(deserialize_with = "shared_key")]
    pub topology_key: Text,
    pub namespaces: Box<[Text]>,
    pub namespace_selector: Option<Selector>,
    pub match_label_keys: Box<[Text]>,
    pub mismatch_label_keys: Box<[Text]>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl PodTerm {
    /// The term as it is stored in a pod with these labels.
    pub fn for_pod(&self, labels: &Labels) -> Self {
        let merge =
            |selector: &Selector| selector.with_label_keys(labels, &self.match_label_keys, &self.mismatch_label_keys);
        Self {
            label_selector: self.label_selector.as_ref().map(merge),
            topology_key: self.topology_key.clone(),
            namespaces: self.namespaces.clone(),
            namespace_selector: self.namespace_selector.clone(),
            ..Self::default()
        }
    }

    pub fn names_namespaces(&self) -> bool {
        !self.namespaces.is_empty() || self.namespace_selector.is_some()
    }

    pub fn reaches_everywhere(&self) -> bool {
        self.namespace_selector.as_ref().is_some_and(Selector::is_empty)
    }

    /// Whether a term of a pod in `home` looks at the namespace with this name and these labels.
    pub fn reaches(&self, home: &str, name: &str, labels: &Labels) -> bool {
        if !self.names_namespaces() {
            return home == name;
        }
        self.namespaces.iter().any(|listed| listed == name)
            || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}

#[derive(Clone, Debug, PartialEq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: u32,
    #[serde(deserialize_with = "shared_key")]
    pub topology_key: Text,
    pub when_unsatisfiable: Unsatisfiable,
    pub label_selector: Option<Selector>,
    pub min_domains: Option<u32>,
    pub node_affinity_policy: Option<Inclusion>,
    pub node_taints_policy: Option<Inclusion>,
    #[serde(default)]
    pub match_label_keys: Box<[Text]>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl SpreadConstraint {
    /// What the constraint counts for a pod with these labels. Unlike in affinity, an empty selector counts nothing.
    pub fn selector_for(&self, labels: &Labels) -> Option<Selector> {
        let merged = self.label_selector.as_ref()?.with_label_keys(labels, &self.match_label_keys, &[]);
        (!merged.is_empty()).then_some(merged)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Unsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize)]
pub enum Inclusion {
    Honor,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum Effect {
    /// In a toleration: every effect.
    #[default]
    #[serde(rename = "")]
    Any,
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    #[serde(deserialize_with = "shared_key")]
    pub key: Text,
    pub operator: Text,
    pub value: Text,
    pub effect: Effect,
    pub toleration_seconds: Present,
}

impl Toleration {
    pub fn of(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), operator: "Exists".into(), effect, ..Self::default() }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect == Effect::Any || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

/// The volumes that bear on placement, or on a drain.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(from = "Vec<WrittenVolume>")]
pub struct Volumes {
    pub claims: SharedList<Text>,
    /// A disk named in the pod itself, for which the scheduler has rules that the engine lacks.
    pub has_inline_disk: bool,
    pub has_host_path: bool,
    pub has_empty_dir: bool,
    /// Generic ephemeral volumes.
    pub ephemeral: SharedList<ClaimTemplate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenVolume {
    persistent_volume_claim: Option<ClaimReference>,
    #[serde(alias = "awsElasticBlockStore", alias = "azureDisk", alias = "iscsi", alias = "rbd")]
    gce_persistent_disk: Present,
    host_path: Present,
    empty_dir: Present,
    ephemeral: Option<Ephemeral>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ephemeral {
    volume_claim_template: ClaimTemplate,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimReference {
    claim_name: Text,
}

impl From<Vec<WrittenVolume>> for Volumes {
    fn from(volumes: Vec<WrittenVolume>) -> Self {
        Self {
            has_inline_disk: volumes.iter().any(|volume| volume.gce_persistent_disk.0),
            has_host_path: volumes.iter().any(|volume| volume.host_path.0),
            has_empty_dir: volumes.iter().any(|volume| volume.empty_dir.0),
            ephemeral: volumes
                .iter()
                .flat_map(|volume| &volume.ephemeral)
                .map(|it| it.volume_claim_template.clone())
                .collect(),
            claims: volumes.into_iter().filter_map(|volume| Some(volume.persistent_volume_claim?.claim_name)).collect(),
        }
    }
}
