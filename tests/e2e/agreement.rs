//! `check`, a snapshot and the webhook give one answer. It is the longest test, and its name makes it start first.

use serde_json::{Value, json};

use crate::support::cases::{self, Case};
use crate::support::control_plane::{ControlPlane, collection_of};
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::wait_until;
use crate::tools::elbowroom;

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
    let output = plane.dry_run(&format!("{verb} -o json"), &case.workload);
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
                let plane = ControlPlane::from_pool(&[]);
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
