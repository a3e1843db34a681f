//! An object that is too large to keep costs its own verdict, and those that it can bear on.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::wait_until;
use crate::{assert_denied, guarded};

fn ports(first: u16, on_the_host: bool) -> Value {
    let port = |port| json!({"containerPort": port, "hostPort": on_the_host.then_some(port)});
    json!({"ports": (first..first + 700).map(port).collect::<Vec<_>>()})
}

#[test]
fn its_neighbours_are_judged_unless_the_part_that_was_cut_could_touch_them() {
    let (plane, server) = guarded(&nodes(3, 0));
    let strict = classic().unavailable(0);
    let is_denied = |workload: &Value| assert_denied(&plane.dry_run("apply", workload), "rollout-deadlock", &[]);
    let is_not_judged = |workload: &Value, cause: &str| {
        let output = plane.dry_run("apply", workload).succeeded();
        assert!(output.codes() == ["not-judged"] && output.stderr.contains(cause), "{output:?}");
    };
    let put_oversized = |object: &Value| {
        let before = server.metric("oversized_objects_total");
        plane.put(object);
        wait_until("it is cut down", || server.metric("oversized_objects_total") > before);
    };
    let repelling = |name, app| {
        let terms: Vec<_> =
            (0..500).map(|index| term(&format!("app-{index}"), HOST)).chain([term(app, HOST)]).collect();
        pod(name, name, 0).spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: terms}}}))
    };

    let media = deployment("media", 1).container(ports(10_000, false)).annotated("elbowroom.dev/spread", "off");
    plane.roll_out(&media);
    plane.let_it_catch_up(&server);
    is_not_judged(&media.image("2"), "Deployment media is too large");
    is_denied(&strict);
    is_denied(&strict.clone().host_port(80));
    assert_eq!(plane.dry_run("apply", &classic()).succeeded().codes(), ["repaired", "spread-injected"]);

    put_oversized(&pod("ported", "ported", 0).container(ports(20_000, true)));
    put_oversized(&repelling("aloof", "other"));
    is_denied(&strict);
    is_not_judged(&strict.clone().host_port(80), "Pod ported is too large");

    put_oversized(&repelling("hostile", "web"));
    is_not_judged(&strict, "Pod hostile is too large");
    is_denied(&in_namespace(strict, "default"));
}
