//! Cuts an object down to what the engine reads. It keeps listed fields only.

use serde_json::{Map, Value};

use super::object::RawObject;
use crate::cluster::fields::digest::{DIGEST_FIELD, VERSION_1_DIGEST_FIELD};
use crate::cluster::fields::image::ImageId;
use crate::cluster::fields::meta::{COST_MANAGER, DELETION_COST_KEY};
use crate::cluster::{Digest, INJECTED_KEY, Kind, LAST_APPLIED_KEY, RESTARTED_KEY, WorkloadKind};

const IMAGE_FIELD: &str = "elbowroomImage";

// Paths are separated by spaces and their steps by `>`. Lists are looked through. A last step `-` keeps an empty object.
const METADATA: &str = "name namespace labels deletionTimestamp ownerReferences>apiVersion ownerReferences>kind \
    ownerReferences>name ownerReferences>controller annotations>elbowroom.dev/mode annotations>elbowroom.dev/spread \
    annotations>elbowroom.dev/repaired annotations>elbowroom.dev/injected \
    annotations>deployment.kubernetes.io/desired-replicas annotations>deployment.kubernetes.io/max-replicas \
    annotations>deployment.kubernetes.io/revision \
    annotations>controller.kubernetes.io/pod-deletion-cost \
    annotations>scheduler.alpha.kubernetes.io/node-selector annotations>scheduler.alpha.kubernetes.io/defaultTolerations \
    annotations>meta.helm.sh/release-name annotations>argocd.argoproj.io/tracking-id \
    annotations>openshift.io/node-selector \
    annotations>elbowroom.dev/waive annotations>karpenter.sh/do-not-disrupt \
    annotations>helm.sh/hook annotations>argocd.argoproj.io/hook \
    annotations>volume.kubernetes.io/selected-node annotations>volume.beta.kubernetes.io/storage-class \
    annotations>storageclass.kubernetes.io/is-default-class annotations>storageclass.beta.kubernetes.io/is-default-class";
const CONTAINER: &str = "name resources ports restartPolicy restartPolicyRules>action";
const POD: &str = "resources overhead nodeName nodeSelector affinity tolerations topologySpreadConstraints hostNetwork \
    priority priorityClassName preemptionPolicy runtimeClassName schedulerName schedulingGates resourceClaims \
    activeDeadlineSeconds restartPolicy os volumes>persistentVolumeClaim>claimName volumes>gcePersistentDisk>- \
    volumes>awsElasticBlockStore>- volumes>azureDisk>- volumes>iscsi>- volumes>rbd>- volumes>hostPath>- \
    volumes>emptyDir>- schedulingGroup>- workloadRef>-";
/// The messages name images and commands.
const CONTAINER_STATE: &str = "ready started restartCount state>waiting>reason state>running>- state>terminated>reason \
    state>terminated>exitCode state>terminated>startedAt state>terminated>finishedAt lastState>terminated>reason \
    lastState>terminated>exitCode lastState>terminated>startedAt";
const PROBE: &str = "initialDelaySeconds periodSeconds failureThreshold";
const CLAIM: &str = "metadata>name metadata>annotations>volume.beta.kubernetes.io/storage-class spec>accessModes \
    spec>volumeName spec>storageClassName spec>resources>requests spec>selector spec>volumeMode";
const JOB: &str = "suspend parallelism completions managedBy scheduling>-";
/// Its steps and its traffic routing may hold arguments and addresses.
const ARGO_STRATEGY: &str = "blueGreen>antiAffinity canary>antiAffinity canary>maxSurge canary>maxUnavailable \
    canary>dynamicStableScale canary>minPodsPerReplicaSet canary>trafficRouting>maxTrafficWeight canary>steps>setWeight \
    canary>steps>setCanaryScale canary>steps>experiment>- canary>replicaProgressThreshold canary>canaryMetadata>labels \
    canary>stableMetadata>labels blueGreen>previewReplicaCount blueGreen>previewMetadata>labels \
    blueGreen>activeMetadata>labels";
const ARGO: &str = "spec>rollbackWindow status>stableRS status>promoteFull status>currentStepIndex status>abort";
const TEMPLATE: &str = "metadata>labels metadata>annotations>kubectl.kubernetes.io/restartedAt";
const LAST_APPLIED: &str = "metadata>annotations>elbowroom.dev/injected spec>strategy spec>updateStrategy \
    spec>template>spec>topologySpreadConstraints";
const MANAGED: &str = "manager operation fieldsV1>f:spec>f:strategy fieldsV1>f:spec>f:updateStrategy \
    fieldsV1>f:spec>f:template>f:spec>f:topologySpreadConstraints";

