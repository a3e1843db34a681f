//! Random drains and upgrades, done with `kubectl drain` under the disruption controller and compared with `audit`.
//!
//! `just differential` sets `CLUSTERS` and `SEED`.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::random::Dice;
use crate::support::{Process, items, programs, setting, text, wait_until};
use crate::tools::elbowroom;

/// Longer than the scheduler's backoff.
const QUIET: Duration = Duration::from_millis(2500);

/// Nodes, and workloads with their budgets.
fn draw(dice: &mut Dice) -> (Vec<Value>, Vec<(Value, Option<Value>)>) {
    let nodes = nodes(dice.rng.usize(2..=4), dice.pick(&[1, 2, 3]));
    let nodes: Vec<_> =
        nodes.into_iter().map(|node| sized(node, json!({"cpu": dice.pick(&["2", "4", "4"])}))).collect();
    let mut workloads = Vec::from_iter(dice.chance(25).then(|| (workload("DaemonSet", "agent").cpu("500m"), None)));
    for name in ["web", "api", "db"].into_iter().take(dice.rng.usize(1..=3)) {
        let replicas = dice.rng.u32(1..=4);
        let workload = match dice.rng.u32(..10) {
            0..3 => stateful_set(name, replicas)
                .spec(json!({"podManagementPolicy": dice.pick(&["OrderedReady", "Parallel"])})),
            3 => workload("ReplicaSet", name).spec(json!({"replicas": replicas})),
            _ => deployment(name, replicas),
        };
        let workload = workload.cpu(dice.pick(&["100m", "500m", "1", "1", "2"]));
        let workload = match dice.rng.u32(..12) {
            0..3 => workload.apart(HOST),
            3 => workload.apart(ZONE),
            4 | 5 => workload.pod(json!({"topologySpreadConstraints": [hard_spread(name, dice.pick(&[HOST, ZONE]))]})),
            6 => workload.pod(json!({"nodeSelector": {dice.pick(&[HOST, ZONE]): dice.pick(&["node-0", "zone-a"])}})),
            7 => workload.host_port(8080),
            _ => workload,
        };
        let budgets = [
            json!({"maxUnavailable": 1}),
            json!({"maxUnavailable": 1}),
            json!({"minAvailable": 1}),
            json!({"minAvailable": "50%"}),
        ];
        workloads.push((workload, dice.chance(65).then(|| disruption_budget(name, dice.pick(&budgets)))));
    }
    (nodes, workloads)
}

impl ControlPlane {
    fn movable_pods(&self) -> Vec<Value> {
        let pods = self.list("v1", "Pod", NAMESPACE).into_iter();
        pods.filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet").collect()
    }

    fn running_count(&self) -> usize {
        let runs = |pod: &&Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
        self.movable_pods().iter().filter(runs).count()
    }

    /// Whether `is_done` comes true before the pods stand still. `nudge` is called now and then.
    pub fn comes_to(&self, mut is_done: impl FnMut() -> bool, mut nudge: impl FnMut()) -> bool {
        let (mut last, mut since, mut nudged, mut has_finished) = (Vec::new(), Instant::now(), Instant::now(), false);
        let mut quiet_nudges = 0;
        wait_until("it ends or stands still", || {
            let state = |pod: &Value| {
                json!([
                    pod["metadata"]["uid"],
                    pod["spec"]["nodeName"],
                    pod["status"]["phase"],
                    pod["status"]["conditions"].is_null()
                ])
            };
            let now: Vec<_> = self.movable_pods().iter().map(state).collect();
            if now != last {
                (last, since, quiet_nudges) = (now, Instant::now(), 0);
            }
            has_finished = is_done();
            if !has_finished && nudged.elapsed() > QUIET / 3 {
                self.movable_pods()
                    .iter()
                    .filter(|pod| pod["spec"]["nodeName"].is_null())
                    .for_each(|pod| self.retry(pod));
                nudge();
                (nudged, quiet_nudges) = (Instant::now(), quiet_nudges + 1);
            }
            std::thread::sleep(Duration::from_millis(50));
            has_finished || (since.elapsed() > QUIET && quiet_nudges > 3)
        });
        has_finished
    }

