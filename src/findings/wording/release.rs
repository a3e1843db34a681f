//! A stall that the other workloads of the same input bring about.

use super::lists::some_of;
use crate::cluster::{SyncPhase, Turn, Workload};
use crate::findings::{Code, Finding, Fix};

const MOST_NAMED: usize = 4;

pub fn name_neighbours(finding: &mut Finding, neighbours: impl Iterator<Item = String>) {
    let names = some_of(neighbours, MOST_NAMED);
    finding.add_sentence(&format!("That is beside the pods of {names}, from the same input."));
}

/// It stalls in `stalling` of the `tried` placements of its neighbours' pods.
pub fn only_in_some(finding: &mut Finding, stalling: usize, tried: usize, is_likely: bool) {
    lead(finding, "If its neighbours land badly");
    let by_score = if is_likely { "" } else { ", none of which the scheduler's scores favour" };
    finding.add_sentence(&format!("That was so in {stalling} of {tried} placements of theirs{by_score}."));
    finding.code = Code::RolloutMayStall;
    finding.quiet = !is_likely;
}

pub fn at_the_next_upgrade(finding: &mut Finding) {
    lead(finding, "At the next upgrade");
}

fn lead(finding: &mut Finding, lead: &str) {
    [&mut finding.summary, &mut finding.message].into_iter().for_each(|text| text.insert_str(0, &format!("{lead}: ")));
}

/// Why two turns of an Argo CD sync wait for each other.
pub enum Deadlock {
    /// The workload needs the object.
    ComesLater,
    /// The object is a claim that binds on first consumer.
    AwaitsThisConsumer,
    HasNoConsumer,
}

fn turn(Turn { phase, wave }: Turn) -> String {
    if phase == SyncPhase::Sync { format!("wave {wave}") } else { format!("{phase:?} wave {wave}") }
}

pub fn wave_hangs(workload: &Workload, own: Turn, object: &str, its: Turn, deadlock: Deadlock) -> Finding {
    let (own, its) = (turn(own), turn(its));
    let stays_pending =
        "Its StorageClass binds on first consumer, so it stays Pending, and Argo CD waits for that to end";
    let (message, advice) = match deadlock {
        Deadlock::ComesLater => (
            format!(
                "{workload} is in {own}, and needs {object} of {its}, which Argo CD starts only once {own} is healthy"
            ),
            format!("put {object} in {own}"),
        ),
        Deadlock::AwaitsThisConsumer => (
            format!("{workload} is in {own}, and is the first to mount {object} of {its}. {stays_pending}"),
            format!("put {object} in {own}"),
        ),
        Deadlock::HasNoConsumer => (
            format!(
                "{workload} is in {own}, behind {object} of {its}, which no pod of this sync mounts. {stays_pending}"
            ),
            format!("put {object} in the wave of a pod that mounts it"),
        ),
    };
    Finding {
        fixes: vec![Fix::elsewhere(advice)],
        at: "/metadata/annotations".into(),
        ..Finding::new(Code::SyncWaveHangs, format!("An Argo CD sync would hang. {message}."))
    }
}
