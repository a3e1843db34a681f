//! The packed, autoscaled benchmark cluster and its requests. Half of its 20 Karpenter NodePools are at their limit, about
//! 85% of the CPU is requested, and a third of the nodes are too full for a usual pod. A tenth of the workloads are
//! StatefulSets with a claim for each pod.

use serde_json::{Value, json};

use super::large::Request;
use super::lifelike::{container, started, stored};
use super::objects::*;
use super::text;

const POOLS: usize = 20;
const NAMESPACES: usize = 200;
const REPLICAS: usize = 10;
const POOL: &str = "karpenter.sh/nodepool";
const CAPACITY: &str = "karpenter.sh/capacity-type";
const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];

#[derive(Clone, Copy)]
pub struct Busy {
    /// A multiple of 100.
    pub nodes: usize,
}

fn app(name: &str, namespace: &str, replicas: usize, cpu: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": "service", "app.kubernetes.io/instance": name, "app.kubernetes.io/component": "server"});
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container(name, cpu)]}});
    let spec =
        json!({"replicas": replicas, "strategy": strategy, "selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", "Deployment", name)
        .spec(spec)
        .with(json!({"metadata": {"namespace": namespace, "labels": labels}}))
}

fn own_term(workload: &Value, key: &str) -> Value {
    json!({"labelSelector": workload["spec"]["selector"], "topologyKey": key})
}

fn apart(workload: Value, key: &str) -> Value {
    let term = own_term(&workload, key);
    workload.pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}))
}

/// As many a chart has it by default.
fn preferably_apart(workload: Value) -> Value {
    let term = json!({"weight": 1, "podAffinityTerm": own_term(&workload, HOST)});
    workload.pod(json!({"affinity": {"podAntiAffinity": {PREFERRED: [term]}}}))
}

fn preferably_spread(workload: Value) -> Value {
    let constraint = own_term(&workload, ZONE).with(json!({"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}));
    workload.pod(json!({"topologySpreadConstraints": [constraint]}))
}

fn spread_by_zone(workload: Value) -> Value {
    let constraint = own_term(&workload, ZONE).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    workload.pod(json!({"topologySpreadConstraints": [constraint]})).unavailable(0)
}

fn owned_by(owner: &Value) -> Value {
    let Value::Object(metadata) = &owner["metadata"] else { unreachable!() };
    let reference =
        json!({"apiVersion": "apps/v1", "kind": owner["kind"], "name": metadata["name"], "controller": true});
    json!({"metadata": {"namespace": metadata["namespace"], "ownerReferences": [reference]}})
}

fn on_node(mut pod: Value, name: String, node: usize) -> Value {
    (pod["metadata"]["name"], pod["spec"]["nodeName"]) = (name.into(), format!("node-{node}").into());
    pod
}

fn with_replica_set(deployment: Value, hash: &str, hosts: &[usize]) -> Vec<Value> {
    let set = running(&deployment, hash, hosts).remove(1);
    let pod = started(object("v1", "Pod", "").with(set["spec"]["template"].clone()).with(owned_by(&set)));
    let name = |host| format!("{}-{host:05}", text(&set["metadata"]["name"]));
    let pods: Vec<_> = hosts.iter().map(|&host| on_node(pod.clone(), name(host), host)).collect();
    [stored(deployment), stored(set)].into_iter().chain(pods).collect()
}

fn with_volumes(set: Value, hash: &str, hosts: &[usize]) -> Vec<Value> {
    let (name, template) = (text(&set["metadata"]["name"]), &set["spec"]["template"]);
    let revision = format!("{name}-{hash}");
    let history = object("apps/v1", "ControllerRevision", &revision).labelled("controller.kubernetes.io/hash", hash);
    let history = history.with(owned_by(&set)).with(json!({"revision": 1, "data": {"spec": {"template": template}}}));
    let mut objects = vec![stored(set.clone().with(json!({"status": {"updateRevision": revision}}))), history];
    for (ordinal, &host) in hosts.iter().enumerate() {
        let (pod_name, claim_name) = (format!("{name}-{ordinal}"), format!("data-{name}-{ordinal}"));
        let volume_name = format!("pvc-{hash}-0000-4000-8000-{ordinal:010}");
        let [volume, claim] = bound_claim(&volume_name, "ReadWriteOnce", Some((ZONE, ZONES[host % 3])));
        let claim = claim.with(json!({"metadata": {"name": claim_name, "namespace": set["metadata"]["namespace"]}}));
        let bound = json!({"spec": {"storageClassName": "zonal"}, "status": {"phase": "Bound"}});
        let pod = object("v1", "Pod", "").with(template.clone()).with(owned_by(&set));
        let pod = pod
            .labelled("controller-revision-hash", &revision)
            .labelled("statefulset.kubernetes.io/pod-name", &pod_name)
            .labelled("apps.kubernetes.io/pod-index", &ordinal.to_string())
            .spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]}));
        objects.extend([
            stored(volume.with(bound.clone())),
            stored(claim.with(bound)),
            on_node(started(pod), pod_name, host),
        ]);
    }
    objects
}

