//! One workload's pods among everything that stays put while it rolls.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::admission::Blueprint;
use super::budget::Budget;
use super::quota::{self, QuotaLimit};
use super::rules::{Refusal, Rules, Standing};
use crate::cluster::Cluster;
use crate::cluster::labels::Labels;
use crate::cluster::nodes::{Nodes, Resource, Staying};
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pod_spec::PodTerm;
use crate::cluster::pods::{Group, GroupId};
use crate::cluster::topology::{NodeId, NodeSet, ids};

/// A family of rules by which a workload's pods get in each other's way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    AntiAffinity,
    HostPort,
    Volume,
    Spread,
    Affinity,
    Resources,
    Quota,
    /// Each pod of a StatefulSet must run where its own volumes are.
    OrdinalVolumes,
    /// An ordered StatefulSet waits for a Pending pod of an earlier template.
    OutdatedPod,
}

/// A what-if: which obstacles to pretend away.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lens {
    pub staying: Staying,
    /// Cordons, passing taints and missing companions are gone.
    pub lifted: bool,
    /// CPU, memory and pod counts are unlimited.
    pub roomy: bool,
    ignored: u16,
}

impl Lens {
    pub const LIFTED: Self =
        Self { staying: Staying::None, lifted: true, roomy: false, ignored: 1 << Rule::Quota as u8 };

    pub fn staying(self, staying: Staying) -> Self {
        Self { staying, ..self }
    }

    pub fn roomy(self) -> Self {
        Self { roomy: true, ..self }
    }

    pub fn ignoring(self, rule: Rule) -> Self {
        Self { ignored: self.ignored | 1 << rule as u8, ..self }
    }

    pub fn heeding_only(self, rules: &[Rule]) -> Self {
        Self { ignored: self.ignored | !rules.iter().fold(0, |heeded, &rule| heeded | 1 << rule as u8), ..self }
    }

    pub fn heeds(self, rule: Rule) -> bool {
        self.ignored & 1 << rule as u8 == 0
    }
}

/// What every rule is compiled against.
pub struct Setting<'a> {
    pub cluster: &'a Cluster,
    /// The cluster's own, or a copy with nodes added or taken away.
    pub nodes: &'a Nodes,
    pub namespace: &'a str,
    pub namespace_labels: Cow<'a, Labels>,
    pub lens: Lens,
    pub budget: &'a Budget,
    /// Sorted.
    own_groups: Vec<GroupId>,
    preemption_reaches_far: Cell<bool>,
    incomplete: Cell<bool>,
}

impl<'a> Setting<'a> {
    pub fn new(
        cluster: &'a Cluster,
        nodes: &'a Nodes,
        namespace: &'a str,
        mut own_groups: Vec<GroupId>,
        lens: Lens,
        budget: &'a Budget,
    ) -> Self {
        own_groups.sort_unstable();
        let namespace_labels = cluster.namespace_labels(namespace);
        Self {
            cluster,
            nodes,
            namespace,
            namespace_labels,
            lens,
            budget,
            own_groups,
            preemption_reaches_far: false.into(),
            incomplete: false.into(),
        }
    }

    pub fn owns(&self, group: &Group) -> bool {
        self.own_groups.binary_search(&group.id).is_ok()
    }

    pub fn own_groups(&self) -> impl Iterator<Item = &Group> {
        self.charged(self.own_groups.iter().map(|&id| self.cluster.pods.group(id)))
    }

    /// Compiling stops early when the budget ends, and the scene is then of no use.
    pub fn can_afford(&self, steps: usize) -> bool {
        self.incomplete.set(self.incomplete.get() || self.budget.spend(steps).is_err());
        !self.incomplete.get()
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete.get()
    }

    pub fn charged<'g>(&self, groups: impl Iterator<Item = &'g Group>) -> impl Iterator<Item = &'g Group> {
        groups.take_while(|group| self.can_afford(8 + group.members.len()))
    }

    pub fn can_afford_a_rule(&self) -> bool {
        self.can_afford(200 + self.nodes.all().len() / 8)
    }

    /// Looking for a term's matches takes steps even where there are none.
    pub fn can_afford_a_scan(&self, term: &PodTerm) -> bool {
        let is_indexed = term.label_selector.as_ref().is_none_or(|selector| selector.required_pairs().next().is_some());
        is_indexed || self.can_afford(self.cluster.pods.count() / 2)
    }

    /// Of these groups, other workloads' that stay.
    pub fn others<'g>(&self, groups: impl Iterator<Item = &'g Group>) -> impl Iterator<Item = &'g Group> {
        let groups = groups.take_while(|_| self.lens.staying != Staying::None);
        self.charged(groups).filter(|group| {
            !self.owns(group) && (self.lens.staying == Staying::All || self.lens.staying.includes(group.shape.priority))
        })
    }

    /// Records that `group` bears on the pod, perhaps beyond its own node.
    pub fn note_reach(&self, pod: &PodShape, group: &Group, beyond_its_node: bool) {
        if beyond_its_node && group.shape.priority < pod.priority {
            self.preemption_reaches_far.set(true);
        }
    }

    /// Whether preempting a pod could change what other nodes say. Pretending that it is gone is then not exact.
    pub fn preemption_reaches_far(&self) -> bool {
        self.preemption_reaches_far.get()
    }
}

