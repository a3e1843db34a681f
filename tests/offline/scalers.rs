//! Autoscalers of pods and of nodes.

use serde_json::{Value, json};

use crate::reports::{Report, report};
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, engine, respond, run_on};

const PAUSED: &str = "autoscaling.keda.sh/paused";
const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
const INSTANCE_CPU: &str = "karpenter.k8s.aws/instance-cpu";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

fn check(nodes: &[Value], others: &[Value], workload: &Value) -> Report {
    report(&[nodes, others], workload)
}

impl Report {
    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.0["findings"].to_string().contains(words), "{words}: {}", self.0);
        self
    }

    fn codes(&self) -> Vec<&str> {
        items(&self.0["findings"]).map(|finding| text(&finding["code"])).collect()
    }
}

fn scaled_object(spec: Value) -> Value {
    object("keda.sh/v1alpha1", "ScaledObject", "queue").spec(json!({"scaleTargetRef": {"name": "web"}})).spec(spec)
}

fn hpa_named(name: &str) -> Value {
    autoscaler("web", 100).with(json!({"metadata": {"name": name}}))
}

fn apart(replicas: u32) -> Value {
    deployment("web", replicas).apart(HOST)
}

#[test]
fn a_scaled_object_is_judged_with_its_defaults_and_under_its_own_names() {
    check(&nodes(3, 0), &[scaled_object(json!({}))], &deployment("web", 1).cpu("500m"))
        .is("completes completes warn")
        .says("ScaledObject queue runs Deployment shop/web at 1 to 100 replicas (maxReplicaCount is not set)")
        .says("at 25 to 100 not all would run")
        .says("set maxReplicaCount: 24");
    check(&nodes(3, 0), &[scaled_object(json!({"maxReplicaCount": 2}))], &apart(1)).is("completes completes allow");
    check(&nodes(3, 0), &[scaled_object(json!({"maxReplicaCount": 2}))], &apart(5))
        .is("completes completes warn")
        .says("ScaledObject queue should scale it down to 2");
}

#[test]
fn a_target_is_told_by_its_kind_and_group() {
    let codes = |target: Value| {
        let scaled = scaled_object(json!({"scaleTargetRef": target}));
        check(&nodes(3, 0), &[scaled], &stateful_set("web", 1).apart(HOST)).codes().join(" ")
    };
    assert_eq!(codes(json!({"kind": "StatefulSet"})), "hpa-exceeds-room");
    assert_eq!(codes(json!({})), "");
    assert_eq!(codes(json!({"kind": "StatefulSet", "apiVersion": "apps.kruise.io/v1beta1"})), "");
}

#[test]
fn the_hpa_that_keda_makes_is_not_reported_again() {
    let renaming = json!({"advanced": {"horizontalPodAutoscalerConfig": {"name": "mine"}}});
    for (spec, hpa, findings) in [(json!({}), "keda-hpa-queue", 1), (renaming, "mine", 1), (json!({}), "mine", 2)] {
        let checked = check(&nodes(3, 0), &[scaled_object(spec), hpa_named(hpa)], &apart(1));
        assert_eq!(checked.codes(), vec!["hpa-exceeds-room"; findings], "{hpa}");
    }
    check(&nodes(3, 0), &[hpa_named("keda-hpa-queue")], &apart(1)).says("HorizontalPodAutoscaler keda-hpa-queue");
}

#[test]
fn a_paused_scaled_object_leaves_the_replicas_or_holds_them() {
    let paused = |key: &str, value: &str| {
        let scalers = [scaled_object(json!({})).annotated(key, value), hpa_named("keda-hpa-queue")];
        check(&nodes(3, 0), &scalers, &apart(1))
    };
    paused(PAUSED, "true").is("completes completes allow");
    paused(PAUSED, "false").is("completes completes warn");
    paused(PAUSED_REPLICAS, "0").is("completes completes allow");
    paused(PAUSED_REPLICAS, "2").is("completes completes allow");
    paused(PAUSED_REPLICAS, "5").is("stalls - warn").says("ScaledObject queue takes it to 5 replicas");
}

