//! The rules beyond the recorded cases, each with the finding and the fixes that it gives.

use serde_json::{Value, json};

use crate::reports::{HEALTHY, report};
use crate::support::in_repository;
use crate::support::objects::*;
use crate::{classic, engine};

#[test]
fn every_code_has_an_entry_in_the_docs() {
    let page = std::fs::read_to_string(in_repository("docs/findings.md")).unwrap();
    let missing: Vec<_> =
        elbowroom::internals::finding_codes().filter(|code| !page.contains(&format!("| `{code}` |"))).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn requests_add_up_as_for_the_scheduler() {
    let container = |name: &str, cpu: &str| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
    let sidecar = |cpu| container("proxy", cpu).with(json!({"restartPolicy": "Always"}));
    let overhead =
        [object("node.k8s.io/v1", "RuntimeClass", "sandbox").with(json!({"overhead": {"podFixed": {"cpu": "250m"}}}))];
    for (spec, total) in [
        (json!({"initContainers": [container("setup", "3")]}), "3 cpu"),
        (json!({"initContainers": [sidecar("1500m")]}), "2500m cpu"),
        (json!({"initContainers": [sidecar("1"), container("setup", "2500m")]}), "3500m cpu"),
        (json!({"initContainers": [container("setup", "2500m"), sidecar("1")]}), "2500m cpu"),
        (json!({"resources": {"requests": {"cpu": "3"}}, "runtimeClassName": "sandbox"}), "3250m cpu"),
        (json!({"resources": {"limits": {"cpu": "2", "memory": "9Gi"}}}), "1 cpu and 9Gi memory"),
    ] {
        report(&[&nodes(1, 0), &overhead], &deployment("web", 1).cpu("1").pod(spec))
            .is("completes stalls warn")
            .finds("rollout-deadlock", &[&format!("Each pod requests {total}, and the nodes have room for 1")]);
    }
}

#[test]
fn a_pod_that_the_api_server_would_refuse_is_warned_of() {
    let limit = |limit: Value| {
        object("v1", "LimitRange", "bounds").spec(json!({"limits": [limit.with(json!({"type": "Container"}))]}))
    };
    let web = deployment("web", 1).cpu("2");
    for (extra, workload, why) in [
        (node(0), web.clone().pod(json!({"priorityClassName": "gold"})), "no PriorityClass gold"),
        (node(0), web.clone().pod(json!({"runtimeClassName": "kata"})), "no RuntimeClass kata"),
        (limit(json!({"default": {"cpu": "1"}})), web.clone(), "more cpu than its limit of 1 (LimitRange bounds)"),
        (limit(json!({"min": {"cpu": "3"}})), web.clone(), "at least 3 cpu"),
        (quota(json!({"limits.memory": "1Gi"})), web.clone(), "must state limits.memory"),
    ] {
        report(&[&nodes(1, 0), &[extra]], &workload).is("stalls - warn").finds("pod-rejected", &[why]);
    }
}

#[test]
fn a_runtime_class_does_not_change_the_nodes_that_a_daemon_set_targets() {
    let agent = workload("DaemonSet", "agent").cpu("1").pod(json!({"runtimeClassName": "sandbox"}));
    let class = |scheduling: Value| {
        [object("node.k8s.io/v1", "RuntimeClass", "sandbox").with(json!({"scheduling": scheduling}))]
    };
    let full_and_tainted = [node(2).tainted("dedicated"), pod("batch", "batch", 2).cpu("4")];
    report(&[&nodes(2, 0), &full_and_tainted, &class(json!({"tolerations": [{"operator": "Exists"}]}))], &agent)
        .is(HEALTHY);
    report(&[&nodes(2, 0), &class(json!({"nodeSelector": {HOST: "node-0"}}))], &agent).is("stalls - warn");
}

#[test]
fn a_quota_counts_only_the_pods_in_its_scope() {
    let web = deployment("web", 2).cpu("1").pod(json!({"priorityClassName": "system-cluster-critical"}));
    let of_class = |operator: &str| json!({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["gold"]}]}});
    let scoped = |scope: Value| report(&[&nodes(3, 0), &[quota(json!({"pods": "2"})).spec(scope)]], &web);
    for scope in [
        json!({"scopes": ["BestEffort"]}),
        json!({"scopes": ["Terminating"]}),
        json!({"scopes": ["CrossNamespacePodAffinity"]}),
        of_class("In"),
    ] {
        scoped(scope).is(HEALTHY);
    }
    for scope in [json!({"scopes": ["NotBestEffort", "NotTerminating"]}), of_class("NotIn")] {
        scoped(scope)
            .is("completes stalls warn")
            .finds("quota-exhausted", &["has room for 2", "raise pods in ResourceQuota budget to 3"]);
    }
}

