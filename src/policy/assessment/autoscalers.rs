//! The HorizontalPodAutoscalers of a workload.

use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::limits::PodAutoscaler;
use crate::cluster::workload::Workload;

pub fn autoscalers_of<'a>(
    cluster: &'a Cluster,
    workload: &'a Workload,
) -> impl Iterator<Item = (&'a Text, &'a PodAutoscaler)> {
    cluster.pod_autoscalers.within(&workload.namespace).filter(|(_, autoscaler)| {
        let target = &autoscaler.scale_target_ref;
        target.name == workload.id.name && target.kind == workload.id.kind.name()
    })
}

/// The autoscaler that will move the workload into its range, and the replicas that it then has. None acts on 0.
pub fn rescaled<'a>(cluster: &'a Cluster, workload: &'a Workload) -> Option<(&'a Text, u32)> {
    let (name, autoscaler) = autoscalers_of(cluster, workload).next().filter(|_| workload.replicas > 0)?;
    let (least, most) = autoscaler.range();
    Some((name, workload.replicas.clamp(least, most))).filter(|&(_, replicas)| replicas != workload.replicas)
}
