//! Repairs, injections and denials that would leave a workload worse off.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, engine, respond};

fn max_unavailable(stored: &Value) -> &Value {
    &stored["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"]
}

fn autoscaler_status(namespace: &str, status: &str) -> Value {
    let config_map = object("v1", "ConfigMap", "cluster-autoscaler-status").with(json!({"data": {"status": status}}));
    config_map.with(json!({"metadata": {"namespace": namespace}}))
}

fn labelled_nodes(key: &str, value: &str) -> Vec<Value> {
    nodes(3, 0).into_iter().map(|node| node.labelled(key, value)).collect()
}

#[test]
fn no_mode_repairs_a_rollout_into_an_outage() {
    let web = deployment("web", 10).cpu("250m");
    let cluster = [nodes(3, 0), running(&web, "h1", &[0, 0, 0, 0, 1, 1, 1, 2, 2, 2])].concat();
    for mode in ["auto", "patch"] {
        let admitted = admit(&engine(&cluster, &["--mode", mode]), &web.clone().cpu("2500m"), Some(&web));
        assert_eq!((admitted.action, max_unavailable(&admitted.stored)), ("deny", &Value::Null), "{mode}");
    }
}

#[test]
fn a_repair_leaves_no_fewer_serving_than_the_stuck_rollout_would() {
    // The old pods would grow to 5, and only 3 new ones fit.
    let web = deployment("web", 2).cpu("250m");
    let cluster = [nodes(3, 0), running(&web, "h1", &[0, 1])].concat();
    let update = web.clone().cpu("2500m").spec(json!({"replicas": 5}));
    let admitted = admit(&engine(&cluster, &["--mode", "patch"]), &update, Some(&web));
    assert_eq!(max_unavailable(&admitted.stored), &Value::Null);
}

#[test]
fn a_node_that_may_come_is_no_ground_to_stop_a_pod() {
    let web = deployment("web", 3).apart(ZONE);
    let cluster = [nodes(3, 3), running(&web, "h1", &[0, 1, 2]), vec![object("karpenter.sh/v1", "NodePool", "any")]];
    let engine = engine(&cluster.concat(), &[]);
    let repair = |cpu| max_unavailable(&admit(&engine, &web.clone().cpu(cpu), Some(&web)).stored).clone();
    assert_eq!([repair("1"), repair("100")], [json!("34%"), Value::Null]);
}

#[test]
fn auto_makes_only_gentle_repairs_and_suggests_the_rest() {
    // Any old pod closes the only zone to new ones.
    let unlike = term("web", ZONE).with(json!({"mismatchLabelKeys": ["pod-template-hash"]}));
    let web = deployment("web", 8).pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [unlike]}}}));
    let cluster = [nodes(1, 1), running(&web, "h1", &[0; 8])].concat();
    let update = web.clone().image("2");
    let denied = respond(
        &engine(&cluster, &[]),
        "/validate",
        &admit(&engine(&cluster, &[]), &update, Some(&web)).stored,
        Some(&web),
    );
    assert!(text(&denied["status"]["message"]).contains("maxUnavailable: 8 (downtime"), "{denied}");
    assert_eq!(max_unavailable(&admit(&engine(&cluster, &["--mode", "patch"]), &update, Some(&web)).stored), "100%");
}

#[test]
fn an_earlier_repair_is_withdrawn_from_a_bad_release_but_outlasts_a_cordon() {
    let stored = admit(&engine(&nodes(3, 0), &["--spread", "off"]), &classic(), None).stored;
    let cluster = [nodes(3, 0), running(&stored, "h1", &[0, 1, 2])].concat();
    for bad in [stored.clone().cpu("100"), stored.clone().pod(json!({"priorityClassName": "missing"}))] {
        let admitted = admit(&engine(&cluster, &["--spread", "off"]), &bad, Some(&stored));
        assert_eq!((max_unavailable(&admitted.stored), admitted.codes()[0]), (&json!("25%"), "repair-undone"));
    }
    let replaced = admit(&engine(&cluster, &[]), &classic().cpu("100"), Some(&stored));
    assert_eq!(max_unavailable(&replaced.stored), &Value::Null);

    let cordoned = engine(&[cluster, vec![node(0).cordoned()]].concat(), &[]);
    assert_eq!(max_unavailable(&admit(&cordoned, &stored.clone().image("2"), Some(&stored)).stored), "34%");
}

