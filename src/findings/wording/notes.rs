//! Sentences for verdicts that have another cause than a lack of feasible nodes.

use super::strategy::unmodelled_rollout;
use crate::assessment::Doubt;
use crate::cluster::fields::quantity::display;
use crate::cluster::{Cluster, Kind, Workload};
use crate::findings::{Code, Finding};
use crate::rollout::{Forecast, Note, Unmodelled};
use crate::scheduler::pod_admission::{BrokenBound, Rejection};
use crate::settings::Settings;

pub fn not_judged(cluster: &Cluster, workload: &Workload, forecast: &Forecast) -> Option<Finding> {
    let Some(Note::Unmodelled(why)) = forecast.note else { return None };
    let quiet = || Finding::new(Code::NotJudged, format!("{workload} was not judged: {}.", unmodelled(why))).quiet();
    Some(beside_an_unread_object(cluster, workload).unwrap_or_else(quiet))
}

/// Not quiet, since its own manifest gives no hint that it would go unchecked.
pub fn beside_an_unread_object(cluster: &Cluster, workload: &Workload) -> Option<Finding> {
    let (kind, name) = cluster.gaps.bearing_on(workload)?;
    let why = format!("{} {name} is too large or does not decode", kind.endpoint().kind);
    Some(Finding::new(Code::NotJudged, format!("{workload} was not judged: {why}.")))
}

pub fn drain_not_judged(unread: Kind) -> Finding {
    let message = format!("Some {} could not be read, and may hold up a drain.", unread.endpoint().plural);
    Finding::new(Code::NotJudged, message)
}

pub fn needs_new_nodes(workload: &Workload) -> Finding {
    Finding::new(Code::NeedsNewNodes, format!("{workload} relies on the autoscaler to add nodes.")).quiet()
}

pub fn unmodelled(why: Unmodelled) -> &'static str {
    match why {
        Unmodelled::OutOfSteps => "it has too many possible placements to try",
        Unmodelled::OversizedTemplate => "its template has too many containers, ports or rules",
        Unmodelled::UnreadObject => "an object that bears on it could not be read",
        Unmodelled::TooManyPodTypes => "its pods are of more than 64 kinds",
        Unmodelled::TooManyNewNodes => "it needs more new nodes than are simulated",
        Unmodelled::UncertainNode => "it needs a new node, which its autoscaler may not add",
        Unmodelled::OtherScheduler => "it uses another scheduler",
        Unmodelled::UndeclaredFeatures => "it needs a feature of its node, and no node is known to declare any",
        Unmodelled::SchedulingGates => "it has scheduling gates",
        Unmodelled::UnlistedDevices => {
            "its devices may come from a DeviceClass, and the classes, slices or claims are not known"
        }
        Unmodelled::UncountedDevices => {
            "its devices cannot be told by counting, as with a selector that needs CEL, or one that is shared or tainted"
        }
        Unmodelled::SharedDeviceClaim => "its pods share a ResourceClaim",
        Unmodelled::DeviceQuota => "its namespace has a quota of devices or of their claims",
        Unmodelled::UnlistedStorageCapacity => "its volumes depend on CSIStorageCapacity objects, which are not known",
        Unmodelled::InlineDisk => "it names a disk without a claim",
        Unmodelled::NumericToleration => "it has a toleration that compares numbers",
        Unmodelled::NamespaceNodeSelector => {
            "its namespace has a node selector, which an optional admission plugin applies"
        }
        Unmodelled::NearReplicaSetQuota => "its namespace is near its quota of ReplicaSets",
        Unmodelled::PerPodLabels => "its rules select pods by a label that differs from pod to pod",
        Unmodelled::NamedNode => "it names its node, so the kubelet decides",
        Unmodelled::VirtualNodes => "its pods may run on virtual nodes",
        Unmodelled::ResourceTaint => {
            "an optional admission plugin may let it tolerate the taint named after a resource that it requests"
        }
        Unmodelled::PreemptsOwnPods => "its new pods can preempt its old ones",
        Unmodelled::PreemptsCountedPods => "it can preempt pods that its affinity or spread rules count",
        Unmodelled::DaemonPodsAcrossNodes => "it is a DaemonSet whose pods constrain each other across nodes",
        Unmodelled::SeveralScarceVolumes => "its claim templates draw on hand-made volumes that overlap in part",
        Unmodelled::ScarceEphemeralVolumes => "its ephemeral volumes use up hand-made ones",
        Unmodelled::NewerStrategy => "its update strategy is one that this release does not model",
        Unmodelled::NewerRule => "its affinity or spread has a field that this release does not know",
        Unmodelled::PodGroup => "its pods are scheduled as a group",
        Unmodelled::Rollout(why) => unmodelled_rollout(why),
        Unmodelled::SeveralOrdinalsAtATime => {
            "it asks to replace several pods at a time, and nothing shows whether this cluster heeds that"
        }
    }
}

