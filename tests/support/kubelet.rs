//! The one simulated part. On a live node a bound pod turns Ready at once, and a deleted pod goes at once.

use std::io::{BufRead, BufReader};
use std::sync::Weak;

use serde_json::{Value, json};

use super::control_plane::{Api, path_of};
use super::{items, text};

/// Runs until the control plane is dropped.
pub fn run(api: Weak<Api>) {
    while let Some(events) =
        api.upgrade().map(|api| api.stream("/api/v1/pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!%3D"))
    {
        for line in events.into_iter().flat_map(|events| BufReader::new(events).lines().map_while(Result::ok)) {
            let (Some(api), Ok(event)) = (api.upgrade(), serde_json::from_str::<Value>(&line)) else { break };
            if matches!(text(&event["type"]), "ADDED" | "MODIFIED") {
                advance(&api, &event["object"]);
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

fn advance(api: &Api, pod: &Value) {
    let (uid, is_deleted) = (&pod["metadata"]["uid"], pod["metadata"]["deletionTimestamp"].is_string());
    if !is_deleted && pod["status"]["phase"] != "Pending" {
        return;
    }
    let node = api.call("GET", &format!("/api/v1/nodes/{}", text(&pod["spec"]["nodeName"])), &Value::Null).json();
    if items(&node["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] != "True") {
        return;
    }
    // A failure means that the pod has gone or changed meanwhile.
    if is_deleted {
        api.call("DELETE", &path_of(pod), &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}));
    } else {
        let since = &pod["metadata"]["creationTimestamp"];
        let conditions =
            ["PodScheduled", "Ready"].map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since}));
        let status = json!({"metadata": {"uid": uid}, "status": {"phase": "Running", "conditions": conditions}});
        api.call("PATCH", &format!("{}/status", path_of(pod)), &status);
    }
}