#[test]
fn a_deployment_applied_over_its_orphans_keeps_their_template() {
    let plain = deployment("web", 2);
    let injected = admit(&engine(&nodes(1, 0), &[]), &plain, None).stored;
    for earlier in [&plain, &injected] {
        let objects = running(earlier, "h1", &[0, 1]);
        let orphan = objects[1].clone().with(json!({"metadata": {"ownerReferences": null}}));
        // The cache may not have seen the orphaning yet.
        for set in [orphan, objects[1].clone()] {
            let engine = engine(&[&nodes(3, 3), &objects[2..], &[set]].concat(), &[]);
            assert_eq!(admit(&engine, &plain, None).stored["spec"]["template"], earlier["spec"]["template"]);
            let changed = admit(&engine, &plain.clone().image("2"), None).stored;
            assert_eq!(items(&changed["spec"]["template"]["spec"]["topologySpreadConstraints"]).count(), 2);
        }
    }
}

#[test]
fn a_create_that_adopts_running_pods_is_denied_only_as_an_update_would_be() {
    let web = classic().unavailable(0);
    let mut orphans = running(&web, "h1", &[0, 1, 2]).split_off(1);
    orphans[0]["metadata"]["ownerReferences"] = json!([]);
    let engine = engine(&[nodes(3, 0), orphans].concat(), &[]);
    assert_eq!([&web, &web.clone().image("2")].map(|manifest| admit(&engine, manifest, None).action), ["warn", "deny"]);
}

#[test]
fn a_daemon_set_adopts_its_orphans() {
    let orphans = (0..3).map(|node| pod(&format!("agent-x{node}"), "agent", node).host_port(9100));
    let engine = engine(&nodes(3, 0).into_iter().chain(orphans).collect::<Vec<_>>(), &[]);
    assert_eq!(engine.check(&workload("DaemonSet", "agent").host_port(9100), None).unwrap()["apply"], "completes");
}

#[test]
fn a_lone_replica_is_denied_only_for_a_written_value_or_at_its_update() {
    let web = deployment("web", 1).apart(HOST);
    let empty = engine(&nodes(1, 0), &[]);
    let [warning] = &admit(&empty, &web, None).warnings[..] else { panic!("not one warning") };
    assert!(warning.ends_with("Fix: add 1 node. [rollout-deadlock]"), "{warning}");
    assert_eq!(admit(&empty, &web.clone().unavailable(0), None).action, "deny");

    let of_a_chart = web.annotated("meta.helm.sh/release-name", "vault");
    let installed = engine(&[nodes(1, 0), running(&of_a_chart, "h1", &[0])].concat(), &[]);
    let denial = respond(&installed, "/validate", &of_a_chart.clone().image("2"), Some(&of_a_chart));
    for words in ["Helm release vault manages it", "kubectl label --overwrite namespace shop elbowroom.dev/mode=warn"] {
        assert!(text(&denial["status"]["message"]).contains(words), "{denial}");
    }
}

