//! Autoscalers of pods.

use serde_json::{Value, json};

use crate::reports::check;
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{engine, respond};

const PAUSED: &str = "autoscaling.keda.sh/paused";
const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";

fn scaled_object(spec: Value) -> Value {
    object("keda.sh/v1alpha1", "ScaledObject", "queue").spec(json!({"scaleTargetRef": {"name": "web"}})).spec(spec)
}

fn hpa_named(name: &str) -> Value {
    autoscaler("web", 100).with(json!({"metadata": {"name": name}}))
}

fn apart(replicas: u32) -> Value {
    deployment("web", replicas).apart(HOST)
}

#[test]
fn a_scaled_object_is_judged_with_its_defaults_and_under_its_own_names() {
    check(&nodes(3, 0), &[scaled_object(json!({}))], &deployment("web", 1).cpu("500m"))
        .is("completes completes warn")
        .says("ScaledObject queue runs Deployment shop/web at 1 to 100 replicas (maxReplicaCount is not set)")
        .says("at 25 to 100 not all would run")
        .says("set maxReplicaCount: 24");
    check(&nodes(3, 0), &[scaled_object(json!({"maxReplicaCount": 2}))], &apart(1)).is("completes completes allow");
    check(&nodes(3, 0), &[scaled_object(json!({"maxReplicaCount": 2}))], &apart(5))
        .is("completes completes warn")
        .says("ScaledObject queue should scale it down to 2");
}

#[test]
fn a_target_is_told_by_its_kind_and_group() {
    let codes = |target: Value| {
        let scaled = scaled_object(json!({"scaleTargetRef": target}));
        check(&nodes(3, 0), &[scaled], &stateful_set("web", 1).apart(HOST)).codes().join(" ")
    };
    assert_eq!(codes(json!({"kind": "StatefulSet"})), "hpa-exceeds-room");
    assert_eq!(codes(json!({})), "");
    assert_eq!(codes(json!({"kind": "StatefulSet", "apiVersion": "apps.kruise.io/v1beta1"})), "");
}

#[test]
fn the_hpa_that_keda_makes_is_not_reported_again() {
    let renaming = json!({"advanced": {"horizontalPodAutoscalerConfig": {"name": "mine"}}});
    for (spec, hpa, findings) in [(json!({}), "keda-hpa-queue", 1), (renaming, "mine", 1), (json!({}), "mine", 2)] {
        let checked = check(&nodes(3, 0), &[scaled_object(spec), hpa_named(hpa)], &apart(1));
        assert_eq!(checked.codes(), vec!["hpa-exceeds-room"; findings], "{hpa}");
    }
    check(&nodes(3, 0), &[hpa_named("keda-hpa-queue")], &apart(1)).says("HorizontalPodAutoscaler keda-hpa-queue");
}

#[test]
fn a_paused_scaled_object_leaves_the_replicas_or_holds_them() {
    let paused = |key: &str, value: &str| {
        let scalers = [scaled_object(json!({})).annotated(key, value), hpa_named("keda-hpa-queue")];
        check(&nodes(3, 0), &scalers, &apart(1))
    };
    paused(PAUSED, "true").is("completes completes allow");
    paused(PAUSED, "false").is("completes completes warn");
    paused(PAUSED_REPLICAS, "0").is("completes completes allow");
    paused(PAUSED_REPLICAS, "2").is("completes completes allow");
    paused(PAUSED_REPLICAS, "5").is("stalls - warn").says("ScaledObject queue takes it to 5 replicas");
}

#[test]
fn keda_lifts_a_workload_from_zero_unless_it_may_idle() {
    let floor = scaled_object(json!({"minReplicaCount": 4, "maxReplicaCount": 4}));
    check(&nodes(3, 0), std::slice::from_ref(&floor), &apart(0)).is("stalls - warn");
    check(&nodes(3, 0), &[floor.spec(json!({"idleReplicaCount": 0}))], &apart(0)).is("completes completes warn");
}

#[test]
fn admission_warns_of_a_scaled_object_once() {
    let scaled = scaled_object(json!({}));
    let engine = engine(&[nodes(3, 0), running(&apart(2), "h1", &[0, 1]), vec![scaled.clone()]].concat(), &[]);
    let warnings = |new: &Value, old: Option<&Value>| {
        let response = respond(&engine, "/validate", new, old);
        assert_eq!(response["allowed"], true);
        items(&response["warnings"]).map(text).collect::<String>()
    };
    assert_eq!(
        warnings(&scaled, None),
        "elbowroom: ScaledObject queue runs Deployment shop/web at 1 to 100 replicas (maxReplicaCount is not set): at 3 \
         a rollout would hang; at 4 to 100 not all would run. Fix: set maxReplicaCount: 2. [hpa-exceeds-room]"
    );
    let paused = scaled.clone().annotated(PAUSED, "true");
    assert_eq!(warnings(&scaled, Some(&paused)), warnings(&scaled, None));
    assert_eq!(warnings(&paused, Some(&scaled)), "");
    assert_eq!(warnings(&scaled.clone().labelled("team", "a"), Some(&scaled)), "");
    assert_eq!(warnings(&hpa_named("keda-hpa-queue"), None), "");
    assert_eq!(warnings(&scaled_object(json!({"maxReplicaCount": "many"})), None), "");
}

#[test]
fn the_counts_that_stall_are_named() {
    let up_to = |nodes_: usize, most, workload: &Value| check(&nodes(nodes_, 0), &[autoscaler("web", most)], workload);
    up_to(3, 9, &apart(1)).says("at 3 a rollout would hang; at 4 to 9 not all would run").says("set maxReplicas: 2");
    up_to(3, 3, &apart(1)).says("1 to 3 replicas: at 3 a rollout would hang.");
    up_to(4, 4, &apart(1)).is("completes completes allow");
    up_to(8, 20, &apart(1).unavailable("10%")).says("at 8 a rollout would hang; at 9 to 20 not all would run");
    up_to(3, i32::MAX as u32, &apart(1)).says("at 4 to 2147483647 not all would run");
}
