//! The workloads of one input bear on each other, and so do Pending pods.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, report, reports};
use crate::support::objects::*;

fn in_place(name: &str, replicas: u32, cpu: &str) -> Value {
    deployment(name, replicas)
        .cpu(cpu)
        .spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}))
}

#[test]
fn the_later_document_is_blamed_and_its_neighbour_named() {
    let input = [in_place("web", 3, "3"), in_place("tiny", 1, "10m"), in_place("worker", 3, "3")];
    let [_, tiny, worker] = reports(&[&nodes(3, 0)], &input);
    tiny.is(HEALTHY);
    worker.is("stalls - warn").finds("no-node-fits", &["beside the pods of Deployment shop/web, from the same input"]);
}

#[test]
fn they_share_quota_and_free_volumes() {
    let [web, worker] =
        reports(&[&nodes(3, 0)], &[quota(json!({"pods": "5"})), in_place("web", 3, "1"), in_place("worker", 3, "1")]);
    web.is(HEALTHY);
    worker.is("stalls - warn").finds("quota-exhausted", &["has room for 2"]);
    let disks = [storage_class("local", NO_PROVISIONER), free_volume("disk", "local", (HOST, "node-0"))];
    let [first, second] = reports(
        &[&nodes(3, 0), &disks],
        &["first", "second"].map(|name| with_claims(stateful_set(name, 1), Some("local"))),
    );
    first.is(HEALTHY);
    second.is("stalls - warn").finds("volume-unavailable", &["StatefulSet shop/first"]);
}

#[test]
fn a_later_document_can_take_the_room_for_the_next_rollout() {
    let [web, worker] = reports(&[&nodes(2, 0)], &[deployment("web", 1).cpu("3"), in_place("worker", 1, "3")]);
    web.is("completes stalls warn").finds("rollout-blocked", &["Deployment shop/worker", "maxUnavailable: 1"]);
    worker.is(HEALTHY);
}

#[test]
fn an_update_gives_back_what_it_no_longer_needs() {
    let before = running(&in_place("web", 2, "3"), "old", &[0, 1]);
    let [_, worker] = reports(&[&nodes(2, 0), &before], &[in_place("web", 2, "100m"), in_place("worker", 2, "3")]);
    worker.is(HEALTHY);
}

#[test]
fn they_repel_and_attract_each_other() {
    let about_db = |rule: &str| json!({"affinity": {rule: {REQUIRED: [term("db", HOST)]}}});
    let db = stateful_set("db", 3).apart(HOST);
    let [cache, _] = reports(&[&nodes(3, 0)], &[deployment("cache", 2).pod(about_db("podAffinity")), db.clone()]);
    cache.is(HEALTHY);
    let [_, web] = reports(&[&nodes(3, 0)], &[db, deployment("web", 1).pod(about_db("podAntiAffinity"))]);
    web.is("stalls - warn").finds("no-node-fits", &["StatefulSet shop/db"]);
}

#[test]
fn what_depends_on_the_neighbours_places_may_stall() {
    let [_, large] = reports(&[&nodes(2, 0)], &[in_place("small", 2, "1"), in_place("large", 1, "4")]);
    large.is("may-stall completes warn").finds("rollout-may-stall", &["If its neighbours land badly"]);
    let [_, apart] = reports(&[&nodes(2, 0)], &[in_place("small", 2, "2"), in_place("apart", 2, "1").apart(HOST)]);
    apart.is("may-stall completes allow").finds("rollout-may-stall", &["none of which the scheduler's scores favour"]);
}

#[test]
fn a_pending_pod_may_take_the_room_that_a_rollout_frees() {
    let web = in_place("web", 2, "3");
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes"});
    let refused = json!({"phase": "Pending", "conditions": [condition]});
    let waiting = pod("waiting", "other", 0).cpu("2").spec(json!({"nodeName": null})).with(json!({"status": refused}));
    let beside =
        |rival: Value| report(&[&nodes(2, 0), &running(&web, "old", &[0, 1]), &[rival]], &web.clone().image("2"));
    beside(waiting.clone()).is("may-stall completes warn").finds("rollout-may-stall", &["Pending pod (shop/waiting)"]);
    for harmless in [
        json!({"priority": -1}),
        json!({"nodeSelector": {"pool": "absent"}}),
        json!({"schedulingGates": [{"name": "wait"}]}),
    ] {
        beside(waiting.clone().spec(harmless)).is(HEALTHY);
    }
    beside(waiting.cpu("5")).is(HEALTHY);
}

#[test]
fn a_later_document_that_does_not_fit_may_take_what_the_next_rollout_frees() {
    let repelled = deployment("api", 1).pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("web", HOST)]}}}));
    let [web, api] = reports(&[&nodes(2, 0)], &[in_place("web", 2, "1").apart(HOST), repelled]);
    web.is("completes may-stall warn").finds("rollout-may-stall", &["Pending pod (shop/api)"]);
    api.is("stalls - warn");
}

#[test]
fn a_later_daemon_waits_for_its_own_node_and_may_take_what_the_next_rollout_frees_there() {
    let web = stateful_set("web", 2).host_port(8080);
    let agent = workload("DaemonSet", "agent").host_port(8080);
    let [first, second] = reports(&[&nodes(3, 0)], &[web.clone(), agent.clone()]);
    first.is("completes may-stall warn").says("DaemonSet shop/agent");
    second.is("stalls - warn");
    // Here it waits on a node that the first cannot use.
    let taken = [node(3).labelled("pool", "b"), pod("proxy", "proxy", 3).host_port(8080)];
    let in_pool = |workload: Value, pool: &str| workload.pod(json!({"nodeSelector": {"pool": pool}}));
    let pool: Vec<_> = nodes(2, 0).into_iter().map(|node| node.labelled("pool", "a")).collect();
    let [first, _] = reports(&[&pool, &taken], &[in_pool(web, "a"), in_pool(agent, "b")]);
    first.is(HEALTHY);
}

#[test]
fn an_update_lands_where_its_old_pods_draw_it() {
    let zonal = |sort: &str| json!({"affinity": {sort: {REQUIRED: [term("web", ZONE)]}}});
    let web = deployment("web", 2).pod(zonal("podAffinity"));
    let api = deployment("api", 1).pod(zonal("podAntiAffinity"));
    let [_, on_install] = reports(&[&nodes(2, 2)], &[web.clone(), api.clone()]);
    on_install.is(HEALTHY);
    let [_, on_update] =
        reports(&[&nodes(2, 2), &running(&web, "h1", &[0, 1])], &[web.clone().image("example.test/app:2"), api]);
    on_update.is("may-stall completes allow");
}

#[test]
fn an_argo_rollout_takes_room_from_a_later_document() {
    let blue_green = json!({"blueGreen": {"activeService": "web"}});
    let install = argo_rollout(deployment("web", 2).cpu("3"), blue_green);
    let [web, worker] = reports(&[&nodes(2, 0)], &[install, in_place("worker", 1, "2")]);
    web.is("completes stalls warn");
    worker.is("stalls - warn").finds("no-node-fits", &["Rollout shop/web"]);
}
