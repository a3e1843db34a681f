//! Karpenter.

use serde_json::{Value, json};

use crate::reports::check;
use crate::support::objects::*;

const INSTANCE_CPU: &str = "karpenter.k8s.aws/instance-cpu";
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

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
