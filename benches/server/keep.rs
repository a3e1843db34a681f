//! What `--keep-spread` costs: in writes, in memory, and to the requests that come meanwhile.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::client::Samples;
use crate::feed::Feed;
use crate::load::Load;
use crate::mark;
use crate::memory::resident;
use crate::support::landings::soft_spread;
use crate::support::large::Large;
use crate::support::objects::*;
use crate::support::{setting, text, wait_up_to};
use crate::watch::cpu_seconds;

/// Of those that change at once.
const DEPLOYMENTS: usize = 40;

/// The API server's side.
#[derive(Default)]
struct Store {
    /// As JSON, by name.
    pods: HashMap<String, String>,
    writes: usize,
    last_write: Option<Instant>,
}

impl Store {
    fn pod(&self, name: &str) -> Option<Value> {
        serde_json::from_str(self.pods.get(name)?).ok()
    }

    fn patch(&mut self, name: &str, patch: &Value) -> Option<Value> {
        (self.writes, self.last_write) = (self.writes + 1, Some(Instant::now()));
        let written = &patch[1]["value"];
        let pod = costing(self.pod(name)?, written.as_str().or(written[COST].as_str())?, "elbowroom");
        self.pods.insert(name.into(), pod.to_string());
        Some(pod)
    }
}

/// As the webhook would have left it.
fn with_spread(mut object: Value) -> Value {
    let is_a_pod = object["kind"] == "Pod";
    let Some(template) = (if is_a_pod { Some(&mut object) } else { object.pointer_mut("/spec/template") }) else {
        return object;
    };
    let spread = [HOST, ZONE].map(|key| soft_spread(text(&template["metadata"]["labels"]["app"]), key));
    if template["spec"]["topologySpreadConstraints"].is_null() {
        template["spec"]["topologySpreadConstraints"] = json!(spread);
    }
    object
}

/// Plays the controllers and the scheduler for some Deployments, each of which may use the first `nodes` nodes.
struct Changes<'c> {
    feed: &'c Feed,
    store: &'c Mutex<Store>,
    prefix: &'c str,
    nodes: usize,
    /// By Deployment and revision, each pod's name and node.
    pods: Vec<[Vec<(String, usize)>; 2]>,
    made: usize,
    random: fastrand::Rng,
}

fn changing(prefix: &str, index: usize, revision: usize) -> Vec<Value> {
    let deployment = with_spread(deployment(&format!("{prefix}-{index}"), 0).image(&revision.to_string()));
    running(&in_namespace(deployment, "team-0"), &format!("r{revision}"), &[0])
}

impl<'c> Changes<'c> {
    fn new(feed: &'c Feed, store: &'c Mutex<Store>, prefix: &'c str, nodes: usize) -> Self {
        let (pods, random) = (vec![Default::default(); DEPLOYMENTS], fastrand::Rng::with_seed(0));
        Self { feed, store, prefix, nodes, pods, made: 0, random }
    }

    fn tell(&self, kind: &str, pod: &Value) {
        self.feed.send(&format!("{}\n", json!({"type": kind, "object": pod})));
    }

    /// In the emptiest zone, on one of its emptiest nodes.
    fn add(&mut self, index: usize, revision: usize) {
        let pods = &mut self.pods[index][revision];
        let fullness = |node: usize| [3, usize::MAX].map(|by| pods.iter().filter(|it| it.1 % by == node % by).count());
        let node = (0..self.nodes).min_by_key(|&node| (fullness(node), self.random.u32(..))).unwrap();
        self.made += 1;
        let name = format!("{}-{index}-r{revision}-{}", self.prefix, self.made);
        pods.push((name.clone(), node));
        let placed = json!({"metadata": {"name": name}, "spec": {"nodeName": format!("node-{node}")}});
        let pod = changing(self.prefix, index, revision).remove(2).with(placed);
        self.store.lock().unwrap().pods.insert(name, pod.to_string());
        self.tell("ADDED", &pod);
    }