pub type KindId = u8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KindSet(u64);

impl KindSet {
    pub const CAPACITY: usize = 64;

    pub fn of(kind: KindId) -> Self {
        Self(1 << kind)
    }

    pub fn has(self, kind: KindId) -> bool {
        self.meets(Self::of(kind))
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = KindId> {
        (0..(u64::BITS - self.0.leading_zeros()) as KindId).filter(move |&kind| self.has(kind))
    }
}

impl std::ops::BitOr for KindSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<KindId> for KindSet {
    fn from_iter<I: IntoIterator<Item = KindId>>(kinds: I) -> Self {
        kinds.into_iter().fold(Self::default(), |set, kind| set | Self::of(kind))
    }
}

/// Interchangeable pods of the workload.
pub struct PodKind<'a> {
    pub shape: Arc<PodShape>,
    /// Present where more such pods can be made.
    pub blueprint: Option<Blueprint<'a>>,
    /// A kind whose standing rules are the same.
    pub like: Option<KindId>,
}

/// One of the workload's pods that is on a node now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resident {
    pub node: NodeId,
    pub kind: KindId,
}

pub struct Scene<'a> {
    pub setting: Setting<'a>,
    pub kinds: Vec<PodKind<'a>>,
    pub residents: Vec<Resident>,
    pub resources: Vec<Resource>,
    pub quota: Vec<QuotaLimit>,
    /// By kind, then resource.
    demand: Vec<i64>,
    rules: Vec<OnceCell<Rules<'a>>>,
    tight: Vec<OnceCell<NodeSet>>,
    /// Chains of residents by node: 1 + the index of the last on each node, and of the one before each.
    last_on: Vec<u32>,
    before: Vec<u32>,
}

impl<'a> Scene<'a> {
    pub fn new(setting: Setting<'a>, kinds: Vec<PodKind<'a>>, residents: Vec<Resident>) -> Self {
        let mut resources = vec![Resource::named("pods")];
        let requested =
            kinds.iter().filter(|kind| kind.blueprint.is_some()).flat_map(|kind| kind.shape.requests.iter());
        for (name, _) in requested.filter(|(_, amount)| **amount > 0) {
            if setting.can_afford(resources.len()) && resources.iter().all(|known| known.name != *name) {
                resources.push(Resource::named(name));
            }
        }
        resources
            .retain(|resource| setting.lens.heeds(Rule::Resources) && !(setting.lens.roomy && resource.is_common()));
        let demand = kinds.iter().flat_map(|kind| resources.iter().map(|it| it.taken_by(&kind.shape))).collect();
        let mut last_on = vec![0; if residents.is_empty() { 0 } else { setting.nodes.all().len() }];
        let chain = |(index, pod): (u32, &Resident)| std::mem::replace(&mut last_on[pod.node as usize], index);
        let before = (1..).zip(&residents).map(chain).collect();
        let quota = if setting.lens.heeds(Rule::Quota) { quota::limits(&setting, &kinds) } else { Vec::new() };
        let rules = kinds.iter().map(|_| OnceCell::new()).collect();
        let tight = vec![OnceCell::new(); kinds.len()];
        Self { setting, kinds, residents, resources, quota, demand, rules, tight, last_on, before }
    }

