//! Tables of cases for the filters. Each case is put to the explanation, the search and the bounds, which must agree.

use serde_json::{Value, json};

pub use crate::cluster::fields::meta::{HOST_KEY as HOST, ZONE_KEY as ZONE};

use super::bounds;
use super::contenders::Contenders;
use super::node_classes::NodeClasses;
use super::placed::{Placed, Stage};
use crate::cluster::{Cluster, Kind, Labels, NodeSet, PodSpec, Text, ids};
use crate::scheduler::constraints::{Assumptions, FilterContext, OwnPods, PodTypeSet, Resident};
use crate::scheduler::{AdmittedPod, PlacementModel, PodType, WorkLimit};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const NAMESPACE: &str = "shop";

pub fn merged(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

pub fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

pub fn mounts_data() -> Value {
    json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]})
}

/// A pod labelled `app=web`, and four nodes of 4 CPUs: `n0` and `n1` in zone `a`, `n2` in `b`, and `n3` in none. Each has
/// its number as the label `rank`.
pub struct Case {
    spec: Value,
    objects: Vec<(Kind, Value)>,
    assumptions: Assumptions,
}

impl Case {
    pub fn of(spec: Value) -> Self {
        let node = |(rank, zone): (usize, Option<&str>)| {
            let name = format!("n{rank}");
            let labels = merged(json!({HOST: name, "rank": rank.to_string()}), json!({ZONE: zone}));
            let room = json!({"cpu": 4, "memory": "4Gi", "pods": 110});
            (Kind::Node, json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": room}}))
        };
        let objects = [Some("a"), Some("a"), Some("b"), None].into_iter().enumerate().map(node).collect();
        Self { spec, objects, assumptions: Assumptions::default() }
    }

    /// A pod with the claim `data`, which is bound to a volume with these changes.
    pub fn mounting(access: &str, volume: Value) -> Self {
        let mut case = Self::of(mounts_data());
        let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": [access], "volumeName": "disk"}});
        case.objects
            .extend([(Kind::Claim, claim), (Kind::Volume, merged(json!({"metadata": {"name": "disk"}}), volume))]);
        case
    }

    pub fn node(mut self, name: &str, patch: Value) -> Self {
        let (_, node) = self.objects.iter_mut().find(|(_, node)| node["metadata"]["name"] == name).unwrap();
        json_patch::merge(node, &patch);
        self
    }

    /// With `team=x`.
    pub fn tainted(self, node: &str, effect: &str) -> Self {
        self.node(node, json!({"spec": {"taints": [{"key": "team", "value": "x", "effect": effect}]}}))
    }

    pub fn best_case(self) -> Self {
        Self { assumptions: Assumptions::BEST_CASE, ..self }
    }

    pub fn neighbour(self, app: &str, node: &str, spec: Value) -> Self {
        self.pod(app, node, spec, json!([]))
    }

    pub fn own_pods(self, nodes: &[&str]) -> Self {
        nodes.iter().fold(self, |case, node| {
            let spec = case.spec.clone();
            case.pod("web", node, spec, json!([{"name": "web", "controller": true}]))
        })
    }

    fn pod(mut self, app: &str, node: &str, spec: Value, owners: Value) -> Self {
        let metadata =
            json!({"name": format!("pod-{}", self.objects.len()), "labels": {"app": app}, "ownerReferences": owners});
        self.objects.push((Kind::Pod, json!({"metadata": metadata, "spec": merged(spec, json!({"nodeName": node}))})));
        self
    }

    /// The model has one type of pod.
    pub fn with_model<T>(&self, ask: impl FnOnce(&PlacementModel) -> T) -> T {
        let mut cluster = Cluster::default();
        for (kind, object) in &self.objects {
            let namespace = Text::from(if kind.is_namespaced() { NAMESPACE } else { "" });
            let name = Text::from(object["metadata"]["name"].as_str().unwrap());
            cluster.set(*kind, &namespace, &name, kind.decode(&object.to_string()).unwrap());
        }
        let spec: PodSpec = serde_json::from_value(self.spec.clone()).unwrap();
        let pod = AdmittedPod::new(&cluster, NAMESPACE, &spec, Labels::default().with("app", "web".into()), Vec::new())
            .unwrap();
        let groups: Vec<_> = cluster.pods.groups().filter(|group| group.owner.name == "web").collect();
        let mut residents: Vec<_> =
            groups.iter().flat_map(|group| group.active_nodes()).map(|node| Resident { node, pod_type: 0 }).collect();
        residents.sort_unstable();

        let work = WorkLimit::new(WorkLimit::FULL);
        let own_groups = groups.iter().map(|group| group.id).collect();
        let context = FilterContext::new(&cluster, &cluster.nodes, NAMESPACE, own_groups, self.assumptions, &work);
        let types = vec![PodType { shape: pod.shape.clone(), admitted: Some(pod), like: None }];
        ask(&PlacementModel::new(context, OwnPods::new(types, residents, cluster.nodes.all().len())))
    }
}

fn searched(model: &PlacementModel) -> NodeSet {
    let each_apart: Vec<NodeSet> = model.context.nodes.all().ones().map(|node| [node].into_iter().collect()).collect();
    let classes = NodeClasses::new(model, PodTypeSet::of(0), 10, &each_apart).unwrap();
    let placed = |pod: &Resident| Placed { node: classes.classify(pod.node), pod_type: 0, stage: Stage::Ready };
    let mut pods: Vec<_> = model.own.residents.iter().map(placed).collect();
    pods.sort_unstable();
    classes.feasible(0, &pods).unwrap().into_iter().map(|node| classes.node(node) as usize).collect()
}

/// Each row has a name, a case, and the nodes that take the pod.
pub fn assert_takers<const N: usize>(table: [(&str, Case, &str); N]) {
    for (name, case, expected) in table {
        case.with_model(|model| {
            let names = |nodes: &NodeSet| {
                ids(nodes).map(|id| model.context.nodes.name(id).as_str()).collect::<Vec<_>>().join(" ")
            };
            assert_eq!(names(&model.explain(0, &model.own.residents, None).open), expected, "{name}: the explanation");
            assert_eq!(names(&searched(model)), expected, "{name}: the search");

            let contenders = Contenders { staying: PodTypeSet::of(0), ..Contenders::alone(0) };
            let fits = u64::from(!expected.is_empty());
            let lower = bounds::fewest_blockers(model, contenders, None, 1).unwrap();
            assert!((lower..=bounds::most_pods(model, contenders, 1).unwrap()).contains(&fits), "{name}: the bounds");
        });
    }
}
