//! The order in which the workloads of one input get their pods.

use super::candidate::Candidate;
use crate::cluster::{PodTerm, Workload};

/// Indexes, by phase and wave. Within one, the workloads come as they are written and then the Jobs. One that must sit
/// beside another of its wave waits for that one.
pub fn in_turn(candidates: &[Candidate]) -> Vec<usize> {
    let stage = |&index: &usize| (candidates[index].syncing.turn, candidates[index].workload.api().runs_once);
    let mut sorted: Vec<_> = (0..candidates.len()).collect();
    sorted.sort_by_key(stage);
    let mut order = Vec::new();
    for mut waiting in sorted.chunk_by(|a, b| stage(a) == stage(b)).map(<[_]>::to_vec) {
        while !waiting.is_empty() {
            let is_ready = |&index: &usize| {
                let awaits = |&other: &usize| sits_beside(&candidates[index].workload, &candidates[other].workload);
                !waiting.iter().filter(|&&other| other != index).any(awaits)
            };
            order.push(waiting.remove(waiting.iter().position(is_ready).unwrap_or(0)));
        }
    }
    order
}

fn sits_beside(workload: &Workload, other: &Workload) -> bool {
    let terms = workload.template.spec.required_affinity();
    let is_near = |term: &PodTerm| term.names_namespaces() || other.namespace == workload.namespace;
    !terms.is_empty()
        && !other.api().runs_once
        && terms.iter().all(|term| is_near(term) && term.selects(&other.template.labels))
}
