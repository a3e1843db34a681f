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

const EKS_GROUP: &str = "eks.amazonaws.com/nodegroup";
const UUID: &str = "0ac3f1b2-1111-2222-3333-444455556666";

/// Each group has a name, a size and a maximum.
fn groups(written: &str, groups: &[(&str, u32, u32)]) -> [Value; 1] {
    let group = |&(name, size, most): &(&str, u32, u32)| {
        format!("- {{name: {name}, health: {{cloudProviderTarget: {size}, maxSize: {most}}}}}\n")
    };
    status(&format!("time: {written} +0000 UTC\nnodeGroups:\n{}", groups.iter().map(group).collect::<String>()))
}

const NOON: &str = "2026-01-01 12:00:00.123456789";

fn drain_without_node_0(cluster: &[&[Value]]) -> (i32, Value) {
    let output = run_on(&cluster.concat(), "audit --without-node node-0 -o json");
    (output.code.unwrap(), output.json()["drain"].take())
}

#[test]
fn a_copy_of_a_node_has_its_daemons() {
    let agent = workload("DaemonSet", "agent").cpu("1500m").host_port(9100);
    let cluster = [nodes(1, 0), running_set(&agent, &[0])].concat();
    let growing = groups(NOON, &[("node", 1, 3)]);
    // Beside the daemon each node has room for two of these, and not four.
    check(&cluster, &growing, &deployment("web", 5).cpu("1")).is("may-stall may-stall allow");
    check(&cluster, &growing, &deployment("web", 7).cpu("1")).is("stalls - warn").says("do not cure it");
    check(&cluster, &growing, &deployment("web", 1).cpu("3")).is("stalls - warn");
    check(&cluster, &growing, &deployment("web", 1).host_port(9100)).is("stalls - warn");
    let rule = |kind: &str| json!({"affinity": {kind: {REQUIRED: [term("agent", HOST)]}}});
    check(&cluster, &growing, &deployment("web", 1).pod(rule("podAntiAffinity"))).is("stalls - warn");
    check(&cluster, &growing, &deployment("web", 2).cpu("2").pod(rule("podAffinity"))).is("may-stall may-stall allow");
}

#[test]
fn a_drain_counts_the_daemons_of_new_nodes_and_the_groups_maximum() {
    let agent = running_set(&workload("DaemonSet", "agent").cpu("1"), &[0, 1]);
    let full = running(&deployment("db", 1).cpu("3"), "h1", &[1]);
    // These four share node-0 with its daemon only because they were there first.
    let web = running(&deployment("web", 4).cpu("1"), "h1", &[0; 4]);
    let stranded = |most| {
        let (_, drain) =
            drain_without_node_0(&[&nodes(2, 0), &agent, &full, &web, &groups(NOON, &[("node", 2, most)])]);
        items(&drain["strandedPods"]).count()
    };
    assert_eq!([2, 3, 4].map(stranded), [4, 1, 0]);
}

#[test]
fn a_group_at_zero_may_cure_what_any_node_could() {
    let spare = format!("eks-spare-{UUID}");
    let at_zero = groups(NOON, &[("node", 3, 3), (&spare, 0, 2)]);
    let cluster: Vec<_> = nodes(3, 3).into_iter().map(|node| node.labelled(EKS_GROUP, "general")).collect();
    let trainer = deployment("web", 1).container(json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}}));
    for workload in [classic(), deployment("web", 3).apart(ZONE), classic().unavailable(0)] {
        check(&cluster, &at_zero, &workload).is("completes may-stall warn").says(&spare);
    }
    check(&cluster, &at_zero, &trainer).is("may-stall may-stall warn").says(&spare);
    let in_group = |name: &str| classic().pod(json!({"nodeSelector": {EKS_GROUP: name}}));
    check(&cluster, &at_zero, &in_group("general")).is("completes stalls patch");
    check(&cluster, &at_zero, &in_group("spare").spec(json!({"replicas": 1}))).is("may-stall may-stall warn");
    check(&cluster, &at_zero, &apart(6)).is("stalls - warn");
    let limited = [&at_zero[..], &[quota(json!({"pods": "3"}))]].concat();
    check(&cluster, &limited, &deployment("web", 3)).is("completes stalls warn").lacks(&spare);
}

#[test]
fn a_group_at_zero_may_be_in_the_zone_of_a_volume() {
    let volume = bound_claim("data", "ReadWriteOnce", Some(("topology.ebs.csi.aws.com/zone", "zone-c")));
    let web = deployment("web", 1).claim("data").spec(json!({"strategy": {"type": "Recreate"}}));
    let beside = |status: &[Value]| check(&nodes(2, 2), &[&volume, status].concat(), &web);
    beside(&groups(NOON, &[("node", 2, 2)])).is("stalls - warn");
    beside(&groups(NOON, &[("node", 2, 2), ("third", 0, 1)])).is("may-stall may-stall warn").says("third");
}

