//! `preempts-others`: whom the scheduler would choose, what becomes of them, and the ways out.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, exit_status, report, reports};
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, engine, respond, run};

const CODE: &str = "preempts-others";
const WARNED: &str = "completes completes warn";

/// Nodes of 4 cores, and the classes.
fn cluster(count: usize) -> Vec<Value> {
    let never = priority_class("patient", 1000).with(json!({"preemptionPolicy": "Never"}));
    [
        nodes(count, 0),
        vec![priority_class("high", 1000), priority_class("mid", 100), priority_class("spare", -1), never],
    ]
    .concat()
}

fn app(name: &str, cpu: &str, on: &[usize]) -> Vec<Value> {
    running(&deployment(name, on.len() as u32).cpu(cpu).unavailable(1), "h1", on)
}

/// As the API server writes it into each pod.
fn ranked(objects: Vec<Value>, class: &str, priority: i32) -> Vec<Value> {
    let classed = |it: Value| {
        if it["kind"] == "Pod" {
            it.spec(json!({"priority": priority, "priorityClassName": class}))
        } else {
            it.class(class)
        }
    };
    objects.into_iter().map(classed).collect()
}

fn started(objects: Vec<Value>, day: u32) -> Vec<Value> {
    with_pods_changed(objects, |pod| pod.with(json!({"status": {"startTime": format!("2026-01-{day:02}T00:00:00Z")}})))
}

fn urgent(replicas: u32, cpu: &str) -> Value {
    deployment("web", replicas).cpu(cpu).class("high").spec(json!({"strategy": {"type": "Recreate"}}))
}

#[test]
fn the_victims_are_those_that_the_scheduler_takes() {
    let guarded = |app| vec![disruption_budget(app, json!({"minAvailable": 1}))];
    let pinned = deployment("taken", 1).cpu("3").pod(json!({"nodeSelector": {HOST: "node-1"}}));
    for (why, count, neighbours) in [
        ("the lowest priority", 2, [ranked(app("kept", "3", &[0]), "mid", 100), app("taken", "3", &[1])].concat()),
        ("the fewest", 2, [app("kept", "1", &[0, 0, 0, 0]), app("taken", "4", &[1])].concat()),
        (
            "the node of the latest",
            2,
            [started(app("kept", "3", &[0]), 1), started(app("taken", "3", &[1]), 2)].concat(),
        ),
        ("the latest on a node", 1, [started(app("taken", "1", &[0]), 2), started(app("kept", "1", &[0]), 1)].concat()),
        ("no more than needed", 1, [app("kept", "500m", &[0]), ranked(app("taken", "3", &[0]), "mid", 100)].concat()),
        (
            "a budget before a priority",
            2,
            [app("kept", "3", &[0]), guarded("kept"), ranked(running(&pinned, "h1", &[1]), "mid", 100)].concat(),
        ),
        (
            "a budget before a start time",
            1,
            [started(app("kept", "1", &[0]), 2), guarded("kept"), started(app("taken", "1", &[0]), 1)].concat(),
        ),
    ] {
        println!("{why}");
        let checked = report(&[&cluster(count), &neighbours], &urgent(1, "3"));
        checked
            .is(WARNED)
            .finds(CODE, &["would preempt 1 pod of Deployment shop/taken, which then has"])
            .lacks("shop/kept");
    }
}

#[test]
fn a_large_cluster_finds_its_few_placeholders() {
    let (spare, full): (Vec<_>, Vec<_>) = (0..2000).partition(|node| node % 100 == 0);
    let objects = [cluster(2000), ranked(app("headroom", "3", &spare), "spare", -1), app("api", "3", &full)].concat();
    report(&[&objects], &urgent(1, "3")).is(HEALTHY);
}

#[test]
fn where_the_scheduler_may_take_either_both_are_named() {
    let objects = [cluster(2), app("one", "3", &[0]), app("other", "3", &[1])].concat();
    report(&[&objects], &urgent(1, "3")).finds(CODE, &["shop/one", "shop/other", "Other runs left"]);
    assert_eq!(exit_status(&[&objects], &[urgent(1, "3")], ""), 1);
}

