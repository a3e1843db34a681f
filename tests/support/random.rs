//! Seeded random clusters and workloads, tight enough that about half of them stall.

use fastrand::Rng;
use serde_json::{Value, json};

use super::objects::*;

pub struct Draw {
    /// Nodes, other workloads' pods, and what else the workload refers to.
    pub cluster: Vec<Value>,
    /// What is added once the earlier version runs.
    pub later: Vec<Value>,
    pub earlier: Option<Value>,
    pub workload: Value,
}

pub struct Dice {
    pub rng: Rng,
    most_nodes: usize,
    most_replicas: u32,
}

impl Dice {
    pub fn new(seed: u64, most_nodes: usize, most_replicas: u32) -> Self {
        Self { rng: Rng::with_seed(seed), most_nodes, most_replicas }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())].clone()
    }

    /// A Deployment that uses the scheduler's own rules and quotas only.
    pub fn deployment(&mut self) -> Draw {
        self.draw("Deployment")
    }

    /// Any kind of workload, and also volumes, priorities, LimitRanges and RuntimeClasses.
    pub fn anything(&mut self) -> Draw {
        let kind = self.pick(&["Deployment", "Deployment", "Deployment", "StatefulSet", "StatefulSet", "DaemonSet"]);
        let mut draw = self.draw(kind);
        let patch = self.extras(kind, &mut draw);
        draw.earlier = draw.earlier.map(|earlier| earlier.with(patch.clone()));
        draw.workload = draw.workload.with(patch);
        draw
    }

    pub fn draw(&mut self, kind: &str) -> Draw {
        let (count, zones) = (self.rng.usize(1..=self.most_nodes), self.pick(&[1, 2, 2, 3, 3]));
        let mut cluster: Vec<_> = nodes(count, zones).into_iter().map(|node| self.node(node)).collect();
        let mut later = Vec::new();
        if self.chance(10) {
            later.push(cluster[self.rng.usize(..count)].clone().cordoned());
        }
        if self.chance(10) {
            later.push(quota(json!({"pods": self.rng.u32(1..=self.most_replicas + 2).to_string()})));
        }
        cluster.extend([namespace(NAMESPACE), namespace("other")]);
        for index in 0..self.pick(&[0, 0, 1, 2, 3]) {
            cluster.push(self.neighbour(index, count));
        }
        let first = self.workload(kind, count);
        let (earlier, workload) = match self.rng.u32(..10) {
            0..5 => (None, first),
            5..7 => (Some(first.clone()), first.image("2")),
            7 => (Some(first.clone()), self.resized(first.clone(), count).image(self.pick(&["1", "2"]))),
            _ => {
                let policy = json!({"podManagementPolicy": first["spec"]["podManagementPolicy"]});
                (Some(first), self.workload(kind, count).spec(policy).image("2"))
            }
        };
        Draw { cluster, later, earlier, workload }
    }

    fn node(&mut self, node: Value) -> Value {
        let room = json!({"cpu": self.pick(&["2", "4", "4"]), "pods": self.pick(&["3", "110", "110", "110"])});
        let node = sized(node, room)
            .labelled("pool", self.pick(&["a", "a", "b"]))
            .labelled("rack", self.pick(&["r1", "r2", "r3"]));
        match self.rng.u32(..20) {
            0 => node.with(json!({"metadata": {"labels": {ZONE: null}}})),
            1 | 2 => node.tainted("dedicated"),
            _ => node,
        }
    }

    fn key(&mut self) -> &'static str {
        self.pick(&[HOST, HOST, HOST, ZONE, ZONE, "rack"])
    }

    fn neighbour(&mut self, index: usize, nodes: usize) -> Value {
        let pod = pod(&format!("neighbour-{index}"), self.pick(&["db", "cache"]), self.rng.usize(..nodes));
        let pod = pod.container(json!({"resources": {"requests": {"cpu": self.pick(&["100m", "1", "1500m"])}}}));
        let pod = if self.chance(35) { pod.labelled("tier", "front") } else { pod };
        match self.rng.u32(..10) {
            0 => pod.spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("web", self.key())]}}})),
            1 => pod.host_port(8080),
            2 => pod.with(json!({"metadata": {"namespace": "other"}})),
            _ => pod,
        }
    }

    fn resized(&mut self, workload: Value, nodes: usize) -> Value {
        let near_the_nodes = (nodes as u32 + self.rng.u32(..3)).saturating_sub(1).clamp(1, self.most_replicas);
        let replicas = if self.chance(50) { near_the_nodes } else { self.rng.u32(1..=self.most_replicas) };
        if workload["kind"] == "DaemonSet" { workload } else { workload.spec(json!({"replicas": replicas})) }
    }

    pub fn workload(&mut self, kind: &str, nodes: usize) -> Value {
        let workload = self
            .resized(workload(kind, "web"), nodes)
            .spec(json!({"template": {"metadata": {"labels": {"tier": "front"}}}}));
        let workload = workload.spec(self.strategy(kind)).pod(self.node_rules());
        let workload = if self.chance(40) { workload.cpu(self.pick(&["500m", "1", "1500m", "2"])) } else { workload };
        let workload =
            if self.chance(if kind == "DaemonSet" { 40 } else { 12 }) { workload.host_port(8080) } else { workload };
        let revision_key = if kind == "Deployment" { "pod-template-hash" } else { "controller-revision-hash" };
        if kind == "DaemonSet" { workload } else { workload.pod(self.pod_rules(revision_key)) }
    }

    fn strategy(&mut self, kind: &str) -> Value {
        match (kind, self.rng.u32(..10)) {
            ("DaemonSet", 0..5) => json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}),
            ("StatefulSet", roll) => json!({
                "serviceName": "web", "podManagementPolicy": self.pick(&["OrderedReady", "Parallel"]),
                "updateStrategy": {"rollingUpdate": {"partition": u32::from(roll == 0)}}}),
            ("Deployment", 0) => json!({"strategy": {"type": "Recreate"}}),
            ("Deployment", 1..7) => {
                let unavailable = self.pick(&[json!(0), json!(0), json!(1), json!(2), json!("50%")]);
                let surge =
                    self.pick(&[json!(u32::from(unavailable == 0)), json!(1), json!(1), json!(2), json!("100%")]);
                json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
            }
            _ => json!({}),
        }
    }

    fn node_rules(&mut self) -> Value {
        let avoids_b = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["b"]}]}]});
        match self.rng.u32(..14) {
            0 => json!({"nodeSelector": {"pool": "a"}}),
            1 => json!({"affinity": {"nodeAffinity": {REQUIRED: avoids_b}}}),
            2 | 3 => json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]}),
            _ => json!({}),
        }
    }

    fn term(&mut self, key: &str, revision_key: &str, per_revision_percent: u32) -> Value {
        let selector = self.pick(&[
            ("app", "web"),
            ("app", "web"),
            ("app", "web"),
            ("app", "web"),
            ("tier", "front"),
            ("app", "db"),
        ]);
        let term = json!({"labelSelector": {"matchLabels": {selector.0: selector.1}}, "topologyKey": key});
        if self.chance(per_revision_percent) { term.with(json!({"matchLabelKeys": [revision_key]})) } else { term }
    }

    fn pod_rules(&mut self, revision_key: &str) -> Value {
        let (mut rules, mut repelling, mut spreads) = (json!({}), Vec::new(), Vec::new());
        for key in [self.key(), self.key()].into_iter().take(self.pick(&[0, 0, 1, 1, 1, 2])) {
            let term = self.term(key, revision_key, 15);
            repelling.push(match self.rng.u32(..20) {
                0 => term.with(json!({"namespaceSelector": {}})),
                1 => term.with(json!({"matchLabelKeys": null, "mismatchLabelKeys": [revision_key]})),
                _ => term,
            });
        }
        for key in self.pick(&[&[][..], &[], &[], &[], &[ZONE], &[ZONE], &[HOST], &[ZONE, HOST], &["rack", ZONE]]) {
            spreads.push(self.term(key, revision_key, 35).with(json!({
                "maxSkew": self.pick(&[1, 1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule",
                "minDomains": self.chance(8).then_some(3), "nodeTaintsPolicy": self.chance(30).then_some("Honor"),
                "nodeAffinityPolicy": self.chance(15).then_some("Ignore")})));
        }
        if self.chance(12) {
            let key = self.key();
            rules = json!({"affinity": {"podAffinity": {REQUIRED: [self.term(key, revision_key, 15)]}}});
        }
        if !repelling.is_empty() {
            rules = rules.with(json!({"affinity": {"podAntiAffinity": {REQUIRED: repelling}}}));
        }
        if spreads.is_empty() { rules } else { rules.with(json!({"topologySpreadConstraints": spreads})) }
    }

    /// Adds an object to the cluster, and returns the patch that makes a workload use it.
    fn extras(&mut self, kind: &str, draw: &mut Draw) -> Value {
        let place = self.pick(&[(ZONE, "zone-a"), (HOST, "node-0"), ("pool", "a")]);
        let helper = |name: &str, cpu: &str| json!({"name": name, "image": "example.test/helper:1", "resources": {"limits": {"cpu": cpu}}});
        match self.rng.u32(..16) {
            0 => {
                let defaults = json!({"type": "Container", "defaultRequest": {"cpu": self.pick(&["1", "1500m"])}});
                draw.cluster.push(object("v1", "LimitRange", "defaults").spec(json!({"limits": [defaults]})));
                json!({})
            }
            1 => {
                let class = json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "750m"}},
                    "scheduling": {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}});
                draw.cluster.push(object("node.k8s.io/v1", "RuntimeClass", "sandbox").with(class));
                json!({}).pod(json!({"runtimeClassName": "sandbox"}))
            }
            2 | 3 => {
                let class = json!({"value": 1000, "preemptionPolicy": self.chance(20).then_some("Never")});
                draw.cluster.push(object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(class));
                json!({}).pod(json!({"priorityClassName": "urgent"}))
            }
            4 => {
                let mut helpers =
                    [helper("setup", "1500m"), helper("proxy", "500m").with(json!({"restartPolicy": "Always"}))];
                self.rng.shuffle(&mut helpers);
                json!({}).pod(json!({"initContainers": helpers}))
            }
            5 => {
                let scoped = quota(json!({"requests.cpu": self.pick(&["2", "3", "6"])}))
                    .spec(json!({"scopes": ["NotBestEffort"]}));
                draw.later.push(scoped.with(json!({"metadata": {"name": "compute"}})));
                json!({})
            }
            6 | 7 if kind == "Deployment" => {
                let access = self.pick(&["ReadWriteMany", "ReadWriteOncePod"]);
                draw.cluster.extend(bound_claim("data", access, self.chance(70).then_some(place)));
                json!({}).claim("data")
            }
            6..11 if kind == "StatefulSet" => {
                for ordinal in 0..self.most_replicas {
                    let place = self.pick(&[(ZONE, "zone-a"), (ZONE, "zone-a"), (ZONE, "zone-b"), place]);
                    draw.cluster.extend(bound_claim(&format!("data-web-{ordinal}"), "ReadWriteOnce", Some(place)));
                }
                let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
                json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}})
            }
            _ => json!({}),
        }
    }
}