#[test]
fn a_stall_that_something_unseen_could_cure_is_repaired_but_not_denied() {
    let tolerating = namespace(NAMESPACE)
        .annotated("scheduler.alpha.kubernetes.io/defaultTolerations", r#"[{"key":"team","operator":"Exists"}]"#);
    let fargate =
        node(3).labelled("eks.amazonaws.com/compute-type", "fargate").tainted("eks.amazonaws.com/compute-type");
    let at_its_maximum = "nodeGroups:\n- name: gke-c-pool-1-grp\n  health: {cloudProviderTarget: 3, maxSize: 3}\n";
    let gke = [
        labelled_nodes("cloud.google.com/gke-nodepool", "pool"),
        vec![autoscaler_status("kube-system", at_its_maximum)],
    ];
    for (extra, reason) in [
        (vec![tolerating.clone(), node(3).tainted("team")], "default tolerations"),
        (vec![fargate], "Fargate profile"),
        (gke.concat(), "auto-provisioning"),
    ] {
        let engine = engine(&[nodes(3, 0), extra].concat(), &[]);
        assert_eq!(admit(&engine, &classic(), None).action, "patch", "{reason}");
        let report = engine.check(&classic().unavailable(0), None).unwrap();
        assert!(report["action"] == "warn" && text(&report["findings"][0]["message"]).contains(reason), "{report}");
    }
    let other_taint = engine(&[nodes(3, 0), vec![tolerating, node(3).tainted("gpu")]].concat(), &[]);
    assert_eq!(admit(&other_taint, &classic().unavailable(0), None).action, "deny");

    let scaled_down = engine(&[nodes(3, 0), vec![autoscaler("web", 2)]].concat(), &[]);
    assert_eq!(admit(&scaled_down, &deployment("web", 5).apart(HOST), None).action, "warn");
}

#[test]
fn a_snapshot_remembers_that_the_autoscaler_could_not_be_read() {
    let forbidden = json!({"apiVersion": "elbowroom.dev/v1", "kind": "Forbidden", "metadata": {"name": "configmaps"}});
    let saved = crate::run_on(&[nodes(3, 0), vec![forbidden]].concat(), "snapshot").json();
    let objects: Vec<_> = items(&saved["items"]).cloned().collect();
    let action = |flags: &str| {
        let arguments = format!("check -f examples/demo/2-written-zero.yaml -o json {flags}");
        crate::run_on(&objects, &arguments).json()["workloads"][0]["action"].take()
    };
    assert_eq!([action(""), action("--elastic no")], ["warn", "deny"]);
}

#[test]
fn pods_of_a_namespace_that_runs_on_fargate_are_not_judged() {
    let cluster =
        [nodes(3, 0), vec![node(3).labelled("eks.amazonaws.com/compute-type", "fargate").tainted("fargate")]].concat();
    let verdict = |neighbour: Value| {
        engine(&[cluster.clone(), vec![neighbour]].concat(), &[]).check(&classic(), None).unwrap()["nextRollout"].take()
    };
    let elsewhere = pod("db", "db", 3).with(json!({"metadata": {"namespace": "other"}}));
    assert_eq!([verdict(pod("db", "db", 3)), verdict(elsewhere)], ["unknown", "stalls"]);
}

#[test]
fn a_pool_serves_only_the_labels_that_it_or_its_provider_sets() {
    let action = |pools: &[Value], key: &str| {
        let cluster = [&labelled_nodes(key, "x"), pools].concat();
        admit(&engine(&cluster, &[]), &deployment("web", 4).apart(HOST).pod(json!({"nodeSelector": {key: "x"}})), None)
            .action
    };
    let karpenter = [object("karpenter.sh/v1", "NodePool", "general")];
    let gke = [node(9).labelled("cloud.google.com/gke-nodepool", "nap-e2-standard-2-x")];
    for key in
        ["karpenter.k8s.aws/instance-family", "kubernetes.azure.com/os-sku", "topology.ebs.csi.aws.com/zone", ZONE]
    {
        assert_eq!(action(&karpenter, key), "allow", "{key}");
    }
    assert_eq!(action(&gke, "cloud.google.com/gke-spot"), "allow");
    for key in
        ["eks.amazonaws.com/nodegroup", "kubernetes.azure.com/agentpool", "node-role.kubernetes.io/infra", "team"]
    {
        assert_eq!([action(&karpenter, key), action(&gke, key)], ["deny"; 2], "{key}");
    }

    let launched = node(0).labelled("karpenter.sh/nodepool", "general").labelled("cloud.example.test/tier", "x");
    assert_eq!(action(&[karpenter[0].clone(), launched], "cloud.example.test/tier"), "allow");
}

#[test]
fn only_the_operator_names_where_an_autoscaler_reports() {
    let cluster = [nodes(3, 0), vec![autoscaler_status("tenant", "")]].concat();
    let action = |flags: &[&str]| admit(&engine(&cluster, flags), &classic().unavailable(0), None).action;
    assert_eq!([action(&[]), action(&["--autoscaler-namespaces", "kube-system, tenant"])], ["deny", "warn"]);
    assert!(crate::run_on(&cluster, "audit").stderr.contains("ignored ConfigMap tenant/cluster-autoscaler-status"));
}
