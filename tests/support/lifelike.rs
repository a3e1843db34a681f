//! What makes real objects large: probes, API defaults, statuses and managed fields.

use serde_json::{Map, Value, json};

use super::objects::Edit;
use super::{items, text};

const TIME: &str = "2026-01-01T00:00:00Z";

pub fn container(app: &str, cpu: &str) -> Value {
    let env = |index| json!({"name": format!("SETTING_{index}"), "value": format!("value-{index}-of-{app}")});
    let probe = |path: &str| {
        json!({"httpGet": {"path": path, "port": "http", "scheme": "HTTP"}, "initialDelaySeconds": 5, "timeoutSeconds": 1,
            "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3})
    };
    json!({"name": "main", "image": format!("example.test/{app}:1.2.3"), "imagePullPolicy": "IfNotPresent",
        "env": (0..12).map(env).collect::<Vec<_>>(), "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}, "limits": {"memory": "256Mi"}},
        "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
        "securityContext": {"allowPrivilegeEscalation": false, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"})
}

/// In the form of `fieldsV1`.
fn field_set(value: &Value) -> Value {
    let fields: Map<_, _> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (format!("f:{key}"), field_set(field))).collect(),
        list => {
            let key = |item: &Value| ["name", "type"].into_iter().find(|&key| item[key].is_string());
            let keyed = |item: &Value| Some((format!("k:{}", json!({key(item)?: item[key(item)?]})), field_set(item)));
            items(list).filter_map(keyed).collect()
        }
    };
    fields.into()
}

/// As the API server keeps it.
pub fn stored(object: Value) -> Value {
    let entry = |manager: &str, fields: Value| {
        json!({"manager": manager, "operation": "Update", "apiVersion": object["apiVersion"], "time": TIME,
            "fieldsType": "FieldsV1", "fieldsV1": field_set(&fields)})
    };
    let written = json!({"metadata": {"labels": object["metadata"]["labels"]}, "spec": object["spec"]});
    let managed = [entry("author", written), entry("controller", json!({"status": object["status"]}))];
    object.with(
        json!({"metadata": {"uid": "8c1f0a52-6b7e-4c1d-9f3a-2e5d7b9c4a10", "resourceVersion": "1", "generation": 1,
        "creationTimestamp": TIME, "managedFields": managed}}),
    )
}

/// With what admission and the kubelet add.
pub fn started(pod: Value) -> Value {
    let tolerate =
        |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let sources = json!([{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}}]);
    let token = json!({"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": sources}});
    let mount = json!({"name": "kube-api-access", "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"});
    let volumes: Vec<_> = items(&pod["spec"]["volumes"]).cloned().chain([token]).collect();
    let spec = json!({"tolerations": [tolerate("node.kubernetes.io/not-ready"), tolerate("node.kubernetes.io/unreachable")],
        "volumes": volumes, "priority": 0, "preemptionPolicy": "PreemptLowerPriority", "enableServiceLinks": true,
        "serviceAccountName": "default", "schedulerName": "default-scheduler", "dnsPolicy": "ClusterFirst"});
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME}));
    let main = &pod["spec"]["containers"][0];
    let container = json!({"name": "main", "ready": true, "started": true, "restartCount": 0, "image": main["image"],
        "imageID": format!("{}@sha256:{:064x}", text(&main["image"]), 7), "containerID": format!("containerd://{:064x}", 7),
        "state": {"running": {"startedAt": TIME}}, "volumeMounts": [mount], "resources": main["resources"],
        "allocatedResources": main["resources"]["requests"]});
    let status = json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container], "qosClass": "Burstable",
        "hostIP": "10.0.0.1", "podIP": "10.1.0.1", "podIPs": [{"ip": "10.1.0.1"}], "startTime": TIME});
    stored(pod.spec(spec).container(json!({"volumeMounts": [mount]})).with(json!({"status": status})))
}
