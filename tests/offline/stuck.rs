//! `audit` sees pods that fail, stay or have an owner that it does not know, and is quiet about slow ones.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, report};
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, engine, run_on};

/// So many minutes into 2026.
pub fn at(minutes: u32) -> String {
    format!("2026-01-01T{:02}:{:02}:00Z", minutes / 60, minutes % 60)
}

/// Three nodes whose last heartbeat was then.
pub fn nodes_at(minutes: u32) -> Vec<Value> {
    let beat =
        json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": at(minutes)}]}});
    nodes(3, 0).into_iter().map(|node| node.with(beat.clone())).collect()
}

/// Not ready since the year began, with this status of its container.
pub fn unready(pod: Value, container: Value) -> Value {
    let phase = if container["state"]["waiting"].is_object() && container["restartCount"].is_null() {
        "Pending"
    } else {
        "Running"
    };
    let conditions = json!([{"type": "Ready", "status": "False", "lastTransitionTime": at(0)}]);
    let statuses = [json!({"name": "main", "ready": false}).with(container)];
    pod.with(json!({"status": {"phase": phase, "conditions": conditions, "containerStatuses": statuses}}))
}

pub fn waiting(reason: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": "about registry.test/secret-image"}}})
}

fn probing() -> Value {
    json!({"state": {"running": {"startedAt": at(0)}}})
}

fn crashing(restarts: u32, state: Value) -> Value {
    let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "startedAt": at(0), "finishedAt": at(0)}});
    state.with(json!({"restartCount": restarts, "lastState": last}))
}

pub fn owned_by(pod: Value, api_version: &str, kind: &str, name: &str) -> Value {
    pod.with(json!({"metadata": {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]}}))
}

fn with_last(mut objects: Vec<Value>, change: impl FnOnce(Value) -> Value) -> Vec<Value> {
    let last = change(objects.pop().unwrap());
    [objects, vec![last]].concat()
}

/// The worst entry's severity, kind and first message. A snapshot gives the same severity, and so does `why`.
#[track_caller]
fn worst(cluster: &[&[Value]]) -> String {
    let objects = cluster.concat();
    let output = run_on(&objects, "audit -o json");
    let entry = output.json()["workloads"][0].clone();
    let saved = run_on(&objects, "snapshot").succeeded();
    assert!(!saved.stdout.contains("secret-image"));
    let again = run_on(&Vec::from_iter(items(&saved.json()["items"]).cloned()), "audit -o json");
    assert_eq!(again.json()["workloads"][0]["severity"], entry["severity"], "{entry}");
    if entry.is_null() {
        return "nothing".into();
    }
    let why = run_on(&objects, &format!("why {}/{} -n shop", text(&entry["kind"]), text(&entry["name"])));
    let is_stuck = entry["severity"] == "stuck-now";
    assert_eq!((why.code, output.code == Some(1) || !is_stuck), (Some(is_stuck.into()), true), "{why:?}");
    format!("{} {} {}", text(&entry["severity"]), text(&entry["kind"]), entry["findings"][0]["message"])
}

#[track_caller]
fn assert_has(said: &str, words: &[&str]) {
    assert!(words.iter().all(|word| said.contains(word)), "not all of {words:?} are in {said}");
}

