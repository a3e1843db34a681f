//! The nodes that a DaemonSet makes a pod for: `NodeShouldRunDaemonPod`, and `util/daemonset_util.go`.

use crate::cluster::fields::pod_spec::Effect;
use crate::cluster::{NodeSet, PodSpec, Toleration};
use crate::rollout::{Question, Simulation};
use crate::scheduler::AdmittedPod;
use crate::scheduler::pod_admission::default_tolerations;
use crate::scheduler::usable::usable_nodes;

pub fn added_tolerations(spec: &PodSpec) -> Vec<Toleration> {
    let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
    let conditions = conditions.chain(spec.host_network.then_some("network-unavailable"));
    let tolerations = conditions.map(|name| Toleration::of(&format!("node.kubernetes.io/{name}"), Effect::NoSchedule));
    tolerations.chain(default_tolerations()).collect()
}

/// The controller reads the template, and so misses what a RuntimeClass adds. OpenShift's reads the project's
/// node selector too.
pub fn target_nodes(simulation: &Simulation) -> NodeSet {
    let pod = simulation.pod();
    let tolerations = [&added_tolerations(pod.spec)[..], &pod.spec.tolerations].concat();
    let Question { cluster, workload, .. } = simulation.question;
    let own = &pod.spec.node_selector;
    let node_selector = cluster.project_selector(&workload.namespace).map_or(own.clone(), |project| own.or(project));
    let as_written = AdmittedPod { node_selector, tolerations, ..pod.clone() };
    usable_nodes(simulation.question.nodes, &as_written)
}
