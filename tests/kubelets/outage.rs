//! The forecast of an outage, beside a kubelet that is stopped.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{items, text, wait_up_to};

/// In place of the five minutes for which a pod tolerates an unreachable node by default.
const SECONDS_TOLERATED: u64 = 20;

fn workloads() -> Vec<Value> {
    let tolerating = |seconds: Option<u64>| {
        let unreachable = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"});
        json!({"tolerations": [unreachable.with(json!({"tolerationSeconds": seconds}))]})
    };
    let spread = |workload: Value, name: &str, more: Value| {
        workload.pod(json!({"topologySpreadConstraints": [hard_spread(name, HOST).with(more)]}))
    };
    let on_live_nodes = || json!({"nodeTaintsPolicy": "Honor"});
    let evicted = [
        spread(deployment("free", 3), "free", on_live_nodes()),
        spread(deployment("guarded", 3), "guarded", on_live_nodes()),
        spread(deployment("level", 3), "level", json!({})),
        deployment("apart", 3).apart(HOST),
        spread(stateful_set("db", 3), "db", on_live_nodes()),
    ];
    let patient = spread(deployment("patient", 3), "patient", on_live_nodes()).pod(tolerating(None));
    let all = evicted.into_iter().map(|it| it.pod(tolerating(Some(SECONDS_TOLERATED)))).chain([patient]);
    all.map(|it| it.container(json!({"image": "registry.k8s.io/pause:3.10"}))).collect()
}

/// The ready pods of each workload.
fn serving(cluster: &Cluster) -> BTreeMap<String, u64> {
    let count =
        |it: &Value| (text(&it["metadata"]["name"]).into(), it["status"]["readyReplicas"].as_u64().unwrap_or(0));
    items(&cluster.get("deployments,statefulsets")["items"]).map(count).collect()
}

#[test]
fn an_outage_goes_as_it_was_forecast_and_so_does_the_drain_of_its_node() {
    let cluster = Cluster::take();
    let budget =
        disruption_budget("guarded", json!({"maxUnavailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"}));
    workloads().iter().chain([&budget]).for_each(|object| _ = cluster.apply(object, "none").succeeded());
    wait_up_to(180, "all run", || serving(&cluster).values().all(|&ready| ready == 3));
    let node = &cluster.nodes[1];
    let outage = cluster.audit(&format!("--without-node {node}"))["drain"]["outage"].take();
    let forecast = |field: &str| -> BTreeMap<String, u64> {
        let own = items(&outage["workloads"]).filter(|hit| hit["namespace"] == NAMESPACE);
        own.map(|hit| (text(&hit["name"]).into(), hit[field].as_u64().unwrap())).collect()
    };
    println!("forecast: {outage}");

    cluster.tell_kubelet("stop", node);
    wait_up_to(180, "they serve as forecast at once", || serving(&cluster) == forecast("servingAtOnce"));
    wait_up_to(180, "they serve as forecast in the end", || serving(&cluster) == forecast("servingInTheEnd"));
    std::thread::sleep(Duration::from_secs(2 * SECONDS_TOLERATED));
    assert_eq!(serving(&cluster), forecast("servingInTheEnd"));

    let pods = cluster.get("pods");
    let is_held = |pod: &&Value| {
        let is_replaced = pod["metadata"]["deletionTimestamp"].is_string() && pod["metadata"]["labels"]["app"] != "db";
        pod["spec"]["nodeName"] == **node && !is_replaced
    };
    let held =
        items(&pods["items"]).filter(is_held).map(|pod| format!("{NAMESPACE}/{}", text(&pod["metadata"]["name"])));
    assert_eq!(outage["heldPods"], held.collect::<Value>());
    let pending = items(&pods["items"]).filter(|pod| pod["spec"]["nodeName"].is_null());
    assert_eq!(items(&outage["strandedPods"]).count(), pending.count());

    let drain = cluster.audit(&format!("--without-node {node}"))["drain"].take();
    assert!(drain["verdict"] == "stalls" && drain["findings"][0]["code"] == "drain-blocked", "{drain}");
    assert_eq!(cluster.kubectl(&format!("drain {node} --ignore-daemonsets --timeout=15s")).code, Some(1));

    cluster.tell_kubelet("start", node);
    cluster.kubectl(&format!("uncordon {node}")).succeeded();
    wait_up_to(180, "all run again", || serving(&cluster).values().all(|&ready| ready == 3));
    cluster.kubectl("delete namespace shop").succeeded();
}
