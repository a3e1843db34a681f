//! A part of the cluster that one list request can fetch.

use super::{Cluster, Kind, Selector, Text, Workload, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub kind: Kind,
    /// Empty for every namespace, and for a kind that has none.
    pub namespace: Text,
    pub which: Which,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Which {
    All,
    Named(Text),
    /// The pods or the revisions that this workload's selector matches.
    SelectedBy(WorkloadId, Selector),
}

impl Scope {
    pub fn all(kind: Kind) -> Self {
        Self { kind, namespace: Text::default(), which: Which::All }
    }

    pub fn named(kind: Kind, name: &str) -> Self {
        Self { which: Which::Named(name.into()), ..Self::all(kind) }
    }

    pub fn selected_by(kind: Kind, workload: &Workload) -> Self {
        let which = Which::SelectedBy(workload.id.clone(), workload.selector.clone());
        Self { kind, namespace: workload.namespace.clone(), which }
    }

    pub fn within(self, namespace: &Text) -> Self {
        Self { namespace: namespace.clone(), ..self }
    }

    /// The namespace and name of each of its objects that the cluster knows of, whether or not it could be read.
    pub fn keys_in<'a>(&'a self, cluster: &'a Cluster) -> Box<dyn Iterator<Item = (&'a Text, Text)> + 'a> {
        let Self { kind, namespace, which } = self;
        match which {
            Which::SelectedBy(_, selector) if *kind == Kind::Pod => {
                let pods =
                    cluster.pods.matching(namespace, selector).flat_map(|group| cluster.pods.names_in(group, |_| true));
                Box::new(pods.map(move |name| (namespace, name)))
            }
            Which::SelectedBy(id, selector) => {
                let orphans = cluster.orphaned_revisions(namespace, id.kind, selector);
                let revisions = cluster.revisions(namespace, id).iter().chain(orphans);
                Box::new(revisions.map(move |revision| (namespace, revision.name.clone())))
            }
            Which::All | Which::Named(_) => {
                let unread = cluster.gaps.keys(*kind).map(|(namespace, name)| (namespace, name.clone()));
                Box::new(cluster.keys(*kind).chain(unread).filter(move |(held_in, name)| {
                    (namespace.is_empty() || *held_in == namespace) && !matches!(which, Which::Named(it) if it != name)
                }))
            }
        }
    }
}
