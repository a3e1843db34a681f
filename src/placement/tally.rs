//! The sums behind [`super::counting`]. They stop as soon as they have seen enough, so most never visit most nodes.

use std::borrow::Cow;

use super::budget::OverBudget;
use super::counting::Crowd;
use super::pod_affinity::add_domains;
use super::rules::{Matched, Rules, Scope};
use super::scene::{Amounts, KindSet, Scene};
use super::spread::{Counts, Spread};
use crate::cluster::nodes::Staying;
use crate::cluster::topology::{DomainId, NodeId, NodeSet, Topology, ids};

/// Sifting nodes in bulk is about this many times as fast as looking at each.
const NODES_SIFTED_IN_ONE_LOOK: u64 = 16;

/// How many movers of the largest size it takes until less than `need` is left.
pub fn slots_in(left: i64, need: i64, largest: i64) -> u64 {
    if left < need { 0 } else { (left - need).checked_div(largest).map_or(u64::MAX, |more| more as u64 + 1) }
}

/// A spread constraint, with the workload's residents that it counts.
struct Skew<'s> {
    spread: &'s Spread<'s>,
    counted: Matched,
    staying: Counts,
    leaving: Counts,
}

impl<'s> Skew<'s> {
    fn new(scene: &Scene, crowd: Crowd, spread: &'s Spread<'s>, counted: Matched) -> Self {
        let count = |kinds: KindSet| {
            let mut counts = Counts::default();
            let residents = scene.residents.iter().take_while(|_| kinds.meets(counted.kinds));
            let residents = residents.filter(|it| kinds.has(it.kind) && counted.kinds.has(it.kind));
            residents
                .filter(|it| spread.eligible.contains(it.node as usize))
                .for_each(|it| counts.add(spread.topology, it.node));
            counts
        };
        Self { spread, counted, staying: count(crowd.staying), leaving: count(crowd.leaving) }
    }

    fn surely_in(&self, domain: DomainId) -> u64 {
        self.spread.others.get(domain) + self.staying.get(domain)
    }

    fn perhaps_in(&self, domain: DomainId) -> u64 {
        self.surely_in(domain) + self.leaving.get(domain)
    }

    /// The smallest of these counts, as the scheduler takes it.
    fn least(&self, counts: impl Iterator<Item = u64>) -> u64 {
        if self.spread.too_few_domains { 0 } else { counts.min().unwrap_or(0) }
    }

    /// How many movers close a domain while the smallest count is `least`.
    fn cap(&self, domain: DomainId, least: u64) -> u64 {
        (least + self.spread.max_skew()).saturating_sub(self.perhaps_in(domain))
    }
}

/// The caps that one topology puts on its domains.
struct Level<'s> {
    topology: &'s Topology,
    exclusive: bool,
    skew: Option<Skew<'s>>,
}

impl Level<'_> {
    fn cap(&self, domain: Option<DomainId>) -> u64 {
        let Some(domain) = domain else { return u64::MAX };
        let by_skew = self.skew.as_ref().map_or(u64::MAX, |skew| skew.cap(domain, skew.spread.least));
        if self.exclusive { by_skew.min(1) } else { by_skew }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Lower,
    Upper,
}

pub struct Tally<'s, 'a> {
    scene: &'s Scene<'a>,
    pub rules: &'s Rules<'a>,
    crowd: Crowd,
    /// The kinds whose residents are in the way.
    present: KindSet,
    /// Whether some of those are left out of what the nodes report as free.
    has_unbooked: bool,
    pub open: Cow<'s, NodeSet>,
    /// The largest demand among the movers, for each resource.
    largest: Amounts,
    node_cap: u64,
    pub cluster_cap: u64,
    /// Widest first.
    wide: Vec<Level<'s>>,
    per_node: Vec<Level<'s>>,
}

