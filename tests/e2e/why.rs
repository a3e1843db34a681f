//! `why` on stalls that the real control plane has come to. What it names is removed, and the pod must then get in.
//!
//! `EVERY=1` takes every recorded stall, and not only a sample of the named ones.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::cases::{self, Case};
use crate::support::control_plane::{ControlPlane, path_of};
use crate::support::objects::*;
use crate::support::{items, setting, text, wait_until, wait_up_to};
use crate::tools::elbowroom;

fn why(plane: &ControlPlane, object: &Value) -> Value {
    let [kind, namespace, name] =
        ["/kind", "/metadata/namespace", "/metadata/name"].map(|at| text(object.pointer(at).unwrap()));
    let output = elbowroom(plane, &format!("why {kind}/{name} -n {namespace} -o json"), &Value::Null);
    assert_eq!(output.code, Some((output.json()["stuck"] == true).into()), "{output:?}");
    output.json()
}

fn is_named(object: &Value, names: &Value) -> bool {
    let path = format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
    items(names).any(|name| *name == path)
}

/// The cluster without its controllers, and without what the first line of nodes names: its holders, or else its filters.
fn without_the_cause(mut cluster: Vec<Value>, pod: &str, line: &Value) -> Vec<Value> {
    let is_kept = |it: &Value| match text(&it["kind"]) {
        "Pod" => {
            !is_named(it, &line["holders"]) && (it["spec"]["nodeName"].is_string() || it["metadata"]["name"] == pod)
        }
        kind => kind != "ResourceQuota" && !["apps/v1", "batch/v1"].contains(&text(&it["apiVersion"])),
    };
    cluster.retain(is_kept);
    let filters = items(&line["refusedBy"]).filter(|_| line["holders"] == json!([]));
    for filter in filters.map(text) {
        for object in &mut cluster {
            let is_the_node = object["kind"] == "Node" && object["metadata"]["name"] == line["names"][0];
            let is_the_pod = object["kind"] == "Pod" && object["metadata"]["name"] == pod;
            let change = match filter {
                "NodeUnschedulable" if is_the_node => json!({"spec": {"unschedulable": null}}),
                "TaintToleration" if is_the_node => json!({"spec": {"taints": null}}),
                "NodeAffinity" if is_the_pod => {
                    json!({"spec": {"nodeSelector": null, "affinity": {"nodeAffinity": null}}})
                }
                "PodTopologySpread" if is_the_pod => json!({"spec": {"topologySpreadConstraints": null}}),
                "InterPodAffinity" if is_the_pod => {
                    json!({"spec": {"affinity": {"podAffinity": null, "podAntiAffinity": null}}})
                }
                "InterPodAffinity" if object["kind"] == "Pod" => {
                    json!({"spec": {"affinity": {"podAntiAffinity": null}}})
                }
                "VolumeBinding" | "VolumeRestrictions" if is_the_pod => json!({"spec": {"volumes": null}}),
                "NodeResourcesFit" if is_the_node => {
                    let needed = ["cpu", "memory", "pods", "nvidia.com/gpu"]
                        .map(|name| (name, if name == "memory" { "99Ti" } else { "999" }));
                    sized(json!({}), needed.into_iter().collect())
                }
                "NodePorts" if is_the_pod => {
                    object["spec"]["containers"][0]["ports"].take();
                    continue;
                }
                _ => continue,
            };
            *object = object.take().with(change);
        }
    }
    cluster
}