impl Busy {
    fn workloads(self) -> usize {
        self.nodes * 29 / REPLICAS
    }

    /// Each pod's millicores, and their nodes.
    fn seats(self, index: usize) -> (usize, Vec<usize>) {
        let mut rng = fastrand::Rng::with_seed(index as u64);
        let mut hosts = std::collections::BTreeSet::new();
        while hosts.len() < REPLICAS {
            hosts.insert(rng.usize(..self.nodes));
        }
        (10 * rng.usize(5..50), hosts.into_iter().collect())
    }

    fn workload(self, index: usize) -> Value {
        let (name, namespace) = (format!("app-{index}"), format!("team-{}", index / 10 % NAMESPACES));
        let app = app(&name, &namespace, REPLICAS, &format!("{}m", self.seats(index).0));
        match index % 10 {
            0 => apart(app, HOST),
            1 => with_claims(
                app.with(json!({"kind": "StatefulSet", "spec": {"strategy": null, "serviceName": name}})),
                Some("zonal"),
            ),
            _ => app,
        }
    }

    fn node_pool(self, index: usize) -> Value {
        let cores = 16 * self.nodes / POOLS;
        let requirements = json!([{"key": ZONE, "operator": "In", "values": ZONES},
            {"key": CAPACITY, "operator": "In", "values": ["spot", "on-demand"]}]);
        let limits = json!({"cpu": (cores * (1 + index % 2)).to_string()});
        let status =
            json!({"resources": {"cpu": cores.to_string()}, "conditions": [{"type": "Ready", "status": "True"}]});
        object("karpenter.sh/v1", "NodePool", &format!("pool-{index}")).with(
            json!({"spec": {"limits": limits, "template": {"spec": {"requirements": requirements}}}, "status": status}),
        )
    }

    /// Each node with its CSINode, and a pod that takes all but the room that is to be left.
    fn filled_nodes(self) -> impl Iterator<Item = Value> {
        let (mut rng, mut used) = (fastrand::Rng::with_seed(1), vec![0; self.nodes]);
        for (millicores, hosts) in (0..self.workloads()).map(|index| self.seats(index)) {
            hosts.into_iter().for_each(|host| used[host] += millicores);
        }
        nodes(self.nodes, 3).into_iter().enumerate().flat_map(move |(index, node)| {
            let labels = json!({POOL: format!("pool-{}", index % POOLS), CAPACITY: rng.choice(["spot", "on-demand"]),
                "rack": format!("rack-{}", index / 40), "node.kubernetes.io/instance-type": format!("type-{}", index % 7)});
            let node = sized(node, json!({"cpu": "16", "memory": "64Gi"})).with(json!({"metadata": {"labels": labels}}));
            let free = if rng.u8(..3) == 0 { rng.usize(..200) } else { rng.usize(500..6500) };
            let batch = container("batch", &format!("{}m", 16_000_usize.saturating_sub(free + used[index])));
            let batch = pod(&format!("batch-{index}"), "batch", index).spec(json!({"containers": [batch]}));
            [stored(node), storage_node(index, Some(25)), started(batch.with(json!({"metadata": {"namespace": "team-1"}})))]
        })
    }

