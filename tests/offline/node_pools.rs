//! Karpenter.

use serde_json::{Value, json};

use crate::reports::check;
use crate::support::items;
use crate::support::objects::*;
use crate::{admit, engine, run_on};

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

/// Nodes of the pool `general` with 4 cores, of which the system keeps 200m.
fn launched(count: usize, zones: usize) -> Vec<Value> {
    let reserved = json!({"status": {"allocatable": {"cpu": "3800m"}}});
    let of_the_pool = |node: Value| node.labelled("karpenter.sh/nodepool", "general").with(reserved.clone());
    nodes(count, zones).into_iter().map(of_the_pool).collect()
}

fn limited(pool: Value, limits: Value, used: Value) -> Value {
    pool.with(json!({"spec": {"limits": limits}, "status": {"resources": used}}))
}

#[test]
fn a_new_node_has_the_reserve_that_todays_nodes_show() {
    let up_to_8 = [pool(&[(INSTANCE_CPU, "In", &["4", "8"])])];
    let asking = |cpu| check(&launched(1, 1), &up_to_8, &deployment("web", 1).cpu(cpu));
    asking("7600m").is("may-stall may-stall allow");
    // A larger machine keeps between as much and twice as much.
    asking("7700m").is("may-stall may-stall warn").says("which machines NodePool general buys");
    asking("7900m").is("stalls - warn").says("at most 8 cpu, of which the system and DaemonSets leave 7800m");
}

#[test]
fn a_new_node_gets_the_daemon_sets_that_select_and_tolerate_it() {
    let pool = pool(&[(INSTANCE_CPU, "In", &["4"])]);
    let agent = workload("DaemonSet", "agent").cpu("1");
    let web = deployment("web", 1).cpu("3").pod(json!({"tolerations": [{"operator": "Exists"}]}));
    let on_an_empty_cluster =
        |pool: &Value, agent: Value| check(&[], &[pool.clone(), agent], &web.clone().cpu("3500m"));
    let selecting = |os: &str| agent.clone().pod(json!({"nodeSelector": {"kubernetes.io/os": os}}));
    on_an_empty_cluster(&pool, selecting("linux")).is("stalls - warn");
    on_an_empty_cluster(&pool, selecting("windows")).is("may-stall may-stall allow");
    let tainted =
        pool.clone().spec(json!({"template": {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}}));
    on_an_empty_cluster(&tainted, agent.clone()).is("may-stall may-stall allow");
    let exporter = [pool.clone(), agent.clone().host_port(9100)];
    check(&[], &exporter, &deployment("web", 1).host_port(9100)).is("stalls - warn");
    // Karpenter does not take a daemon to be on a node that it has yet to launch.
    let beside_it = web.pod(json!({"affinity": {"podAffinity": {REQUIRED: [term("agent", HOST)]}}}));
    check(&[], &[pool, agent.cpu("100m")], &beside_it).is("stalls - warn").says("must share it");
}

#[test]
fn a_whole_machine_must_lie_within_the_limits() {
    let with_cores_left = |cores: u32, sizes: &[&str]| {
        let sizes: &[_] = if sizes.is_empty() { &[] } else { &[(INSTANCE_CPU, "In", sizes)] };
        let pool = limited(pool(sizes), json!({"cpu": 12 + cores}), json!({"cpu": "12"}));
        check(&launched(3, 1), &[pool], &classic())
    };
    with_cores_left(4, &[]).is("completes may-stall allow");
    with_cores_left(3, &[]).is("completes may-stall warn").says("which machines");
    with_cores_left(3, &["2", "4"]).is("completes may-stall allow");
    with_cores_left(3, &["4", "8"]).is("completes stalls patch");
    let exceeded = limited(pool(&[]), json!({"cpu": 99, "nvidia.com/gpu": 1}), json!({"nvidia.com/gpu": "2"}));
    check(&launched(3, 1), &[exceeded], &classic()).is("completes stalls patch");
}

#[test]
fn a_drain_spends_the_limits_of_a_pool() {
    let web = running(&deployment("web", 3).cpu("3").unavailable(1), "h1", &[0, 1, 2]);
    let stranded = |cores: u32| {
        let pool = limited(pool(&[(INSTANCE_CPU, "In", &["4"])]), json!({"cpu": cores}), json!({"cpu": "12"}));
        let cluster = [&launched(3, 1)[..], &web, &[pool]].concat();
        let audited = run_on(&cluster, "audit --without-node node-0 --without-node node-1 -o json").json();
        items(&audited["drain"]["strandedPods"]).count()
    };
    assert_eq!([15, 16, 20].map(stranded), [2, 1, 0]);
}

#[test]
fn only_a_pool_with_a_node_to_spare_can_overshoot_its_count() {
    let with_limit = |nodes: u32| [limited(pool(&[]), json!({"nodes": nodes}), json!({"nodes": "3"}))];
    let five = deployment("web", 5).apart(HOST);
    check(&launched(3, 1), &with_limit(3), &five).is("stalls - deny");
    check(&launched(3, 1), &with_limit(4), &five).is("may-stall may-stall warn").says("overshoots limits.nodes");
    check(&launched(3, 1), &with_limit(5), &five).is("may-stall may-stall allow");
}

