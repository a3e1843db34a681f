//! The image under real kubelets, on a cluster that may be wrecked. `docs/development.md` says how to get one.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod outage;
mod why;

use std::collections::BTreeSet;
use std::time::Duration;

use cluster::Cluster;
use serde_json::{Value, json};
use support::objects::*;
use support::{in_repository, items, read_yaml, text, wait_until, wait_up_to};

/// Longer than a verdict takes to settle and be told.
const UNTIL_TOLD: Duration = Duration::from_secs(35);

fn demo(file: &str) -> Value {
    read_yaml(in_repository("examples/demo").join(file)).remove(0)
}

/// Each replica needs a node of its own.
fn apart(name: &str, replicas: u32) -> Value {
    deployment(name, replicas).apart(HOST).container(json!({"image": "registry.k8s.io/pause:3.10"}))
}

fn restarted(workload: &Value) -> Value {
    workload.clone().spec(json!({"template": {"metadata": {"annotations": {"restarted": "once"}}}}))
}

#[test]
fn installed_with_kustomize_it_says_only_what_is_true() {
    let cluster = Cluster::take();
    let manifests = cluster.folder.path().display();
    for file in ["namespace.yaml", "elbowroom.yaml", "kustomization.yaml"] {
        let shipped = std::fs::read_to_string(in_repository("webhook-manifests").join(file)).unwrap();
        let named = shipped.replace("newName: localhost/elbowroom", &format!("newName: {}", cluster.image_name));
        let named = named.replace("newTag: 0.1.0", &format!("newTag: {:?}", cluster.image_tag));
        std::fs::write(cluster.folder.path().join(file), named).unwrap();
    }
    cluster.kubectl(&format!("apply -n elbowroom -k {manifests}")).succeeded();
    the_demo_holds(&cluster);
    slow_shutdowns_and_bad_images_draw_no_false_event(&cluster);
    a_stopped_kubelet_is_told_of_until_it_is_back(&cluster);
    cluster.kubectl(&format!("delete -n elbowroom -k {manifests}")).succeeded();
    cluster.kubectl("delete namespace shop").succeeded();
}

#[test]
fn installed_with_helm_it_misses_no_apply_through_an_upgrade_and_a_drain() {
    let cluster = Cluster::take();
    let chart = in_repository("webhook-manifests/chart");
    let Cluster { image_name, image_tag, .. } = &cluster;
    let release =
        format!("elbowroom {} --set-string image.repository={image_name},image.tag={image_tag}", chart.display());
    cluster.helm(&format!("install {release} --create-namespace"));
    the_demo_holds(&cluster);

    denies_all_along(&cluster, || {
        cluster.helm(&format!("upgrade {release} --set keepSpread.enabled=true"));
        cluster.rolls_out("elbowroom -n elbowroom");
        wait_until("the old replicas have gone", || cluster.names("pods -n elbowroom").len() == 2);
    });
    a_scale_down_keeps_a_pod_on_each_node(&cluster);
    let node = cluster.get("pods -n elbowroom")["items"][0]["spec"]["nodeName"].take();
    denies_all_along(&cluster, || {
        cluster.kubectl(&format!("drain {} --ignore-daemonsets --timeout=120s", text(&node))).succeeded();
        cluster.rolls_out("elbowroom -n elbowroom");
    });

    // Its own budget does not hold the last node either.
    for node in &cluster.nodes {
        cluster.kubectl(&format!("drain {node} --ignore-daemonsets --timeout=120s")).succeeded();
    }
    cluster.kubectl(&format!("uncordon {}", cluster.nodes.join(" "))).succeeded();
    cluster.rolls_out("elbowroom -n elbowroom");
    assert_eq!(cluster.names("leases -n elbowroom"), ["elbowroom-audit"]);
    cluster.helm("uninstall elbowroom");
    wait_until("nothing is left", || cluster.names("leases,secrets,pods -n elbowroom").is_empty());
    cluster.kubectl("delete namespace elbowroom shop").succeeded();
}

fn the_demo_holds(cluster: &Cluster) {
    cluster.rolls_out("elbowroom -n elbowroom");
    // Every node must have learnt the Service's endpoints, and the API server the caBundle.
    wait_until("it is called", || cluster.apply(&demo("4-plain.yaml"), "server").codes() == ["spread-injected"]);
    assert_eq!(cluster.apply(&demo("1-deadlock.yaml"), "none").succeeded().codes(), ["repaired", "spread-injected"]);
    cluster.rolls_out("web");
    cluster.kubectl("rollout restart deployment web").succeeded();
    cluster.rolls_out("web");
    let denied = cluster.apply(&demo("2-written-zero.yaml"), "none");
    assert!(denied.code == Some(1) && denied.stderr.contains("[rollout-deadlock]"), "{denied:?}");
    assert_eq!(cluster.told_of("web"), ["Repaired"]);
    cluster.kubectl("delete deployment web --cascade=foreground").succeeded();
    let pods = cluster.get("pods -n elbowroom");
    assert!(items(&pods["items"]).all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0), "{pods}");
}

