//! A pod on a node that has stopped reporting never turns ready, and never goes.

use serde_json::Value;

use crate::support::objects::*;
use crate::{admit, engine};

/// The last replica is on the last node, which is dead.
fn cluster(web: &Value, mut nodes: Vec<Value>, others_on: &[usize]) -> Vec<Value> {
    let last = nodes.len() - 1;
    nodes[last] = nodes[last].take().dead();
    let mut objects = running(web, "h1", &[others_on, &[last]].concat());
    let stranded = with_condition(objects.pop().unwrap(), "Ready", "False", "", "");
    [nodes, objects, vec![stranded]].concat()
}

#[test]
fn the_warning_is_about_this_rollout() {
    let web = deployment("web", 2).apart(HOST);
    let engine = engine(&cluster(&web, nodes(3, 0), &[0]), &[]);
    let warnings = admit(&engine, &web.clone().image("2"), Some(&web)).warnings;
    assert!(warnings[0].starts_with("elbowroom: The rollout of Deployment shop/web would hang"), "{warnings:?}");
    assert_eq!(engine.check(&web, Some(&web)).unwrap()["nextRollout"], "stalls");
}

#[test]
fn it_keeps_new_pods_out_of_its_zone() {
    let web = deployment("web", 2).apart(ZONE).unavailable(1);
    let updated = |nodes| engine(&cluster(&web, nodes, &[0]), &[]).check(&web.clone().image("2"), Some(&web)).unwrap();
    let in_two_zones = updated(nodes(4, 2));
    assert_eq!([&in_two_zones["apply"], &in_two_zones["findings"][0]["code"]], ["stalls", "dead-nodes"]);
    assert_eq!(in_two_zones["action"], "warn");
    assert_eq!(updated(nodes(6, 3))["apply"], "completes");
}