    /// kubectl sleeps for 5 s after a refused eviction, so it is started anew instead, once it has said so.
    pub fn drains(&self, nodes: &[&str]) -> bool {
        let said = self.file("drain.log");
        let start = || {
            let mut command = self.command(&programs::find("kubectl").unwrap());
            command.args(["drain", "--ignore-daemonsets"]).args(nodes).stdout(Stdio::null());
            Process(command.stderr(std::fs::File::create(&said).unwrap()).spawn().unwrap())
        };
        let kubectl = std::cell::RefCell::new(start());
        let is_empty = || self.movable_pods().iter().all(|pod| !nodes.contains(&text(&pod["spec"]["nodeName"])));
        let is_cordoned = || {
            self.list("v1", "Node", "")
                .iter()
                .all(|it| it["spec"]["unschedulable"] == true || !nodes.contains(&text(&it["metadata"]["name"])))
        };
        let is_refused = || std::fs::read_to_string(&said).unwrap().contains("disruption budget");
        self.comes_to(
            || is_empty() && is_cordoned(),
            || {
                wait_until("kubectl is refused or done", || {
                    is_refused() || kubectl.borrow_mut().0.try_wait().unwrap().is_some()
                });
                *kubectl.borrow_mut() = start();
            },
        )
    }

    fn add_successor(&self, old: &Value) {
        let name = format!("new-{}", text(&old["metadata"]["name"]));
        self.put(&old.clone().labelled(HOST, &name).with(json!({"metadata": {"name": name}})));
        // A managed pool waits until the node is ready, by when its daemons run.
        let has_daemons = !self.list("apps/v1", "DaemonSet", NAMESPACE).is_empty();
        let is_its_daemon = |pod: &Value| {
            pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"
                && pod["spec"]["affinity"].to_string().contains(&name)
                && pod["status"]["conditions"].is_array()
        };
        wait_until("its daemon was tried", || {
            !has_daemons || self.list("v1", "Pod", NAMESPACE).iter().any(is_its_daemon)
        });
    }

    /// A node takes minutes to come, so the evicted pods have been tried by then.
    fn wait_for_a_node(&self) {
        std::thread::sleep(Duration::from_millis(300));
        wait_until("the pods were tried", || {
            self.movable_pods().iter().all(|pod| pod["status"]["conditions"].is_array())
        });
    }

    fn reboots(&self, node: &str) -> bool {
        let has_drained = self.drains(&[node]);
        if has_drained {
            self.wait_for_a_node();
            self.kubectl(&format!("uncordon {node}")).succeeded();
        }
        has_drained
    }

    /// One node at a time. No garbage collector runs, so the test deletes what is left on a node.
    fn replaces(&self, nodes: &[Value], surges: bool) -> bool {
        nodes.iter().all(|old| {
            let name = text(&old["metadata"]["name"]);
            if surges {
                self.add_successor(old);
            }
            if !self.drains(&[name]) {
                return false;
            }
            self.wait_for_a_node();
            self.delete(old);
            self.list("v1", "Pod", NAMESPACE)
                .iter()
                .filter(|pod| pod["spec"]["nodeName"] == name)
                .for_each(|pod| self.delete(pod));
            if !surges {
                self.add_successor(old);
            }
            true
        })
    }

    /// A workload that does not fit is left out.
    pub fn run_what_fits(&self, workloads: &[(Value, Option<Value>)]) {
        for (workload, budget) in workloads {
            let as_judged = if workload["kind"] == "ReplicaSet" {
                workload.clone().with(json!({"kind": "Deployment"}))
            } else {
                workload.clone()
            };
            if elbowroom(self, "check -f - -o json --mode off", &as_judged).json()["workloads"][0]["apply"]
                != "completes"
            {
                continue;
            }
            let before = self.running_count();
            let replicas = workload["spec"]["replicas"].as_u64().unwrap_or(0) as usize;
            self.put(workload);
            wait_until("its pods run", || {
                self.running_count() == before + replicas
                    && self.get(workload)["status"]["observedGeneration"].is_number()
            });
            if let Some(budget) = budget {
                self.put(budget);
                wait_until("the budget is counted", || self.get(budget)["status"]["currentHealthy"] == replicas);
            }
        }
        wait_until("the daemons run", || {
            self.list("v1", "Pod", NAMESPACE).iter().all(|pod| pod["status"]["phase"] == "Running")
        });
    }
}