    /// The cheapest, or any.
    fn delete(&mut self, index: usize, revision: usize, by_cost: bool) {
        let (pods, mut store) = (&mut self.pods[index][revision], self.store.lock().unwrap());
        let cost = |name: &str| text(&store.pod(name).unwrap()["metadata"]["annotations"][COST]).parse::<i32>().ok();
        let place =
            (0..pods.len()).min_by_key(|&at| (by_cost.then(|| cost(&pods[at].0)), self.random.u32(..))).unwrap();
        let pod = store.pods.remove(&pods.remove(place).0).unwrap();
        drop(store);
        self.tell("DELETED", &serde_json::from_str(&pod).unwrap());
    }

    /// Each step is answered before the next, so no two changes share a write.
    fn each(&mut self, step: impl Fn(&mut Self, usize)) {
        (0..DEPLOYMENTS).for_each(|index| step(self, index));
        await_rest(self.store, Duration::from_millis(250));
    }

    fn writes_for_each_new_pod(&mut self, times: usize, change: impl Fn(&mut Self)) -> f64 {
        let (writes, made) = (self.store.lock().unwrap().writes, self.made);
        (0..times).for_each(|_| change(self));
        (self.store.lock().unwrap().writes - writes) as f64 / (self.made - made) as f64
    }

    /// From none to 24, a rollout, down to 6 and back, and pods that are lost and replaced.
    fn measure(&mut self) -> [f64; 4] {
        let grow = self.writes_for_each_new_pod(24, |it| it.each(|it, index| it.add(index, 0)));
        let roll = self.writes_for_each_new_pod(24, |it| {
            it.each(|it, index| it.add(index, 1));
            it.each(|it, index| it.delete(index, 0, true));
        });
        let swing = self.writes_for_each_new_pod(1, |it| {
            (0..6).for_each(|_| it.each(|it, index| (0..3).for_each(|_| it.delete(index, 1, true))));
            (0..18).for_each(|_| it.each(|it, index| it.add(index, 1)));
        });
        let replace = self.writes_for_each_new_pod(10, |it| {
            it.each(|it, index| it.delete(index, 1, false));
            it.each(|it, index| it.add(index, 1));
        });
        [grow, roll, swing, replace]
    }

    /// In seconds, the longest of a few.
    fn delay(&mut self) -> f64 {
        let delays = (0..20).map(|index| {
            let began = Instant::now();
            self.add(index, 0);
            let (name, _) = self.pods[index][0].last().unwrap();
            wait_up_to(60, "it has a cost", || self.store.lock().unwrap().pods[name].contains(COST));
            began.elapsed().as_secs_f64()
        });
        delays.fold(0.0, f64::max)
    }
}

fn await_rest(store: &Mutex<Store>, quiet: Duration) {
    sleep(quiet);
    while store.lock().unwrap().last_write.is_none_or(|last| last.elapsed() < quiet) {
        sleep(quiet / 10);
    }
}

fn start(cluster: Large, flags: &[&str]) -> (Feed, Arc<Mutex<Store>>) {
    let store = Arc::new(Mutex::new(Store::default()));
    let sets = ["sparse", "dense", "late"].into_iter().flat_map(|prefix| {
        (0..DEPLOYMENTS).flat_map(move |index| [0, 1].map(|revision| changing(prefix, index, revision)))
    });
    let objects = cluster.objects(true).map(with_spread).chain(sets.flatten().filter(|object| object["kind"] != "Pod"));
    let objects = objects.inspect(|object| {
        if object["kind"] == "Pod" {
            store.lock().unwrap().pods.insert(text(&object["metadata"]["name"]).into(), object.to_string());
        }
    });
    let shared = store.clone();
    (Feed::with_patcher(objects, flags, Arc::new(move |name, patch| shared.lock().unwrap().patch(name, patch))), store)
}

