//! Random clusters are sized, and then drained or built at that count and at smaller ones.
//!
//! `just differential` sets `SIZES` and `SEED`. `SORT` picks one of the sorts by its index.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::rehearsals::count_outcomes;
use crate::support::control_plane::{ControlPlane, path_of};
use crate::support::objects::*;
use crate::support::random::Dice;
use crate::support::{items, setting, text};
use crate::tools::elbowroom;

const SORTS: [&str; 7] = [
    "--pool=",
    "-f - --node-room cpu=4 memory=16Gi",
    "--pool= --node-room cpu=6",
    "--pool= --at-peak",
    "--pool= --survive node",
    "--pool=",
    "--pool= --survive zone",
];
/// Where no count is said to do, so many are tried.
const AMPLE: usize = 24;
/// Near the limit a count works only by luck. One that is far below ours is held to as many runs as `size` plays.
const TRIES: usize = 24;

struct Case {
    flags: &'static str,
    zones: usize,
    /// With their budgets.
    workloads: Vec<(Value, Option<Value>)>,
    /// The replicas of `web` at its peak.
    peak: Option<u64>,
    /// The names of those that must roll.
    rolling: Vec<String>,
    /// The cluster that was sized. It is empty for a new one.
    today: Vec<Value>,
    size: Value,
    /// It orders the restarts and the lost pods.
    chance: RefCell<fastrand::Rng>,
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn draw_workload(dice: &mut Dice, name: &str, may_be_tied: bool) -> Value {
    let replicas = dice.rng.u32(1..=6);
    let workload = match dice.rng.u32(..10) {
        0 if name != "web" && may_be_tied => with_claims(stateful_set(name, replicas.min(3)), Some("zonal")),
        0 | 1 if name != "web" => stateful_set(name, replicas),
        2 | 3 => deployment(name, replicas).unavailable(0),
        4 => deployment(name, replicas).unavailable(1),
        _ => deployment(name, replicas),
    };
    let workload = workload.cpu(dice.pick(&["100m", "250m", "500m", "500m", "1", "1", "1500m", "2"]));
    match dice.rng.u32(..14) {
        0..3 => workload.apart(HOST),
        3 if replicas <= 2 => workload.apart(ZONE),
        4 => even_over(workload, ZONE),
        5 => even_over(workload, HOST),
        6 if may_be_tied => workload.pod(json!({"nodeSelector": {"pool": "blue", ZONE: "zone-a"}})),
        7 => workload.host_port(8080),
        _ => workload,
    }
}

fn draw(dice: &mut Dice, flags: &'static str) -> Case {
    let loses_a_zone = flags.ends_with("zone");
    let zones = if loses_a_zone || flags.starts_with("-f") { 3 } else { dice.pick(&[1, 2, 3, 3]) };
    let mut workloads = Vec::from_iter(dice.chance(50).then(|| (workload("DaemonSet", "agent").cpu("300m"), None)));
    for name in ["web", "api", "db", "cache", "queue", "mail"].into_iter().take(dice.rng.usize(2..=6)) {
        let budgets = [json!({"maxUnavailable": 1}), json!({"minAvailable": 1}), json!({"maxUnavailable": "50%"})];
        let workload = draw_workload(dice, name, !loses_a_zone && !flags.starts_with("-f"));
        workloads.push((workload, dice.chance(40).then(|| disruption_budget(name, dice.pick(&budgets)))));
    }
    let peak = flags.ends_with("peak").then(|| dice.rng.u64(7..=12));
    Case {
        flags,
        zones,
        workloads,
        peak,
        rolling: Vec::new(),
        today: Vec::new(),
        size: Value::Null,
        chance: dice.rng.clone().into(),
    }
}

/// A new cluster's zones have numbers.
fn add_nodes(plane: &ControlPlane, zones: &[String], first: usize, cpu: &str) {
    for (index, zone) in zones.iter().enumerate() {
        let zone = zone.replace('1', "a").replace('2', "b").replace('3', "c");
        plane.put(&sized(node(first + index).labelled(ZONE, &zone).labelled("pool", "blue"), json!({"cpu": cpu})));
    }
}

/// The zone of each node, so that any first few are as even as they can be.
fn in_turn(counts: &Value) -> Vec<String> {
    let counts: BTreeMap<String, usize> = serde_json::from_value(counts.clone()).unwrap();
    let mut nodes: Vec<_> = counts.iter().flat_map(|(zone, &count)| (0..count).map(move |turn| (turn, zone))).collect();
    nodes.sort();
    nodes.into_iter().map(|(_, zone)| zone.clone()).collect()
}

impl ControlPlane {
    fn start_over(&self, objects: &[Value]) {
        self.clear();
        self.list("policy/v1", "PodDisruptionBudget", NAMESPACE).iter().for_each(|budget| self.delete(budget));
        self.put(&storage_class("zonal", DRIVER));
        self.load(objects);
    }

