//! What `audit` says of replicas that piled up, or that break their own spread.

use crate::admission::injection;
use crate::assessment::landing::hard_spreads::broken_now;
use crate::assessment::landing::piles::Remedy;
use crate::assessment::{Assessor, Pile, modes};
use crate::findings::scaling::a_restart_mends;
use crate::findings::wording::landing;
use crate::findings::wording::running::{self, Outlook};
use crate::findings::{Finding, way_out};
use crate::settings::{Mode, SpreadMode};

/// The findings, and the commands that would even the pods out.
pub fn uneven(assessor: &Assessor) -> (Vec<Finding>, Vec<String>) {
    let (settings, workload) = (assessor.context.settings, assessor.workload());
    let (pile, commands) = piled_up(assessor).unzip();
    let mut commands = commands.unwrap_or_default();
    let broken = assessor.today.simulation().and_then(broken_now).map(|breach| {
        let mut finding = landing::spread_broken(workload, &breach);
        if commands.is_empty() && a_restart_mends(assessor, &breach) {
            finding.add_sentence("A restart would even it out.");
            commands.push(way_out::kubectl_restart(settings, workload));
        }
        finding
    });
    (broken.into_iter().chain(pile).collect(), commands)
}

fn piled_up(assessor: &Assessor) -> Option<(Finding, Vec<String>)> {
    let (settings, workload) = (assessor.context.settings, assessor.workload());
    let pile = Pile::find(assessor.today.simulation()?)?;
    let forecast = assessor.sample_landings(|sampler| Some((pile.remedy(sampler), sampler.is_held_by_volumes())));
    let (outlook, commands) = match forecast {
        Some((Remedy::Restart, _)) => (Outlook::Restart, vec![way_out::kubectl_restart(settings, workload)]),
        Some((Remedy::Evict(pods), _)) => {
            (Outlook::Evict(pods.len()), way_out::kubectl_evictions(settings, workload, &pods))
        }
        Some((Remedy::Refused(budget), _)) => (Outlook::Refused(budget), Vec::new()),
        Some((Remedy::None, true)) => (Outlook::HeldByVolumes, Vec::new()),
        _ if would_get_spread(assessor, &pile.topology.key) => (Outlook::GetsSpread, Vec::new()),
        Some((Remedy::None, false)) => (Outlook::PutBack, Vec::new()),
        None => (Outlook::Unknown, Vec::new()),
    };
    Some((running::piled_up(workload, &pile, outlook), commands))
}

fn would_get_spread(assessor: &Assessor, key: &str) -> bool {
    let workload = assessor.workload();
    let list =
        || injection::new_constraints(assessor, "{}", SpreadMode::Soft, assessor.plan()).list.unwrap_or_default();
    modes::spread(assessor.context, workload) != SpreadMode::Off
        && modes::mode(assessor.context, workload) != Mode::Off
        && assessor.controller().takes_injected_spread()
        && workload.template.spec.topology_spread_constraints.is_empty()
        && list().iter().any(|entry| entry["topologyKey"] == key)
}
