//! Deletion costs, and spreads that a scale-down breaks.

use serde_json::{Value, json};

use crate::support::cases::{self, Grade, grade};
use crate::support::objects::*;
use crate::support::{items, text};
use crate::{admit, engine, respond, run_on};

const BREAKS: &str = "scale-down-breaks-spread";
const ON: [&str; 1] = ["--keep-spread=on"];

fn web(replicas: u32) -> Value {
    even_over(deployment("web", replicas), ZONE)
}

/// Four pods in each zone. Those of the third share its one node, so a ReplicaSet deletes them first.
fn lopsided(workload: &Value) -> Vec<Value> {
    let nodes = nodes(6, 3).into_iter().take(5);
    nodes.chain(running(workload, "one", &[0, 0, 3, 3, 1, 1, 4, 4, 2, 2, 2, 2])).collect()
}

/// The pods in order, each with the cost of its index.
fn with_costs(objects: Vec<Value>, manager: &str, cost_of: impl Fn(usize) -> usize) -> Vec<Value> {
    with_pods_changed(objects, |pod| {
        let index = text(&pod["metadata"]["name"]).rsplit('-').next().unwrap().parse().unwrap();
        costing(pod, &cost_of(index).to_string(), manager)
    })
}

fn finding(cluster: &[Value], flags: &[&str], manifest: &Value) -> Option<Value> {
    let stored = cluster.iter().find(|it| it["kind"] == manifest["kind"]);
    let report = engine(cluster, flags).check(manifest, stored).unwrap();
    items(&report["findings"]).find(|it| it["code"] == BREAKS).cloned()
}

#[test]
fn check_an_apply_and_a_scale_give_one_answer() {
    let scale = |replicas: u32| object("autoscaling/v1", "Scale", "web").spec(json!({"replicas": replicas}));
    let cluster = lopsided(&web(12));
    for (flags, replicas, is_told) in
        [(&[][..], 9, true), (&[], 11, false), (&[], 1, false), (&[], 13, false), (&ON, 9, false)]
    {
        let mut request = review(&scale(replicas), Some(&scale(12)));
        let resource = json!({"group": "apps", "version": "v1", "resource": "deployments"});
        request = request.with(json!({"request": {"resource": resource, "subResource": "scale"}}));
        let engine = engine(&cluster, flags);
        let scaled = String::from_utf8(engine.review("/validate", request.to_string().as_bytes()).unwrap()).unwrap();
        let applied = admit(&engine, &web(replicas), Some(&web(12)));
        let told =
            [scaled.contains(BREAKS), applied.codes() == [BREAKS], finding(&cluster, flags, &web(replicas)).is_some()];
        assert_eq!(told, [is_told; 3], "{flags:?} {replicas}: {scaled}");
    }
    let warning = "elbowroom: Deployment shop/web: the scale-down to 9 will likely leave 4, 4, 1 pods per zone, against \
                   maxSkew 1. Fix: restart it afterwards. [scale-down-breaks-spread]";
    let mut quick = engine(&cluster, &[]);
    quick.must_be_quick = true;
    assert_eq!(respond(&quick, "/validate", &web(9), Some(&web(12)))["warnings"], json!([warning]));
}

#[test]
fn only_fixes_that_work_are_named() {
    let fixes = |change: fn(Value) -> Value, flags: &[&str]| {
        finding(&lopsided(&change(web(12))), flags, &change(web(9))).unwrap()["fixes"].take()
    };
    let (restart, keep) = ("restart it afterwards", "first turn on the webhook's --keep-spread");
    assert_eq!(fixes(|it| it, &[]), json!([restart, keep]));
    assert_eq!(fixes(|it| it.annotated("elbowroom.dev/spread", "off"), &ON), json!([restart]));
    assert_eq!(fixes(|it| it.spec(json!({"strategy": {"type": "Recreate"}})), &[]), json!([keep]));
    assert_eq!(
        fixes(|it| it.pod(json!({"topologySpreadConstraints": [hard_spread("web", ZONE)]})), &[]),
        json!([keep])
    );
}

#[test]
fn a_soft_spread_a_rollout_and_a_spread_that_is_as_broken_already_are_not_told_of() {
    let soft = |it: Value| {
        it.pod(json!({"topologySpreadConstraints": [hard_spread("web", ZONE).with(json!({"whenUnsatisfiable": "ScheduleAnyway"}))]}))
    };
    assert_eq!(finding(&lopsided(&soft(web(12))), &[], &soft(web(9))), None);
    assert_eq!(finding(&lopsided(&web(12)), &[], &web(9).image("2")), None);
    let piled = [nodes(3, 3), running(&web(6), "one", &[0, 0, 0, 0, 0, 1])].concat();
    assert_eq!(finding(&piled, &[], &web(4)), None);
}

#[test]
fn a_stateful_set_loses_its_highest_ordinals_wherever_they_are() {
    let db =
        |replicas| stateful_set("db", replicas).pod(json!({"topologySpreadConstraints": [hard_spread("db", ZONE)]}));
    let told = |hosts| finding(&[nodes(3, 3), running_set(&db(6), hosts)].concat(), &ON, &db(4));
    assert_eq!(told(&[0, 1, 2, 0, 1, 2]), None);
    let told = told(&[0, 1, 0, 1, 2, 2]).unwrap();
    assert!(text(&told["message"]).contains("2, 2, 0 pods per zone") && told["fixes"] == json!([]), "{told}");
}

