//! The fewest nodes for one goal. It adds nodes until every run goes well, and then gives up as many as it can.

use std::collections::{BTreeMap, BTreeSet};

use super::applies::Order;
use super::demands::Demands;
use super::inspection::{Cause, Exceptions, Inspection, Plight, Shortfall};
use super::layout::{Layout, Surplus};
use super::pool::Pool;
use super::trial::{Goal, Trial};
use super::usage::Usage;
use crate::cluster::Text;
use crate::commands::rehearse::stage::Stage;
use crate::findings::Finding;
use crate::simulate::Picking;

const MOST_RUNS: usize = 24;
/// So many nodes of a zone may fail to go for any reason.
const MOST_PATIENCE: usize = 16;
/// Twice what Kubernetes supports.
const MOST_NODES: usize = 10_000;

/// It shrinks as the pods that each run places grow in number.
#[derive(Clone, Copy)]
pub struct Effort {
    /// That a run may have to place.
    pods: usize,
    /// The runs that a layout must pass during the search, and in the end.
    quick_runs: usize,
    runs: usize,
    /// So many nodes of a zone may fail to go for want of room before its others are not tried.
    patience: usize,
    /// A twentieth of the nodes is added or given up at a time, and each run loses another zone in place of all.
    is_coarse: bool,
}

impl Effort {
    pub fn of(stage: &Stage, pool: &Pool, demands: &Demands, goal: Goal) -> Self {
        let members: Vec<_> = pool.members.iter().map(|member| member.name.clone()).collect();
        let (running, zones) = match goal {
            Goal::SurviveZone => (stage.cluster.pods.count(), pool.zones().len()),
            _ => (stage.pods_on(&members), 1),
        };
        let coming = demands.applies.iter().map(|apply| apply.workload.replicas.max(1) as usize);
        let pods = running + demands.pending.len() + coming.sum::<usize>();
        let share = |of: usize, most| (of / pods.max(1)).clamp(1, most);
        Self {
            pods,
            quick_runs: share(2000, MOST_RUNS),
            runs: share(24_000, MOST_RUNS).max(zones),
            patience: share(8000, MOST_PATIENCE),
            is_coarse: pods > 20_000,
        }
    }
}

/// A layout that has done in every run.
pub struct Passed<'p> {
    pub layout: Layout<'p>,
    pub runs: usize,
    pub usage: Usage,
    pub exceptions: Exceptions,
}

/// A layout that has not.
pub struct Failed<'p> {
    pub layout: Layout<'p>,
    pub runs: usize,
    pub shortfall: Shortfall,
}

pub struct Fewest<'p> {
    pub passed: Passed<'p>,
    /// What came of giving up each next node. It is empty if none may go.
    pub smaller: Vec<Failed<'p>>,
}

pub struct Search<'s, 'c, 'p> {
    pub stage: &'s mut Stage<'c>,
    pub demands: &'s Demands,
    /// The nodes that cannot go.
    pub stays: &'s BTreeMap<Text, Finding>,
    pub today: &'s Layout<'p>,
    pub goal: Goal,
    pub effort: Effort,
    /// Told of each count that is tried.
    pub trying: &'s dyn Fn(Goal, usize),
    pub excused: Option<BTreeSet<Plight>>,
}

impl<'p> Search<'_, '_, 'p> {
    /// It fails if nodes are still wanted when there are more than the pods could use. `harder` is the layout
    /// for the next harder goal, which it does not exceed.
    pub fn fewest(&mut self, harder: Option<&Layout<'p>>) -> Result<Fewest<'p>, Box<Failed<'p>>> {
        let Effort { quick_runs, runs, .. } = self.effort;
        // Nodes that only the harder goal adds must not take the place of today's.
        let start = harder.filter(|harder| harder.added.is_empty()).unwrap_or(self.today);
        let mut passed = self.raise(start.clone(), quick_runs)?.passed;
        let mut hopeless = std::mem::take(&mut passed.exceptions.hopeless);
        // A new node does not help a pod whose own node is too full, but more nodes from the start may.
        let generous = passed.layout.with_more(passed.layout.count() + self.today.pool.zones().len());
        let before = hopeless.len();
        if before > 0
            && let Ok(generous) = self.attempt(generous, quick_runs)
        {
            hopeless.retain(|what, _| generous.exceptions.hopeless.contains_key(what));
        }
        self.excused = Some(hopeless.keys().cloned().collect());
        if hopeless.len() < before {
            passed = self.raise(passed.layout, quick_runs)?.passed;
        }
        let mut fewest = self.lower(passed, quick_runs);
        if runs > quick_runs {
            let confirmed = self.raise(fewest.passed.layout.clone(), runs)?;
            fewest =
                if confirmed.smaller.is_empty() { Fewest { passed: confirmed.passed, ..fewest } } else { confirmed };
        }
        if let Some(harder) = harder.filter(|harder| harder.count() < fewest.passed.layout.count())
            && let Ok(passed) = self.attempt(harder.clone(), runs)
        {
            fewest = self.lower(passed, runs);
        }
        fewest.passed.exceptions.hopeless = hopeless;
        Ok(fewest)
    }

    fn stride(&self, layout: &Layout) -> usize {
        if self.effort.is_coarse { (layout.count() / 20).max(1) } else { 1 }
    }

