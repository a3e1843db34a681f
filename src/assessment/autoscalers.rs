//! The HorizontalPodAutoscalers and ScaledObjects of a workload.

use std::fmt;

use crate::cluster::records::autoscalers::scaled_object::Pause;
use crate::cluster::records::limits::ScaleTarget;
use crate::cluster::{Cluster, PodAutoscaler, ScaledObject, Workload};

#[derive(Clone, Copy, PartialEq)]
pub enum Autoscaler<'a> {
    Horizontal(&'a PodAutoscaler),
    Keda(&'a ScaledObject),
}

/// Shown with its kind, as in "ScaledObject web".
#[derive(Clone, Copy)]
pub struct AutoscalerName<'a> {
    kind: &'static str,
    name: &'a str,
}

impl fmt::Display for AutoscalerName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl<'a> Autoscaler<'a> {
    pub fn named(self, name: &str) -> AutoscalerName<'_> {
        let kind = if matches!(self, Self::Keda(_)) { "ScaledObject" } else { "HorizontalPodAutoscaler" };
        AutoscalerName { kind, name }
    }

    fn hpa(self) -> &'a PodAutoscaler {
        match self {
            Self::Horizontal(hpa) | Self::Keda(ScaledObject { hpa, .. }) => hpa,
        }
    }

    pub fn target(self) -> &'a ScaleTarget {
        &self.hpa().scale_target_ref
    }

    pub fn pause(self) -> Option<Pause> {
        if let Self::Keda(scaled) = self { scaled.pause } else { None }
    }

    /// False while it is paused without a count, or at 0.
    pub fn runs_replicas(self) -> bool {
        !matches!(self.pause(), Some(Pause::AsItIs | Pause::At(0)))
    }

    /// The fewest and the most replicas that it leaves a running workload.
    pub fn range(self) -> (u32, u32) {
        if let Some(Pause::At(held)) = self.pause() { (held, held) } else { self.hpa().range() }
    }

    /// The count that it scales so many replicas to, whatever the load.
    fn settles(self, replicas: u32) -> u32 {
        let (least, most) = self.range();
        let lifts_from_zero = matches!(self, Self::Keda(scaled) if scaled.never_idles);
        match self.pause() {
            Some(Pause::At(held)) => held,
            None if replicas > 0 || lifts_from_zero => replicas.clamp(least, most),
            Some(Pause::AsItIs) | None => replicas,
        }
    }
}

/// Whether KEDA manages this HPA for a ScaledObject.
pub fn is_made_by_keda(cluster: &Cluster, namespace: &str, name: &str, hpa: &PodAutoscaler) -> bool {
    cluster.scaled_objects.within(namespace).any(|(own_name, scaled)| {
        scaled.owns(own_name, name) && scaled.hpa.scale_target_ref.name == hpa.scale_target_ref.name
    })
}

fn aimed_at<'a>(
    cluster: &'a Cluster,
    Workload { namespace, id, .. }: &'a Workload,
) -> impl Iterator<Item = (AutoscalerName<'a>, Autoscaler<'a>)> {
    let is_the_target = move |target: &ScaleTarget| target.name == id.name && target.workload().as_ref() == Some(id);
    let scaled = cluster.scaled_objects.within(namespace).map(|(name, scaled)| (name, Autoscaler::Keda(scaled)));
    let horizontal = cluster.pod_autoscalers.within(namespace).filter_map(move |(name, hpa)| {
        (is_the_target(&hpa.scale_target_ref) && !is_made_by_keda(cluster, namespace, name, hpa))
            .then_some((name, Autoscaler::Horizontal(hpa)))
    });
    let all = scaled.filter(move |(_, scaled)| is_the_target(scaled.target())).chain(horizontal);
    all.map(|(name, autoscaler)| (autoscaler.named(name), autoscaler))
}

pub fn autoscalers_of<'a>(
    cluster: &'a Cluster,
    workload: &'a Workload,
) -> impl Iterator<Item = (AutoscalerName<'a>, Autoscaler<'a>)> {
    aimed_at(cluster, workload).filter(|(_, autoscaler)| autoscaler.runs_replicas())
}

/// The autoscaler that will move the workload into its range, and the replicas that it then has.
pub fn rescaled<'a>(cluster: &'a Cluster, workload: &'a Workload) -> Option<(AutoscalerName<'a>, u32)> {
    let mut acting = aimed_at(cluster, workload).filter(|(_, autoscaler)| autoscaler.pause() != Some(Pause::AsItIs));
    let (name, autoscaler) = acting.next()?;
    Some((name, autoscaler.settles(workload.replicas))).filter(|&(_, replicas)| replicas != workload.replicas)
}

/// Whether its replica count is not the author's to choose. A paused autoscaler takes over again.
pub fn is_autoscaled(cluster: &Cluster, workload: &Workload) -> bool {
    aimed_at(cluster, workload).next().is_some()
}

/// The fewest replicas that it may have while it runs.
pub fn fewest_replicas(cluster: &Cluster, workload: &Workload) -> u32 {
    autoscalers_of(cluster, workload).map(|(_, autoscaler)| autoscaler.range().0).fold(workload.replicas, u32::min)
}