#[test]
fn preemption_frees_only_what_has_a_lower_priority() {
    let class = |policy: &str| {
        [object("scheduling.k8s.io/v1", "PriorityClass", "urgent")
            .with(json!({"value": 10, "preemptionPolicy": policy}))]
    };
    let filler = |priority: i32| [pod("batch", "batch", 1).cpu("4").spec(json!({"priority": priority}))];
    let web = deployment("web", 1).cpu("3").pod(json!({"priorityClassName": "urgent"}));
    report(&[&nodes(2, 0), &class("PreemptLowerPriority"), &filler(9)], &web).is(HEALTHY);
    report(&[&nodes(2, 0), &class("PreemptLowerPriority"), &filler(10)], &web).is("completes stalls warn");
    report(&[&nodes(2, 0), &class("Never"), &filler(9)], &web).is("completes stalls warn");
}

#[test]
fn a_read_write_once_claim_holds_its_pods_to_one_node() {
    let (once, web) = (bound_claim("data", "ReadWriteOnce", None), deployment("web", 1).claim("data"));
    report(&[&nodes(3, 0), &once], &web)
        .is("completes may-stall warn")
        .finds("single-node-volume", &["{type: Recreate}"]);
    report(&[&nodes(3, 0), &once, &running(&web, "h1", &[0])], &web.clone().image("2")).is("may-stall may-stall warn");
    report(&[&nodes(3, 0), &once], &web.clone().spec(json!({"replicas": 2}))).is("may-stall may-stall warn");
    report(&[&nodes(3, 0), &once], &web.clone().apart(HOST))
        .is("completes stalls warn")
        .finds("single-node-volume", &["cannot share"]);
    report(&[&nodes(3, 0), &once], &web.clone().cpu("3")).is("completes stalls warn");
    report(&[&nodes(3, 0), &once], &web.clone().apart(HOST).spec(json!({"replicas": 2}))).is("stalls - warn");

    report(&[&nodes(3, 0), &once], &web.clone().spec(json!({"strategy": {"type": "Recreate"}}))).is(HEALTHY);
    report(
        &[&nodes(3, 0), &once],
        &web.clone().pod(json!({"affinity": {"podAffinity": {REQUIRED: [term("web", HOST)]}}})),
    )
    .is(HEALTHY);
    report(&[&nodes(1, 0), &once], &web).is(HEALTHY);
    report(&[&nodes(3, 0)], &web).is(HEALTHY);
    let mounts_freely =
        object("storage.k8s.io/v1", "CSIDriver", "disk.example.test").spec(json!({"attachRequired": false}));
    report(&[&nodes(3, 0), &once, &[mounts_freely]], &web).is(HEALTHY);
}

#[test]
fn a_volumes_zone_label_narrows_the_nodes() {
    let [volume, claim] = bound_claim("data", "ReadWriteMany", None);
    let web = deployment("web", 2).apart(HOST).claim("data").unavailable(1);
    let in_zones =
        |key: &str, zones: &str| report(&[&nodes(3, 3), &[volume.clone().labelled(key, zones), claim.clone()]], &web);
    in_zones(ZONE, "zone-a")
        .is("stalls - deny")
        .finds("replicas-unplaceable", &["2 cannot reach the volume of claim data"]);
    in_zones("failure-domain.beta.kubernetes.io/zone", "zone-a__zone-c").is(HEALTHY);
}

