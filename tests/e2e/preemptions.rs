//! Random applies among neighbours with priorities and budgets, run on the real control plane and compared with `check`.
//!
//! `just differential` sets `PREEMPTIONS` and `SEED`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rehearsals::count_outcomes;
use crate::support::control_plane::ControlPlane;
use crate::support::kubelet::{SLOW_KEY, START_TIME_KEY};
use crate::support::objects::*;
use crate::support::random::Dice;
use crate::support::{items, setting, text, wait_until};
use crate::tools::elbowroom;

/// Longer than the scheduler's backoff.
const QUIET: Duration = Duration::from_millis(2200);
const MOST_RUNS: usize = 3;
const CLASSES: [(&str, i32); 4] = [("high", 1000), ("mid", 100), ("low", 0), ("spare", -10)];

struct Draw {
    nodes: Vec<Value>,
    /// With `web` as it is before the apply, if it is there.
    running: Vec<Value>,
    budgets: Vec<Value>,
    web: Value,
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn priority_of(workload: &Value) -> i32 {
    CLASSES.iter().find(|(name, _)| workload["spec"]["template"]["spec"]["priorityClassName"] == *name).unwrap().1
}

fn draw_workload(dice: &mut Dice, name: &str) -> Value {
    let replicas = dice.rng.u32(1..=4);
    let rolling =
        |surge: u32, unavailable: u32| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let strategies = [json!({}), json!({}), rolling(1, 1), rolling(0, 1), rolling(3, 1), json!({"type": "Recreate"})];
    let workload = match dice.rng.u32(..10) {
        0..2 => {
            stateful_set(name, replicas).spec(json!({"podManagementPolicy": dice.pick(&["OrderedReady", "Parallel"])}))
        }
        2 => workload("DaemonSet", name),
        _ => deployment(name, replicas).spec(json!({"strategy": dice.pick(&strategies)})),
    };
    let workload = workload.cpu(dice.pick(&["500m", "1", "1", "1500m", "2"]));
    let workload = match dice.rng.u32(..14) {
        0..2 if workload["kind"] != "DaemonSet" => workload.apart(HOST),
        2 => workload.pod(json!({"nodeSelector": {ZONE: "zone-a"}})),
        3 if workload["kind"] != "DaemonSet" => {
            workload.pod(json!({"topologySpreadConstraints": [hard_spread(name, ZONE)]}))
        }
        4 => workload.host_port(8080),
        _ => workload,
    };
    workload.spec(json!({"template": {"metadata": {"labels": {SLOW_KEY: "yes"}}}}))
}

fn draw(dice: &mut Dice) -> Draw {
    let nodes = nodes(dice.rng.usize(2..=4), dice.pick(&[1, 2]));
    let nodes = nodes.into_iter().map(|node| sized(node, json!({"cpu": dice.pick(&["3", "3", "4"])}))).collect();
    let (mut running, mut budgets) = (Vec::new(), Vec::new());
    for name in ["api", "db", "cache", "queue"].into_iter().take(dice.rng.usize(3..=4)) {
        let neighbour = draw_workload(dice, name)
            .class(dice.pick(&["low", "low", "low", "low", "low", "mid", "mid", "mid", "high", "spare"]));
        if neighbour["kind"] != "DaemonSet" && dice.chance(50) {
            budgets
                .push(disruption_budget(name, dice.pick(&[json!({"maxUnavailable": 1}), json!({"minAvailable": 1})])));
        }
        running.push(neighbour);
    }
    let earlier = draw_workload(dice, "web").class(dice.pick(&["high", "high", "high", "high", "mid", "low"]));
    let replicas = earlier["spec"]["replicas"].as_u64();
    let web = match dice.rng.u32(..10) {
        0..4 => return Draw { nodes, running, budgets, web: earlier },
        4 if replicas.is_some() => earlier.clone().spec(json!({"replicas": replicas.map(|it| it + 2)})),
        5 => earlier.clone().image("2"),
        6 => earlier.clone().class("high").image("2"),
        _ => earlier.clone().cpu(dice.pick(&["1500m", "2", "2500m"])).image("2"),
    };
    let earlier = if web["spec"]["template"] != earlier["spec"]["template"] && dice.chance(25) {
        earlier.class("low")
    } else {
        earlier
    };
    running.push(earlier);
    Draw { nodes, running, budgets, web }
}

/// The ready pods of each workload.
type Serving = BTreeMap<String, u64>;

impl ControlPlane {
    /// Waits until no pod changes, and returns how many serve then, and how few did on the way.
    fn comes_to_rest(&self, quiet: Duration) -> (Serving, Serving) {
        let (mut last, mut since, mut now, mut fewest) = (Vec::new(), Instant::now(), Serving::new(), None::<Serving>);
        wait_until("the pods stand still", || {
            let pods = self.list("v1", "Pod", NAMESPACE);
            let is_deleted = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
            now = Serving::new();
            for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Running" && !is_deleted(pod)) {
                *now.entry(text(&pod["metadata"]["labels"]["app"]).into()).or_default() += 1;
            }
            for (name, least) in fewest.get_or_insert_with(|| now.clone()) {
                *least = now.get(name).copied().unwrap_or(0).min(*least);
            }
            let is_moving = |pod: &Value| {
                is_deleted(pod)
                    || pod["status"]["conditions"].is_null()
                    || (pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending")
            };
            let state: Vec<_> =
                pods.iter().map(|pod| json!([pod["metadata"]["uid"], pod["spec"]["nodeName"]])).collect();
            if state != last || pods.iter().any(is_moving) {
                (last, since) = (state, Instant::now());
            }
            std::thread::sleep(Duration::from_millis(75));
            since.elapsed() > quiet
        });
        (now, fewest.unwrap_or_default())
    }

