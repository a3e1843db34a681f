//! The sums behind the bounds. They stop as soon as they have seen enough, so most never visit most nodes.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::contenders::Contenders;
use super::levels::{CountedSkew, Level};
use crate::cluster::{DomainId, NodeId, NodeSet, Staying, Topology, ids};
use crate::scheduler::constraints::{PodTypeSet, Resident, Scope, slots_in};
use crate::scheduler::work::cost;
use crate::scheduler::{Affinity, Capacity, Conflict, DomainCounts, OutOfSteps, PlacementModel, Skew};

/// A capacity, with what the contenders take of it.
struct Demand<'s> {
    capacity: &'s Capacity<'s>,
    largest_floating: i64,
    /// For the pod that may be on every node.
    reserved: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Lower,
    Upper,
}

pub struct CapacityBound<'s, 'a> {
    model: &'s PlacementModel<'a>,
    contenders: Contenders,
    side: Side,
    /// The types whose residents are in the way.
    present: PodTypeSet,
    /// Whether some of those are left out of what the nodes report as free.
    has_uncounted_residents: bool,
    pub open: Cow<'s, NodeSet>,
    demands: SmallVec<[Demand<'s>; 4]>,
    node_cap: u64,
    pub cluster_cap: u64,
    /// The topologies whose domains hold several nodes, with the largest domains first.
    wide: Vec<Level<'s>>,
    per_node: Vec<Level<'s>>,
}

impl<'s, 'a> CapacityBound<'s, 'a> {
    pub fn new(model: &'s PlacementModel<'a>, contenders: Contenders, side: Side) -> Self {
        Self {
            model,
            contenders,
            side,
            present: if side == Side::Lower { contenders.perhaps_in_place() } else { contenders.staying },
            has_uncounted_residents: model.context.assumptions.staying != Staying::All
                && !model.own.residents.is_empty(),
            open: Cow::Borrowed(&model.constraints(contenders.pod).exclusions.open),
            demands: SmallVec::new(),
            node_cap: u64::MAX,
            cluster_cap: u64::MAX,
            wide: Vec::new(),
            per_node: Vec::new(),
        }
    }

    pub fn add_capacity(&mut self, capacity: &'s Capacity<'s>) {
        let reserved = self.contenders.everywhere.map_or(0, |pod| capacity.demand(pod));
        self.demands.push(Demand {
            capacity,
            largest_floating: capacity.largest_demand(self.contenders.floating),
            reserved,
        });
    }

    pub fn add_conflict(&mut self, conflict: &Conflict<'s>) {
        let Contenders { pod, floating, .. } = self.contenders;
        // The conflict is the pod's. It holds other floating pods too only where it treats all floating pods alike.
        if self.side == Side::Upper && !floating.is_subset(conflict.rivals) && floating != PodTypeSet::of(pod) {
            return;
        }
        if conflict.rivals.meets(floating) {
            match conflict.scope {
                Scope::Node => self.node_cap = 1,
                Scope::Domain(topology) => self.level(topology).exclusive = true,
                Scope::Cluster => self.cluster_cap = 1,
            }
        }
        if conflict.rivals.meets(self.present) {
            let closed = conflict.closed_by(self.model.context.nodes, &self.model.own.residents, self.present);
            self.open.to_mut().difference_with(&closed);
        }
    }

    /// Where the first nodes have no room, most have none, so one set operation excludes them all.
    pub fn exclude_full_nodes(&mut self) -> Result<(), OutOfSteps> {
        const TRIED: usize = 12;
        let is_full = |&node: &NodeId| self.demands.iter().any(|it| it.capacity.reported_free(node) < it.capacity.need);
        if ids(&self.open).take(TRIED).take_while(is_full).count() == TRIED {
            self.spend(cost::node_set(self.open.len()) * self.demands.len())?;
            self.open.to_mut().difference_with(self.model.full_nodes(self.contenders.pod));
        }
        Ok(())
    }

    pub fn add_skew(&mut self, skew: &'s Skew<'s>) {
        self.level(skew.domains.topology).skew = Some(CountedSkew::new(self.model, self.contenders, skew));
    }

