//! The parts of a pod spec that placement depends on. Commands and environment values are never read.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::image::ImageId;
use super::labels::{Labels, Requirement, Selector, Text};
use super::resources::{Requirements, Resources, Role};

/// Whether a field was written, without its value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Present(pub bool);

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<IgnoredAny>::deserialize(deserializer)?.is_some()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Box<[Container]>,
    pub init_containers: Box<[Container]>,
    pub resources: Option<Box<Requirements>>,
    pub overhead: Resources,
    pub node_name: Text,
    pub node_selector: Labels,
    pub affinity: Option<Box<Affinity>>,
    pub tolerations: Box<[Toleration]>,
    pub topology_spread_constraints: Box<[SpreadConstraint]>,
    pub host_network: bool,
    pub priority: Option<i32>,
    pub priority_class_name: Text,
    pub runtime_class_name: Text,
    pub scheduler_name: Text,
    pub scheduling_gates: Box<[Present]>,
    pub resource_claims: Box<[Present]>,
    pub volumes: Volumes,
    pub active_deadline_seconds: Present,
}

impl PodSpec {
    /// Init containers in their order, then the app's.
    pub fn all_containers(&self) -> impl Iterator<Item = (Role, &Container)> + Clone {
        let role =
            |container: &Container| if container.restart_policy == "Always" { Role::Sidecar } else { Role::Init };
        let init = self.init_containers.iter().map(move |container| (role(container), container));
        init.chain(self.containers.iter().map(|container| (Role::App, container)))
    }

    pub fn required_nodes(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.required.as_ref()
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

    pub fn hard_spread(&self) -> impl Iterator<Item = &SpreadConstraint> {
        self.topology_spread_constraints
            .iter()
            .filter(|spread| spread.when_unsatisfiable == Unsatisfiable::DoNotSchedule)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    #[serde(alias = "elbowroomImage")]
    pub image: ImageId,
    pub resources: Requirements,
    pub ports: Box<[ContainerPort]>,
    restart_policy: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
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

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Box<[PreferredNodes]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Box<[NodeTerm]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Box<[Requirement]>,
    pub match_fields: Box<[Requirement]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PreferredNodes {
    pub weight: i32,
    pub preference: NodeTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Box<[PodTerm]>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Box<[PreferredPods]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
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
    pub topology_key: Text,
    pub namespaces: Box<[Text]>,
    pub namespace_selector: Option<Selector>,
    pub match_label_keys: Box<[Text]>,
    pub mismatch_label_keys: Box<[Text]>,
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: u32,
    pub topology_key: Text,
    pub when_unsatisfiable: Unsatisfiable,
    pub label_selector: Option<Selector>,
    pub min_domains: Option<u32>,
    pub node_affinity_policy: Option<Inclusion>,
    pub node_taints_policy: Option<Inclusion>,
    #[serde(default)]
    pub match_label_keys: Box<[Text]>,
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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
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

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Text,
    pub operator: Text,
    pub value: Text,
    pub effect: Effect,
}

impl Toleration {
    pub fn of(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), operator: "Exists".into(), value: Text::default(), effect }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect == Effect::Any || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

/// The volumes that bear on placement.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Vec<WrittenVolume>")]
pub struct Volumes {
    pub claims: Box<[Text]>,
    /// A disk named in the pod itself, for which the scheduler has rules that the engine lacks.
    pub has_inline_disk: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenVolume {
    persistent_volume_claim: Option<ClaimReference>,
    #[serde(alias = "awsElasticBlockStore", alias = "azureDisk", alias = "iscsi", alias = "rbd")]
    gce_persistent_disk: Present,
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
            claims: volumes.into_iter().filter_map(|volume| Some(volume.persistent_volume_claim?.claim_name)).collect(),
        }
    }
}
