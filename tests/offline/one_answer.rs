//! One question has one answer, whichever command asks it and whatever else is in the input.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::properties::random_cases;
use crate::support::cases::{self, Case};
use crate::support::control_plane::Output;
use crate::support::objects::*;
use crate::support::random::Dice;
use crate::support::{items, setting, text};
use crate::{engine, run_on};

fn all_cases() -> impl Iterator<Item = Case> {
    cases::named().into_iter().chain(cases::lines("generated.jsonl")).chain(random_cases(200))
}

fn seeds(default: u64) -> std::ops::Range<u64> {
    setting("SEED", 0)..setting("SEED", 0) + setting("CASES", default)
}

/// Runs a command on a file with these documents, and returns what the file then holds.
fn run_on_file(cluster: &[Value], input: &[Value], arguments: &str) -> (Output, Vec<Value>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input.iter().map(|it| format!("---\n{it:#}\n")).collect::<String>()).unwrap();
    let output = run_on(cluster, &format!("{arguments} -f {}", file.path().display()));
    (output, crate::support::read_yaml(&file))
}

#[test]
fn an_unrelated_document_changes_nothing() {
    let cron_job = object("batch/v1", "CronJob", "report")
        .spec(json!({"schedule": "@daily", "jobTemplate": {"spec": job("report")["spec"]}}));
    let tolerant = json!({"nodeSelector": {"apart": "yes"}, "tolerations": [{"key": "apart", "operator": "Exists"}]});
    let elsewhere = in_namespace(deployment("tenant", 2).pod(tolerant), "tenant");
    for mut case in all_cases() {
        let mut unrelated = vec![&cron_job];
        // A daemon may run on every node, and so meets every pod.
        if case.workload["kind"] != "DaemonSet" {
            case.cluster.extend([namespace("tenant"), node(99).labelled("apart", "yes").tainted("apart")]);
            unrelated.push(&elsewhere);
        }
        let (engine, own) = (engine(&case.cluster, &[]), (&case.workload, case.stored()));
        let alone = engine.check(own.0, own.1).unwrap();
        for other in unrelated {
            assert_eq!(engine.check_all(&[own, (other, None)]).unwrap()[0], alone, "{} before {other}", case.name);
        }
        assert_eq!(engine.check_all(&[(&deployment("idle", 0), None), own]).unwrap()[1], alone, "{}", case.name);
    }
}

/// Gives the workload a high priority, and fills some nodes with pods that it may preempt.
fn among_victims(mut case: Case, random: &mut Rng) -> Case {
    let nodes: Vec<_> =
        case.cluster.iter().filter(|it| it["kind"] == "Node").map(|it| it["metadata"]["name"].clone()).collect();
    for (index, node) in nodes.into_iter().enumerate() {
        let filler = pod(&format!("filler-{index}"), "filler", 0).cpu(random.choice(["1", "2", "4"]).unwrap());
        case.cluster.push(filler.spec(json!({"nodeName": node, "priority": -5})));
    }
    case
}

#[test]
fn what_completes_never_hangs_when_played() {
    let mut random = Rng::with_seed(setting("SEED", 0));
    let mut played = 0;
    for case in all_cases().chain(all_cases().map(|case| among_victims(case, &mut random))) {
        let report = engine(&case.cluster, &[]).check_landing(&case.workload, case.stored()).unwrap();
        let spec = &case.workload["spec"];
        if report["apply"] != "completes" || case.workload["kind"] == "DaemonSet" || spec["replicas"] == 0 {
            continue;
        }
        let landing = &report["landing"];
        assert_eq!(landing["apply"]["finished"], 64, "{}: {report}", case.name);
        if report["nextRollout"] == "completes" {
            assert_eq!(landing["nextRollout"]["finished"], 64, "{}: {report}", case.name);
        }
        played += 1;
    }
    assert!(played >= 400, "{played}");
}

/// A small cluster, `web`, and a neighbour before or after it.
fn crowded_input(dice: &mut Dice) -> (Vec<Value>, Vec<Value>) {
    let count = dice.rng.usize(2..=4);
    let mut draw = |name| {
        let workload =
            deployment(name, dice.rng.u32(1..=count as u32 + 1)).cpu(dice.pick(&["500m", "1", "1500m", "2"]));
        if dice.chance(40) { workload.unavailable(1) } else { workload }
    };
    let mut input = vec![draw("web"), draw("worker")];
    dice.rng.shuffle(&mut input);
    (nodes(count, dice.rng.usize(1..=count)), input)
}