impl<'s, 'a> Tally<'s, 'a> {
    /// Starts with the resources and the conflicts.
    pub fn new(scene: &'s Scene<'a>, crowd: Crowd, bound: Bound) -> Self {
        let rules = scene.rules(crowd.pod);
        let present = if bound == Bound::Lower { crowd.staying | crowd.leaving } else { crowd.staying };
        let largest_of = |resource| crowd.movers.iter().map(|kind| scene.demand(kind)[resource]).max().unwrap_or(0);
        let mut tally = Self {
            scene,
            rules,
            crowd,
            present,
            has_unbooked: scene.setting.lens.staying != Staying::All && !scene.residents.is_empty(),
            open: Cow::Borrowed(&rules.standing.open),
            largest: (0..scene.resources.len()).map(largest_of).collect(),
            node_cap: u64::MAX,
            cluster_cap: u64::MAX,
            wide: Vec::new(),
            per_node: Vec::new(),
        };
        for conflict in &rules.conflicts {
            // The rules are the pod's. They hold other movers too only where they treat all movers alike.
            let among_all = crowd.movers.without(conflict.kinds).is_empty();
            if bound == Bound::Upper && !among_all && crowd.movers != KindSet::of(crowd.pod) {
                continue;
            }
            if conflict.kinds.meets(crowd.movers) {
                match conflict.scope {
                    Scope::Node => tally.node_cap = 1,
                    Scope::Domain(topology) => tally.level(topology).exclusive = true,
                    Scope::Cluster => tally.cluster_cap = tally.cluster_cap.min(1),
                }
            }
            if conflict.kinds.meets(present) {
                let rivals = scene.residents.iter().filter(|it| present.has(it.kind) && conflict.kinds.has(it.kind));
                let (mut rivals, mut banned) = (rivals.map(|it| it.node), scene.setting.nodes.none());
                match conflict.scope {
                    Scope::Node => banned.extend(rivals.map(|node| node as usize)),
                    Scope::Domain(topology) => add_domains(topology, rivals, &mut banned),
                    Scope::Cluster if rivals.next().is_some() => tally.cluster_cap = 0,
                    Scope::Cluster => {}
                }
                tally.open.to_mut().difference_with(&banned);
            }
        }
        tally
    }

