//! What version 0.1.0 stored in clusters must still be understood. The samples in `released/` are its own output, so
//! never regenerate them. The TLS Secret's are read in `src/webhook/tls/renewal.rs`, and the audit's ConfigMap in
//! `src/webhook/watching/ledger.rs`.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::{admit, engine};

/// Three replicas that need three nodes, repaired and injected.
fn stored() -> Value {
    serde_json::from_str(include_str!("released/deployment.json")).unwrap()
}

fn update(node_count: usize, submitted: &Value) -> Value {
    let cluster = [nodes(node_count, 3), running(&stored(), "old", &[0, 1, 2])].concat();
    admit(&engine(&cluster, &[]), submitted, Some(&stored())).stored
}

#[test]
fn a_replace_gets_back_the_released_repair_and_constraints() {
    let defaults = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
    assert_eq!(update(3, &classic().spec(json!({"strategy": defaults})))["spec"], stored()["spec"]);
}

#[test]
fn a_released_repair_is_undone_once_it_is_not_needed() {
    let updated = update(4, &stored().image("2"));
    assert_eq!(updated["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], "25%");
    assert_eq!(updated["metadata"]["annotations"]["elbowroom.dev/repaired"], Value::Null);
}

#[test]
fn released_constraints_are_known_as_ours() {
    let updated = update(3, &stored().image("2").annotated("elbowroom.dev/spread", "off"));
    assert_eq!(updated["spec"]["template"]["spec"]["topologySpreadConstraints"], Value::Null);
    assert_eq!(updated["metadata"]["annotations"]["elbowroom.dev/injected"], Value::Null);
}
