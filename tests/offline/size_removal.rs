//! `size`: which nodes can go, and the commands for that.

use serde_json::{Value, json};

use crate::run_on;
use crate::size::{assert_says, dealt, on, size};
use crate::support::objects::*;
use crate::support::{items, text};

fn removed(size: &Value) -> Vec<&str> {
    items(&size["remove"]).map(text).collect()
}

/// Two pods that any one node could hold.
fn web() -> Vec<Value> {
    dealt(&deployment("web", 2).cpu("1"), 2)
}

fn on_node_2(deployment: Value) -> Vec<Value> {
    running(&deployment, "h1", &[2])
}

#[test]
fn a_node_stays_for_what_cannot_leave_it() {
    let one = || deployment("one", 1);
    let never = disruption_budget("one", json!({"minAvailable": 1}));
    let local = bound_claim("disk", "ReadWriteOnce", Some((HOST, "node-2")));
    let cases = [
        (on_node_2(one().pod(json!({"nodeSelector": {HOST: "node-2"}}))), "pod-stranded", "node selector"),
        ([on_node_2(one().claim("disk")), local.to_vec()].concat(), "pod-stranded", "claim disk"),
        (local.to_vec(), "drain-blocked", "claim shop/disk"),
        ([on_node_2(one()), vec![never]].concat(), "drain-blocked", "PodDisruptionBudget shop/one"),
        (vec![pod("bare", "bare", 2)], "pod-destroyed", "shop/bare"),
        (on_node_2(one().pod(json!({"schedulerName": "other"}))), "not-judged", "shop/one-h1-0"),
        (vec![node(2).labelled("node-role.kubernetes.io/control-plane", "")], "drain-blocked", "control plane"),
    ];
    for (objects, code, cause) in cases {
        let size = size(&on(nodes(4, 0), [web(), objects]), "");
        assert!(size["nodes"] == 1 && !removed(&size).contains(&"node-2"), "{size:#}");
        assert_says(&size["limitedBy"], code, &["Node node-2 stays.", cause]);
    }
}

#[test]
fn on_other_machines_a_tie_holds_and_a_budget_does_not() {
    let local = |node: usize| {
        let name = format!("disk-{node}");
        let volume = bound_claim(&name, "ReadWriteOnce", Some((HOST, &format!("node-{node}"))));
        [running(&deployment(&name, 1).cpu("3").claim(&name).unavailable(1), "h1", &[node]), volume.into()].concat()
    };
    assert_eq!(size(&on(nodes(4, 0), [web(), local(2), local(3)]), "--node-room cpu=32")["nodes"], 2);
    let never = vec![disruption_budget("web", json!({"maxUnavailable": 0})), pod("bare", "bare", 3)];
    let cluster = on(nodes(4, 0), [web(), never]);
    assert_eq!([size(&cluster, ""), size(&cluster, "--node-room cpu=4")].map(|it| it["nodes"].clone()), [3, 1]);
}

#[test]
fn a_zone_keeps_the_nodes_that_its_volumes_need() {
    let in_zone_b = |name: &str, node| {
        let volume = bound_claim(name, "ReadWriteOnce", Some((ZONE, "zone-b")));
        [running(&deployment(name, 1).cpu("3").claim(name).unavailable(1), "h1", &[node]), volume.into()].concat()
    };
    let web = dealt(&deployment("web", 2).cpu("500m"), 2);
    let size = size(&on(nodes(9, 3), [web, in_zone_b("left", 1), in_zone_b("right", 4)]), "");
    assert_eq!(size["zones"], json!({"zone-b": 2}));
}

#[test]
fn the_zones_stay_even_and_cordoned_and_little_used_nodes_go_first() {
    let mut all = nodes(6, 3);
    all[1] = all[1].clone().cordoned();
    let size = size(&on(all, [dealt(&classic().cpu("1").unavailable(1), 3)]), "");
    assert_eq!(
        (removed(&size), &size["zones"]),
        (vec!["node-1", "node-5", "node-3"], &json!({"zone-a": 1, "zone-b": 1, "zone-c": 1}))
    );
}

#[test]
fn a_node_that_is_down_gives_no_room_and_gets_no_command() {
    let mut all = nodes(4, 0);
    all[0] = all[0].clone().dead();
    let cluster = on(all, [dealt(&classic(), 3)]);
    let steps = "  First add 1 node.\n  Delete what is not Ready, once its machine is surely off: node-0.\n";
    assert!(run_on(&cluster, "size --pool=").stdout.ends_with(steps));
    let size = size(&cluster, "");
    assert_eq!([&size["nodes"], &size["add"], &size["commands"]], [&json!(4), &json!({"": 1}), &json!([])]);
    assert_eq!(removed(&size), ["node-0"]);
    assert_says(&size["findings"], "dead-nodes", &["node-0"]);
}

#[test]
fn a_budget_that_would_wait_for_a_hard_spread_keeps_the_node() {
    // The cordoned node counts as empty, so no other takes a second pod more until it is deleted.
    let web = dealt(&even_over(deployment("web", 6), HOST), 3);
    let budget = vec![disruption_budget("web", json!({"maxUnavailable": 1}))];
    assert_eq!(size(&on(nodes(3, 0), [web.clone()]), "")["nodes"], 1);
    let held = size(&on(nodes(3, 0), [web, budget]), "");
    assert_eq!(held["nodes"], 3);
    assert_says(&held["limitedBy"], "drain-blocked", &["PodDisruptionBudget shop/web"]);
}

#[test]
fn a_flag_that_a_pod_needs_is_also_on_the_nodes_that_it_may_move_to() {
    let cache = deployment("cache", 1).pod(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}));
    let size = size(&on(nodes(4, 0), [web(), running(&cache, "h1", &[2])]), "");
    let flags =
        |node| format!("kubectl drain {node} --delete-emptydir-data --ignore-daemonsets && kubectl delete node {node}");
    let first = "kubectl drain node-3 --ignore-daemonsets && kubectl delete node node-3";
    assert_eq!(size["commands"], json!([first, flags("node-2"), flags("node-1")]));
}

#[test]
fn a_budget_that_an_operator_lifts_makes_the_count_only_likely() {
    let owner =
        json!({"metadata": {"ownerReferences": [{"apiVersion": "example.test/v1", "kind": "Cluster", "name": "web"}]}});
    let budget = disruption_budget("web", json!({"maxUnavailable": 0})).with(owner);
    let size = size(&on(nodes(2, 0), [web(), vec![budget]]), "");
    assert_eq!((&size["nodes"], text(&size["onlyLikely"])), (&json!(1), "a drain may be held up"));
}
