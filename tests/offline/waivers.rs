//! An annotation or a flag accepts a finding.

use serde_json::Value;

use crate::support::objects::*;
use crate::{admit, engine, run, run_on};

const KEY: &str = "elbowroom.dev/waive";

fn check(workload: &Value, flags: &str) -> (Option<i32>, Value) {
    let output = run(
        &format!("check -f - --nodes 3 --spread off --fail-on warning -o json {flags}"),
        workload.to_string().as_bytes(),
    );
    (output.code, serde_json::from_str::<Value>(&output.stdout).unwrap_or_default()["workloads"][0].clone())
}

#[test]
fn a_waived_stall_no_longer_fails_the_check() {
    let web = deployment("web", 1).cpu("5");
    let (code, report) = check(&web.clone().annotated(KEY, "spread-drifts, no-node-fits"), "--node-room cpu=4");
    assert_eq!(
        (code, &report["apply"], &report["waived"][0]["code"]),
        (Some(0), &"stalls".into(), &"no-node-fits".into())
    );
    for (waiver, code) in [
        ("no-node-fits", 0),
        ("no-node-fits=web", 0),
        ("no-node-fits=shop/web", 0),
        ("no-node-fits=api", 1),
        ("no-node-fit", 2),
    ] {
        assert_eq!(check(&web, &format!("--node-room cpu=4 --waive {waiver}")).0, Some(code), "{waiver}");
    }
}

#[test]
fn a_denial_cannot_be_waived() {
    let web = classic().unavailable(0).annotated(KEY, "rollout-deadlock");
    let (code, report) = check(&web, "");
    assert_eq!((code, &report["findings"][0]["code"]), (Some(1), &"rollout-deadlock".into()));
    assert_eq!(admit(&engine(&nodes(3, 0), &[]), &web, None).action, "deny");
    assert_eq!(admit(&engine(&nodes(3, 0), &["--mode", "warn", "--spread", "off"]), &web, None).codes(), [""; 0]);
}

#[test]
fn a_misspelt_code_is_named_and_audit_heeds_the_rest() {
    let web = classic().unavailable(1).annotated(KEY, "no-spare-node,no-spare-nodes");
    let admission = admit(&engine(&nodes(3, 0), &["--spread", "off"]), &web, None);
    assert!(admission.warnings[0].contains("the nearest is no-spare-node"));
    let audited = run_on(&[nodes(3, 0), running(&web, "old", &[0, 1, 2])].concat(), "audit -o json").json();
    assert_eq!(audited["workloads"][0]["severity"], "healthy");
}