    /// In steps that grow fourfold until they double the count, and then back by halves.
    fn raise(&mut self, from: Layout<'p>, runs: usize) -> Result<Fewest<'p>, Box<Failed<'p>>> {
        let most = (self.today.count() + self.today.pool.zones().len() * (self.effort.pods + 2)).min(MOST_NODES);
        let (mut count, mut too_few) = (from.count(), None);
        let mut passed = loop {
            match self.attempt(from.with_more(count - from.count()), runs) {
                Err(failed) if count < most => too_few = Some(*failed),
                ended => break ended?,
            }
            count = (count + (3 * (count - from.count())).min(count).max(self.stride(&from))).min(most);
        };
        while let Some(fewer) = too_few.as_ref().map(|failed| failed.layout.count())
            && passed.layout.count() - fewer > self.stride(&passed.layout)
        {
            match self.attempt(from.with_more(fewer.midpoint(passed.layout.count()) - from.count()), runs) {
                Ok(between) => passed = between,
                Err(between) => too_few = Some(*between),
            }
        }
        Ok(Fewest { passed, smaller: Vec::from_iter(too_few) })
    }

    /// It passes over the nodes that fail to go.
    fn lower(&mut self, mut passed: Passed<'p>, runs: usize) -> Fewest<'p> {
        let (mut smaller, mut tried) = (Vec::new(), Vec::new());
        loop {
            let Some(surplus) = self.next_to_give_up(&passed.layout, &tried) else {
                // What stops one fewer must be known of the count that it ends with.
                if !smaller.is_empty() || std::mem::take(&mut tried).is_empty() {
                    return Fewest { passed, smaller };
                }
                continue;
            };
            let count = passed.layout.count();
            // Of several layouts of one count, one may pass by luck.
            let runs = if tried.is_empty() || self.effort.is_coarse { runs } else { 2 * runs };
            let failed;
            (passed, failed) = self.give_up_a_prefix(passed, &surplus, runs);
            if passed.layout.count() < count {
                smaller.clear();
            }
            if let Some(failed) = failed {
                let stayed = &surplus[count - passed.layout.count()..count - failed.layout.count()];
                tried.extend(stayed.iter().map(|&node| (node, failed.shortfall.cause)));
                smaller.push(failed);
            }
        }
    }

    /// `None` if there is nothing left to try.
    fn next_to_give_up(&self, layout: &Layout<'p>, tried: &[(Surplus, Cause)]) -> Option<Vec<Surplus<'p>>> {
        let is_closed = |zone: &Text| {
            let causes = tried.iter().filter(|(node, _)| node.zone() == zone).map(|&(_, cause)| cause);
            causes.clone().count() >= MOST_PATIENCE
                || causes.filter(|&cause| cause == Cause::TooFewNodes).count() >= self.effort.patience
        };
        let closed: Vec<_> = layout.pool.zones().filter(|zone| is_closed(zone)).collect();
        let mut surplus = layout.surplus(|member| !self.stays.contains_key(&member.name));
        surplus.retain(|node| !closed.contains(&node.zone()) && tried.iter().all(|(other, _)| other != node));
        // A cluster has at least one node.
        let others = self.stage.cluster.nodes.count() - layout.pool.members.len();
        surplus.truncate((others + layout.count()).saturating_sub(1));
        (!surplus.is_empty()).then_some(surplus)
    }

    /// As many of the first as can go, found by doubling and then halving. It also returns the fewest that cannot.
    fn give_up_a_prefix(
        &mut self,
        mut passed: Passed<'p>,
        surplus: &[Surplus<'p>],
        runs: usize,
    ) -> (Passed<'p>, Option<Failed<'p>>) {
        let from = passed.layout.clone();
        let (mut gone, mut failed) = (0, None::<Failed>);
        loop {
            let stride = self.stride(&passed.layout);
            let next = match &failed {
                None if gone == surplus.len() => break,
                None => (2 * gone).max(stride).min(surplus.len()),
                Some(failed) => match from.count() - failed.layout.count() {
                    too_many if too_many - gone <= stride => break,
                    too_many => gone.midpoint(too_many),
                },
            };
            match self.attempt(from.without(&surplus[..next]), runs) {
                Ok(fewer) => (passed, gone) = (fewer, next),
                Err(fewer) => failed = Some(*fewer),
            }
        }
        (passed, failed)
    }

    fn attempt(&mut self, layout: Layout<'p>, runs: usize) -> Result<Passed<'p>, Box<Failed<'p>>> {
        (self.trying)(self.goal, layout.count());
        match self.play(&layout, Picking::ByScoreOfFew, 0..runs) {
            Ok((usage, exceptions)) => Ok(Passed { layout, runs, usage, exceptions }),
            Err(shortfall) => Err(Box::new(Failed { layout, runs, shortfall })),
        }
    }

    /// Each run has a seed of its own. The first that goes wrong ends them. Picks against the scores come with the
    /// worst order too.
    pub fn play(
        &mut self,
        layout: &Layout,
        picking: Picking,
        runs: std::ops::Range<usize>,
    ) -> Result<(Usage, Exceptions), Shortfall> {
        let (excused, exceptions) = (self.excused.as_ref(), Exceptions::default());
        let mut inspection = Inspection { pool: layout.pool, demands: self.demands, excused, exceptions };
        let (is_coarse, mut usage) = (self.effort.is_coarse, None);
        for run in runs {
            // The stage's first run takes the largest pods first, which no scheduler does.
            let mut world = self.stage.world(picking, run as u64 + 1);
            let order = match picking {
                _ if run % 2 == 0 => Order::AsWritten,
                Picking::ByScoreOfFew => Order::OrdinalsLast,
                _ => Order::SmallestFirst,
            };
            let only_zone = is_coarse.then(|| run % layout.pool.zones().len());
            let mut trial = Trial { layout, inspection: &mut inspection, order, restarts: run > 0, only_zone };
            usage = usage.or(Some(trial.play(&mut world, self.goal)?));
        }
        Ok((usage.unwrap_or_default(), inspection.exceptions))
    }
}