#[test]
fn a_landing_deletes_the_cheapest_pods_whoever_priced_them() {
    let zones = |cluster: &[Value], flags: &[&str]| {
        let report = engine(cluster, flags).check_landing(&web(9), Some(&web(12))).unwrap();
        let count = |zone| &report["landing"]["apply"]["zones"][zone];
        ["zone-a", "zone-b", "zone-c"].map(|zone| count(zone)["mean"].as_f64().unwrap())
    };
    assert_eq!(zones(&lopsided(&web(12)), &[]), [4.0, 4.0, 1.0]);
    assert_eq!(zones(&lopsided(&web(12)), &ON), [3.0, 3.0, 3.0]);
    let priced_by = |manager| with_costs(lopsided(&web(12)), manager, |index| index);
    assert_eq!(zones(&priced_by("elbowroom"), &[]), [1.0, 4.0, 4.0]);
    // The server would mend its own costs, and no others. A snapshot still tells which they are.
    for (manager, expected) in [("elbowroom", [3.0, 3.0, 3.0]), ("kubectl-annotate", [1.0, 4.0, 4.0])] {
        let snapshot = run_on(&priced_by(manager), "snapshot").succeeded().json();
        let objects: Vec<_> = items(&snapshot["items"]).cloned().collect();
        assert_eq!([zones(&priced_by(manager), &ON), zones(&objects, &ON)], [expected; 2], "{manager}");
    }
}

#[test]
fn the_youngest_pods_go_first() {
    let aged = |young: &'static [&str]| {
        with_pods_changed([nodes(6, 3), running(&web(6), "one", &[0, 1, 2, 3, 4, 5])].concat(), move |pod| {
            let is_young = young.contains(&text(&pod["spec"]["nodeName"]));
            pod.with(json!({"status": {"startTime": if is_young { "2026-01-02T00:00:00Z" } else { "2026-01-01T00:00:00Z" }}}))
        })
    };
    assert_eq!(finding(&aged(&["node-3", "node-4", "node-5"]), &[], &web(3)), None);
    let told = finding(&aged(&["node-2", "node-4", "node-5"]), &[], &web(3)).unwrap();
    assert!(text(&told["message"]).contains("in 64 of 64 runs, most often with 2, 1, 0"), "{told}");
}

#[test]
fn a_cost_of_its_own_on_each_of_many_pods_changes_no_verdict() {
    let hosts: Vec<_> = (0..100).collect();
    for manager in ["elbowroom", "another"] {
        let stored = deployment("web", 100).apart(HOST).unavailable(0);
        let cluster = with_costs([nodes(100, 0), running(&stored, "one", &hosts)].concat(), manager, |index| index);
        let report = engine(&cluster, &[]).check(&stored.clone().image("2"), Some(&stored)).unwrap();
        assert_eq!((&report["apply"], &report["action"]), (&json!("stalls"), &json!("deny")), "{manager}");
    }
}

/// The recorded rollouts ran without costs, so a verdict that covers every order of deletion covers theirs.
#[test]
fn with_costs_no_verdict_rests_on_the_order_of_deletion() {
    let mut softened = 0;
    for case in cases::lines("generated.jsonl") {
        let [off, on] =
            [&[][..], &ON].map(|flags| engine(&case.cluster, flags).check(&case.workload, case.stored()).unwrap());
        assert!(grade(&on, &case.observed) != Grade::Wrong, "{}: {on}", case.name);
        softened += usize::from(off["action"] == "deny" && on["action"] == "warn");
        assert!(off["action"] != "allow" || on["action"] == "allow", "{}: {on}", case.name);
    }
    assert_eq!(softened, 2);
}

#[test]
fn audit_tells_of_a_spread_that_is_broken_now_and_can_be_mended() {
    let audited = |cluster: Vec<Value>| run_on(&cluster, "audit -o json").json()["workloads"][0].take();
    let broken = || running(&web(9), "one", &[0, 0, 3, 3, 1, 1, 4, 4, 2]);
    let entry = audited([nodes(6, 3), broken()].concat());
    assert_eq!((&entry["severity"], &entry["findings"][0]["code"]), (&json!("piled-up"), &json!("spread-broken")));
    assert!(text(&entry["findings"][0]["message"]).contains("4, 4, 1 pods per zone, against maxSkew 1"), "{entry}");
    assert_eq!(entry["evenOut"], json!(["kubectl -n shop rollout restart deployment web"]));
    assert!(run_on(&[nodes(6, 3), broken()].concat(), "audit").stdout.contains("$ kubectl -n shop rollout restart"));

    let even = [nodes(6, 3), running(&web(4), "one", &[0, 1, 2, 3])].concat();
    let mut closed_zone = [nodes(3, 3), running(&web(4), "one", &[0, 0, 1, 1])].concat();
    closed_zone[2] = closed_zone[2].take().tainted("dedicated");
    let rolling = [nodes(6, 3), running(&web(4), "one", &[0, 0, 3]), running(&web(4).image("2"), "two", &[1])].concat();
    for quiet in [even, closed_zone, rolling].map(audited) {
        assert!(items(&quiet["findings"]).all(|it| it["code"] != "spread-broken"), "{quiet}");
    }
}