#[test]
fn no_node_is_launched_for_affinity_to_host_names() {
    for term in [
        json!({"matchExpressions": [{"key": HOST, "operator": "NotIn", "values": ["node-9"]}]}),
        json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["node-9"]}]}),
    ] {
        let mut shunning = classic();
        shunning["spec"]["template"]["spec"]["affinity"]["nodeAffinity"] =
            json!({REQUIRED: {"nodeSelectorTerms": [term]}});
        check(&launched(3, 1), &[pool(&[])], &shunning).is("completes stalls patch").says("names hosts");
    }
}

#[test]
fn the_zones_of_every_pool_count_in_a_spread() {
    let general = pool(&[(ZONE, "In", &["zone-a", "zone-b"])]);
    let taints = json!({"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}});
    let gpu = pool(&[(ZONE, "In", &["zone-a", "zone-c"])]).spec(taints).with(json!({"metadata": {"name": "gpu"}}));
    let spread = |more: Value| {
        deployment("web", 4).cpu("3").pod(json!({"topologySpreadConstraints": [hard_spread("web", ZONE).with(more)]}))
    };
    let both = [general.clone(), gpu];
    check(&launched(2, 2), &[general], &spread(json!({}))).is("may-stall may-stall allow");
    check(&launched(2, 2), &both, &spread(json!({}))).is("may-stall may-stall warn").says("a domain of NodePool gpu");
    check(&launched(2, 2), &both, &spread(json!({"nodeTaintsPolicy": "Honor"}))).is("may-stall may-stall allow");
    // The first pod of each zone still gets its node.
    let two_small = spread(json!({})).cpu("100m").spec(json!({"replicas": 2}));
    check(&[], &both, &two_small).is("may-stall may-stall allow");
}

#[test]
fn a_volume_shows_a_zone_that_has_no_node() {
    let volume = bound_claim("data", "ReadWriteOnce", Some(("topology.ebs.csi.aws.com/zone", "zone-c")));
    let web = deployment("web", 1).claim("data").spec(json!({"strategy": {"type": "Recreate"}}));
    let beside = |pool| check(&launched(2, 2), &[&volume[..], &[pool]].concat(), &web);
    beside(pool(&[])).is("may-stall may-stall allow");
    beside(pool(&[(ZONE, "In", &["zone-a", "zone-b"])])).is("stalls - warn");
}

#[test]
fn an_empty_cluster_gets_an_answer_if_it_can_grow() {
    let on = |objects: &[Value]| run_on(objects, "check -f tests/cases/named/host-2-on-3/workload.yaml");
    assert_eq!(on(&[pool(&[])]).code, Some(0));
    assert!(on(&[namespace("shop")]).stderr.contains("has no nodes, and no autoscaler"));
}

#[test]
fn the_notice_of_a_spread_says_where_it_can_cost_nodes() {
    let costs_nodes = |cluster: &[&[Value]], replicas| {
        let warnings = admit(&engine(&cluster.concat(), &[]), &deployment("web", replicas), None).warnings;
        warnings.iter().any(|warning| warning.contains("That can cost nodes"))
    };
    assert!(costs_nodes(&[&launched(3, 3), &[pool(&[])]], 3));
    assert!(costs_nodes(&[&launched(1, 1), &[pool(&[(ZONE, "In", &["zone-a", "zone-b"])])]], 3));
    assert!(!costs_nodes(&[&launched(3, 3), &[pool(&[])]], 1));
    assert!(!costs_nodes(&[&launched(3, 1), &[pool(&[(ZONE, "In", &["zone-a"])])]], 3));
    assert!(!costs_nodes(&[&nodes(3, 3)], 3));
}

#[test]
fn what_may_not_be_disrupted_holds_up_only_a_replacement_by_karpenter() {
    const KEY: &str = "karpenter.sh/do-not-disrupt";
    let web = running(&deployment("web", 2), "h1", &[0, 1]);
    let kept = with_pods_changed(web.clone(), |pod| pod.annotated(KEY, "true"));
    let verdict = |cluster: &[&[Value]], flag: &str| {
        // Through a snapshot, which must keep the annotations.
        let saved: Vec<_> = items(&run_on(&cluster.concat(), "snapshot").json()["items"]).cloned().collect();
        run_on(&saved, &format!("audit {flag} kubernetes.io/os=linux -o json")).json()["upgrade"]["verdict"].take()
    };
    let bounded = [pool(&[]).spec(json!({"template": {"spec": {"terminationGracePeriod": "1h"}}}))];
    let kept_nodes: Vec<_> = launched(2, 1).into_iter().map(|node| node.annotated(KEY, "true")).collect();
    assert_eq!(verdict(&[&launched(2, 1), &kept, &[pool(&[])]], "--replace-nodes"), "stalls");
    assert_eq!(verdict(&[&kept_nodes, &web, &bounded], "--replace-nodes"), "stalls");
    assert_eq!(verdict(&[&launched(2, 1), &kept, &bounded], "--replace-nodes"), "completes");
    assert_eq!(verdict(&[&launched(2, 1), &kept, &[pool(&[])]], "--reboot-nodes"), "completes");
    assert_eq!(verdict(&[&nodes(2, 1), &kept], "--replace-nodes"), "completes");
}