#[test]
fn check_passes_what_place_guarantees() {
    let mut tally = BTreeMap::<_, usize>::new();
    for seed in seeds(120) {
        let mut dice = Dice::new(seed, 0, 0);
        let (cluster, input) = crowded_input(&mut dice);
        let wish = dice.pick(&["--one-per node", "--one-per zone", "--even-over node", "--even-over zone"]);
        let (placed, written) = run_on_file(&cluster, &input, &format!("place --workload web --in-place {wish}"));
        let guaranteed = placed.stderr.split("Only likely").next().unwrap();
        let is_guaranteed = guaranteed.contains("The apply and the next rollout finish");
        *tally.entry((placed.code, is_guaranteed)).or_default() += 1;
        let [before, after] = [&input, &written].map(|it| run_on_file(&cluster, it, "check -o json").0.json());
        for (before, after) in items(&before["workloads"]).zip(items(&after["workloads"])) {
            let stalls = |report: &Value| report["apply"] == "stalls" || report["nextRollout"] == "stalls";
            assert!(!stalls(after) || stalls(before), "seed {seed}: {after}");
            if after["name"] == "web" && is_guaranteed {
                assert_eq!([&after["apply"], &after["nextRollout"]], ["completes"; 2], "seed {seed}: {placed:?}");
            }
        }
    }
    assert!(tally[&(Some(0), true)] >= 20 && tally[&(Some(1), false)] >= 10, "{tally:?}");
}

#[test]
fn fix_and_place_allow_for_a_later_document() {
    let input = [deployment("web", 2).cpu("2"), deployment("worker", 2).cpu("2").unavailable(1)];
    let (fixed, written) = run_on_file(&nodes(2, 2), &input, "check --fix");
    assert_eq!(written[0]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 1, "{fixed:?}");
    assert_eq!((fixed.code, &written[1]), (Some(0), &input[1]));
    let placed = run_on_file(&nodes(2, 2), &input, "place --workload web --even-over zone").0.succeeded();
    assert!(placed.stdout.matches("maxUnavailable").count() == 2, "{placed:?}");
}

#[test]
fn place_refuses_rules_that_stall_a_neighbour() {
    let db = deployment("db", 1).cpu("4").pod(json!({"nodeSelector": {HOST: "node-0"}}));
    let input = [deployment("web", 1).cpu("1"), db].map(|workload| workload.unavailable(1));
    let (placed, _) = run_on_file(&nodes(2, 1), &input, &format!("place --workload web --at-least 1:{HOST}=node-0"));
    assert!(placed.code == Some(1) && placed.stderr.contains("shop/db would stall"), "{placed:?}");
}

#[test]
fn a_document_that_preempts_takes_room_from_the_later_ones() {
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 1000}));
    let urgent = |name| deployment(name, 1).cpu("3").unavailable(1).pod(json!({"priorityClassName": "urgent"}));
    let engine = engine(&[node(0), class, pod("filler", "filler", 0).cpu("4")], &[]);
    let reports = engine.check_all(&[(&urgent("first"), None), (&urgent("second"), None)]).unwrap();
    assert_eq!([&reports[0]["apply"], &reports[1]["apply"]], ["completes", "stalls"]);
}

/// Deployments under budgets, wherever they happen to run, and perhaps a pod without an owner.
fn running_under_budgets(dice: &mut Dice) -> Vec<Value> {
    let count = dice.rng.usize(2..=4);
    let mut cluster = nodes(count, 2);
    for name in ["web", "api", "db"] {
        let hosts: Vec<_> = (0..dice.rng.usize(1..=4)).map(|_| dice.rng.usize(..count)).collect();
        let app = deployment(name, hosts.len() as u32).cpu(dice.pick(&["100m", "500m", "1", "2"]));
        let spread = json!({"topologySpreadConstraints": [hard_spread(name, ZONE)]});
        cluster.extend(running(&dice.pick(&[app.clone(), app.clone().apart(HOST), app.pod(spread)]), "h1", &hosts));
        let budgets = [json!({"maxUnavailable": 1}), json!({"minAvailable": 1}), json!({"minAvailable": 2})];
        cluster.extend(dice.chance(70).then(|| disruption_budget(name, dice.pick(&budgets))));
    }
    cluster.extend(dice.chance(25).then(|| pod("bare", "web", 0)));
    cluster
}

#[test]
fn a_drain_agrees_with_the_first_step_of_an_upgrade() {
    let mut tally = BTreeMap::<_, usize>::new();
    for seed in seeds(80) {
        let cluster = running_under_budgets(&mut Dice::new(seed, 0, 0));
        let both =
            format!("audit -o json --without-node node-0 --replace-nodes {HOST}=node-0 --surge 0 --max-unavailable 1");
        let printed = run_on(&cluster, &both).json();
        let (drain, upgrade) = (&printed["drain"], &printed["upgrade"]);
        let blocked = |list: &str| items(&drain[list]).map(|it| format!("shop/{} ", text(&it["name"]))).collect();
        let (blocking, at_risk): (Vec<_>, Vec<_>) = (blocked("blockingBudgets"), blocked("budgetsAtRisk"));
        let held = items(&upgrade["findings"]).find(|it| it["code"] == "drain-blocked").map(|it| text(&it["message"]));
        let is_named = |message: &str| blocking.iter().chain(&at_risk).any(|budget| message.contains(budget));
        assert!(held.is_none_or(is_named), "seed {seed}: {printed}");
        assert!(blocking.is_empty() || upgrade["verdict"] == "stalls", "seed {seed}: {printed}");
        assert!(drain["verdict"] != "completes" || upgrade["verdict"] == "completes", "seed {seed}: {printed}");
        *tally.entry((text(&drain["verdict"]).to_owned(), held.is_some())).or_default() += 1;
    }
    assert!(tally[&("completes".into(), false)] >= 8 && tally[&("stalls".into(), true)] >= 8, "{tally:?}");
}
