//! What some pods belong to.

use std::fmt;

use crate::cluster::{Owner, Text, Workload};

/// A workload, another controller, or a pod without one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour {
    pub namespace: Text,
    pub name: Text,
    /// Empty for a controller that we do not read.
    pub kind: &'static str,
}

impl Neighbour {
    pub fn of(Workload { namespace, id, .. }: &Workload) -> Self {
        Self { namespace: namespace.clone(), name: id.name.clone(), kind: id.kind.name() }
    }

    pub fn owning(namespace: &Text, pod: &Text, owner: &Owner) -> Self {
        let (kind, name) = match &owner.workload {
            Some(id) => (id.kind.name(), &id.name),
            None if owner.name.is_empty() || owner.is_tied_to_its_node() => ("Pod", pod),
            None => ("", &owner.name),
        };
        Self { namespace: namespace.clone(), name: name.clone(), kind }
    }

    pub fn is_a_pod(&self) -> bool {
        self.kind == "Pod"
    }
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let space = if self.kind.is_empty() { "" } else { " " };
        write!(f, "{}{space}{}/{}", self.kind, self.namespace, self.name)
    }
}