pub fn rejection(why: &Rejection) -> String {
    match why {
        Rejection::NoRuntimeClass(name) => format!("there is no RuntimeClass {name}"),
        Rejection::ContradictsRuntimeClass { class, key } => {
            format!("its nodeSelector contradicts RuntimeClass {class} on {key}")
        }
        Rejection::ContradictsProject { key } => {
            format!("its nodeSelector contradicts its namespace's openshift.io/node-selector on {key}")
        }
        Rejection::OtherOverhead { class } => format!("its overhead differs from that of RuntimeClass {class}"),
        Rejection::InADryRun(why) => why.trim_end_matches('.').into(),
        Rejection::NoPriorityClass(name) => format!("there is no PriorityClass {name}"),
        Rejection::ContradictsPriorityClass { class, field } if class.is_empty() => {
            format!("it sets {field} and names no PriorityClass; only a class can set it")
        }
        Rejection::ContradictsPriorityClass { class, field } => {
            format!("its {field} differs from that of PriorityClass {class}; only a class can set it")
        }
        Rejection::Unstated { quota, tracked } => {
            format!("every container must state {tracked} (ResourceQuota {quota})")
        }
        Rejection::OutsideLimitRange { range, of_the_pod, resource, bound } => {
            let broken = match *bound {
                BrokenBound::Limit(limit) => {
                    format!("requests more {resource} than its limit of {}", display(resource, limit))
                }
                BrokenBound::Min(least) => format!("must request at least {} {resource}", display(resource, least)),
                BrokenBound::Max(most) => format!("must be limited to at most {} {resource}", display(resource, most)),
                BrokenBound::Ratio => format!("breaks the allowed ratio of {resource} limit to request"),
            };
            format!("{} {broken} (LimitRange {range})", if *of_the_pod { "the pod" } else { "a container" })
        }
    }
}

pub fn doubt(settings: &Settings, doubt: &Doubt) -> String {
    match doubt {
        Doubt::UndecodedNode(name) => {
            format!("{} could not be read", settings.named_or(format_args!("node {name}"), "a node"))
        }
        Doubt::Forbidden(Kind::DeviceClass) => {
            "more nodes may have its devices, and elbowroom may not list deviceclasses".into()
        }
        Doubt::Forbidden(kind) => {
            format!("an autoscaler may add nodes, and elbowroom may not list {}", kind.endpoint().plural)
        }
        Doubt::AutoProvisioning => "node auto-provisioning, if it is on, may add a pool".into(),
        Doubt::DefaultToleration(key) => format!("its namespace's default tolerations may let it tolerate {key}"),
        Doubt::NotOpenShift => "only OpenShift applies its namespace's openshift.io/node-selector".into(),
        Doubt::FargateProfile => "a Fargate profile may select its pods".into(),
        Doubt::ScaledDown { autoscaler, replicas } => {
            format!("{autoscaler} should scale it down to {replicas}")
        }
    }
}