fn fields(kind: Kind) -> &'static str {
    match kind {
        Kind::Namespace => "",
        Kind::Node => {
            "spec>taints spec>unschedulable status>allocatable status>capacity status>conditions>type status>conditions>status \
             status>conditions>lastHeartbeatTime status>conditions>lastTransitionTime \
             metadata>annotations>cluster.x-k8s.io/owner-name \
             status>declaredFeatures status>nodeInfo>kubeletVersion"
        }
        Kind::Pod => {
            "status>phase status>nominatedNodeName status>conditions>type status>conditions>status status>conditions>reason \
             status>containerStatuses>name status>containerStatuses>resources status>containerStatuses>allocatedResources \
             status>initContainerStatuses>name status>initContainerStatuses>resources \
             status>initContainerStatuses>allocatedResources status>startTime metadata>finalizers \
             metadata>creationTimestamp status>resources status>allocatedResources status>conditions>lastTransitionTime"
        }
        Kind::ReplicaSet | Kind::ControllerRevision => "metadata>creationTimestamp spec>replicas revision data>spec>-",
        Kind::Workload(_) => {
            "spec>replicas spec>paused spec>progressDeadlineSeconds spec>selector spec>workloadRef spec>updateStrategy spec>podManagementPolicy \
             spec>ordinals status>currentPodHash status>active metadata>generation status>updateRevision \
             status>observedGeneration status>replicas status>availableReplicas status>desiredNumberScheduled \
             status>currentNumberScheduled status>conditions>type status>conditions>status status>conditions>reason"
        }
        Kind::LimitRange => "spec",
        Kind::DisruptionBudget => "spec status>expectedPods status>conditions>type status>conditions>reason",
        Kind::Quota => "spec status>used",
        Kind::PodAutoscaler => "spec>scaleTargetRef spec>minReplicas spec>maxReplicas",
        Kind::Claim => CLAIM,
        Kind::ScaledObject => {
            "spec>scaleTargetRef>apiVersion spec>scaleTargetRef>kind spec>scaleTargetRef>name spec>minReplicaCount \
             spec>maxReplicaCount spec>idleReplicaCount spec>fallback>replicas \
             spec>advanced>horizontalPodAutoscalerConfig>name metadata>annotations>autoscaling.keda.sh/paused \
             metadata>annotations>autoscaling.keda.sh/paused-replicas"
        }
        Kind::StorageClass => "metadata>creationTimestamp provisioner volumeBindingMode allowedTopologies",
        Kind::StorageNode => "spec>drivers>name spec>drivers>topologyKeys spec>drivers>allocatable",
        Kind::Volume => {
            "spec>accessModes spec>nodeAffinity spec>csi>driver spec>nfs>- spec>hostPath>- spec>local>- spec>cephfs>- \
             spec>azureFile>- spec>glusterfs>- spec>storageClassName spec>capacity spec>volumeMode \
             spec>claimRef>namespace spec>claimRef>name status>phase spec>awsElasticBlockStore>- spec>gcePersistentDisk>- \
             spec>azureDisk>- spec>cinder>- spec>portworxVolume>-"
        }
        Kind::StorageDriver => "spec>attachRequired spec>preventPodSchedulingIfMissing spec>storageCapacity",
        Kind::PriorityClass => "value globalDefault preemptionPolicy",
        Kind::RuntimeClass => "overhead scheduling",
        Kind::DeviceClass => "spec>extendedResourceName spec>selectors metadata>creationTimestamp",
        Kind::ResourceSlice => {
            "spec>driver spec>pool spec>nodeName spec>devices>name spec>devices>taints>- spec>devices>consumesCounters>- \
             spec>devices>bindingConditions spec>devices>nodeAllocatableResources>- spec>devices>allowMultipleAllocations"
        }
        Kind::ResourceClaim => {
            "status>allocation>devices>results>driver status>allocation>devices>results>pool \
             status>allocation>devices>results>adminAccess status>reservedFor>resource status>reservedFor>name"
        }
        Kind::ResourceClaimTemplate => "spec>spec>devices>requests spec>spec>devices>constraints",
        Kind::StorageCapacity => "storageClassName nodeTopology capacity maximumVolumeSize",
        Kind::VerticalAutoscaler => {
            "metadata>creationTimestamp spec>targetRef spec>updatePolicy>updateMode spec>resourcePolicy \
             status>recommendation>containerRecommendations>containerName \
             status>recommendation>containerRecommendations>target"
        }
        Kind::NodePool => {
            "spec>limits spec>replicas spec>template>metadata>labels spec>template>spec>requirements \
             spec>template>spec>taints spec>template>spec>startupTaints status>resources status>conditions>type \
             status>conditions>status spec>template>spec>terminationGracePeriod"
        }
        Kind::AutoscalerStatus => "data>status",
        Kind::CreateFailure => "involvedObject>kind involvedObject>name reason message lastTimestamp",
    }
}

