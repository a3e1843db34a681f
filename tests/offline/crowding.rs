//! Room that is taken without preemption: `crowds-out-others`, maxima that do not fit together, and who took it.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, exit_status, report, reports};
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, engine, respond, run_on};

const CODE: &str = "crowds-out-others";

fn batch(replicas: u32, cpu: &str) -> Value {
    deployment("batch", replicas).cpu(cpu).spec(json!({"strategy": {"type": "Recreate"}}))
}

/// It has three replicas on the default strategy, and so needs room for a fourth pod.
fn api() -> Value {
    deployment("api", 3).cpu("2")
}

fn cluster(api: &Value) -> Vec<Value> {
    [nodes(3, 0), running(api, "h1", &[0, 1, 2])].concat()
}

#[test]
fn it_is_told_only_where_the_neighbour_could_roll_and_then_cannot() {
    let told = ["Deployment shop/api needs for its next rollout, which would then hang", "run 2 replicas"];
    report(&[&cluster(&api())], &batch(3, "1500m")).is("completes completes warn").finds(CODE, &told);
    assert_eq!(exit_status(&[&cluster(&api())], &[batch(3, "1500m")], ""), 0);
    assert_eq!(admit(&engine(&cluster(&api()), &["--spread", "off"]), &batch(3, "1500m"), None).codes(), [CODE]);

    report(&[&cluster(&api())], &batch(2, "1500m")).is(HEALTHY);
    report(&[&cluster(&api().unavailable(1))], &batch(3, "1500m")).is(HEALTHY);
    report(&[&cluster(&api().cpu("2500m"))], &batch(3, "1500m")).is(HEALTHY);
    assert_eq!(exit_status(&[&cluster(&api())], &[batch(3, "1500m")], "--elastic yes --fail-on warning"), 0);
}

#[test]
fn a_neighbour_that_can_preempt_it_or_is_a_placeholder_is_not_crowded_out() {
    for (class, priority) in [("high", 1000), ("spare", -1)] {
        let objects = with_pods_changed(cluster(&api().class(class)), |pod| pod.spec(json!({"priority": priority})));
        let patient = priority_class("patient", 0).with(json!({"preemptionPolicy": "Never"}));
        report(&[&objects, &[priority_class(class, priority), patient]], &batch(3, "1500m").class("patient"))
            .is(HEALTHY);
    }
}

#[test]
fn a_scale_up_a_larger_request_and_a_daemon_set_take_room_and_a_new_image_takes_none() {
    let objects = [cluster(&api()), running(&batch(2, "1500m"), "h1", &[0, 1])].concat();
    report(&[&objects], &batch(2, "1500m").image("2")).is(HEALTHY);
    report(&[&objects], &batch(3, "1500m")).finds(CODE, &["shop/api"]);
    report(&[&cluster(&api())], &workload("DaemonSet", "agent").cpu("100m")).finds(CODE, &["shop/api"]);

    let objects = [cluster(&api().cpu("1500m")), running(&batch(3, "500m"), "h1", &[0, 1, 2])].concat();
    report(&[&objects], &batch(3, "2")).finds(CODE, &["shop/api", "container main to 1,"]);
}

#[test]
fn the_spare_node_of_a_pool_or_of_a_rule_counts_among_many_empty_ones() {
    let in_pools = |(index, node): (usize, Value)| node.labelled("pool", if index < 4 { "a" } else { "b" });
    let all: Vec<_> = nodes(40, 0).into_iter().enumerate().map(in_pools).collect();
    let in_the_pool = |workload: Value| workload.pod(json!({"nodeSelector": {"pool": "a"}}));
    let avoiding = json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("web", HOST)]}}});
    for (web, newcomer) in [
        (classic().cpu("1"), batch(1, "3500m")),
        (deployment("web", 3).host_port(80), batch(1, "1").host_port(80)),
        (classic(), batch(1, "1").pod(avoiding)),
    ] {
        let objects = [all.clone(), running(&in_the_pool(web), "h1", &[0, 1, 2])].concat();
        report(&[&objects], &in_the_pool(newcomer.clone())).finds(CODE, &["shop/web"]);
        report(&[&objects], &newcomer.pod(json!({"nodeSelector": {"pool": "b"}}))).is(HEALTHY);
    }
}

#[test]
fn the_nodes_that_a_third_workload_closes_to_the_neighbour_do_not_count() {
    let on_the_spare = batch(1, "3").pod(json!({"nodeSelector": {HOST: "node-3"}}));
    let api = running(&api().cpu("2048m"), "h1", &[0, 1, 2]);
    for (namespace, reach) in [("shop", json!({})), ("finance", json!({"namespaces": ["shop"]}))] {
        let avoiding = json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("api", HOST).with(reach)]}}});
        let guard = in_namespace(deployment("guard", 20).pod(avoiding), namespace);
        let guard = running(&guard, "h1", &(4..24).collect::<Vec<_>>());
        for objects in [[api.clone(), guard.clone()], [guard, api.clone()]] {
            report(&[&nodes(24, 0), &objects.concat()], &on_the_spare).finds(CODE, &["shop/api"]);
        }
    }
}

