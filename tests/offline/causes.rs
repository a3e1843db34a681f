//! Lifting what a message names lets the waiting pod in. The lifting is done to the objects, not inside the engine.

use serde_json::{Value, json};

use crate::support::cases::{self, Case};
use crate::support::objects::*;
use crate::support::text;
use crate::{engine, properties};

/// Words of a message, and what their reader would do to each object.
type Lift = (&'static [&'static str], fn(&mut Value));

const LIFTS: [Lift; 13] = [
    (&["podAntiAffinity", "anti-affinity"], |object| remove(object, &["podAntiAffinity"])),
    (&["podAffinity on", "that its affinity requires", "the label"], |object| remove(object, &["podAffinity"])),
    (&["topology spread", "break its spread", "the label"], |object| remove(object, &["topologySpreadConstraints"])),
    (&["host port"], |object| remove(object, &["ports"])),
    (&["node selector"], |object| remove(object, &["nodeSelector", "nodeAffinity"])),
    (&["tainted"], |object| remove(object, &["taints"])),
    (&["cordoned"], uncordon),
    (&["each pod requests", "so many pods", "full of pods", " lack", "lacks "], enlarge),
    (&["ResourceQuota"], |object| drop_if(object, &["ResourceQuota"])),
    (&["LimitRange"], |object| drop_if(object, &["LimitRange"])),
    (&["claim ", "can be mounted"], |object| drop_if(object, &["PersistentVolume", "PersistentVolumeClaim"])),
    (&["Pending with an earlier template"], |object| {
        if object["spec"]["nodeName"].is_null() {
            drop_if(object, &["Pod"]);
        }
    }),
    (&["there is no"], |object| remove(object, &["priorityClassName", "runtimeClassName"])),
];

fn remove(value: &mut Value, names: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, names)),
        Value::Object(fields) => {
            fields.retain(|name, _| !names.contains(&name.as_str()));
            fields.values_mut().for_each(|field| remove(field, names));
        }
        _ => {}
    }
}

fn drop_if(object: &mut Value, kinds: &[&str]) {
    if kinds.contains(&text(&object["kind"])) {
        *object = Value::Null;
    }
}

fn uncordon(object: &mut Value) {
    remove(object, &["unschedulable"]);
    if let Some(taints) = object.pointer_mut("/spec/taints").and_then(Value::as_array_mut) {
        taints.retain(|taint| taint["key"] != "node.kubernetes.io/unschedulable");
    }
}

fn enlarge(object: &mut Value) {
    if object["kind"] == "Node" {
        let ample =
            json!({"cpu": "1M", "memory": "1Pi", "pods": "1M", "nvidia.com/gpu": "1M", "example.test/gpu": "1M"});
        *object = sized(object.take(), ample);
    }
}

/// `None` if the case does not stall. Otherwise the message, and whether the stall outlasts what it names.
fn outlasts_its_causes(case: &Case) -> Option<(String, bool)> {
    let report =
        |case: &Case| engine(&case.cluster, &["--spread", "off"]).check(&case.workload, case.stored()).unwrap();
    let before = report(case);
    let phase = ["apply", "nextRollout"].into_iter().find(|phase| before[phase] == "stalls")?;
    let message = text(&before["findings"][0]["message"]).to_owned();

    let mut objects = [&case.cluster[..], std::slice::from_ref(&case.workload)].concat();
    for (_, lift) in LIFTS
        .iter()
        .filter(|(words, _)| words.iter().any(|words| message.to_lowercase().contains(&words.to_lowercase())))
    {
        objects.iter_mut().for_each(lift);
    }
    let workload = objects.pop().unwrap();
    let after = report(&Case { name: case.name.clone(), cluster: objects, workload, observed: Value::Null });
    // Where the first pod waits, it is enough that it starts.
    let is_the_first = |report: &Value| text(&report["findings"][0]["message"]).contains("could start no new pod");
    let still_stalls = after[phase] == "stalls" || after[phase].is_null();
    let outlasts = if is_the_first(&before) { is_the_first(&after) } else { still_stalls };
    Some((format!("{}: {message}\n  then: {}", case.name, after["findings"][0]["message"]), outlasts))
}

#[test]
fn lifting_the_named_causes_lets_the_waiting_pod_in() {
    let recorded = [cases::named(), cases::lines("generated.jsonl"), cases::lines("regressions.jsonl")];
    let cases = recorded.into_iter().flatten().chain(properties::random_cases(600));
    let stalls: Vec<_> = cases.filter_map(|case| outlasts_its_causes(&case)).collect();
    let misleading: Vec<_> =
        stalls.iter().filter(|(_, outlasts)| *outlasts).map(|(message, _)| message.as_str()).collect();
    println!("{} stalls", stalls.len());
    assert!(stalls.len() > 400);
    assert!(misleading.is_empty(), "{} of {}:\n{}", misleading.len(), stalls.len(), misleading.join("\n"));
}
