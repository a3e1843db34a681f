//! Which rules a stall is due to, found by running the engine with and without each.

use super::assessor::Assessor;
use super::simulator::Simulator;
use super::stall::Stall;
use crate::rollout::{Note, Phase, Question, Simulation, Verdict};
use crate::scheduler::Rule;
use crate::scheduler::constraints::Assumptions;
use crate::scheduler::devices::demands;

#[derive(Clone, Debug, Default)]
pub struct Causes {
    /// A minimal set of rules that stall the workload together. Empty if the nodes refuse it regardless.
    pub main: Vec<Rule>,
    /// These would stall it if the main ones were lifted.
    pub further: Vec<Rule>,
}

impl Causes {
    pub fn all(&self) -> impl Iterator<Item = Rule> {
        self.main.iter().chain(&self.further).copied()
    }

    pub fn of(assessor: &Assessor, stall: &Stall) -> Self {
        let only = |rule| Self { main: vec![rule], further: Vec::new() };
        if matches!(stall.forecast.note, Some(Note::SingleNodeVolume(_))) {
            return only(Rule::Volume);
        }
        if matches!(stall.forecast.note, Some(Note::OtherOs(..) | Note::FailingDaemon(_) | Note::LingeringPod(_))) {
            return only(Rule::Startup);
        }
        if matches!(stall.forecast.note, Some(Note::ClaimQuota(_) | Note::ScarceStorage | Note::WaitingPod { .. })) {
            return Self::default();
        }
        let real = assessor.deciding();
        let Some(simulation) = real.after_preemption() else { return Self::default() };
        let stalls_assuming = |assumptions: Assumptions| {
            let verdict = real.assuming(assumptions).forecast(stall.plan).of(stall.phase).unwrap_or(Verdict::Stalls);
            verdict == Verdict::Stalls || (verdict == Verdict::MayStall && !stall.certain)
        };
        let stalls_under =
            |simulator: &Simulator, rules: &[Rule]| stalls_assuming(simulator.assumptions.heeding_only(rules));

        let mut suspects = suspects(assessor, simulation, stall);
        if suspects.contains(&Rule::OutdatedPod) && !stalls_assuming(real.assumptions.ignoring(Rule::OutdatedPod)) {
            return only(Rule::OutdatedPod);
        }
        if !stall.self_inflicted && stalls_under(real, &[]) {
            return Self::default();
        }
        let own = if stall.self_inflicted { assessor.best_case() } else { real };
        let mut causes = Self { main: fewest(&suspects, |rules| stalls_under(own, rules)), further: Vec::new() };
        loop {
            suspects.retain(|suspect| causes.all().all(|named| named != *suspect));
            if suspects.is_empty() || !stalls_under(real, &suspects) || stalls_under(real, &[]) {
                return causes;
            }
            causes.further.extend(fewest(&suspects, |rules| stalls_under(real, rules)));
        }
    }
}

/// The rules that bear on the workload at all.
fn suspects(assessor: &Assessor, simulation: &Simulation, stall: &Stall) -> Vec<Rule> {
    let conflicts = [stall.phase, Phase::Apply].into_iter().flat_map(|phase| simulation.constraints(phase).conflicts());
    let mut suspects: Vec<_> = conflicts.map(|conflict| conflict.about.rule()).collect();
    let (spec, Question { cluster, workload, .. }) = (simulation.pod().spec, simulation.question);
    let in_play = [
        (Rule::Spread, spec.hard_spread().next().is_some()),
        (Rule::Affinity, !spec.required_affinity().is_empty()),
        (Rule::Resources, true),
        (Rule::Devices, !demands(cluster, &workload.namespace, &simulation.pod().shape).is_empty()),
        (Rule::Quota, !simulation.model.quota.is_empty()),
        (
            Rule::Storage,
            !spec.volumes.claims.is_empty()
                || !spec.volumes.ephemeral.is_empty()
                || !simulation.model.context.claim_templates.is_empty(),
        ),
        (Rule::OrdinalVolumes, !assessor.controller().pinned_ordinals(simulation, stall.plan).is_empty()),
        (Rule::OutdatedPod, !simulation.outdated_pending_ordinals().is_empty()),
    ];
    suspects.extend(in_play.into_iter().filter_map(|(rule, applies)| applies.then_some(rule)));
    suspects.sort_unstable();
    suspects.dedup();
    suspects
}

/// Narrows rules that stall together to one that does so alone, or else to a minimal set.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_named_rule_can_be_spared() {
        let suspects = [Rule::AntiAffinity, Rule::Spread, Rule::Resources, Rule::Quota];
        for needed in [&[Rule::Resources][..], &[Rule::AntiAffinity, Rule::Quota], &suspects] {
            assert_eq!(fewest(&suspects, |heeded| needed.iter().all(|rule| heeded.contains(rule))), needed);
        }
    }
}
