//! Pods that stand otherwise on a copy of the nodes than in the cluster. The server's cluster is shared and only read, so
//! what a rollout does to other pods is laid over it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::group::{Group, Member, Place};
use super::label_index::GroupId;
use super::topology::NodeId;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::{Owner, PodShape, PodState, Text};

#[derive(Clone, Default)]
pub struct Moved {
    /// Copies of the cluster's groups. Each member keeps its position.
    changed: HashMap<GroupId, Arc<Group>>,
    /// The members of those that have been given a node.
    arrivals: BTreeSet<(NodeId, Place)>,
    added: Vec<Arc<Group>>,
}

/// New pods of one shape, each with its node if it has one.
pub struct Newcomers {
    pub namespace: Text,
    pub owner: Owner,
    pub shape: Arc<PodShape>,
    pub made_from: MadeFrom,
    pub nodes: Vec<Option<NodeId>>,
}

impl Moved {
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.added.is_empty()
    }

    /// One of the cluster's groups, with its pods where they are now.
    #[inline]
    pub fn current<'a>(&'a self, group: &'a Group) -> &'a Group {
        if self.changed.is_empty() { group } else { self.changed.get(&group.id).map_or(group, Arc::as_ref) }
    }

    /// The groups that the cluster lacks.
    pub fn added(&self) -> impl Iterator<Item = &Group> {
        self.added.iter().map(Arc::as_ref)
    }

    /// Those of them that have a pod on this node.
    pub fn added_on(&self, node: NodeId) -> impl Iterator<Item = &Group> {
        self.added().filter(move |group| group.active_nodes().any(|host| host == node))
    }

    /// Some may have left again.
    pub fn arrivals_on(&self, node: NodeId) -> impl Iterator<Item = Place> {
        let from_first = self.arrivals.range((node, Place { group: 0, position: 0 })..);
        from_first.take_while(move |(host, _)| *host == node).map(|&(_, place)| place)
    }

    /// Puts a successor in the place of a pod of one of the cluster's groups.
    pub(super) fn replace(&mut self, stored: &Group, position: u32, node: Option<NodeId>, state: PodState) {
        let group = Arc::make_mut(self.changed.entry(stored.id).or_insert_with(|| Arc::new(stored.clone())));
        let member = &mut group.members[position as usize];
        *member = Member::fresh(member.name, node, state);
        if let Some(node) = node.filter(|&node| stored.members[position as usize].node() != Some(node)) {
            self.arrivals.insert((node, Place { group: stored.id, position }));
        }
    }

    pub(super) fn add(&mut self, Newcomers { namespace, owner, shape, made_from, nodes }: Newcomers) {
        let state = |node: Option<NodeId>| if node.is_some() { PodState::Ready } else { PodState::Unbound };
        let members = nodes.into_iter().map(|node| Member::fresh(Default::default(), node, state(node))).collect();
        // No group of the cluster has such an id.
        let id = GroupId::MAX - self.added.len() as GroupId;
        self.added.push(Arc::new(Group { id, namespace, owner, shape, made_from, members, position: 0 }));
    }
}
