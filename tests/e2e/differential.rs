//! Random cases, run on the real control plane and compared with the engine. Each repair and fix is run too.
//!
//! `just differential` sets `CASES`, `SEED` and `SORT`. A disagreement or an undecided case is saved under `target/`, as a line for
//! `tests/cases/regressions.jsonl`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use elbowroom::internals::Engine;
use serde_json::{Value, json};

use crate::support::cases::{Case, Grade, grade};
use crate::support::control_plane::ControlPlane;
use crate::support::objects::{Edit, list, with_patch};
use crate::support::provisioner::THIN_KEY;
use crate::support::random::{Dice, Draw};
use crate::support::real_life::{RealDraw, SORTS};
use crate::support::{in_repository, items, setting, text};
use crate::tools::elbowroom;

const MOST_RUNS: usize = 3;

#[derive(Default)]
struct Tally {
    counts: BTreeMap<String, u32>,
    disagreements: Vec<String>,
}

impl Tally {
    fn count(&mut self, what: String) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn disagree(&mut self, plane: &ControlPlane, case: &Case, report: &Value) {
        save(case, "target/disagreements.jsonl");
        let disagreement = format!(
            "{}, {}: observed {}, but judged {} and {}",
            case.name, report["name"], case.observed, report["apply"], report["nextRollout"]
        );
        let columns = "NAME:.metadata.name,NODE:.spec.nodeName,SIZE:.spec.replicas,WHY:.status.conditions[*].message";
        let state = plane.kubectl(&format!("get pods,rs,deploy,sts,ds -o custom-columns={columns}")).stdout;
        let columns =
            "CLAIM:.metadata.name,FOR:.status.reservedFor[*].uid,HAS:.status.allocation.devices.results[*].device";
        let claims = plane.kubectl(&format!("get resourceclaims -o custom-columns={columns}")).stdout;
        println!("{disagreement}\n{state}{claims}");
        self.disagreements.push(disagreement);
    }
}

fn save(case: &Case, file: &str) {
    let line = json!({"name": case.name, "observed": case.observed, "workload": case.workload, "cluster": list(&case.cluster)});
    let file = std::fs::OpenOptions::new().create(true).append(true).open(in_repository(file));
    writeln!(file.unwrap(), "{line}").unwrap();
}

fn report(case: &Case, flags: &[&str]) -> Value {
    let mut engine = Engine::new(flags);
    case.cluster.iter().for_each(|object| engine.put(object).unwrap());
    engine.check(&case.workload, case.stored()).unwrap()
}

/// The workload after each repair and each suggested change to it, with what it was promised.
fn remedies(case: &Case) -> Vec<(&'static str, Value)> {
    let mut remedies = Vec::new();
    for mode in ["auto", "patch"] {
        let report = report(case, &["--mode", mode, "--spread", "off"]);
        if report["action"] == "patch" && remedies.iter().all(|(_, known)| *known != report["patched"]) {
            remedies.push(("repair", report["patched"].clone()));
        }
    }
    let report = report(case, &[]);
    let stalls = items(&report["findings"])
        .take(1)
        .filter(|_| report["apply"] != "completes" || report["nextRollout"] != "completes");
    for patch in stalls.flat_map(|finding| items(&finding["fixPatches"])).filter(|patch| !patch.is_null()) {
        remedies.push(("fix", with_patch(&case.workload, patch)));
    }
    remedies
}

/// After the apply, up to the replicas that are asked for.
fn serving(case: &Case) -> u64 {
    let [left, asked] = [&case.observed["serving"], &case.workload["spec"]["replicas"]].map(Value::as_u64);
    left.unwrap_or(u64::MAX).min(asked.unwrap_or(u64::MAX))
}

/// As its user would ask, just before the apply. Pods show their sidecar, and else a dry run must.
fn judge_live(plane: &ControlPlane, sort: &str, input: &[Value]) -> Vec<Value> {
    let needs_a_dry_run = sort == "sidecar" && plane.pods_of(&input[0]).is_empty();
    let arguments = format!("check -f - -o json{}", if needs_a_dry_run { " --server-dry-run" } else { "" });
    items(&elbowroom(plane, &arguments, &list(input)).json()["workloads"]).cloned().collect()
}

