//! Builders for API objects.

use serde_json::{Value, json};

use super::text;

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub const NAMESPACE: &str = "shop";

/// Edits by JSON merge patch.
pub trait Edit: Sized {
    fn with(self, patch: Value) -> Self;

    fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    fn pod(self, patch: Value) -> Self {
        self.spec(json!({"template": {"spec": patch}}))
    }

    fn unavailable(self, amount: impl Into<Value>) -> Self {
        self.spec(json!({"strategy": {"rollingUpdate": {"maxUnavailable": amount.into()}}}))
    }

    fn class(self, name: &str) -> Self {
        self.pod(json!({"priorityClassName": name}))
    }

    fn tainted(self, key: &str) -> Self {
        self.spec(json!({"taints": [{"key": key, "effect": "NoSchedule"}]}))
    }

    fn cordoned(self) -> Self {
        self.tainted("node.kubernetes.io/unschedulable").spec(json!({"unschedulable": true}))
    }

    fn dead(self) -> Self {
        self.tainted("node.kubernetes.io/unreachable")
            .with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}))
    }

    /// Edits the first container of a workload or a pod.
    fn container(self, patch: Value) -> Self;

    fn image(self, tag: &str) -> Self {
        self.container(json!({"image": format!("example.test/app:{tag}")}))
    }

    fn cpu(self, amount: &str) -> Self {
        self.container(json!({"resources": {"requests": {"cpu": amount}}}))
    }

    fn host_port(self, port: u16) -> Self {
        self.container(json!({"ports": [{"containerPort": port, "hostPort": port}]}))
    }

    fn claim(self, name: &str) -> Self {
        self.pod(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}))
    }

    /// Required anti-affinity to its own pods.
    fn apart(self, key: &str) -> Self;
}

impl Edit for Value {
    fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn container(mut self, patch: Value) -> Self {
        let path = if self["kind"] == "Pod" { "/spec/containers/0" } else { "/spec/template/spec/containers/0" };
        json_patch::merge(self.pointer_mut(path).unwrap(), &patch);
        self
    }

    fn apart(self, key: &str) -> Self {
        let term = term(text(&self["spec"]["selector"]["matchLabels"]["app"]), key);
        self.pod(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}))
    }
}

pub fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

pub fn hard_spread(app: &str, key: &str) -> Value {
    term(app, key).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}))
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if is_cluster_scoped(kind) { object } else { object.with(json!({"metadata": {"namespace": NAMESPACE}})) }
}

pub fn is_cluster_scoped(kind: &str) -> bool {
    ["Node", "Namespace", "PersistentVolume", "CSIDriver", "CSINode", "NodePool", "CustomResourceDefinition"]
        .contains(&kind)
        || kind.ends_with("Class")
        || kind.ends_with("Configuration")
        || kind.starts_with("ValidatingAdmissionPolicy")
        || ["FlowSchema", "ResourceSlice"].contains(&kind)
        || kind.starts_with("ClusterRole")
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name)
}

pub fn node(index: usize) -> Value {
    let (name, room) = (format!("node-{index}"), json!({"cpu": "4", "memory": "16Gi", "pods": "110"}));
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    object("v1", "Node", &name)
        .labelled(HOST, &name)
        .labelled("kubernetes.io/os", "linux")
        .with(json!({"status": status}))
}

pub fn sized(node: Value, room: Value) -> Value {
    node.with(json!({"status": {"capacity": room, "allocatable": room}}))
}

/// Nodes dealt out over zones `a`, `b` and so on. With no zones they have no zone label.
pub fn nodes(count: usize, zones: usize) -> Vec<Value> {
    let zoned = |index: usize| match index.checked_rem(zones) {
        Some(zone) => node(index).labelled(ZONE, &format!("zone-{}", char::from(b'a' + zone as u8))),
        None => node(index),
    };
    (0..count).map(zoned).collect()
}

fn containers() -> Value {
    json!([{"name": "main", "image": "example.test/app:1"}])
}

