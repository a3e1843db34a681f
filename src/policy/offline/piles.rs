//! Replicas that piled up on one node or in one zone.

use std::collections::BTreeMap;

use crate::cluster::meta::{HOST_KEY, ZONE_KEY};
use crate::cluster::pod_spec::Unsatisfiable;
use crate::placement::usable::usable_nodes;
use crate::policy::admission::{injection, modes};
use crate::policy::advice::finding::Finding;
use crate::policy::advice::wording::running::{self, Restart};
use crate::policy::assessment::Assessor;
use crate::policy::settings::{Mode, SpreadMode};

pub fn piled_up(assessor: &Assessor) -> Option<Finding> {
    let simulation = assessor.today.simulation()?;
    let nodes = simulation.question.nodes;
    let pods = &simulation.model.own.residents;
    let spec = simulation.pod().spec;
    if pods.len() < 2 || !spec.required_affinity().is_empty() || spec.preferred_affinity().next().is_some() {
        return None;
    }
    [HOST_KEY, ZONE_KEY].into_iter().find_map(|key| {
        let topology = nodes.topology(key)?;
        let mut counts = BTreeMap::new();
        for domain in pods.iter().filter_map(|pod| topology.domain_of(pod.node)) {
            *counts.entry(&topology.domain(domain).value).or_insert(0) += 1;
        }
        let (fullest, held) =
            counts.into_iter().max_by_key(|&(_, held)| held).filter(|&(_, held)| 2 * held > pods.len())?;
        let domains = topology.domains_meeting(&usable_nodes(nodes, simulation.pod()));
        (domains > 1 && (held == pods.len() || held >= 2 * pods.len().div_ceil(domains))).then(|| {
            running::piled_up(assessor.workload(), held, pods.len(), key, fullest, after_a_restart(assessor, key))
        })
    })
}

fn after_a_restart(assessor: &Assessor, key: &str) -> Restart {
    let workload = assessor.workload();
    let constraints = &workload.template.spec.topology_spread_constraints;
    let has_own_volumes = workload.stateful.as_ref().is_some_and(|stateful| !stateful.claim_templates.is_empty());
    let would_be_injected = || {
        let is_on = modes::spread(assessor.context, workload) != SpreadMode::Off
            && modes::mode(assessor.context, workload) != Mode::Off;
        let list = || injection::afresh(assessor, "{}", SpreadMode::Soft, assessor.plan()).list.unwrap_or_default();
        is_on
            && assessor.controller().takes_injected_spread()
            && constraints.is_empty()
            && list().iter().any(|entry| entry["topologyKey"] == key)
    };
    match constraints.iter().find(|constraint| constraint.topology_key == key) {
        _ if has_own_volumes => Restart::HeldByVolumes,
        Some(spread) if spread.match_label_keys.iter().all(|held| held != workload.api().revision_key) => {
            Restart::CountsOutgoing
        }
        Some(spread) if spread.when_unsatisfiable == Unsatisfiable::DoNotSchedule => Restart::EvensOut,
        Some(_) => Restart::LikelyEvensOut,
        None if would_be_injected() => Restart::GetsSpread,
        None => Restart::NothingAsks,
    }
}
