//! The pods of no workload that is judged: an operator's, a static one, or one without a controller.

use std::collections::{BTreeMap, BTreeSet};

use super::ailing::Ailing;
use super::waiting::Wait;
use crate::assessment::context::Context;
use crate::assessment::evidence::Evidence;
use crate::cluster::{Cluster, Owner, PodState, StandsFor, Template, Text, Workload};
use crate::scheduler::WorkLimit;

/// An owner, with its pods.
pub struct Stray {
    pub namespace: Text,
    pub kind: Text,
    pub name: Text,
    pub pods: BTreeSet<Text>,
}

impl Stray {
    /// Those with a pod that does not serve, each with only such pods. They are sorted.
    pub fn all(cluster: &Cluster, namespace: Option<&str>) -> Vec<Self> {
        let mut by_owner = BTreeMap::<_, BTreeSet<Text>>::new();
        let mut add = |within: &Text, owner: &Owner, pod: Text| {
            if namespace.is_none_or(|name| within == name) && cluster.owning_workload(within, owner).is_none() {
                by_owner.entry((within.clone(), owner.known_as(&pod))).or_default().insert(pod);
            }
        };
        for (group, _) in cluster.pods.waiting() {
            let names = cluster.pods.names_in(group, |pod| pod.state == PodState::Unbound);
            names.for_each(|name| add(&group.namespace, &group.owner, name));
        }
        let on_dead_nodes = cluster.nodes.dead().ones().flat_map(|node| cluster.pods.on(node as _));
        let unready = cluster.unready.entries().filter_map(|(within, name, _)| cluster.pods.named(within, name));
        for (group, pod) in on_dead_nodes.map(|place| cluster.pods.at(place)).chain(unready) {
            add(&group.namespace, &group.owner, cluster.pods.name_of(group, pod));
        }
        for (within, name, pod) in cluster.lingering.entries().filter(|(.., pod)| pod.deadline.is_some()) {
            add(within, &pod.owner, name.clone());
        }
        by_owner.into_iter().map(|((namespace, (kind, name)), pods)| Self { namespace, kind, name, pods }).collect()
    }

    /// `None` if no pod has such an owner.
    pub fn named(cluster: &Cluster, namespace: &Text, kind: &Text, name: &Text) -> Option<Self> {
        let is_its = |owner: &Owner, pod: &Text| {
            owner.known_as(pod) == (kind.clone(), name.clone()) && cluster.owning_workload(namespace, owner).is_none()
        };
        let mut candidates = Vec::new();
        if kind == "Pod" {
            let owner = cluster.pods.named(namespace, name).map(|(group, _)| &group.owner);
            candidates
                .extend(owner.or(cluster.lingering.get(namespace, name).map(|it| &it.owner)).zip(Some(name.clone())));
        } else {
            for group in cluster.pods.in_namespace(namespace).filter(|group| group.owner.name == *name) {
                candidates.extend(cluster.pods.names_in(group, |_| true).map(|pod| (&group.owner, pod)));
            }
            let lingering = cluster.lingering.within(namespace).filter(|(_, it)| it.owner.name == *name);
            candidates.extend(lingering.map(|(pod, it)| (&it.owner, pod.clone())));
        }
        let pods: BTreeSet<_> =
            candidates.into_iter().filter(|(owner, pod)| is_its(owner, pod)).map(|(_, pod)| pod).collect();
        (!pods.is_empty()).then(|| Self { namespace: namespace.clone(), kind: kind.clone(), name: name.clone(), pods })
    }

    /// It has no template, and serves to name the owner wherever a workload is named.
    pub fn as_a_workload(&self) -> Workload {
        let what = StandsFor { kind: self.kind.clone(), name: self.name.clone(), part: None };
        Workload::standing_for(what, &self.namespace, Template::default())
    }

    pub fn ailing<'c>(&self, cluster: &'c Cluster) -> Vec<Ailing<'c>> {
        self.pods.iter().filter_map(|pod| Ailing::named(cluster, &self.namespace, pod)).collect()
    }

    pub fn evidence<'c>(&self, context: Context<'c>) -> Option<Evidence<'c>> {
        let cluster = context.cluster;
        let unschedulable = || {
            let mut asked = BTreeSet::new();
            self.pods.iter().find_map(|pod| {
                let why = cluster.unschedulable.get(&self.namespace, pod)?;
                // The pods of a group fare alike.
                let (group, member) = cluster.pods.named(&self.namespace, pod)?;
                if !asked.insert(group.id) {
                    return None;
                }
                let context = Context { work: &WorkLimit::new(WorkLimit::FULL), ..context };
                Wait::of(context, group, member).is_none().then(|| Evidence::Unschedulable { pod: pod.clone(), why })
            })
        };
        Evidence::among(self.ailing(cluster), |pod| pod.holds_up_its_owner).or_else(unschedulable)
    }
}