/// What sort of cause was removed. `None` if this run did not stall.
fn remove_the_cause(plane: &ControlPlane, case: &Case) -> Option<&'static str> {
    plane.clear();
    plane.load(&case.cluster);
    plane.put(&case.workload);
    if plane.settles(&case.workload) {
        assert_eq!(why(plane, &case.workload)["stuck"], false, "{}", case.name);
        (plane.observe_a_restart(&case.workload) == json!(["stalls"])).then_some(())?;
    }
    let answer = why(plane, &case.workload);
    assert_eq!(answer["stuck"], true, "{}: {answer:#}", case.name);
    let Some(line) = items(&answer["nodes"]).next() else {
        assert!(answer["findings"].to_string().to_lowercase().contains("quota"), "{}: {answer:#}", case.name);
        let names =
            || Vec::from_iter(plane.pods_of(&case.workload).into_iter().map(|mut it| it["metadata"]["uid"].take()));
        let before = names();
        plane.list("v1", "ResourceQuota", "").iter().for_each(|quota| plane.delete(quota));
        plane.settles(&case.workload);
        assert!(names().iter().any(|pod| !before.contains(pod)), "{}: {answer:#}", case.name);
        return Some("a quota");
    };
    // A way out can name a running sibling too.
    let is_told =
        |pod: &Value| answer["findings"].to_string().contains(&format!("/{}", text(&pod["metadata"]["name"])));
    let is_the_one = |pod: &Value| pod["spec"]["nodeName"].is_null() && is_told(pod);
    let pod = plane.pods_of(&case.workload).into_iter().find(is_the_one).unwrap();
    assert_eq!(why(plane, &pod)["nodes"], answer["nodes"], "{}", case.name);
    let cluster = without_the_cause(plane.dump(), text(&pod["metadata"]["name"]), line);
    plane.clear();
    plane.load(&cluster);
    plane.retry(&pod);
    wait_up_to(30, &format!("{} gets in: {answer:#}", case.name), || plane.get(&pod)["spec"]["nodeName"].is_string());
    Some(if line["holders"] == json!([]) { "filters" } else { "holders" })
}

#[test]
fn what_it_names_of_a_recorded_stall_keeps_the_pod_out() {
    let mut all = cases::named();
    let every = setting("EVERY", 0) == 1;
    all.extend(["generated.jsonl", "autoscalers.jsonl"].into_iter().filter(|_| every).flat_map(cases::lines));
    all.retain(|case| {
        case.observed["apply"].to_string().contains("stalls")
            || case.observed["nextRollout"].to_string().contains("stalls")
    });
    let waiting = Mutex::new(all.iter().skip(setting("SKIP", 0) as usize).step_by(if every { 1 } else { 5 }));
    let (counts, failed) = (Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..setting("PLANES", 2) {
            scope.spawn(|| {
                let plane = ControlPlane::from_pool(&[]);
                for case in std::iter::from_fn(|| waiting.lock().unwrap().next()) {
                    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| remove_the_cause(&plane, case))) {
                        Ok(sort) => {
                            *counts.lock().unwrap().entry(sort.unwrap_or("nothing: it finished")).or_insert(0) += 1
                        }
                        Err(_) => failed.lock().unwrap().push(&case.name),
                    }
                }
            });
        }
    });
    let (counts, failed) = (counts.into_inner().unwrap(), failed.into_inner().unwrap());
    println!("removed: {counts:?}");
    assert!(failed.is_empty() && counts["holders"] > 0, "{failed:?}");
}

#[test]
fn the_move_that_it_gives_for_fragmented_room_lets_the_pod_in() {
    let plane = ControlPlane::from_pool(&nodes(3, 0));
    plane.roll_out(&deployment("cache", 3).cpu("1500m").apart(HOST).unavailable(1));
    let spread = json!({"topologySpreadConstraints": [hard_spread("web", HOST).with(json!({"whenUnsatisfiable": "ScheduleAnyway"}))]});
    plane.roll_out(&deployment("web", 3).cpu("1").pod(spread));
    let large = stateful_set("db", 1).cpu("2500m");
    plane.put(&large);
    assert!(!plane.settles(&large));

    let answer = why(&plane, &large);
    assert!(answer["findings"][0]["message"].to_string().contains("fragmented"), "{answer:#}");
    let words: Vec<_> = text(&answer["findings"][0]["fixes"][0]).split([' ', ',']).collect();
    let ["move", "1", "pod:", "cordon", node, _, "evict", victim, ..] = words[..] else { panic!("{answer:#}") };
    let victim = object("v1", "Pod", victim.strip_prefix("shop/").unwrap());
    plane.kubectl(&format!("cordon {node}")).succeeded();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": victim["metadata"]});
    plane.must("POST", &format!("{}/eviction", path_of(&victim)), &eviction);
    let web = deployment("web", 3);
    wait_until("its successor runs", || {
        !plane.call("GET", &path_of(&victim), &Value::Null).is_ok() && plane.serving(&web) == 3
    });
    plane.kubectl(&format!("uncordon {node}")).succeeded();
    assert!(plane.settles(&large));
    assert_eq!(why(&plane, &large)["stuck"], false);
}
