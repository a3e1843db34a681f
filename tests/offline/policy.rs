//! Modes, the never-denied list, and what is said.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, classic, engine, respond};

const MODE: &str = "elbowroom.dev/mode";

/// Three nodes, each with a pod of `deployment`.
fn running_on_three(deployment: &Value) -> Vec<Value> {
    [nodes(3, 0), running(deployment, "h1", &[0, 1, 2])].concat()
}

#[test]
fn the_denial_gives_the_numbers_the_cause_and_the_ways_out() {
    let cluster = [nodes(3, 0), vec![node(3).tainted("node-role.kubernetes.io/control-plane")]].concat();
    let response = respond(&engine(&cluster, &[]), "/validate", &classic().unavailable(0), None);
    assert_eq!(
        response["status"]["message"],
        "Deployment shop/web could never be updated.\n  \
         Its 3 replicas must run on different nodes (podAntiAffinity on kubernetes.io/hostname), and 3 of 4 nodes can \
         take them (1 is tainted node-role.kubernetes.io/control-plane). With maxUnavailable: 0 no old pod may stop \
         until a 4th pod runs. Any one of these fixes it:\n  \
         - set spec.strategy.rollingUpdate.maxUnavailable: 1 (2 of 3 keep serving)\n  \
         - add 1 node\n  \
         - add matchLabelKeys: [pod-template-hash] to the term (all 3 keep serving; old and new pods may share a node)\n  \
         - run 2 replicas\n  \
         To apply it as it is, set elbowroom.dev/mode=warn as its annotation or as its namespace's label. [rollout-deadlock]"
    );
    assert_eq!(
        response["auditAnnotations"],
        json!({"apply": "completes", "next-rollout": "stalls", "findings": "rollout-deadlock"})
    );
}

#[test]
fn each_mode_acts_as_documented() {
    let (by_port, single) = (
        deployment("web", 3).host_port(80).unavailable(0),
        deployment("web", 1).apart(HOST).pod(json!({"nodeSelector": {HOST: "node-0"}})),
    );
    let workloads = [classic(), classic().unavailable(0), by_port, single, deployment("web", 4).apart(HOST)];
    for (mode, actions) in [
        ("auto", ["patch", "deny", "warn", "warn", "deny"]),
        ("patch", ["patch", "patch", "patch", "patch", "deny"]),
        ("deny", ["deny"; 5]),
        ("warn", ["warn"; 5]),
        ("off", ["allow"; 5]),
    ] {
        let engine = engine(&nodes(3, 0), &["--mode", mode]);
        assert_eq!(workloads.each_ref().map(|it| admit(&engine, it, None).action), actions, "{mode}");
    }
}

