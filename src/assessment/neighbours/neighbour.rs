//! What some pods belong to.

use std::fmt;

use crate::cluster::{Owner, Text, Workload};

/// A workload, another controller, or a pod without one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour {
    pub namespace: Text,
    pub name: Text,
    pub kind: Text,
}

impl Neighbour {
    pub fn of(workload: &Workload) -> Self {
        let (kind, name) = workload.known_as();
        Self { namespace: workload.namespace.clone(), name: name.clone(), kind: kind.into() }
    }

    pub fn owning(namespace: &Text, pod: &Text, owner: &Owner) -> Self {
        let (kind, name) = match &owner.workload {
            Some(id) => (id.kind.name().into(), id.name.clone()),
            None => owner.known_as(pod),
        };
        Self { namespace: namespace.clone(), name, kind }
    }

    pub fn is_a_pod(&self) -> bool {
        self.kind == "Pod"
    }
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