#[test]
fn a_pod_that_fails_is_named_in_every_kind() {
    let ended = json!({"state": {"terminated": {"exitCode": 1, "startedAt": at(1), "finishedAt": at(1)}}});
    for objects in [
        running(&deployment("web", 2), "h1", &[0, 1]),
        running_set(&stateful_set("web", 2), &[0, 1]),
        running_set(&workload("DaemonSet", "web"), &[0, 1, 2]),
        vec![owned_by(pod("web-1", "web", 1), "db.test/v1", "Cluster", "web")],
    ] {
        let name = text(&objects.last().unwrap()["metadata"]["name"]).to_owned();
        for (minutes, container, words) in [
            (1, waiting("ImagePullBackOff"), "cannot pull the image of container main (ImagePullBackOff)"),
            (2, waiting("ErrImagePull"), "ErrImagePull"),
            (1, waiting("CreateContainerConfigError"), "cannot start container main"),
            (2, crashing(3, waiting("CrashLoopBackOff")), "CrashLoopBackOff, 3 restarts, OOMKilled, exit code 137"),
            (2, crashing(4, ended.clone()), "crashes in container main (4 restarts, exit code 1)"),
            (2, crashing(4, probing()), "crashes"),
            (11, probing(), "the readiness probe of container main does not pass"),
            (11, waiting("ContainerCreating"), "have not been created"),
        ] {
            let said = worst(&[&nodes_at(minutes), &with_last(objects.clone(), |pod| unready(pod, container))]);
            assert_has(&said, &["stuck-now", &name, words]);
        }
    }
}

#[test]
fn a_pod_that_may_only_be_slow_is_not_stuck() {
    let patient = json!({"startupProbe": {"periodSeconds": 30, "failureThreshold": 60}});
    let long_ago =
        json!({"restartCount": 9, "lastState": {"terminated": {"exitCode": 1, "startedAt": "2025-06-01T00:00:00Z"}}});
    let web = deployment("web", 1);
    for (minutes, workload, container) in [
        (9, web.clone(), probing()),
        (9, web.clone(), waiting("ContainerCreating")),
        (0, web.clone(), waiting("ErrImagePull")),
        (1, web.clone(), crashing(2, waiting("CrashLoopBackOff"))),
        (1, web.clone(), probing().with(long_ago)),
        (35, web.clone().container(patient), probing()),
        (35, web.spec(json!({"progressDeadlineSeconds": 3600})), probing()),
    ] {
        let objects = with_last(running(&workload, "h1", &[0]), |pod| unready(pod, container));
        assert_has(&worst(&[&nodes_at(minutes), &objects]), &["healthy"]);
    }
    let step = unready(pod("build", "build", 0).spec(json!({"restartPolicy": "Never"})), probing());
    assert_eq!(worst(&[&nodes_at(600), &[step]]), "nothing");
}

/// Three replicas that need three nodes. One old pod has gone, one new one runs, and one waits for the next node.
pub fn half_rolled(change: impl FnOnce(Value) -> Value) -> Vec<Value> {
    let (old, new) = (classic().unavailable(1), classic().unavailable(1).image("2"));
    let overdue = with_condition(new.clone(), "Progressing", "False", "ProgressDeadlineExceeded", "has timed out");
    let [_, set, first, second] = running(&new, "h2", &[2, 2]).try_into().unwrap();
    let pending = unschedulable(second, "0/3 nodes are available: 3 node(s) didn't match pod anti-affinity rules.");
    [&running(&old, "h1", &[0, 1])[1..], &[overdue, set, change(first), pending]].concat()
}

#[test]
fn the_pod_that_fails_is_blamed_and_not_the_rule_that_holds_the_next_one() {
    for container in [waiting("ImagePullBackOff"), probing()] {
        let cluster = [nodes_at(1), half_rolled(|pod| unready(pod, container))].concat();
        assert_has(&worst(&[&cluster]), &["stuck-now", "progress deadline", "web-h2-0"]);
        for command in ["audit", "why deploy/web -n shop", "why web-h2-1 -n shop"] {
            let output = run_on(&cluster, command);
            assert!(output.code == Some(1) && output.stdout.contains("web-h2-0"), "{output:?}");
            assert!(!output.stdout.to_lowercase().contains("affinity"), "{output:?}");
        }
    }
}

#[test]
fn an_old_pod_that_fails_is_what_the_update_is_for() {
    let old =
        with_pods_changed(running(&deployment("web", 1), "h1", &[0]), |pod| unready(pod, waiting("ImagePullBackOff")));
    let new = with_last(running(&deployment("web", 1).image("2"), "h2", &[1]), |pod| unready(pod, probing()));
    assert_has(&worst(&[&nodes_at(1), &old[1..], &new]), &["healthy"]);
}