    /// The kind must have a blueprint.
    pub fn rules(&self, kind: KindId) -> &Rules<'a> {
        self.rules[kind as usize].get_or_init(|| {
            let PodKind { blueprint, like, .. } = &self.kinds[kind as usize];
            let pod = blueprint.as_ref().expect("only kinds with a blueprint are placed");
            let standing = match like {
                Some(like) => self.rules(*like).standing.clone(),
                None => Rc::new(Standing::new(&self.setting, pod, false)),
            };
            Rules::new(&self.setting, &self.kinds, pod, standing)
        })
    }

    /// One amount for each of `resources`.
    pub fn demand(&self, kind: KindId) -> &[i64] {
        &self.demand[kind as usize * self.resources.len()..][..self.resources.len()]
    }

    /// The nodes open to this kind that may lack room for two more of the workload's pods, of whichever kinds.
    pub fn tight_nodes(&self, kind: KindId) -> &NodeSet {
        let kind = self.kinds[kind as usize].like.unwrap_or(kind);
        self.tight[kind as usize].get_or_init(|| {
            let (Setting { nodes, lens, .. }, open) = (&self.setting, &self.rules(kind).standing.open);
            let mut tight = nodes.none();
            for (index, resource) in self.resources.iter().enumerate() {
                let largest = self.demand.iter().skip(index).step_by(self.resources.len()).max().unwrap_or(&0);
                tight.union_with(&nodes.short_of(resource, largest.saturating_mul(2), lens.staying, open));
            }
            tight
        })
    }

    pub fn residents_on(&self, node: NodeId) -> impl Iterator<Item = KindId> {
        let index = |link: u32| link.checked_sub(1).map(|index| index as usize);
        let last = self.last_on.get(node as usize).copied().and_then(index);
        std::iter::successors(last, move |&at| index(self.before[at])).map(|at| self.residents[at].kind)
    }

    /// What a node has left of a resource when, of the workload's own pods, only residents of `staying` kinds remain.
    #[inline]
    pub fn free(&self, node: NodeId, resource: usize, staying: KindSet) -> i64 {
        let others = self.setting.lens.staying;
        let mut free = self.setting.nodes.free(node, &self.resources[resource], others);
        for kind in self.residents_on(node) {
            let booked = others.includes(self.kinds[kind as usize].shape.priority);
            free =
                free.saturating_add((i64::from(booked) - i64::from(staying.has(kind))) * self.demand(kind)[resource]);
        }
        free
    }

    /// The first resource that the node is too short of for a pod of this kind.
    pub fn shortage(&self, node: NodeId, kind: KindId, staying: KindSet) -> Option<usize> {
        let short = |&(resource, &need): &(usize, &i64)| need > 0 && self.free(node, resource, staying) < need;
        self.demand(kind).iter().enumerate().find(short).map(|(resource, _)| resource)
    }

    /// The nodes that could take a pod of this kind if the workload had no other, and why the rest could not.
    pub fn survey(&self, kind: KindId) -> (NodeSet, Vec<(Refusal, NodeSet)>) {
        let rules = self.rules(kind);
        let (mut takers, mut refusals) = (rules.standing.open.clone(), rules.standing.refusals.clone());
        if rules.standing.has_anchors() || !rules.companions.itself {
            let mut alone = takers.clone();
            rules.standing.keep_anchored(&mut takers);
            alone.difference_with(&takers);
            refusals.push((Refusal::NoCompanion, alone));
        }
        for (index, (resource, &need)) in
            self.resources.iter().zip(self.demand(kind)).enumerate().filter(|(_, it)| *it.1 > 0)
        {
            let mut short = self.setting.nodes.short_of(resource, need, self.setting.lens.staying, &takers);
            for pod in self.residents.iter().filter(|pod| self.free(pod.node, index, KindSet::default()) >= need) {
                if short.contains(pod.node as usize) {
                    short.remove(pod.node as usize);
                }
            }
            takers.difference_with(&short);
            refusals.push((Refusal::Lacks(resource.name.clone()), short));
        }
        refusals.retain(|(_, nodes)| !nodes.is_clear());
        (takers, refusals)
    }

    /// Every reason for which each node would refuse a first pod of this kind.
    pub fn obstacles(&self, kind: KindId) -> Vec<(Refusal, NodeSet)> {
        let Some(pod) = &self.kinds[kind as usize].blueprint else { return Vec::new() };
        let rules = self.rules(kind);
        let mut obstacles = Standing::new(&self.setting, pod, true).refusals;
        let mut add = |why: Refusal, refuses: &dyn Fn(NodeId) -> bool| {
            let refusing = ids(self.setting.nodes.all()).filter(|&node| refuses(node));
            obstacles.push((why, refusing.map(|node| node as usize).collect()));
        };
        if rules.standing.has_anchors() || !rules.companions.itself {
            add(Refusal::NoCompanion, &|node| {
                !rules.standing.affinity.iter().all(|anchors| anchors.nodes.contains(node as usize))
            });
        }
        for (index, (resource, &need)) in self.resources.iter().zip(self.demand(kind)).enumerate() {
            add(Refusal::Lacks(resource.name.clone()), &|node| {
                need > 0 && self.free(node, index, KindSet::default()) < need
            });
        }
        for (spread, counted) in rules.spreads() {
            add(Refusal::Skewed(spread.topology.key.clone()), &|node| !spread.admits_first(node, counted.itself));
        }
        obstacles
    }

    /// Whether one pod of this kind would fit somewhere if the workload had no other.
    pub fn fits_alone(&self, kind: KindId) -> bool {
        let rules = self.rules(kind);
        let mut open = Cow::Borrowed(&rules.standing.open);
        if !rules.standing.affinity.is_empty() && (rules.standing.has_anchors() || !rules.companions.itself) {
            rules.standing.keep_anchored(open.to_mut());
        }
        let spread_admits = |node| rules.spreads().all(|(spread, counted)| spread.admits_first(node, counted.itself));
        ids(&open).any(|node| self.shortage(node, kind, KindSet::default()).is_none() && spread_admits(node))
    }
}

pub type Amounts = SmallVec<[i64; 4]>;
