//! Stands in for the kubelets. On a live node a bound pod turns Ready at once, and a deleted pod goes at once.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use super::control_plane::{Api, path_of};
use super::{items, text};

/// A pod with this label takes a while to start and to stop, as a real one does.
pub const SLOW_KEY: &str = "test/slow";
/// A pod with this annotation gets its value for a start time.
pub const START_TIME_KEY: &str = "test/start-time";

/// Runs until the control plane is dropped.
pub fn run(api: Weak<Api>) {
    Api::follow(api, "/api/v1/pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!%3D", react);
}

fn react(api: &Arc<Api>, pod: &Value) {
    if !pod["metadata"]["deletionTimestamp"].is_string() && pod["status"]["phase"] != "Pending" {
        return;
    }
    if pod["metadata"]["labels"][SLOW_KEY].is_null() {
        return advance(api, pod);
    }
    let (api, pod) = (Arc::downgrade(api), pod.clone());
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(fastrand::u64(300..900)));
        api.upgrade().into_iter().for_each(|api| advance(&api, &pod));
    });
}

/// A test starts many pods within a second, which is all that a real start time tells apart.
fn next_start_time() -> String {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    let seconds = STARTED.fetch_add(1, Ordering::Relaxed);
    format!(
        "2020-01-{:02}T{:02}:{:02}:{:02}Z",
        1 + seconds / 86_400,
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn advance(api: &Api, pod: &Value) {
    let (uid, is_deleted) = (&pod["metadata"]["uid"], pod["metadata"]["deletionTimestamp"].is_string());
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
        let start_time =
            pod["metadata"]["annotations"][START_TIME_KEY].as_str().map_or_else(next_start_time, String::from);
        let status = json!({"phase": "Running", "startTime": start_time, "conditions": conditions});
        let status = json!({"metadata": {"uid": uid}, "status": status});
        api.call("PATCH", &format!("{}/status", path_of(pod)), &status);
    }
}
