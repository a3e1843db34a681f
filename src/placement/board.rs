//! The exact answer to "which nodes take one more pod?", for a search.
//!
//! Nodes that no rule can tell apart form a class, and a state names only the nodes that hold a pod. So a step costs
//! the same on 5,000 like nodes as on five.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::budget::OverBudget;
use super::rules::{Rules, Scope};
use super::scene::{KindId, KindSet, Scene};
use super::spread::Spread;
use super::traits::Traits;
use crate::cluster::topology::{DomainId, NodeId, NodeSet, Topology, ids};

/// A node, as the `index`th of its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat {
    class: u16,
    index: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Unready,
    Ready,
    /// Picked for deletion, which the scheduler has yet to see.
    Doomed,
    /// No longer counted by spread, but still by every other rule.
    Terminating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placed {
    pub seat: Seat,
    pub kind: KindId,
    pub stage: Stage,
}

impl std::hash::Hash for Placed {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        let Seat { class, index } = self.seat;
        hasher
            .write_u64(u64::from(class) << 32 | u64::from(index) << 16 | u64::from(self.kind) << 8 | self.stage as u64);
    }
}

pub struct Board<'s, 'a> {
    scene: &'s Scene<'a>,
    classes: Vec<Vec<NodeId>>,
    seat_of: HashMap<NodeId, Seat>,
    /// The eligible domains of each wide spread, by the address of the spread.
    domains: Vec<(*const Spread<'a>, Vec<DomainId>)>,
}

/// Pods by domain of a wide topology.
type Census = SmallVec<[(DomainId, u64); 8]>;

impl<'s, 'a> Board<'s, 'a> {
    /// `placeable` are the kinds that will be placed, and no state holds more than `most_pods`. Nodes inside and
    /// outside each of `marks` are kept apart.
    pub fn new(
        scene: &'s Scene<'a>,
        placeable: KindSet,
        most_pods: u64,
        marks: &[NodeSet],
    ) -> Result<Self, OverBudget> {
        let traits = Traits::new(scene, placeable, most_pods, marks);
        let mut relevant = scene.setting.nodes.none();
        relevant.extend(scene.residents.iter().map(|pod| pod.node as usize));
        let mut domains = Vec::new();
        for kind in placeable.iter() {
            let standing = &scene.rules(kind).standing;
            relevant.union_with(&standing.open);
            for spread in &standing.spreads {
                relevant.union_with(&spread.eligible);
                if !spread.topology.is_per_node() {
                    domains.push((std::ptr::from_ref(spread), spread.domains().collect()));
                }
            }
        }
        let node_count = relevant.count_ones(..);
        scene.setting.budget.spend(if node_count > usize::from(u16::MAX) {
            usize::MAX
        } else {
            node_count * traits.cost()
        })?;

        let mut by_signature: HashMap<Vec<i64>, Vec<NodeId>> = HashMap::default();
        let mut signature = Vec::new();
        for node in ids(&relevant) {
            traits.describe(node, &mut signature);
            match by_signature.get_mut(&signature) {
                Some(class) => class.push(node),
                None => _ = by_signature.insert(signature.clone(), vec![node]),
            }
        }
        let mut classes: Vec<_> = by_signature.into_iter().collect();
        classes.sort_unstable();
        let classes: Vec<_> = classes.into_iter().map(|(_, members)| members).collect();
        let seats = (0..)
            .zip(&classes)
            .flat_map(|(class, members)| (0..).zip(members).map(move |(index, &node)| (node, Seat { class, index })));
        let seat_of = seats.filter(|&(node, _)| scene.residents_on(node).next().is_some()).collect();
        Ok(Self { scene, classes, seat_of, domains })
    }

    /// The seat of a node that holds a resident.
    pub fn seat(&self, node: NodeId) -> Seat {
        self.seat_of[&node]
    }

    pub fn node(&self, seat: Seat) -> NodeId {
        self.classes[seat.class as usize][seat.index as usize]
    }