/// Applies each once the one before it has come to rest, and then restarts the first.
fn observe_release(plane: &ControlPlane, input: &[Value]) -> Vec<Value> {
    let apply = |workload| {
        plane.put(workload);
        plane.settles(workload)
    };
    let at_once: Vec<_> = input.iter().map(apply).collect();
    // One may have waited for a later one's pods.
    let at_last =
        |(index, workload): (usize, &Value)| at_once[index] || (index + 1 < input.len() && plane.settles(workload));
    let outcome =
        |has_finished| json!({"apply": [if has_finished { "completes" } else { "stalls" }], "nextRollout": []});
    let mut observed: Vec<_> = input.iter().enumerate().map(at_last).map(outcome).collect();
    if observed[0]["apply"][0] == "completes" {
        observed[0]["nextRollout"] = plane.observe_a_restart(&input[0]);
    }
    observed
}

fn add_outcomes(so_far: &mut Value, again: &Value) {
    for phase in ["apply", "nextRollout"] {
        so_far[phase] = json!(items(&so_far[phase]).chain(items(&again[phase])).map(text).collect::<BTreeSet<_>>());
    }
}

/// Sets up the cluster that the workload is applied to.
fn stage(plane: &ControlPlane, draw: &Draw) -> Vec<Value> {
    plane.clear();
    plane.load(&draw.cluster);
    for workload in draw.cluster.iter().filter(|object| object["kind"] == "Deployment").chain(&draw.earlier) {
        plane.put(workload);
        plane.settles(workload);
    }
    draw.later.iter().for_each(|object| plane.put(object));
    plane.dump()
}

fn reload(plane: &ControlPlane, cluster: &[Value]) -> Vec<Value> {
    plane.clear();
    plane.load(cluster);
    cluster.to_vec()
}

fn thinly_provisioned(object: &Value) -> Value {
    if object["kind"] == "CSIStorageCapacity" { object.clone().labelled(THIN_KEY, "true") } else { object.clone() }
}

fn run_case(plane: &ControlPlane, seed: u64, sort: &str, tally: &Mutex<Tally>) {
    let RealDraw { draw, followers } = Dice::new(seed, 6, 5).real_life(sort);
    let cluster = stage(plane, &draw);
    let input = [vec![draw.workload.clone()], followers].concat();
    let judged = judge_live(plane, sort, &input);
    let observe = || if input.len() == 1 { vec![plane.observe(&input[0])] } else { observe_release(plane, &input) };
    let worst_of = |observed: &[Value]| {
        let graded = judged.iter().zip(observed).map(|(judged, observed)| grade(judged, observed));
        graded.enumerate().max_by_key(|&(_, grade)| grade).unwrap()
    };
    let mut observed = observe();
    let observe_again = |cluster: &[Value], observed: &mut Vec<Value>| {
        reload(plane, cluster);
        observed.iter_mut().zip(observe()).for_each(|(so_far, again)| add_outcomes(so_far, &again));
    };
    // Nothing shows whether a driver's capacity falls with each volume, so a verdict must hold for both sorts.
    if sort == "capacity" {
        observe_again(&Vec::from_iter(cluster.iter().map(thinly_provisioned)), &mut observed);
    }
    // One run cannot show two outcomes, so an open case gets as many as the recorded ones had.
    for _ in 1..MOST_RUNS {
        if worst_of(&observed).1 == Grade::Undecided && ["plain", "release", "capacity"].contains(&sort) {
            observe_again(&cluster, &mut observed);
        }
    }
    let (worst, grade) = worst_of(&observed);
    let stalled = observed.iter().any(|observed| observed.to_string().contains("stalls"));
    let workload = if input.len() == 1 { input[0].clone() } else { list(&input) };
    let case = Case { name: format!("seed-{seed}"), cluster, observed: observed[worst].clone(), workload };
    {
        let (mut tally, judged) = (tally.lock().unwrap(), &judged[worst]);
        [text(&input[0]["kind"]), if stalled { "stalls" } else { "completes" }]
            .iter()
            .for_each(|what| tally.count(format!("case: {what}")));
        tally.count(format!("apply judged: {}", text(&judged["apply"])));
        tally.count(format!("verdict: {grade:?}"));
        tally.count(format!("{sort}: {grade:?}"));
        match grade {
            Grade::Wrong => tally.disagree(plane, &case, judged),
            Grade::Undecided => {
                save(&case, "target/undecided.jsonl");
                println!("{}, {}: {} and {}", case.name, judged["name"], judged["apply"], judged["nextRollout"]);
            }
            Grade::Right => {}
        }
    }
    let has_pods = case
        .cluster
        .iter()
        .any(|object| object["kind"] == "Pod" && object["metadata"]["labels"]["sidecar"].is_string());
    if !(["plain", "devices"].contains(&sort) || has_pods) {
        return;
    }
    for index in 0..remedies(&case).len() {
        // Allocated claims cannot be loaded, so those pods are placed anew.
        let cluster = if sort == "devices" { stage(plane, &draw) } else { reload(plane, &case.cluster) };
        run_remedy(plane, &Case { cluster, ..case.clone() }, index, tally);
    }
}

