//! The time of a landing on the large cluster, and what soft rules cost at admission. It calls the engine directly.

use std::time::{Duration, Instant};

use elbowroom::internals::Engine;
use serde_json::json;

use crate::support::landings::{preferred_pods, soft_spread};
use crate::support::large::Large;
use crate::support::objects::{Edit, HOST, PREFERRED, ZONE, deployment, review};

fn median<T>(rounds: usize, mut work: impl FnMut() -> T) -> Duration {
    let timed = |_| {
        let started = Instant::now();
        std::hint::black_box(work());
        started.elapsed()
    };
    let mut times: Vec<_> = (0..rounds).map(timed).collect();
    times.sort();
    times[rounds / 2]
}

pub fn run() {
    let mut engine = Engine::default();
    Large { nodes: 5000 }.objects(false).for_each(|object| engine.put(&object).unwrap());
    let in_pool = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["pool-3"]}]});
    let rules = [
        ("none", json!({})),
        ("soft zone spread", json!({"topologySpreadConstraints": [soft_spread("web", ZONE)]})),
        ("preferred host anti-affinity", preferred_pods("podAntiAffinity", "web", HOST)),
        (
            "preferred pool",
            json!({"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": in_pool}]}}}),
        ),
    ];
    println!(
        "| Soft rule | Landing of 100 replicas, ms | Their findings and fixes, ms | `/validate` of 3, µs | ÷ none |"
    );
    println!("|---|---|---|---|---|");
    let mut without_rules = None;
    for (name, rule) in rules {
        let web = |replicas| {
            deployment("web", replicas).cpu("250m").pod(rule.clone()).with(json!({"metadata": {"namespace": "team-0"}}))
        };
        let findings = median(3, || engine.check(&web(100), None).unwrap());
        let both = median(3, || {
            assert_eq!(engine.check_landing(&web(100), None).unwrap()["landing"]["nextRollout"]["finished"], 64)
        });
        let body = review(&web(3), None).to_string();
        let admission = median(500, || engine.review("/validate", body.as_bytes()).unwrap());
        let ratio = admission.div_duration_f64(*without_rules.get_or_insert(admission));
        println!(
            "| {name} | {} | {} | {} | {ratio:.0} |",
            both.saturating_sub(findings).as_millis(),
            findings.as_millis(),
            admission.as_micros()
        );
    }
}
