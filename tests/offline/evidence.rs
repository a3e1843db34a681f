//! `audit` and `check` give no all-clear against the evidence, and no way out that would not last.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{items, text};
use crate::{run, run_on};

fn audited(objects: &[Value]) -> Value {
    let report = run_on(objects, "audit -o json").json()["workloads"][0].take();
    let saved = run_on(objects, "snapshot").json();
    let saved: Vec<_> = items(&saved["items"]).cloned().collect();
    assert_eq!(run_on(&saved, "audit -o json").json()["workloads"][0], report, "from a snapshot");
    report
}

#[test]
fn what_kubernetes_reports_as_stuck_is_stuck_and_is_quoted() {
    let web = deployment("web", 2);
    let refused = with_condition(web.clone(), "ReplicaFailure", "True", "FailedCreate", "failed calling webhook");
    let overdue = with_condition(web.clone(), "Progressing", "False", "ProgressDeadlineExceeded", "has timed out");
    let observed =
        json!({"metadata": {"generation": 1}, "status": {"observedGeneration": 1, "desiredNumberScheduled": 3}});
    let event = |kind: &str| {
        let details = json!({"reason": "FailedCreate", "involvedObject": {"kind": kind, "name": "web"}, "message": "violates PodSecurity"});
        object("v1", "Event", "web.1").with(details)
    };
    let mut pending = running(&web, "h1", &[0, 1]);
    pending[2] = unschedulable(pending[2].take(), "1 node(s) exceed max volume count");
    for (objects, quoted) in [
        (vec![refused], "failed calling webhook"),
        (running(&overdue, "h1", &[0, 1]), "has timed out"),
        (pending, "exceed max volume count"),
        (vec![stateful_set("web", 2).with(observed.clone()), event("StatefulSet")], "violates PodSecurity"),
        (vec![workload("DaemonSet", "web").with(observed.clone()), event("DaemonSet")], "violates PodSecurity"),
        (vec![stateful_set("web", 2).with(observed), event("Job")], "has created 0 of its 2 pods"),
    ] {
        let report = audited(&[nodes(3, 0), objects].concat());
        let finding = &report["findings"][0];
        assert_eq!(
            [&report["severity"], &report["apply"], &finding["code"]],
            ["stuck-now", "stalls", "stuck-reported"]
        );
        assert!(text(&finding["message"]).contains(quoted), "{report}");
    }
}

#[test]
fn a_pod_that_waits_for_a_new_node_is_not_stuck_but_one_that_waits_for_a_claim_is() {
    let report = |message: &str| {
        let mut objects = running(&deployment("web", 2), "h1", &[0, 1]);
        objects[2] = unschedulable(objects[2].take(), message);
        audited(&[nodes(3, 0), objects, vec![object("karpenter.sh/v1", "NodePool", "general")]].concat())
    };
    let awaiting = report("0/3 nodes are available: 3 Insufficient cpu.");
    assert!(awaiting["severity"] == "advice" && awaiting["findings"][0]["code"] == "needs-new-nodes", "{awaiting}");
    assert_eq!(
        report("0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.")["severity"],
        "stuck-now"
    );
}

const REPELLED: &str = "0/3 nodes are available: 3 node(s) didn't match pod anti-affinity rules.";

/// One old pod has been told to stop, and two new ones wait.
fn mid_rollout(web: &Value) -> Vec<Value> {
    let mut old = running(web, "h1", &[0, 1, 2]);
    (old[1]["spec"]["replicas"], old[4]) = (2.into(), terminating(old[4].take()));
    let new = with_pods_changed(running(&web.clone().image("2"), "h2", &[0, 0]), |pod| unschedulable(pod, REPELLED));
    [&old[1..], &new].concat()
}

#[test]
fn a_pod_that_waits_for_an_old_one_to_stop_is_stuck_only_if_that_never_happens() {
    let web = classic().unavailable(1);
    let overdue = with_condition(web.clone(), "Progressing", "False", "ProgressDeadlineExceeded", "has timed out");
    let is_stuck =
        |nodes: Vec<Value>, web: &Value| audited(&[nodes, mid_rollout(web)].concat())["severity"] == "stuck-now";
    assert!(!is_stuck(nodes(3, 0), &web));
    assert!(is_stuck(nodes(3, 0), &overdue));
    assert!(is_stuck(vec![node(0), node(1), node(2).dead()], &web));
}

#[test]
fn a_pod_waits_its_turn_for_a_neighbour_that_stops_only_if_nothing_else_can_be_in_its_way() {
    let is_stuck = |stopping_on: &[usize]| {
        let web = with_pods_changed(running(&deployment("web", 1).cpu("3"), "h1", &[0]), |pod| {
            unschedulable(pod, "0/2 nodes are available: 2 Insufficient cpu.")
        });
        let stopping =
            stopping_on.iter().map(|&node| terminating(pod(&format!("other-{node}"), "other", node).cpu("3")));
        audited(&[nodes(2, 0), web, stopping.collect()].concat())["severity"] == "stuck-now"
    };
    assert_eq!([is_stuck(&[0, 1]), is_stuck(&[0]), is_stuck(&[])], [false, true, true]);
}

