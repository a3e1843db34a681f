//! The webhook leaves no service worse off than it would be alone, and `audit` believes what Kubernetes reports.

use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::{items, text, wait_until};
use crate::{assert_denied, guarded, max_unavailable};

#[test]
fn a_mistyped_request_takes_no_replica_down_by_our_doing() {
    let (plane, server) = guarded(&nodes(3, 0));
    let web = deployment("web", 10).cpu("250m");
    plane.roll_out(&web);
    plane.let_it_catch_up(&server);
    for mode in ["auto", "patch"] {
        let mistyped = web.clone().cpu("2500m").annotated("elbowroom.dev/mode", mode);
        let output = plane.apply(&mistyped);
        assert_denied(&output, "rollout-deadlock", &["requests 2500m cpu, and the nodes have room for 3"]);
    }
    assert_eq!(plane.serving(&web), 10);

    let repaired = deployment("api", 3).apart(HOST);
    plane.roll_out(&repaired);
    plane.let_it_catch_up(&server);
    assert_eq!(plane.apply(&repaired.clone().cpu("25")).succeeded().codes(), ["repair-undone", "no-node-fits"]);
    assert!(!plane.settles(&repaired));
    assert_eq!(plane.serving(&repaired), 3);
    plane.roll_out(&repaired.clone().cpu("250m"));
    assert_eq!(max_unavailable(&plane.get(&repaired)), "34%");
}

#[test]
fn applying_over_orphans_restarts_no_pod() {
    let plane = ControlPlane::with_garbage_collector(&nodes(3, 3));
    let from_before = deployment("early", 2);
    plane.roll_out(&from_before);
    let _server = plane.install(&[]);
    let later =
        [deployment("web", 2), stateful_set("db", 3).apart(HOST), workload("DaemonSet", "agent").host_port(9100)];
    later.iter().for_each(|workload| _ = plane.roll_out(workload));

    let uids =
        || plane.list("v1", "Pod", NAMESPACE).iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>();
    let before = uids();
    for workload in later.iter().chain([&from_before]) {
        plane.kubectl_on("delete --cascade=orphan", workload).succeeded();
        let output = plane.roll_out(workload);
        assert!(output.codes().iter().all(|code| *code == "spread-injected"), "{output:?}");
    }
    assert_eq!(uids(), before);
}

#[test]
fn helm_users_get_a_way_out_that_survives_the_next_upgrade() {
    let (plane, server) = guarded(&nodes(1, 0));
    let injector = deployment("injector", 1).apart(HOST);
    assert!(plane.helm("install vault CHART", &injector).succeeded().stderr.contains("[rollout-deadlock]"));
    assert!(plane.settles(&injector));
    plane.let_it_catch_up(&server);

    let upgrade = |tag: &str| plane.helm("upgrade vault CHART", &injector.clone().image(tag));
    let denied = upgrade("2");
    assert_denied(&denied, "rollout-deadlock", &["Helm release vault manages it"]);
    let command = denied.stderr.rsplit_once("label: ").and_then(|(_, rest)| rest.split(" [").next()).unwrap();
    plane.shell(command).succeeded();
    wait_until("the label counts", || upgrade("2").code == Some(0));
    assert!(!plane.settles(&injector));

    // The chart states no strategy, so a patch of it lasts.
    let audited = || plane.shell("elbowroom audit -o json").json()["workloads"][0].take();
    plane.shell(text(&audited()["kubectlPatch"])).succeeded();
    upgrade("3").succeeded();
    assert!(plane.settles(&injector));

    plane.helm("upgrade vault CHART --force-conflicts", &injector.clone().image("4").unavailable(0)).succeeded();
    assert!(!plane.settles(&injector));
    let report = audited();
    assert!(
        report["kubectlPatch"].is_null() && text(&report["findings"][0]["message"]).contains("the chart's values"),
        "{report}"
    );
}

#[test]
fn audit_quotes_why_pods_are_refused_live_and_from_a_snapshot() {
    let plane = ControlPlane::start(&nodes(2, 0));
    plane.put(&namespace(NAMESPACE).labelled("pod-security.kubernetes.io/enforce", "restricted"));
    wait_until("pods are refused", || {
        plane.kubectl_on("create --dry-run=server", &pod("probe", "probe", 0)).code == Some(1)
    });
    for refused in [deployment("web", 2), stateful_set("db", 2), workload("DaemonSet", "agent")] {
        plane.put(&refused);
    }
    let quotes_it = |report: &Value| {
        report["severity"] == json!("stuck-now")
            && text(&report["findings"][0]["message"]).contains("violates PodSecurity")
    };
    let quoted = |line: &str| items(&plane.shell(line).json()["workloads"]).filter(|report| quotes_it(report)).count();
    wait_until("all three are quoted", || quoted("elbowroom audit -o json") == 3);
    assert_eq!(quoted("elbowroom snapshot > ~/saved.json; elbowroom audit -o json --snapshot ~/saved.json"), 3);
}
