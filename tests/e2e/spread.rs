//! Injected spread evens pods out, and never causes a rollout of its own.

use serde_json::{Value, json};

use crate::guarded;
use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::{items, text};

fn constraints(stored: &Value) -> &Value {
    &stored["spec"]["template"]["spec"]["topologySpreadConstraints"]
}

fn injected(key: &str) -> Value {
    term("web", key).with(json!({
        "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "matchLabelKeys": ["pod-template-hash"], "nodeTaintsPolicy": "Honor"}))
}

/// Six nodes in three zones, of which the first is mostly full.
pub fn with_a_busy_zone() -> Vec<Value> {
    let load = [0, 3].map(|node| {
        pod(&format!("load-{node}"), "load", node)
            .container(json!({"resources": {"requests": {"cpu": "3", "memory": "12Gi"}}}))
    });
    nodes(6, 3).into_iter().chain(load).collect()
}

#[test]
fn a_plain_deployment_ends_one_per_zone_after_each_of_ten_rollouts() {
    let (plane, _server) = guarded(&with_a_busy_zone());
    let web = deployment("web", 3).cpu("100m");
    assert_eq!(plane.roll_out(&web).codes(), ["spread-injected"]);
    assert_eq!(constraints(&plane.get(&web)), &json!([injected(HOST), injected(ZONE)]));
    for release in 2..=11 {
        assert_eq!(plane.roll_out(&web.clone().image(&release.to_string())).stderr, "");
        assert_eq!(plane.places_of(&web, ZONE), ["zone-a", "zone-b", "zone-c"], "after release {release}");
    }
}

#[test]
fn nodes_without_zones_get_the_host_key_alone() {
    let (plane, _server) = guarded(&nodes(3, 0));
    let web = deployment("web", 3);
    plane.roll_out(&web);
    assert_eq!(constraints(&plane.get(&web)), &json!([injected(HOST)]));
}

#[test]
fn hard_spread_is_used_only_where_it_cannot_stall() {
    let (plane, server) = guarded(&nodes(6, 3));
    let web = deployment("web", 4).cpu("1").annotated("elbowroom.dev/spread", "hard");
    plane.roll_out(&web);
    assert_eq!(
        constraints(&plane.get(&web)),
        &json!([injected(HOST), injected(ZONE).with(json!({"whenUnsatisfiable": "DoNotSchedule"}))])
    );
    plane.restarts_to_the_end(&web);

    plane.clear();
    with_a_busy_zone().iter().for_each(|object| plane.put(object));
    plane.let_it_catch_up(&server);
    let large = web.cpu("1500m");
    assert_eq!(plane.roll_out(&large).codes(), ["spread-kept-soft", "spread-injected"]);
    assert_eq!(constraints(&plane.get(&large)), &json!([injected(HOST), injected(ZONE)]));
}

/// After a wait long enough for the controller to have made another.
fn replica_sets(plane: &ControlPlane, workload: &Value) -> usize {
    assert!(plane.settles(workload));
    plane.replica_sets_of(workload).len()
}

#[test]
fn applying_the_same_manifest_again_makes_no_replica_set() {
    let (plane, server) = guarded(&nodes(3, 3));
    let web = crate::classic();
    plane.roll_out(&web);
    // Worked out afresh, the constraints would now lack the zone key.
    plane.put(&node(3));
    plane.let_it_catch_up(&server);
    let template = plane.get(&web)["spec"]["template"].take();
    for way in [
        "apply",
        "apply --server-side",
        "replace",
        "apply --dry-run=server",
        "replace --dry-run=server",
        "apply",
        "apply --server-side",
    ] {
        let output = plane.kubectl_on(&format!("{way} -o json"), &web).succeeded();
        assert_eq!(output.json()["spec"]["template"], template, "{way}");
        assert!(!output.codes().contains(&"spread-injected"), "{way}");
        assert_eq!(replica_sets(&plane, &web), 1, "{way}");
    }
}

#[test]
fn a_deployment_from_before_the_webhook_keeps_its_revisions() {
    let plane = ControlPlane::from_pool(&nodes(3, 3));
    let web = deployment("web", 2);
    plane.roll_out(&web);
    let _server = plane.install(&[]);
    plane.kubectl("label deployment web team=a").succeeded();
    plane.kubectl_on("replace", &web).succeeded();
    assert_eq!(replica_sets(&plane, &web), 1);

    for go_back in ["rollout undo deployment/web", "apply", "apply --server-side --force-conflicts", "replace"] {
        plane.kubectl("set image deployment/web main=example.test/app:2").succeeded();
        assert_eq!(replica_sets(&plane, &web), 2, "before {go_back}");
        assert_eq!(items(constraints(&plane.get(&web))).count(), 2);
        plane.kubectl_on(go_back, if go_back.contains("undo") { &Value::Null } else { &web }).succeeded();
        assert_eq!(replica_sets(&plane, &web), 2, "after {go_back}");
        let stored = plane.get(&web);
        assert!(
            constraints(&stored).is_null() && stored["metadata"]["annotations"]["elbowroom.dev/injected"].is_null()
        );
    }
}

#[test]
fn helm_rolls_back_to_a_revision_from_before_the_webhook() {
    let plane = ControlPlane::from_pool(&nodes(3, 3));
    let releases = [("client", "false"), ("server", "true")]
        .map(|(name, server_side)| (name, deployment(name, 2), format!("--server-side={server_side}")));
    for (name, web, side) in &releases {
        plane.helm(&format!("install {name} CHART {side}"), web).succeeded();
        assert_eq!(replica_sets(&plane, web), 1);
    }
    let _server = plane.install(&[]);
    for (name, web, side) in &releases {
        plane.helm(&format!("upgrade {name} CHART {side}"), &web.clone().image("2")).succeeded();
        assert_eq!((replica_sets(&plane, web), items(constraints(&plane.get(web))).count()), (2, 2));
        for (revision, constraint_count) in [(1, 0), (2, 2)] {
            plane.helm(&format!("rollback {name} {revision} {side}"), web).succeeded();
            assert_eq!((replica_sets(&plane, web), items(constraints(&plane.get(web))).count()), (2, constraint_count));
        }
    }

    // Client-side Helm leaves no record of what the author wrote, so the merge shows.
    let (_, web, side) = &releases[0];
    let own = json!([hard_spread("client", ZONE)]);
    let warnings = plane
        .helm(&format!("upgrade client CHART {side}"), &web.clone().pod(json!({"topologySpreadConstraints": own})))
        .succeeded();
    assert!(warnings.stderr.contains("[spread-merged]"), "{warnings:?}");
    let stored = plane.get(web);
    assert_eq!(
        items(constraints(&stored)).map(|it| text(&it["whenUnsatisfiable"])).collect::<Vec<_>>(),
        ["DoNotSchedule"]
    );
}

#[test]
fn constraints_that_the_author_adds_later_are_stored_as_written() {
    let (plane, _server) = guarded(&nodes(3, 3));
    let soft = |app: &str, key: &str| hard_spread(app, key).with(json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    for (index, way) in ["apply", "apply --server-side"].into_iter().cycle().take(6).enumerate() {
        let name = format!("web{index}");
        let own = match index / 2 {
            0 => json!([hard_spread(&name, ZONE)]),
            1 => json!([soft(&name, HOST), soft(&name, ZONE)]),
            _ => json!([soft(&name, "kubernetes.io/os"), soft(&name, ZONE).with(json!({"maxSkew": 2}))]),
        };
        let web = deployment(&name, 2);
        plane.kubectl_on(way, &web).succeeded();
        assert_eq!(replica_sets(&plane, &web), 1);
        for _ in 0..2 {
            plane.kubectl_on(way, &web.clone().pod(json!({"topologySpreadConstraints": own}))).succeeded();
            let stored = plane.get(&web);
            assert_eq!(constraints(&stored), &own, "{way}");
            assert!(stored["metadata"]["annotations"]["elbowroom.dev/injected"].is_null());
            assert_eq!(replica_sets(&plane, &web), 2);
        }
    }
}
