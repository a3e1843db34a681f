//! Runs rollouts on the control plane, and tells a stall from a slow one.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::control_plane::{ControlPlane, path_of};
use super::objects::DEVICE_API;
use super::{items, text, wait_until};

/// Longer than the scheduler's backoff.
const QUIET: Duration = Duration::from_millis(1500);

/// In the order in which they can be loaded. Pods precede their owners, which adopt them.
const KINDS: [(&str, &str); 24] = [
    ("v1", "Namespace"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("v1", "Node"),
    ("storage.k8s.io/v1", "CSINode"),
    ("storage.k8s.io/v1", "StorageClass"),
    ("storage.k8s.io/v1", "CSIDriver"),
    ("storage.k8s.io/v1", "CSIStorageCapacity"),
    (DEVICE_API, "DeviceClass"),
    (DEVICE_API, "ResourceSlice"),
    (DEVICE_API, "ResourceClaimTemplate"),
    (DEVICE_API, "ResourceClaim"),
    ("v1", "PersistentVolume"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Pod"),
    ("apps/v1", "ControllerRevision"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("v1", "LimitRange"),
    ("v1", "ResourceQuota"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
];

fn is_finished(live: &Value) -> bool {
    let count = |name: &str| live["status"][name].as_u64().unwrap_or(0);
    let strategy = &live["spec"]["updateStrategy"];
    if live["kind"] == "Job" {
        return count("ready") > 0;
    }
    if live["kind"] == "DaemonSet" {
        return ["updatedNumberScheduled", "numberAvailable"]
            .iter()
            .all(|name| count(name) == count("desiredNumberScheduled"));
    }
    let wanted = live["spec"]["replicas"].as_u64().unwrap();
    let kept = strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
    count("replicas") == wanted
        && count("availableReplicas") == wanted
        && count("updatedReplicas") >= wanted.saturating_sub(kept)
}

impl ControlPlane {
    pub fn pods_of(&self, workload: &Value) -> Vec<Value> {
        let (name, mut pods) =
            (text(&workload["metadata"]["name"]), self.list("v1", "Pod", text(&workload["metadata"]["namespace"])));
        pods.retain(|pod| text(&pod["metadata"]["ownerReferences"][0]["name"]).starts_with(name));
        pods
    }

    pub fn replica_sets_of(&self, workload: &Value) -> Vec<Value> {
        let mut sets = self.list("apps/v1", "ReplicaSet", text(&workload["metadata"]["namespace"]));
        sets.retain(|set| set["metadata"]["ownerReferences"][0]["name"] == workload["metadata"]["name"]);
        sets
    }

    /// Waits until the rollout finishes (true), or until fresh attempts to place its pods change nothing (false).
    pub fn settles(&self, workload: &Value) -> bool {
        let (mut last, mut since, mut retried, mut outcome) = (None, Instant::now(), None, None);
        wait_until("the rollout finishes or comes to rest", || {
            let (live, pods) = (self.get(workload), self.pods_of(workload));
            let (bound, waiting): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod["spec"]["nodeName"].is_string());
            let is_observed = live["status"]["startTime"].is_string()
                || live["status"]["observedGeneration"].as_u64() >= live["metadata"]["generation"].as_u64();
            let is_passing =
                |pod: &&Value| pod["status"]["phase"] == "Pending" || pod["metadata"]["deletionTimestamp"].is_string();
            let is_on_a_live_node = |pod: &&Value| {
                let node =
                    self.call("GET", &format!("/api/v1/nodes/{}", text(&pod["spec"]["nodeName"])), &Value::Null).json();
                node["status"]["conditions"][0]["status"] == "True"
            };
            let is_moving = !is_observed
                || waiting.iter().any(|pod| pod["status"]["conditions"].is_null())
                || bound.iter().any(|pod| is_passing(pod) && is_on_a_live_node(pod));
            let state =
                Some((bound.iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>(), waiting.len()));
            if is_finished(&live) && !is_moving && (waiting.is_empty() || live["kind"] == "Job") {
                outcome = Some(true);
            } else if is_moving || state != last {
                (last, since) = (state, Instant::now());
            } else if since.elapsed() > QUIET && retried == state {
                outcome = Some(false);
            } else if since.elapsed() > QUIET {
                (retried, since) = (state, Instant::now());
                self.cut_backoff_short(workload, &waiting);
            }
            std::thread::sleep(Duration::from_millis(if outcome.is_some() { 0 } else { 60 }));
            outcome.is_some()
        });
        outcome == Some(true)
    }

    /// The scheduler and the controllers can wait minutes before they try again.
    fn cut_backoff_short(&self, workload: &Value, waiting: &[&Value]) {
        let touch = json!({"metadata": {"annotations": {"test/retry": fastrand::u64(..).to_string()}}});
        // A new pod is tried at once. But a StatefulSet would remake an outdated one from another revision.
        let revision = self.get(workload)["status"]["updateRevision"].take();
        for pod in waiting {
            if revision.is_null() || pod["metadata"]["labels"]["controller-revision-hash"] == revision {
                self.delete(pod);
            } else {
                self.retry(pod);
            }
        }
        let owners =
            if workload["kind"] == "Deployment" { self.replica_sets_of(workload) } else { vec![workload.clone()] };
        owners.iter().for_each(|owner| _ = self.call("PATCH", &path_of(owner), &touch));
    }

    /// The scheduler can wait minutes before it tries a pod again, unless that changes.
    pub fn retry(&self, pod: &Value) {
        self.call("PATCH", &path_of(pod), &json!({"metadata": {"labels": {"retry": fastrand::u64(..).to_string()}}}));
    }

    pub fn serving(&self, workload: &Value) -> usize {
        self.pods_of(workload).iter().filter(|pod| pod["status"]["phase"] == "Running").count()
    }

    /// Replaces the workload, and then restarts it. The result has the form of a case's `observed.json`, and for an
    /// apply that stalls also the pods that are left `serving`.
    pub fn observe(&self, workload: &Value) -> Value {
        self.put(workload);
        if !self.settles(workload) {
            return json!({"apply": ["stalls"], "nextRollout": [], "serving": self.serving(workload)});
        }
        json!({"apply": ["completes"], "nextRollout": self.observe_a_restart(workload)})
    }

    pub fn observe_a_restart(&self, workload: &Value) -> Value {
        if workload["kind"] == "Job" {
            return json!([]);
        }
        let stamp = json!({"kubectl.kubernetes.io/restartedAt": fastrand::u64(..).to_string()});
        self.patch(workload, json!({"spec": {"template": {"metadata": {"annotations": stamp}}}}));
        json!([if self.settles(workload) { "completes" } else { "stalls" }])
    }

    /// Everything that the engine reads and a test has made.
    pub fn dump(&self) -> Vec<Value> {
        let is_built_in = |object: &Value| {
            let name = text(&object["metadata"]["name"]);
            name == "default" || name.starts_with("kube-") || name.starts_with("system-")
        };
        let serves_devices = self.serves_devices();
        let mut objects: Vec<_> = KINDS
            .iter()
            .filter(|(version, _)| *version != DEVICE_API || serves_devices)
            .flat_map(|(version, kind)| self.list(version, kind, ""))
            .filter(|it| !is_built_in(it))
            .collect();
        objects.iter_mut().for_each(|object| _ = object["metadata"].as_object_mut().unwrap().remove("managedFields"));
        objects
    }

    /// Deletes all but the namespaces.
    pub fn clear(&self) {
        let mut empty_sweeps = 0;
        wait_until("the cluster stays empty", || {
            let left: Vec<_> = self.dump().into_iter().rev().filter(|object| object["kind"] != "Namespace").collect();
            for object in &left {
                if object["metadata"]["finalizers"].is_array() {
                    self.call("PATCH", &path_of(object), &json!({"metadata": {"finalizers": null}}));
                }
                self.delete(object);
            }
            empty_sweeps = if left.is_empty() { empty_sweeps + 1 } else { 0 };
            empty_sweeps == 2
        });
    }

    /// Recreates what [`Self::dump`] returned, but for the devices that claims were given.
    pub fn load(&self, objects: &[Value]) {
        for (_, kind) in KINDS {
            for object in objects.iter().filter(|object| object["kind"] == kind) {
                let object = as_new(object);
                self.put(&object);
                if ["ReplicaSet", "Deployment", "StatefulSet", "DaemonSet"].contains(&kind) {
                    wait_until("its controller has seen it", || {
                        self.get(&object)["status"]["observedGeneration"].as_u64() > Some(0)
                    });
                }
            }
        }
        let is_starting = |pod: &Value| {
            pod["spec"]["nodeName"].is_string() && !items(&pod["status"]["conditions"]).any(|it| it["type"] == "Ready")
        };
        wait_until("the pods run", || !self.list("v1", "Pod", "").iter().any(is_starting));
    }
}

fn as_new(object: &Value) -> Value {
    /// A stored pod has these merged into its selectors, and may not be created with both.
    fn drop_label_keys(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(drop_label_keys),
            Value::Object(fields) => {
                fields.retain(|key, _| !key.ends_with("atchLabelKeys"));
                fields.values_mut().for_each(drop_label_keys);
            }
            _ => {}
        }
    }
    let mut object = object.clone();
    let is_storage = text(&object["kind"]).starts_with("PersistentVolume");
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, _| {
        ["name", "namespace", "labels"].contains(&key.as_str()) || (key == "annotations" && !is_storage)
    });
    if is_storage {
        object["spec"].as_object_mut().unwrap().remove("claimRef");
    }
    if object["kind"] == "Pod" {
        drop_label_keys(&mut object);
    }
    object
}