pub fn pod(name: &str, app: &str, node: usize) -> Value {
    let spec = json!({"nodeName": format!("node-{node}"), "containers": containers()});
    object("v1", "Pod", name).labelled("app", app).with(json!({"spec": spec, "status": {"phase": "Running"}}))
}

pub fn workload(kind: &str, name: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers()}});
    object("apps/v1", kind, name).spec(json!({"selector": {"matchLabels": {"app": name}}, "template": template}))
}

pub fn deployment(name: &str, replicas: u32) -> Value {
    workload("Deployment", name).spec(json!({"replicas": replicas}))
}

/// Three replicas that need three nodes, on the default strategy.
pub fn classic() -> Value {
    deployment("web", 3).apart(HOST)
}

pub fn stateful_set(name: &str, replicas: u32) -> Value {
    workload("StatefulSet", name).spec(json!({"replicas": replicas, "serviceName": name}))
}

pub fn job(name: &str) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"restartPolicy": "Never", "containers": containers()}});
    object("batch/v1", "Job", name).spec(json!({"template": template}))
}

pub fn argo_rollout(deployment: Value, strategy: Value) -> Value {
    deployment.with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": {"strategy": strategy}}))
}

pub const DRIVER: &str = "disk.example.test";
pub const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// It waits for a pod.
pub fn storage_class(name: &str, provisioner: &str) -> Value {
    object("storage.k8s.io/v1", "StorageClass", name)
        .with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

pub fn allowed_zones(zones: &[&str]) -> Value {
    json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}]})
}

pub fn unbound_claim(name: &str, class: Option<&str>) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": class});
    object("v1", "PersistentVolumeClaim", name).spec(spec)
}

/// Gives a StatefulSet the claim template `data`.
pub fn with_claims(set: Value, class: Option<&str>) -> Value {
    set.spec(
        json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": unbound_claim("data", class)["spec"]}]}),
    )
}

pub fn free_volume(name: &str, class: &str, held_to: (&str, &str)) -> Value {
    let [volume, _] = bound_claim(name, "ReadWriteOnce", Some(held_to));
    volume.spec(json!({"storageClassName": class, "accessModes": ["ReadWriteOnce", "ReadWriteMany"]}))
}