#[test]
fn a_quota_that_an_old_pod_is_about_to_free_is_no_stall() {
    let is_stuck = |complaint: &str| {
        let web =
            with_condition(deployment("web", 3).unavailable(1), "ReplicaFailure", "True", "FailedCreate", complaint);
        let mut objects = mid_rollout(&web);
        objects.truncate(objects.len() - 2);
        let quota = quota(json!({"pods": "3"})).with(json!({"status": {"used": {"pods": "3"}}}));
        audited(&[nodes(3, 0), objects, vec![quota]].concat())["severity"] == "stuck-now"
    };
    assert_eq!([is_stuck("is forbidden: exceeded quota: budget"), is_stuck("violates PodSecurity")], [false, true]);
}

#[test]
fn a_patch_is_printed_only_where_it_survives_the_managers_next_run() {
    let applied_by = |manager: &str, fields: Value| json!({"metadata": {"managedFields": [{"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": fields}}]}});
    let strategy = json!({"f:strategy": {"f:rollingUpdate": {"f:maxUnavailable": {}}}});
    let helm = classic().annotated("meta.helm.sh/release-name", "shop");
    let argo = classic().annotated("argocd.argoproj.io/tracking-id", "store:apps/Deployment:shop/web");
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    for (stored, advice) in [
        (helm.clone().with(applied_by("helm", json!({"f:replicas": {}}))), None),
        (argo.clone().annotated(last_applied, &classic().to_string()), None),
        (helm.clone().with(applied_by("helm", strategy.clone())), Some("Helm release shop manages it")),
        (helm, Some("in the chart's values")),
        (argo.annotated(last_applied, &classic().unavailable(0).to_string()), Some("Argo CD application store")),
        (classic().labelled("kustomize.toolkit.fluxcd.io/name", "apps"), Some("Flux Kustomization apps")),
        (classic().with(applied_by("terraform", strategy)), Some("A server-side apply by terraform")),
    ] {
        let report = audited(&[nodes(3, 0), running(&stored, "h1", &[0, 1, 2])].concat());
        assert_eq!(report["kubectlPatch"].is_string(), advice.is_none(), "{report}");
        assert!(text(&report["findings"][0]["message"]).contains(advice.unwrap_or_default()), "{report}");
    }
}

#[test]
fn a_budget_blocks_what_the_api_server_would_not_evict() {
    let web = running(&deployment("web", 3), "h1", &[0, 1, 2]);
    let unready = |index: usize| with_condition(web[2 + index].clone(), "Ready", "False", "", "");
    let starting = unready(0).with(json!({"status": {"phase": "Pending"}}));
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "sweep", "controller": true}]);
    let of_a_job = pod("sweep-x", "web", 1).with(json!({"metadata": {"ownerReferences": owner}}));
    let one = json!({"maxUnavailable": 1});
    for (changed, spec, blocks) in [
        (vec![unready(0)], one.clone(), false),
        (vec![unready(0), unready(1)], one.clone(), true),
        (
            vec![unready(0), unready(1)],
            json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}),
            false,
        ),
        (vec![starting, unready(1)], one.clone(), false),
        (vec![unready(0), unready(1), unready(2)], json!({"minAvailable": 0}), true),
        (vec![of_a_job.clone()], one, true),
        (vec![of_a_job], json!({"minAvailable": 1}), false),
    ] {
        let objects = [nodes(3, 0), web.clone(), changed, vec![disruption_budget("web", spec.clone())]].concat();
        let output = run_on(&objects, "audit --without-node node-0 -o json");
        assert_eq!(
            items(&output.json()["drain"]["blockingBudgets"]).count(),
            usize::from(blocks),
            "{spec}: {output:?}"
        );
    }
}

#[test]
fn a_drain_is_not_safe_for_pods_that_cannot_be_judged_or_made_again() {
    let drain = |workload: Value| {
        let output =
            run_on(&[nodes(3, 0), running(&workload, "h1", &[0, 1])].concat(), "audit --without-node node-0 -o json");
        assert_eq!(output.code, Some(1));
        output.json()["drain"].take()
    };
    let elsewhere = drain(deployment("web", 2).pod(json!({"schedulerName": "volcano"})));
    assert_eq!(elsewhere["unjudgedWorkloads"][0]["name"], "web");
    let refused = drain(with_condition(deployment("web", 2), "ReplicaFailure", "True", "FailedCreate", "no"));
    assert_eq!(refused["strandedPods"], json!(["shop/web-h1-0"]));
}

#[test]
fn a_list_that_was_cut_short_is_refused() {
    let dump = format!("apiVersion: v1\nitems:\n- {}\n- {}\n", node(0), classic());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("dump.yaml"), dump).unwrap();
    for arguments in ["audit --snapshot FOLDER/dump.yaml", "check --nodes 3 -f FOLDER"] {
        let output = run(&arguments.replace("FOLDER", folder.path().to_str().unwrap()), b"");
        assert!(output.code == Some(2) && output.stderr.contains("cut short"), "{output:?}");
    }
}

#[test]
fn check_judges_the_replicas_that_an_autoscaler_leaves() {
    let checked = |replicas: u32, least: u32, most: u32| {
        let input = list(&[
            deployment("web", replicas).apart(HOST),
            autoscaler("web", most).spec(json!({"minReplicas": least})),
        ]);
        run("check -f - --nodes 3 -o json", input.to_string().as_bytes()).json()["workloads"][0].take()
    };
    let raised = checked(1, 3, 3);
    assert_eq!(raised["nextRollout"], "stalls");
    assert!(!raised["findings"][0]["fixes"].to_string().contains("replicas"), "{raised}");
    assert_eq!([&checked(5, 1, 2)["nextRollout"], &checked(0, 3, 3)["nextRollout"]], ["completes"; 2]);
}
