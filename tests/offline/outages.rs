//! What `audit` says of nodes that turn unreachable.

use serde_json::{Value, json};

use crate::run_on;
use crate::support::objects::*;
use crate::support::{items, text};

/// The exit status, the held pods, and "name at-once in-the-end" for each workload.
fn outage(cluster: &[Vec<Value>], flags: &str) -> (i32, Vec<String>, Vec<String>) {
    let output = run_on(&cluster.concat(), &format!("audit -o json {flags}"));
    let outage = output.json()["drain"]["outage"].take();
    let hit = |it: &Value| format!("{} {} {}", text(&it["name"]), it["servingAtOnce"], it["servingInTheEnd"]);
    let held = items(&outage["heldPods"]).map(|pod| text(pod).into()).collect();
    (output.code.unwrap(), held, items(&outage["workloads"]).map(hit).collect())
}

fn app(workload: Value, on: &[usize]) -> Vec<Value> {
    running(&workload.spec(json!({"replicas": on.len()})).unavailable(1), "h1", on)
}

#[test]
fn a_deployment_comes_back_whatever_its_budget_and_a_stateful_set_does_not() {
    let web = [app(deployment("web", 0), &[0, 0, 1]), vec![disruption_budget("web", json!({"maxUnavailable": 1}))]];
    let cluster = [nodes(3, 3), web.concat(), running_set(&stateful_set("db", 2), &[0, 1])];
    let (code, held, hit) = outage(&cluster, "--without-zone zone-a");
    assert_eq!((code, held, hit), (0, vec!["shop/db-0".into()], vec!["web 1 3".into(), "db 1 1".into()]));
}

#[test]
fn it_fails_only_if_a_workload_of_several_replicas_ends_with_none() {
    let status = |on: &[usize]| {
        outage(&[nodes(3, 0), running_set(&stateful_set("db", on.len() as u32), on)], "--without-node node-0").0
    };
    assert_eq!([status(&[0]), status(&[0, 1]), status(&[0, 0])], [0, 0, 1]);
}

#[test]
fn a_volume_that_one_node_has_holds_its_pod() {
    for (access, serving) in [("ReadWriteOnce", 0), ("ReadWriteOncePod", 0), ("ReadWriteMany", 1)] {
        let cluster =
            [nodes(2, 0), bound_claim("data", access, None).into(), app(deployment("web", 0).claim("data"), &[0])];
        let (_, held, hit) = outage(&cluster, "--without-node node-0");
        assert_eq!((held.len(), hit), (1 - serving, vec![format!("web 0 {serving}")]), "{access}");
    }
    let [_, claim_alone] = bound_claim("data", "ReadWriteOnce", None);
    let cluster = [nodes(2, 0), vec![claim_alone], app(deployment("web", 0).claim("data"), &[0])];
    assert_eq!(outage(&cluster, "--without-node node-0").2, ["web 0 0"]);
}

#[test]
fn a_pod_stays_for_as_long_as_it_tolerates_an_unreachable_node() {
    for (seconds, serving) in [(None, 1), (Some(30), 2)] {
        let toleration = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
        let cluster = [nodes(3, 0), app(deployment("web", 0).pod(json!({"tolerations": [toleration]})), &[0, 1])];
        assert_eq!(outage(&cluster, "--without-node node-0").2, [format!("web 1 {serving}")]);
    }
}

#[test]
fn a_pod_that_never_goes_keeps_its_successor_out_of_its_zone_but_not_out_of_a_spread() {
    let spread = deployment("web", 0).pod(json!({"topologySpreadConstraints": [hard_spread("web", ZONE)]}));
    for (web, serving) in [(deployment("web", 0).apart(ZONE), 1), (spread, 2)] {
        assert_eq!(outage(&[nodes(4, 2), app(web, &[0, 1])], "--without-node node-0").2, [format!("web 1 {serving}")]);
    }
}

#[test]
fn nothing_is_evicted_when_most_but_not_all_of_a_small_zone_is_down() {
    let cluster = |count| [nodes(count, 1), app(deployment("web", 0), &[0, 3])];
    let three = "--without-node node-0 --without-node node-1 --without-node node-2";
    assert_eq!([5, 6].map(|count| outage(&cluster(count), three).2), [["web 1 1"], ["web 1 2"]]);
}

#[test]
fn an_autoscaler_adds_nodes_in_the_zones_that_are_left() {
    let large = deployment("web", 0).cpu("3");
    let pinned = large.clone().pod(json!({"nodeSelector": {ZONE: "zone-a"}}));
    let ending = |web: &Value, loss: &str| {
        let (code, _, hit) = outage(
            &[nodes(2, 2), app(web.clone(), &[0]), app(deployment("other", 0).cpu("3"), &[1])],
            &format!("--elastic yes {loss}"),
        );
        (code, hit[0].clone())
    };
    assert_eq!(ending(&large, "--without-zone zone-a"), (0, "web 0 1".into()));
    assert_eq!(ending(&pinned, "--without-zone zone-a"), (1, "web 0 0".into()));
    assert_eq!(ending(&pinned, "--without-node node-0"), (0, "web 0 1".into()));
}

#[test]
fn a_workload_that_is_preempted_for_the_survivors_is_hit_too() {
    let urgent =
        with_pods_changed(app(deployment("web", 0).cpu("3").class("high"), &[0]), |it| it.spec(json!({"priority": 9})));
    let cluster = [nodes(2, 0), vec![priority_class("high", 9)], urgent, app(deployment("api", 0).cpu("2"), &[1, 1])];
    let (code, _, hit) = outage(&cluster, "--without-node node-0");
    assert_eq!((code, hit), (1, vec!["api 2 0".into(), "web 0 1".into()]));
}