    /// The nodes of each value of a label, with their pods. The fewest pods come first.
    fn places(&self, key: &str) -> Vec<(Vec<Value>, Vec<Value>)> {
        let (mut places, pods) = (BTreeMap::<String, (Vec<_>, Vec<_>)>::new(), self.list("v1", "Pod", NAMESPACE));
        for node in self.list("v1", "Node", "") {
            let place = places.entry(text(&node["metadata"]["labels"][key]).into()).or_default();
            place.1.extend(pods.iter().filter(|pod| pod["spec"]["nodeName"] == name(&node)).cloned());
            place.0.push(node);
        }
        let mut places = Vec::from_iter(places.into_values());
        places.sort_by_key(|(_, pods)| pods.len());
        places
    }

    /// No garbage collector runs to delete the pods of a node that is gone.
    fn collect_orphans(&self) {
        let nodes = self.list("v1", "Node", "");
        let is_orphaned = |pod: &&Value| {
            pod["spec"]["nodeName"].as_str().is_some_and(|own| nodes.iter().all(|node| name(node) != own))
        };
        self.list("v1", "Pod", NAMESPACE).iter().filter(is_orphaned).for_each(|pod| self.delete(pod));
    }

    /// The least used that can go, in the zone that has the most.
    fn gives_up_a_node(&self, size: &Value) -> bool {
        let nodes: Vec<_> = self.places(HOST).into_iter().flat_map(|(nodes, _)| nodes).collect();
        let zone = |node: &Value| node["metadata"]["labels"][ZONE].clone();
        let may_go = |node: &&Value| !size.to_string().contains(&format!("Node {} stays", name(node)));
        let in_its_zone = |node: &&Value| nodes.iter().filter(|other| zone(other) == zone(node)).count();
        let Some(node) = nodes.iter().filter(may_go).rev().max_by_key(in_its_zone) else { return false };
        let has_drained = self.drains(&[name(node)]);
        self.delete(node);
        self.collect_orphans();
        has_drained
    }
}

impl Case {
    fn even_zones(&self, nodes: usize) -> Vec<String> {
        (0..nodes).map(|node| format!("zone-{}", node % self.zones + 1)).collect()
    }

    fn budgets(&self) -> impl Iterator<Item = &Value> {
        self.workloads.iter().filter_map(|(_, budget)| budget.as_ref())
    }

    fn manifests(&self) -> Value {
        list(&Vec::from_iter(self.workloads.iter().map(|(workload, _)| workload.clone())))
    }

    /// With the workloads that fit on it.
    fn start_today(&mut self, plane: &ControlPlane, nodes: usize) {
        plane.start_over(&[]);
        add_nodes(plane, &self.even_zones(nodes), 0, "4");
        plane.run_what_fits(&self.workloads);
        let audit = elbowroom(plane, "audit -o json", &Value::Null).json();
        self.workloads.retain(|(workload, _)| items(&audit["workloads"]).any(|it| it["name"] == name(workload)));
        let rolls = |it: &&Value| it["apply"] == "completes" && it["nextRollout"] == "completes";
        self.rolling = items(&audit["workloads"]).filter(rolls).map(|it| text(&it["name"]).into()).collect();
        self.peak = self.peak.filter(|_| self.workloads.iter().any(|(workload, _)| name(workload) == "web"));
        self.peak.iter().for_each(|&most| plane.put(&autoscaler("web", most as u32)));
        self.today = plane.dump();
    }

