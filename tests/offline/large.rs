//! The benchmark's requests get definite verdicts, and hostile ones get an answer.

use crate::support::large::Large;
use crate::support::objects::*;
use crate::support::text;
use crate::{engine, respond};

#[test]
fn a_large_cluster_gets_definite_verdicts_in_few_steps_and_survives_hostile_shapes() {
    let cluster = Large { nodes: 1000 };
    let mut engine = engine(&cluster.objects(false).collect::<Vec<_>>(), &[]);
    engine.must_be_quick = true;
    for request in &cluster.requests(7)[1..] {
        println!("{}", request.name);
        respond(&engine, "/mutate", &request.object, request.old.as_ref());
        let told = respond(&engine, "/validate", &request.object, request.old.as_ref())["auditAnnotations"].take();
        assert_eq!((text(&told["apply"]), text(&told["next-rollout"])), ("completes", request.next_rollout));
    }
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
