//! The roomy benchmark cluster and its requests: 3 zones, 20 pools of which 3 are tainted, and 30 pods a node.

use serde_json::{Value, json};

use super::objects::*;

const POOLS: usize = 20;
const NAMESPACES: usize = 200;
const OLD_REPLICA_SETS: usize = 10;

#[derive(Clone, Copy)]
pub struct Large {
    /// A multiple of 100.
    pub nodes: usize,
}

pub struct Request {
    pub name: &'static str,
    pub object: Value,
    pub old: Option<Value>,
    /// On the apply and on the next rollout, which is empty if there is none.
    pub verdicts: [&'static str; 2],
}

impl Request {
    pub fn assert_told(&self, response: &Value) {
        let told = ["apply", "next-rollout"].map(|key| response["auditAnnotations"][key].as_str().unwrap_or_default());
        assert_eq!(told, self.verdicts, "{}: {response}", self.name);
    }

    /// It has no fixes to check, and no nodes to add.
    pub fn is_sound(&self) -> bool {
        self.verdicts == ["completes"; 2]
    }
}

fn app(name: &str, namespace: &str, replicas: usize, cpu: &str) -> Value {
    let env: Vec<_> = (0..12)
        .map(|index| json!({"name": format!("SETTING_{index}"), "value": format!("value-{index}-of-{name}")}))
        .collect();
    let container = json!({"image": format!("example.test/{name}:1.2.3"), "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}}, "env": env});
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
    let app = deployment(name, replicas as u32).container(container).spec(json!({"strategy": strategy}));
    app.with(json!({"metadata": {"namespace": namespace}}))
}

fn spread_by_zone(workload: Value) -> Value {
    let constraint = hard_spread(super::text(&workload["metadata"]["name"]), ZONE);
    workload.pod(json!({"topologySpreadConstraints": [constraint]})).unavailable(0)
}

impl Large {
    pub fn node_objects(self) -> impl Iterator<Item = Value> {
        nodes(self.nodes, 3).into_iter().enumerate().map(|(index, node)| {
            let (pool, node) = (index % POOLS, sized(node, json!({"cpu": "16", "memory": "64Gi"})));
            let node = node.labelled("pool", &format!("pool-{pool}")).labelled("rack", &format!("rack-{}", index / 40));
            let node = node.labelled("node.kubernetes.io/instance-type", &format!("type-{}", pool % 7));
            if pool >= 17 {
                node.spec(
                    json!({"taints": [{"key": "dedicated", "value": format!("pool-{pool}"), "effect": "NoSchedule"}]}),
                )
            } else {
                node
            }
        })
    }

    /// Two large Deployments, then ones of 10 replicas. A fifth of those have anti-affinity, and 2% are `noisy`.
    fn deployment(self, index: usize) -> (Value, Vec<usize>) {
        let (name, namespace) = (format!("app-{index}"), format!("team-{}", index % NAMESPACES));
        let mut rng = fastrand::Rng::with_seed(index as u64);
        let app = |replicas| app(&name, &namespace, replicas, &format!("{}m", 10 * rng.clone().u32(5..50)));
        let untainted = (0..self.nodes).filter(|node| node % POOLS < 17);
        match index {
            0 => {
                let in_zone = |zone: usize| untainted.clone().filter(move |node| node % 3 == zone).cycle();
                (spread_by_zone(app(500)), (0..500).map(|pod| in_zone(pod % 3).nth(pod / 3).unwrap()).collect())
            }
            1 => {
                (app(self.nodes / 10).apart(HOST).unavailable(0), untainted.step_by(3).take(self.nodes / 10).collect())
            }
            _ => {
                let labels =
                    json!({"tier": format!("tier-{}", index % 4), "class": (index % 50 == 7).then_some("noisy")});
                let app = app(10).spec(json!({"template": {"metadata": {"labels": labels}}}));
                let mut hosts = std::collections::BTreeSet::new();
                while hosts.len() < 10 {
                    hosts.insert(rng.usize(..self.nodes));
                }
                (if index.is_multiple_of(5) { app.apart(HOST) } else { app }, hosts.into_iter().collect())
            }
        }
    }

    fn deployments(self) -> usize {
        2 + (30 * self.nodes - 500 - self.nodes / 10) / 10
    }

    /// With `history`, also each Deployment, its ReplicaSet and ten old ones.
    pub fn objects(self, history: bool) -> impl Iterator<Item = Value> {
        let exempt = namespace("exempt").labelled("elbowroom.dev/mode", "off");
        let namespaces = (0..NAMESPACES).map(|index| namespace(&format!("team-{index}"))).chain([exempt]);
        let workloads = (0..self.deployments()).flat_map(move |index| {
            let (deployment, hosts) = self.deployment(index);
            let mut objects = running(&deployment, &format!("h{index:09x}"), &hosts);
            objects.retain(|object| history || object["kind"] == "Pod");
            for old in (0..OLD_REPLICA_SETS).filter(|_| history) {
                objects.push(
                    running(&deployment.clone().image(&old.to_string()), &format!("{old}{index:09x}"), &[]).remove(1),
                );
            }
            objects
        });
        namespaces.chain(self.node_objects()).chain(workloads)
    }

    /// The floor comes first. Each variant has other names, labels and images.
    pub fn requests(self, variant: usize) -> Vec<Request> {
        let (name, namespace) = (format!("web-{variant}"), format!("team-{}", variant % NAMESPACES));
        let (web, in_pool) = (|replicas| app(&name, &namespace, replicas, "250m"), self.nodes / POOLS);
        let pooled = |replicas| {
            web(replicas).pod(json!({"nodeSelector": {"pool": format!("pool-{}", variant % 17)}})).unavailable(0)
        };
        let noisy =
            json!({"labelSelector": {"matchLabels": {"class": "noisy"}}, "namespaceSelector": {}, "topologyKey": HOST});
        let create = |name: &'static str, object| Request {
            name,
            object,
            old: None,
            verdicts: ["completes", if name.ends_with("deadlock") { "stalls" } else { "completes" }],
        };
        let update = |name, index| {
            let old = self.deployment(index).0;
            Request {
                object: old.clone().image(&format!("release-{variant}")),
                old: Some(old),
                ..create(name, Value::Null)
            }
        };
        vec![
            create("opted-out", app(&name, "exempt", 3, "250m")),
            create("plain-3", web(3)),
            create("plain-500", web(500)),
            create("host-apart-3", web(3).apart(HOST)),
            create("zone-apart-3-deadlock", web(3).apart(ZONE)),
            create("host-apart-whole-pool-deadlock", pooled(in_pool).apart(HOST)),
            create("host-port-pool-but-one", pooled(in_pool - 1).host_port(443)),
            create("zone-spread-100", spread_by_zone(web(100))),
            create("zone-spread-host-apart-30", spread_by_zone(web(30)).apart(HOST)),
            update("update-10-with-history", 2 + variant * 37 % (self.deployments() - 2)),
            update("update-500-zone-spread", 0),
            update("update-tenth-host-apart", 1),
            create(
                "avoids-noisy-pods",
                web(3).pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term(&name, HOST), noisy]}}})),
            ),
        ]
    }

    /// Shapes that are meant to cost as much as they can.
    pub fn hostile(self) -> Vec<(&'static str, Value)> {
        let web = |replicas| app("web", "team-0", replicas, "250m");
        let broad = |index: usize| {
            let not_this =
                json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [index.to_string()]}]});
            json!({"labelSelector": not_this, "namespaceSelector": {}, "topologyKey": if index.is_multiple_of(2) { "rack" } else { HOST }})
        };
        let crossing: Vec<_> =
            [ZONE, "rack", "node.kubernetes.io/instance-type", HOST].map(|key| hard_spread("web", key)).into();
        let node_term = |index: usize| json!({"matchExpressions": [{"key": HOST, "operator": "Gt", "values": [index.to_string()]}]});
        let node_terms = json!({"nodeSelectorTerms": (0..5000).map(node_term).collect::<Vec<_>>()});
        let containers: Vec<_> = (0..3000)
            .map(|it| json!({"name": "c", "resources": {"limits": {format!("example.test/r{it}"): 1}}}))
            .collect();
        let ports: Vec<_> = (1..20_000).map(|port| json!({"containerPort": port, "hostPort": port})).collect();
        vec![
            ("2-billion-replicas", web(2_000_000_000).apart(HOST)),
            (
                "2-billion-stateful",
                web(2_000_000_000)
                    .with(json!({"kind": "StatefulSet"}))
                    .pod(json!({"topologySpreadConstraints": crossing})),
            ),
            (
                "500-broad-terms",
                web(3)
                    .pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: (0..500).map(broad).collect::<Vec<_>>()}}})),
            ),
            (
                "4-crossing-spreads",
                web(self.nodes / 2).unavailable(0).pod(json!({"topologySpreadConstraints": crossing})),
            ),
            ("1000-too-large-for-any-node", web(1000).cpu("20").pod(json!({"topologySpreadConstraints": crossing}))),
            ("5000-node-terms", web(3).pod(json!({"affinity": {"nodeAffinity": {REQUIRED: node_terms}}}))),
            ("3000-resources", web(3).pod(json!({"containers": containers}))),
            ("20000-host-ports", web(3).container(json!({"ports": ports}))),
        ]
    }
}