    fn level(&mut self, topology: &'s Topology) -> &mut Level<'s> {
        let levels = if topology.is_per_node() { &mut self.per_node } else { &mut self.wide };
        let order = |topology: &'s Topology| (topology.domain_count(), &topology.key);
        let index =
            levels.binary_search_by_key(&order(topology), |level| order(level.topology)).unwrap_or_else(|index| {
                levels.insert(index, Level { topology, exclusive: false, skew: None });
                index
            });
        &mut levels[index]
    }

    fn spend(&self, steps: usize) -> Result<(), OutOfSteps> {
        self.model.context.work.spend(steps)
    }

    pub fn is_a_tree(&self) -> Result<bool, OutOfSteps> {
        self.spend(self.wide.len().saturating_sub(1) * self.open.len())?;
        Ok(self.wide.windows(2).all(|pair| pair[1].topology.nests_in(pair[0].topology)))
    }

    #[inline]
    fn on_node(&self, node: NodeId, per_node: &[Level], enough: u64) -> u64 {
        let caps = per_node.iter().map(|level| level.cap(level.topology.domain_of(node)));
        let mut room = caps.fold(enough.min(self.node_cap), u64::min);
        for &Demand { capacity, largest_floating, reserved } in &self.demands {
            if room == 0 {
                break;
            }
            // Most nodes have enough even before the workload's own pods are taken off, and then need no dividing.
            let ample = i128::from(capacity.need + reserved) + i128::from(largest_floating) * i128::from(room - 1);
            if self.has_uncounted_residents || i128::from(capacity.reported_free(node)) < ample {
                let free = capacity.free(&self.model.own, node, self.present).saturating_sub(reserved);
                room = room.min(slots_in(free, capacity.need, largest_floating));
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
    ) -> Result<u64, OutOfSteps> {
        let mut total = 0;
        let mut steps = 1;
        if let Some((level, finer)) = wide.split_first() {
            let mut nodes: Vec<_> = nodes.map(|node| (level.topology.domain_of(node), node)).collect();
            nodes.sort_unstable();
            steps += cost::NODE_SORTED * nodes.len();
            for cell in nodes.chunk_by(|a, b| a.0 == b.0) {
                let members: Vec<_> = cell.iter().map(|&(_, node)| node).collect();
                total += self.among(members.into_iter(), finer, per_node, level.cap(cell[0].0).min(enough - total))?;
            }
        } else if enough > 0 {
            for node in nodes {
                steps += 1 + per_node.len() + self.demands.len();
                total += self.on_node(node, per_node, enough - total);
                if total == enough {
                    break;
                }
            }
        }
        self.spend(steps).map(|()| total)
    }

    fn open_in(&self, topology: &'s Topology, domain: DomainId) -> impl Iterator<Item = NodeId> {
        topology.domain(domain).members().iter().copied().filter(|&node| self.open.contains(node as usize))
    }

    /// The sum where no constraint is wider than a node. With one pod a node, only the tight nodes need a look.
    fn node_by_node(&self, enough: u64) -> Result<u64, OutOfSteps> {
        let is_one_each = self.node_cap == 1 && self.per_node.is_empty() && !self.has_uncounted_residents;
        if !is_one_each || enough < cost::node_set(self.open.count_ones(..)) as u64 {
            return self.among(ids(&self.open), &[], &self.per_node, enough);
        }
        self.spend(cost::node_set(self.open.len()))?;
        let tight = self.model.tight_nodes(self.contenders.pod);
        let roomy = enough.min(self.open.difference_count(tight) as u64);
        let rest = ids(tight).filter(|&node| self.open.contains(node as usize));
        Ok(roomy + self.among(rest, &[], &[], enough - roomy)?)
    }

    /// The sum over the tree, with each skew's smallest count where it is now.
    pub fn total(&self, enough: u64) -> Result<u64, OutOfSteps> {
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
    pub fn lower_bound(&self, enough: u64) -> Result<u64, OutOfSteps> {
        let as_it_stands = self.total(enough)?;
        let (top, wide, per_node) = match (self.wide.split_first(), self.per_node.split_first()) {
            (Some((top, finer)), _) => (top, finer, &*self.per_node),
            (None, Some((top, rest))) => (top, &[][..], rest),
            (None, None) => return Ok(as_it_stands),
        };
        let Some(skew) = top.skew.as_ref().filter(|skew| as_it_stands < enough && !skew.domains.are_too_few) else {
            return Ok(as_it_stands);
        };
        let uncounted = self.uncounted_in_a_domain(skew);
        let rooms = self.rooms(skew, wide, per_node, if top.exclusive { 1 } else { enough + uncounted })?;
        let least =
            skew.least(rooms.iter().map(|&(domain, room)| skew.surely_in(domain) + room.saturating_sub(uncounted)));
        let closing = |domain: DomainId, room: u64| room.min(skew.cap(domain, least));
        let to_fill_one = rooms.iter().map(|&(domain, room)| room - closing(domain, room)).min().unwrap_or(0);
        let to_close_each = rooms.iter().map(|&(domain, room)| closing(domain, room));
        Ok(to_close_each.fold(to_fill_one, u64::saturating_add).min(enough))
    }

    /// For a spread over nodes within one over zones, which fill up in rounds. Says whether the nodes' floor rose.
    ///
    /// Where the pod is blocked, the emptiest zone is full, and the emptiest node's zone is closed by skew although that
    /// node is not full. While the zones' sizes rule that out, the round ends and every node has one more.
    pub fn skip_sure_rounds(&mut self, enough: u64) -> Result<bool, OutOfSteps> {
        let ([Level { skew: Some(zones), exclusive: false, .. }], [Level { skew: Some(hosts), .. }]) =
            (&self.wide[..], &self.per_node[..])
        else {
            return Ok(false);
        };
        let nodes = &hosts.domains.eligible;
        let is_fresh = |skew: &CountedSkew| skew.starts_from_nothing(self.model, self.contenders);
        let are_all_open =
            nodes.is_subset(&self.open) && self.model.constraints(self.contenders.pod).exclusions.open.is_subset(nodes);
        if !is_fresh(zones) || !is_fresh(hosts) || !are_all_open || self.per_node[0].exclusive {
            return Ok(false);
        }
        self.spend(nodes.len() * (2 + self.demands.len()))?;
        let (host_skew, uncounted) = (hosts.domains.max_skew(), self.uncounted_in_a_domain(hosts));
        let rounds = enough.div_ceil(hosts.domains.count.max(1) as u64);
        let room = ids(nodes).map(|node| self.on_node(node, &[], rounds + host_skew + uncounted)).min().unwrap_or(0);
        let sizes = || zones.domains.ids().map(|zone| self.open_in(zones.domains.topology, zone).count() as u64);
        let lead = sizes().max().unwrap_or(0) - sizes().min().unwrap_or(0);
        // The most pods on a node in a round that surely ends.
        let by_zones = (host_skew + zones.domains.max_skew() - 1).checked_div(lead).unwrap_or(u64::MAX);
        let floor = (by_zones.min(room.saturating_sub(uncounted)) + 1).saturating_sub(host_skew);
        self.per_node[0].skew.iter_mut().for_each(|hosts| hosts.floor = floor);
        Ok(floor > 0)
    }

    /// Under one skew alone. The smallest count cannot pass what the poorest domain holds.
    pub fn upper_bound(&self, skew: &'s Skew<'s>, enough: u64) -> Result<u64, OutOfSteps> {
        let skew = CountedSkew::new(self.model, self.contenders, skew);
        let same = self.wide.iter().position(|level| std::ptr::eq(level.topology, skew.domains.topology));
        let (finer, cap) = same.map_or((&*self.wide, enough), |index| (&self.wide[index + 1..], enough.min(1)));
        let rooms = self.rooms(&skew, finer, &self.per_node, cap)?;
        let least = skew.least(rooms.iter().map(|&(domain, room)| skew.perhaps_in(domain) + room));
        let fullest = least + skew.domains.max_skew();
        let in_each = rooms.iter().map(|&(domain, room)| room.min(fullest.saturating_sub(skew.surely_in(domain))));
        Ok(in_each.fold(0, u64::saturating_add).min(enough))
    }

    /// What each of the skew's domains holds by the other constraints.
    fn rooms(
        &self,
        skew: &CountedSkew<'s>,
        wide: &[Level],
        per_node: &[Level],
        enough: u64,
    ) -> Result<Vec<(DomainId, u64)>, OutOfSteps> {
        let room = |domain| self.among(self.open_in(skew.domains.topology, domain), wide, per_node, enough);
        skew.domains.ids().map(|domain| Ok((domain, room(domain)?))).collect()
    }

    /// At most this many floating pods take room in one domain without adding to its count.
    fn uncounted_in_a_domain(&self, CountedSkew { domains, counted, .. }: &CountedSkew) -> u64 {
        let Contenders { floating, by_other_rules, by_earlier_revision, .. } = self.contenders;
        let residents = &self.model.own.residents;
        let mut strays = DomainCounts::default();
        for pod in residents.iter().filter(|pod| floating.without(self.present).has(pod.pod_type)) {
            if !counted.types.has(pod.pod_type) || !domains.eligible.contains(pod.node as usize) {
                strays.add(domains.topology, pod.node);
            }
        }
        let mut uncounted = strays.largest() + by_other_rules;
        if by_earlier_revision > 0 && !floating.is_subset(counted.types) {
            // They obeyed this constraint among themselves, so no domain is more than maxSkew above the mean.
            let all = by_earlier_revision + residents.len() as u64 + domains.others.total();
            uncounted += all / domains.count.max(1) as u64 + domains.max_skew();
        }
        uncounted
    }

    /// For pods that must sit together by one term: the first one decides the domain, and may pick the worst.
    pub fn lower_bound_in_any_domain(&mut self, affinity: &Affinity, enough: u64) -> Result<u64, OutOfSteps> {
        let open = self.open.clone().into_owned();
        let mut fewest = self.lower_bound(enough)?;
        let mut candidates = self.model.constraints(self.contenders.pod).exclusions.open.clone();
        candidates
            .extend(Resident::nodes_of(&self.model.own.residents, affinity.companions.types).map(|node| node as usize));
        for (_, domain) in affinity.terms[0].topology.domains().filter(|(_, domain)| domain.meets(&candidates)) {
            self.spend(cost::node_set(open.len()))?;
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
