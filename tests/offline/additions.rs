//! What admission adds to pods is learned from those that run, and only ever warned of.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, drain_verdict, report, report_also_saved};
use crate::support::objects::*;

fn changed(web: &Value, on: &[usize], patch: Value) -> Vec<Value> {
    with_pods_changed(running(web, "old", on), |pod| pod.spec(patch.clone()))
}

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

#[test]
fn a_stall_that_takes_a_sidecar_says_so_and_is_neither_patched_nor_denied() {
    let web = deployment("web", 2).cpu("900m");
    let native = container("proxy", "1200m").with(json!({"restartPolicy": "Always"}));
    for (patch, added) in [
        (json!({"containers": [container("main", "900m"), container("proxy", "1200m")]}), "container proxy"),
        (json!({"initContainers": [native]}), "container proxy"),
        (json!({"initContainers": [container("vault-init", "3")]}), "container vault-init"),
        (json!({"containers": [container("main", "3")]}), "another cpu request for main"),
    ] {
        let cluster = [&nodes(2, 0)[..], &changed(&web, &[0, 1], patch)];
        let told = report(&cluster, &web).is("completes stalls allow");
        told.finds("rollout-blocked", &[&format!("what admission adds to its pods: {added}"), "maxUnavailable: 1"]);
    }
    let cluster = [&nodes(2, 0)[..], &changed(&web, &[0, 1], json!({"initContainers": [container("setup", "3")]}))];
    report(&cluster, &web.image("2")).is("stalls - warn");
}

#[test]
fn added_node_rules_narrow_and_added_tolerations_widen() {
    let cluster = [nodes(3, 0), vec![node(3).labelled("pool", "a").tainted("dedicated")]].concat();
    let tolerating =
        changed(&classic(), &[0, 1, 2], json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]}));
    report(&[&cluster, &tolerating], &classic().image("2")).is(HEALTHY);

    let web = deployment("web", 1).apart(HOST);
    let on_the_first =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["node-0"]}]}]});
    for patch in
        [json!({"nodeSelector": {HOST: "node-0"}}), json!({"affinity": {"nodeAffinity": {REQUIRED: on_the_first}}})]
    {
        report(&[&cluster, &changed(&web, &[0], patch)], &web.clone().image("2")).is("stalls - warn");
    }
}

#[test]
fn a_deadlock_of_the_template_itself_is_still_repaired() {
    let meshed = changed(&classic(), &[0, 1, 2], json!({"initContainers": [container("setup", "100m")]}));
    let told = report(&[&nodes(3, 0), &meshed], &classic().image("2")).is("stalls - patch");
    assert!(!told.0["findings"].to_string().contains("admission adds"));
}

#[test]
fn a_request_that_an_autoscaler_lowers_is_no_ground_to_deny() {
    let web = deployment("web", 2).cpu("3").unavailable(0);
    let lowered = changed(&web, &[0, 1], json!({"containers": [container("main", "500m")]}));
    report(&[&nodes(2, 0), &lowered], &web.cpu("3800m")).is(HEALTHY);
}

#[test]
fn a_class_that_a_webhook_sets_replaces_the_priority_in_the_template() {
    let web = deployment("web", 2).pod(json!({"priority": 0}));
    let classed = changed(&web, &[0, 1], json!({"priorityClassName": "high", "priority": 1000}));
    report(&[&nodes(2, 0), &[priority_class("high", 1000)], &classed], &web.image("2")).is(HEALTHY);
}

#[test]
fn what_a_limit_range_fills_in_is_not_inferred() {
    let range = object("v1", "LimitRange", "defaults")
        .spec(json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "3"}}]}));
    let web = deployment("web", 2);
    let defaulted = changed(&web, &[0, 1], json!({"containers": [container("main", "3")]}));
    report(&[&nodes(2, 0), &[range], &defaulted], &web.image("2")).is("stalls - patch");
}

#[test]
fn fields_of_a_newer_kubernetes_are_unknown() {
    let newer_term = term("web", HOST).with(json!({"sameVersion": true}));
    for workload in [
        stateful_set("web", 2).spec(json!({"updateStrategy": {"type": "Recreate"}})),
        classic().spec(json!({"strategy": {"type": "InPlace"}})),
        classic().spec(json!({"strategy": {"rollingUpdate": {"waves": 2}}})),
        classic().pod(json!({"schedulingGroup": {"podGroupName": "web"}})),
        classic().pod(json!({"workloadRef": {"name": "web", "podGroup": "all"}})),
        classic().pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [newer_term]}}})),
    ] {
        report(&[&nodes(3, 0)], &workload).is("unknown unknown allow").finds("not-judged", &[]);
    }
}

#[test]
fn the_newest_pod_tells_what_admission_adds_now() {
    let web = deployment("web", 3).cpu("900m").unavailable(0);
    let large = json!({"containers": [container("main", "3")]});
    for (newest, expected) in [(2, "stalls - warn"), (0, HEALTHY)] {
        let mut objects = running(&web, "old", &[0, 1, 2]);
        for (index, pod) in objects.iter_mut().skip(2).enumerate() {
            let started = format!("2026-01-0{}T00:00:00Z", if index == newest { 2 } else { 1 });
            let patch = if index == 2 { large.clone() } else { json!({}) };
            *pod = pod.take().spec(patch).with(json!({"status": {"startTime": started}}));
        }
        let nodes: Vec<_> = nodes(3, 0).into_iter().map(|node| sized(node, json!({"cpu": "3"}))).collect();
        report_also_saved(&[&nodes, &objects], &web.clone().image("2")).is(expected);
    }
}

fn recommending(cpu: &str) -> Value {
    let recommendation = json!({"containerRecommendations": [{"containerName": "main", "target": {"cpu": cpu}}]});
    object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web")
        .spec(json!({"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}))
        .with(json!({"status": {"recommendation": recommendation}}))
}

#[test]
fn new_pods_get_a_vertical_autoscalers_target_within_its_policy() {
    let web = deployment("web", 2).cpu("1");
    let cluster = [nodes(2, 0), running(&web, "old", &[0, 1])].concat();
    let under = |policy: Value| {
        let policies = [json!({"containerName": "*"}).with(policy)];
        recommending("5").spec(json!({"resourcePolicy": {"containerPolicies": policies}}))
    };
    for harmless in [
        recommending("2"),
        recommending("5").spec(json!({"updatePolicy": {"updateMode": "Off"}})),
        recommending("5").spec(json!({"targetRef": {"name": "api"}})),
        under(json!({"mode": "Off"})),
        under(json!({"maxAllowed": {"cpu": "2"}})),
        under(json!({"controlledResources": ["memory"]})),
    ] {
        report_also_saved(&[&cluster, &[harmless]], &web.clone().image("2")).is(HEALTHY);
    }
    report_also_saved(&[&cluster, &[recommending("5")]], &web.image("2"))
        .is("stalls - warn")
        .says("VerticalPodAutoscaler web");

    let web = deployment("web", 2).cpu("1");
    let guarded =
        [nodes(2, 0), running(&web, "old", &[0, 0]), vec![disruption_budget("web", json!({"maxUnavailable": 1}))]];
    assert_eq!(drain_verdict(&[&guarded.concat(), &[recommending("2")]]), "completes");
    assert_eq!(drain_verdict(&[&guarded.concat(), &[recommending("5")]]), "stalls");
}
