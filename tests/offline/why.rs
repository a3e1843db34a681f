//! `why`: who is in a pod's way, and what would let it in.

use serde_json::{Value, json};

use crate::stuck::{nodes_at, owned_by, unready, waiting};
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{assert_text, run_on};

/// An operator's pod of this workload's template, which the scheduler has refused.
fn pending(workload: Value) -> Value {
    let pod = pod("db-0", "db", 0).with(workload["spec"]["template"].clone());
    unschedulable(owned_by(pod, "db.test/v1", "Cluster", "db"), "0/3 nodes are available")
}

fn db() -> Value {
    deployment("db", 1)
}

fn why(cluster: &[&[Value]], subject: &str) -> Value {
    let output = run_on(&cluster.concat(), &format!("why {subject} -n shop -o json"));
    assert_eq!(output.code, Some((output.json()["stuck"] == true).into()), "{output:?}");
    output.json()
}

fn fixes(answer: &Value) -> Vec<&str> {
    items(&answer["findings"]).flat_map(|finding| items(&finding["fixes"])).map(text).collect()
}

#[track_caller]
fn assert_says(answer: &Value, words: &str) {
    assert!(answer["stuck"] == true && answer["findings"].to_string().contains(words), "no {words:?} in {answer:#}");
}

/// Each node has 1500m free, and a pod of `web` that could go to another.
fn fragmented() -> Vec<Value> {
    let cache = running(&deployment("cache", 3).cpu("1500m").apart(HOST).unavailable(1), "h1", &[0, 1, 2]);
    [nodes(3, 0), cache, running(&deployment("web", 3).cpu("1"), "h1", &[0, 1, 2])].concat()
}

#[test]
fn the_text_fits_one_screen() {
    let others = [node(3).tainted("dedicated"), node(4).cordoned(), sized(node(5), json!({"cpu": "2"}))];
    let output = run_on(&[&fragmented()[..], &others, &[pending(db().cpu("2500m"))]].concat(), "why db-0 -n shop");
    assert_text("why.txt", &output.stdout);

    let crowd = running(&deployment("web", 600).cpu("1"), "h1", &Vec::from_iter((0..600).map(|it| it / 3)));
    let tainted = (200..230).map(|index| node(index).tainted(&format!("team-{index}")));
    let cluster = [nodes(200, 3), tainted.collect(), crowd, vec![pending(db().cpu("3"))]].concat();
    let printed = run_on(&cluster, "why db-0 -n shop").stdout;
    assert!(printed.lines().count() <= 32 && printed.lines().all(|line| line.len() <= 100), "{printed}");
    assert!(printed.contains("node-0 and 199 more") && printed.contains("move 2 pods"), "{printed}");
}

#[test]
fn fragmented_room_is_told_from_a_shortage_and_from_small_nodes() {
    let full = [nodes(3, 0), running(&deployment("web", 3).cpu("3500m"), "h1", &[0, 1, 2])].concat();
    let daemons = [nodes(3, 0), running_set(&workload("DaemonSet", "agent").cpu("2"), &[0, 1, 2])].concat();
    for (cluster, cpu, words, first_fix) in [
        (
            fragmented(),
            "2500m",
            "4500m free in all, but at most 1500m on one: the room is fragmented",
            "move 1 pod: cordon node-0, evict shop/web-h1-0,",
        ),
        (full.clone(), "2500m", "only 1500m free in all: that is a real shortage", "add a node like node-0"),
        (full, "5", "has 4: no node is large enough", "lower the cpu request"),
        (daemons, "3", "less what must stay there: no node is large enough", "lower the cpu request"),
    ] {
        let answer = why(&[&cluster, &[pending(db().cpu(cpu))]], "db-0");
        assert_says(&answer, words);
        assert!(fixes(&answer)[0].starts_with(first_fix), "{answer:#}");
    }
}