#[test]
fn keda_lifts_a_workload_from_zero_unless_it_may_idle() {
    let floor = scaled_object(json!({"minReplicaCount": 4, "maxReplicaCount": 4}));
    check(&nodes(3, 0), std::slice::from_ref(&floor), &apart(0)).is("stalls - warn");
    check(&nodes(3, 0), &[floor.spec(json!({"idleReplicaCount": 0}))], &apart(0)).is("completes completes warn");
}

#[test]
fn admission_warns_of_a_scaled_object_once() {
    let scaled = scaled_object(json!({}));
    let engine = engine(&[nodes(3, 0), running(&apart(2), "h1", &[0, 1]), vec![scaled.clone()]].concat(), &[]);
    let warnings = |new: &Value, old: Option<&Value>| {
        let response = respond(&engine, "/validate", new, old);
        assert_eq!(response["allowed"], true);
        items(&response["warnings"]).map(text).collect::<String>()
    };
    assert_eq!(
        warnings(&scaled, None),
        "elbowroom: ScaledObject queue runs Deployment shop/web at 1 to 100 replicas (maxReplicaCount is not set): at 3 \
         a rollout would hang; at 4 to 100 not all would run. Fix: set maxReplicaCount: 2. [hpa-exceeds-room]"
    );
    let paused = scaled.clone().annotated(PAUSED, "true");
    assert_eq!(warnings(&scaled, Some(&paused)), warnings(&scaled, None));
    assert_eq!(warnings(&paused, Some(&scaled)), "");
    assert_eq!(warnings(&scaled.clone().labelled("team", "a"), Some(&scaled)), "");
    assert_eq!(warnings(&hpa_named("keda-hpa-queue"), None), "");
    assert_eq!(warnings(&scaled_object(json!({"maxReplicaCount": "many"})), None), "");
}

#[test]
fn the_counts_that_stall_are_named() {
    let up_to = |nodes_: usize, most, workload: &Value| check(&nodes(nodes_, 0), &[autoscaler("web", most)], workload);
    up_to(3, 9, &apart(1)).says("at 3 a rollout would hang; at 4 to 9 not all would run").says("set maxReplicas: 2");
    up_to(3, 3, &apart(1)).says("1 to 3 replicas: at 3 a rollout would hang.");
    up_to(4, 4, &apart(1)).is("completes completes allow");
    up_to(8, 20, &apart(1).unavailable("10%")).says("at 8 a rollout would hang; at 9 to 20 not all would run");
    up_to(3, i32::MAX as u32, &apart(1)).says("at 4 to 2147483647 not all would run");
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

fn pool(requirements: &[(&str, &str, &[&str])]) -> Value {
    let requirements: Vec<_> =
        requirements.iter().map(|(key, by, values)| json!({"key": key, "operator": by, "values": values})).collect();
    object("karpenter.sh/v1", "NodePool", "general").spec(json!({"template": {"spec": {"requirements": requirements}}}))
}

#[test]
fn a_pool_launches_no_node_larger_than_it_allows() {
    let cases = [
        (INSTANCE_CPU, "In", &["4", "16"][..], "cpu", "15", "16"),
        (INSTANCE_CPU, "Lt", &["9"], "cpu", "7", "8"),
        ("eks.amazonaws.com/instance-cpu", "Lte", &["8"], "cpu", "7", "9"),
        ("karpenter.azure.com/sku-cpu", "Lt", &["17"], "cpu", "15", "20"),
        ("karpenter.k8s.aws/instance-memory", "Lt", &["32769"], "memory", "28Gi", "40Gi"),
        ("karpenter.azure.com/sku-memory", "In", &["32768"], "memory", "28Gi", "40Gi"),
        ("karpenter.k8s.aws/instance-gpu-count", "In", &["1"], "nvidia.com/gpu", "1", "2"),
        ("karpenter.k8s.aws/instance-size", "In", &["large", "2xlarge"], "cpu", "7", "9"),
        (INSTANCE_TYPE, "In", &["m5.large", "c6i.4xlarge"], "cpu", "15", "17"),
        (INSTANCE_TYPE, "In", &["m5.2xlarge"], "memory", "28Gi", "40Gi"),
        (INSTANCE_TYPE, "In", &["Standard_D4s_v5"], "cpu", "4", "5"),
    ];
    let nodes = [node(0).labelled(INSTANCE_TYPE, "Standard_D4s_v5").tainted("system")];
    for (key, operator, values, resource, enough, too_much) in cases {
        let asking = |amount: &str| {
            let resources = json!({"resources": {"requests": {resource: amount}, "limits": {resource: amount}}});
            check(&nodes, &[pool(&[(key, operator, values)])], &deployment("web", 2).container(resources))
        };
        asking(enough).is("may-stall may-stall allow");
        asking(too_much).is("stalls - warn").says("NodePool general makes nodes of at most");
    }
    let large = deployment("web", 1).cpu("40");
    check(&nodes, &[pool(&[(INSTANCE_TYPE, "In", &["m5.large", "m5.metal"])])], &large).is("may-stall may-stall allow");
    check(&nodes, &[pool(&[])], &large.pod(json!({"nodeSelector": {INSTANCE_CPU: "8"}}))).is("stalls - warn");
}

#[test]
fn a_pool_of_general_machines_has_no_gpu() {
    let trainer = deployment("web", 1).container(json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}}));
    for (key, without, with) in [
        ("karpenter.k8s.aws/instance-category", "c", "g"),
        ("karpenter.k8s.aws/instance-family", "m6i", "p4d"),
        ("karpenter.azure.com/sku-family", "D", "N"),
        (INSTANCE_TYPE, "r5.large", "g5.xlarge"),
    ] {
        let offering = |values: &[&str]| check(&nodes(3, 0), &[pool(&[(key, "In", values)])], &trainer);
        offering(&[without]).is("stalls - warn").says("NodePool general makes no node with nvidia.com/gpu");
        offering(&[without, with]).is("may-stall may-stall allow");
    }
}