#[test]
fn a_deleted_pod_that_stays_holds_up_only_an_owner_that_needs_its_name() {
    let kept = |pod: Value| terminating(pod).with(json!({"metadata": {"finalizers": ["example.test/report"]}}));
    let finished = |pod: Value| kept(pod).with(json!({"status": {"phase": "Succeeded"}}));
    let set = running_set(&stateful_set("web", 2), &[0, 1]);
    let replaced = running(&deployment("web", 1), "h1", &[0, 1]);
    let operators = |name: &str| vec![owned_by(pod(name, "web", 1), "db.test/v1", "Cluster", "web")];
    for (objects, severity) in [
        (set.clone(), "stuck-now StatefulSet"),
        (running_set(&workload("DaemonSet", "web"), &[0, 2, 1]), "stuck-now DaemonSet"),
        (operators("web-1"), "stuck-now Cluster"),
        (vec![pod("web", "web", 1)], "stuck-now Pod"),
        (replaced.clone(), "advice Deployment"),
        (operators("web-x7k2p"), "advice Cluster"),
    ] {
        for change in [&kept as &dyn Fn(Value) -> Value, &finished] {
            let objects = with_last(objects.clone(), change);
            assert_has(&worst(&[&nodes_at(10), &objects]), &[severity, "example.test/report"]);
            assert!(!worst(&[&nodes_at(3), &objects]).contains("stuck-now"));
        }
    }
    let proxy = [node(3).dead(), unready(owned_by(pod("proxy", "proxy", 3), "v1", "Node", "node-3"), probing())];
    assert_eq!(worst(&[&nodes_at(1), &proxy]), "nothing");
    assert_has(&worst(&[&nodes_at(11), &proxy]), &["stuck-now Pod"]);
    let with_a_dead_node = [node(0), node(1).dead(), node(2)];
    assert_has(&worst(&[&with_a_dead_node, &set]), &["stuck-now", "web-1 is on node node-1, which is not Ready"]);
    assert_has(&worst(&[&with_a_dead_node, &with_last(operators("web-1"), terminating)]), &["stuck-now Cluster"]);
    assert_has(&worst(&[&with_a_dead_node, &with_last(replaced, terminating)]), &["advice", "will not go"]);
}

#[test]
fn a_pending_pod_of_any_owner_is_stuck_unless_it_waits_its_turn() {
    let asking =
        |name: &str, cpu: &str| pod(name, name, 0).with(deployment(name, 1).cpu(cpu)["spec"]["template"].take());
    let pending = |cpu: &str| unschedulable(asking("web-0", cpu), "1 Insufficient cpu");
    let once = |pod: Value| pod.spec(json!({"restartPolicy": "Never"}));
    let one_node = &nodes_at(1)[..1];
    for (api_version, kind, told) in [
        ("core.strimzi.io/v1beta2", "StrimziPodSet", "StrimziPodSet"),
        ("apps.kruise.io/v1beta1", "StatefulSet", "StatefulSet.apps.kruise.io"),
        ("apps/v1", "ReplicaSet", "ReplicaSet"),
        ("x.test/v1", "Two words\nDeployment", "Pod"),
    ] {
        let pod = owned_by(pending("5"), api_version, kind, "web");
        assert_has(&worst(&[one_node, &[pod]]), &[&format!("stuck-now {told} "), "web-0", "Insufficient cpu"]);
    }
    assert_eq!(worst(&[one_node, &[terminating(asking("old", "3")), pending("2")]]), "nothing");
    assert_eq!(worst(&[one_node, &[once(asking("build", "3")), once(pending("2"))]]), "nothing");
    assert_has(&worst(&[one_node, &[asking("server", "3"), once(pending("2"))]]), &["stuck-now Pod"]);
    let made = json!({"metadata": {"creationTimestamp": at(0)}});
    let full = [asking("server", "3"), pending("2").with(made.clone())];
    let status = |minutes| run_on(&[&nodes_at(minutes)[..1], &full].concat(), "audit --elastic yes").code.unwrap();
    assert_eq!([status(5), status(45)], [0, 1]);
    let ignored = pod("web", "web", 0).spec(json!({"nodeName": null, "schedulerName": "mine"})).with(made);
    assert_has(&worst(&[&nodes_at(11), &[ignored]]), &["stuck-now", "by its scheduler, mine"]);
    assert_eq!(run_on(&[one_node, &[pending("5")]].concat(), "audit --waive stuck-reported=web-0").code, Some(0));
}