#[test]
fn a_port_or_a_rule_is_preempted_as_room_is() {
    let pinned = |workload: Value| workload.pod(json!({"nodeSelector": {HOST: "node-0"}})).unavailable(1);
    let avoiding =
        |workload: Value, app| workload.pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term(app, HOST)]}}}));
    for (holder, web) in [
        (deployment("holder", 1).host_port(80), urgent(1, "1").host_port(80)),
        (deployment("holder", 1), avoiding(urgent(1, "1"), "holder")),
        (avoiding(deployment("holder", 1), "web"), urgent(1, "1")),
    ] {
        let objects = [cluster(2), running(&pinned(holder), "h1", &[0]), app("bystander", "1", &[0])].concat();
        let checked = report(&[&objects], &web.pod(json!({"nodeSelector": {HOST: "node-0"}})));
        checked.finds(CODE, &["1 pod of Deployment shop/holder"]).lacks("bystander");
    }
}

#[test]
fn a_victim_that_finds_a_node_is_told_of_only_if_its_budget_breaks() {
    let objects = [cluster(3), app("api", "1", &[0, 0]), ranked(app("large", "2", &[1, 2]), "high", 1000)].concat();
    report(&[&objects], &urgent(1, "4")).is(HEALTHY).lacks(CODE);
    let budget = |most| [disruption_budget("api", json!({"maxUnavailable": most}))];
    report(&[&objects, &budget(2)], &urgent(1, "4")).is(HEALTHY);
    let told = ["2 pods of Deployment shop/api, which later run again", "That breaks PodDisruptionBudget shop/api."];
    report(&[&objects, &budget(1)], &urgent(1, "4")).is(WARNED).finds(CODE, &told);
    let status = |flags| exit_status(&[&objects, &budget(1)], &[urgent(1, "4")], flags);
    assert_eq!([status(""), status("--fail-on warning")], [0, 1]);
}

#[test]
fn pods_that_preempt_at_once_are_ahead_of_the_budgets_status() {
    let guarded = [started(app("api", "3", &[0, 1]), 2), vec![disruption_budget("api", json!({"maxUnavailable": 1}))]];
    let objects = [cluster(3), guarded.concat(), started(app("older", "3", &[2]), 1)].concat();
    report(&[&objects], &urgent(2, "3")).finds(CODE, &["2 pods of Deployment shop/api", "That breaks"]);
}

#[test]
fn a_victim_preempts_in_its_turn() {
    let in_the_pool =
        cluster(2).into_iter().map(|it| if it["metadata"]["name"] == "node-0" { it.labelled("pool", "a") } else { it });
    let objects =
        [in_the_pool.collect(), ranked(app("middle", "3", &[0]), "mid", 100), app("last", "3", &[1])].concat();
    let checked = report(&[&objects], &urgent(1, "3").pod(json!({"nodeSelector": {"pool": "a"}})));
    checked.finds(CODE, &["shop/last, which then has no node", "shop/middle, which later runs again"]);
}

#[test]
fn placeholders_and_what_an_autoscaler_makes_good_draw_nothing() {
    let placeholders = [cluster(1), ranked(app("headroom", "3", &[0]), "spare", -1)].concat();
    report(&[&placeholders], &urgent(1, "3")).is(HEALTHY).lacks(CODE);
    let objects = [cluster(1), app("api", "3", &[0])].concat();
    let status = |flags| exit_status(&[&objects], &[urgent(1, "3")], flags);
    assert_eq!([status(""), status("--elastic yes --fail-on warning"), status("--waive preempts-others")], [1, 0, 0]);
    report(&[&objects], &urgent(1, "3").class("patient")).is("stalls - warn").lacks(CODE);
}

#[test]
fn no_autoscaler_brings_back_a_daemon_or_a_bare_pod() {
    for (victim, told) in [
        (
            running_set(&workload("DaemonSet", "agent").cpu("2"), &[0]),
            "1 pod of DaemonSet shop/agent, which then has no node",
        ),
        (vec![pod("debug", "debug", 0).cpu("2")], "Pod shop/debug, which no controller makes again"),
    ] {
        report(&[&cluster(1), &victim], &urgent(1, "3")).finds(CODE, &[told]);
        assert_eq!(exit_status(&[&cluster(1), &victim], &[urgent(1, "3")], "--elastic yes"), 1);
    }
}

