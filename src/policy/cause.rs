//! Which rules a stall is due to, found by running the engine with and without each.

use super::assessor::{Assessor, Stall};
use crate::placement::rules::Contested;
use crate::placement::scene::{Lens, Rule};
use crate::rollout::{Forecast, Note, Simulation, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Causes {
    /// These stall the workload together, and none of them can be spared. Empty if the nodes refuse it regardless.
    pub main: Vec<Rule>,
    /// These would stall it if the main ones were lifted.
    pub further: Vec<Rule>,
}

impl Causes {
    pub fn all(&self) -> impl Iterator<Item = Rule> {
        self.main.iter().chain(&self.further).copied()
    }
}

pub fn causes(assessor: &Assessor, stall: &Stall) -> Causes {
    let only = |rule| Causes { main: vec![rule], further: Vec::new() };
    if matches!(stall.verdicts.note, Some(Note::SingleNodeVolume(_))) {
        return only(Rule::Volume);
    }
    let real = assessor.deciding();
    let Some(simulation) = real.after_preemption() else { return Causes::default() };
    let stalls_with = |forecast: &Forecast, lens: Lens| {
        let verdicts = Forecast::new(forecast.question, lens).verdicts(stall.plan);
        let verdict = verdicts.of(stall.phase).unwrap_or(Verdict::Stalls);
        verdict == Verdict::Stalls || (verdict == Verdict::MayStall && !stall.certain)
    };
    let stalls_under = |forecast: &Forecast, rules: &[Rule]| stalls_with(forecast, forecast.lens.heeding_only(rules));

    let mut suspects = suspects(simulation, stall);
    if suspects.contains(&Rule::OutdatedPod) && !stalls_with(real, real.lens.ignoring(Rule::OutdatedPod)) {
        return only(Rule::OutdatedPod);
    }
    if !stall.self_inflicted && stalls_under(real, &[]) {
        return Causes::default();
    }
    let own = if stall.self_inflicted { assessor.lifted() } else { real };
    let mut causes = Causes { main: fewest(&suspects, |rules| stalls_under(own, rules)), further: Vec::new() };
    loop {
        suspects.retain(|suspect| causes.all().all(|named| named != *suspect));
        if suspects.is_empty() || !stalls_under(real, &suspects) || stalls_under(real, &[]) {
            return causes;
        }
        causes.further.extend(fewest(&suspects, |rules| stalls_under(real, rules)));
    }
}

/// The rules that bear on the workload at all.
fn suspects(simulation: &Simulation, stall: &Stall) -> Vec<Rule> {
    let rules = simulation.scene.rules(simulation.kind(stall.phase));
    let conflicts = rules.conflicts.iter().chain(&simulation.rules().conflicts);
    let mut suspects: Vec<_> = conflicts.map(|conflict| rule_of(&conflict.about)).collect();
    let spec = simulation.pod().spec;
    let in_play = [
        (Rule::Spread, spec.hard_spread().next().is_some()),
        (Rule::Affinity, !spec.required_affinity().is_empty()),
        (Rule::Resources, true),
        (Rule::Quota, !simulation.scene.quota.is_empty()),
        (Rule::OrdinalVolumes, !simulation.pinned_ordinals(stall.plan).is_empty()),
        (Rule::OutdatedPod, !simulation.outdated_pending_ordinals().is_empty()),
    ];
    suspects.extend(in_play.into_iter().filter_map(|(rule, applies)| applies.then_some(rule)));
    suspects.sort_by_key(|&rule| rule as u8);
    suspects.dedup();
    suspects
}

/// Of suspects that stall together: one that does so alone, or else some of which none can be spared.
fn fewest(suspects: &[Rule], stalls_under: impl Fn(&[Rule]) -> bool) -> Vec<Rule> {
    if let Some(&alone) = suspects.iter().find(|&&rule| suspects.len() == 1 || stalls_under(&[rule])) {
        return vec![alone];
    }
    let mut needed = suspects.to_vec();
    for suspect in suspects.iter().rev() {
        let others: Vec<_> = needed.iter().copied().filter(|rule| rule != suspect).collect();
        if others.len() > 1 && stalls_under(&others) {
            needed = others;
        }
    }
    needed
}

pub fn rule_of(contested: &Contested) -> Rule {
    match contested {
        Contested::Key(_) | Contested::TheirKey(_) => Rule::AntiAffinity,
        Contested::Port(_) => Rule::HostPort,
        Contested::Claim(_) => Rule::Volume,
    }
}