#[test]
fn a_stateful_sets_claims_pin_each_ordinal() {
    let db = stateful_set("db", 2).apart(HOST).spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}));
    let pinned = |nodes: [&str; 2]| {
        [0, 1].map(|it| bound_claim(&format!("data-db-{it}"), "ReadWriteOnce", Some((HOST, nodes[it])))).concat()
    };
    report(&[&nodes(3, 0), &pinned(["node-0", "node-2"])], &db).is(HEALTHY);
    report(&[&nodes(3, 0), &pinned(["node-1", "node-1"])], &db).is("stalls - deny");
}

#[test]
fn a_rollout_that_is_stuck_is_judged_from_where_it_stands() {
    let stuck = classic().image("2");
    let mut surge = running(&stuck, "h2", &[0]);
    surge[2] = surge[2].take().with(json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}}));
    let cluster = [&nodes(3, 0)[..], &running(&classic(), "h1", &[0, 1, 2])[1..], &surge].concat();
    report(&[&cluster], &stuck).is("stalls - allow").finds("rollout-deadlock", &["maxUnavailable: 1"]);
    report(&[&cluster], &stuck.clone().unavailable(1)).is(HEALTHY);
    report(&[&cluster], &stuck.clone().image("3")).is("stalls - patch");
    report(&[&cluster], &classic().unavailable(0)).is("completes stalls warn");
}

#[test]
fn a_tainted_empty_domain_is_fixed_by_honouring_taints() {
    let web = deployment("web", 4).pod(json!({"topologySpreadConstraints": [hard_spread("web", HOST)]}));
    report(&[&nodes(3, 0), &[node(3).tainted("node-role.kubernetes.io/control-plane")]], &web)
        .is("stalls - warn")
        .finds("replicas-unplaceable", &["counts 4 nodes, and 3 can take a pod", "set nodeTaintsPolicy: Honor"]);
}

#[test]
fn a_label_that_no_node_has_comes_with_the_nearest_real_one() {
    let cluster = [
        node(0).labelled("node-role.kubernetes.io/control-plane", "").labelled("pool", "general").labelled(ZONE, "a"),
        node(1).labelled(ZONE, "b"),
    ];
    let web = deployment("web", 1);
    for (key, real) in
        [("node", HOST), ("kubernetes.io/hostnmae", HOST), ("failure-domain.beta.kubernetes.io/zone", ZONE)]
    {
        report(&[&cluster], &web.clone().apart(key))
            .is("completes completes warn")
            .finds("unknown-topology-key", &[&format!("use topologyKey: {real}")]);
    }
    for (selector, real) in [
        (json!({"node-role.kubernetes.io/master": ""}), "write node-role.kubernetes.io/control-plane"),
        (json!({"Pool": "general"}), "write pool"),
        (json!({"pool": "genral"}), "write general"),
    ] {
        report(&[&cluster], &web.clone().pod(json!({"nodeSelector": selector})))
            .is("stalls - warn")
            .finds("no-node-fits", &[])
            .finds("unknown-node-label", &[real]);
    }
    let mixed = [node(0).labelled("ikind", "spot"), node(1).labelled("iKind", "spot")];
    report(&[&mixed], &web.pod(json!({"nodeSelector": {"ikind": "spot"}})))
        .is("completes completes warn")
        .finds("label-case-mismatch", &["spelt iKind on 1 node"]);
}

#[test]
fn a_broad_selector_names_what_it_catches() {
    let in_release = |it: Value| it.spec(json!({"template": {"metadata": {"labels": {"release": "shop"}}}}));
    let broad = json!({"labelSelector": {"matchLabels": {"release": "shop"}}, "topologyKey": HOST});
    let web = in_release(deployment("web", 1)).pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [broad]}}}));
    report(&[&nodes(4, 0), &running(&in_release(deployment("worker", 1)), "h1", &[0])], &web)
        .is("completes completes warn")
        .finds("selector-too-broad", &["release=shop", "Deployment worker", "select app=web"]);
}

#[test]
fn some_findings_are_kept_out_of_admission() {
    let web = deployment("web", 2);
    report(
        &[&nodes(3, 3)],
        &web.clone().pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("wbe", HOST)]}}})),
    )
    .is(HEALTHY)
    .finds("selector-matches-nothing", &["app=wbe", "select app=web"]);
    report(&[&nodes(3, 3)], &web.pod(json!({"topologySpreadConstraints": [hard_spread("web", ZONE)]})))
        .is(HEALTHY)
        .finds("spread-drifts", &["add matchLabelKeys: [pod-template-hash]"]);
}