#[test]
fn a_daemon_set_a_stateful_set_and_a_job_preempt_too() {
    let objects =
        [cluster(3), running_set(&stateful_set("db", 2).cpu("3500m"), &[0, 1]), app("api", "1", &[2])].concat();
    let agent = workload("DaemonSet", "agent").cpu("1").class("system-node-critical");
    report(&[&objects], &agent)
        .is(WARNED)
        .finds(CODE, &["2 pods of StatefulSet shop/db", "container main to 500m"])
        .lacks("shop/api");
    report(&[&objects], &stateful_set("queue", 3).cpu("2").class("high")).finds(CODE, &["StatefulSet shop/db"]);

    let batch = |pods: u32| job("batch").cpu("3").class("high").spec(json!({"parallelism": pods}));
    report(&[&objects], &batch(1)).lacks(CODE);
    report(&[&objects], &batch(3)).finds(CODE, &["StatefulSet shop/db", "when the Job has finished"]);
    assert_eq!([agent, batch(3)].map(|it| exit_status(&[&objects], &[it], "")), [1, 0]);
}

#[test]
fn a_daemon_set_that_grows_preempts_and_one_that_does_not_leaves_all_in_place() {
    let agent = workload("DaemonSet", "agent").cpu("500m").class("high");
    let objects =
        [cluster(2), ranked(running_set(&agent, &[0, 1]), "high", 1000), app("api", "3500m", &[0, 1])].concat();
    report(&[&objects], &agent.clone().image("2")).is(HEALTHY);
    report(&[&objects], &agent.cpu("1")).finds(CODE, &["2 pods of Deployment shop/api"]);
}

#[test]
fn a_raised_priority_is_told_of_only_where_it_takes_too_many_of_its_own() {
    let surging =
        |web: Value, by: u32| web.spec(json!({"strategy": {"rollingUpdate": {"maxSurge": by, "maxUnavailable": 1}}}));
    let objects = |count| [cluster(count), running(&surging(classic(), 3), "h1", &[0, 1, 2])].concat();
    let raised = surging(classic().class("high").image("2"), 3);
    report(&[&objects(3)], &raised)
        .finds(CODE, &["its own old pods", "until 0 of 3 replicas serve", "preemptionPolicy: Never"]);
    report(&[&objects(6)], &raised).is(HEALTHY);
}

#[test]
fn only_a_class_can_set_a_priority_or_forbid_preemption() {
    let (never, preempting) =
        (json!({"preemptionPolicy": "Never"}), json!({"preemptionPolicy": "PreemptLowerPriority"}));
    for (class, stated, refusal) in [
        ("patient", &never, None),
        ("patient", &preempting, Some("its preemptionPolicy differs from that of PriorityClass patient")),
        ("high", &never, Some("its preemptionPolicy differs from that of PriorityClass high")),
        ("system-cluster-critical", &never, Some("its preemptionPolicy differs")),
        ("", &never, Some("it sets preemptionPolicy and names no PriorityClass")),
        ("", &preempting, None),
        ("high", &json!({"priority": 1000}), None),
        ("high", &json!({"priority": 5}), Some("its priority differs from that of PriorityClass high")),
        ("", &json!({"priority": 1000}), Some("it sets priority and names no PriorityClass")),
        ("", &json!({"priority": 0}), None),
    ] {
        let found = report(&[&cluster(1)], &deployment("web", 1).class(class).pod(stated.clone()));
        match refusal {
            Some(why) => found.finds("pod-rejected", &[why]),
            None => found.is(HEALTHY),
        };
    }
}

#[test]
fn a_described_cluster_has_the_class_that_the_templates_repeat() {
    let repeating = deployment("web", 1).class("high").pod(json!({"priority": 1000, "preemptionPolicy": "Never"}));
    let input = list(&[repeating, deployment("api", 1).class("high")]).to_string();
    run("check --nodes 3 --fail-on warning -f -", input.as_bytes()).succeeded();
}

