//! The workload's pods that one more pod has to fit among.

use crate::scheduler::constraints::{PodTypeId, PodTypeSet};

#[derive(Clone, Copy, Default)]
pub struct Contenders {
    /// The type of the pod to be placed.
    pub pod: PodTypeId,
    /// The types whose pods are being counted. They are called floating, since they may be on any node.
    pub floating: PodTypeSet,
    /// Residents of these types stay where they are.
    pub staying: PodTypeSet,
    /// Residents of these types are where they are or gone.
    pub leaving: PodTypeSet,
    /// How many floating pods are yet to be placed by some other template's rules.
    pub by_other_rules: u64,
    /// How many floating pods are yet to be placed by the rules of the pod's own template, in the revision before it.
    pub by_earlier_revision: u64,
    /// One pod of this type may be on every node, besides the floating pods. It takes room and nothing else.
    pub everywhere: Option<PodTypeId>,
}

impl Contenders {
    /// Only pods of its own type.
    pub fn alone(pod: PodTypeId) -> Self {
        Self { pod, floating: PodTypeSet::of(pod), ..Self::default() }
    }

    pub fn perhaps_in_place(&self) -> PodTypeSet {
        self.staying | self.leaving
    }
}
