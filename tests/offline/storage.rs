//! Claims that are not bound, and limits on volumes.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, explained, report, report_also_saved};
use crate::support::objects::*;

fn database(replicas: u32, class: &str) -> Value {
    with_claims(stateful_set("db", replicas), Some(class))
}

fn local_disks(on: &[usize]) -> Vec<Value> {
    let disk = |(index, node)| free_volume(&format!("disk-{index}"), "local", (HOST, &format!("node-{node}")));
    on.iter().enumerate().map(disk).chain([storage_class("local", NO_PROVISIONER)]).collect()
}

fn zonal(nodes: usize, limit: Option<u32>) -> Vec<Value> {
    (0..nodes).map(|node| storage_node(node, limit)).chain([storage_class("zonal", DRIVER)]).collect()
}

#[test]
fn nothing_follows_from_a_kind_that_was_not_listed() {
    report(&[&nodes(3, 0)], &database(3, "absent")).is(HEALTHY);
    report(&[&nodes(3, 0), &zonal(3, None)], &deployment("web", 1).claim("absent")).is(HEALTHY);
    report(&[&nodes(3, 0), &zonal(3, None)], &database(3, "absent")).is("may-stall completes warn");
}

#[test]
fn a_claim_or_class_that_may_still_come_is_only_warned_of() {
    let cluster = [&nodes(3, 0)[..], &zonal(3, None), &bound_claim("other", "ReadWriteOncePod", None)];
    let deny = |workload: Value| workload.annotated("elbowroom.dev/mode", "deny");
    report(&cluster, &deny(database(3, "fast")))
        .is("stalls - warn")
        .finds("volume-unavailable", &["StorageClass fast, which does not exist", "set storageClassName to zonal"]);
    report(&cluster, &deny(deployment("web", 1).claim("data")))
        .is("stalls - warn")
        .finds("volume-unavailable", &["Claim data does not exist"]);
    let ephemeral =
        json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": unbound_claim("", None)["spec"]}}});
    let scratching = deployment("web", 2).pod(json!({"volumes": [ephemeral]}));
    report(&cluster, &scratching).is("stalls - warn").finds("volume-unavailable", &["none is the default"]);
    let default = storage_class("zonal", DRIVER).annotated("storageclass.kubernetes.io/is-default-class", "true");
    report(&[&cluster.concat(), &[default]], &scratching).is(HEALTHY);
}

#[test]
fn each_local_volume_serves_one_ordinal() {
    let on = |disks: &[usize], workload: Value| report(&[&nodes(4, 0), &local_disks(disks)], &workload);
    on(&[0, 0, 1], database(3, "local")).is(HEALTHY);
    on(&[0, 1], database(3, "local"))
        .is("stalls - warn")
        .finds("volume-unavailable", &["2 free volumes", "run 2 replicas (if they form a quorum"]);
    on(&[0, 0, 1], database(3, "local").apart(HOST)).is("stalls - warn");
    on(&[0, 0, 1, 2], database(3, "local").apart(HOST)).is(HEALTHY);
    let mut two_each = database(2, "local");
    let template = two_each["spec"]["volumeClaimTemplates"][0].clone();
    two_each["spec"]["volumeClaimTemplates"] =
        json!([template, template.clone().with(json!({"metadata": {"name": "log"}}))]);
    on(&[0, 0, 1, 1], two_each.clone()).is(HEALTHY);
    on(&[0, 0, 1, 2], two_each).is("stalls - warn");
    let everywhere: Vec<_> = (0..60).collect();
    report(&[&nodes(60, 0), &local_disks(&everywhere)], &database(50, "local").apart(HOST)).is(HEALTHY);
}

#[test]
fn a_volume_that_is_too_small_or_released_is_not_free() {
    for patch in [
        json!({"spec": {"capacity": {"storage": "1Mi"}}}),
        json!({"status": {"phase": "Released"}}),
        json!({"spec": {"volumeMode": "Block"}}),
    ] {
        let mut disks = local_disks(&[0]);
        disks[0] = disks[0].take().with(patch);
        report(&[&nodes(2, 0), &disks], &database(1, "local"))
            .is("stalls - warn")
            .finds("volume-unavailable", &["no free volume suits it"]);
    }
}

#[test]
fn allowed_topologies_narrow_the_nodes() {
    let class = [storage_class("zonal", DRIVER).with(allowed_zones(&["zone-a"]))];
    report(&[&nodes(6, 3), &class], &database(2, "zonal").apart(HOST)).is(HEALTHY);
    report(&[&nodes(6, 3), &class], &database(3, "zonal").apart(HOST))
        .is("stalls - warn")
        .finds("replicas-unplaceable", &["whose volumes 2 nodes can mount"]);
}

