//! Which revisions and pods belong to a workload, or will once its controller has adopted them.

use std::sync::Arc;

use super::forecast::Phase;
use super::question::Question;
use crate::cluster::{Cluster, Group, Labels, PodShape, PodSpec, Revision, Text, Toleration, Workload};

/// Labels in which the pods of one revision differ from its template, where a ReplicaSet does not make them.
pub const PER_POD_LABELS: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "pod-template-generation"];

/// How a controller finds and makes its pods.
pub struct Conventions {
    pub adopt_pods: for<'a> fn(Question<'a>, &mut Owned<'a>),
    /// Those that it adds to the template's.
    pub tolerations: fn(&PodSpec) -> Vec<Toleration>,
    /// The labels of the pods that a phase makes, if they are not the template's. It gets the submitted revision's hash.
    pub labels: fn(Question, &str, Phase) -> Option<Labels>,
    /// A pod's shape without what is particular to that one pod.
    pub shared_shape: fn(&Workload, &Group) -> Arc<PodShape>,
}

impl Conventions {
    /// Those of a controller that makes its pods just as their template says, and adopts none.
    pub const PLAIN: Self = Self {
        adopt_pods: |_, _| {},
        tolerations: |_| Vec::new(),
        labels: |_, _, _| None,
        shared_shape: |_, group| group.shape.clone(),
    };
}

pub struct Owned<'a> {
    /// Oldest first.
    pub revisions: Vec<&'a Revision>,
    pub groups: Vec<&'a Group>,
    /// Pods that are about to go, such as those of a deleted workload of the same name.
    pub departing: Vec<&'a Group>,
}

impl<'a> Owned<'a> {
    pub fn of(question: Question<'a>, conventions: &Conventions) -> Self {
        let Question { cluster, workload, previous, .. } = question;
        let groups = cluster.pods.of_workload(&workload.namespace, &workload.id).collect();
        let mut owned = match previous {
            Some(_) => {
                let revisions = cluster.revisions(&workload.namespace, &workload.id).iter().collect();
                Self { revisions, groups, departing: Vec::new() }
            }
            None if workload.stands_for.is_some() => {
                Self { revisions: Vec::new(), groups: Vec::new(), departing: pods_of_the_original(cluster, workload) }
            }
            None => Self { revisions: Vec::new(), groups: Vec::new(), departing: groups },
        };
        owned.revisions.extend(cluster.adoptable_revisions(workload).filter(|_| workload.stands_for.is_none()));
        owned.revisions.sort_by_key(|revision| (revision.created, &revision.name));
        (conventions.adopt_pods)(question, &mut owned);
        for group in owned.groups.iter_mut().chain(&mut owned.departing) {
            *group = question.nodes.moved().current(group);
        }
        owned
    }

    /// Takes over the pods without a controller that the selector matches, if their names will do.
    pub fn adopt_bare_pods(
        &mut self,
        Question { cluster, workload, .. }: Question<'a>,
        will_do: impl Fn(&Text) -> bool,
    ) {
        let bare = cluster.pods.bare_matching(&workload.namespace, &workload.selector);
        self.groups.extend(bare.filter(|group| cluster.pods.names_in(group, |_| true).all(|name| will_do(&name))));
    }
}

/// For a stand-in: the pods that the object behind it owns, directly or through workloads of its own making.
pub fn pods_of_the_original<'a>(cluster: &'a Cluster, stand_in: &Workload) -> Vec<&'a Group> {
    let (kind, name) = stand_in.known_as();
    let is_whole = stand_in.stands_for.as_ref().is_some_and(|it| it.part.is_none());
    let is_its = |Group { owner, shape, .. }: &Group| {
        let workload = cluster.owning_workload(&stand_in.namespace, owner);
        let is_made = !owner.name.is_empty() && workload.is_none_or(|it| it.operator_owned);
        (is_whole && *owner.kind == kind && owner.name == *name)
            || (is_made && stand_in.selector.matches(&shape.labels))
    };
    cluster.pods.in_namespace(&stand_in.namespace).filter(|group| kind != "Pod" && is_its(group)).collect()
}