#[test]
fn an_aborted_rollout_a_cron_jobs_bad_image_and_a_failing_budget_are_told_of() {
    let rollout = argo_rollout(deployment("web", 2), json!({"canary": {}})).with(json!({"status": {"abort": true}}));
    let aborted = with_condition(rollout, "Progressing", "False", "RolloutAborted", "Metric errors failed");
    assert_has(&worst(&[&nodes_at(0), &[aborted]]), &["stuck-now Rollout", "was aborted", "Metric errors failed"]);

    let run = owned_by(job("report-2945"), "batch/v1", "CronJob", "report");
    let cron_job = object("batch/v1", "CronJob", "report").spec(json!({"jobTemplate": {"spec": run["spec"]}}));
    let failing = unready(
        owned_by(pod("report-2945-x", "report", 0), "batch/v1", "Job", "report-2945"),
        waiting("ImagePullBackOff"),
    );
    assert_has(&worst(&[&nodes_at(0), &[cron_job, run, failing]]), &["stuck-now CronJob", "report-2945-x"]);

    let budget = disruption_budget("web", json!({"maxUnavailable": 1}));
    let budget = [with_condition(
        budget,
        "DisruptionAllowed",
        "False",
        "SyncFailed",
        "does not implement the scale subresource",
    )];
    assert_has(
        &worst(&[&nodes_at(0), &running(&deployment("web", 2), "h1", &[0, 1]), &budget]),
        &["its controller failed"],
    );
    let over_daemons = [nodes_at(0), running_set(&workload("DaemonSet", "web"), &[0, 1, 2]), budget.into()].concat();
    assert_has(&run_on(&over_daemons, "audit -o json").json()["budgets"].to_string(), &["scale subresource"]);
}

#[test]
fn one_cause_that_stops_34_workloads_is_one_entry_in_the_text() {
    let refused = |name: &str| {
        let why = format!("pods \"{name}-h1-\" is forbidden: violates PodSecurity");
        vec![with_condition(deployment(name, 1), "ReplicaFailure", "True", "FailedCreate", &why)]
    };
    let on_a_dead_node = |name: &str| with_last(running_set(&stateful_set(name, 1), &[2]), terminating);
    let without_a_pool = |name: &str| vec![deployment(name, 1).pod(json!({"nodeSelector": {HOST: "node-2"}}))];
    let deadlocked = |name: &str| vec![deployment(name, 4).apart(HOST)];
    for (make, entries) in
        [(&refused as &dyn Fn(&str) -> Vec<Value>, 1), (&on_a_dead_node, 1), (&without_a_pool, 1), (&deadlocked, 34)]
    {
        let workloads = (0..34).flat_map(|index| make(&format!("app-{index:02}")));
        let cluster: Vec<_> = [node(0), node(1), node(2).dead()].into_iter().chain(workloads).collect();
        let printed = run_on(&cluster, "audit").stdout;
        let mut headings: Vec<_> = printed
            .lines()
            .filter_map(|line| line.split_once(": ").filter(|it| it.0.contains("shop/") && !it.0.starts_with("   ")))
            .map(|it| it.0)
            .collect();
        headings.dedup();
        assert!(headings.len() == entries && printed.contains("Stuck now (34)"), "{printed}");
        assert_eq!(printed.contains("The same cause hits 33 more"), entries == 1, "{printed}");
        assert_eq!(items(&run_on(&cluster, "audit -o json").json()["workloads"]).count(), 34);
    }
}