#[test]
fn immediate_binding_picks_a_zone_without_the_pod() {
    let class = [storage_class("zonal", DRIVER).with(json!({"volumeBindingMode": "Immediate"}))];
    let cluster = [&nodes(3, 3)[..], &zonal(3, None), &class];
    report(&cluster, &database(3, "zonal").apart(ZONE)).is(HEALTHY);
    let in_one_zone = database(1, "zonal").pod(json!({"nodeSelector": {ZONE: "zone-a"}}));
    report(&cluster, &in_one_zone)
        .is("may-stall completes warn")
        .finds("volume-unavailable", &["WaitForFirstConsumer"]);
    report(&cluster[..2], &in_one_zone).is(HEALTHY);
}

#[test]
fn quotas_count_claims_and_their_size() {
    for (line, hard, needed) in [
        ("persistentvolumeclaims", "2", "3"),
        ("requests.storage", "2Gi", "3Gi"),
        ("zonal.storageclass.storage.k8s.io/persistentvolumeclaims", "2", "3"),
    ] {
        let cluster = [&nodes(3, 3)[..], &zonal(3, None), &[quota(json!({line: hard}))]];
        report(&cluster, &database(2, "zonal")).is(HEALTHY);
        report(&cluster, &database(3, "zonal"))
            .is("stalls - warn")
            .finds("quota-exhausted", &[&format!("raise {line} in ResourceQuota budget to {needed}")]);
    }
}

#[test]
fn a_node_attaches_only_so_many_volumes() {
    let cluster = [nodes(2, 1), zonal(2, Some(2))].concat();
    report(&[&cluster], &database(4, "zonal")).is(HEALTHY);
    report(&[&cluster], &database(5, "zonal")).is("stalls - warn").finds("volume-unavailable", &["CSINode"]);
    let mounting = |name: &str| {
        pod(name, "other", 0).spec(json!({"volumes": [{"persistentVolumeClaim": {"claimName": "other"}}]}))
    };
    let sharing = [&bound_claim("other", "ReadWriteMany", None)[..], &[mounting("first"), mounting("second")]].concat();
    report(&[&cluster, &sharing], &database(3, "zonal")).is(HEALTHY);
    report(&[&cluster, &sharing], &database(4, "zonal")).is("stalls - warn");
}

#[test]
fn in_tree_volumes_count_against_the_limit_of_their_driver() {
    let limited = storage_node(0, Some(2)).to_string().replace(DRIVER, "ebs.csi.aws.com");
    let cluster = [node(0), serde_json::from_str(&limited).unwrap(), storage_class("gp2", "kubernetes.io/aws-ebs")];
    let [volume, claim] = bound_claim("old", "ReadWriteOnce", None);
    let mounted = [
        volume.spec(json!({"csi": null, "awsElasticBlockStore": {"volumeID": "vol-1"}})),
        claim,
        pod("old", "old", 0).spec(json!({"volumes": [{"persistentVolumeClaim": {"claimName": "old"}}]})),
    ];
    report_also_saved(&[&cluster], &database(2, "gp2")).is(HEALTHY);
    report_also_saved(&[&cluster, &mounted], &database(2, "gp2")).is("stalls - warn");
}

#[test]
fn a_new_volume_needs_published_capacity() {
    let cluster = [nodes(2, 2), zonal(2, None), vec![tracking_driver()]].concat();
    let places =
        [storage_capacity("zonal", (ZONE, "zone-a"), "10Gi"), storage_capacity("zonal", (ZONE, "zone-b"), "3Gi")];
    let set = |replicas, size| with_claims_of(stateful_set("db", replicas), "zonal", &[size]);
    for (set, expected) in [
        (set(2, "4Gi"), HEALTHY),
        (set(1, "11Gi"), "stalls - warn"),
        (set(2, "4Gi").apart(HOST), "stalls - warn"),
        // A thin driver has room for all.
        (set(3, "4Gi"), "may-stall completes warn"),
    ] {
        let told = report_also_saved(&[&cluster, &places], &set).is(expected);
        assert_eq!(told.0["findings"].to_string().contains("CSIStorageCapacity"), expected != HEALTHY, "{}", told.0);
    }
    let text = explained(&[&cluster, &places], &set(2, "4Gi").apart(HOST));
    assert!(text.contains("\n    node-1 can get no new volume for it\n"), "{text}");
    let small_pieces = [places[0].clone().with(json!({"maximumVolumeSize": "2Gi"}))];
    report_also_saved(&[&cluster, &small_pieces], &set(1, "4Gi")).is("stalls - warn");
    report(&[&cluster], &set(1, "11Gi")).is("unknown unknown allow");
    report(&[&nodes(2, 2), &zonal(2, None), &places], &set(1, "11Gi")).is(HEALTHY);

    let claim = set(1, "11Gi")["spec"]["volumeClaimTemplates"][0].take();
    let scratch = deployment("web", 1)
        .pod(json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}}]}));
    report(&[&cluster, &places], &scratch).is("stalls - warn");
}