/// The sort of rehearsal, the verdict, and whether all went well.
fn run_case(plane: &ControlPlane, seed: u64) -> (&'static str, String, bool) {
    let mut dice = Dice::new(seed, 4, 4);
    let (nodes, workloads) = draw(&mut dice);
    plane.clear();
    plane.list("policy/v1", "PodDisruptionBudget", NAMESPACE).iter().for_each(|budget| plane.delete(budget));
    plane.load(&nodes);
    plane.run_what_fits(&workloads);
    let running = plane.running_count();
    let audit = |flags: &str| elbowroom(plane, &format!("audit -o json {flags}"), &Value::Null).json();
    let (sort, judged, has_drained) = match seed % 5 {
        scope @ (0 | 1) => {
            let (sort, flag) = if scope == 0 { ("node", "--each-node") } else { ("zone", "--each-zone") };
            let drain = dice.pick(&items(&audit(flag)["drains"]).cloned().collect::<Vec<_>>());
            (sort, drain.clone(), plane.drains(&items(&drain["nodes"]).map(text).collect::<Vec<_>>()))
        }
        4 => {
            let judged = audit(&format!("--reboot-nodes {HOST}"))["upgrade"].take();
            ("given back", judged, nodes.iter().all(|node| plane.reboots(text(&node["metadata"]["name"]))))
        }
        pace => {
            let (sort, flags) = if pace == 2 { ("surge", "") } else { ("no surge", " --surge 0 --max-unavailable 1") };
            (
                sort,
                audit(&format!("--replace-nodes {HOST}{flags}"))["upgrade"].take(),
                plane.replaces(&nodes, pace == 2),
            )
        }
    };
    let went_well = has_drained && plane.comes_to(|| plane.running_count() == running, || {});
    // A budget that is said to block must be what stopped it, or the verdict counts as wrong.
    let blames_a_budget =
        items(&judged["blockingBudgets"]).next().is_some() || judged["findings"][0]["code"] == "drain-blocked";
    let verdict = match text(&judged["verdict"]) {
        "stalls" if blames_a_budget && has_drained => "a budget blocks",
        verdict => verdict,
    };
    if verdict != if went_well { "completes" } else { "stalls" } {
        let columns = "NAME:.metadata.name,NODE:.spec.nodeName,WHY:.status.conditions[*].message";
        let pods = plane.kubectl(&format!("get pods,pdb -o custom-columns={columns}")).stdout;
        println!(
            "seed {seed}, {sort}: drained is {has_drained}, went well is {went_well}, but judged {judged}\n{pods}{}",
            json!([nodes, workloads])
        );
    }
    (sort, verdict.into(), went_well)
}

/// Runs the seeds on `PLANES` control planes, and counts and prints all that is said of them.
pub fn count_outcomes<T: Into<String>>(
    first: u64,
    cases: u64,
    run: fn(&ControlPlane, u64) -> Vec<T>,
) -> BTreeMap<String, u64> {
    let (next, counts) = (AtomicU64::new(first), Mutex::new(BTreeMap::new()));
    std::thread::scope(|scope| {
        for _ in 0..setting("PLANES", 1) {
            scope.spawn(|| {
                let plane = ControlPlane::from_pool(&[]);
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for what in seeds.take_while(|&seed| seed < first + cases).flat_map(|seed| run(&plane, seed)) {
                    *counts.lock().unwrap().entry(what.into()).or_default() += 1;
                }
            });
        }
    });
    let counts = counts.into_inner().unwrap();
    println!("seeds {first} to {}: {counts:#?}", first + cases - 1);
    counts
}

#[test]
fn random_rehearsals_agree_with_kubectl_drain() {
    let clusters = setting("CLUSTERS", 4);
    let counts = count_outcomes(setting("SEED", 1), clusters, |plane, seed| {
        let (sort, verdict, went_well) = run_case(plane, seed);
        let outcome = if went_well { "completes" } else { "stalls" };
        let grade = match verdict.as_str() {
            "may-stall" | "unknown" => "undecided",
            _ if verdict == outcome => "right",
            _ => "wrong",
        };
        vec![format!("{sort}: {outcome}"), grade.into()]
    });
    assert!(!counts.contains_key("wrong") && counts["right"] * 4 >= clusters * 3);
}