fn run_remedy(plane: &ControlPlane, case: &Case, index: usize, tally: &Mutex<Tally>) {
    let Some((sort, workload)) = remedies(case).into_iter().nth(index) else { return };
    let observed = plane.observe(&workload);
    let remedied =
        Case { name: format!("{}-{sort}-{index}", case.name), cluster: case.cluster.clone(), workload, observed };
    let judged = report(&remedied, &[]);
    // Where an update cannot finish, its repair promises only that every old pod is replaced.
    let is_partial = sort == "repair" && (judged["apply"] != "completes" || judged["nextRollout"] != "completes");
    let image = |pod: &Value| pod["spec"]["containers"][0]["image"].clone();
    let kept_its_promise = match is_partial {
        true => plane
            .pods_of(&remedied.workload)
            .iter()
            .all(|pod| image(pod) == image(&remedied.workload["spec"]["template"])),
        false => remedied.observed["nextRollout"] == json!(["completes"]),
    };
    let mut tally = tally.lock().unwrap();
    if sort == "repair" && case.stored().is_some() {
        let costs_replicas = serving(&remedied) < serving(case);
        tally.count(format!(
            "repaired update: {} serving than without",
            if costs_replicas { "fewer" } else { "no fewer" }
        ));
        if costs_replicas {
            tally.disagree(plane, &remedied, &judged);
        }
    }
    tally.count(format!(
        "{sort}: {}",
        if !kept_its_promise {
            "failed"
        } else if is_partial {
            "replaced every old pod"
        } else {
            "finished"
        }
    ));
    if !kept_its_promise {
        tally.disagree(plane, &remedied, &judged);
    }
}

#[test]
fn random_cases_agree_with_the_control_plane() {
    let (first, cases) = (setting("SEED", 1), setting("CASES", 12));
    let only = std::env::var("SORT").ok();
    let (next, tally) = (AtomicU64::new(first), Mutex::new(Tally::default()));
    // Most of the time goes into waiting to see that a stall is one.
    std::thread::scope(|scope| {
        for _ in 0..setting("PLANES", 2) {
            scope.spawn(|| {
                let plane = ControlPlane::from_pool(&[]);
                plane.install_mesh();
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                let mut sorts = only.as_deref().map_or(SORTS.to_vec(), |sort| vec![sort]);
                sorts.retain(|&sort| sort != "devices" || plane.serves_devices());
                for seed in seeds.take_while(|&seed| seed < first + cases) {
                    run_case(&plane, seed, sorts[seed as usize % sorts.len()], &tally);
                }
            });
        }
    });
    let Tally { counts, disagreements } = tally.into_inner().unwrap();
    println!("seeds {first} to {}: {counts:#?}", first + cases - 1);
    assert_eq!(disagreements, [""; 0]);
    assert!(counts.get("verdict: Right").unwrap_or(&0) * 10 >= cases as u32 * 8);
}