#[test]
fn a_neighbours_sidecar_and_its_quota_count() {
    let with_a_sidecar = with_pods_changed(cluster(&api().cpu("100m")), |mut pod| {
        let sidecar = json!({"name": "proxy", "resources": {"requests": {"cpu": "1900m"}}});
        pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
        pod
    });
    report(&[&with_a_sidecar], &batch(3, "1500m")).finds(CODE, &["shop/api"]);
    let limited = [nodes(30, 0), running(&api(), "h1", &[0, 1, 2]), vec![quota(json!({"pods": "5"}))]].concat();
    report(&[&limited], &batch(1, "1")).is(HEALTHY);
    report(&[&limited], &batch(2, "1")).finds(CODE, &["shop/api"]);
}

#[test]
fn a_neighbour_in_the_same_input_is_judged_as_it_is_written_there() {
    let [mended, newcomer] = reports(&[&cluster(&api())], &[api().unavailable(1), batch(3, "1500m")]);
    [mended, newcomer].into_iter().for_each(|report| _ = report.is(HEALTHY));
}

#[test]
fn the_webhook_does_not_name_a_neighbour_of_another_namespace() {
    let objects = [nodes(3, 0), running(&in_namespace(api(), "finance"), "h1", &[0, 1, 2])].concat();
    let answer = respond(&engine(&objects, &[]), "/validate", &batch(3, "1500m"), None).to_string();
    assert!(answer.contains("1 workload of another namespace") && !answer.contains("finance"), "{answer}");
}

/// Two workloads of one pod each, on three nodes of 4 cores.
fn autoscaled(cpu: &str, most: [u32; 2]) -> Vec<Value> {
    let one = |name, node| running(&deployment(name, 1).cpu(cpu).unavailable(1), "h1", &[node]);
    [nodes(3, 0), one("cart", 0), one("till", 1), vec![autoscaler("cart", most[0]), autoscaler("till", most[1])]]
        .concat()
}

fn told_together(objects: &[Value], flags: &str) -> Vec<String> {
    let audited = run_on(objects, &format!("audit -o json {flags}")).succeeded().json();
    let findings = items(&audited["workloads"]).flat_map(|report| items(&report["findings"]));
    findings.filter(|it| it["code"] == "hpa-exceeds-room").map(|it| text(&it["message"]).into()).collect()
}

#[test]
fn maxima_that_fit_only_one_by_one_get_one_finding() {
    let told = told_together(&autoscaled("1", [8, 8]), "");
    assert!(
        told.len() == 1 && told[0].contains("shop/cart at 8 and Deployment shop/till at 8, about 4 pods"),
        "{told:?}"
    );
    // Their sum is no more than the nodes have, but a node takes one pod.
    assert_eq!(told_together(&autoscaled("3", [2, 2]), "").len(), 1);
    assert_eq!(told_together(&[autoscaled("1", [4, 4]), vec![quota(json!({"pods": "6"}))]].concat(), "").len(), 1);
    assert_eq!(told_together(&autoscaled("1", [6, 6]), ""), [""; 0]);
    assert_eq!(told_together(&autoscaled("1", [8, 8]), "--elastic yes"), [""; 0]);
}

#[test]
fn the_webhook_tells_it_to_whoever_raises_a_maximum() {
    let engine = engine(&autoscaled("1", [6, 6]), &[]);
    let warnings = |from, to| {
        respond(&engine, "/validate", &autoscaler("cart", to), Some(&autoscaler("cart", from)))["warnings"].to_string()
    };
    assert!(warnings(6, 8).contains("not together"), "{}", warnings(6, 8));
    assert!(!warnings(9, 8).contains("elbowroom") && !warnings(5, 6).contains("elbowroom"));
}

fn message_for(objects: &[Value], name: &str) -> String {
    let audited = run_on(objects, "audit -o json").json();
    let report = items(&audited["workloads"]).find(|report| report["name"] == name).unwrap();
    text(&report["findings"][0]["message"]).into()
}

fn made_on(objects: Vec<Value>, day: u32) -> Vec<Value> {
    let time = json!({"metadata": {"creationTimestamp": format!("2026-01-{day:02}T00:00:00Z")}});
    objects.into_iter().map(|object| object.with(time.clone())).collect()
}

#[test]
fn audit_names_the_workload_that_took_the_room_where_the_cluster_shows_it() {
    let agent = with_pods_changed(running_set(&workload("DaemonSet", "agent").cpu("600m"), &[0, 1, 2]), |pod| {
        pod.spec(json!({"priority": 2000}))
    });
    let db = with_pods_changed(running_set(&stateful_set("db", 1).cpu("1500m"), &[0]), |pod| {
        unschedulable(pod, "3 Insufficient cpu")
    });
    let holder = |priority: i32| {
        with_pods_changed(running(&api().unavailable(1), "h1", &[0, 1, 2]), |pod| {
            pod.spec(json!({"priority": priority}))
        })
    };
    let said = |priority| message_for(&[nodes(3, 0), agent.clone(), db.clone(), holder(priority)].concat(), "db");
    assert!(
        said(1000).contains("3 lack cpu") && said(1000).contains("Deployment shop/api has a higher priority"),
        "{}",
        said(1000)
    );
    assert!(!said(0).contains("shop/api") && !said(0).contains("agent"), "{}", said(0));

    let said = |day| {
        let later = made_on(running(&batch(3, "1500m"), "h1", &[0, 1, 2]), day);
        message_for(&[made_on(cluster(&api()), 5), later].concat(), "api")
    };
    assert!(said(9).contains("Deployment shop/batch came later and took the room: 1500m cpu"), "{}", said(9));
    assert!(!said(1).contains("shop/batch"), "{}", said(1));
}