#[test]
fn the_fewest_pods_move_and_none_that_may_not() {
    let small = running(&deployment("small", 4).cpu("750m"), "h1", &[0, 0, 0, 0]);
    let large = |change: fn(Value) -> Value| {
        with_pods_changed(running(&deployment("large", 1).cpu("1500m"), "h1", &[1]), change)
    };
    let fixed = running_set(
        &workload("DaemonSet", "agent").cpu("1500m").pod(json!({"nodeSelector": {"fixed": "yes"}})),
        &[1, 2],
    );
    let cluster =
        [node(0), node(1).labelled("fixed", "yes"), node(2).labelled("fixed", "yes").labelled("spare", "yes")];
    let avoids_the_spare = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
        {"nodeSelectorTerms": [{"matchExpressions": [{"key": "spare", "operator": "DoesNotExist"}]}]}}}});
    let pod = [pending(db().cpu("2500m").pod(avoids_the_spare))];
    let first_fix = |large: &[Value], more: &[Value]| {
        fixes(&why(&[&cluster, &small, &fixed, large, more, &pod], "db-0"))[0].to_owned()
    };

    let moved = first_fix(&large(|pod| pod), &[]);
    assert!(moved.starts_with("move 1 pod: cordon node-1") && moved.contains("shop/large may be down"), "{moved}");
    let budget = |app| disruption_budget(app, json!({"maxUnavailable": 0}));
    for (large, more) in [
        (large(|pod| pod), vec![budget("large")]),
        (large(|pod| pod.with(json!({"metadata": {"ownerReferences": null}}))), vec![]),
        (large(|pod| pod.annotated("karpenter.sh/do-not-disrupt", "true")), vec![]),
        (large(|pod| pod.spec(json!({"nodeSelector": {HOST: "node-1"}}))), vec![]),
    ] {
        assert!(first_fix(&large, &more).starts_with("move 2 pods: cordon node-0"), "{}", first_fix(&large, &more));
    }
    assert!(first_fix(&large(|pod| pod), &[budget("large"), budget("small")]).starts_with("add a node"));
}

#[test]
fn the_holder_of_a_port_a_claim_or_a_domain_is_named() {
    let edge = running_set(&in_namespace(workload("DaemonSet", "svclb"), "kube-system").host_port(80), &[0]);
    let answer = why(&[&[node(0), node(1).tainted("gpu")], &edge, &[pending(db().host_port(80))]], "db-0");
    let lines = json!([{"names": ["node-0"], "refusedBy": ["NodePorts"], "holders": ["kube-system/svclb-0"]},
        {"names": ["node-1"], "refusedBy": ["TaintToleration"], "holders": []}]);
    assert_eq!(
        (&answer["nodes"], &answer["subject"]),
        (&lines, &json!({"kind": "Pod", "namespace": "shop", "name": "db-0"}))
    );
    assert_says(&answer, "DaemonSet kube-system/svclb");

    let writer = running(&deployment("writer", 1).claim("data"), "h1", &[1]);
    let answer = why(
        &[&nodes(2, 0), &bound_claim("data", "ReadWriteOncePod", None), &writer, &[pending(db().claim("data"))]],
        "db-0",
    );
    assert_eq!(
        answer["nodes"],
        json!([{"names": ["node-0", "node-1"], "refusedBy": ["VolumeRestrictions"], "holders": ["shop/writer-h1-0"]}])
    );

    let mounting =
        unready(pod("db-0", "db", 0).with(db().claim("data")["spec"]["template"].take()), waiting("ContainerCreating"));
    let answer = why(&[&nodes(2, 0), &bound_claim("data", "ReadWriteOnce", None), &writer, &[mounting]], "db-0");
    assert_says(&answer, "since pod writer-h1-0 holds it on node-1");

    let in_one_zone = why(&[&nodes(2, 1), &[pod("other", "db", 1), pending(db().apart(ZONE))]], "db-0");
    assert_eq!(
        in_one_zone["nodes"],
        json!([{"names": ["node-0", "node-1"], "refusedBy": ["InterPodAffinity"], "holders": ["shop/other"]}])
    );
}

#[test]
fn the_pod_that_its_affinity_needs_is_no_holder() {
    let near =
        json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("cache", HOST)]}}});
    let [cache, web] =
        [("cache", "2"), ("web", "1")].map(|(name, cpu)| running(&deployment(name, 1).cpu(cpu), "h1", &[0]));
    let holders = |cpu| {
        why(&[&nodes(2, 0), &cache, &web, &[pending(db().cpu(cpu).pod(near.clone()))]], "db-0")["nodes"][0]["holders"]
            .take()
    };
    assert_eq!([holders("2"), holders("3")], [json!(["shop/web-h1-0"]), json!([])]);
}