/// A node's [`DRIVER`], whose volumes lie in zones.
pub fn storage_node(index: usize, limit: Option<u32>) -> Value {
    let name = format!("node-{index}");
    let driver = json!({"name": DRIVER, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": limit}});
    object("storage.k8s.io/v1", "CSINode", &name).spec(json!({"drivers": [driver]}))
}

/// A [`DRIVER`] that publishes its capacity.
pub fn tracking_driver() -> Value {
    object("storage.k8s.io/v1", "CSIDriver", DRIVER).spec(json!({"storageCapacity": true}))
}

pub fn storage_capacity(class: &str, (key, value): (&str, &str), capacity: &str) -> Value {
    let place = json!({"storageClassName": class, "nodeTopology": {"matchLabels": {key: value}}, "capacity": capacity});
    object("storage.k8s.io/v1", "CSIStorageCapacity", &format!("{class}-{value}")).with(place)
}

/// Gives a StatefulSet a claim template of each size.
pub fn with_claims_of(set: Value, class: &str, sizes: &[&str]) -> Value {
    let template = |(index, size)| {
        let claim = unbound_claim("", Some(class)).spec(json!({"resources": {"requests": {"storage": size}}}));
        json!({"metadata": {"name": format!("data{index}")}, "spec": claim["spec"]})
    };
    set.spec(json!({"volumeClaimTemplates": Vec::from_iter(sizes.iter().enumerate().map(template))}))
}

pub const DEVICE_API: &str = "resource.k8s.io/v1";

/// Of the devices whose driver is named after it.
pub fn device_class(name: &str) -> Value {
    let selector = json!({"cel": {"expression": format!("device.driver == \"{name}.example.test\"")}});
    object(DEVICE_API, "DeviceClass", name).spec(json!({"selectors": [selector]}))
}

pub fn device_slice(class: &str, node: usize, devices: usize) -> Value {
    let (node, devices) =
        (format!("node-{node}"), (0..devices).map(|index| json!({"name": format!("device-{index}")})));
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    object(DEVICE_API, "ResourceSlice", &format!("{node}-{class}")).spec(
        json!({"driver": format!("{class}.example.test"), "pool": pool, "nodeName": node, "devices": Vec::from_iter(devices)}),
    )
}

/// It is named as `gpu-2`.
pub fn device_template(class: &str, count: u32) -> Value {
    let request = json!({"name": class, "exactly": {"deviceClassName": class, "count": count}});
    object(DEVICE_API, "ResourceClaimTemplate", &format!("{class}-{count}"))
        .spec(json!({"spec": {"devices": {"requests": [request]}}}))
}

/// Gives each pod a claim from each of these templates.
pub fn claiming(workload: Value, templates: &[&str]) -> Value {
    let claim = |(index, name)| json!({"name": format!("claim-{index}"), "resourceClaimTemplateName": name});
    workload.pod(json!({"resourceClaims": Vec::from_iter(templates.iter().enumerate().map(claim))}))
}

pub fn quota(hard: Value) -> Value {
    object("v1", "ResourceQuota", "budget").spec(json!({"hard": hard}))
}

pub fn autoscaler(target: &str, most: u32) -> Value {
    let target_ref = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
    object("autoscaling/v2", "HorizontalPodAutoscaler", target)
        .spec(json!({"scaleTargetRef": target_ref, "maxReplicas": most}))
}

/// A volume and the claim that is bound to it, perhaps held to the nodes with one label.
pub fn bound_claim(name: &str, access: &str, held_to: Option<(&str, &str)>) -> [Value; 2] {
    let (size, csi) = (json!({"storage": "1Gi"}), json!({"driver": DRIVER, "volumeHandle": name}));
    let affinity = held_to.map(|(key, value)| {
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}})
    });
    let volume = json!({"capacity": size, "accessModes": [access], "csi": csi, "nodeAffinity": affinity});
    let claim =
        json!({"accessModes": [access], "resources": {"requests": size}, "volumeName": name, "storageClassName": ""});
    [object("v1", "PersistentVolume", name).spec(volume), object("v1", "PersistentVolumeClaim", name).spec(claim)]
}

pub fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

pub fn review(object: &Value, old: Option<&Value>) -> Value {
    let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", "v1"));
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let resource =
        json!({"group": group, "version": version, "resource": format!("{}s", text(&object["kind"]).to_lowercase())});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "00000000-0000-4000-8000-000000000001", "kind": kind, "resource": resource, "requestKind": kind,
        "requestResource": resource, "name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"],
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "userInfo": {"username": "test"},
        "object": object, "oldObject": old, "dryRun": false}})
}

/// The object after a JSON Patch, such as one of a finding's `fixPatches`.
pub fn with_patch(object: &Value, patch: &Value) -> Value {
    let mut object = object.clone();
    let patch: json_patch::Patch = serde_json::from_value(patch.clone()).unwrap();
    json_patch::patch(&mut object, &patch).expect("the patch applies");
    object
}

/// The object after the patch in an admission response, if it has one.
pub fn patched(object: &Value, response: &Value) -> Value {
    use base64::Engine;
    let Some(encoded) = response["patch"].as_str() else { return object.clone() };
    assert_eq!(response["patchType"], "JSONPatch");
    with_patch(object, &serde_json::from_slice(&base64::prelude::BASE64_STANDARD.decode(encoded).unwrap()).unwrap())
}