#[test]
fn no_surge_is_offered_only_where_it_helps() {
    let web = deployment("web", 1).cpu("2").class("high");
    let objects =
        [cluster(1), ranked(running(&web, "h1", &[0]), "high", 1000), vec![pod("debug", "debug", 0).cpu("1")]].concat();
    // The old pod keeps its room while it stops, so the new one would preempt even without a surge.
    report(&[&objects], &web.clone().image("2")).finds(CODE, &["Pod shop/debug"]).lacks("maxSurge");

    let pair =
        deployment("web", 2).cpu("1").class("high").spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 2}}}));
    let agent = workload("DaemonSet", "agent").cpu("1").class("high");
    let surging =
        agent.clone().spec(json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}));
    let others = vec![pod("debug", "debug", 0).cpu("1")];
    let objects = [
        cluster(1),
        ranked(running(&pair, "h1", &[0, 0]), "high", 1000),
        ranked(running_set(&agent, &[0]), "high", 1000),
        others,
    ];
    report(&[&objects.concat()], &surging.image("2")).finds(CODE, &["Pod shop/debug", "maxSurge: 0"]);
}

#[test]
fn each_way_out_that_is_a_patch_ends_the_harm() {
    let api = deployment("web", 3).cpu("1").class("high").unavailable(1);
    let db = running_set(&stateful_set("db", 3).cpu("2"), &[0, 1, 2]);
    let objects = [cluster(3), ranked(running(&api, "h1", &[0, 1, 2]), "high", 1000), db].concat();
    let larger = api.cpu("2500m").image("2");
    let checked = report(&[&objects], &larger).finds(CODE, &["3 pods of StatefulSet shop/db"]);
    let patches: Vec<_> = items(&checked.0["findings"][0]["fixPatches"]).filter(|it| !it.is_null()).collect();
    assert!(!patches.is_empty());
    patches.iter().for_each(|patch| _ = report(&[&objects], &with_patch(&larger, patch)).is(HEALTHY));
}

#[test]
fn the_webhook_warns_in_every_mode_and_names_only_the_askers_namespace() {
    let theirs = [app("payroll", "3", &[0]), vec![disruption_budget("payroll", json!({"minAvailable": 1}))]].concat();
    let theirs = theirs.into_iter().map(|it| in_namespace(it, "finance")).collect();
    let objects = [cluster(2), theirs, app("api", "3", &[1])].concat();
    let admission = admit(&engine(&objects, &["--mode", "deny", "--spread", "off"]), &urgent(2, "3"), None);
    assert_eq!((admission.action, admission.codes()), ("warn", vec![CODE]));
    let warning = &admission.warnings[0];
    assert!(warning.contains("1 pod of Deployment shop/api and 1 pod of another namespace"), "{warning}");
    assert!(warning.contains("1 PodDisruptionBudget of another namespace"), "{warning}");
    assert!(!warning.contains("payroll") && !warning.contains("finance"), "{warning}");
    report(&[&objects], &urgent(2, "3"))
        .finds(CODE, &["Deployment finance/payroll", "PodDisruptionBudget finance/payroll"]);
}

#[test]
fn a_scale_up_is_warned_of_and_an_unchanged_manifest_is_not() {
    let objects =
        [cluster(2), ranked(running(&urgent(1, "3"), "h1", &[0]), "high", 1000), app("api", "3", &[1])].concat();
    report(&[&objects], &urgent(1, "3")).is(HEALTHY);
    report(&[&objects], &urgent(2, "3")).is(WARNED).finds(CODE, &["shop/api", "run 1 replica"]);
    let engine = engine(&objects, &[]);
    let scale = |replicas: u32| object("autoscaling/v1", "Scale", "web").spec(json!({"replicas": replicas}));
    let request =
        json!({"request": {"resource": {"group": "apps", "resource": "deployments"}, "subResource": "scale"}});
    let answer = engine.review("/validate", review(&scale(2), Some(&scale(1))).with(request).to_string().as_bytes());
    assert!(String::from_utf8(answer.unwrap()).unwrap().contains("[preempts-others]"));
    assert!(text(&respond(&engine, "/validate", &urgent(2, "3"), Some(&urgent(1, "3")))["warnings"][0]).contains(CODE));
}

#[test]
fn workloads_that_fit_one_by_one_preempt_together() {
    let objects = [cluster(2), app("api", "3", &[0])].concat();
    let other = deployment("other", 1).cpu("3").class("high").spec(json!({"strategy": {"type": "Recreate"}}));
    let [first, second] = reports(&[&objects], &[urgent(1, "3"), other.clone()]);
    first.lacks(CODE);
    second.is(WARNED).finds(CODE, &["would preempt 1 pod of Deployment shop/api"]);
    assert_eq!(exit_status(&[&objects], &[urgent(1, "3"), other], ""), 1);
}
