//! Which spread is injected, and when none is.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, engine};

fn constraints(stored: &Value) -> &Value {
    &stored["spec"]["template"]["spec"]["topologySpreadConstraints"]
}

fn keys(cluster: &[Value], flags: &[&str], workload: &Value) -> Vec<String> {
    items(constraints(&admit(&engine(cluster, flags), workload, None).stored))
        .map(|it| text(&it["topologyKey"]).into())
        .collect()
}

#[test]
fn a_key_is_used_only_if_every_usable_node_has_it() {
    let web = deployment("web", 2);
    let with = |extra: Value| [nodes(3, 3), vec![extra]].concat();
    assert_eq!(keys(&nodes(3, 3), &[], &web), [HOST, ZONE]);
    assert_eq!(keys(&with(node(3)), &[], &web), [HOST]);
    assert_eq!(keys(&with(node(3).tainted("dedicated")), &[], &web), [HOST, ZONE]);
    assert_eq!(keys(&with(node(3)), &[], &web.clone().pod(json!({"nodeSelector": {ZONE: "zone-a"}}))), [HOST, ZONE]);
    assert_eq!(
        keys(&nodes(3, 3), &["--spread-keys", "rack, topology.kubernetes.io/zone,topology.kubernetes.io/zone"], &web),
        [ZONE]
    );
    assert_eq!(keys(&with(object("karpenter.sh/v1", "NodePool", "general")), &[], &web), [ZONE]);
}

#[test]
fn it_stays_out_where_it_would_hurt_or_fight_the_author() {
    let claims = [bound_claim("once", "ReadWriteOnce", None), bound_claim("shared", "ReadWriteMany", None)].concat();
    let (cluster, web) = ([nodes(3, 3), claims, vec![pod("db", "db", 0)]].concat(), deployment("web", 1));
    let prefers_a = json!([{"weight": 1, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["zone-a"]}]}}]);
    for workload in [
        web.clone().pod(json!({"affinity": {"podAffinity": {REQUIRED: [term("db", ZONE)]}}})),
        web.clone().pod(
            json!({"affinity": {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("db", ZONE)}]}}}),
        ),
        web.clone().pod(json!({"affinity": {"nodeAffinity": {PREFERRED: prefers_a}}})),
        web.clone().pod(json!({"nodeName": "node-0"})),
        web.clone().claim("once"),
        web.clone().claim("not-yet-created"),
        web.clone()
            .with(json!({"metadata": {"ownerReferences": [{"kind": "Database", "name": "db", "controller": true}]}})),
        web.clone().annotated("elbowroom.dev/spread", "off"),
        stateful_set("web", 1),
    ] {
        assert_eq!(keys(&cluster, &[], &workload), [""; 0], "{workload}");
    }
    assert_eq!(keys(&cluster, &[], &web.claim("shared")), [HOST, ZONE]);
}

#[test]
fn a_copied_manifest_gets_constraints_for_its_own_selector() {
    let engine = engine(&nodes(3, 3), &[]);
    let labels = json!({"app": "copy"});
    let renamed = json!({"metadata": {"name": "copy"}, "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    let copy = admit(&engine, &deployment("web", 2), None).stored.with(renamed);
    let applied = copy.clone().annotated("kubectl.kubernetes.io/last-applied-configuration", &copy.to_string());
    let stored = admit(&engine, &applied, None).stored;
    assert_eq!(constraints(&stored), constraints(&admit(&engine, &deployment("copy", 2), None).stored));
    assert_eq!(admit(&engine, &applied, Some(&stored)).stored, stored, "applied again");
}

#[test]
fn a_second_pass_retracts_it_after_a_later_webhook_restores_the_image() {
    let engine = engine(&nodes(3, 3), &[]);
    let (manifest, stored) = (deployment("web", 2).image("tag"), deployment("web", 2).image("digest"));
    let first = admit(&engine, &manifest, Some(&stored)).stored;
    assert!(constraints(&first).is_array());
    let second = admit(&engine, &first.image("digest"), Some(&stored));
    assert_eq!((&second.stored["spec"], second.codes()), (&stored["spec"], Vec::new()));
}

#[test]
fn turning_it_off_takes_effect_with_the_next_rollout() {
    let stored = admit(&engine(&nodes(3, 3), &[]), &deployment("web", 2), None).stored;
    let off = engine(&nodes(3, 3), &["--spread", "off"]);
    assert_eq!(admit(&off, &deployment("web", 2), Some(&stored)).stored, stored);
    let released = admit(&off, &stored.clone().image("2"), Some(&stored)).stored;
    assert_eq!((constraints(&released), &released["metadata"]["annotations"]), (&Value::Null, &json!({})));
}
