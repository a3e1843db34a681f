//! An extended resource may come from a DeviceClass, and then be in no node's allocatable.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::{engine, run_on};

const GPU: &str = "example.test/gpu";

fn asking_for(workload: Value, resource: &str) -> Value {
    workload.container(json!({"resources": {"limits": {resource: "1"}}}))
}

/// Two replicas fill the two nodes that list a GPU, and may not stop. The third node lists none.
fn cluster(more: &[Value]) -> (Value, Vec<Value>) {
    let web = asking_for(deployment("web", 2).unavailable(0), GPU);
    let nodes = [sized(node(0), json!({GPU: "1"})), sized(node(1), json!({GPU: "1"})), node(2)];
    (web.clone(), [&nodes[..], &running(&web, "h1", &[0, 1]), more].concat())
}

fn class_for(resource: &str) -> Value {
    object("resource.k8s.io/v1", "DeviceClass", "gpus").spec(json!({"extendedResourceName": resource}))
}

#[test]
fn only_a_resource_that_a_class_may_serve_is_not_judged() {
    let served_unlisted = asking_for(pod("trainer", "trainer", 2), GPU);
    for (more, expected) in [
        (vec![], ["stalls", "deny"]),
        (vec![class_for(GPU)], ["unknown", "allow"]),
        (vec![class_for("example.test/other")], ["stalls", "deny"]),
        (vec![served_unlisted.clone()], ["unknown", "allow"]),
        // With the classes known, that pod's device plugin has only gone away.
        (vec![served_unlisted, class_for("example.test/other")], ["stalls", "deny"]),
    ] {
        let (web, objects) = cluster(&more);
        let report = engine(&objects, &[]).check(&web.clone().image("2"), Some(&web)).unwrap();
        assert_eq!([&report["apply"], &report["action"]], expected, "{more:?}");
    }
    let implicit = asking_for(deployment("web", 1), "deviceclass.resource.kubernetes.io/gpus");
    assert_eq!(engine(&nodes(1, 0), &[]).check(&implicit, None).unwrap()["apply"], "unknown");
}

#[test]
fn a_snapshot_keeps_the_classes() {
    let saved = run_on(&cluster(&[class_for(GPU)]).1, "snapshot").json()["items"].take();
    assert_eq!(run_on(saved.as_array().unwrap(), "audit -o json").json()["workloads"][0]["nextRollout"], "unknown");
}
