//! A node that is yet to come. It is not empty: its daemons start with it.

use std::sync::Arc;

use super::node_labels::selects;
use crate::cluster::fields::resources::Resources;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::index::moved::Newcomers;
use crate::cluster::{
    Cluster, Group, HOST_KEY, Labels, Node, NodeId, Nodes, Origin, Owner, PodShape, Taint, Text, Workload, WorkloadKind,
};
use crate::scheduler::AdmittedPod;
use crate::scheduler::devices::class_serving;
use crate::scheduler::filters::taint_toleration::is_passing;

#[derive(Clone, Default)]
pub struct NewNode {
    pub node: Node,
    pub daemons: Vec<Daemon>,
    /// The group or the pool that launches it.
    pub source: Text,
}

/// A DaemonSet's pod, or a static one.
#[derive(Clone)]
pub struct Daemon {
    pub namespace: Text,
    pub owner: Owner,
    pub shape: Arc<PodShape>,
    pub made_from: MadeFrom,
}

impl NewNode {
    /// With the same labels, lasting taints, size and daemons, and none of its images or local volumes.
    pub fn like(cluster: &Cluster, nodes: &Nodes, id: NodeId) -> Option<Self> {
        let model = nodes.get(id)?;
        let is_real = model.origin == Origin::Cluster;
        let node = Node {
            taints: model.taints.iter().filter(|taint| !is_passing(cluster, taint)).cloned().collect(),
            images: Default::default(),
            cordoned: false,
            dead: false,
            origin: if is_real { Origin::CopyOf(nodes.name(id).clone()) } else { model.origin.clone() },
            ..model.clone()
        };
        Some(Self { node, daemons: tied_to(cluster, nodes, id).map(Daemon::of).collect(), source: Text::default() })
    }

    /// The node under its name, which also takes the place of its model's in any label.
    pub fn named(&self, name: &Text) -> Node {
        let labels = &self.node.labels;
        let is_a_name = |value: &Text| {
            labels.get(HOST_KEY) == Some(value) || matches!(&self.node.origin, Origin::CopyOf(model) if model == value)
        };
        let renamed = |(key, value): (Text, Text)| (key, if is_a_name(&value) { name.clone() } else { value });
        let labels: Labels = labels.entries().map(renamed).collect();
        Node { labels: labels.with(HOST_KEY, name.clone()), ..self.node.clone() }
    }

    /// Starts its daemons on these copies of it.
    pub fn start_daemons(&self, nodes: &mut Nodes, copies: &[NodeId]) {
        let on_each = |Daemon { namespace, owner, shape, made_from }| Newcomers {
            namespace,
            owner,
            shape,
            made_from,
            nodes: copies.iter().copied().map(Some).collect(),
        };
        if !self.daemons.is_empty() {
            nodes.add_pods_to_each(copies, self.daemons.iter().cloned().map(on_each));
        }
    }
}

impl Daemon {
    fn of(group: &Group) -> Self {
        let Group { namespace, owner, shape, made_from, .. } = group;
        Self { namespace: namespace.clone(), owner: owner.clone(), shape: shape.clone(), made_from: made_from.clone() }
    }

    /// A pod that runs shows what admission adds to it.
    fn of_set(cluster: &Cluster, set: &Workload) -> Option<Self> {
        let groups = cluster.pods.of_workload(&set.namespace, &set.id);
        let largest = groups.max_by_key(|group| ["cpu", "memory"].map(|name| group.shape.requests.amount(name)));
        if let Some(group) = largest {
            return Some(Self::of(group));
        }
        let template = &set.template;
        let pod =
            AdmittedPod::new(cluster, &set.namespace, &template.spec, template.labels.clone(), Vec::new()).ok()?;
        let (owner, made_from) = (Owner::directly(&set.id), MadeFrom::template(template.clone()));
        Some(Self { namespace: set.namespace.clone(), owner, shape: pod.shape, made_from })
    }

    /// Those of a node that is made to order. The `example` shows the static pods, and the labels that nobody chose.
    pub fn all_for(
        cluster: &Cluster,
        nodes: &Nodes,
        labels: &Labels,
        taints: &[Taint],
        example: Option<NodeId>,
    ) -> Vec<Self> {
        let has_no_set = |group: &&Group| cluster.owning_workload(&group.namespace, &group.owner).is_none();
        let of_example = example.into_iter().flat_map(|example| tied_to(cluster, nodes, example));
        let mut daemons: Vec<_> = of_example.filter(has_no_set).map(Self::of).collect();
        let usual = [("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")];
        let value = |key: &Text| {
            let seen = labels.get(key).or_else(|| nodes.get(example?)?.labels.get(key)).cloned();
            seen.or_else(|| usual.iter().find(|(usual, _)| key == usual).map(|&(_, value)| Text::new_static(value)))
        };
        for set in cluster.workloads_of(WorkloadKind::DaemonSet) {
            let spec = &set.template.spec;
            let is_tolerated = |taint: &Taint| spec.tolerations.iter().any(|toleration| toleration.tolerates(taint));
            if taints.iter().all(is_tolerated) && selects(&spec.node_selector, spec, value) {
                daemons.extend(Self::of_set(cluster, set));
            }
        }
        daemons
    }

    /// What they take together, with their number as `pods`.
    pub fn requests_of(daemons: &[Self], resource: &str) -> i64 {
        match resource {
            "pods" => daemons.len() as i64,
            _ => daemons.iter().map(|daemon| daemon.shape.requests.amount(resource)).sum(),
        }
    }
}

fn tied_to<'c>(cluster: &'c Cluster, nodes: &'c Nodes, node: NodeId) -> impl Iterator<Item = &'c Group> {
    let added = nodes.moved().added_on(node);
    let stored = cluster.pods_on(nodes, node).into_iter().map(|(_, group, _)| group);
    stored.chain(added).filter(|group| group.owner.is_tied_to_its_node())
}

/// Whether a node with so much allocatable has room for the pod beside its daemons.
pub fn has_room(cluster: &Cluster, allocatable: &Resources, daemons: &[Daemon], pod: &AdmittedPod) -> bool {
    let mut requests = pod.shape.requests.iter().filter(|(_, amount)| **amount > 0);
    requests.all(|(name, &amount)| {
        amount + Daemon::requests_of(daemons, name) <= allocatable.amount(name)
            || class_serving(cluster, name).is_some()
    })
}
