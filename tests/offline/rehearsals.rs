//! `audit --each-node`, `--each-zone` and `--replace-nodes`, and budgets that never allow an eviction.

use serde_json::{Value, json};

use crate::reports::{report, reports};
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{assert_text, run_on};

fn app(name: &str, cpu: &str, on: &[usize]) -> Vec<Value> {
    running(&deployment(name, on.len() as u32).cpu(cpu).unavailable(1), "h1", on)
}

fn one_at_a_time(app: &str) -> Vec<Value> {
    vec![disruption_budget(app, json!({"maxUnavailable": 1}))]
}

fn operators_pod(name: &str, node: usize) -> Value {
    let owner = json!([{"apiVersion": "example.test/v1", "kind": "Database", "name": "db", "controller": true}]);
    pod(name, "db", node).with(json!({"metadata": {"ownerReferences": owner}}))
}

/// The exit status, the verdict, and the findings' messages and fixes.
fn upgrade(cluster: &[Vec<Value>], flags: &str) -> (Option<i32>, Value, String) {
    let output = run_on(&cluster.concat(), &format!("audit -o json --replace-nodes {HOST} {flags}"));
    let upgrade = output.json()["upgrade"].take();
    (output.code, json!([upgrade["verdict"], upgrade["stuckAt"]]), upgrade["findings"].to_string())
}

#[test]
fn each_loss_is_told_worst_first_and_like_nodes_on_one_line() {
    let tight = running(&classic().unavailable(1).pod(json!({"nodeSelector": {"pool": "a"}})), "h1", &[0, 1, 2]);
    let nodes = nodes(6, 3)
        .into_iter()
        .enumerate()
        .map(|(index, node)| node.labelled("pool", if index < 3 { "a" } else { "b" }));
    let cluster = [nodes.collect(), tight, app("piled", "1", &[3, 3]), app("single", "1", &[0])].concat();
    let output = run_on(&cluster, "audit --each-node --each-zone --replace-nodes pool=a --surge 0 --max-unavailable 1");
    assert_eq!(output.code, Some(1));
    assert_text("rehearsals.txt", output.stdout.split_once("with no finding.\n").unwrap().1);
    let drains = run_on(&cluster, "audit --each-node -o json").json()["drains"].take();
    let order: Vec<_> = items(&drains).map(|drain| text(&drain["nodes"][0])).collect();
    assert_eq!(order, ["node-0", "node-1", "node-2", "node-3", "node-4", "node-5"]);
    for drain in items(&drains) {
        let alone = run_on(&cluster, &format!("audit -o json --without-node {}", text(&drain["nodes"][0]))).json();
        assert_eq!(*drain, alone["drain"]);
    }
}

#[test]
fn a_loss_can_leave_a_deadlock_in_a_workload_that_loses_no_pod() {
    let cluster = [nodes(4, 0), running(&classic(), "h1", &[0, 1, 2])].concat();
    let output = run_on(&cluster, "audit --each-node");
    assert!(
        output.code == Some(1) && output.stdout.contains("node-3: blocks the next rollout of shop/web."),
        "{output:?}"
    );
}

#[test]
fn every_pod_that_comes_back_takes_room_whatever_owns_it() {
    let cluster = |other: Value| {
        [nodes(2, 0), app("web", "3", &[0]), vec![other.cpu("1"), pod("resident", "other", 1).cpu("1")]].concat()
    };
    let verdict =
        |other| run_on(&cluster(other), "audit --without-node node-0 -o json").json()["drain"]["verdict"].take();
    assert_eq!([verdict(operators_pod("db-0", 0)), verdict(pod("bare", "bare", 0))], ["stalls", "may-stall"]);
}

#[test]
fn an_upgrade_names_its_step_its_budget_and_the_smallest_surge() {
    let full = [nodes(2, 0), app("web", "2", &[0, 0, 1, 1]), one_at_a_time("web")];
    assert_eq!(upgrade(&full, ""), (Some(0), json!(["completes", null]), "[]".into()));
    let (code, verdict, said) = upgrade(&full, "--surge 0 --max-unavailable 1");
    assert_eq!((code, verdict), (Some(1), json!(["stalls", "node-0"])));
    for phrase in ["Step 1 of 2", "PodDisruptionBudget shop/web", "1 lacks cpu", "surge of 1", "first add 1 node"] {
        assert!(said.contains(phrase), "no {phrase} in {said}");
    }
}

