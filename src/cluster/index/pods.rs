//! The pods, grouped by namespace, owner and shape. An event costs the same in any size of cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use super::label_index::GroupId;

use super::group::{Group, Member, NO_NODE, Place};
use super::label_index::{COMMON_FROM, LabelIndex};
use super::nodes::Nodes;
use super::pod_name::PodNames;
use super::table::tally;
use super::topology::{NodeId, NodeSet};
use crate::cluster::fields::labels::{Fingerprint, hash_of_pair};
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::{Labels, Owner, Pod, PodShape, PodState, PodTerm, Selector, Text, WorkloadId, WorkloadKind};

impl Place {
    fn in_groups(self, groups: &Slab<Group>) -> (&Group, &Member) {
        let group = &groups[self.group as usize];
        (group, &group.members[self.position as usize])
    }
}

/// Enough of a group to skip it in a scan.
struct Summary {
    labels: Fingerprint,
    sways: bool,
    is_bare: bool,
    group: GroupId,
}

#[derive(Default)]
struct NamespacePods {
    by_name: HashTable<Place>,
    summaries: Vec<Summary>,
    /// The groups with anti-affinity that names no namespace, each with what its terms all require of a pod.
    repellers: BTreeMap<GroupId, Fingerprint>,
    /// By [`WorkloadId::key`].
    by_workload: HashMap<u64, SmallVec<[GroupId; 4]>>,
}

#[derive(Default)]
pub struct Pods {
    count: usize,
    names: PodNames,
    groups: Slab<Group>,
    /// Each group with half of its hash, so that growing the table visits none.
    by_identity: HashTable<(u32, GroupId)>,
    by_namespace: HashMap<Text, NamespacePods>,
    by_label: LabelIndex,
    by_host_port: HashMap<u16, HashSet<GroupId>>,
    /// Groups with anti-affinity that names namespaces, and so may reach any pod.
    far_repellers: HashMap<GroupId, Fingerprint>,
    /// Likewise for the terms that sway scores.
    far_swayers: HashSet<GroupId>,
    groups_by_priority: BTreeMap<i32, u32>,
    /// How many pods of each group have no node.
    unbound: BTreeMap<GroupId, u32>,
    of_jobs: BTreeSet<GroupId>,
    /// Those that came with the name of a scheduler that packs nodes.
    packed: HashSet<GroupId>,
    /// By node, with the terminating pods. Those with claims come first.
    by_node: Vec<Vec<Place>>,
    hasher: RandomState,
}

impl Pods {
    pub fn count(&self) -> usize {
        self.count
    }

    /// In one namespace, or in all.
    pub fn group_count(&self, namespace: Option<&str>) -> usize {
        namespace.map_or(self.groups.len(), |name| self.summaries(name).len())
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().map(|(_, group)| group)
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups[id as usize]
    }

    pub fn at(&self, place: Place) -> (&Group, &Member) {
        place.in_groups(&self.groups)
    }

    pub fn name_of(&self, group: &Group, member: &Member) -> Text {
        self.names.whole(member.name, &group.owner.name)
    }