fn node_pool(spec: Value) -> [Value; 1] {
    [object("karpenter.sh/v1", "NodePool", "general").with(json!({"status": {"resources": {"cpu": "12"}}})).spec(spec)]
}

#[test]
fn karpenter_cures_what_its_pools_can_cure_within_their_limits() {
    let (strict, by_zone) = (classic().unavailable(0), deployment("web", 3).apart(ZONE));
    let offering = |key: &str, values: &[&str]| json!({"template": {"spec": {"requirements": [{"key": key, "operator": "In", "values": values}]}}});
    let open = node_pool(json!({"limits": {"cpu": "100"}}));
    report(&[&nodes(3, 3), &open], &strict).is("completes may-stall allow").finds("needs-new-nodes", &[]);
    report(&[&nodes(3, 3), &open], &deployment("web", 9).cpu("6")).is("may-stall may-stall allow");
    report(&[&nodes(3, 3), &open], &by_zone).is("completes may-stall patch");
    report(&[&nodes(3, 3), &open], &by_zone.clone().unavailable(0)).is("completes may-stall warn");
    report(&[&nodes(3, 3), &node_pool(offering(ZONE, &["zone-a", "zone-d"]))], &by_zone)
        .is("completes may-stall allow");

    report(&[&nodes(3, 3), &node_pool(json!({"limits": {"cpu": "12"}}))], &strict).is("completes stalls deny");
    report(&[&nodes(3, 3), &node_pool(json!({"limits": {"cpu": "13"}}))], &deployment("web", 5).apart(HOST))
        .is("stalls - warn");
    report(&[&nodes(3, 3), &node_pool(json!({"replicas": 3}))], &strict).is("completes stalls deny");
    let tainted = node_pool(json!({"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}}));
    report(&[&nodes(3, 3), &tainted], &strict).is("completes stalls deny");

    let on_arm = deployment("web", 1).pod(json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}}));
    report(&[&nodes(3, 3), &node_pool(offering("kubernetes.io/arch", &["amd64", "arm64"]))], &on_arm)
        .is("may-stall may-stall allow");
    report(&[&nodes(3, 3), &node_pool(offering("kubernetes.io/arch", &["amd64"]))], &on_arm).is("stalls - warn");
}

#[test]
fn cluster_autoscaler_cures_what_its_groups_can_cure() {
    let status = |group: &str, most: u32| {
        let status = format!("nodeGroups:\n- name: {group}\n  health: {{cloudProviderTarget: 3, maxSize: {most}}}\n");
        [object("v1", "ConfigMap", "cluster-autoscaler-status")
            .with(json!({"metadata": {"namespace": "kube-system"}, "data": {"status": status}}))]
    };
    let (strict, hungry) = (classic().unavailable(0), deployment("web", 3).cpu("3"));
    report(&[&nodes(3, 3), &status("https://example.test/instanceGroups/node-grp", 4)], &strict)
        .is("completes may-stall allow");
    report(&[&nodes(3, 3), &status("node", 4)], &deployment("web", 5).apart(HOST)).is("stalls - warn");
    report(&[&nodes(3, 3), &status("node", 3)], &strict).is("completes stalls deny");
    report(
        &[&nodes(3, 3), &status("node", 9)],
        &deployment("web", 1).apart(HOST).unavailable(0).pod(json!({"nodeSelector": {HOST: "node-0"}})),
    )
    .is("completes stalls deny");

    let untold = status("a-group-that-names-no-node", 9);
    for workload in [&hungry, &classic(), &strict] {
        report(&[&nodes(3, 3), &untold], workload).is("completes may-stall warn");
    }
    for (elastic, action) in [("yes", "allow"), ("no", "deny")] {
        assert_eq!(
            engine(&[&nodes(3, 3)[..], &untold].concat(), &["--elastic", elastic]).check(&strict, None).unwrap()["action"],
            action
        );
    }
}