    fn level(&mut self, topology: &'s Topology) -> &mut Level<'s> {
        let levels = if topology.is_per_node() { &mut self.per_node } else { &mut self.wide };
        let order = |it: &'s Topology| (it.domain_count(), &it.key);
        let index =
            levels.binary_search_by_key(&order(topology), |level| order(level.topology)).unwrap_or_else(|index| {
                levels.insert(index, Level { topology, exclusive: false, skew: None });
                index
            });
        &mut levels[index]
    }

    pub fn add_skew(&mut self, spread: &'s Spread<'s>, counted: Matched) {
        self.level(spread.topology).skew = Some(Skew::new(self.scene, self.crowd, spread, counted));
    }

    pub fn is_a_tree(&self) -> Result<bool, OverBudget> {
        self.scene.setting.budget.spend(self.wide.len().saturating_sub(1) * self.open.len())?;
        Ok(self.wide.windows(2).all(|two| two[1].topology.nests_in(two[0].topology)))
    }

    #[inline]
    fn on_node(&self, node: NodeId, per_node: &[Level], enough: u64) -> u64 {
        let caps = per_node.iter().map(|level| level.cap(level.topology.domain_of(node)));
        let mut room = caps.fold(enough.min(self.node_cap), u64::min);
        for (resource, (&need, &largest)) in self.scene.demand(self.crowd.pod).iter().zip(&self.largest).enumerate() {
            if need > 0 && room > 0 {
                let shadow = self.crowd.everywhere.map_or(0, |kind| self.scene.demand(kind)[resource]);
                let ample = i128::from(need + shadow) + i128::from(largest) * i128::from(room - 1);
                // Most nodes have enough even before the workload's own pods are taken off, and then need no dividing.
                let setting = &self.scene.setting;
                let booked = || setting.nodes.free(node, &self.scene.resources[resource], setting.lens.staying);
                if self.has_unbooked || i128::from(booked()) < ample {
                    let free = self.scene.free(node, resource, self.present).saturating_sub(shadow);
                    room = room.min(slots_in(free, need, largest));
                }
            }
        }
        room
    }

    /// What one node holds while the rest of its domains stay empty.
    pub fn alone_on(&self, node: NodeId, enough: u64) -> u64 {
        let caps = self.wide.iter().map(|level| level.cap(level.topology.domain_of(node)));
        self.on_node(node, &self.per_node, caps.fold(enough, u64::min))
    }

    fn among(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        wide: &[Level],
        per_node: &[Level],
        enough: u64,
    ) -> Result<u64, OverBudget> {
        let (mut total, mut visited) = (0, 1);
        if let Some((level, finer)) = wide.split_first() {
            let mut nodes: Vec<_> = nodes.map(|node| (level.topology.domain_of(node), node)).collect();
            nodes.sort_unstable();
            visited += 4 * nodes.len();
            for cell in nodes.chunk_by(|a, b| a.0 == b.0) {
                let members: Vec<_> = cell.iter().map(|&(_, node)| node).collect();
                total += self.among(members.into_iter(), finer, per_node, level.cap(cell[0].0).min(enough - total))?;
            }
        } else if enough > 0 {
            for node in nodes {
                visited += 1 + per_node.len() + self.largest.len();
                total += self.on_node(node, per_node, enough - total);
                if total == enough {
                    break;
                }
            }
        }
        self.scene.setting.budget.spend(visited).map(|()| total)
    }

    fn open_in(&self, topology: &'s Topology, domain: DomainId) -> impl Iterator<Item = NodeId> {
        topology.domain(domain).members().iter().copied().filter(|&node| self.open.contains(node as usize))
    }

    /// The sum where no rule is wider than a node. With one pod a node, only the tight nodes need a look.
    fn node_by_node(&self, enough: u64) -> Result<u64, OverBudget> {
        let is_one_each = self.node_cap == 1 && self.per_node.is_empty() && !self.has_unbooked;
        if !is_one_each || enough < self.open.count_ones(..) as u64 / NODES_SIFTED_IN_ONE_LOOK {
            return self.among(ids(&self.open), &[], &self.per_node, enough);
        }
        self.scene.setting.budget.spend(self.open.len() / NODES_SIFTED_IN_ONE_LOOK as usize)?;
        let tight = self.scene.tight_nodes(self.crowd.pod);
        let roomy = enough.min(self.open.difference_count(tight) as u64);
        let rest = ids(tight).filter(|&node| self.open.contains(node as usize));
        Ok(roomy + self.among(rest, &[], &[], enough - roomy)?)
    }

    /// The sum over the tree, with each spread's smallest count where it is now.
    pub fn total(&self, enough: u64) -> Result<u64, OverBudget> {
        let Some((top, finer)) = self.wide.split_first() else {
            return self.node_by_node(enough);
        };
        let mut total = 0;
        if !self.open.is_subset(top.topology.carriers()) {
            let keyless = self.open.difference(top.topology.carriers()).map(|node| node as NodeId);
            total = self.among(keyless, finer, &self.per_node, enough)?;
        }
        for (domain, _) in top.topology.domains() {
            if total == enough {
                break;
            }
            let cap = top.cap(Some(domain)).min(enough - total);
            total += self.among(self.open_in(top.topology, domain), finer, &self.per_node, cap)?;
        }
        Ok(total)
    }

    /// A domain with the smallest count is never closed by skew. So where the pod is blocked, that domain is full,
    /// and the smallest count has risen to what the poorest domain holds.
    pub fn lower_bound(&self, enough: u64) -> Result<u64, OverBudget> {
        let as_it_stands = self.total(enough)?;
        let (top, wide, per_node) = match (self.wide.split_first(), self.per_node.split_first()) {
            (Some((top, finer)), _) => (top, finer, &*self.per_node),
            (None, Some((top, rest))) => (top, &[][..], rest),
            (None, None) => return Ok(as_it_stands),
        };
        let Some(skew) = top.skew.as_ref().filter(|skew| as_it_stands < enough && !skew.spread.too_few_domains) else {
            return Ok(as_it_stands);
        };
        let uncounted = self.uncounted_in_a_domain(skew);
        let rooms = self.rooms(skew, wide, per_node, if top.exclusive { 1 } else { enough + uncounted })?;
        let least = skew.least(rooms.iter().map(|&(it, room)| skew.surely_in(it) + room.saturating_sub(uncounted)));
        let closing = |&(domain, room): &(DomainId, u64)| room.min(skew.cap(domain, least));
        let to_fill_one = rooms.iter().map(|it| it.1 - closing(it)).min().unwrap_or(0);
        Ok(rooms.iter().map(closing).fold(to_fill_one, u64::saturating_add).min(enough))
    }

    /// Under one spread constraint alone. The smallest count cannot pass what the poorest domain holds.
    pub fn upper_bound(&self, spread: &'s Spread<'s>, counted: Matched, enough: u64) -> Result<u64, OverBudget> {
        let skew = Skew::new(self.scene, self.crowd, spread, counted);
        let same = self.wide.iter().position(|level| std::ptr::eq(level.topology, spread.topology));
        let (finer, cap) = same.map_or((&*self.wide, enough), |index| (&self.wide[index + 1..], enough.min(1)));
        let rooms = self.rooms(&skew, finer, &self.per_node, cap)?;
        let least = skew.least(rooms.iter().map(|&(domain, room)| skew.perhaps_in(domain) + room));
        let most =
            |&(it, room): &(DomainId, u64)| room.min((least + spread.max_skew()).saturating_sub(skew.surely_in(it)));
        Ok(rooms.iter().map(most).fold(0, u64::saturating_add).min(enough))
    }

    /// What each of the spread's domains holds by the other rules.
    fn rooms(
        &self,
        skew: &Skew<'s>,
        wide: &[Level],
        per_node: &[Level],
        enough: u64,
    ) -> Result<Vec<(DomainId, u64)>, OverBudget> {
        let room = |domain| self.among(self.open_in(skew.spread.topology, domain), wide, per_node, enough);
        skew.spread.domains().map(|domain| Ok((domain, room(domain)?))).collect()
    }

    /// At most this many movers take room in one domain without adding to its count.
    fn uncounted_in_a_domain(&self, Skew { spread, counted, .. }: &Skew) -> u64 {
        let (crowd, mut strays) = (self.crowd, Counts::default());
        for pod in self.scene.residents.iter().filter(|pod| crowd.movers.without(self.present).has(pod.kind)) {
            if !counted.kinds.has(pod.kind) || !spread.eligible.contains(pod.node as usize) {
                strays.add(spread.topology, pod.node);
            }
        }
        let mut uncounted = strays.largest() + crowd.strangers;
        if crowd.forerunners > 0 && !crowd.movers.without(counted.kinds).is_empty() {
            // They obeyed this constraint among themselves, so no domain is more than maxSkew above the mean.
            let all = crowd.forerunners + self.scene.residents.len() as u64 + spread.others.total();
            uncounted += all / spread.domain_count.max(1) as u64 + spread.max_skew();
        }
        uncounted
    }

    /// For pods that must sit together: the first one decides the domain, and may pick the worst.
    pub fn lower_bound_in_any_domain(&mut self, topology: &Topology, enough: u64) -> Result<u64, OverBudget> {
        let (open, mut fewest) = (self.open.clone().into_owned(), self.lower_bound(enough)?);
        let mut candidates = self.rules.standing.open.clone();
        let anchors = self.scene.residents.iter().filter(|pod| self.rules.companions.kinds.has(pod.kind));
        candidates.extend(anchors.map(|pod| pod.node as usize));
        for (_, domain) in topology.domains().filter(|(_, domain)| domain.meets(&candidates)) {
            self.scene.setting.budget.spend(open.len() / 16)?;
            let within = self.open.to_mut();
            within.clear();
            domain.add_to(within);
            within.intersect_with(&open);
            fewest = self.lower_bound(fewest)?;
            if fewest == 0 {
                break;
            }
        }
        Ok(fewest)
    }
}