fn copy(from: &Value, to: &mut Value, path: &str) {
    match from {
        Value::Array(items) => {
            if to.is_null() {
                *to = vec![Value::Null; items.len()].into();
            }
            items.iter().zip(to.as_array_mut().into_iter().flatten()).for_each(|(from, to)| copy(from, to, path));
        }
        Value::Object(fields) => {
            if to.is_null() {
                *to = Map::new().into();
            }
            match path.split_once('>') {
                Some((step, rest)) => fields.get(step).into_iter().for_each(|field| copy(field, &mut to[step], rest)),
                None => fields.get(path).into_iter().for_each(|field| to[path] = field.clone()),
            }
        }
        _ => {}
    }
}

fn keep(from: &Value, to: &mut Value, within: &str, paths: &str) {
    paths.split_whitespace().for_each(|path| copy(from, to, &format!("{within}{path}")));
}

fn keep_pod(from: &Value, to: &mut Value) {
    keep(from, to, "spec>", POD);
    keep(from, to, "spec>volumes>ephemeral>volumeClaimTemplate>", CLAIM);
    ["spec>containers>", "spec>initContainers>"].iter().for_each(|within| keep(from, to, within, CONTAINER));
}

/// Why a pod is not ready. Most are, and need none of it.
fn keep_symptoms(from: &Value, to: &mut Value) {
    let mut conditions = from["status"]["conditions"].as_array().into_iter().flatten();
    if conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True") {
        return;
    }
    keep(from, to, "spec>", "readinessGates");
    for (containers, statuses) in [("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")] {
        keep(from, to, &format!("status>{statuses}>"), CONTAINER_STATE);
        ["startupProbe", "readinessProbe"]
            .iter()
            .for_each(|it| keep(from, to, &format!("spec>{containers}>{it}>"), PROBE));
    }
}

/// Whether the server wrote its deletion cost.
fn keep_cost_manager(from: &Value, to: &mut Value) {
    let mut managers = from["metadata"]["managedFields"].as_array().into_iter().flatten();
    if let Some(ours) = managers.find(|entry| entry["manager"] == COST_MANAGER) {
        let mut kept = Value::Null;
        keep(ours, &mut kept, "", &format!("manager fieldsV1>f:metadata>f:annotations>f:{DELETION_COST_KEY}"));
        to["metadata"]["managedFields"] = vec![kept].into();
    }
}

fn hashed(image: &Value) -> Value {
    ImageId::of(image.as_str().unwrap_or_default()).redacted().into()
}

/// Enough to tell which nodes have pulled a template's images.
fn keep_hashed_images(from: &Value, to: &mut Value) {
    for list in ["/spec/containers", "/spec/initContainers"] {
        let written = from.pointer(list).and_then(Value::as_array).into_iter().flatten();
        for (container, kept) in written.zip(to.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten()) {
            kept[IMAGE_FIELD] = hashed(container.get("image").unwrap_or(&container[IMAGE_FIELD]));
        }
    }
}

fn keep_pulled_images(from: &Value, to: &mut Value) {
    let hashed_names = |image: &Value| {
        let names: Vec<_> = image["names"].as_array().into_iter().flatten().map(hashed).collect();
        serde_json::json!({"names": names, "sizeBytes": image["sizeBytes"].as_i64().unwrap_or(0)})
    };
    if let Some(images) = from["status"]["images"].as_array().or(from["status"]["elbowroomImages"].as_array()) {
        to["status"]["elbowroomImages"] = images.iter().map(hashed_names).collect();
    }
}

/// Whether a template, or a part of one, has text in which people put secrets.
fn has_free_text(value: &Value) -> bool {
    let is_free = |(key, field): (&String, &Value)| match key.as_str() {
        "args" | "command" | "httpHeaders" | "options" | "volumeAttributes" => true,
        "env" => field.as_array().into_iter().flatten().any(|variable| variable.get("valueFrom").is_none()),
        "annotations" => field.as_object().into_iter().flatten().any(|(name, _)| name != RESTARTED_KEY),
        "path" => field.as_str().is_some_and(|path| path.contains('?')),
        _ => has_free_text(field),
    };
    match value {
        Value::Array(items) => items.iter().any(has_free_text),
        Value::Object(fields) => fields.iter().any(is_free),
        _ => false,
    }
}

fn was_cut_down(template: &Value) -> bool {
    template["spec"]["containers"][0].get(IMAGE_FIELD).is_some() || template.get(VERSION_1_DIGEST_FIELD).is_some()
}

