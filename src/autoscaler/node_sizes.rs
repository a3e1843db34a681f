//! How small and how large a node can be, by what a NodePool and a pod require of its labels.

use super::node_labels::choices;
use crate::cluster::fields::labels::Operator;
use crate::cluster::{LARGEST, Node, NodePool, Nodes, Origin, Requirement, Text};
use crate::scheduler::AdmittedPod;

pub const CORE: i64 = 1000;
const MIB: i64 = 1 << 20;
pub const GIB: i64 = 1 << 30;

/// How the keys start that describe a machine on AWS, in EKS Auto Mode and on Azure.
const PROVIDERS: [&str; 4] = [
    "karpenter.k8s.aws/instance-",
    "eks.amazonaws.com/instance-",
    "karpenter.azure.com/sku-",
    "kubernetes.azure.com/sku-",
];
const TYPE_KEYS: [&str; 3] =
    ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type", "karpenter.azure.com/sku-name"];

/// A node's capacity for one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub least: i64,
    pub most: i64,
    /// The most that pods can have of it.
    pub for_pods: i64,
}

impl Size {
    const ANY: Self = Self { least: 0, most: LARGEST, for_pods: LARGEST };

    /// Of the sizes that are listed, only those count that leave the `wanted` amount for pods.
    pub fn of(nodes: &Nodes, pool: &NodePool, pod: &AdmittedPod, resource: &str, wanted: i64) -> Self {
        let tells_a_size = |key: &Text| TYPE_KEYS.contains(&key.as_str()) || attribute_of(key).is_some();
        let terms = pod.spec.node_terms().iter();
        let required = terms.flat_map(|term| &term.match_expressions).chain(&pool.requirements).map(|it| &it.key);
        if !required.chain(pool.labels.iter().chain(pod.node_selector.iter()).map(|(key, _)| key)).any(tells_a_size) {
            return Self::ANY;
        }
        let labelled = pool.labels.iter().map(|(key, value)| Requirement::new(key, Operator::In, value));
        let offers: Vec<_> = labelled.chain(pool.requirements.iter().cloned()).collect();
        let under = |choice: Vec<Requirement>| {
            let all: Vec<_> = choice.iter().chain(&offers).collect();
            all.iter()
                .map(|requirement| Self::under(nodes, requirement, &all, resource, wanted))
                .fold(Self::ANY, Self::both)
        };
        choices(pod).into_iter().map(under).reduce(Self::either).unwrap_or(Self::ANY)
    }

    /// The system always keeps some CPU and memory.
    fn up_to(most: i64, resource: &str) -> Self {
        Self { least: 0, most, for_pods: (most - i64::from(matches!(resource, "cpu" | "memory"))).max(0) }
    }

    fn both(self, other: Self) -> Self {
        let for_pods = self.for_pods.min(other.for_pods);
        Self { least: self.least.max(other.least), most: self.most.min(other.most), for_pods }
    }

    fn either(self, other: Self) -> Self {
        let for_pods = self.for_pods.max(other.for_pods);
        Self { least: self.least.min(other.least), most: self.most.max(other.most), for_pods }
    }

    /// What one of `all` the requirements allows.
    fn under(nodes: &Nodes, requirement: &Requirement, all: &[&Requirement], resource: &str, wanted: i64) -> Self {
        let attribute = attribute_of(&requirement.key);
        let names_types = TYPE_KEYS.contains(&requirement.key.as_str());
        if attribute.is_none() && !names_types {
            return Self::ANY;
        }
        let unit = match (attribute, resource) {
            (Some("cpu"), "cpu") => Some(CORE),
            (Some("memory"), "memory") => Some(MIB),
            (Some("gpu-count"), _) if is_gpu(resource) => Some(1),
            _ => None,
        };
        let amount = |value: &Text, plus: i64| {
            Some(value.parse::<i64>().ok()?.saturating_add(plus).saturating_mul(unit?).clamp(0, LARGEST))
        };
        let up_to = |most| Self::up_to(most, resource);
        let bound = |plus| amount(requirement.values.first()?, plus);
        let of_value = |value: &Text| match attribute {
            _ if is_gpu(resource) && (names_types || matches!(attribute, Some("category" | "family"))) => {
                has_no_gpu(value).then(|| up_to(0))
            }
            _ if names_types => of_type(nodes, &requirement.key, value, resource),
            Some("size") if resource == "cpu" => of_size(value),
            _ => amount(value, 0).map(|amount| Self { least: amount, ..up_to(amount) }),
        };
        let is_left = |value: &&Text| all.iter().all(|other| other.key != requirement.key || other.admits(Some(value)));
        let size = match requirement.operator {
            Operator::In => {
                let sizes = requirement.values.iter().filter(is_left).map(|value| of_value(value).unwrap_or(Self::ANY));
                let large_enough = sizes.clone().filter(|size| size.for_pods >= wanted).reduce(Self::either);
                large_enough.or_else(|| sizes.reduce(Self::either))
            }
            Operator::Lt => bound(-1).map(up_to),
            Operator::Lte => bound(0).map(up_to),
            Operator::Gt => bound(1).map(|least| Self { least, ..Self::ANY }),
            Operator::Gte => bound(0).map(|least| Self { least, ..Self::ANY }),
            Operator::NotIn | Operator::Exists | Operator::DoesNotExist => None,
        };
        size.unwrap_or(Self::ANY)
    }
}