    /// In one apply the workloads' pods race. Otherwise each workload runs before the next comes.
    fn build(&self, plane: &ControlPlane, zones: &[String], is_one_apply: bool) {
        plane.start_over(&[]);
        add_nodes(plane, zones, 0, if self.flags.contains("cpu=6") { "6" } else { "4" });
        if is_one_apply {
            plane.apply(&self.manifests()).succeeded();
        } else {
            for (workload, _) in &self.workloads {
                plane.put(workload);
                plane.settles(workload);
            }
        }
    }

    fn is_built_anew(&self) -> bool {
        self.flags.contains("--node-room")
    }

    /// Makes the cluster as `size` says, but with so many nodes fewer. Says whether every drain finished.
    fn comes_down(&self, plane: &ControlPlane, fewer: usize, is_one_apply: bool) -> bool {
        if self.is_built_anew() {
            let zones = in_turn(&self.size["zones"]);
            self.build(plane, &zones[..zones.len() - fewer], is_one_apply);
            return true;
        }
        let added = in_turn(&self.size["add"]);
        add_nodes(plane, &added[..added.len().saturating_sub(fewer)], 100, "4");
        let finishes = |command: &Value| {
            let output = plane.shell(&text(command).replace(" && ", " --timeout=90s && "));
            plane.collect_orphans();
            output.code == Some(0)
        };
        items(&self.size["commands"]).all(finishes) && (added.len()..fewer).all(|_| plane.gives_up_a_node(&self.size))
    }

    /// Those that `size` names after these words.
    fn is_left_out(&self, workload: &Value, words: &str) -> bool {
        let messages = items(&self.size["findings"]).map(|finding| text(&finding["message"]));
        messages.filter(|it| it.contains(words)).any(|it| it.contains(&format!("shop/{}", name(workload))))
    }

    fn all_run(&self, plane: &ControlPlane, is_chosen: impl Fn(&Value) -> bool) -> bool {
        let chosen: Vec<_> = self.workloads.iter().map(|(it, _)| it).filter(|it| is_chosen(it)).collect();
        let runs = |workload: &&Value| {
            let pods = plane.pods_of(workload).into_iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
            let phases: Vec<_> = pods.map(|mut pod| pod["status"]["phase"].take()).collect();
            let replicas = plane.get(workload)["spec"]["replicas"].as_u64();
            replicas.is_none_or(|it| it == phases.len() as u64) && phases.iter().all(|phase| phase == "Running")
        };
        plane.comes_to(|| chosen.iter().all(runs), || {})
    }

    fn all_roll(&self, plane: &ControlPlane, is_chosen: impl Fn(&Value) -> bool) -> bool {
        let must = |it: &&Value| self.rolling.iter().any(|own| own == name(it)) && is_chosen(it);
        let mut rolling: Vec<_> = self.workloads.iter().map(|(workload, _)| workload).filter(must).collect();
        // One rollout can make room for the next, so no single order stands for all.
        self.chance.borrow_mut().shuffle(&mut rolling);
        rolling.into_iter().all(|workload| plane.observe_a_restart(workload) == json!(["completes"]))
    }

    /// A label and a rank for each node or zone that a cluster of so many nodes must be able to lose, the busiest first.
    fn losses(&self, nodes: usize) -> Vec<Option<(&'static str, usize)>> {
        let of = |key, count| (0..count).map(move |rank| Some((key, rank)));
        match self.flags.split_once("--survive ") {
            None => vec![None],
            Some((_, "zone")) => of(ZONE, self.zones).chain(of(HOST, nodes)).collect(),
            Some(_) => of(HOST, nodes).collect(),
        }
    }

