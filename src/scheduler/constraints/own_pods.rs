//! One workload's pods, sorted into types that no rule tells apart.

use std::sync::Arc;

use crate::cluster::{NodeId, PodShape};
use crate::scheduler::AdmittedPod;

pub type PodTypeId = u8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodTypeSet(u64);

impl PodTypeSet {
    pub const CAPACITY: usize = 64;
    pub const NONE: Self = Self(0);

    pub fn of(pod: PodTypeId) -> Self {
        Self(1 << pod)
    }

    pub fn has(self, pod: PodTypeId) -> bool {
        self.meets(Self::of(pod))
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn is_subset(self, other: Self) -> bool {
        self.without(other).is_empty()
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = PodTypeId> + Clone {
        (0..(u64::BITS - self.0.leading_zeros()) as PodTypeId).filter(move |&pod| self.has(pod))
    }
}

impl std::ops::BitOr for PodTypeSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::ops::BitAnd for PodTypeSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<PodTypeId> for PodTypeSet {
    fn from_iter<I: IntoIterator<Item = PodTypeId>>(types: I) -> Self {
        types.into_iter().fold(Self::NONE, |set, pod| set | Self::of(pod))
    }
}

#[derive(Clone)]
pub struct PodType<'a> {
    pub shape: Arc<PodShape>,
    /// Present where more such pods can be made.
    pub admitted: Option<AdmittedPod<'a>>,
    /// An earlier revision of the same template, which the nodes and other workloads' pods treat alike.
    pub like: Option<PodTypeId>,
}

/// One of the workload's pods on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resident {
    pub node: NodeId,
    pub pod_type: PodTypeId,
}

/// Which of the workload's own pods a selector of one of them matches.
#[derive(Clone, Copy, Default)]
pub struct Matched {
    pub types: PodTypeSet,
    pub itself: bool,
}

#[derive(Clone)]
pub struct OwnPods<'a> {
    pub types: Vec<PodType<'a>>,
    /// Those that are on nodes now.
    pub residents: Vec<Resident>,
    /// Chains of residents by node: 1 + the index of the last on each node, and of the one before each.
    last_on: Vec<u32>,
    before: Vec<u32>,
}

impl<'a> OwnPods<'a> {
    /// Every node's id is below `node_bound`.
    pub fn new(types: Vec<PodType<'a>>, residents: Vec<Resident>, node_bound: usize) -> Self {
        let mut last_on = vec![0; if residents.is_empty() { 0 } else { node_bound }];
        let chain = |(link, pod): (u32, &Resident)| std::mem::replace(&mut last_on[pod.node as usize], link);
        let before = (1..).zip(&residents).map(chain).collect();
        Self { types, residents, last_on, before }
    }

    pub fn shape(&self, pod: PodTypeId) -> &PodShape {
        &self.types[pod as usize].shape
    }

    /// The type must be one of which more pods can be made.
    pub fn admitted(&self, pod: PodTypeId) -> &AdmittedPod<'a> {
        self.types[pod as usize].admitted.as_ref().expect("only types with a template are placed")
    }

    pub fn types_where(&self, holds: impl Fn(&PodShape) -> bool) -> PodTypeSet {
        (0..).zip(&self.types).filter(|(_, pod)| holds(&pod.shape)).map(|(id, _)| id).collect()
    }

    pub fn residents_on(&self, node: NodeId) -> impl Iterator<Item = PodTypeId> {
        let index = |link: u32| link.checked_sub(1).map(|index| index as usize);
        let last = self.last_on.get(node as usize).copied().and_then(index);
        std::iter::successors(last, move |&at| index(self.before[at])).map(|at| self.residents[at].pod_type)
    }
}

impl Resident {
    /// The node of each of these pods that has one of these types.
    pub fn nodes_of(pods: &[Self], types: PodTypeSet) -> impl Iterator<Item = NodeId> + Clone {
        pods.iter().filter(move |pod| types.has(pod.pod_type)).map(|pod| pod.node)
    }
}
