//! Devices, asked for by claims or as an extended resource that a DeviceClass serves.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, drain_verdict, report, report_also_saved};
use crate::support::objects::*;

const GPU: &str = "example.test/gpu";

fn asking_for(workload: Value, resource: &str) -> Value {
    workload.container(json!({"resources": {"limits": {resource: "1"}}}))
}

/// A node for each count, with so many devices.
fn with_gpus(counts: &[usize]) -> Vec<Value> {
    let slices = counts.iter().enumerate().map(|(node, &count)| device_slice("gpu", node, count));
    let kinds = [device_class("gpu"), device_template("gpu", 1), device_template("gpu", 2)];
    nodes(counts.len(), 0).into_iter().chain(slices).chain(kinds).collect()
}

fn trainer(replicas: u32, template: &str) -> Value {
    claiming(deployment("web", replicas), &[template])
}

/// It holds a device of the node for this pod, or else for no one.
fn allocated(node: usize, pod: Option<&str>) -> Value {
    let device = json!({"driver": "gpu.example.test", "pool": format!("node-{node}"), "device": "device-0"});
    let pods = Vec::from_iter(pod.map(|name| json!({"resource": "pods", "name": name})));
    object(DEVICE_API, "ResourceClaim", &format!("held-{node}"))
        .with(json!({"status": {"allocation": {"devices": {"results": [device]}}, "reservedFor": pods}}))
}

#[test]
fn claims_are_counted_node_by_node() {
    report_also_saved(&[&with_gpus(&[2, 1])], &trainer(2, "gpu-1")).is(HEALTHY);
    report_also_saved(&[&with_gpus(&[2, 1])], &trainer(3, "gpu-1")).is("completes stalls patch");
    report_also_saved(&[&with_gpus(&[2, 1])], &trainer(4, "gpu-1")).is("stalls - warn").says("DeviceClass gpu");
    report(&[&with_gpus(&[1, 1, 1])], &trainer(1, "gpu-2")).is("stalls - warn");
    report(&[&with_gpus(&[1, 1, 1])], &claiming(deployment("web", 1), &["gpu-1", "gpu-1"])).is("stalls - warn");
    let of_another_driver = [device_slice("nic", 0, 4)];
    report(&[&with_gpus(&[0]), &of_another_driver], &trainer(1, "gpu-1")).is("stalls - warn");
}

#[test]
fn what_others_hold_is_not_free_and_what_its_own_pods_hold_comes_back() {
    let (web, cluster) = (trainer(2, "gpu-1").unavailable(1), with_gpus(&[1, 1]));
    for (others, expected) in [
        (vec![allocated(0, Some("job")), pod("job", "job", 0)], "stalls - warn"),
        (vec![allocated(0, None)], "stalls - warn"),
        (vec![allocated(0, Some("gone"))], HEALTHY),
        (running(&claiming(deployment("other", 1), &["gpu-1"]), "h1", &[0]), "stalls - warn"),
    ] {
        report_also_saved(&[&cluster, &others], &web).is(expected);
    }
    let own = [running(&web, "h1", &[0, 1]), vec![allocated(0, Some("web-h1-0")), allocated(1, Some("web-h1-1"))]];
    report_also_saved(&[&cluster, &own.concat()], &web.image("2")).is(HEALTHY);
}

#[test]
fn a_drain_needs_a_free_device() {
    let web = trainer(2, "gpu-1").unavailable(1);
    let guarded = [running(&web, "h1", &[0, 0]), vec![disruption_budget("web", json!({"maxUnavailable": 1}))]].concat();
    assert_eq!(drain_verdict(&[&with_gpus(&[2, 2]), &guarded]), "completes");
    assert_eq!(drain_verdict(&[&with_gpus(&[2, 0]), &guarded]), "stalls");
}

#[test]
fn what_counting_cannot_tell_is_unknown() {
    let by_model = json!([{"cel": {"expression": "device.attributes['gpu.example.test'].model == 'large'"}}]);
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": by_model}});
    let tainted = json!({"devices": [{"name": "device-0", "taints": [{"key": "broken", "effect": "NoSchedule"}]}]});
    for changed in [
        device_class("gpu").spec(json!({"selectors": by_model})),
        device_template("gpu", 1).spec(json!({"spec": {"devices": {"requests": [request]}}})),
        device_slice("gpu", 0, 1).spec(tainted),
        device_slice("gpu", 0, 1).spec(json!({"nodeName": null, "allNodes": true})),
        quota(json!({"gpu.deviceclass.resource.k8s.io/devices": "1"})),
    ] {
        let mut cluster = with_gpus(&[1]);
        cluster.retain(|object| object["metadata"] != changed["metadata"]);
        report_also_saved(&[&cluster, &[changed]], &trainer(2, "gpu-1")).is("unknown unknown allow");
    }
    let shared = deployment("web", 2).pod(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}));
    report(&[&with_gpus(&[1])], &shared).is("unknown unknown allow");
    report(&[&nodes(1, 0)], &trainer(1, "gpu-1")).is("unknown unknown allow");
    report(&[&with_gpus(&[1])], &trainer(1, "absent")).is("stalls - warn").says("ResourceClaimTemplate absent");
}

#[test]
fn an_extended_resource_comes_from_the_node_or_else_from_its_class() {
    // Two replicas fill the two nodes that list a GPU, and may not stop. The third node lists none.
    let web = asking_for(deployment("web", 2).unavailable(0), GPU);
    let nodes = [sized(node(0), json!({GPU: "1"})), sized(node(1), json!({GPU: "1"})), node(2)];
    let class_for = |resource| device_class("gpu").spec(json!({"extendedResourceName": resource}));
    let served_unlisted = asking_for(pod("trainer", "trainer", 2), GPU);
    for (more, expected) in [
        (vec![], "stalls - deny"),
        (vec![class_for(GPU)], "unknown unknown allow"),
        (vec![class_for(GPU), device_slice("gpu", 2, 1)], HEALTHY),
        (vec![class_for(GPU), device_slice("gpu", 2, 1), served_unlisted.clone()], "stalls - warn"),
        (vec![class_for("example.test/other"), device_slice("gpu", 2, 1)], "stalls - deny"),
        (vec![served_unlisted.clone()], "unknown unknown allow"),
        // With the classes known, that pod's device plugin has only gone away.
        (vec![served_unlisted, class_for("example.test/other")], "stalls - deny"),
    ] {
        report(&[&nodes, &running(&web, "h1", &[0, 1]), &more], &web.clone().image("2")).is(expected);
    }
    let implicit = asking_for(deployment("web", 1), "deviceclass.resource.kubernetes.io/gpu");
    report(&[&with_gpus(&[1])], &implicit).is("unknown unknown allow");
}
