//! Clusters large enough for the indexes to matter, the benchmark's among them.

use std::collections::BTreeSet;

use elbowroom::internals::Engine;
use serde_json::{Value, json};

use crate::support::busy::Busy;
use crate::support::large::{Large, Request};
use crate::support::objects::*;
use crate::{engine, respond};

fn assert_quick_verdicts(engine: &mut Engine, requests: &[Request]) {
    engine.must_be_quick = true;
    for request in &requests[1..] {
        println!("{}", request.name);
        respond(engine, "/mutate", &request.object, request.old.as_ref());
        request.assert_told(&respond(engine, "/validate", &request.object, request.old.as_ref()));
    }
}

#[test]
fn a_busy_cluster_gets_its_verdicts_in_few_steps() {
    let cluster = Busy { nodes: 200 };
    let mut engine = engine(&cluster.objects().collect::<Vec<_>>(), &[]);
    for request in cluster.preempting(7) {
        let response = respond(&engine, "/validate", &request.object, None);
        request.assert_told(&response);
        assert!(response["warnings"].to_string().contains("[preempts-others]"), "{response}");
    }
    assert_quick_verdicts(&mut engine, &cluster.requests(7));
}

#[test]
fn a_large_cluster_gets_definite_verdicts_in_few_steps_and_survives_hostile_shapes() {
    let cluster = Large { nodes: 1000 };
    let mut engine = engine(&cluster.objects(false).collect::<Vec<_>>(), &[]);
    assert_quick_verdicts(&mut engine, &cluster.requests(7));
    engine.must_be_quick = false;
    for (name, workload) in cluster.hostile() {
        let response = respond(&engine, "/validate", &workload, None);
        assert_eq!(response["allowed"], name != "2-billion-replicas", "{name}: {response}");
        assert!(response["auditAnnotations"]["apply"].is_string(), "{name}");
    }
}

#[test]
fn five_thousand_replicas_on_five_thousand_nodes_are_judged_exactly() {
    let (strict, hosts) = (deployment("web", 5000).apart(HOST).unavailable(0), (0..5000).collect::<Vec<_>>());
    let mut engine = engine(&[nodes(5000, 3), running(&strict, "h1", &hosts)].concat(), &[]);
    let verdict = |engine: &_| {
        respond(engine, "/validate", &strict.clone().image("2"), Some(&strict))["auditAnnotations"]["apply"].take()
    };
    assert_eq!(verdict(&engine), "stalls");
    engine.put(&node(5000)).unwrap();
    assert_eq!(verdict(&engine), "completes");
}

/// A label that many groups carry has its nodes indexed. A second requirement makes the engine visit the pods instead.
#[test]
fn a_common_label_closes_the_same_nodes_while_its_pods_come_and_go() {
    let noisy = |workload: Value| workload.spec(json!({"template": {"metadata": {"labels": {"class": "noisy"}}}}));
    let (indexed, visited) = (
        json!({"matchLabels": {"class": "noisy"}}),
        json!({"matchLabels": {"class": "noisy"}, "matchExpressions": [{"key": "class", "operator": "Exists"}]}),
    );
    let in_racks = |(index, node): (usize, Value)| node.labelled("rack", &(index / 2).to_string());
    let urgent = priority_class("urgent", 10);
    let mut cluster: Vec<_> = nodes(300, 3).into_iter().enumerate().map(in_racks).chain([urgent]).collect();
    cluster.extend(running(&noisy(deployment("running", 3)), "h1", &[0, 2, 4]));
    let (mut engine, mut rng, mut told) = (engine(&cluster, &[]), fastrand::Rng::with_seed(1), BTreeSet::new());
    for round in 0..40 {
        for _ in 0..60 {
            let index = rng.usize(..150);
            let pod = pod(&format!("other-{index}"), &index.to_string(), rng.usize(..200)).labelled("class", "noisy");
            let leaving = (rng.u8(..10) == 0).then_some("2026-01-01T00:00:00Z");
            let pod = pod
                .with(json!({"metadata": {"namespace": format!("team-{}", index % 3), "deletionTimestamp": leaving}}));
            if round / 10 % 2 == 0 { engine.put(&pod).unwrap() } else { engine.remove(&pod) }
        }
        let (name, key) = (["new", "running"][usize::from(rng.u8(..4) == 0)], [HOST, "rack"][rng.usize(..2)]);
        let class = (rng.u8(..4) == 0).then_some("urgent");
        let [by_index, by_visit] = [&indexed, &visited].map(|selector| {
            let avoid = json!({"labelSelector": selector, "namespaceSelector": {}, "topologyKey": key});
            let affinity = json!({"podAntiAffinity": {REQUIRED: [term(name, HOST), avoid]}});
            let workload = deployment(name, 400).pod(json!({"affinity": affinity, "priorityClassName": class}));
            let mut report = engine.check(&workload, None).unwrap();
            json!([report["apply"].take(), report["findings"][0]["message"].take()]).to_string()
        });
        assert_eq!(by_index, by_visit, "round {round}");
        told.insert(by_index);
    }
    assert!(told.len() > 20, "{told:#?}");
}
