//! A Deployment's verdicts from bounds alone.
//!
//! With R replicas, of which U may be unavailable, the controller waits only when old + new pods on nodes ≤ R − U, or when
//! no old pod is left. So it completes if that many pods cannot block the next, and stalls if R do not fit.

use super::gates::{Gate, Gates};
use super::scaling::sizes;
use crate::prove::Contenders;
use crate::rollout::{PartialForecast, Phase, Plan, Simulation, Verdict};
use crate::scheduler::OutOfSteps;
use crate::scheduler::constraints::PodTypeSet;

pub struct Counts<'s, 'a> {
    simulation: &'s Simulation<'a>,
    plan: Plan,
    gates: &'s Gates,
    replicas: u64,
    unavailable: u64,
    /// Pods of the submitted template that are on nodes already, and their types.
    updated: u64,
    updated_types: PodTypeSet,
    old_types: PodTypeSet,
    old_desired: u64,
    /// Old pods that are yet to be placed, and their types.
    by_other_rules: u64,
    unplaced_old_types: PodTypeSet,
    /// Some pod is due for deletion whatever the strategy.
    has_excess: bool,
}

impl<'s, 'a> Counts<'s, 'a> {
    pub fn new(simulation: &'s Simulation<'a>, plan: Plan, gates: &'s Gates) -> Self {
        let revisions = &simulation.revisions;
        let sizes = sizes(revisions, plan);
        // Recreate waits until the old pods are gone, so they never meet the new.
        let old = if plan.strategy.is_rolling() { revisions.old() } else { &[] };
        let old = old.iter().zip(&sizes);
        let short = old.clone().filter(|&(set, &size)| size > set.placed);
        let short = short.filter_map(|(set, &size)| Some((set.makes?, size - set.placed)));
        Self {
            simulation,
            plan,
            gates,
            replicas: plan.replicas.into(),
            unavailable: plan.unavailable().into(),
            updated: revisions.submitted().placed.into(),
            updated_types: revisions.submitted().types,
            old_types: if plan.strategy.is_rolling() { revisions.old_types() } else { PodTypeSet::NONE },
            old_desired: old.clone().map(|(_, &size)| u64::from(size)).sum(),
            by_other_rules: short.clone().map(|(_, missing)| u64::from(missing)).sum(),
            unplaced_old_types: short.map(|(pod_type, _)| pod_type).collect(),
            has_excess: old.clone().any(|(set, &size)| set.placed > size),
        }
    }

    pub fn settle(&self, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        self.settle_apply(forecast)?;
        if forecast.apply != Some(Verdict::Stalls) {
            forecast.next_rollout = self.next_rollout()?;
        }
        Ok(())
    }

    fn missing(&self) -> u64 {
        self.replicas.saturating_sub(self.updated)
    }

    /// The most pods that are on nodes when an unfinished rollout rests.
    fn most_at_rest(&self, phase: Phase) -> u64 {
        let at_gates = self.gates.of(phase).iter().map(|gate| u64::from(gate.pods()).saturating_sub(1));
        at_gates.fold(self.replicas - self.unavailable.min(1), u64::max)
    }

    /// How many new pods a gate asks for beyond the replicas.
    fn extra(&self, phase: Phase) -> u64 {
        self.gates.of(phase).iter().map(|gate| u64::from(gate.needed).saturating_sub(self.replicas)).max().unwrap_or(0)
    }

    fn cannot_block(&self, contenders: Contenders, allowance: u64) -> Result<bool, OutOfSteps> {
        self.simulation.cannot_block(contenders, None, allowance, self.plan)
    }