/// Whether this workload was redacted without a digest, so that a manifest cannot be compared with its template.
pub fn hides_a_change(workload: &Value) -> bool {
    let template = &workload["spec"]["template"];
    was_cut_down(template) && [DIGEST_FIELD, VERSION_1_DIGEST_FIELD].iter().all(|field| template[field].is_null())
}

/// A digest stands in for what is cut, so that an unchanged manifest and a rollback are still recognised. Guesses at
/// a short secret could be tested against it, so a template that may hold one gets none.
fn template(from: &Value) -> Value {
    let mut to = Value::Object(Map::new());
    keep(from, &mut to, "", TEMPLATE);
    keep_pod(from, &mut to);
    keep_hashed_images(from, &mut to);
    if was_cut_down(from) {
        keep(from, &mut to, "", DIGEST_FIELD);
    } else if !has_free_text(from)
        && let Ok(digest) = Digest::of_template(&from.to_string())
    {
        to[DIGEST_FIELD] = format!("{:016x}", digest.rest).into();
    }
    to
}

/// Keeps who wrote the strategy and the spread.
fn keep_authorship(from: &Value, to: &mut Value) {
    if let Some(Ok(manifest)) = from["metadata"]["annotations"][LAST_APPLIED_KEY].as_str().map(serde_json::from_str) {
        let mut kept = Value::Null;
        keep(&manifest, &mut kept, "", LAST_APPLIED);
        to["metadata"]["annotations"][LAST_APPLIED_KEY] = kept.to_string().into();
    }
    keep(from, to, "metadata>managedFields>", &format!("{MANAGED} fieldsV1>f:metadata>f:annotations>f:{INJECTED_KEY}"));
    if let Some(managers) = to.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut) {
        managers.retain(|manager| manager["operation"] == "Apply" || manager["manager"] == "argocd-controller");
    }
}

fn keep_workload(kind: WorkloadKind, from: &Value, to: &mut Value) {
    keep(from, to, "spec>volumeClaimTemplates>", CLAIM);
    ["spec>", "spec>jobTemplate>spec>"].iter().for_each(|within| keep(from, to, within, JOB));
    if kind == WorkloadKind::Rollout {
        keep(from, to, "spec>strategy>", ARGO_STRATEGY);
        keep(from, to, "", ARGO);
    } else {
        keep(from, to, "", "spec>strategy");
    }
    if kind.api().may_be_patched_or_denied {
        keep_authorship(from, to);
    }
    let spec = format!("{}/spec", kind.api().template_holder);
    if let (Some(written), Some(kept)) = (from.pointer(&format!("{spec}/template")), to.pointer_mut(&spec)) {
        kept["template"] = template(written);
    }
}

/// Of all the conditions' messages, only those that `audit` may quote.
fn keep_failure_messages(from: &Value, to: &mut Value) {
    const FAILURE_REASONS: [&str; 3] = ["Unschedulable", "ProgressDeadlineExceeded", "SyncFailed"];
    let conditions = from["status"]["conditions"].as_array().into_iter().flatten();
    let kept = to.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten();
    for (condition, kept) in conditions.zip(kept) {
        if condition["type"] == "ReplicaFailure" || FAILURE_REASONS.iter().any(|reason| condition["reason"] == *reason)
        {
            copy(condition, kept, "message");
        }
    }
}

pub fn redact(object: &RawObject) -> serde_json::Result<Value> {
    let from = serde_json::from_str::<Value>(&object.json)?;
    let endpoint = object.kind.endpoint();
    let api_version = format!("{}/{}", endpoint.group, endpoint.version);
    let mut to = serde_json::json!({"apiVersion": api_version.trim_start_matches('/'), "kind": endpoint.kind});
    keep(&from, &mut to, "metadata>", METADATA);
    keep(&from, &mut to, "", fields(object.kind));
    keep_failure_messages(&from, &mut to);
    match object.kind {
        Kind::Node => keep_pulled_images(&from, &mut to),
        Kind::Pod => {
            keep_pod(&from, &mut to);
            keep_symptoms(&from, &mut to);
            keep_cost_manager(&from, &mut to);
        }
        Kind::ControllerRevision if from["data"]["spec"]["template"].is_object() => {
            to["data"]["spec"]["template"] = template(&from["data"]["spec"]["template"]);
        }
        Kind::ReplicaSet if from["spec"]["template"].is_object() => {
            to["spec"]["template"] = template(&from["spec"]["template"]);
        }
        Kind::Workload(kind) => keep_workload(kind, &from, &mut to),
        _ => {}
    }
    Ok(to)
}