    /// The seats that take a pod of this kind beside `pods`, which are sorted. One vacant seat stands for its class.
    pub fn takers(&self, kind: KindId, pods: &[Placed]) -> Result<SmallVec<[Seat; 16]>, OverBudget> {
        let rules = self.scene.rules(kind);
        let rule_count = 2 + rules.conflicts.len() + rules.counted.len() + rules.standing.affinity.len();
        self.scene.setting.budget.spend((pods.len() + self.classes.len()) * rule_count)?;

        let mut seats = self.seats(pods);
        // The smallest count is taken over every eligible node, so it comes before any seat is dropped.
        let spreads = rules.spreads().map(|(spread, counted)| {
            let counts = move |pod: &Placed| {
                counted.kinds.has(pod.kind) && pod.stage != Stage::Terminating && self.is_in(&spread.eligible, pod.seat)
            };
            let census = self.census(spread.topology, pods, &counts);
            let count = move |census: &Census, seat, here: &[Placed]| {
                spread.others_around(self.node(seat)) + self.around(spread.topology, census, seat, here, &counts)
            };
            let least = match self.domains.iter().find(|(of, _)| std::ptr::eq(*of, spread)) {
                _ if spread.too_few_domains => None,
                Some((_, domains)) => domains.iter().map(|&it| spread.others.get(it) + in_domain(&census, it)).min(),
                None => {
                    let eligible = seats.iter().filter(|(seat, _)| self.is_in(&spread.eligible, *seat));
                    eligible.map(|&(seat, here)| count(&census, seat, here)).min()
                }
            };
            let most = least.unwrap_or(0) + spread.max_skew() - u64::from(counted.itself);
            move |seat, here: &[Placed]| count(&census, seat, here) <= most
        });
        let spreads: SmallVec<[_; 2]> = spreads.collect();
        seats.retain(|&mut (seat, here)| {
            self.is_in(&rules.standing.open, seat)
                && self.has_room(kind, seat, here)
                && spreads.iter().all(|admits| admits(seat, here))
        });
        for conflict in &rules.conflicts {
            let is_rival = |pod: &Placed| conflict.kinds.has(pod.kind);
            match conflict.scope {
                Scope::Node => seats.retain(|(_, here)| !here.iter().any(is_rival)),
                Scope::Cluster if pods.iter().any(is_rival) => seats.clear(),
                Scope::Cluster => {}
                Scope::Domain(topology) => {
                    let census = self.census(topology, pods, &is_rival);
                    seats.retain(|&mut (seat, here)| self.around(topology, &census, seat, here, &is_rival) == 0);
                }
            }
        }
        let is_companion = |pod: &Placed| rules.companions.kinds.has(pod.kind);
        if !self.may_start_a_group(rules, pods) {
            for anchors in &rules.standing.affinity {
                let census = self.census(anchors.topology, pods, &is_companion);
                seats.retain(|&mut (seat, here)| {
                    self.is_in(&anchors.nodes, seat)
                        || self.around(anchors.topology, &census, seat, here, &is_companion) > 0
                });
            }
        }
        Ok(seats.into_iter().map(|(seat, _)| seat).collect())
    }

    /// A pod that matches its own affinity may go anywhere while no other pod does.
    fn may_start_a_group(&self, rules: &Rules, pods: &[Placed]) -> bool {
        let has_a_key =
            |pod: &Placed| rules.standing.affinity.iter().any(|it| self.is_in(it.topology.carriers(), pod.seat));
        rules.companions.itself
            && !rules.standing.has_anchors()
            && !pods.iter().any(|pod| rules.companions.kinds.has(pod.kind) && has_a_key(pod))
    }

