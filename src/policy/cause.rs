//! Which of a workload's rules a stall is due to, found by running the engine with and without each.

use super::assessor::{Assessor, Stall};
use crate::placement::rules::Contested;
use crate::placement::scene::{Lens, Rule};
use crate::rollout::{Forecast, Note, Verdict};

/// The rule that stalls the workload by itself, or else those that do so together.
pub fn causes(assessor: &Assessor, stall: &Stall) -> Vec<Rule> {
    if matches!(stall.verdicts.note, Some(Note::SingleNodeVolume(_))) {
        return vec![Rule::Volume];
    }
    let forecast = if stall.self_inflicted { assessor.lifted() } else { assessor.deciding() };
    let Some(simulation) = forecast.after_preemption() else { return Vec::new() };
    let rules = simulation.scene.rules(simulation.kind(stall.phase));
    let mut suspects: Vec<_> = rules.conflicts.iter().map(|conflict| rule_of(&conflict.about)).collect();
    suspects.extend(simulation.rules().conflicts.iter().map(|conflict| rule_of(&conflict.about)));
    suspects.extend((!rules.standing.spreads.is_empty()).then_some(Rule::Spread));
    suspects.extend((!rules.standing.affinity.is_empty()).then_some(Rule::Affinity));
    suspects.push(Rule::Resources);
    suspects.extend((!simulation.scene.quota.is_empty()).then_some(Rule::Quota));
    suspects.sort_by_key(|&rule| rule as u8);
    suspects.dedup();

    let stalls_through = |lens: Lens| {
        let verdicts = Forecast::new(forecast.question, lens).verdicts(stall.plan);
        let verdict = verdicts.of(stall.phase).unwrap_or(Verdict::Stalls);
        verdict == Verdict::Stalls || (verdict == Verdict::MayStall && !stall.certain)
    };
    if let Some(&alone) =
        suspects.iter().find(|&&rule| suspects.len() == 1 || stalls_through(forecast.lens.heeding_only(rule)))
    {
        return vec![alone];
    }
    let needed: Vec<_> =
        suspects.iter().copied().filter(|&rule| !stalls_through(forecast.lens.ignoring(rule))).collect();
    if needed.is_empty() { suspects } else { needed }
}

pub fn rule_of(contested: &Contested) -> Rule {
    match contested {
        Contested::Key(_) | Contested::TheirKey(_) => Rule::AntiAffinity,
        Contested::Port(_) => Rule::HostPort,
        Contested::Claim(_) => Rule::Volume,
    }
}