#[test]
fn a_deleted_pod_holds_its_room_once_it_is_overdue() {
    let old = terminating(pod("old", "old", 0).with(deployment("old", 1).cpu("3")["spec"]["template"].take()));
    let pods = [old.with(json!({"metadata": {"finalizers": ["example.test/report"]}})), pending(db().cpu("2"))];
    let soon = why(&[&nodes_at(1)[..1], &pods], "db-0");
    assert!(soon["stuck"] == false && text(&soon["state"]).contains("waits for a pod that is terminating"), "{soon}");
    let later = why(&[&nodes_at(60)[..1], &pods], "db-0");
    assert_eq!(later["nodes"][0]["holders"], json!(["shop/old"]));
    assert_says(&later, "get the controller behind example.test/report to finish");
}

#[test]
fn other_causes_get_their_own_words_and_ways_out() {
    for (cluster, workload, words) in [
        (vec![node(0).cordoned()], db(), "uncordon node-0"),
        (vec![node(0).tainted("gpu")], db(), "tolerate the taint gpu"),
        (
            vec![node(0), unbound_claim("data", Some("fast")), storage_class("disk", DRIVER)],
            db().claim("data"),
            "StorageClass fast, which does not exist",
        ),
        (nodes(1, 0), db(), "although by the model node-0 would take it. The scheduler says: 0/3 nodes"),
        (nodes(1, 0), db().pod(json!({"schedulerName": "volcano"})), "outside the model"),
    ] {
        assert_says(&why(&[&cluster, &[pending(workload)]], "cluster/db"), words);
    }
}

#[test]
fn a_deadlocked_rollout_gets_its_workloads_fixes_and_one_that_goes_on_only_waits() {
    let rolling = |web: Value| {
        let new =
            with_pods_changed(running(&web.clone().image("2"), "h2", &[0]), |pod| unschedulable(pod, "3 node(s)"));
        [&nodes(3, 0)[..], &running(&web, "h1", &[0, 1, 2])[1..], &new].concat()
    };
    for subject in ["deploy/web", "deployments.apps web", "web", "rs/web-h2", "web-h2-0", "pod/web-h2-0"] {
        let answer = why(&[&rolling(classic())], subject);
        assert_says(&answer, "rollout-deadlock");
        assert!(fixes(&answer)[0].contains("maxUnavailable: 1"), "{answer:#}");
        assert_eq!(answer["nodes"][0]["holders"], json!(["shop/web-h1-0", "shop/web-h1-1", "shop/web-h1-2"]));
        let answer = why(&[&rolling(classic().unavailable(1))], subject);
        assert!(answer["stuck"] == false && text(&answer["state"]).contains("waits for old pods"), "{answer:#}");
    }
    assert_eq!(why(&[&rolling(classic())], "web-h1-0")["stuck"], false);
}

#[test]
fn a_deployment_that_will_replace_its_pod_on_a_dead_node_is_not_stuck_and_that_pod_is() {
    let pods = with_pods_changed(running(&deployment("web", 1), "h1", &[1]), |pod| unready(pod, json!({})));
    let cluster = [&[node(0), node(1).dead()], &pods[..]];
    let answer = why(&cluster, "deploy/web");
    assert!(answer["stuck"] == false && text(&answer["state"]).contains("its node node-1 is not Ready"), "{answer}");
    assert_says(&why(&cluster, "web-h1-0"), "restore the node");
}

#[test]
fn what_does_not_exist_is_an_error_with_a_hint_and_what_has_finished_is_not() {
    let done = pod("done", "done", 0).with(json!({"status": {"phase": "Succeeded"}}));
    let cluster = [nodes(1, 0), vec![done, classic(), stateful_set("web", 0)]].concat();
    for (subject, words) in [
        ("deploy/web", "try -n with shop"),
        ("deploy/wbe -n shop", "the nearest name is web"),
        ("daemonset/web -n shop", "has no pod, workload or owner"),
        ("web -n shop", "could be Deployment/web and StatefulSet/web"),
    ] {
        let output = run_on(&cluster, &format!("why {subject}"));
        assert!(output.code == Some(2) && output.stderr.contains(words), "{output:?}");
    }
    assert_eq!(why(&[&cluster], "done")["state"], "It has finished.");
}
