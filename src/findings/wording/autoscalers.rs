//! What autoscalers of pods ask for, and why those of nodes may not help.

use super::notes;
use crate::assessment::autoscalers::Autoscaler;
use crate::assessment::replica_range::Trouble;
use crate::assessment::{AutoscalerName, ReplicaRange};
use crate::autoscaler::{Obstacle, PoolMismatch};
use crate::cluster::fields::quantity::display;
use crate::cluster::records::scaled_object::PAUSED_REPLICAS_KEY;
use crate::cluster::{Hindrance, Workload};
use crate::findings::{Code, Finding, counted};
use crate::rollout::{Forecast, Note, Unmodelled};
use crate::settings::Settings;

/// Those for the fewest and the most replicas.
pub fn range_fields(autoscaler: Autoscaler) -> [&'static str; 2] {
    match autoscaler {
        Autoscaler::Horizontal(_) => ["minReplicas", "maxReplicas"],
        Autoscaler::Keda(_) => ["minReplicaCount", "maxReplicaCount"],
    }
}

/// `why` is the finding for the stall at the `worst` count, if there were steps left to explain it.
pub fn exceeds_room(
    workload: &Workload,
    name: AutoscalerName,
    autoscaler: Autoscaler,
    ranges: &[ReplicaRange],
    worst: u32,
    why: Option<Finding>,
) -> Finding {
    let troubles: Vec<_> = ranges.iter().map(trouble).collect();
    let troubles = troubles.join("; ");
    let origin = match autoscaler {
        _ if autoscaler.pause().is_some() => format!(" ({PAUSED_REPLICAS_KEY})"),
        Autoscaler::Keda(scaled) if scaled.has_default_maximum => " (maxReplicaCount is not set)".into(),
        Autoscaler::Keda(_) | Autoscaler::Horizontal(_) => String::new(),
    };
    let (least, most) = autoscaler.range();
    let range = if least == most { counted(most, "replica") } else { format!("{least} to {most} replicas") };
    let summary = format!("{name} runs {workload} at {range}{origin}: {troubles}.");
    let cause = why.map(|why| format!(" At {worst}: {}", why.message)).unwrap_or_default();
    Finding { message: format!("{summary}{cause}"), ..Finding::new(Code::HpaExceedsRoom, summary) }
}

fn trouble(&ReplicaRange { first, last, trouble }: &ReplicaRange) -> String {
    let counts = if first == last { first.to_string() } else { format!("{first} to {last}") };
    match trouble {
        Trouble::MayStall => format!("at {counts} it may stall"),
        Trouble::RolloutHangs => format!("at {counts} a rollout would hang"),
        Trouble::ReplicasPending => format!("at {counts} not all would run"),
    }
}

/// Only for the reasons that come with more replicas. The workload's own finding tells the others.
pub fn not_judged(workload: &Workload, name: AutoscalerName, most: u32, forecast: &Forecast) -> Option<Finding> {
    let Some(Note::Unmodelled(why @ (Unmodelled::OutOfSteps | Unmodelled::TooManyNewNodes))) = forecast.note else {
        return None;
    };
    let (replicas, why) = (counted(most, "replica"), notes::unmodelled(why));
    let message = format!("{workload} was not judged at the {replicas} that {name} allows: {why}.");
    Some(Finding::new(Code::NotJudged, message).quiet())
}

pub fn obstacle(settings: &Settings, obstacle: &Obstacle) -> String {
    let pool = |name| settings.named_or(format_args!("NodePool {name}"), "a NodePool");
    match obstacle {
        Obstacle::Group(name, hindrance) => {
            let name = name.rsplit('/').next().unwrap_or_default();
            let group = settings.named_or(format_args!("node group {name}"), "a node group");
            match hindrance {
                Hindrance::BackOff => format!("New nodes would help, but {group} is in back-off."),
                Hindrance::Unhealthy => format!("New nodes would help, but {group} is unhealthy."),
                Hindrance::ClusterUnhealthy => {
                    "New nodes would help, but Cluster Autoscaler finds the cluster unhealthy.".into()
                }
            }
        }
        Obstacle::UnreadyPool(name) => format!("New nodes would help, but {} is not ready.", pool(name)),
        Obstacle::UnseenZones(name) => format!("It depends on whether {} can reach more zones.", pool(name)),
    }
}

pub fn misfit(settings: &Settings, misfit: &PoolMismatch) -> String {
    let (PoolMismatch::TooSmall { pool, .. } | PoolMismatch::OverLimit { pool }) = misfit;
    let named_or = |unnamed| settings.named_or(format_args!("NodePool {pool}"), unnamed);
    match misfit {
        PoolMismatch::TooSmall { resource, largest: 0, .. } => {
            format!("{} makes no node with {resource}.", named_or("One NodePool"))
        }
        PoolMismatch::TooSmall { resource, largest, .. } => format!(
            "{} makes nodes of at most {} {resource}, which is too little.",
            named_or("One NodePool"),
            display(resource, *largest)
        ),
        PoolMismatch::OverLimit { .. } => {
            format!("The limits of {} leave no room for its smallest node.", named_or("one NodePool"))
        }
    }
}
