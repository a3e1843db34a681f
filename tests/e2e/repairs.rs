//! The life of a repair: kept, put back, undone, and never over the author's word.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{text, wait_until};
use crate::{classic, guarded, max_unavailable};

fn record(stored: &Value) -> &Value {
    &stored["metadata"]["annotations"]["elbowroom.dev/repaired"]
}

#[test]
fn a_repaired_deployment_scaled_to_one_keeps_its_pod_through_a_bad_release() {
    let (plane, server) = guarded(&nodes(3, 0));
    let web = classic();
    plane.roll_out(&web);
    plane.kubectl("scale deployment web --replicas=1").succeeded();
    assert!(plane.settles(&web));
    let survivor = plane.pods_of(&web).remove(0);

    let release = |cpu: &str| {
        plane.kubectl(&format!("set resources deployment web --requests=cpu={cpu}")).succeeded();
        assert!(!plane.settles(&web));
        assert_eq!(plane.get(&survivor)["status"]["phase"], "Running");
        assert_eq!(plane.get(&web)["status"]["availableReplicas"], 1);
    };
    release("64");
    drop(server);
    release("65");
    assert_eq!(max_unavailable(&plane.get(&web)), "34%");
}

#[test]
fn a_repair_survives_replace_and_undo_and_goes_when_it_is_not_needed() {
    let (plane, server) = guarded(&nodes(3, 0));
    let web = classic();
    plane.roll_out(&web);
    let repaired = json!(r#"{"maxUnavailable":{"old":"25%","new":"34%"}}"#);
    assert_eq!(record(&plane.get(&web)), &repaired);

    plane.kubectl_on("replace", &web).succeeded();
    assert_eq!((max_unavailable(&plane.get(&web)), record(&plane.get(&web))), (&json!("34%"), &repaired));
    assert_eq!(plane.roll_out(&web.clone().image("2")).codes(), [""; 0]);

    plane.put(&node(3));
    plane.let_it_catch_up(&server);
    plane.kubectl("label deployment web team=a").succeeded();
    assert_eq!(max_unavailable(&plane.get(&web)), "34%");
    assert_eq!(plane.roll_out(&web.clone().image("3")).codes(), ["repair-undone"]);
    assert_eq!((max_unavailable(&plane.get(&web)), record(&plane.get(&web))), (&json!("25%"), &Value::Null));

    // The old ReplicaSet still carries the record, and the undo copies it back.
    plane.kubectl("rollout undo deployment/web").succeeded();
    assert_eq!((max_unavailable(&plane.get(&web)), record(&plane.get(&web))), (&json!("25%"), &Value::Null));
}

#[test]
fn the_undoing_never_overwrites_a_strategy_that_the_author_wrote() {
    let (plane, server) = guarded(&nodes(3, 0));
    let ways = [
        ("apply", json!(2)),
        ("apply", json!("34%")),
        ("apply --server-side --force-conflicts", json!("34%")),
        ("patch", json!("50%")),
    ];
    let named = |index: usize| deployment(&format!("web{index}"), 3).apart(HOST);
    for (index, (way, value)) in ways.iter().enumerate() {
        plane.kubectl_on(if *way == "patch" { "apply" } else { way }, &named(index)).succeeded();
        assert!(plane.settles(&named(index)));
        assert_eq!(max_unavailable(&plane.get(&named(index))), "34%");
        match *way {
            "patch" => {
                plane.kubectl(&format!("patch deployment web{index} -p {}", json!({}).unavailable(value.clone())))
            }
            _ => plane.kubectl_on(way, &named(index).unavailable(value.clone())),
        }
        .succeeded();
    }
    plane.put(&node(3));
    plane.let_it_catch_up(&server);
    for (index, (way, value)) in ways.iter().enumerate() {
        plane.restarts_to_the_end(&named(index));
        let stored = plane.get(&named(index));
        assert_eq!((max_unavailable(&stored), record(&stored)), (value, &Value::Null), "after {way}");
    }
}

#[test]
fn a_paused_deployment_is_repaired_when_it_resumes() {
    let (plane, server) = guarded(&nodes(3, 0));
    let web = classic().spec(json!({"replicas": 2}));
    plane.roll_out(&web);
    assert_eq!(plane.kubectl("scale deployment web --replicas=3").succeeded().codes(), ["rollout-deadlock"]);
    assert!(plane.settles(&web));
    plane.kubectl("rollout pause deployment/web").succeeded();
    plane.kubectl("set image deployment/web main=example.test/app:2").succeeded();
    assert_eq!(max_unavailable(&plane.get(&web)), "25%");
    plane.let_it_catch_up(&server);
    assert_eq!(plane.kubectl("rollout resume deployment/web").succeeded().codes(), ["repaired"]);
    assert!(plane.settles(&web));
}

#[test]
fn a_repair_leaves_one_event_and_a_dry_run_none() {
    let (plane, server) = guarded(&nodes(3, 0));
    plane.kubectl_on("apply --dry-run=server", &deployment("dry", 3).apart(HOST)).succeeded();
    plane.roll_out(&classic());
    let ours = || {
        plane
            .list("events.k8s.io/v1", "Event", NAMESPACE)
            .into_iter()
            .filter(|it| it["reason"] == "Repaired")
            .collect::<Vec<_>>()
    };
    wait_until("the Event is there", || !ours().is_empty());
    plane.restarts_to_the_end(&classic());
    let [event] = &ours()[..] else { panic!("{:?}", ours()) };
    assert_eq!(event["regarding"]["uid"], plane.get(&classic())["metadata"]["uid"]);
    assert!(text(&event["note"]).contains("maxUnavailable: 34%"));
    assert!(plane.kubectl("describe deployment web").stdout.contains("Repaired"));
    assert!(!server.log().contains("WARN"), "{}", server.log());
}