#[test]
fn every_rehearsal_tells_of_a_node_that_cannot_be_counted_on() {
    let web = running(&deployment("web", 2).cpu("3").unavailable(1), "h1", &[0, 1]);
    for (status, words) in [
        (groups(NOON, &[("node", 2, 2), ("spare", 0, 1)]), "node group spare has none yet"),
        (group_status("node", IN_BACK_OFF), "back-off"),
    ] {
        let (exit, drain) = drain_without_node_0(&[&nodes(2, 0), &web, &status]);
        assert_eq!((exit, &drain["verdict"]), (0, &json!("may-stall")), "{drain}");
        assert_eq!([&drain["podsAtRisk"], &drain["outage"]["unjudgedPods"]], [&json!(["shop/web-h1-0"]); 2]);
        assert!(drain["findings"].to_string().contains(words), "{drain}");
        let cluster = [&nodes(2, 0)[..], &web, &status].concat();
        let upgrade = run_on(&cluster, "audit --reboot-nodes kubernetes.io/os=linux -o json").json()["upgrade"].take();
        assert!(upgrade["verdict"] == "may-stall" && upgrade["findings"].to_string().contains(words), "{upgrade}");
    }
}

#[test]
fn a_group_that_spans_zones_is_counted_on_only_by_pods_that_take_any() {
    let growing = groups(NOON, &[("node", 3, 9)]);
    let large = deployment("web", 4).cpu("3");
    check(&nodes(3, 3), &growing, &large).is("may-stall may-stall allow");
    let in_one = large.clone().pod(json!({"nodeSelector": {ZONE: "zone-a"}}));
    let spread = large.pod(json!({"topologySpreadConstraints": [hard_spread("web", ZONE)]}));
    for workload in [&in_one, &spread] {
        check(&nodes(3, 3), &growing, workload).is("may-stall may-stall warn").says("node group node spans zones");
        check(&nodes(3, 1), &growing, workload).is("may-stall may-stall allow");
    }
}

#[test]
fn a_status_that_is_no_longer_written_is_not_counted_on() {
    let beating_at = |time: &str| {
        let conditions = json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]);
        edited_nodes(|node| node.with(json!({"status": {"conditions": conditions}})))
    };
    for (most, while_written) in [(9, "completes may-stall allow"), (3, "completes stalls patch")] {
        let status = groups(NOON, &[("node", 3, most)]);
        check(&beating_at("2026-01-01T12:09:00Z"), &status, &classic()).is(while_written);
        check(&beating_at("2026-01-01T12:11:00Z"), &status, &classic())
            .is("completes may-stall warn")
            .says("has stopped writing the status of node group node");
    }
}

#[test]
fn no_node_comes_for_an_expendable_pod() {
    for (priority, outcome) in [(-10, "may-stall may-stall allow"), (-11, "stalls - warn")] {
        let others = [&groups(NOON, &[("node", 3, 9)])[..], &[priority_class("spare", priority)]].concat();
        check(&nodes(3, 0), &others, &apart(4).class("spare")).is(outcome);
    }
}

#[test]
fn a_pending_pod_is_not_stuck_while_a_group_grows_from_zero() {
    let web = deployment("web", 1).cpu("9");
    let objects = with_pods_changed(running(&web, "h1", &[0]), |pod| unschedulable(pod, "3 Insufficient cpu."));
    let severity = |scale_up: &str| {
        let health = "{nodeCounts: {registered: {total: 0}}, maxSize: 4}";
        let status =
            status(&format!("nodeGroups:\n- {{name: large, health: {health}, scaleUp: {{status: {scale_up}}}}}"));
        run_on(&[&nodes(3, 0)[..], &objects, &status].concat(), "audit -o json").json()["workloads"][0]["severity"]
            .take()
    };
    assert_eq!([severity("InProgress"), severity("NoActivity")], ["may-stall", "stuck-now"]);
}

#[test]
fn a_warning_keeps_its_obstacle_and_names_no_group() {
    let long = deployment(&"w".repeat(63), 3).apart(ZONE);
    let engine = engine(&[&nodes(3, 3)[..], &groups(NOON, &[("secret", 0, 1)])].concat(), &["--spread", "off"]);
    let [warning] = &admit(&engine, &long, None).warnings[..] else { panic!() };
    assert!(warning.ends_with("but a node group has none yet to tell by. [rollout-may-stall]"), "{warning}");
}
