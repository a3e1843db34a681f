//! A stall that the other workloads of the same input bring about.

use super::lists::some_of;
use crate::findings::{Code, Finding};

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
