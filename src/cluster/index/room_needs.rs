//! The workloads whose rollouts need more than the room that their own old pods free. They are sorted into a few
//! classes, so that a request need not look at each to know that it leaves them all enough.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::group::Group;
use super::pods::Pods;
use crate::cluster::fields::labels::hash_of_pair;
use crate::cluster::fields::resources::Resources;
use crate::cluster::{HOST_KEY, PodTerm, Text, Workload, WorkloadId, WorkloadKind};

/// What is enough for every workload of a class. The amounts are rounded up.
#[derive(Hash)]
pub struct RoomNeed {
    pub requests: Resources,
    /// Room for so many more pods, in each domain of each of the keys.
    pub pods: u64,
    pub keys: BTreeSet<Text>,
    /// Each needs a node without another.
    pub are_apart: bool,
}

pub struct RoomClass {
    /// `None` for the workloads that depend on more than their node selectors, tolerations and room.
    pub need: Option<RoomNeed>,
    /// By namespace and id. Their pods select and tolerate the same nodes.
    pub workloads: BTreeSet<(Text, WorkloadId)>,
}

impl RoomClass {
    pub fn within(&self, namespace: &Text) -> impl Iterator<Item = &WorkloadId> {
        let first = WorkloadId { kind: WorkloadKind::ALL[0], name: Text::default() };
        let from_first = self.workloads.range((namespace.clone(), first)..);
        from_first.take_while(move |(held_in, _)| held_in == namespace).map(|(_, id)| id)
    }
}

#[derive(Default)]
pub struct RoomNeeds {
    classes: BTreeMap<u64, RoomClass>,
    class_of: HashMap<u64, u64>,
}

fn key(namespace: &str, id: &WorkloadId) -> u64 {
    hash_of_pair(namespace, &id.name) ^ id.kind as u64
}

/// Otherwise each new pod can have the place of an old one.
fn needs_spare_room(workload: &Workload) -> bool {
    let (spec, strategy) = (&workload.template.spec, workload.strategy);
    match workload.api() {
        api if api.runs_once || workload.replicas == 0 => false,
        api if !api.has_replicas => strategy.is_rolling() && !strategy.max_surge.is_zero(),
        api if api.has_ordinals || !strategy.is_rolling() => false,
        _ if workload.argo.is_some() || strategy.unavailable(workload.replicas) == 0 => true,
        _ => spec.hard_spread().next().is_some() || !spec.required_affinity().is_empty(),
    }
}

/// Whether another workload's anti-affinity may close nodes to it.
fn is_repelled(workload: &Workload, pods: &Pods) -> bool {
    let labels = &workload.template.labels;
    let mut others = pods.possible_repellers(&workload.namespace, labels);
    others.any(|group| {
        group.owner.workload.as_ref() != Some(&workload.id)
            && group.shape.repels.iter().any(|term| term.selects(labels))
    })
}

impl RoomNeed {
    fn of(workload: &Workload, groups: &[&Group]) -> Option<Self> {
        let (shape, spec) = (&groups.first()?.shape, groups.first()?.made_from.spec());
        let is_about_itself =
            |term: &PodTerm| !term.names_namespaces() && term.label_selector.as_ref() == Some(&workload.selector);
        let is_plain = workload.api().has_replicas
            && shape.ports.is_empty()
            && shape.claims.is_empty()
            && spec.required_affinity().is_empty()
            && workload.template.spec.required_anti_affinity().iter().all(is_about_itself)
            && spec.hard_spread().all(|spread| spread.topology_key != HOST_KEY);
        let round_up = |amount: u64| amount.checked_next_power_of_two().unwrap_or(amount);
        let largest = groups.iter().fold(Resources::default(), |most, group| most.max(&group.shape.requests));
        let rounded = largest.entries().map(|(name, it)| (name, round_up(it as u64).try_into().unwrap_or(it)));
        let keys =
            shape.repels.iter().map(|term| &term.topology_key).chain(spec.hard_spread().map(|it| &it.topology_key));
        is_plain.then(|| Self {
            requests: rounded.collect(),
            pods: round_up(u64::from(workload.replicas) + 1),
            keys: keys.filter(|key| *key != HOST_KEY).cloned().collect(),
            are_apart: !shape.repels.is_empty(),
        })
    }
}

impl RoomNeeds {
    pub fn classes(&self) -> impl Iterator<Item = &RoomClass> {
        self.classes.values()
    }

    /// It goes by the workload's pods, which show what admission adds to the template.
    pub fn put(&mut self, workload: &Workload, pods: &Pods) {
        self.remove(&workload.namespace, &workload.id);
        if !needs_spare_room(workload) {
            return;
        }
        let groups: Vec<_> = pods.of_workload(&workload.namespace, &workload.id).collect();
        let Some(spec) = groups.first().map(|group| group.made_from.spec()) else { return };
        let need = if is_repelled(workload, pods) { None } else { RoomNeed::of(workload, &groups) };
        let mut hasher = Xxh3Default::new();
        need.as_ref()
            .map(|need| (need, &spec.node_selector, spec.required_nodes(), &spec.tolerations))
            .hash(&mut hasher);
        self.class_of.insert(key(&workload.namespace, &workload.id), hasher.finish());
        let class = self.classes.entry(hasher.finish()).or_insert(RoomClass { need, workloads: BTreeSet::new() });
        class.workloads.insert((workload.namespace.clone(), workload.id.clone()));
    }

    pub fn remove(&mut self, namespace: &str, id: &WorkloadId) {
        if let Some(hash) = self.class_of.remove(&key(namespace, id))
            && let Some(class) = self.classes.get_mut(&hash)
        {
            class.workloads.remove(&(namespace.into(), id.clone()));
            if class.workloads.is_empty() {
                self.classes.remove(&hash);
            }
        }
    }
}
