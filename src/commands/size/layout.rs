//! One way for a pool to be: today's nodes, with some added and some taken away.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::pool::{Member, Pool};
use crate::cluster::Text;

#[derive(Clone)]
pub struct Layout<'p> {
    pub pool: &'p Pool,
    /// How many, by zone. They come before any node goes.
    pub added: BTreeMap<Text, usize>,
    /// In the order in which they go.
    pub removed: Vec<&'p Member>,
}

/// A node that a layout could do without.
#[derive(Clone, Copy, PartialEq)]
pub enum Surplus<'p> {
    Added(&'p Text),
    Member(&'p Member),
}

impl<'p> Surplus<'p> {
    pub fn zone(self) -> &'p Text {
        match self {
            Self::Added(zone) | Self::Member(Member { zone, .. }) => zone,
        }
    }
}

impl<'p> Layout<'p> {
    pub fn of(pool: &'p Pool) -> Self {
        Self { pool, added: BTreeMap::new(), removed: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.pool.members.len() - self.removed.len() + self.added.values().sum::<usize>()
    }

    pub fn kept(&self) -> impl Iterator<Item = &'p Member> + use<'p> {
        let removed: BTreeSet<_> = self.removed.iter().map(|member| &member.name).collect();
        self.pool.members.iter().filter(move |member| !removed.contains(&member.name))
    }

    /// How many nodes each of the pool's zones has, of those that are chosen.
    pub fn by_zone(&self, is_chosen: fn(&Member) -> bool) -> BTreeMap<&'p Text, usize> {
        let added = self.pool.zones().map(|zone| (zone, self.added.get(zone).copied().unwrap_or(0)));
        let mut counts: BTreeMap<_, _> = added.collect();
        self.kept().filter(|member| is_chosen(member)).for_each(|it| *counts.entry(&it.zone).or_default() += 1);
        counts
    }

    /// The last to go stay after all. Further nodes come in the zone that has the fewest that take pods.
    pub fn with_more(&self, count: usize) -> Self {
        let mut more = self.clone();
        let mut zones = None;
        for _ in 0..count {
            if more.removed.pop_if(|member| !member.is_dead).is_some() {
                continue;
            }
            let zones = zones.get_or_insert_with(|| more.by_zone(|it| !it.is_dead && !it.is_cordoned));
            if let Some((&zone, nodes)) = zones.iter_mut().min_by_key(|(_, nodes)| **nodes) {
                *nodes += 1;
                *more.added.entry(zone.clone()).or_default() += 1;
            }
        }
        more
    }

    pub fn without(&self, surplus: &[Surplus<'p>]) -> Self {
        let mut fewer = self.clone();
        for &node in surplus {
            match node {
                Surplus::Added(zone) => *fewer.added.entry(zone.clone()).or_default() -= 1,
                Surplus::Member(member) => fewer.removed.push(member),
            }
        }
        fewer.added.retain(|_, count| *count > 0);
        fewer
    }

    /// In the order in which they are best given up: those that are yet to come, those that are cordoned, and the rest.
    /// Within each the zones stay even, and the least used go first.
    pub fn surplus(&self, may_go: impl Fn(&Member) -> bool) -> Vec<Surplus<'p>> {
        let added =
            self.pool.zones().rev().flat_map(|zone| vec![Surplus::Added(zone); *self.added.get(zone).unwrap_or(&0)]);
        let (cordoned, open): (Vec<_>, Vec<_>) = self.kept().filter(|it| may_go(it)).partition(|it| it.is_cordoned);
        let members = |members: Vec<&'p Member>| members.into_iter().map(Surplus::Member).collect();
        let (mut left, mut order) = (self.by_zone(|_| true), Vec::new());
        for sort in [added.collect::<Vec<_>>(), members(cordoned), members(open)] {
            let mut queues = BTreeMap::<_, VecDeque<_>>::new();
            sort.into_iter().enumerate().for_each(|it| queues.entry(it.1.zone()).or_default().push_back(it));
            loop {
                let heads = queues.iter().filter_map(|(&zone, queue)| Some((zone, queue.front()?.0)));
                let fullest = heads.max_by_key(|&(zone, rank)| (left[zone], std::cmp::Reverse(rank)));
                let Some((zone, _)) = fullest else { break };
                order.extend(queues.get_mut(zone).and_then(VecDeque::pop_front).map(|(_, node)| node));
                *left.entry(zone).or_default() -= 1;
            }
        }
        order
    }
}
