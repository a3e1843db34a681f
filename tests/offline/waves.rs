//! Argo CD's sync waves and hooks order an input.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, exit_status, reports};
use crate::support::objects::*;

const HOOK: &str = "argocd.argoproj.io/hook";

fn in_wave(object: Value, wave: i32) -> Value {
    object.annotated("argocd.argoproj.io/sync-wave", &wave.to_string())
}

fn web() -> Value {
    deployment("web", 1).claim("data").spec(json!({"strategy": {"type": "Recreate"}}))
}

fn claim() -> Value {
    unbound_claim("data", Some("disk"))
}

#[test]
fn a_claim_and_its_first_consumer_must_share_a_wave() {
    let lazy = [node(0), storage_class("disk", DRIVER)];
    for (claim, workload, words) in [
        (in_wave(claim(), -1), web(), "is the first to mount PersistentVolumeClaim data of wave -1"),
        (claim(), in_wave(web(), 1), "put PersistentVolumeClaim data in wave 1"),
        (claim().annotated(HOOK, "PreSync"), web(), "of PreSync wave 0"),
        (in_wave(claim(), 2), web(), "needs PersistentVolumeClaim data of wave 2"),
        (claim(), in_wave(deployment("api", 1), 1), "which no pod of this sync mounts"),
        (in_wave(priority_class("high", 9), 1), deployment("api", 1).class("high"), "needs PriorityClass high"),
    ] {
        let input = [claim, workload];
        let [hung] = reports(&[&lazy], &input);
        hung.is("stalls - allow").finds("sync-wave-hangs", &[words]);
        assert_eq!(exit_status(&[&lazy], &input, ""), 1);
        assert_eq!(exit_status(&[&lazy], &input, "--waive sync-wave-hangs"), 0);
    }
    let eager = [node(0), storage_class("disk", DRIVER).with(json!({"volumeBindingMode": "Immediate"}))];
    let bound = [&lazy[..], &bound_claim("data", "ReadWriteOnce", None)].concat();
    let helm_hook = claim().annotated("helm.sh/hook", "pre-install");
    for (cluster, claim) in [
        (&lazy[..], in_wave(claim(), 0)),
        (&eager, in_wave(claim(), -1)),
        (&bound, in_wave(claim(), -1)),
        (&bound, in_wave(claim(), 1)),
        (&lazy, helm_hook),
    ] {
        let [sound] = reports(&[cluster], &[claim, web()]);
        sound.is(HEALTHY);
    }
    let seeding = in_wave(job("seed").claim("data"), -1);
    let cleaning = job("clean").claim("data").annotated(HOOK, "PostDelete");
    assert_eq!(exit_status(&[&lazy], &[in_wave(claim(), -1), seeding, web(), cleaning], ""), 0);
}

#[test]
fn the_later_wave_gets_the_finding_however_the_input_is_written() {
    let large = |name: &str| deployment(name, 1).cpu("3").spec(json!({"strategy": {"type": "Recreate"}}));
    let [later, earlier] = reports(&[&[node(0)]], &[in_wave(large("web"), 1), large("db")]);
    later.is("stalls - warn").says("Deployment shop/db");
    assert_eq!(earlier.0["apply"], "completes");

    let near =
        json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("db", HOST)]}}});
    let web = deployment("web", 1).pod(near);
    let [same_wave, _] = reports(&[&[node(0)]], &[web.clone(), deployment("db", 1)]);
    same_wave.is(HEALTHY);
    let [too_early, _] = reports(&[&[node(0)]], &[web, in_wave(deployment("db", 1), 1)]);
    too_early.is("stalls - warn");
}

#[test]
fn nothing_with_the_hook_skip_is_applied() {
    let skipped = |object: Value| object.annotated(HOOK, "Skip");
    let input = [skipped(deployment("huge", 1).cpu("9")), skipped(quota(json!({"pods": "0"}))), deployment("web", 1)];
    let [web] = reports(&[&[node(0)]], &input);
    web.is(HEALTHY);
    assert_eq!(exit_status(&[&[node(0)]], &input[..1], ""), 0);
}
