//! Deployments, judged by counting where that is exact and by [`super::deployment_search`] where it is not.
//!
//! With R replicas, of which U may be unavailable, a rollout rests only when old + new pods on nodes ≤ R − U, or when
//! no old pod is left. So it completes if that many pods cannot block the next, and stalls if R do not fit.

use super::forecast::Simulation;
use super::outcomes::{Known, explore, pods_at_rest};
use super::scaling::{Sizes, sizes};
use super::{Plan, Verdict, deployment_search};
use crate::cluster::pod::PodState;
use crate::placement::budget::OverBudget;
use crate::placement::counting::Crowd;
use crate::placement::scene::KindSet;

pub fn judge(simulation: &Simulation, plan: Plan, known: &mut Known) -> Result<(), OverBudget> {
    let sizes = sizes(&simulation.lineup, plan);
    let rollout = Rollout::new(simulation, plan, &sizes);
    rollout.count(known)?;
    if known.is_settled() || plan.spare_nodes > 0 {
        return Ok(());
    }
    let (machine, start) = deployment_search::machine(simulation, plan, &sizes, true)?;
    explore(&machine, start, simulation.question.budget, known)
}

/// Whether a rollout that cannot finish surely ends with as many replicas serving as serve now, and as it would under
/// the plan `instead`.
pub fn keeps_serving(
    simulation: &Simulation,
    plan: Plan,
    turnover: Verdict,
    instead: Plan,
) -> Result<bool, OverBudget> {
    let lineup = &simulation.lineup;
    let at_rest = |plan: Plan| {
        let (machine, start) = deployment_search::machine(simulation, plan, &sizes(lineup, plan), true)?;
        pods_at_rest(&machine, start, simulation.question.budget)
    };
    let serving_now = lineup.pods.iter().filter(|pod| pod.state == PodState::Ready).count() as u32;
    let most_if_stuck = instead.replicas - instead.strategy.unavailable(instead.replicas);
    let needed = match serving_now >= most_if_stuck {
        true => serving_now,
        false => serving_now.max(at_rest(instead).map_or(most_if_stuck, |(_, most)| most)),
    };
    let Some(others) = needed.min(plan.replicas).checked_sub(1) else { return Ok(true) };
    // Old pods may have drawn the new ones anywhere, as strangers would.
    let new_anywhere =
        Crowd { pod: lineup.new, movers: lineup.new_set().kinds, strangers: others.into(), ..Crowd::default() };
    Ok((turnover == Verdict::Completes && simulation.cannot_block(new_anywhere, None, others.into(), plan)?)
        || at_rest(plan)?.0 > others)
}

/// The numbers of a rollout. A StatefulSet without pinned pods has the same, with no surge.
pub struct Rollout<'s, 'a> {
    pub simulation: &'s Simulation<'a>,
    pub plan: Plan,
    pub replicas: u64,
    pub unavailable: u64,
    /// Pods of the submitted template that are on nodes already.
    pub updated: u64,
    pub old_kinds: KindSet,
    pub old_desired: u64,
    /// Old pods that are yet to be placed, and their kinds.
    pub strangers: u64,
    pub stranger_kinds: KindSet,
    /// Some pod is due for deletion whatever the strategy.
    pub has_excess: bool,
}

impl<'s, 'a> Rollout<'s, 'a> {
    fn new(simulation: &'s Simulation<'a>, plan: Plan, sizes: &Sizes) -> Self {
        let lineup = &simulation.lineup;
        // Recreate waits until the old pods are gone, so they never meet the new.
        let old = lineup.old_sets().iter().zip(sizes).filter(|_| plan.strategy.is_rolling());
        let short = old
            .clone()
            .filter_map(|(set, &size)| Some((set.maker?, size.checked_sub(set.placed).filter(|&it| it > 0)?)));
        Self {
            simulation,
            plan,
            replicas: plan.replicas.into(),
            unavailable: plan.strategy.unavailable(plan.replicas).into(),
            updated: lineup.new_set().placed.into(),
            old_kinds: if plan.strategy.is_rolling() { lineup.old_kinds() } else { KindSet::default() },
            old_desired: old.clone().map(|(_, &size)| u64::from(size)).sum(),
            strangers: short.clone().map(|(_, missing)| u64::from(missing)).sum(),
            stranger_kinds: short.map(|(kind, _)| kind).collect(),
            has_excess: old.clone().any(|(set, &size)| set.placed > size),
        }
    }

    pub fn count(&self, known: &mut Known) -> Result<(), OverBudget> {
        self.count_apply(known)?;
        if known.apply != Some(Verdict::Stalls) {
            known.next = self.count_next()?;
        }
        Ok(())
    }

    /// The most pods that are on nodes when an unfinished rollout rests.
    fn most_at_rest(&self) -> u64 {
        self.replicas - self.unavailable.min(1)
    }

