//! Rules that depend on the version of Kubernetes.

use serde_json::{Value, json};

use crate::engine;
use crate::reports::{HEALTHY, exit_status, report, report_also_saved};
use crate::support::objects::*;

fn at(minor: u32, nodes: Vec<Value>) -> Vec<Value> {
    let version = json!({"status": {"nodeInfo": {"kubeletVersion": format!("v1.{minor}.2-eks-1234")}}});
    nodes.into_iter().map(|node| node.with(version.clone())).collect()
}

#[test]
fn balanced_allocation_scores_the_change_in_balance_from_1_36() {
    // The pod takes half of the cpu. The second node has half of its memory taken.
    let hog = pod("cache", "cache", 1).container(json!({"resources": {"requests": {"memory": "8Gi"}}}));
    for (minor, expected) in [(35, [75, 100]), (36, [62, 87])] {
        let cluster = [at(minor, nodes(2, 0)), vec![hog.clone()]].concat();
        let landing =
            engine(&cluster, &[]).check_landing(&deployment("web", 1).cpu("2"), None).unwrap()["landing"].take();
        assert_eq!(
            ["node-0", "node-1"].map(|node| &landing["scores"][node]["NodeResourcesBalancedAllocation"]),
            expected
        );
    }
}

#[test]
fn a_pod_goes_only_where_the_feature_that_it_needs_is_declared() {
    let rule = json!({"restartPolicy": "Always", "restartPolicyRules": [{"action": "RestartAllContainers"}]});
    let web = |replicas| deployment("web", replicas).apart(HOST).unavailable(1).container(rule.clone());
    let declaring = node(0).with(json!({"status": {"declaredFeatures": ["RestartAllContainersOnContainerExits"]}}));
    let cluster = at(36, vec![declaring, node(1)]);
    report_also_saved(&[&cluster], &web(1)).is(HEALTHY);
    report_also_saved(&[&cluster], &web(2)).is("stalls - deny").says("the declared feature");
    report(&[&at(34, nodes(2, 0))], &web(2)).is("unknown unknown allow");
}

#[test]
fn a_driver_may_keep_its_pods_off_nodes_that_lack_it() {
    let database = with_claims(stateful_set("db", 2).apart(HOST), Some("zonal"));
    for (is_required, expected) in [(false, HEALTHY), (true, "stalls - warn")] {
        let driver =
            tracking_driver().spec(json!({"storageCapacity": false, "preventPodSchedulingIfMissing": is_required}));
        let storage = [driver, storage_class("zonal", DRIVER), storage_node(0, None)];
        report_also_saved(&[&at(37, nodes(2, 1)), &storage], &database).is(expected);
    }
}

#[test]
fn a_pod_that_is_being_resized_as_a_whole_is_charged_the_larger_unless_that_is_infeasible() {
    let cpu = |amount: &str| json!({"requests": {"cpu": amount}});
    let resized = |asked, held| {
        let status = json!({"resources": cpu(held), "allocatedResources": {"cpu": held}});
        pod("cache", "cache", 0).spec(json!({"resources": cpu(asked)})).with(json!({"status": status}))
    };
    let infeasible = |pod| with_condition(pod, "PodResizePending", "True", "Infeasible", "");
    let web = deployment("web", 1).cpu("2").unavailable(1);
    for (neighbour, expected) in [
        (resized("1", "1"), HEALTHY),
        (resized("3", "1"), "stalls - warn"),
        (resized("1", "3"), "stalls - warn"),
        (infeasible(resized("8", "1")), HEALTHY),
    ] {
        report_also_saved(&[&at(36, nodes(1, 0)), &[neighbour]], &web).is(expected);
    }
}

#[test]
fn a_stateful_set_replaces_several_pods_at_a_time_where_that_is_seen_to_be_on() {
    let rolling = |fields: Value| json!({"updateStrategy": {"rollingUpdate": fields}});
    // Under `Parallel` the pods come back together, and need no ready one before them.
    let set = stateful_set("db", 3).spec(json!({"podManagementPolicy": "Parallel"}));
    let (two_at_a_time, partitioned) = (json!({"maxUnavailable": 2}), json!({"partition": 1}));
    report(&[&at(37, nodes(3, 0))], &set.clone().spec(rolling(two_at_a_time))).is(HEALTHY);

    let unready = |stored: &Value| {
        let mut objects = running_set(stored, &[0, 1, 2]);
        objects[1] = with_condition(objects[1].take(), "Ready", "False", "ContainersNotReady", "");
        objects
    };
    let (plain, filled_in) = (set.spec(rolling(partitioned)), rolling(json!({"maxUnavailable": 1})));
    for (minor, stored, expected) in [
        (34, plain.clone(), "completes"),
        (37, plain.clone(), "may-stall"),
        (34, plain.clone().spec(filled_in), "may-stall"),
    ] {
        let told = report_also_saved(&[&at(minor, nodes(3, 0)), &unready(&stored)], &plain.clone().image("2"));
        assert_eq!(told.0["apply"], expected, "{minor}: {}", told.0);
    }
}

#[test]
fn before_1_37_an_outdated_pod_that_is_down_uses_up_max_unavailable() {
    let strategy = |fields| json!({"podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": fields}});
    for (minor, stored_fields, [if_pending, if_unready]) in [
        (35, json!({"partition": 0}), ["completes"; 2]),
        (35, json!({"maxUnavailable": 1}), ["stalls", "may-stall"]),
        (35, json!({"maxUnavailable": 2}), ["completes"; 2]),
        (37, json!({"maxUnavailable": 1}), ["completes"; 2]),
    ] {
        let stored = stateful_set("db", 2).cpu("3").spec(strategy(stored_fields));
        let mut objects = running_set(&stored, &[0, 0]);
        let second = objects.remove(2);
        for (pod, expected) in [
            (unschedulable(second.clone(), "Insufficient cpu"), if_pending),
            (with_condition(second.cpu("1"), "Ready", "False", "ContainersNotReady", ""), if_unready),
        ] {
            let told = report(&[&at(minor, nodes(1, 0)), &objects, &[pod]], &stored.clone().cpu("500m"));
            assert_eq!(told.0["apply"], expected, "{minor}: {}", told.0);
        }
    }
    let single = stateful_set("db", 1).cpu("5").spec(strategy(json!({"maxUnavailable": 2})));
    let stuck = with_pods_changed(running_set(&single, &[0]), |pod| unschedulable(pod, "Insufficient cpu"));
    report(&[&at(35, nodes(1, 0)), &stuck], &single.cpu("1")).is(HEALTHY);
}

#[test]
fn a_value_in_node_affinity_must_be_a_label_value_from_1_33() {
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["a, b"]}]});
    let web =
        deployment("web", 1).pod(json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}));
    for (minor, expected) in [(32, 1), (33, 2)] {
        assert_eq!(exit_status(&[&at(minor, nodes(2, 0))], std::slice::from_ref(&web), ""), expected);
    }
}
