//! What is said of other workloads and of drains, beside what then happens.

use serde_json::{Value, json};

use crate::guarded;
use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::{items, text, wait_until};
use crate::tools::elbowroom;

#[test]
fn an_apply_that_preempts_a_database_is_warned_of_and_audit_then_names_it() {
    let (plane, server) = guarded(&[nodes(3, 0), vec![priority_class("high", 1000)]].concat());
    let (db, api) =
        (stateful_set("db", 3).cpu("2").apart(HOST), deployment("api", 3).cpu("1").class("high").unavailable(1));
    [&db, &api].into_iter().for_each(|workload| _ = plane.roll_out(workload));
    plane.put(&disruption_budget("db", json!({"minAvailable": 2})));
    wait_until("it knows the budget", || server.metric(r#"cache_objects{kind="PodDisruptionBudget"}"#) == Some(1.0));
    plane.let_it_catch_up(&server);

    let larger = api.cpu("2500m");
    assert_eq!(elbowroom(&plane, "check -f -", &larger).code, Some(1));
    let applied = plane.roll_out(&larger);
    for phrase in
        ["would preempt 3 pods of StatefulSet shop/db", "That breaks PodDisruptionBudget shop/db", "[preempts-others]"]
    {
        assert!(applied.stderr.contains(phrase), "no {phrase} in {applied:?}");
    }
    assert!(!plane.settles(&db) && plane.serving(&db) == 0);
    let audited = elbowroom(&plane, "audit -o json", &Value::Null).json()["workloads"][0].take();
    let message = text(&audited["findings"][0]["message"]);
    assert!(audited["name"] == "db" && message.contains("Deployment shop/api"), "{audited}");
}

#[test]
fn a_drain_needs_each_flag_that_is_named_and_no_other() {
    let plane = ControlPlane::from_pool(&nodes(2, 0));
    let scratch = deployment("web", 2).apart(HOST).pod(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}));
    [scratch, workload("DaemonSet", "agent")].iter().for_each(|workload| _ = plane.roll_out(workload));
    let kept = pod("report", "report", 0).with(json!({"metadata": {"finalizers": ["example.test/report"]}}));
    plane.put(&kept);
    plane.delete(&kept);
    plane.must("PATCH", "/api/v1/namespaces/shop/pods/report/status", &json!({"status": {"phase": "Failed"}}));
    plane.put(&pod("debug", "debug", 0));
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2100-01-01T00:00:00Z"});
    plane.must("PATCH", "/api/v1/nodes/node-1/status", &json!({"status": {"conditions": [ready]}}));

    let drain = elbowroom(&plane, "audit -o json --without-node node-0", &Value::Null).json()["drain"].take();
    assert!(
        drain["verdict"] == "stalls" && drain["findings"][0].to_string().contains("example.test/report"),
        "{drain}"
    );
    // The test cannot wait a minute for the pod to be overdue.
    let flags: Vec<_> = items(&drain["kubectlFlags"]).map(|flag| text(flag).replace("=60", "=1")).collect();
    let status_with = |flags: &[String]| plane.kubectl(&format!("drain node-0 --timeout=2s {}", flags.join(" "))).code;
    for left_out in 0..flags.len() {
        assert_eq!(status_with(&[&flags[..left_out], &flags[left_out + 1..]].concat()), Some(1), "{}", flags[left_out]);
    }
    assert_eq!((flags.len(), status_with(&flags)), (4, Some(0)));
}
