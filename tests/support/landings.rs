//! Clusters and rules on which scores matter, and how well a landing matches what was observed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::objects::*;
use super::random::Dice;
use super::{items, text};

pub fn shunned(node: Value) -> Value {
    node.spec(json!({"taints": [{"key": "retiring", "effect": "PreferNoSchedule"}]}))
}

pub fn soft_spread(app: &str, key: &str) -> Value {
    hard_spread(app, key).with(json!({"whenUnsatisfiable": "ScheduleAnyway"}))
}

pub fn preferring(workload: Value, weights: &[(&str, u32)]) -> Value {
    let term = |(value, weight): &(&str, u32)| json!({"weight": weight, "preference": {"matchExpressions": [{"key": "capacity", "operator": "In", "values": [value]}]}});
    workload.pod(json!({"affinity": {"nodeAffinity": {PREFERRED: weights.iter().map(term).collect::<Vec<_>>()}}}))
}

/// `sort` is `podAffinity` or `podAntiAffinity`.
pub fn preferred_pods(sort: &str, app: &str, key: &str) -> Value {
    json!({"affinity": {sort: {PREFERRED: [{"weight": 100, "podAffinityTerm": term(app, key)}]}}})
}

pub fn load(node: usize, cpu: &str, memory: &str) -> Value {
    pod(&format!("load-{node}"), "load", node)
        .container(json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}}))
}

/// Six nodes in three zones. 0 to 2 are idle and `capacity=normal`; 3 to 5 are `spot` and busy, 5 most of all.
pub fn busy_and_idle() -> Vec<Value> {
    let priced = |(index, node): (usize, Value)| node.labelled("capacity", if index < 3 { "normal" } else { "spot" });
    let loads = [load(3, "2", "8Gi"), load(4, "2", "8Gi"), load(5, "3", "12Gi")];
    nodes(6, 3).into_iter().enumerate().map(priced).chain(loads).collect()
}

/// A cluster, and a workload that fits it.
pub fn draw(seed: u64) -> (Vec<Value>, Value) {
    let mut dice = Dice::new(seed, 0, 0);
    let mut cluster = Vec::new();
    for (index, mut node) in nodes(dice.rng.usize(3..8), dice.pick(&[0, 2, 3, 3])).into_iter().enumerate() {
        if dice.chance(10) {
            node = shunned(node);
        }
        if dice.chance(25) {
            node =
                node.with(json!({"status": {"images": [{"names": ["example.test/app:1"], "sizeBytes": 700 << 20}]}}));
        }
        cluster.push(node.labelled("capacity", dice.pick(&["spot", "normal"])));
        if dice.chance(50) {
            let load = load(index, dice.pick(&["500m", "1", "2"]), dice.pick(&["1Gi", "6Gi", "10Gi"]));
            let sort = dice.pick(&["podAffinity", "podAntiAffinity"]);
            cluster.push(if dice.chance(20) { load.spec(preferred_pods(sort, "web", HOST)) } else { load });
        }
    }
    let replicas = dice.rng.u32(2..8);
    let mut workload = match dice.rng.u32(..4) {
        0 => {
            stateful_set("web", replicas).spec(json!({"podManagementPolicy": dice.pick(&["Parallel", "OrderedReady"])}))
        }
        1 => deployment("web", replicas).unavailable(0),
        _ => deployment("web", replicas),
    };
    if dice.chance(75) {
        workload = workload.cpu(dice.pick(&["100m", "250m"]));
    }
    if dice.chance(35) {
        workload = preferring(workload, &[("spot", 70), ("normal", 30)][..dice.rng.usize(1..3)]);
    }
    if dice.chance(30) {
        workload = workload.pod(preferred_pods("podAntiAffinity", "web", dice.pick(&[HOST, ZONE])));
    }
    if dice.chance(15) {
        workload = workload.pod(preferred_pods("podAffinity", "load", HOST));
    }
    if dice.chance(40) {
        let spread = dice.pick(&[soft_spread("web", ZONE), soft_spread("web", HOST), hard_spread("web", "capacity")]);
        workload = workload.pod(json!({"topologySpreadConstraints": [spread]}));
    }
    (cluster, workload)
}

/// Pods by node, as a landing case records them.
pub fn by_node(pods: &[Value]) -> Value {
    let mut counts = BTreeMap::<_, u32>::new();
    pods.iter().for_each(|pod| *counts.entry(text(&pod["spec"]["nodeName"])).or_default() += 1);
    json!(counts)
}

/// Sums over the observed runs of one phase.
#[derive(Default)]
pub struct Accuracy {
    runs: f64,
    in_range: f64,
    off: f64,
    width: f64,
}

impl Accuracy {
    /// `forecast` is a phase's `nodes`, and `observed` a list of runs. It says whether all were in range.
    pub fn add(&mut self, forecast: &Value, observed: &Value) -> bool {
        let number = |value: &Value| value.as_f64().unwrap_or(0.0);
        let names = |counts: &Value| counts.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        let nodes: BTreeSet<_> = items(observed).chain([forecast]).flat_map(names).collect();
        let runs = items(observed).count() as f64;
        let total_on = |node: &String| items(observed).map(|run| number(&run[node])).sum::<f64>();
        let replicas = nodes.iter().map(total_on).sum::<f64>() / runs;
        let of = |node: &String, figure: &str| number(&forecast[node][figure]);
        let is_in_range =
            |run: &&Value| nodes.iter().all(|node| (of(node, "min")..=of(node, "max")).contains(&number(&run[node])));
        let in_range = items(observed).filter(is_in_range).count() as f64;
        self.runs += runs;
        self.in_range += in_range;
        self.off +=
            nodes.iter().map(|node| (total_on(node) - runs * of(node, "mean")).abs()).sum::<f64>() / 2.0 / replicas;
        self.width += runs * nodes.iter().map(|node| of(node, "max") - of(node, "min")).sum::<f64>() / replicas;
        in_range == runs
    }

    /// The share of runs that lie within the forecast on every node.
    pub fn in_range(&self) -> f64 {
        self.in_range / self.runs
    }

    /// The share of pods that stand, over a case's runs, elsewhere than the means say.
    pub fn off(&self) -> f64 {
        self.off / self.runs
    }

    /// The sum of most minus least, over the replicas.
    pub fn width(&self) -> f64 {
        self.width / self.runs
    }
}

impl std::fmt::Display for Accuracy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} of {} runs in range, off {:.3}, width {:.3}", self.in_range, self.runs, self.off(), self.width())
    }
}