#[test]
fn no_surge_gets_past_a_budget_that_allows_nothing_or_a_local_disk() {
    let held = [nodes(3, 0), app("web", "1", &[1]), vec![disruption_budget("web", json!({"minAvailable": 1}))]];
    let (_, verdict, said) = upgrade(&held, "");
    assert!(
        verdict == json!(["stalls", "node-1"])
            && said.contains("delete PodDisruptionBudget")
            && !said.contains("surge"),
        "{said}"
    );
    let disk = bound_claim("data", "ReadWriteOnce", Some((HOST, "node-2"))).to_vec();
    let (code, verdict, said) =
        upgrade(&[nodes(3, 0), disk, running(&deployment("db", 1).claim("data").unavailable(1), "h1", &[2])], "");
    assert!(
        code == Some(1) && verdict == json!(["stalls", "node-2"]) && said.contains("cannot reach the volume"),
        "{said}"
    );
}

#[test]
fn an_upgrade_says_where_replicas_pile_up() {
    let (code, _, said) = upgrade(&[nodes(2, 0), app("web", "100m", &[0, 1])], "--surge 0 --max-unavailable 1");
    assert!(code == Some(0) && said.contains("would likely end with 2 of its 2 pods on node"), "{said}");
}

#[test]
fn what_cannot_be_judged_is_no_all_clear() {
    let cluster = [nodes(3, 0), vec![operators_pod("db-0", 0).spec(json!({"schedulerName": "other"}))]];
    let (code, verdict, said) = upgrade(&cluster, "");
    assert!(code == Some(1) && verdict[0] == "unknown" && said.contains("another scheduler"), "{said}");
    let output = run_on(&cluster.concat(), "audit --each-node");
    assert!(output.code == Some(1) && output.stdout.contains("node-0: cannot be judged for shop/db-0"), "{output:?}");
}

#[test]
fn a_selector_or_a_pace_that_makes_no_sense_is_refused() {
    for (flags, cause) in [
        ("--replace-nodes kubernetes.io/os=linus", "the nearest is kubernetes.io/os=linux"),
        ("--replace-nodes kubernetes.io/os --surge 0", "cannot both be 0"),
        ("--replace-nodes pool:a", "is not KEY=VALUE"),
        ("--each-zone", "no node has the label"),
    ] {
        let output = run_on(&nodes(2, 0), &format!("audit {flags}"));
        assert!(output.code == Some(2) && output.stderr.contains(cause), "{output:?}");
    }
}

#[test]
fn a_budget_that_never_allows_an_eviction_shows_without_a_node() {
    for (replicas, spec, never) in [
        (1, json!({"minAvailable": 1}), true),
        (3, json!({"maxUnavailable": 0}), true),
        (3, json!({"minAvailable": "70%"}), true),
        (4, json!({"minAvailable": "70%"}), false),
        (1, json!({"maxUnavailable": "10%"}), false),
    ] {
        let [checked] =
            reports(&[&nodes(5, 0)], &[deployment("web", replicas), disruption_budget("web", spec.clone())]);
        assert_eq!(checked.0["findings"][0]["code"] == "budget-never-allows", never, "{spec}");
    }
    let keeps_one = disruption_budget("web", json!({"minAvailable": 1}));
    assert_eq!(
        report(&[&nodes(3, 0), &[keeps_one.clone(), autoscaler("web", 2)]], &deployment("web", 1)).0["findings"],
        json!([])
    );
    let others = vec![keeps_one, operators_pod("db-0", 1), disruption_budget("db", json!({"minAvailable": 1}))];
    let audited = run_on(&[nodes(3, 0), app("web", "1", &[0]), others].concat(), "audit -o json").succeeded().json();
    assert_eq!(
        [&audited["workloads"][0]["findings"][0]["code"], &audited["budgets"][0]["code"]],
        ["budget-never-allows"; 2]
    );
}

#[test]
fn a_spread_counts_the_pods_that_a_budget_still_holds() {
    let web = deployment("web", 3).pod(json!({"topologySpreadConstraints": [hard_spread("web", ZONE)]}));
    let cluster = [nodes(2, 2), running(&web, "h1", &[0, 1, 1]), one_at_a_time("web")].concat();
    let drain = run_on(&cluster, "audit --without-node node-1 -o json").json()["drain"].take();
    assert_eq!([items(&drain["strandedPods"]).count(), items(&drain["blockingBudgets"]).count()], [1, 0]);
}

#[test]
fn a_waiting_pod_can_lose_its_new_node_to_the_next_eviction() {
    let mut nodes = nodes(3, 0);
    nodes[0] = sized(nodes[0].take(), json!({"cpu": "2"})).labelled("pool", "a");
    nodes[1] = nodes[1].take().labelled("pool", "b");
    nodes[2] = sized(nodes[2].take(), json!({"cpu": "500m"}));
    let bound = deployment("bound", 1).cpu("1").pod(json!({"nodeSelector": {"pool": "a"}}));
    let cluster = [nodes, running(&bound, "h1", &[0]), app("free", "2", &[1])].concat();
    let output = run_on(&cluster, "audit -o json --replace-nodes pool --surge 0 --max-unavailable 1");
    assert_eq!(output.json()["upgrade"]["verdict"], "may-stall");
}