#[test]
fn a_snapshots_present_is_the_time_at_which_it_was_taken() {
    let objects =
        [nodes_at(0), with_last(running_set(&stateful_set("web", 1), &[0]), |pod| unready(pod, probing()))].concat();
    let taken = json!({"apiVersion": "elbowroom.dev/v1", "kind": "Taken", "metadata": {"name": at(30)}});
    assert_has(&worst(&[&objects]), &["healthy"]);
    assert_has(&worst(&[&objects, &[taken]]), &["stuck-now"]);
}

#[test]
fn under_on_delete_a_template_whose_pods_could_never_run_stalls_the_next_rollout() {
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    for set in [stateful_set("web", 3).apart(HOST), workload("DaemonSet", "web")] {
        let set = set.cpu("3").spec(on_delete.clone());
        let cluster = [&nodes(3, 0)[..], &running_set(&set, &[0, 1, 2])];
        report(&cluster, &set.clone().cpu("3500m")).is(HEALTHY);
        report(&cluster, &set.cpu("5")).is("completes stalls warn").says("once they are deleted").lacks("old pods run");
    }
}

#[test]
fn pods_for_one_system_are_kept_off_nodes_of_the_other() {
    let mixed = [node(0), node(1), node(2).labelled("kubernetes.io/os", "windows")];
    let (daemon, linux) = (workload("DaemonSet", "web"), json!({"os": {"name": "linux"}}));
    let stalled =
        report(&[&mixed], &daemon.clone().pod(linux.clone())).is("stalls - warn").finds("other-os", &["windows"]);
    let fixed = with_patch(&daemon.clone().pod(linux.clone()), &stalled.0["findings"][0]["fixPatches"][0]);
    report(&[&mixed], &fixed).is(HEALTHY);
    report(&[&mixed], &daemon).is("may-stall completes warn").finds("other-os", &["nothing shows"]);
    report(&[&mixed, &running_set(&daemon, &[0, 1, 2])], &daemon.clone().image("2")).is(HEALTHY);
    report(&[&[node(0), mixed[2].clone().tainted("os")]], &daemon.pod(linux.clone())).is(HEALTHY);
    report(&[&mixed], &deployment("web", 2)).is(HEALTHY);
    report(&[&mixed], &deployment("web", 2).pod(linux.clone())).is("may-stall completes warn");
    // The risk takes no repair away.
    assert_eq!(admit(&engine(&mixed, &[]), &classic().pod(linux), None).action, "patch");
}

#[test]
fn an_update_behind_a_failing_pod_may_stall_unless_it_is_likely_the_cure() {
    let (daemon, set) = (workload("DaemonSet", "web"), stateful_set("web", 3));
    let fail = |pod| unready(pod, waiting("ImagePullBackOff"));
    let update = |objects: &[Value], workload: &Value| report(&[&nodes_at(1), objects], &workload.clone().image("2"));
    let pods = running_set(&daemon, &[0, 1, 2]);
    update(&with_last(pods.clone(), fail), &daemon)
        .is("may-stall completes warn")
        .says("Pod web-2 already cannot pull");
    update(&with_last(pods.clone(), |pod| unready(pod, probing())), &daemon).is(HEALTHY);
    update(&with_pods_changed(pods, fail), &daemon).is(HEALTHY);
    let kept = with_last(running_set(&set, &[0, 1, 2]), terminating);
    update(&kept, &set).is(HEALTHY);
    report(&[&nodes_at(10), &kept], &set.clone().image("2"))
        .is("may-stall completes warn")
        .says("web-2 is still Terminating");
    update(&with_last(running_set(&set, &[0, 1, 2]), fail), &set).says("Old pod web-2 is not ready (ImagePullBackOff)");
}