/// The median and the 99th percentile of one server's requests over the other's. They take turns.
fn latency_ratios(load: &Load, off: &Feed, on: &Feed) -> String {
    let mut all = [(); 2].map(|()| Samples::default());
    for _ in 0..10 {
        for (feed, samples) in [off, on].into_iter().zip(&mut all) {
            samples.0.extend(load.measure(&feed.server, 100).into_iter().flat_map(|shape| shape.0));
        }
    }
    [50, 99].map(|percent| format!("{:.2}", all[1].percentile(percent) / all[0].percentile(percent))).join(", ")
}

pub fn run() {
    let cluster = Large { nodes: setting("NODES", 5000) as usize };
    let (off, _) = start(cluster, &[]);
    let load = Load::new(|variant| cluster.requests(variant), &off.server);
    println!("\n| `--keep-spread` on {} nodes | Measured | Target |\n|---|---|---|", cluster.nodes);

    let (starting, first_store) = start(cluster, &["--keep-spread=on"]);
    wait_up_to(60, "it writes", || first_store.lock().unwrap().writes > 0);
    let (began, before) = (Instant::now(), first_store.lock().unwrap().writes);
    println!(
        "| Admission while it writes ÷ without it: median, 99th | {} | 1 |",
        latency_ratios(&load, &off, &starting)
    );
    let delay = Changes::new(&starting, &first_store, "late", cluster.nodes).delay();
    println!("| From a new pod to its cost during the first pass, s | {} | 3 |", mark(delay, 3.0));
    let rate = (first_store.lock().unwrap().writes - before) as f64 / began.elapsed().as_secs_f64();
    println!("| Writes in a second meanwhile | {} | 100 |", mark(rate.round(), 100.0));
    drop(starting);

    // The first pass would take 25 minutes at the usual rate.
    let (on, store) = start(cluster, &["--keep-spread=on", "--keep-spread-writes-per-second=1000"]);
    await_rest(&store, Duration::from_secs(3));
    let (pods, writes) = store.lock().map(|it| (it.pods.len(), it.writes)).unwrap();
    assert!(store.lock().unwrap().pods.values().all(|pod| pod.contains(COST)));
    println!("| Writes for each of {pods} pods in the first pass | {:.2} | 2 |", writes as f64 / pods as f64);

    let (began, before) = (Instant::now(), cpu_seconds(&on.server));
    sleep(Duration::from_secs(65));
    let at_rest = 100.0 * (cpu_seconds(&on.server) - before) / began.elapsed().as_secs_f64();
    println!("| Writes in 65 s without a change | {} | 0 |", store.lock().unwrap().writes - writes);
    println!("| CPU meanwhile, % of a core | {at_rest:.1} | |");
    println!("| Admission once all are ranked ÷ without it: median, 99th | {} | 1 |", latency_ratios(&load, &off, &on));
    let [without, with] = [&off, &on].map(|feed| resident(&feed.server, "VmRSS"));
    println!("| Resident memory without it and with it, MiB | {without:.1}, {with:.1} | |");
    println!("| From a new pod to its cost, s | {:.2} | 3 |", Changes::new(&on, &store, "late", cluster.nodes).delay());

    println!(
        "\n| Writes for each new pod | Scale-up | Rollout | Down and up | Lost and replaced | All |\n|---|---|---|---|---|---|"
    );
    for (title, prefix, nodes) in [("On all nodes", "sparse", cluster.nodes), ("Four to a node", "dense", 6)] {
        let mut changes = Changes::new(&on, &store, prefix, nodes);
        let before = store.lock().unwrap().writes;
        let each = changes.measure();
        let all = (store.lock().unwrap().writes - before) as f64 / changes.made as f64;
        println!("| {title} | {} | {} |", each.map(|it| format!("{it:.2}")).join(" | "), mark(all, 2.0));
    }
}
