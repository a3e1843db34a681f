//! Argo Rollouts: whether the peak fits.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, exit_status, report, report_also_saved, reports};
use crate::support::objects::*;
use crate::{admit, engine, run_on};

/// Each pod fills a node.
fn rollout(replicas: u32, strategy: &Value) -> Value {
    argo_rollout(deployment("web", replicas).cpu("3"), strategy.clone())
}

fn running_rollout(rollout: &Value, on: &[usize]) -> Vec<Value> {
    running_as(&rollout.clone().with(json!({"status": {"stableRS": "stable"}})), "stable", on)
}

fn running_as(rollout: &Value, hash: &str, on: &[usize]) -> Vec<Value> {
    let as_argo_has_it = |object: Value| {
        let text = object.to_string().replace("pod-template-hash", "rollouts-pod-template-hash");
        let owner = r#""apiVersion":"argoproj.io/v1alpha1","controller":true,"kind":"Rollout""#;
        serde_json::from_str(&text.replace(r#""apiVersion":"apps/v1","controller":true,"kind":"Deployment""#, owner))
            .unwrap()
    };
    running(rollout, hash, on).into_iter().map(as_argo_has_it).collect()
}

fn routed(steps: Value, is_dynamic: bool) -> Value {
    json!({"canary": {"steps": steps, "dynamicStableScale": is_dynamic, "trafficRouting": {"istio": {}}}})
}

#[test]
fn each_strategy_needs_room_for_its_peak() {
    let halves = json!([{"setWeight": 50}, {"pause": {}}]);
    for (replicas, strategy, peak) in [
        (4, json!({"canary": {}}), 4),
        (3, json!({"canary": {}}), 4),
        (4, json!({"canary": {"steps": halves}}), 4),
        (5, json!({"canary": {"steps": halves}}), 6),
        (5, json!({"canary": {"steps": halves, "maxSurge": 0}}), 5),
        (4, routed(halves.clone(), false), 8),
        (4, routed(halves, true), 6),
        (4, routed(json!([{"setWeight": 25}, {"setWeight": 50}, {"setWeight": 75}]), true), 5),
        (3, json!({"blueGreen": {"activeService": "web", "previewReplicaCount": 1}}), 6),
        (2, json!({"blueGreen": {"previewReplicaCount": 3}}), 5),
        (4, routed(json!([{"setCanaryScale": {"replicas": 3}}, {"setWeight": 75}]), true), 7),
        (
            4,
            routed(json!([]), false)
                .with(json!({"canary": {"replicaProgressThreshold": {"type": "Percent", "value": 50}}})),
            6,
        ),
        (40, json!({"blueGreen": {}}), 80),
    ] {
        let web = rollout(replicas, &strategy);
        let stable = running_rollout(&web, &Vec::from_iter(0..replicas as usize));
        report(&[&nodes(peak, 0)], &web).is(HEALTHY);
        report(&[&nodes(peak, 0), &stable], &web.clone().image("2")).is(HEALTHY);
        if peak > replicas as usize {
            report(&[&nodes(peak - 1, 0)], &web)
                .is("completes stalls warn")
                .finds("rollout-deadlock", &["add room for 1 more pod"]);
            report(&[&nodes(peak - 1, 0), &stable], &web.clone().image("2")).is("stalls - warn");
            assert_eq!(
                run_on(&[nodes(peak - 1, 0), stable].concat(), "audit -o json").json()["workloads"][0]["severity"],
                "next-rollout-stalls"
            );
        }
    }
}

#[test]
fn its_own_anti_affinity_keeps_new_pods_off_the_stable_nodes() {
    let web = argo_rollout(deployment("web", 2), json!({"blueGreen": {"antiAffinity": {REQUIRED: {}}}}));
    let stable = running_rollout(&web, &[0, 1]);
    report(&[&nodes(1, 0)], &web).is("completes stalls warn");
    report(&[&nodes(2, 0), &stable], &web.clone().image("2")).is("stalls - warn");
    report(&[&nodes(3, 0), &stable], &web.image("2")).is(HEALTHY);
}

#[test]
fn it_borrows_a_template_from_the_cluster_or_the_input() {
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let borrower = rollout(2, &json!({"blueGreen": {}}))
        .spec(json!({"template": null, "selector": null, "workloadRef": reference}));
    let lender = deployment("web", 0).cpu("3");
    report(&[&nodes(3, 0)], &borrower).is("unknown unknown allow");
    report(&[&nodes(3, 0), std::slice::from_ref(&lender)], &borrower).is("completes stalls warn");
    let [_, borrowed] = reports(&[&nodes(3, 0), std::slice::from_ref(&lender)], &[lender.clone().cpu("1"), borrower]);
    borrowed.is(HEALTHY);
}

#[test]
fn an_edit_of_the_lender_is_judged_as_a_rollout_of_the_borrower() {
    let lender = deployment("web", 0).cpu("1");
    let mut stored = running_rollout(&argo_rollout(deployment("web", 2).cpu("1"), json!({"blueGreen": {}})), &[0, 1]);
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    stored[0] = stored[0].take().spec(json!({"template": null, "workloadRef": reference}));
    let cluster = [nodes(2, 0), stored, vec![lender.clone()]].concat();
    for (cpu, codes, status) in [("2", &[][..], 0), ("4", &["rollout-deadlock"], 1)] {
        let edited = lender.clone().cpu(cpu);
        let admission = admit(&engine(&cluster, &["--spread", "off"]), &edited, Some(&lender));
        assert_eq!(admission.codes(), codes);
        assert!(admission.warnings.iter().all(|it| it.contains("Rollout shop/web")), "{:?}", admission.warnings);
        assert_eq!(exit_status(&[&cluster], &[edited], ""), status);
    }
}

#[test]
fn a_lender_that_is_scaled_down_on_success_leaves_room_for_the_next_rollout() {
    let cluster = [nodes(4, 0), running(&deployment("old", 2).cpu("3"), "h1", &[0, 1])].concat();
    for (scale_down, expected) in [("onsuccess", HEALTHY), ("never", "completes stalls warn")] {
        let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "old", "scaleDown": scale_down});
        let borrower = json!({"template": null, "selector": null, "workloadRef": reference});
        report(&[&cluster], &rollout(2, &json!({"blueGreen": {}})).spec(borrower)).is(expected);
    }
}