    /// Every occupied seat with its pods, and the first vacant seat of each class.
    fn seats<'p>(&self, pods: &'p [Placed]) -> SmallVec<[(Seat, &'p [Placed]); 16]> {
        let (mut seats, mut runs) = (SmallVec::new(), pods.chunk_by(|a, b| a.seat == b.seat).peekable());
        for (class, members) in (0..).zip(&self.classes) {
            let mut index = 0;
            while let Some(run) = runs.next_if(|run| run[0].seat.class == class) {
                index += u16::from(run[0].seat.index == index);
                seats.push((run[0].seat, run));
            }
            if usize::from(index) < members.len() {
                seats.push((Seat { class, index }, &[][..]));
            }
        }
        seats
    }

    fn is_in(&self, set: &NodeSet, seat: Seat) -> bool {
        set.contains(self.node(seat) as usize)
    }

    fn has_room(&self, kind: KindId, seat: Seat, here: &[Placed]) -> bool {
        self.scene.demand(kind).iter().enumerate().filter(|(_, need)| **need > 0).all(|(resource, &need)| {
            let used = here.iter().fold(need, |sum, pod| sum.saturating_add(self.scene.demand(pod.kind)[resource]));
            used <= self.scene.free(self.node(seat), resource, KindSet::default())
        })
    }

    fn census(&self, topology: &Topology, pods: &[Placed], counts: &impl Fn(&Placed) -> bool) -> Census {
        let mut census = Census::new();
        let counted = pods.iter().take_while(|_| !topology.is_per_node()).filter(|pod| counts(pod));
        for domain in counted.filter_map(|pod| topology.domain_of(self.node(pod.seat))) {
            match census.binary_search_by_key(&domain, |&(held, _)| held) {
                Ok(index) => census[index].1 += 1,
                Err(index) => census.insert(index, (domain, 1)),
            }
        }
        census
    }

    /// How many counted pods share the seat's domain.
    fn around(
        &self,
        topology: &Topology,
        census: &Census,
        seat: Seat,
        here: &[Placed],
        counts: &impl Fn(&Placed) -> bool,
    ) -> u64 {
        match topology.domain_of(self.node(seat)) {
            None => 0,
            Some(_) if topology.is_per_node() => here.iter().filter(|pod| counts(pod)).count() as u64,
            Some(domain) => in_domain(census, domain),
        }
    }
}

fn in_domain(census: &Census, domain: DomainId) -> u64 {
    census.binary_search_by_key(&domain, |&(held, _)| held).map_or(0, |index| census[index].1)
}

/// Renumbers the seats within each class, so that states that differ only by swapping like nodes become equal.
pub fn canonical(pods: &mut [Placed]) {
    pods.sort_unstable();
    for class in pods.chunk_by_mut(|a, b| a.seat.class == b.seat.class) {
        if class[0].seat == class[class.len() - 1].seat {
            class.iter_mut().for_each(|pod| pod.seat.index = 0);
            continue;
        }
        let before: SmallVec<[Placed; 32]> = SmallVec::from_slice(class);
        let mut runs: SmallVec<[_; 16]> = before.chunk_by(|a, b| a.seat == b.seat).collect();
        runs.sort_unstable_by(|a, b| contents(a).cmp(contents(b)));
        let renumbered = (0..).zip(runs).flat_map(|(index, run)| run.iter().map(move |pod| (index, pod)));
        for (slot, (index, pod)) in class.iter_mut().zip(renumbered) {
            *slot = Placed { seat: Seat { index, ..pod.seat }, ..*pod };
        }
    }
}

/// The pods on each occupied seat of a canonical state, skipping seats that are like the one before.
pub fn distinct_runs(pods: &[Placed]) -> impl Iterator<Item = &[Placed]> {
    let mut previous: &[Placed] = &[];
    pods.chunk_by(|a, b| a.seat == b.seat).filter(move |run| {
        let before = std::mem::replace(&mut previous, run);
        before.first().is_none_or(|it| it.seat.class != run[0].seat.class) || contents(before).ne(contents(run))
    })
}

fn contents(run: &[Placed]) -> impl Iterator<Item = (KindId, Stage)> {
    run.iter().map(|pod| (pod.kind, pod.stage))
}