    pub fn objects(self) -> impl Iterator<Item = Value> {
        let namespaces = (0..NAMESPACES).map(|index| namespace(&format!("team-{index}")));
        let others = [
            namespace("exempt").labelled("elbowroom.dev/mode", "off"),
            storage_class("zonal", DRIVER),
            priority_class("high", 1000),
        ];
        let workloads = (0..self.workloads()).flat_map(move |index| {
            let run = if index % 10 == 1 { with_volumes } else { with_replica_set };
            run(self.workload(index), &format!("h{index:09x}"), &self.seats(index).1)
        });
        let pools = (0..POOLS).map(move |index| self.node_pool(index));
        namespaces.chain(others).chain(pools).chain(self.filled_nodes()).chain(workloads)
    }

    /// Each with a pod on every node.
    pub fn daemon_sets(self, count: usize) -> impl Iterator<Item = Value> {
        (0..count).flat_map(move |index| {
            let set = app(&format!("agent-{index}"), "team-0", 0, "10m")
                .with(json!({"kind": "DaemonSet", "spec": {"replicas": null, "strategy": null}}));
            let pod = started(object("v1", "Pod", "").with(set["spec"]["template"].clone()).with(owned_by(&set)));
            let pods = (0..self.nodes).map(move |node| on_node(pod.clone(), format!("agent-{index}-{node:05}"), node));
            [stored(set)].into_iter().chain(pods)
        })
    }

    /// The floor comes first. Each variant has other names, labels and images.
    pub fn requests(self, variant: usize) -> Vec<Request> {
        let (name, namespace) = (format!("web-{variant}"), format!("team-{}", variant % NAMESPACES));
        let web = |replicas, cpu| app(&name, &namespace, replicas, cpu);
        let filling_a_pool = |grows: bool| {
            let pool = format!("pool-{}", 2 * variant % POOLS + usize::from(grows));
            apart(web(self.nodes / POOLS, "250m"), HOST).pod(json!({"nodeSelector": {POOL: pool}})).unavailable(0)
        };
        let request = |name, object, verdicts| Request { name, object: stored(object), old: None, verdicts };
        let sound = |name, object| request(name, object, ["completes"; 2]);
        let update = |name, sort: usize| {
            let old = self.workload(variant * 370 % self.workloads() + sort);
            Request { old: Some(stored(old.clone())), ..sound(name, old.image(&format!("release-{variant}"))) }
        };
        vec![
            sound("opted-out", app(&name, "exempt", 3, "250m")),
            sound("plain-3", web(3, "250m")),
            sound("plain-300", web(self.nodes * 6 / 100, "250m")),
            sound("large-30", web(30, "4")),
            sound("host-apart-3", apart(web(3, "250m"), HOST)),
            sound("zone-spread-100", spread_by_zone(web(100, "250m"))),
            sound("soft-host-apart-3", preferably_apart(web(3, "250m"))),
            sound("soft-zone-spread-10", preferably_spread(web(10, "250m"))),
            sound("high-priority-3", web(3, "250m").class("high")),
            update("update-10", 2),
            update("update-10-host-apart", 0),
            update("update-10-with-claims", 1),
            request("needs-new-nodes-10", web(10, "8"), ["may-stall"; 2]),
            request("zone-spread-needs-new-nodes-10", spread_by_zone(web(10, "8")), ["may-stall"; 2]),
            request("host-apart-growing-pool", filling_a_pool(true), ["may-stall"; 2]),
            request("host-apart-capped-pool-deadlock", filling_a_pool(false), ["stalls", ""]),
            request("zone-apart-3-deadlock", apart(web(3, "250m"), ZONE), ["completes", "stalls"]),
        ]
    }

    /// No node has room for a pod of the first. One of the second needs most of a node, and so has some twenty victims.
    pub fn preempting(self, variant: usize) -> Vec<Request> {
        let (name, namespace) = (format!("web-{variant}"), format!("team-{}", variant % NAMESPACES));
        let request = |title, replicas, cpu| {
            let object = stored(app(&name, &namespace, replicas, cpu).class("high"));
            Request { name: title, object, old: None, verdicts: ["completes"; 2] }
        };
        vec![
            request("preempts-10", 10, "8"),
            request("preempts-whole-nodes-3", 3, "15"),
            request("preempts-30", 30, "8"),
        ]
    }
}
