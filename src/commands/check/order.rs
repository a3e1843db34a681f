//! The order in which the workloads of one input get their pods.

use crate::cluster::{Hook, PodTerm, Workload};

/// Indexes: the hooks that come first, then the workloads as they are written, then the other Jobs. One that must sit
/// beside another waits for that one.
pub fn in_turn(workloads: &[&Workload]) -> Vec<usize> {
    let stage = |workload: &Workload| match workload.hook {
        Some(Hook::Alone | Hook::BesideOld) => 0,
        _ if workload.api().runs_once => 2,
        _ => 1,
    };
    let mut waiting: Vec<_> = (0..workloads.len()).collect();
    waiting.sort_by_key(|&index| stage(workloads[index]));
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |&index: &usize| {
            stage(workloads[index]) != 1
                || !waiting.iter().any(|&other| other != index && sits_beside(workloads[index], workloads[other]))
        };
        let in_the_first_stage =
            waiting.iter().take_while(|&&index| stage(workloads[index]) == stage(workloads[waiting[0]]));
        order.push(waiting.remove(in_the_first_stage.into_iter().position(is_ready).unwrap_or(0)));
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
