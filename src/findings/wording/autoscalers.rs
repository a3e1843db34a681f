//! What autoscalers of pods ask for, and why those of nodes may not help.

use super::lists::some_of;
use super::notes;
use crate::assessment::autoscalers::Autoscaler;
use crate::assessment::replica_range::Trouble;
use crate::assessment::{AutoscalerName, ReplicaRange};
use crate::autoscaler::{Misfit, Obstacle, Uncertainty};
use crate::cluster::fields::quantity::display;
use crate::cluster::records::autoscalers::scaled_object::PAUSED_REPLICAS_KEY;
use crate::cluster::{Hindrance, Text, Workload};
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

pub fn obstacle(settings: &Settings, Obstacle { why, source }: &Obstacle) -> String {
    let pool = match source.as_str() {
        "" => "node auto-provisioning".into(),
        _ => settings.named_or(format_args!("NodePool {source}"), "a NodePool"),
    };
    let group = source.rsplit('/').next().unwrap_or_default();
    let group = settings.named_or(format_args!("node group {group}"), "a node group");
    let but = match why {
        Uncertainty::Hindered(Hindrance::BackOff) => format!("{group} is in back-off"),
        Uncertainty::Hindered(Hindrance::Unhealthy) => format!("{group} is unhealthy"),
        Uncertainty::Hindered(Hindrance::ClusterUnhealthy) => "Cluster Autoscaler finds the cluster unhealthy".into(),
        Uncertainty::UnreadyPool => format!("{pool} is not ready"),
        Uncertainty::SilentStatus => format!("Cluster Autoscaler has stopped writing the status of {group}"),
        Uncertainty::SeveralZones => format!("{group} spans zones, and the cloud picks the zone of each"),
        Uncertainty::Drivers => "an autoscaler may not count what their drivers will offer".into(),
        Uncertainty::EmptyDomain => {
            format!("Karpenter counts a domain of {pool} in the spread, where these pods can get no node")
        }
        Uncertainty::GroupAtZero => return format!("New nodes may help, but {group} has none yet to tell by."),
        Uncertainty::NodesNotFound => return format!("New nodes may help, but those of {group} cannot be found."),
        Uncertainty::UnreadStatus => {
            return "New nodes may help, but Cluster Autoscaler's status lists no group in YAML.".into();
        }
        Uncertainty::UnseenPools => return "New nodes may help, but no NodePool of Karpenter's is known.".into(),
        Uncertainty::NodeLimit => return format!("It depends on whether Karpenter overshoots limits.nodes of {pool}."),
        Uncertainty::Sizes => return format!("It depends on which machines {pool} buys."),
        Uncertainty::UnseenZones => return format!("It depends on whether {pool} can reach more zones."),
    };
    format!("New nodes would help, but {but}.")
}

/// The numbers before it are those of today's nodes.
pub const DESPITE_NEW_NODES: &str = "The nodes that an autoscaler can add do not cure it.";

pub fn misfit(settings: &Settings, misfit: &Misfit) -> String {
    let named_or = |pool: &Text, unnamed| settings.named_or(format_args!("NodePool {pool}"), unnamed);
    match misfit {
        Misfit::TooSmall { pool, resource, largest: 0, .. } => {
            format!("{} makes no node with {resource}.", named_or(pool, "One NodePool"))
        }
        Misfit::TooSmall { pool, resource, largest, left } => {
            let [whole, rest] = [largest, left].map(|&amount| display(resource, amount));
            let verdict = match largest - left {
                ..=1 => "which is too little".into(),
                _ => format!("of which the system and DaemonSets leave {rest}"),
            };
            format!("{} makes nodes of at most {whole} {resource}, {verdict}.", named_or(pool, "One NodePool"))
        }
        Misfit::OverLimit { pool } => {
            format!("The limits of {} leave no room for its smallest node.", named_or(pool, "one NodePool"))
        }
        Misfit::NamesHosts => "Karpenter launches no node for a pod whose node affinity names hosts.".into(),
        Misfit::NeedsACompanion => "Karpenter launches no node for a pod that must share it with another's.".into(),
        Misfit::Expendable => "By default Cluster Autoscaler adds no node for a pod of a priority below -10.".into(),
    }
}

/// For pods that a rehearsal has put on nodes that cannot be counted on.
pub fn pods_at_risk(settings: &Settings, pods: &[String], why: &Obstacle) -> Finding {
    let (noun, names) = (if pods.len() == 1 { "Pod" } else { "Pods" }, some_of(pods.iter().cloned(), 5));
    Finding::new(Code::PodStranded, format!("{noun} {names} may find no node. {}", obstacle(settings, why)))
}
