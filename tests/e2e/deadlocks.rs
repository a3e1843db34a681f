//! What is repaired, denied, warned of and let through.

use serde_json::json;

use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::{text, wait_until};
use crate::{assert_denied, classic, guarded, max_unavailable};

const MODE: &str = "elbowroom.dev/mode";

#[test]
fn the_default_strategy_is_repaired_and_then_restarts() {
    let cases = [
        (nodes(3, 0), classic()),
        (nodes(6, 3), deployment("web", 3).apart(ZONE)),
        (nodes(3, 0), deployment("web", 3).host_port(8080)),
    ];
    for (nodes, workload) in cases {
        let (plane, _server) = guarded(&nodes);
        let output = plane.roll_out(&workload);
        assert_eq!(output.codes(), ["repaired", "spread-injected"]);
        assert!(output.stderr.contains("Set maxUnavailable: 34% (2 of 3 keep serving)"), "{output:?}");
        assert_eq!(max_unavailable(&plane.get(&workload)), "34%");
        plane.restart(&workload).succeeded();
        plane.kubectl("rollout status deployment/web --timeout=50s").succeeded();
        assert_eq!(plane.replica_sets_of(&workload).len(), 2);
    }
}

#[test]
fn a_written_zero_meets_each_mode() {
    let (plane, _server) = guarded(&nodes(3, 0));
    let written = classic().unavailable(0);
    assert_denied(
        &plane.dry_run("apply", &written),
        "rollout-deadlock",
        &[
            "Deployment shop/web could never be updated.",
            "Its 3 replicas must run on different nodes (podAntiAffinity on kubernetes.io/hostname), and 3 of 3 nodes",
            "With maxUnavailable: 0 no old pod may stop until a 4th pod runs.",
            "- set spec.strategy.rollingUpdate.maxUnavailable: 1 (2 of 3 keep serving)",
            "- add matchLabelKeys: [pod-template-hash] to the term (all 3 keep serving; old and new pods may share a node)",
            "- run 2 replicas",
            "- add 1 node",
            "set elbowroom.dev/mode=warn as its annotation",
        ],
    );
    let dry_run = |manifest| plane.dry_run("apply -o json", &manifest);
    assert_denied(&dry_run(classic().annotated(MODE, "deny")), "rollout-deadlock", &["maxUnavailable: 25% (0 of 3)"]);

    let patched = dry_run(written.clone().annotated(MODE, "patch")).succeeded();
    assert_eq!(max_unavailable(&patched.json()), "34%");
    assert!(patched.stderr.contains("over your 0"), "{patched:?}");

    let warned = dry_run(written.clone().annotated(MODE, "warn")).succeeded();
    assert_eq!(
        (max_unavailable(&warned.json()), warned.codes()),
        (&json!(0), vec!["rollout-deadlock", "spread-injected"])
    );

    plane.put(&namespace(NAMESPACE).labelled(MODE, "off"));
    wait_until("the API server has seen the label", || dry_run(written.clone()).code == Some(0));
    let untouched = plane.kubectl_on("create -o json", &written.annotated(MODE, "deny")).succeeded();
    assert_eq!(untouched.stderr, "");
    assert_eq!(untouched.json()["metadata"]["annotations"], json!({MODE: "deny"}));
    assert_eq!(max_unavailable(&untouched.json()), 0);
    assert!(untouched.json()["spec"]["template"]["spec"]["topologySpreadConstraints"].is_null());
}

#[test]
fn a_mode_on_a_namespace_in_the_same_apply_holds() {
    let (plane, _server) = guarded(&nodes(3, 0));
    for name in ["a", "b", "c", "d", "e"] {
        let inside = classic().unavailable(0).with(json!({"metadata": {"namespace": name}}));
        let output = plane.apply(&list(&[namespace(name).labelled(MODE, "warn"), inside])).succeeded();
        assert_eq!(output.codes(), ["rollout-deadlock", "spread-injected"]);
    }
}

