//! The state of a pod or a workload, in a line.

use super::{ailing, pending};
use crate::assessment::neighbours::Neighbour;
use crate::assessment::pods::{Ailing, Ailment, Wait};
use crate::cluster::{Owner, PodState, Text, Time, Workload};
use crate::findings::counted;

/// "has been Pending for 12m", or "is Pending" if that is not known.
fn has_been(state: &str, since: Option<Time>, present: Time) -> String {
    let (count, unit) = match since.filter(|&since| since > 0).map_or(0, |since| present.saturating_sub(since)) {
        0 => return format!("is {state}"),
        seconds @ 1..120 => (seconds, 's'),
        seconds @ 120..7200 => (seconds / 60, 'm'),
        seconds @ 7200..172_800 => (seconds / 3600, 'h'),
        seconds => (seconds / 86_400, 'd'),
    };
    format!("has been {state} for {count}{unit}")
}

/// These two follow the pod's name.
pub fn of_a_pending_pod(since: Time, present: Time, wait: Option<Wait>) -> String {
    let waits = wait.map(|wait| format!(", and waits {}", pending::wait(wait))).unwrap_or_default();
    format!("{}{waits}.", has_been("Pending", Some(since), present))
}

/// The finding of one that is stuck says the rest.
pub fn of_an_ailing_pod(pod: &Ailing, is_stuck: bool, present: Time) -> String {
    let has_been = |state| has_been(state, pod.since, present);
    match pod.ailment {
        Ailment::OnADeadNode { is_deleted } => {
            format!(
                "{}, and its node {} is not Ready.",
                has_been(if is_deleted { "Terminating" } else { "unready" }),
                pod.node
            )
        }
        Ailment::Terminating(_) => has_been("Terminating") + ".",
        Ailment::Unattended(_) => has_been("Pending") + ".",
        Ailment::Unready(unready) if !is_stuck => {
            format!("{}. It {}, and may only be slow.", ailing::symptom(unready), has_been("unready"))
        }
        _ => has_been("unready") + ".",
    }
}

/// A further sentence, or nothing.
pub fn owned_by(namespace: &Text, pod: &Text, owner: &Owner) -> String {
    let owner = Neighbour::owning(namespace, pod, owner);
    if owner.is_a_pod() { String::new() } else { format!(" {} {} owns it.", owner.kind, owner.name) }
}

/// "It has 4 pods: 3 ready, 1 Pending."
pub fn of_pods(workload: Option<&Workload>, states: impl Iterator<Item = PodState>) -> String {
    let states: Vec<_> = states.collect();
    let names = [
        (PodState::Ready, "ready"),
        (PodState::Unready, "not ready"),
        (PodState::Unbound, "Pending"),
        (PodState::Terminating, "Terminating"),
    ];
    let counts = names.into_iter().map(|(state, name)| (states.iter().filter(|it| **it == state).count(), name));
    let counts: Vec<_> =
        counts.filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}")).collect();
    let wants =
        workload.filter(|it| it.api().has_scale()).map(|it| format!("wants {} and ", counted(it.replicas, "replica")));
    let paused = if workload.is_some_and(|it| it.paused) { " It is paused." } else { "" };
    match counts[..] {
        [] => format!("It {}has no pod.{paused}", wants.unwrap_or_default()),
        _ => format!(
            "It {}has {}: {}.{paused}",
            wants.unwrap_or_default(),
            counted(states.len(), "pod"),
            counts.join(", ")
        ),
    }
}
