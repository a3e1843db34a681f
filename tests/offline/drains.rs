//! What `kubectl drain` meets besides budgets and room, and upgrades that give each node back.

use serde_json::{Value, json};

use crate::run_on;
use crate::support::objects::*;
use crate::support::{items, text};

/// The verdict, the findings' codes and kubectl's flags.
fn outline(rehearsal: &Value) -> String {
    let codes = items(&rehearsal["findings"]).map(|finding| &finding["code"]);
    let words = [&rehearsal["verdict"]].into_iter().chain(codes).chain(items(&rehearsal["kubectlFlags"]));
    words.map(text).collect::<Vec<_>>().join(" ")
}

/// Of a drain of the first node. A snapshot of the cluster and both sorts of upgrade must agree with it.
#[track_caller]
fn drained(cluster: &[Value]) -> String {
    let snapshot = run_on(cluster, "snapshot").succeeded().json();
    let printed = run_on(cluster, "audit -o json --without-node node-0").json();
    for flag in ["--replace-nodes", "--reboot-nodes"] {
        let arguments = format!("audit -o json --without-node node-0 {flag} {HOST}=node-0");
        let again = run_on(snapshot["items"].as_array().unwrap(), &arguments).json();
        assert_eq!(
            [outline(&again["drain"]), outline(&again["upgrade"])],
            [(); 2].map(|()| outline(&printed["drain"])),
            "{flag}"
        );
    }
    outline(&printed["drain"])
}

fn web(change: Value) -> Vec<Value> {
    running(&deployment("web", 1).unavailable(1).pod(change), "h1", &[0])
}

fn nodes_at(time: &str) -> Vec<Value> {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]}});
    nodes(2, 0).into_iter().map(|node| node.with(ready.clone())).collect()
}

#[test]
fn it_says_which_flags_kubectl_needs() {
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    let agent = running_set(&workload("DaemonSet", "agent").pod(scratch.clone()), &[0, 1]);
    let mirror = json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "node-0", "controller": true}]}});
    for (objects, expected) in [
        (web(json!({})), "completes"),
        (web(scratch), "completes --delete-emptydir-data"),
        (agent, "completes --ignore-daemonsets"),
        (vec![pod("etcd-node-0", "etcd", 0).with(mirror)], "completes"),
        (vec![pod("debug", "debug", 0)], "may-stall pod-destroyed --force"),
        (web(json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]})), "may-stall pod-returns"),
    ] {
        assert_eq!(drained(&[nodes(2, 0), objects].concat()), expected);
    }
}

#[test]
fn a_dead_node_holds_up_its_drain_unless_it_has_only_daemons() {
    let dead = vec![node(0).dead(), node(1)];
    let hangs = "stalls drain-blocked --skip-wait-for-delete-timeout=60";
    assert_eq!(drained(&[dead.clone(), web(json!({}))].concat()), hangs);
    assert_eq!(drained(&[dead.clone(), with_pods_changed(web(json!({})), terminating)].concat()), hangs);
    assert_eq!(
        drained(&[dead, running_set(&workload("DaemonSet", "agent"), &[0, 1])].concat()),
        "completes --ignore-daemonsets"
    );
}

#[test]
fn a_deleted_pod_holds_up_a_drain_once_it_is_overdue_and_a_finalizer_may_before() {
    let kept_by = |finalizer: &str| pod("report", "report", 0).with(json!({"metadata": {"finalizers": [finalizer]}}));
    let kept = terminating(kept_by("example.test/report"));
    let (soon, later) = ("2026-01-01T00:00:40Z", "2026-01-01T01:00:00Z");
    let hangs = "stalls drain-blocked --skip-wait-for-delete-timeout=60";
    for (pod, now, expected) in [
        (kept.clone(), later, hangs),
        // A kubelet marks it so once its containers have stopped.
        (kept.clone().with(json!({"status": {"phase": "Failed"}})), later, hangs),
        (kept, soon, "may-stall drain-blocked"),
        (kept_by("example.test/report"), later, "may-stall drain-blocked pod-destroyed --force"),
        (terminating(kept_by("batch.kubernetes.io/job-tracking")), soon, "completes"),
        (terminating(pod("slow", "slow", 0)), soon, "completes"),
        (terminating(pod("stuck", "stuck", 0)), later, hangs),
    ] {
        assert_eq!(drained(&[nodes_at(now), vec![pod.clone()]].concat()), expected, "{pod}");
    }
}