    fn works(&self, plane: &ControlPlane, loss: Option<(&str, usize)>) -> bool {
        if self.peak.is_some() && self.all_run(plane, |_| true) {
            plane.patch(&deployment("web", 0), json!({"spec": {"replicas": self.peak}}));
        }
        if !self.all_run(plane, |_| true) || !self.all_roll(plane, |_| true) {
            return false;
        }
        let Some((key, rank)) = loss else { return true };
        let (nodes, mut pods) = plane.places(key).into_iter().rev().nth(rank).unwrap_or_default();
        self.chance.borrow_mut().shuffle(&mut pods);
        // What the node controller does within five minutes.
        for node in &nodes {
            plane.patch(node, json!({}).tainted("node.kubernetes.io/unreachable"));
            plane.must("PATCH", &format!("{}/status", path_of(node)), &json!({}).dead());
        }
        let evicted = pods.iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet");
        evicted.for_each(|pod| _ = plane.must("DELETE", &path_of(pod), &Value::Null));
        // Another node of the zone takes a pod that is spread, but none there takes one that is kept apart.
        let is_spread = |it: &Value| it["spec"]["template"]["spec"]["topologySpreadConstraints"].is_array();
        let may_wait = |it: &Value| self.is_left_out(it, "until the lost nodes") && (key == ZONE || !is_spread(it));
        if !self.all_run(plane, |it| it["kind"] == "Deployment" && !may_wait(it)) {
            return false;
        }
        nodes.iter().for_each(|node| plane.delete(node));
        plane.collect_orphans();
        let can_move = |workload: &Value| !self.is_left_out(workload, "are tied to");
        self.all_run(plane, can_move) && self.all_roll(plane, |it| can_move(it) && !self.is_left_out(it, "are back"))
    }

    /// Each loss starts from the cluster that was sized.
    fn works_with(&self, plane: &ControlPlane, fewer: usize, nodes: usize, attempt: usize) -> bool {
        // A further try has only the three busiest, which keeps it short.
        self.losses(nodes).into_iter().take(if attempt == 0 { usize::MAX } else { 3 }).all(|loss| {
            plane.start_over(&self.today);
            self.budgets().filter(|_| !self.today.is_empty()).for_each(|budget| plane.put(budget));
            self.comes_down(plane, fewer, attempt.is_multiple_of(2)) && self.works(plane, loss)
        })
    }
}

/// What came of it. Anything that starts with "wrong" fails the test.
fn run_case(plane: &ControlPlane, seed: u64) -> Vec<String> {
    let mut dice = Dice::new(seed, 0, 0);
    let sort = setting("SORT", seed) as usize % SORTS.len();
    let mut case = draw(&mut dice, SORTS[sort]);
    if case.flags.starts_with("-f") {
        case.rolling = case.workloads.iter().map(|(workload, _)| name(workload).into()).collect();
    } else {
        case.start_today(plane, dice.rng.usize(4..=10));
    }
    case.size = elbowroom(plane, &format!("size -o json {}", case.flags), &case.manifests()).json()["size"].take();
    let wrong = |what: &str| {
        let columns = "NAME:.metadata.name,NODE:.spec.nodeName,WHY:.status.conditions[*].message";
        let pods = plane.kubectl(&format!("get pods -o custom-columns={columns}")).stdout;
        println!("seed {seed}, {}: {what}\n{}\n{}\n{pods}", case.flags, case.size, json!(case.workloads));
        vec![format!("wrong: {what}")]
    };
    let Some(count) = case.size["nodes"].as_u64().map(|count| count as usize) else {
        case.build(plane, &case.even_zones(AMPLE), true);
        return if case.works(plane, case.losses(AMPLE)[0]) {
            wrong("some count does")
        } else {
            vec!["no count does".into()]
        };
    };
    if !case.comes_down(plane, 0, true) {
        return wrong("a drain did not finish");
    }
    assert_eq!(plane.list("v1", "Node", "").len(), count);
    if !case.works(plane, case.losses(count)[0]) || !case.works_with(plane, 0, count, 1) {
        return wrong("the count does not do");
    }
    let above = (1..count).take_while(|&fewer| case.works_with(plane, fewer, count - fewer, 0)).count();
    let too_far = (count / 10).max(1) + 1;
    if above >= too_far {
        let Some(failed) = (1..TRIES).find(|&attempt| !case.works_with(plane, too_far, count - too_far, attempt))
        else {
            return wrong(&format!("{too_far} fewer do"));
        };
        println!("{seed}, {}: {too_far} fewer than {count} worked {failed} times, and then failed", case.flags);
    }
    let drains = items(&case.size["commands"]).map(|_| "drains that finished".into());
    drains.chain(["sized".into(), format!("{above} above the least that worked in one try")]).collect()
}

#[test]
fn random_sizes_run_and_roll_and_are_near_the_least_that_does() {
    let (first, cases) = (setting("SEED", 7), setting("SIZES", 2));
    let counts = count_outcomes(first, cases, run_case);
    assert!(counts.keys().all(|what| !what.starts_with("wrong")) && counts["sized"] * 4 >= cases * 3);
}
