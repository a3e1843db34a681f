//! What every filter is compiled against.

use std::borrow::Cow;
use std::cell::Cell;

use super::assumptions::Assumptions;
use crate::cluster::records::claim::ClaimTemplate;
use crate::cluster::{Cluster, Group, GroupId, Labels, NodeId, Nodes, PodShape, PodTerm, Selector, Staying};
use crate::scheduler::WorkLimit;
use crate::scheduler::work::cost;

#[derive(Clone)]
pub struct FilterContext<'a> {
    pub cluster: &'a Cluster,
    /// The cluster's own, or a copy with other nodes, or on which pods have moved.
    pub nodes: &'a Nodes,
    pub namespace: &'a str,
    pub namespace_labels: Cow<'a, Labels>,
    pub assumptions: Assumptions,
    pub work: &'a WorkLimit,
    /// Each of the workload's pods gets a claim from each.
    pub claim_templates: &'a [ClaimTemplate],
    /// Sorted.
    own_groups: Vec<GroupId>,
    preemption_reaches_far: Cell<bool>,
    incomplete: Cell<bool>,
}

impl<'a> FilterContext<'a> {
    pub fn new(
        cluster: &'a Cluster,
        nodes: &'a Nodes,
        namespace: &'a str,
        mut own_groups: Vec<GroupId>,
        assumptions: Assumptions,
        work: &'a WorkLimit,
    ) -> Self {
        own_groups.sort_unstable();
        Self {
            cluster,
            nodes,
            namespace,
            namespace_labels: cluster.namespace_labels(namespace),
            assumptions,
            work,
            claim_templates: &[],
            own_groups,
            preemption_reaches_far: false.into(),
            incomplete: false.into(),
        }
    }

    pub fn owns(&self, group: &Group) -> bool {
        self.own_groups.binary_search(&group.id).is_ok()
    }

    pub fn own_groups(&self) -> impl Iterator<Item = &Group> {
        self.charged(self.own_groups.iter().map(|&id| self.nodes.moved().current(self.cluster.pods.group(id))))
    }

    /// Compiling stops early at the work limit, and the model is then of no use.
    pub fn can_afford(&self, steps: usize) -> bool {
        self.incomplete.set(self.incomplete.get() || self.work.spend(steps).is_err());
        !self.incomplete.get()
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete.get()
    }

    /// These groups, as far as the work limit allows.
    pub fn charged<'g>(&self, groups: impl Iterator<Item = &'g Group>) -> impl Iterator<Item = &'g Group> {
        groups.take_while(|group| self.can_afford(cost::POD_GROUP + group.members.len()))
    }

    /// These rules of a pod's, as far as the work limit allows.
    pub fn affordable<T>(&self, rules: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        rules.into_iter().take_while(|_| self.can_afford(cost::rule(self.nodes.all().len())))
    }

    /// Looking for a term's matches takes steps even where there are none.
    pub fn can_afford_a_scan(&self, term: &PodTerm) -> bool {
        let is_indexed = term.label_selector.as_ref().is_none_or(|selector| selector.required_pairs().next().is_some());
        let groups = || self.cluster.pods.group_count((!term.names_namespaces()).then_some(self.namespace));
        is_indexed || self.can_afford(cost::GROUP_SCANNED * groups())
    }

    /// The groups that an index of the cluster has found, with their pods where they are on these nodes. `would_find`
    /// stands in for the index on the pods that the cluster lacks.
    pub fn as_moved<'g>(
        &'g self,
        found: impl Iterator<Item = &'g Group>,
        would_find: impl Fn(&Group) -> bool,
    ) -> impl Iterator<Item = &'g Group> {
        let moved = self.nodes.moved();
        self.charged(
            found.map(|group| moved.current(group)).chain(moved.added().filter(move |group| would_find(group))),
        )
    }

    /// Of the same groups, other workloads' that stay.
    pub fn others<'g>(
        &'g self,
        found: impl Iterator<Item = &'g Group>,
        would_find: impl Fn(&Group) -> bool,
    ) -> impl Iterator<Item = &'g Group> {
        let staying = self.assumptions.staying;
        let groups = self.as_moved(found, would_find).take(if staying == Staying::None { 0 } else { usize::MAX });
        // The first test spares reading each group's shape from memory.
        let stays = move |group: &Group| staying == Staying::All || staying.includes(group.shape.priority);
        groups.filter(move |group| !self.owns(group) && stays(group))
    }

    /// Those of them in the workload's namespace that a selector matches.
    pub fn others_matching<'g>(&'g self, selector: &'g Selector) -> impl Iterator<Item = &'g Group> {
        let matches = |group: &Group| group.namespace == self.namespace && selector.matches(&group.shape.labels);
        self.others(self.cluster.pods.matching(self.namespace, selector), matches)
    }

    /// The nodes on which a group's pods keep others away. A terminating pod does so for ever on a dead node.
    pub fn nodes_held_by<'g>(&'g self, group: &'g Group) -> impl Iterator<Item = NodeId> {
        let never_lets_go = |&node: &NodeId| !self.assumptions.restored && self.nodes.is_dead(node);
        group.members.iter().filter_map(move |pod| pod.active_node().or_else(|| pod.node().filter(never_lets_go)))
    }

    /// Whether a term of one of the workload's pods matches another of them.
    pub fn matches_own(&self, term: &PodTerm, labels: &Labels) -> bool {
        term.selects(labels) && term.reaches(self.namespace, self.namespace, &self.namespace_labels)
    }

    /// Records that `group` decides where the pod may go on more nodes than its own.
    pub fn note_reach(&self, pod: &PodShape, group: &Group) {
        if group.shape.priority < pod.priority {
            self.preemption_reaches_far.set(true);
        }
    }

    /// Whether preempting a pod could change what other nodes say. Leaving it out is then only an approximation.
    pub fn preemption_reaches_far(&self) -> bool {
        self.preemption_reaches_far.get()
    }
}
