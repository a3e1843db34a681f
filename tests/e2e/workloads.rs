//! The other kinds, the scale subresource, autoscalers, and objects that are invalid.

use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::wait_until;
use crate::{assert_denied, classic, guarded};

#[test]
fn stateful_sets_and_daemon_sets_are_judged_and_repaired_but_not_spread() {
    let (plane, _server) = guarded(&nodes(3, 3));
    assert_denied(
        &plane.dry_run("apply", &stateful_set("db", 4).apart(HOST)),
        "replicas-unplaceable",
        &["StatefulSet shop/db", "run 3 replicas"],
    );
    let db = stateful_set("db", 3).apart(HOST);
    assert_eq!(plane.roll_out(&db).stderr, "");
    plane.restarts_to_the_end(&db);
    assert_eq!(plane.kubectl("scale statefulset db --replicas=4").succeeded().codes(), ["replicas-unplaceable"]);

    let surging = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    let agent = workload("DaemonSet", "agent").host_port(9100).spec(surging);
    assert_eq!(plane.roll_out(&agent).codes(), ["rollout-deadlock"]);
    assert_denied(
        &plane.dry_run("apply", &agent.clone().image("2")),
        "rollout-deadlock",
        &["host port 9100", "maxSurge: 0"],
    );
    assert_eq!(
        plane.roll_out(&agent.clone().image("2").annotated("elbowroom.dev/mode", "patch")).codes(),
        ["repaired"]
    );
    for stored in [plane.get(&db), plane.get(&agent)] {
        assert!(stored["spec"]["template"]["spec"]["topologySpreadConstraints"].is_null());
    }
}

#[test]
fn a_dead_node_uses_up_a_daemon_sets_budget() {
    let (plane, _server) = guarded(&nodes(3, 0));
    let agent = workload("DaemonSet", "agent");
    plane.roll_out(&agent);
    plane.patch(&node(2), json!({}).tainted("node.kubernetes.io/unreachable"));
    plane.must("PATCH", "/api/v1/nodes/node-2/status", &json!({}).dead());
    let on_the_dead_node = plane.pods_of(&agent).into_iter().find(|pod| pod["spec"]["nodeName"] == "node-2").unwrap();
    let path = crate::support::control_plane::path_of(&on_the_dead_node);
    plane.must(
        "PATCH",
        &format!("{path}/status"),
        &json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
    );

    let update = agent.clone().image("2");
    wait_until("the dead node shows", || {
        plane.kubectl_on("apply --dry-run=server", &update).succeeded().codes() == ["dead-nodes"]
    });
    plane.apply(&update).succeeded();
    assert!(!plane.settles(&agent));
    plane.roll_out(&update.spec(json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}})));
}

#[test]
fn scaling_and_autoscalers_are_only_warned_of() {
    let (plane, server) = guarded(&nodes(3, 0));
    let web = classic().unavailable(0).spec(json!({"replicas": 2}));
    plane.roll_out(&web);
    plane.let_it_catch_up(&server);
    assert_eq!(plane.apply(&autoscaler("web", 2)).succeeded().stderr, "");
    let warned = plane.apply(&autoscaler("web", 5)).succeeded();
    assert_eq!(warned.codes(), ["hpa-exceeds-room"]);
    assert!(warned.stderr.contains("at 3 a rollout would hang; at 4 to 5 not all would run"), "{warned:?}");
    assert_eq!(plane.roll_out(&web.clone().image("2")).codes(), ["hpa-exceeds-room"]);

    for (replicas, codes) in [(3, &["rollout-deadlock"][..]), (0, &[]), (1, &[])] {
        assert_eq!(plane.kubectl(&format!("scale deployment web --replicas={replicas}")).succeeded().codes(), codes);
        assert!(plane.settles(&web));
    }
}

#[test]
fn an_invalid_deployment_is_left_for_the_api_server_to_reject() {
    let (plane, _server) = guarded(&nodes(3, 0));
    let invalid: [(Value, &str); 3] = [
        (classic().spec(json!({"replicas": -1})), "spec.replicas"),
        (classic().spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 0}}})), "may not be 0"),
        (classic().spec(json!({"selector": {"matchLabels": {"app": "other"}}})), "does not match template"),
    ];
    for (manifest, complaint) in invalid {
        let output = plane.apply(&manifest.annotated("elbowroom.dev/mode", "patch"));
        assert!(output.stderr.contains("is invalid") && output.stderr.contains(complaint), "{output:?}");
        assert!(!output.stderr.contains("elbowroom"), "{output:?}");
    }
}

#[test]
fn an_autoscaler_that_is_installed_later_is_heeded() {
    let pooled: Vec<_> =
        nodes(3, 3).into_iter().map(|node| node.labelled("eks.amazonaws.com/nodegroup", "general")).collect();
    let plane = ControlPlane::start(&pooled);
    let _server = plane.install(&[]);
    let dry_run = || plane.dry_run("apply", &classic().unavailable(0));
    assert_denied(&dry_run(), "rollout-deadlock", &[]);

    let status = "nodeGroups:\n- name: eks-general-12345678-1234-1234-1234-123456789012\n  health: {cloudProviderTarget: 3, maxSize: 4}\n";
    let config_map = object("v1", "ConfigMap", "cluster-autoscaler-status").with(json!({"data": {"status": status}}));
    let config_map = config_map.with(json!({"metadata": {"namespace": "kube-system"}}));
    plane.put(&config_map);
    wait_until("Cluster Autoscaler counts", || dry_run().codes() == ["spread-injected"]);
    plane.delete(&config_map);
    wait_until("it no longer does", || dry_run().code == Some(1));

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    plane.put(&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "nodepools.karpenter.sh").spec(json!({
        "group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodePool", "plural": "nodepools"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]})));
    let pool = object("karpenter.sh/v1", "NodePool", "general").spec(json!({"limits": {"cpu": "100"}}));
    wait_until("the CRD is served", || plane.try_put(&pool).is_ok());
    wait_until("Karpenter counts", || {
        dry_run().stderr.contains("Added topology spread over topology.kubernetes.io/zone to")
    });
    assert_eq!(dry_run().succeeded().codes(), ["spread-injected"]);
}