    fn settle_apply(&self, forecast: &mut PartialForecast) -> Result<(), OutOfSteps> {
        let Self { by_other_rules, updated_types, old_types, .. } = *self;
        let missing = self.missing();
        let new = Contenders { by_other_rules, ..Contenders::alone(self.simulation.revisions.new) };
        let new_beside_old = Contenders { staying: updated_types, leaving: old_types, ..new };
        // Two bounds, either of which may be the tighter: the old pods may be anywhere, or all stay where they are.
        let all_anywhere = Contenders { floating: updated_types | old_types | self.unplaced_old_types, ..new };
        let old_in_place = Contenders { floating: new.floating | self.unplaced_old_types, ..new_beside_old };
        if missing == 0
            || (self.old_desired > 0 && self.cannot_block(all_anywhere, self.most_at_rest(Phase::Apply))?)
            || self.cannot_block(old_in_place, missing - 1 + by_other_rules + self.extra(Phase::Apply))?
        {
            forecast.set_apply_completes();
            return Ok(());
        }
        if self.old_desired == 0 {
            forecast.turnover = Some(Verdict::Completes);
        }
        if self.plan.spare_nodes > 0 {
            return Ok(());
        }

        if self.is_held_at_a_gate(Contenders { staying: updated_types | old_types, ..new })? {
            (forecast.apply, forecast.turnover) = (Some(Verdict::Stalls), Some(Verdict::Stalls));
            return Ok(());
        }
        let must_serve = self.replicas - self.unavailable;
        let nothing_may_go = by_other_rules == 0 && !self.has_excess && self.old_desired + self.updated <= must_serve;
        let nothing_fits =
            || Ok(self.simulation.room(Contenders { staying: updated_types | old_types, ..new }, 1)? == 0);
        let room = if nothing_may_go && nothing_fits()? { 0 } else { self.simulation.room(new_beside_old, missing)? };
        if room < missing {
            forecast.apply = Some(Verdict::Stalls);
            if self.old_desired > 0 && self.updated + room < must_serve {
                forecast.turnover = Some(Verdict::Stalls);
            } else if self.old_desired > 0
                && self.gates.apply.is_empty()
                && self.cannot_block(all_anywhere, must_serve)?
            {
                forecast.turnover = Some(Verdict::Completes);
            }
        }
        Ok(())
    }

    /// Whether some gate asks for more new pods than fit, before it lets any old one go.
    fn is_held_at_a_gate(&self, beside_all: Contenders) -> Result<bool, OutOfSteps> {
        let keeps_all = |gate: &&Gate| self.old_desired > 0 && self.old_desired <= gate.old.into() && !self.has_excess;
        let wanted = self
            .gates
            .apply
            .iter()
            .filter(keeps_all)
            .map(|gate| u64::from(gate.needed).saturating_sub(self.updated))
            .max();
        wanted.map_or(Ok(false), |wanted| Ok(self.simulation.room(beside_all, wanted)? < wanted))
    }

    /// How many pods beyond the replicas the next rollout surely needs, beside those that run already.
    fn surge_needed(&self) -> u64 {
        let binding =
            self.gates.next_rollout.iter().filter(|gate| self.updated == 0 || u64::from(gate.old) >= self.replicas);
        binding
            .map(|gate| u64::from(gate.pods()).saturating_sub(self.replicas))
            .fold((self.unavailable == 0).into(), u64::max)
    }

    /// Whether the submitted revision has at most one pod on a node, and the next one takes no notice of it.
    fn revisions_only_share_room(&self) -> bool {
        let simulation = self.simulation;
        let new = simulation.revisions.new;
        self.updated == 0
            && simulation.model.quota.is_empty()
            && simulation.constraints(Phase::Apply).keep_it_alone_on_its_node(new)
            && !simulation.constraints(Phase::NextRollout).notice(PodTypeSet::of(new))
    }

    fn next_rollout(&self) -> Result<Option<Verdict>, OutOfSteps> {
        let Self { replicas, updated_types, .. } = *self;
        let revisions = &self.simulation.revisions;
        let missing = self.missing();
        let next = Contenders::alone(revisions.next);
        let completes = if self.plan.strategy.is_rolling() {
            let all_anywhere =
                Contenders { floating: next.floating | updated_types, by_earlier_revision: missing, ..next };
            let beside_one_each = Contenders { everywhere: Some(revisions.new), ..next };
            let others = replicas - 1 + self.extra(Phase::NextRollout);
            self.cannot_block(all_anywhere, self.most_at_rest(Phase::NextRollout))?
                || (self.revisions_only_share_room() && self.cannot_block(beside_one_each, others)?)
                || (missing == 0 && self.cannot_block(Contenders { leaving: updated_types, ..next }, others)?)
        } else {
            self.cannot_block(next, replicas - 1)?
        };
        if completes || self.plan.spare_nodes > 0 {
            return Ok(completes.then_some(Verdict::Completes));
        }
        let surge = self.surge_needed();
        if surge > 0 && self.updated <= replicas {
            let with_surge = Contenders {
                floating: next.floating | PodTypeSet::of(revisions.new),
                staying: updated_types,
                leaving: self.old_types,
                by_other_rules: self.by_other_rules,
                ..next
            };
            if self.simulation.room(with_surge, missing + surge)? < missing + surge {
                return Ok(Some(Verdict::Stalls));
            }
        }
        // Pods that are yet to be placed could raise a spread's smallest count or anchor an affinity.
        let after_them = Contenders { leaving: updated_types, by_other_rules: missing, ..next };
        Ok((self.simulation.room(after_them, replicas)? < replicas).then_some(Verdict::Stalls))
    }
}
