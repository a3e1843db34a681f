//! `audit` against a live cluster.

use serde_json::{Value, json};

use crate::support::control_plane::{ControlPlane, Output};
use crate::support::objects::*;
use crate::support::server::program;
use crate::support::{items, text, wait_until};

pub fn elbowroom(plane: &ControlPlane, arguments: &str, input: &Value) -> Output {
    Output::of(plane.command(&program()).args(arguments.split(' ')), input.to_string().as_bytes())
}

#[test]
fn the_patch_that_audit_prints_frees_a_stuck_rollout() {
    let plane = ControlPlane::from_pool(&nodes(3, 0));
    plane.roll_out(&classic());
    plane.apply(&classic().image("2")).succeeded();
    assert!(!plane.settles(&classic()));

    let audit = plane.shell(&format!("kubectl elbowroom audit --kubeconfig {}", plane.kubeconfig().display()));
    assert!(audit.code == Some(1) && audit.stdout.starts_with("Stuck now (1)"), "{audit:?}");
    // It goes to the cluster that was read, whichever is the default.
    let patch = audit.stdout.lines().find_map(|line| line.trim().strip_prefix("$ ")).unwrap();
    plane.shell(&format!("export KUBECONFIG=/dev/null; {patch}")).succeeded();
    assert!(plane.settles(&classic()));
    plane.shell("kubectl elbowroom audit").succeeded();
}

#[test]
fn a_drain_blocks_where_audit_says_that_it_will() {
    let plane = ControlPlane::from_pool(&nodes(3, 0));
    let budget = disruption_budget("web", json!({"maxUnavailable": 1}));
    plane.roll_out(&classic().unavailable(1));
    plane.put(&budget);
    wait_until("the budget is counted", || plane.get(&budget)["status"]["disruptionsAllowed"] == 1);
    let prediction =
        |flags: &str| elbowroom(&plane, &format!("audit -o json {flags}"), &Value::Null).json()["drain"].take();
    let (one, two) = (prediction("--without-node node-0"), prediction("--without-node node-0 --without-node node-1"));
    assert_eq!((items(&one["strandedPods"]).count(), &one["blockingBudgets"]), (1, &json!([])));
    assert_eq!((items(&two["strandedPods"]).count(), text(&two["blockingBudgets"][0]["name"])), (2, "web"));

    let drain = |node: &str| plane.kubectl(&format!("drain {node} --timeout=8s"));
    drain("node-0").succeeded();
    let blocked = drain("node-1");
    assert!(blocked.code == Some(1) && blocked.stderr.contains("disruption budget"), "{blocked:?}");
}

#[test]
fn the_drains_that_size_prints_go_to_the_cluster_that_it_read() {
    let plane = ControlPlane::from_pool(&nodes(5, 0));
    plane.roll_out(&classic());
    let size = elbowroom(&plane, &format!("size --pool= --kubeconfig {}", plane.kubeconfig().display()), &Value::Null);
    let commands: Vec<_> = size.stdout.lines().filter_map(|line| line.trim().strip_prefix("$ ")).collect();
    assert_eq!(commands.len(), 1, "{size:?}");
    plane.shell(&format!("export KUBECONFIG=/dev/null; {}", commands[0])).succeeded();
    assert_eq!(plane.list("v1", "Node", "").len(), 4);
    plane.restarts_to_the_end(&classic());
}