/// A Deployment with its ReplicaSet, and a running pod on each of these nodes.
pub fn running(deployment: &Value, hash: &str, on: &[usize]) -> Vec<Value> {
    let owner = |kind: &str, name: &str| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}]);
    let (name, namespace) = (text(&deployment["metadata"]["name"]), &deployment["metadata"]["namespace"]);
    let (set_name, template) =
        (format!("{name}-{hash}"), deployment["spec"]["template"].clone().labelled("pod-template-hash", hash));
    let metadata = json!({"namespace": namespace, "ownerReferences": owner("Deployment", name), "annotations": deployment["metadata"]["annotations"]});
    let selector = deployment["spec"]["selector"].clone().with(json!({"matchLabels": {"pod-template-hash": hash}}));
    let set = object("apps/v1", "ReplicaSet", &set_name)
        .labelled("pod-template-hash", hash)
        .with(json!({"metadata": metadata}));
    let set = set.annotated("deployment.kubernetes.io/desired-replicas", &deployment["spec"]["replicas"].to_string());
    let set = set.spec(json!({"replicas": on.len(), "selector": selector, "template": template}));
    let pods = on.iter().enumerate().map(|(index, &node)| {
        let metadata = json!({"namespace": namespace, "ownerReferences": owner("ReplicaSet", &set_name)});
        pod(&format!("{set_name}-{index}"), name, node).with(template.clone()).with(json!({"metadata": metadata}))
    });
    [deployment.clone(), set].into_iter().chain(pods).collect()
}

/// Changes the pods among these objects, as a mutating webhook would have.
pub fn with_pods_changed(objects: Vec<Value>, change: impl Fn(Value) -> Value) -> Vec<Value> {
    objects.into_iter().map(|object| if object["kind"] == "Pod" { change(object) } else { object }).collect()
}

/// A pod as the API server has it once this field manager has set its deletion cost.
pub fn costing(pod: Value, cost: &str, manager: &str) -> Value {
    let fields = json!({"f:metadata": {"f:annotations": {format!("f:{COST}"): {}}}});
    let entry = json!({"manager": manager, "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": fields});
    pod.annotated(COST, cost).with(json!({"metadata": {"managedFields": [entry]}}))
}

/// With a `DoNotSchedule` constraint that counts one revision.
pub fn even_over(workload: Value, key: &str) -> Value {
    let constraint = hard_spread(text(&workload["metadata"]["name"]), key);
    workload
        .pod(json!({"topologySpreadConstraints": [constraint.with(json!({"matchLabelKeys": ["pod-template-hash"]}))]}))
}

pub fn disruption_budget(app: &str, spec: Value) -> Value {
    object("policy/v1", "PodDisruptionBudget", app).spec(spec).spec(json!({"selector": {"matchLabels": {"app": app}}}))
}

/// Hard spreads of `web` over zones and over nodes, each with its `maxSkew` and with these further fields.
pub fn spread_twice(workload: Value, skews: [usize; 2], more: Value) -> Value {
    let spread = |(key, skew)| hard_spread("web", key).with(json!({"maxSkew": skew})).with(more.clone());
    let spreads = [(ZONE, skews[0]), (HOST, skews[1])].map(spread);
    workload.pod(json!({"topologySpreadConstraints": spreads}))
}

pub fn with_condition(object: Value, kind: &str, status: &str, reason: &str, message: &str) -> Value {
    object.with(
        json!({"status": {"conditions": [{"type": kind, "status": status, "reason": reason, "message": message}]}}),
    )
}

pub fn unschedulable(pod: Value, message: &str) -> Value {
    let pending = pod.with(json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}}));
    with_condition(pending, "PodScheduled", "False", "Unschedulable", message)
}

pub fn terminating(pod: Value) -> Value {
    pod.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:30Z"}}))
}

pub fn in_namespace(object: Value, namespace: &str) -> Value {
    object.with(json!({"metadata": {"namespace": namespace}}))
}

pub fn priority_class(name: &str, value: i32) -> Value {
    object("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}))
}

/// A StatefulSet or a DaemonSet, with a running pod on each of these nodes.
pub fn running_set(set: &Value, on: &[usize]) -> Vec<Value> {
    let name = text(&set["metadata"]["name"]);
    let owner = json!([{"apiVersion": "apps/v1", "kind": set["kind"], "name": name, "controller": true}]);
    let metadata = json!({"metadata": {"namespace": set["metadata"]["namespace"], "ownerReferences": owner}});
    let pods = on.iter().enumerate().map(|(index, &node)| {
        pod(&format!("{name}-{index}"), name, node).with(set["spec"]["template"].clone()).with(metadata.clone())
    });
    [set.clone()].into_iter().chain(pods).collect()
}