    fn checks(&self, workload: &Value) -> (Option<i32>, Value) {
        let output = elbowroom(self, "check -f - -o json --spread off --mode warn", workload);
        (output.code, output.json()["workloads"][0].take())
    }

    /// The highest priority first, so that none preempts. What does not fit is left out.
    fn set_up(&self, Draw { nodes, running, budgets, .. }: &Draw) -> Vec<Value> {
        self.clear_with_budgets();
        self.load(&[nodes.clone(), CLASSES.map(|(name, value)| priority_class(name, value)).into()].concat());
        let mut workloads = running.clone();
        workloads.sort_by_key(|workload| -priority_of(workload));
        workloads.retain(|workload| {
            let fits = self.checks(workload).1["apply"] == "completes";
            if fits {
                self.put(workload);
                assert!(self.settles(workload), "{workload}");
            }
            fits
        });
        self.guard(&workloads, budgets);
        workloads
    }

    fn clear_with_budgets(&self) {
        self.clear();
        self.list("policy/v1", "PodDisruptionBudget", NAMESPACE).iter().for_each(|budget| self.delete(budget));
    }

    fn guard(&self, workloads: &[Value], budgets: &[Value]) {
        for budget in budgets.iter().filter(|budget| workloads.iter().any(|it| name_of(it) == name_of(budget))) {
            self.put(budget);
            wait_until("the budget is counted", || self.get(budget)["status"]["currentHealthy"].as_u64() > Some(0));
        }
    }

    /// With each pod where it was, and as old.
    fn restore(&self, cluster: &[Value]) {
        let as_old = |pod: Value| pod.clone().annotated(START_TIME_KEY, text(&pod["status"]["startTime"]));
        self.clear_with_budgets();
        self.load(&with_pods_changed(cluster.to_vec(), as_old));
    }