#[test]
fn a_size_is_no_ground_for_a_denial() {
    let strict = classic().cpu("3").unavailable(0);
    check(&nodes(3, 0), &[pool(&[(INSTANCE_CPU, "In", &["2"])])], &strict).is("completes stalls warn");
    let limited = pool(&[(INSTANCE_CPU, "Gt", &["15"])]).spec(json!({"limits": {"cpu": "8"}}));
    check(&nodes(3, 0), &[limited], &strict).is("completes stalls warn").says("no room for its smallest node");
}

#[test]
fn only_a_ready_pool_is_counted_on() {
    let with = |kind: &str, state: &str| {
        [pool(&[]).with(json!({"status": {"conditions": [{"type": kind, "status": state}]}}))]
    };
    let strict = classic().unavailable(0);
    check(&nodes(3, 0), &with("Ready", "True"), &strict).is("completes may-stall allow");
    for unready in [with("Ready", "False"), with("Ready", "Unknown"), with("ValidationSucceeded", "True")] {
        for (workload, outcome) in
            [(&strict, "completes may-stall warn"), (&deployment("web", 1).cpu("9"), "may-stall may-stall warn")]
        {
            check(&nodes(3, 0), &unready, workload).is(outcome).says("NodePool general is not ready");
        }
    }
}

#[test]
fn zones_without_a_node_make_a_stall_uncertain() {
    let by_zone = deployment("web", 3).apart(ZONE);
    let three_domains = hard_spread("web", ZONE).with(json!({"minDomains": 3}));
    let spread = deployment("web", 3).pod(json!({"topologySpreadConstraints": [three_domains]}));
    for workload in [&by_zone, &spread] {
        for open in [pool(&[]), pool(&[(ZONE, "NotIn", &["zone-x"])])] {
            check(&nodes(3, 1), &[open], workload).is("may-stall may-stall warn").says("can reach more zones");
        }
        check(&nodes(3, 1), &[pool(&[(ZONE, "In", &["zone-a"])])], workload).is("stalls - warn");
    }
    let pinned = by_zone.pod(json!({"nodeSelector": {ZONE: "zone-a"}}));
    check(&nodes(3, 1), &[pool(&[])], &pinned).is("stalls - warn");
}
