//! Cluster Autoscaler.

use serde_json::{Value, json};

use crate::reports::check;
use crate::support::items;
use crate::support::objects::*;
use crate::{admit, engine, run_on};

fn apart(replicas: u32) -> Value {
    deployment("web", replicas).apart(HOST)
}

fn status(status: &str) -> [Value; 1] {
    let placed = json!({"metadata": {"namespace": "kube-system"}, "data": {"status": status}});
    [object("v1", "ConfigMap", "cluster-autoscaler-status").with(placed)]
}

/// The status of one group with 3 of 10 nodes.
fn group_status(group: &str, [cluster, health, scale_up]: [&str; 3]) -> [Value; 1] {
    let yaml = format!(
        "clusterWide: {{health: {{status: {cluster}}}}}\nnodeGroups:\n- name: {group}\n  \
         health: {{status: {health}, cloudProviderTarget: 3, maxSize: 10}}\n  scaleUp: {{status: {scale_up}}}\n"
    );
    status(&yaml)
}

const WORKING: [&str; 3] = ["Healthy", "Healthy", "NoActivity"];
const IN_BACK_OFF: [&str; 3] = ["Healthy", "Healthy", "Backoff"];

fn edited_nodes(edit: impl Fn(Value) -> Value) -> Vec<Value> {
    nodes(3, 0).into_iter().map(edit).collect()
}

#[test]
fn a_group_finds_its_own_nodes_and_no_others() {
    let labelled = |key: &str, value: &str| edited_nodes(|node| node.labelled(key, value));
    let eksctl = labelled("alpha.eksctl.io/nodegroup-name", "ng-1");
    let kops = labelled("kops.k8s.io/instancegroup", "nodes");
    let owned = edited_nodes(|node| node.annotated("cluster.x-k8s.io/owner-name", "md-0-7f9c4"));
    let named: Vec<_> =
        (0..3).map(|n| node(n).with(json!({"metadata": {"name": format!("md-0-7f9c4-x2k8{n}")}}))).collect();
    let uuid = "0ac3f1b2-1111-2222-3333-444455556666";
    for (nodes, own, other) in [
        (&eksctl, "eksctl-prod-nodegroup-ng-1-NodeGroup-1A2B", "eksctl-prod-nodegroup-big-ng-1-NodeGroup-1A2B"),
        (&eksctl, &format!("eks-ng-1-{uuid}"), &*format!("eks-ng-1-spot-{uuid}")),
        (&kops, "nodes.prod.example.test", "nodes-gpu.prod.example.test"),
        (&owned, "MachineDeployment/fleet/md-0", "MachineDeployment/fleet/md"),
        (&owned, "MachineSet/fleet/md-0-7f9c4", "MachineSet/fleet/md-0-5b5b5"),
        (&named, "MachineDeployment/fleet/md-0", "MachineDeployment/fleet/md"),
    ] {
        check(nodes, &group_status(own, WORKING), &classic()).is("completes may-stall allow");
        check(nodes, &group_status(other, WORKING), &classic()).is("completes may-stall warn").says("cannot be found");
    }
    let saved = run_on(&owned, "snapshot").json();
    let saved: Vec<_> = items(&saved["items"]).cloned().collect();
    check(&saved, &group_status("MachineDeployment/fleet/md-0", WORKING), &classic()).is("completes may-stall allow");
}

#[test]
fn a_hindered_group_is_warned_of_and_leads_to_no_denial() {
    for (states, words) in [
        (IN_BACK_OFF, "node group node is in back-off"),
        (["Healthy", "Unhealthy", "NoActivity"], "node group node is unhealthy"),
        (["Unhealthy", "Healthy", "NoActivity"], "finds the cluster unhealthy"),
    ] {
        let status = group_status("node", states);
        check(&nodes(3, 0), &status, &classic()).is("completes may-stall warn").says(words);
        check(&nodes(3, 0), &status, &apart(5)).is("may-stall may-stall warn").says(words);
        check(&nodes(3, 0), &status, &apart(11)).is("stalls - warn");
        check(&nodes(3, 0), &status, &apart(2)).is("completes completes allow");
        let strict = engine(&[&nodes(3, 0)[..], &status].concat(), &["--mode", "deny"]);
        let admission = admit(&strict, &classic().unavailable(0), None);
        let words = words.replace("node group node", "a node group");
        assert!(admission.action == "warn" && admission.warnings[0].contains(&words), "{:?}", admission.warnings);
    }
    let unmatched = group_status("elsewhere", IN_BACK_OFF);
    check(&nodes(3, 0), &unmatched, &deployment("web", 5).cpu("3")).is("may-stall may-stall warn").says("elsewhere");
    let scaled = [&group_status("node", IN_BACK_OFF)[..], &[autoscaler("web", 6)]].concat();
    check(&nodes(3, 0), &scaled, &apart(1)).says("at 3 to 6 it may stall").says("back-off");
}

#[test]
fn a_pending_pod_is_stuck_while_its_group_is_in_back_off() {
    let mut objects = running(&deployment("web", 2), "h1", &[0, 1]);
    let why = "0/3 nodes are available: 3 Insufficient cpu.";
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": why});
    let pending = json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [refused]}});
    objects[2] = objects[2].take().with(pending);
    let severity = |states| {
        let cluster = [&nodes(3, 0)[..], &objects, &group_status("node", states)].concat();
        run_on(&cluster, "audit -o json").json()["workloads"][0]["severity"].take()
    };
    assert_eq!([severity(WORKING), severity(IN_BACK_OFF)], ["advice", "stuck-now"]);
}

#[test]
fn a_status_that_is_not_yaml_means_that_the_nodes_may_grow() {
    let is_full =
        "NodeGroups:\n  Name:        node\n  Health:      Healthy (ready=3 registered=3 (minSize=1, maxSize=3))\n";
    let text =
        status(&format!("Cluster-autoscaler status at 2026-01-02 03:04:05 +0000 UTC:\nCluster-wide:\n\n{is_full}"));
    let live = [&nodes(3, 0)[..], &text].concat();
    let stored: Vec<_> = items(&run_on(&live, "snapshot").json()["items"]).cloned().collect();
    let strict = classic().unavailable(0);
    check(&nodes(3, 0), &[], &strict).is("completes stalls deny");
    for cluster in [live, stored] {
        for workload in [&strict, &deployment("web", 3).cpu("3")] {
            check(&cluster, &[], workload).is("completes may-stall warn").says("lists no group in YAML");
        }
    }
}

#[test]
fn a_working_group_makes_up_for_a_hindered_one() {
    let group = |name: &str, scale_up: &str| {
        format!("- {{name: {name}, health: {{cloudProviderTarget: 3, maxSize: 9}}, scaleUp: {{status: {scale_up}}}}}\n")
    };
    let both = status(&format!("nodeGroups:\n{}{}", group("a-spot", "Backoff"), group("node", "NoActivity")));
    check(&nodes(3, 0), &both, &classic()).is("completes may-stall allow");
}