    /// Those of a group's pods that are chosen.
    pub fn names_in<'a>(&'a self, group: &'a Group, is_chosen: fn(&Member) -> bool) -> impl Iterator<Item = Text> {
        group.members.iter().filter(move |member| is_chosen(member)).map(move |member| self.name_of(group, member))
    }

    /// A pod's place in a random order, which the order in which the pods came does not change.
    pub fn lot_of(&self, group: &Group, member: &Member, seed: u64) -> u64 {
        let parts = self.names.parts(&member.name, &group.owner.name);
        parts.iter().fold(seed, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed))
    }

    /// The record that would put this pod back.
    pub fn record_of(&self, nodes: &Nodes, group: &Group, member: &Member) -> Pod {
        Pod {
            node: member.node().map(|node| nodes.name(node).clone()).unwrap_or_default(),
            state: member.state,
            has_started: member.has_started(),
            start_time: member.start_time(),
            since: member.since,
            deletion_cost: member.deletion_cost(),
            ..Pod::unbound(PodShape::clone(&group.shape), group.made_from.clone(), group.owner.clone())
        }
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<(&Group, &Member)> {
        Some(self.place_of(namespace, name)?.in_groups(&self.groups))
    }

    fn place_of(&self, namespace: &str, name: &str) -> Option<Place> {
        let is_it = |place: &Place| {
            let (group, member) = place.in_groups(&self.groups);
            self.names.is(member.name, &group.owner.name, name)
        };
        self.by_namespace.get(namespace)?.by_name.find(self.hasher.hash_one(name), is_it).copied()
    }

    /// The groups that have pods without a node, each with how many.
    pub fn waiting(&self) -> impl Iterator<Item = (&Group, u32)> {
        self.unbound.iter().map(|(&group, &count)| (self.group(group), count))
    }

    /// With the terminating ones.
    pub fn on(&self, node: NodeId) -> impl Iterator<Item = Place> {
        self.by_node.get(node as usize).into_iter().flatten().copied()
    }

    pub fn claim_users_on(&self, node: NodeId) -> impl Iterator<Item = Place> {
        self.on(node).take_while(|place| !self.group(place.group).shape.claims.is_empty())
    }

    pub fn of_jobs(&self) -> impl Iterator<Item = &Group> {
        self.of_jobs.iter().map(|&group| self.group(group))
    }

    pub fn packed(&self) -> impl Iterator<Item = &Group> {
        self.packed.iter().map(|&group| self.group(group))
    }

    pub fn made_from_mut(&mut self, id: GroupId) -> &mut MadeFrom {
        &mut self.groups[id as usize].made_from
    }

    /// Those that pods have, lowest first.
    pub fn priorities(&self) -> impl Iterator<Item = i32> {
        self.groups_by_priority.keys().copied()
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities().next()
    }

    fn summaries(&self, namespace: &str) -> &[Summary] {
        self.by_namespace.get(namespace).map_or(&[], |pods| &pods.summaries)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Group> {
        self.summaries(namespace).iter().map(|summary| &self.groups[summary.group as usize])
    }

    pub fn matching<'a>(&'a self, namespace: &str, selector: &Selector) -> impl Iterator<Item = &'a Group> {
        self.matching_among(self.summaries(namespace).iter(), selector)
    }

    /// Those of them that have no controller.
    pub fn bare_matching<'a>(&'a self, namespace: &str, selector: &Selector) -> impl Iterator<Item = &'a Group> {
        self.matching_among(self.summaries(namespace).iter().filter(|summary| summary.is_bare), selector)
    }

    fn matching_among<'a>(
        &'a self,
        summaries: impl Iterator<Item = &'a Summary>,
        selector: &Selector,
    ) -> impl Iterator<Item = &'a Group> {
        let required = selector.fingerprint();
        let likely = summaries.filter(move |summary| summary.labels.covers(required));
        likely.map(|summary| self.group(summary.group)).filter(|group| selector.matches(&group.shape.labels))
    }

    /// In every namespace.
    pub fn matching_anywhere<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = &'a Group> {
        let is_the_pair = selector.sole_pair().is_some();
        self.possibly_matching(selector).filter(move |group| is_the_pair || selector.matches(&group.shape.labels))
    }

    /// A superset of those, from the index of labels where it helps.
    pub fn possibly_matching<'a>(&'a self, selector: &'a Selector) -> impl Iterator<Item = &'a Group> {
        let carriers = |(key, value): (&Text, &Text)| self.by_label.carriers(hash_of_pair(key, value));
        // Counting is cut short, since it only has to tell a rare label from a common one.
        let rarest = selector.required_pairs().map(carriers).min_by_key(|pods| pods.clone().take(COMMON_FROM).count());
        let unindexed = rarest.is_none().then(|| self.groups());
        let indexed = rarest.into_iter().flatten().map(|group| &self.groups[group as usize]);
        indexed.chain(unindexed.into_iter().flatten())
    }

    /// The nodes with a matching pod of any namespace, if they are known without visiting the pods.
    pub fn hosts_of(&self, selector: &Selector) -> Option<&NodeSet> {
        selector.sole_pair().and_then(|(key, value)| self.by_label.hosts(hash_of_pair(key, value)))
    }

    /// A superset of the groups on nodes whose anti-affinity matches a pod with these labels.
    pub fn possible_repellers(&self, namespace: &str, labels: &Labels) -> impl Iterator<Item = &Group> {
        let near = self.by_namespace.get(namespace).into_iter().flat_map(|pods| &pods.repellers);
        let carried = labels.fingerprint();
        let likely = near.chain(&self.far_repellers).filter(move |(_, repels)| carried.covers(**repels));
        likely.map(|(&group, _)| self.group(group)).filter(|group| group.members.iter().any(|pod| pod.node().is_some()))
    }

    /// A superset of the groups whose terms sway the scores of a pod in this namespace.
    pub fn possible_swayers<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Group> {
        let far =
            self.far_swayers.iter().map(|&group| self.group(group)).filter(move |group| group.namespace != namespace);
        self.summaries(namespace)
            .iter()
            .filter(|summary| summary.sways)
            .map(|summary| self.group(summary.group))
            .chain(far)
    }

    pub fn on_host_port(&self, port: u16) -> impl Iterator<Item = &Group> {
        self.by_host_port.get(&port).into_iter().flatten().map(|&group| &self.groups[group as usize])
    }

    pub fn of_workload<'a>(&'a self, namespace: &str, id: &WorkloadId) -> impl Iterator<Item = &'a Group> + use<'a> {
        let groups = self.by_namespace.get(namespace).and_then(|pods| pods.by_workload.get(&id.key()));
        groups.into_iter().flatten().map(|&group| &self.groups[group as usize])
    }

    pub fn keys(&self) -> impl Iterator<Item = (&Text, Text)> {
        self.groups()
            .flat_map(|group| group.members.iter().map(|member| (&group.namespace, self.name_of(group, member))))
    }

    pub fn put(&mut self, nodes: &mut Nodes, namespace: &Text, name: &Text, pod: Pod) -> GroupId {
        self.remove(nodes, namespace, name);
        let node = if pod.node.is_empty() { NO_NODE } else { nodes.hold(&pod.node) };
        let member = Member::new(self.names.add(name, &pod.owner.name), node, &pod);
        let group_id = self.group_for(namespace, pod.owner, pod.shape, pod.made_from);
        let group = &mut self.groups[group_id as usize];
        let place = Place { group: group_id, position: group.members.len() as u32 };
        if let Some(node) = member.active_node() {
            nodes.charge(node, &group.shape, 1);
            self.by_label.add_pod(&group.shape.labels, node);
        }
        if member.state == PodState::Unbound {
            *self.unbound.entry(group_id).or_default() += 1;
        }
        if node != NO_NODE {
            self.by_node.resize_with(self.by_node.len().max(node as usize + 1), Vec::new);
            let places = &mut self.by_node[node as usize];
            if places.len() == places.capacity() {
                places.reserve_exact(2 + places.len() / 8);
            }
            places.insert(if group.shape.claims.is_empty() { places.len() } else { 0 }, place);
        }
        // Doubling would leave most of a small group's list empty.
        if group.members.len() == group.members.capacity() {
            group.members.reserve_exact(1 + group.members.len() / 3);
        }
        group.members.push(member);
        self.count += 1;
        let hash_of = |place: &Place| {
            let (group, member) = place.in_groups(&self.groups);
            self.hasher.hash_one(self.names.whole(member.name, &group.owner.name).as_str())
        };
        let by_name = &mut self.by_namespace.entry(namespace.clone()).or_default().by_name;
        by_name.insert_unique(self.hasher.hash_one(name.as_str()), place, hash_of);
        group_id
    }

    pub fn remove(&mut self, nodes: &mut Nodes, namespace: &str, name: &str) {
        let Some(place) = self.place_of(namespace, name) else { return };
        let Some(pods) = self.by_namespace.get_mut(namespace) else { return };
        if let Ok(found) = pods.by_name.find_entry(self.hasher.hash_one(name), |held| *held == place) {
            found.remove();
        }
        let group = &mut self.groups[place.group as usize];
        let member = group.members.swap_remove(place.position as usize);
        self.names.remove(member.name);
        self.count -= 1;
        if let Some(places) = self.by_node.get_mut(member.node as usize) {
            places.retain(|held| *held != place);
        }
        if let Some(moved) = group.members.get(place.position as usize) {
            let hash = self.hasher.hash_one(self.names.whole(moved.name, &group.owner.name).as_str());
            let last = Place { position: group.members.len() as u32, ..place };
            if let Some(held) = pods.by_name.find_mut(hash, |held| *held == last) {
                *held = place;
            }
            let mut neighbours = self.by_node.get_mut(moved.node as usize).into_iter().flatten();
            if let Some(held) = neighbours.find(|held| **held == last) {
                *held = place;
            }
        }
        if let Some(node) = member.active_node() {
            nodes.charge(node, &group.shape, -1);
            self.by_label.remove_pod(&group.shape.labels, node);
        }
        if member.state == PodState::Unbound {
            tally(&mut self.unbound, place.group, -1);
        }
        if let Some(node) = member.node() {
            nodes.release(node);
        }
        if group.members.is_empty() {
            self.drop_group(place.group);
        }
    }

    fn group_for(&mut self, namespace: &Text, owner: Owner, shape: PodShape, made_from: MadeFrom) -> GroupId {
        let hash = self.hasher.hash_one((namespace, &owner, &shape, made_from.fingerprint)) as u32;
        let same = |group: &Group| {
            (&group.namespace, &group.owner, &*group.shape, group.made_from.fingerprint)
                == (namespace, &owner, &shape, made_from.fingerprint)
        };
        if let Some(&(_, id)) =
            self.by_identity.find(widened(hash), |&(held, id)| held == hash && same(&self.groups[id as usize]))
        {
            return id;
        }
        let pods = self.by_namespace.entry(namespace.clone()).or_default();
        let shape = Arc::new(shape);
        let position = pods.summaries.len() as u32;
        let group =
            Group { id: 0, namespace: namespace.clone(), owner, shape, made_from, members: SmallVec::new(), position };
        let id = self.groups.insert(group) as GroupId;
        self.groups[id as usize].id = id;
        let Group { shape, owner, made_from, .. } = &self.groups[id as usize];
        self.packed.extend(made_from.spec().is_packed().then_some(id));

        let selectors = shape.repels.iter().filter_map(|term| term.label_selector.as_ref());
        let repels = selectors.map(Selector::fingerprint).fold(Fingerprint::UNMATCHABLE, Fingerprint::common);
        if shape.repels.iter().any(PodTerm::names_namespaces) {
            self.far_repellers.insert(id, repels);
        } else if !shape.repels.is_empty() {
            pods.repellers.insert(id, repels);
        }
        if shape.sways.iter().any(|(_, term)| term.names_namespaces()) {
            self.far_swayers.insert(id);
        }
        if pods.summaries.len() == pods.summaries.capacity() {
            pods.summaries.reserve_exact(1 + pods.summaries.len() / 4);
        }
        pods.summaries.push(Summary {
            labels: shape.labels.fingerprint(),
            sways: !shape.sways.is_empty(),
            is_bare: owner.name.is_empty(),
            group: id,
        });
        if let Some(workload) = &owner.workload {
            pods.by_workload.entry(workload.key()).or_default().push(id);
        }
        self.of_jobs.extend(owner.is_a(WorkloadKind::Job).then_some(id));
        self.by_label.add_group(id, &shape.labels, |group| self.groups[group as usize].active_nodes());
        for port in &shape.ports {
            self.by_host_port.entry(port.port).or_default().insert(id);
        }
        *self.groups_by_priority.entry(shape.priority).or_default() += 1;
        self.by_identity.insert_unique(widened(hash), (hash, id), |&(held, _)| widened(held));
        id
    }

    fn drop_group(&mut self, id: GroupId) {
        let Group { namespace, owner, shape, made_from, position, .. } = self.groups.remove(id as usize);
        let hash = self.hasher.hash_one((&namespace, &owner, &*shape, made_from.fingerprint)) as u32;
        if let Ok(found) = self.by_identity.find_entry(widened(hash), |&(_, held)| held == id) {
            found.remove();
        }
        self.far_repellers.remove(&id);
        self.far_swayers.remove(&id);
        self.of_jobs.remove(&id);
        self.packed.remove(&id);
        self.by_label.remove_group(id, &shape.labels);
        for port in &shape.ports {
            if self.by_host_port.get_mut(&port.port).is_some_and(|users| users.remove(&id) && users.is_empty()) {
                self.by_host_port.remove(&port.port);
            }
        }
        tally(&mut self.groups_by_priority, shape.priority, -1);
        let Some(pods) = self.by_namespace.get_mut(&namespace) else { return };
        pods.repellers.remove(&id);
        pods.summaries.swap_remove(position as usize);
        if let Some(moved) = pods.summaries.get(position as usize) {
            self.groups[moved.group as usize].position = position;
        }
        if let Some(workload) = &owner.workload
            && let Some(groups) = pods.by_workload.get_mut(&workload.key())
        {
            groups.retain(|held| *held != id);
            if groups.is_empty() {
                pods.by_workload.remove(&workload.key());
            }
        }
        if pods.summaries.is_empty() {
            self.by_namespace.remove(&namespace);
        }
    }
}