#[test]
fn pods_that_share_a_volume_of_one_node_must_land_together() {
    let verdict = |count, access, budget: &[Value]| {
        let pair =
            running(&deployment("web", 2).claim("data").spec(json!({"strategy": {"type": "Recreate"}})), "h1", &[0, 0]);
        let cluster = [nodes(count, 0), bound_claim("data", access, None).into(), pair, budget.into()].concat();
        outline(&run_on(&cluster, "audit -o json --without-node node-0").json()["drain"])
    };
    assert_eq!(verdict(2, "ReadWriteOnce", &[]), "completes");
    assert_eq!(verdict(3, "ReadWriteOnce", &[]), "stalls pod-stranded");
    assert_eq!(verdict(3, "ReadWriteMany", &[]), "completes");
    // The first to move cannot start while the second has the volume, and the budget keeps the second until it has.
    assert_eq!(verdict(2, "ReadWriteOnce", &[disruption_budget("web", json!({"maxUnavailable": 1}))]), "stalls");
}

/// A StatefulSet with a local disk under each pod.
fn on_local_disks(on: &[usize]) -> Vec<Value> {
    let set = running_set(&stateful_set("db", on.len() as u32).spec(json!({"podManagementPolicy": "Parallel"})), on);
    let with_its_disk = |pod: Value| {
        let claim = format!("data-{}", text(&pod["metadata"]["name"]));
        let disk = bound_claim(&claim, "ReadWriteOnce", Some((HOST, text(&pod["spec"]["nodeName"]))));
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        disk.into_iter().chain([pod.spec(json!({"volumes": volumes}))])
    };
    let pods = set[1..].iter().cloned().flat_map(with_its_disk);
    pods.chain([with_claims(set[0].clone(), Some("")), disruption_budget("db", json!({"maxUnavailable": 1}))]).collect()
}

#[test]
fn a_node_that_is_given_back_keeps_its_disks_and_its_name() {
    let pinned = web(json!({"nodeSelector": {HOST: "node-0"}}));
    for objects in [on_local_disks(&[0, 1, 2]), pinned] {
        let cluster = [nodes(3, 0), objects].concat();
        let verdict = |flags: &str| {
            run_on(&cluster, &format!("audit -o json {flags} {HOST}")).json()["upgrade"]["verdict"].take()
        };
        let verdicts = ["--replace-nodes", "--reboot-nodes", "--max-unavailable 2 --reboot-nodes"].map(verdict);
        assert_eq!(verdicts, ["stalls", "completes", "completes"]);
    }
}

#[test]
fn a_budget_waits_for_ever_for_a_pod_whose_disk_is_on_the_cordoned_node() {
    let output = run_on(&[nodes(3, 0), on_local_disks(&[0, 0, 1])].concat(), &format!("audit --reboot-nodes {HOST}"));
    assert_eq!(output.code, Some(1));
    for phrase in ["Rebooting 3 nodes: stalls", "the drain of node-0, would hang", "PodDisruptionBudget shop/db"] {
        assert!(output.stdout.contains(phrase) && !output.stdout.contains("surge"), "no {phrase} in {output:?}");
    }
}

#[test]
fn nodes_that_are_given_back_have_no_surge() {
    for flags in ["--surge 1", "--max-unavailable 0", "--replace-nodes a=b"] {
        assert_eq!(run_on(&nodes(2, 0), &format!("audit --reboot-nodes {HOST} {flags}")).code, Some(2), "{flags}");
    }
}