    /// The neighbours that end short of pods, and whether a budget or its own `maxUnavailable` was broken on the way.
    fn observe_harm(&self, web: &Value, workloads: &[Value]) -> (BTreeSet<String>, bool) {
        let before = self.comes_to_rest(Duration::ZERO).0;
        let budgets = self.list("policy/v1", "PodDisruptionBudget", NAMESPACE);
        self.put(web);
        let (after, fewest) = self.comes_to_rest(QUIET);
        let neighbours = || workloads.iter().filter(|it| name_of(it) != "web" && priority_of(it) >= 0).map(name_of);
        let stranded = neighbours().filter(|&name| after.get(name) < before.get(name)).map(String::from).collect();
        let is_broken = |budget: &Value| {
            let name = name_of(budget);
            neighbours().any(|it| it == name) && fewest.get(name).copied() < budget["status"]["desiredHealthy"].as_u64()
        };
        let live = self.get(web);
        let replicas = live["spec"]["replicas"].as_u64().unwrap_or(0).min(before.get("web").copied().unwrap_or(0));
        let may_stop = match &live["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] {
            Value::String(_) => replicas / 4,
            _ if live["spec"]["strategy"]["type"] == "Recreate" => replicas,
            _ => 1,
        };
        let took_its_own = fewest.get("web").is_some_and(|fewest| fewest + may_stop < replicas);
        (stranded, took_its_own || budgets.iter().any(is_broken))
    }
}

fn run_case(plane: &ControlPlane, seed: u64) -> Vec<&'static str> {
    let draw = draw(&mut Dice::new(seed, 4, 4));
    let workloads = plane.set_up(&draw);
    let cluster = [plane.dump(), plane.list("policy/v1", "PodDisruptionBudget", NAMESPACE)].concat();
    let (status, report) = plane.checks(&draw.web);
    let said = |code: &str| items(&report["findings"]).find(|it| it["code"] == code).map(|it| text(&it["message"]));
    let is_named = |message: &str, name: &str| message.contains(&format!("{NAMESPACE}/{name}"));
    // A harm that comes in few runs and does not last is a note, which the webhook keeps to itself.
    let is_a_note = |message: &&str| {
        message.contains(" may take ") || (message.contains(" may preempt ") && !message.contains("no node"))
    };
    let warning = |code: &str| said(code).filter(|message| !is_a_note(message));
    let is_certain = status == Some(1) && report["apply"] == "completes" && report["nextRollout"] == "completes";

    let mut counts = vec!["cases"];
    let mut open: Vec<_> =
        ["preempts-others", "crowds-out-others"].into_iter().filter(|it| warning(it).is_some()).collect();
    // One run cannot show two outcomes, so a warning gets as many as an open verdict does.
    for run in 0..MOST_RUNS {
        if run > 0 {
            plane.restore(&cluster);
            plane.guard(&workloads, &draw.budgets);
        }
        let (stranded, broke_a_promise) = plane.observe_harm(&draw.web, &workloads);
        counts.extend(stranded.iter().map(|name| match warning("preempts-others") {
            Some(message) if is_named(message, name) => "victims left Pending, and told",
            _ => "victims left Pending, and UNTOLD",
        }));
        if broke_a_promise && warning("preempts-others").is_none() {
            counts.push("budgets or own replicas broken, and not warned of");
        }
        if is_certain {
            counts.push(if stranded.is_empty() { "exit statuses WRONG" } else { "exit statuses borne out" });
        }
        let is_borne_out = |code: &mut &str| match *code {
            "preempts-others" => !stranded.is_empty() || broke_a_promise,
            _ => workloads.iter().filter(|it| name_of(it) != "web").any(|neighbour| {
                warning(code).is_some_and(|message| is_named(message, name_of(neighbour)))
                    && plane.observe_a_restart(neighbour) == json!(["stalls"])
            }),
        };
        let label = if run == 0 { "warnings borne out" } else { "warnings borne out in a later run" };
        counts.extend(open.extract_if(.., is_borne_out).map(|_| label));
        if open.is_empty() {
            break;
        }
    }
    counts.extend(open.iter().map(|_| "warnings NEEDLESS"));
    if counts.iter().any(|count| ["UNTOLD", "NEEDLESS", "WRONG", "not warned"].iter().any(|word| count.contains(word)))
    {
        let case = json!({"cluster": list(&cluster), "workload": draw.web});
        std::fs::write(crate::support::in_repository(&format!("target/preemption-{seed}.json")), case.to_string())
            .unwrap();
        println!("seed {seed} was judged {}", report["findings"]);
    }
    counts
}

#[test]
fn random_preemptions_agree_with_the_scheduler() {
    let counts = count_outcomes(setting("SEED", 3000), setting("PREEMPTIONS", 2), run_case);
    let count = |what| counts.get(what).copied().unwrap_or(0);
    assert_eq!([count("victims left Pending, and UNTOLD"), count("exit statuses WRONG")], [0, 0]);
    assert!(
        20 * count("warnings NEEDLESS")
            < count("warnings NEEDLESS") + count("warnings borne out") + count("warnings borne out in a later run")
    );
}
