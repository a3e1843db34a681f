//! Stands in for the kubelets. On a live node a bound pod turns Ready at once, and a deleted pod goes at once.

use std::sync::Weak;

use serde_json::{Value, json};

use super::control_plane::{Api, path_of};
use super::{items, text};

/// Runs until the control plane is dropped.
pub fn run(api: Weak<Api>) {
    Api::follow(api, "/api/v1/pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!%3D", advance);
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
