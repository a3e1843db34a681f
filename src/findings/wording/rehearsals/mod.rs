//! What comes of taking nodes away.

pub mod drain;
pub mod size;
pub mod upgrade;

use crate::findings::Finding;

pub fn only_in_some(finding: &mut Finding, failures: u64, runs: u64) {
    finding.add_sentence(&format!(
        "It went wrong in {failures} of {runs} runs, by the order of events and the scheduler's picks."
    ));
}