fn a_scale_down_keeps_a_pod_on_each_node(cluster: &Cluster) {
    let even = even_over(deployment("even", 9), HOST).container(json!({"image": "registry.k8s.io/pause:3.10"}));
    cluster.apply(&even, "none").succeeded();
    cluster.rolls_out("even");
    let pods = || items(&cluster.get("pods -l app=even")["items"]).cloned().collect::<Vec<_>>();
    let with_cost = |cost: &str| pods().iter().filter(|pod| pod["metadata"]["annotations"][COST] == cost).count();
    wait_until("they are ranked", || ["1000000", "999900", "999800"].map(with_cost) == [3; 3]);
    assert_eq!(cluster.kubectl("scale deployment even --replicas=3").succeeded().stderr, "");
    wait_until("six have gone", || pods().len() == 3);
    let hosts: BTreeSet<_> = pods().iter().map(|pod| pod["spec"]["nodeName"].to_string()).collect();
    assert_eq!(hosts.len(), 3);
    assert!(pods().iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0));
    cluster.kubectl("delete deployment even --cascade=foreground").succeeded();
}

/// A call that is lost lets the request pass, since the webhooks fail open.
fn denies_all_along(cluster: &Cluster, disrupt: impl FnOnce() + Send) {
    let too_many = demo("3-too-many.yaml");
    std::thread::scope(|scope| {
        let disruption = scope.spawn(disrupt);
        let mut applies = 0;
        while !disruption.is_finished() {
            let answer = cluster.apply(&too_many, "server");
            assert!(answer.stderr.contains("denied the request"), "after {applies} applies: {answer:?}");
            applies += 1;
        }
        assert!(applies >= 5, "{applies} applies");
        println!("{applies} applies were all denied");
    });
}

fn slow_shutdowns_and_bad_images_draw_no_false_event(cluster: &Cluster) {
    let slow = apart("slow", 3).container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 29}}}}));
    let broken = apart("broken", 3).spec(json!({"progressDeadlineSeconds": 20}));
    for (name, workload) in [("slow", &slow), ("broken", &broken)] {
        cluster.apply(workload, "none").succeeded();
        cluster.rolls_out(name);
    }
    let bad_image = json!({"image": "localhost/missing:1", "imagePullPolicy": "Never"});
    cluster.apply(&broken.clone().container(bad_image), "none").succeeded();
    cluster.apply(&restarted(&slow), "none").succeeded();
    std::thread::sleep(Duration::from_secs(10));
    assert_ne!(cluster.severity_of("slow"), "stuck-now");

    wait_up_to(120, "the bad image is told of", || cluster.told_of("broken") == ["Repaired", "StuckNow"]);
    assert_eq!(cluster.get("deployment broken")["status"]["readyReplicas"], 2);
    // This ends the missed deadline, and every pod then fails to start.
    let crashing = broken.clone().container(json!({"command": ["/missing"]})).unavailable("100%");
    cluster.apply(&crashing.spec(json!({"progressDeadlineSeconds": 600})), "none").succeeded();
    std::thread::sleep(UNTIL_TOLD);
    assert_eq!(cluster.told_of("broken"), ["Repaired", "StuckNow"]);
    cluster.apply(&broken.unavailable("100%"), "none").succeeded();
    wait_up_to(120, "it recovers", || cluster.told_of("broken") == ["Repaired", "StuckNow", "Recovered"]);

    cluster.rolls_out("slow");
    assert_eq!(cluster.told_of("slow"), ["Repaired"]);
    cluster.kubectl("delete deployment slow broken").succeeded();
}

fn a_stopped_kubelet_is_told_of_until_it_is_back(cluster: &Cluster) {
    let pair = apart("pair", 2);
    cluster.apply(&pair, "none").succeeded();
    cluster.rolls_out("pair");
    let node = cluster.get("pods -l app=pair")["items"][0]["spec"]["nodeName"].take();
    cluster.tell_kubelet("stop", text(&node));
    wait_up_to(180, "it is told of", || cluster.told_of("pair") == ["NextRolloutStalls"]);

    let warned = cluster.apply(&restarted(&pair), "none").succeeded();
    assert!(warned.stderr.contains("The rollout of Deployment shop/pair would hang"), "{warned:?}");
    wait_up_to(120, "it is stuck", || cluster.told_of("pair") == ["NextRolloutStalls", "StuckNow"]);
    assert_eq!(cluster.kubectl("rollout status --timeout=1s deployment pair").code, Some(1));

    cluster.tell_kubelet("start", text(&node));
    cluster.rolls_out("pair");
    wait_up_to(180, "it recovers", || cluster.told_of("pair") == ["NextRolloutStalls", "StuckNow", "Recovered"]);
}