/// With its first step, its five replicas need a sixth node.
fn stepping() -> Value {
    rollout(
        5,
        &json!({"canary": {"maxUnavailable": 1, "steps": [{"setWeight": 10}, {"pause": {}}, {"setWeight": 80}]}}),
    )
}

#[test]
fn a_rollback_within_the_window_skips_the_steps() {
    let made_on = |day: u32, mut objects: Vec<Value>| {
        let created = json!({"metadata": {"creationTimestamp": format!("2026-01-0{day}T00:00:00Z")}});
        objects[1] = objects[1].take().with(created);
        objects
    };
    let earlier =
        |day: u32| made_on(day, running_as(&stepping().image(&format!("v{day}")), &format!("h{day}"), &[])).remove(1);
    let cluster =
        [nodes(5, 0), made_on(3, running_rollout(&stepping(), &[0, 1, 2, 3, 4])), vec![earlier(1), earlier(2)]]
            .concat();
    for (tag, window, expected) in
        [("v2", 1, "completes stalls warn"), ("v1", 1, "stalls - warn"), ("v2", 0, "stalls - warn")]
    {
        let back = stepping().image(tag).spec(json!({"rollbackWindow": {"revisions": window}}));
        report_also_saved(&[&cluster], &back).is(expected);
    }
}

#[test]
fn a_rollout_under_way_goes_on_from_its_step() {
    let update = stepping().image("2");
    let (stable, canary) = (running_rollout(&stepping(), &[0, 1, 2, 3, 4]), running_as(&update, "canary", &[]));
    for (status, expected) in [
        (json!({"currentStepIndex": 0}), "stalls - allow"),
        (json!({"currentStepIndex": 2}), "completes stalls allow"),
        (json!({"currentStepIndex": 0, "promoteFull": true}), "completes stalls allow"),
        (json!({"currentStepIndex": 0, "abort": true}), "unknown unknown allow"),
    ] {
        let status = status.with(json!({"stableRS": "stable", "currentPodHash": "canary"}));
        let stored = [update.clone().with(json!({"status": status}))];
        report_also_saved(&[&nodes(5, 0), &stored, &stable[1..], &canary[1..]], &update).is(expected);
    }
}

#[test]
fn rules_see_the_labels_that_argo_gives_canaries_and_stable_pods() {
    let labels = |role: &str| json!({"labels": {"role": role}});
    let strategy = json!({"blueGreen": {"previewMetadata": labels("preview"), "activeMetadata": labels("active")}});
    let avoiding = |role: &str| {
        let term = json!({"labelSelector": {"matchLabels": {"role": role}}, "topologyKey": HOST});
        argo_rollout(deployment("web", 3), strategy.clone())
            .pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}))
    };
    report(&[&nodes(2, 0)], &avoiding("active")).is("stalls - warn");
    report(&[&nodes(2, 0)], &avoiding("preview")).is("completes stalls warn");
    report(&[&nodes(2, 0)], &avoiding("other")).is(HEALTHY);
}

#[test]
fn it_is_never_patched_or_denied() {
    let web = argo_rollout(classic(), json!({"canary": {}}));
    for mode in ["auto", "patch", "deny"] {
        let admission = admit(&engine(&nodes(3, 3), &["--mode", mode]), &web, None);
        assert_eq!((admission.action, &admission.stored), ("warn", &web));
    }
    report(&[&nodes(9, 0)], &rollout(2, &routed(json!([{"experiment": {}}]), false))).is("completes unknown allow");
}

#[test]
fn a_number_in_quotes_is_a_percentage() {
    // Of four replicas, 1% may be none unavailable, and 25% one.
    for (unavailable, expected) in [(json!("1"), "completes stalls warn"), (json!("25"), HEALTHY), (json!(1), HEALTHY)]
    {
        report(&[&nodes(4, 0)], &rollout(4, &json!({"canary": {"maxSurge": "1", "maxUnavailable": unavailable}})))
            .is(expected);
    }
}
