//! What GKE and OpenShift do differently.

use serde_json::{Value, json};

use crate::engine;
use crate::reports::{HEALTHY, drain_verdict, report, report_also_saved};
use crate::support::objects::*;

fn packing() -> Value {
    json!({"schedulerName": "gke.io/optimize-utilization-scheduler"})
}

#[test]
fn the_packing_scheduler_has_the_default_filters_but_no_landing() {
    report(&[&nodes(3, 3)], &classic().pod(packing())).is("completes stalls patch");
    report(&[&nodes(3, 3)], &classic().pod(json!({"schedulerName": "gke.io/other"}))).is("unknown unknown allow");

    let web = deployment("web", 3);
    let lands = |others: &[Value], workload: &Value| {
        engine(&[&nodes(3, 3), others].concat(), &[]).check_landing(workload, None).unwrap()["landing"].is_object()
    };
    let given_it = with_pods_changed(running(&deployment("api", 1), "h1", &[0]), |pod| pod.spec(packing()));
    assert!(lands(&[], &web));
    assert!(lands(&running(&deployment("api", 1).pod(packing()), "h1", &[0]), &web));
    assert!(!lands(&[], &web.clone().pod(packing())));
    assert!(!lands(&given_it, &web));
    assert_eq!(drain_verdict(&[&nodes(3, 3), &given_it]), "completes");
}

/// Two of three nodes are the project's.
fn project(is_openshift: bool) -> Vec<Value> {
    let node = |index: usize| node(index).labelled("team", if index < 2 { "a" } else { "b" });
    let mark = |node: Value| if is_openshift { node.labelled("node.openshift.io/os_id", "rhcos") } else { node };
    (0..3).map(node).map(mark).chain([namespace(NAMESPACE).annotated("openshift.io/node-selector", "team=a")]).collect()
}

#[test]
fn a_project_narrows_the_nodes() {
    let web = deployment("web", 2).apart(HOST).unavailable(0);
    report_also_saved(&[&project(true)], &web).is("completes stalls deny");
    report(&[&project(false)], &web).is("completes stalls warn").says("only OpenShift applies");
    report(&[&project(true)], &workload("DaemonSet", "agent")).is(HEALTHY);
    let elsewhere = deployment("web", 1).pod(json!({"nodeSelector": {"team": "b"}}));
    report(&[&project(true)], &elsewhere).is("stalls - warn").says("contradicts");
}
