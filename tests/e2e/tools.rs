//! `check`, `audit` and `snapshot` against a live cluster.

use serde_json::{Value, json};

use crate::support::cases::{self, Case};
use crate::support::control_plane::{ControlPlane, Output, collection_of};
use crate::support::objects::*;
use crate::support::server::{Server, program};
use crate::support::{items, text, wait_until};

fn elbowroom(plane: &ControlPlane, arguments: &str, input: &Value) -> Output {
    Output::of(plane.command(&program()).args(arguments.split(' ')), input.to_string().as_bytes())
}

fn agree(plane: &ControlPlane, case: &Case) {
    let live = elbowroom(plane, "check -f - -o json --context test", &case.workload).json();
    std::fs::write(plane.file("saved.json"), elbowroom(plane, "snapshot", &Value::Null).succeeded().stdout).unwrap();
    let saved = elbowroom(
        plane,
        &format!("check -f - -o json --snapshot {}", plane.file("saved.json").display()),
        &case.workload,
    )
    .json();
    assert_eq!(saved, live, "{}", case.name);
    let report = &live["workloads"][0];
    assert_eq!(cases::grade(report, &case.observed), cases::Grade::Right, "{}", case.name);

    // A server for each case, so that it has listed the whole of it.
    let server = Server::start(&mut plane.shipped_command()).ready();
    plane.register(&server.address, json!({"failurePolicy": "Fail"}));
    let verb = if case.stored().is_some() { "replace --save-config" } else { "apply" };
    let output = plane.kubectl_on(&format!("{verb} --dry-run=server -o json"), &case.workload);
    crate::support::install::configurations().iter().for_each(|configuration| plane.delete(configuration));
    let action = match output.codes()[..] {
        _ if output.stderr.contains("denied the request") => "deny",
        ["repaired", ..] => "patch",
        [] | ["spread-injected"] => "allow",
        _ => "warn",
    };
    assert_eq!(action, report["action"], "{}: {output:?}", case.name);
    if action != "deny" {
        let ours = |it: &Value| {
            let annotations =
                ["repaired", "injected"].map(|name| &it["metadata"]["annotations"][format!("elbowroom.dev/{name}")]);
            json!([annotations, it["spec"]["template"]["spec"]["topologySpreadConstraints"]])
        };
        let expected = if report["patched"].is_null() { &case.workload } else { &report["patched"] };
        assert_eq!(ours(&output.succeeded().json()), ours(expected), "{}", case.name);
    }
    let probe = deployment("probe", 0);
    wait_until("the webhooks are gone", || {
        let reply = plane.call(
            "POST",
            &format!("{}?dryRun=All", collection_of(&probe)),
            &probe.clone().annotated("elbowroom.dev/mode", "?").annotated("elbowroom.dev/repaired", "?"),
        );
        reply.warnings.is_empty() && reply.json()["metadata"]["annotations"]["elbowroom.dev/repaired"] == "?"
    });
}

#[test]
fn check_a_snapshot_and_the_webhook_agree_on_every_named_case() {
    let cases = cases::named();
    std::thread::scope(|scope| {
        for share in cases.chunks(cases.len().div_ceil(2)) {
            scope.spawn(move || {
                let plane = ControlPlane::start(&[]);
                plane.install_accounts();
                for case in share {
                    plane.clear();
                    plane.load(&case.cluster);
                    agree(&plane, case);
                }
            });
        }
    });
}

#[test]
fn the_patch_that_audit_prints_frees_a_stuck_rollout() {
    let plane = ControlPlane::start(&nodes(3, 0));
    plane.roll_out(&classic());
    plane.apply(&classic().image("2")).succeeded();
    assert!(!plane.settles(&classic()));

    let audit = plane.shell("kubectl elbowroom audit");
    assert!(audit.code == Some(1) && audit.stdout.starts_with("Stuck now (1)"), "{audit:?}");
    plane.shell(audit.stdout.lines().find_map(|line| line.trim().strip_prefix("$ ")).unwrap()).succeeded();
    assert!(plane.settles(&classic()));
    plane.shell("kubectl elbowroom audit").succeeded();
}

#[test]
fn a_drain_blocks_where_audit_says_that_it_will() {
    let plane = ControlPlane::start(&nodes(3, 0));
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