fn attribute_of(key: &str) -> Option<&str> {
    PROVIDERS.iter().find_map(|start| key.strip_prefix(start))
}

/// As the cloud sells it. A virtual machine has less memory than its type's label says.
pub fn nominal_capacity(node: &Node, resource: &str) -> i64 {
    let reported = node.capacity.amount(resource).max(node.allocatable.amount(resource));
    let mut labels = node.labels.iter().filter(|_| resource == "memory");
    let labelled =
        labels.find(|(key, _)| attribute_of(key) == Some("memory")).and_then(|(_, it)| it.parse::<u32>().ok());
    labelled.map_or(reported, |mebibytes| reported.max(i64::from(mebibytes) * MIB))
}

/// By an EC2 type's name, such as `m5.2xlarge`, or else by a node of the type.
fn of_type(nodes: &Nodes, key: &str, name: &Text, resource: &str) -> Option<Size> {
    let by_name = || {
        let (family, size) = name.split_once('.')?;
        let per_core = match (resource, family.as_bytes()) {
            ("cpu", [_, ..]) => return of_size(size),
            ("memory", [b'c', b'3'..=b'9', ..]) => 3 * GIB,
            ("memory", [b'm' | b't', b'3'..=b'9', ..]) => 4 * GIB,
            ("memory", [b'r', b'3'..=b'9', ..]) => 8 * GIB,
            _ => return None,
        };
        Some(Size::up_to(cores_of_size(size)? * per_core, resource))
    };
    let by_example = || {
        let examples = nodes.topology(key)?.with_value(name)?.members().iter().filter_map(|&id| nodes.get(id));
        let examples = examples.filter(|node| node.origin != Origin::Imagined);
        let (most, for_pods) =
            examples.map(|it| (nominal_capacity(it, resource), it.allocatable.amount(resource))).max()?;
        matches!(resource, "cpu" | "memory").then_some(Size { least: most, most, for_pods })
    };
    by_name().into_iter().chain(by_example()).reduce(Size::both)
}

fn is_gpu(resource: &str) -> bool {
    matches!(resource, "nvidia.com/gpu" | "amd.com/gpu")
}

/// EC2's c, m, r and t, alone or before a generation, and Azure's general families.
fn has_no_gpu(family: &str) -> bool {
    matches!(family.as_bytes(), [b'c' | b'm' | b'r' | b't'] | [b'c' | b'm' | b'r' | b't', b'1'..=b'9', ..])
        || matches!(family, "B" | "D" | "E" | "F")
}

/// The CPU of an EC2 size. Those below `large` have one core or two.
fn of_size(size: &str) -> Option<Size> {
    let most = cores_of_size(size)? * CORE;
    Some(Size { least: if size.ends_with("large") { most } else { CORE }, ..Size::up_to(most, "cpu") })
}

/// The most that an EC2 size has. `metal` tells nothing.
fn cores_of_size(size: &str) -> Option<i64> {
    match size {
        "nano" | "micro" | "small" | "medium" | "large" => Some(2),
        "xlarge" => Some(4),
        _ => Some(4 * i64::from(size.strip_suffix("xlarge")?.parse::<u16>().ok()?)),
    }
}