#[test]
fn too_many_replicas_and_a_pinned_one_are_denied() {
    let (plane, _server) = guarded(&nodes(3, 0));
    let four = deployment("web", 4).apart(HOST);
    assert_denied(
        &plane.dry_run("apply", &four),
        "replicas-unplaceable",
        &["would not run all its 4 replicas", "3 of 3 nodes", "add 1 node"],
    );

    let pinned = deployment("web", 1).apart(HOST).pod(json!({"nodeSelector": {HOST: "node-1"}}));
    assert_denied(
        &plane.dry_run("apply", &pinned.clone().unavailable(0)),
        "rollout-deadlock",
        &["1 of 3 nodes", "maxUnavailable: 1 (downtime"],
    );
    let patched = plane.roll_out(&pinned.clone().annotated(MODE, "patch"));
    assert!(patched.stderr.contains("Set maxUnavailable: 1 (downtime"), "{patched:?}");
    assert_eq!(max_unavailable(&plane.get(&pinned)), 1);
    plane.restarts_to_the_end(&pinned);
}

#[test]
fn a_new_node_counts_at_once_and_a_cordon_only_warns() {
    let (plane, _server) = guarded(&nodes(3, 0));
    let written = classic().unavailable(0);
    assert_denied(&plane.dry_run("apply", &written), "rollout-deadlock", &[]);
    plane.put(&node(3));
    assert_eq!(plane.kubectl_on("apply --dry-run=server", &written).succeeded().codes(), ["spread-injected"]);

    plane.kubectl("cordon node-3").succeeded();
    wait_until("the cordon shows", || {
        plane.kubectl_on("apply --dry-run=server", &written).succeeded().codes().len() == 2
    });
    let warned = plane.apply(&written).succeeded();
    assert_eq!(warned.codes(), ["rollout-blocked", "spread-injected"]);
    assert!(warned.stderr.contains("(1 is cordoned). Fix: uncordon the cordoned node."), "{warned:?}");
}

#[test]
fn a_deadlocked_deployment_can_still_be_managed() {
    let plane = ControlPlane::from_pool(&nodes(3, 0));
    let web = classic();
    plane.roll_out(&web);
    plane.apply(&web.clone().image("2")).succeeded();
    assert!(!plane.settles(&web));
    let _server = plane.install(&[]);

    // A label edit must not set the stuck rollout going.
    assert_eq!(plane.kubectl("label deployment web team=a").succeeded().stderr, "");
    assert_eq!(max_unavailable(&plane.get(&web)), "25%");
    plane.kubectl("rollout undo deployment/web").succeeded();
    assert!(plane.settles(&web));
    assert_eq!(plane.replica_sets_of(&web).len(), 2);

    assert_eq!(plane.kubectl("scale deployment web --replicas=4").succeeded().codes(), ["replicas-unplaceable"]);
    plane.kubectl("scale deployment web --replicas=3").succeeded();
    assert!(plane.settles(&web));
    plane.roll_out(&web.clone().image("3"));
    assert_eq!(max_unavailable(&plane.get(&web)), "34%");
    assert!(plane.pods_of(&web).iter().all(|pod| text(&pod["spec"]["containers"][0]["image"]).ends_with(":3")));
    plane.kubectl("delete deployment web").succeeded();
}

#[test]
fn an_update_that_would_hang_is_denied_but_never_the_way_out() {
    let plane = ControlPlane::from_pool(&nodes(3, 0));
    let web = classic().unavailable(0);
    plane.roll_out(&web.clone().spec(json!({"replicas": 2})));
    plane.roll_out(&web.clone().image("2").spec(json!({"replicas": 2})));
    plane.roll_out(&web.clone().image("2"));
    let _server = plane.install(&[]);

    let denied = plane.dry_run("apply", &web.clone().image("3"));
    assert_denied(&denied, "rollout-deadlock", &["The rollout of Deployment shop/web would hang."]);
    assert!(!denied.stderr.contains("add matchLabelKeys"), "the running pods' own rule still applies");
    assert_eq!(plane.kubectl("rollout undo deployment/web").succeeded().codes(), ["rollout-deadlock"]);
    plane.roll_out(&web.image("3").unavailable(1));
}