    fn cannot_block(&self, crowd: Crowd, allowance: u64) -> Result<bool, OverBudget> {
        self.simulation.cannot_block(crowd, None, allowance, self.plan)
    }

    fn count_apply(&self, known: &mut Known) -> Result<(), OverBudget> {
        let (lineup, strangers) = (&self.simulation.lineup, self.strangers);
        let missing = self.replicas.saturating_sub(self.updated);
        let (pod, updated_kinds) = (lineup.new, lineup.new_set().kinds);
        let new_alone = Crowd { pod, movers: KindSet::of(pod), staying: updated_kinds, strangers, ..Crowd::default() };
        let new_beside_old = Crowd { leaving: self.old_kinds, ..new_alone };
        // Two views, each tight where the other is loose: the old pods may be anywhere, or all stay where they are.
        let all_anywhere =
            Crowd { pod, movers: updated_kinds | self.old_kinds | self.stranger_kinds, strangers, ..Crowd::default() };
        let old_in_place = Crowd { movers: new_alone.movers | self.stranger_kinds, ..new_beside_old };
        if missing == 0
            || (self.old_desired > 0 && self.cannot_block(all_anywhere, self.most_at_rest())?)
            || self.cannot_block(old_in_place, missing - 1 + strangers)?
        {
            known.set_apply_completes();
            return Ok(());
        }
        if self.old_desired == 0 {
            known.turnover = Some(Verdict::Completes);
        }
        if self.plan.spare_nodes > 0 {
            return Ok(());
        }

        let must_serve = self.replicas - self.unavailable;
        let nothing_may_go = strangers == 0 && !self.has_excess && self.old_desired + self.updated <= must_serve;
        let nothing_fits =
            || Ok(self.simulation.room(Crowd { staying: updated_kinds | self.old_kinds, ..new_alone }, 1)? == 0);
        let room = if nothing_may_go && nothing_fits()? { 0 } else { self.simulation.room(new_beside_old, missing)? };
        if room < missing {
            known.apply = Some(Verdict::Stalls);
            if self.old_desired > 0 && self.updated + room < must_serve {
                known.turnover = Some(Verdict::Stalls);
            } else if self.old_desired > 0 && self.cannot_block(all_anywhere, must_serve)? {
                known.turnover = Some(Verdict::Completes);
            }
        }
        Ok(())
    }

    /// Whether the submitted revision has at most one pod on a node, and the next one's rules take no notice of it.
    fn revisions_only_share_room(&self) -> bool {
        let (scene, lineup) = (&self.simulation.scene, &self.simulation.lineup);
        let next = scene.rules(lineup.next);
        let noticed = next.conflicts.iter().map(|it| it.kinds).chain(next.counted.iter().map(|it| it.kinds));
        self.updated == 0
            && scene.quota.is_empty()
            && scene.rules(lineup.new).keeps_alone_on_its_node(lineup.new)
            && !noticed.chain([next.companions.kinds]).any(|kinds| kinds.has(lineup.new))
    }

    fn count_next(&self) -> Result<Option<Verdict>, OverBudget> {
        let lineup = &self.simulation.lineup;
        let missing = self.replicas.saturating_sub(self.updated);
        let (pod, updated_kinds) = (lineup.next, lineup.new_set().kinds);
        let next_alone = Crowd { pod, movers: KindSet::of(pod), ..Crowd::default() };
        let completes = if self.plan.strategy.is_rolling() {
            let all_anywhere = Crowd { movers: next_alone.movers | updated_kinds, forerunners: missing, ..next_alone };
            let beside_one_each = Crowd { everywhere: Some(lineup.new), ..next_alone };
            self.cannot_block(all_anywhere, self.most_at_rest())?
                || (self.revisions_only_share_room() && self.cannot_block(beside_one_each, self.replicas - 1)?)
                || (missing == 0
                    && self.cannot_block(Crowd { leaving: updated_kinds, ..next_alone }, self.replicas - 1)?)
        } else {
            self.cannot_block(next_alone, self.replicas - 1)?
        };
        if completes || self.plan.spare_nodes > 0 {
            return Ok(completes.then_some(Verdict::Completes));
        }
        if self.unavailable == 0 && self.updated <= self.replicas {
            let movers = next_alone.movers | KindSet::of(lineup.new);
            let with_surge = Crowd {
                pod,
                movers,
                staying: updated_kinds,
                leaving: self.old_kinds,
                strangers: self.strangers,
                ..next_alone
            };
            if self.simulation.room(with_surge, missing + 1)? <= missing {
                return Ok(Some(Verdict::Stalls));
            }
        }
        // Pods that are yet to be placed could raise a spread's smallest count or anchor an affinity.
        let after_them = Crowd { leaving: updated_kinds, strangers: missing, ..next_alone };
        Ok((self.simulation.room(after_them, self.replicas)? < self.replicas).then_some(Verdict::Stalls))
    }
}