/// A table reads both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Four pods have one owner, every fifth a long name, and all of one owner's the same `tier`.
    fn pod(index: usize) -> (Text, Pod) {
        let owner = format!("web-{}", index / 4);
        let name = format!("{owner}-{index}{}", if index.is_multiple_of(5) { "-and-more" } else { "" });
        let metadata = json!({"labels": {"tier": (index / 4 % 2).to_string()},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "controller": true}]});
        let pod = json!({"metadata": metadata, "spec": {"nodeName": "node-0"}});
        (name.into(), Pod::decode(&pod.to_string()).unwrap().unwrap())
    }

    #[test]
    fn pods_are_found_by_name_node_and_label_as_a_label_turns_common_and_rare_again() {
        let (mut pods, mut nodes, mut held) = (Pods::default(), Nodes::default(), BTreeMap::new());
        let selector = Selector::of_pairs(&pod(0).1.shape.labels);
        let (mut rng, mut was_common) = (fastrand::Rng::with_seed(1), Vec::new());
        for share_to_add in [0.9, 0.02, 0.9] {
            for _ in 0..4000 {
                let (name, pod) = pod(rng.usize(..16 * COMMON_FROM));
                if rng.f64() < share_to_add {
                    held.insert(name.clone(), selector.matches(&pod.shape.labels));
                    pods.put(&mut nodes, &"shop".into(), &name, pod);
                } else {
                    held.remove(&name);
                    pods.remove(&mut nodes, "shop", &name);
                }
            }
            assert_eq!(pods.count(), held.len());
            for name in held.keys() {
                let (group, member) = pods.named("shop", name).unwrap();
                assert_eq!(pods.name_of(group, member), *name);
            }
            let mut on_the_node: Vec<_> = pods.on(0).map(|it| pods.at(it)).map(|it| pods.name_of(it.0, it.1)).collect();
            on_the_node.sort();
            assert!(on_the_node.iter().eq(held.keys()));
            let groups = pods.matching_anywhere(&selector);
            let mut found: Vec<_> = groups.flat_map(|group| pods.names_in(group, |_| true)).collect();
            found.sort();
            assert!(found.iter().eq(held.iter().filter(|(_, matches)| **matches).map(|(name, _)| name)));
            was_common.push(pods.hosts_of(&selector).is_some());
        }
        assert_eq!(was_common, [true, false, true]);
    }
}