#[test]
fn the_annotation_beats_the_label_beats_the_flag_but_not_an_opt_out() {
    let written = classic().unavailable(0);
    let admitted = |label: &str, workload: &Value| {
        admit(
            &engine(&[nodes(3, 0), vec![namespace(NAMESPACE).labelled(MODE, label)]].concat(), &["--mode", "deny"]),
            workload,
            None,
        )
    };
    assert_eq!(admitted("warn", &written).action, "warn");
    assert_eq!(admitted("warn", &written.clone().annotated(MODE, "patch")).action, "patch");
    let insisting = written.clone().annotated(MODE, "deny");
    let opted_out = admitted("off", &insisting);
    assert_eq!((opted_out.action, opted_out.stored, opted_out.warnings), ("allow", insisting, Vec::new()));

    let misspelt = admitted("warn", &written.annotated(MODE, "Wran"));
    assert_eq!(misspelt.action, "warn");
    assert!(misspelt.warnings.iter().any(|it| it.contains(r#"annotation elbowroom.dev/mode="Wran""#)));
}

#[test]
fn the_default_counts_as_written_only_if_an_apply_has_it() {
    let (engine, defaulted) = (engine(&nodes(3, 0), &[]), classic().unavailable("25%"));
    let fields = json!({"f:spec": {"f:strategy": {"f:rollingUpdate": {"f:maxUnavailable": {}}}}});
    let managed = |operation| {
        defaulted.clone().with(json!({"metadata": {"managedFields": [{"operation": operation, "fieldsV1": fields}]}}))
    };
    let applied = |manifest: &Value| {
        defaulted.clone().annotated("kubectl.kubernetes.io/last-applied-configuration", &manifest.to_string())
    };
    let submissions =
        [defaulted.clone(), applied(&classic()), managed("Update"), applied(&defaulted), managed("Apply")];
    assert_eq!(submissions.map(|it| admit(&engine, &it, None).action), ["patch", "patch", "patch", "deny", "deny"]);
}

#[test]
fn a_repair_is_the_smallest_sufficient_percentage() {
    for (replicas, percentage) in [(2, "50%"), (3, "34%"), (7, "15%"), (150, "1%")] {
        let workload = deployment("web", replicas).apart(HOST).unavailable(0);
        let admitted = admit(&engine(&nodes(replicas as usize, 0), &["--mode", "patch"]), &workload, None);
        assert_eq!(admitted.stored["spec"]["strategy"]["rollingUpdate"], json!({"maxUnavailable": percentage}));
    }
}

#[test]
fn an_update_that_cannot_finish_is_repaired_to_replace_every_old_pod() {
    let four = deployment("web", 4).apart(HOST);
    let admitted =
        admit(&engine(&running_on_three(&classic()), &["--mode", "patch"]), &four.image("2"), Some(&classic()));
    assert_eq!(admitted.stored["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], "50%");
    assert_eq!(admitted.codes(), ["repaired", "replicas-unplaceable", "spread-injected"]);
}

#[test]
fn what_is_never_denied() {
    let old = classic().unavailable(0);
    let (cluster, update) = (running_on_three(&old), old.clone().image("2"));
    let action = |cluster: &[Value], flags: &[&str], new: &Value, old: Option<&Value>| {
        admit(&engine(cluster, &[&["--mode", "deny", "--spread", "off"], flags].concat()), new, old).action
    };
    assert_eq!(action(&cluster, &[], &update, Some(&old)), "deny");

    assert_eq!(action(&cluster, &[], &old, Some(&old)), "allow", "unchanged");
    assert_eq!(action(&cluster, &[], &old.clone().labelled("team", "a"), Some(&old)), "allow", "a label");
    assert_eq!(
        action(&cluster, &[], &old.clone().unavailable("10%"), Some(&old)),
        "allow",
        "a strategy that is no worse"
    );
    assert_eq!(action(&cluster, &[], &old.clone().spec(json!({"replicas": 5})), Some(&old)), "warn", "scaling");
    assert_eq!(action(&cluster, &[], &update.clone().spec(json!({"paused": true})), Some(&old)), "warn", "paused");
    assert_eq!(
        action(
            &cluster,
            &[],
            &update.clone().with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
            Some(&old)
        ),
        "allow"
    );

    let with_history = [&cluster[..], &running(&update, "h0", &[])[1..]].concat();
    assert_eq!(action(&with_history, &[], &update, Some(&old)), "warn", "a rollback");
    let owned = update
        .clone()
        .with(json!({"metadata": {"ownerReferences": [{"kind": "Database", "name": "db", "controller": true}]}}));
    assert_eq!(action(&cluster, &[], &owned, Some(&old)), "warn", "an operator's");
    assert_eq!(action(&nodes(3, 0), &[], &owned, None), "warn", "an operator's, on create");
    let more = update.clone().spec(json!({"replicas": 4})).unavailable(2);
    assert_eq!(action(&cluster, &[], &more, Some(&old)), "warn", "every old pod is replaced");
    let cordoned = [&cluster[..], &[node(0).cordoned()]].concat();
    assert_eq!(action(&cordoned, &[], &update, Some(&old)), "warn", "already short of room");
    let by_zone = deployment("web", 3).apart(ZONE).unavailable(0);
    assert_eq!(action(&nodes(3, 3), &["--elastic", "yes"], &by_zone, None), "warn", "nodes that can grow");
}

#[test]
fn a_stale_cache_allows_with_a_warning_and_keeps_what_is_ours() {
    let mut engine = engine(&nodes(3, 0), &[]);
    let stored = admit(&engine, &classic(), None).stored;
    engine.is_stale = true;
    let created = admit(&engine, &classic().unavailable(0), None);
    assert_eq!((created.codes(), &created.stored), (vec!["cache-stale"], &classic().unavailable(0)));
    assert_eq!(admit(&engine, &classic(), Some(&stored)).stored, stored, "a replace");
    assert_eq!(admit(&engine, &stored.clone().image("2"), Some(&stored)).stored, stored.image("2"));
}

#[test]
fn a_deleted_namesake_is_not_in_the_way() {
    let leftovers = [&nodes(3, 0)[..], &running(&classic(), "h1", &[0, 1, 2])[1..]].concat();
    let report = engine(&leftovers, &[]).check(&classic().image("2").unavailable(1), None).unwrap();
    assert_eq!((text(&report["apply"]), text(&report["action"])), ("completes", "allow"));
}

#[test]
fn a_healthy_deployment_draws_only_the_announcement() {
    let preferred = |key| json!({"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("web", key)}]}}});
    let either =
        |key: &str| json!({"matchExpressions": [{"key": key, "operator": "In", "values": ["linux", "plan9"]}]});
    let not_fargate = json!({"matchExpressions": [{"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]}]});
    let on_nodes = |terms: Value| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
    let specs = [
        json!({}),
        preferred(HOST),
        preferred(ZONE),
        on_nodes(json!([either("kubernetes.io/os"), either("beta.kubernetes.io/os")])),
        on_nodes(json!([not_fargate])),
    ];
    let engine = engine(&[nodes(3, 3), vec![node(3).cordoned(), pod("db", "db", 0)]].concat(), &[]);
    for spec in specs {
        assert_eq!(
            admit(&engine, &deployment("web", 5).cpu("100m").pod(spec.clone()), None).codes(),
            ["spread-injected"],
            "{spec}"
        );
    }
}

#[test]
fn what_is_outside_the_model_passes_quietly_and_shows_in_check() {
    let gpu_node = sized(node(0), json!({"example.test/gpu": "1"})).tainted("example.test/gpu");
    let wants_gpu = classic().container(json!({"resources": {"limits": {"example.test/gpu": 1}}}));
    for (extra, workload, reason) in [
        (node(0), classic().pod(json!({"schedulerName": "volcano"})), "another scheduler"),
        (node(0), classic().pod(json!({"schedulingGates": [{"name": "quota"}]})), "scheduling gates"),
        (node(0), classic().pod(json!({"resourceClaims": [{"name": "gpu"}]})), "DeviceClass"),
        (node(0).labelled("type", "virtual-kubelet"), classic(), "virtual nodes"),
        (gpu_node, wants_gpu, "optional admission plugin"),
        (
            namespace(NAMESPACE).annotated("scheduler.alpha.kubernetes.io/node-selector", "pool=a"),
            classic(),
            "node selector",
        ),
    ] {
        let (engine, workload) =
            (engine(&[nodes(3, 0), vec![extra]].concat(), &["--spread", "off"]), workload.unavailable(0));
        assert_eq!(admit(&engine, &workload, None).action, "allow");
        let report = engine.check(&workload, None).unwrap();
        assert_eq!((text(&report["apply"]), text(&report["findings"][0]["code"])), ("unknown", "not-judged"));
        assert!(text(&report["findings"][0]["message"]).contains(reason), "{report}");
    }
}

#[test]
fn text_from_a_manifest_cannot_break_a_warning() {
    let nasty = format!("a\r\nWarning: 299 - \"forged\"\u{1b}[31m\u{202e}{}", "é".repeat(300));
    let workload =
        deployment(&nasty, 3).apart(&nasty).annotated(MODE, &nasty).pod(json!({"nodeSelector": {&nasty: &nasty}}));
    let response = respond(&engine(&nodes(3, 0), &[]), "/validate", &workload, None);
    assert!(items(&response["warnings"]).count() >= 3);
    for warning in items(&response["warnings"]).map(text) {
        assert!(
            warning.len() <= 256
                && warning.ends_with(']')
                && !warning.contains(|c: char| c.is_control() || c == '\u{202e}'),
            "{warning}"
        );
    }
}

#[test]
fn what_missed_its_repair_is_warned_of_and_not_denied() {
    let ruling = |workload: &Value| crate::respond(&engine(&nodes(3, 0), &[]), "/validate", workload, None);
    let unrepaired = ruling(&classic());
    let warnings = unrepaired["warnings"].to_string();
    assert_eq!(unrepaired["allowed"], true);
    assert!(warnings.contains("[rollout-deadlock]") && warnings.contains("was not repaired"), "{warnings}");
    for never_repaired in [classic().unavailable(0), classic().annotated("elbowroom.dev/mode", "deny")] {
        assert_eq!(ruling(&never_repaired)["allowed"], false);
    }
}

#[test]
fn a_repair_suggests_min_ready_seconds_where_nothing_would_notice_a_crash() {
    let suggests = |workload: Value| {
        let admission = admit(&engine(&nodes(3, 0), &[]), &workload, None);
        assert_eq!(admission.action, "patch");
        admission.warnings[0].contains("minReadySeconds")
    };
    let probed = classic().container(json!({"readinessProbe": {"tcpSocket": {"port": 80}}}));
    assert_eq!([classic(), probed, classic().spec(json!({"minReadySeconds": 20}))].map(suggests), [true, false, false]);
}
