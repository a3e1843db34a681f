//! What every filter compiles to.
//!
//! Whatever stays put during a rollout, the nodes and other workloads' pods, only rules nodes out: [`Exclusions`].
//! Whatever depends on where the workload's own pods stand is one of the four kinds of [`Constraint`].

mod affinity;
mod assumptions;
mod capacity;
mod conflict;
mod context;
mod exclusions;
mod own_pods;
mod skew;

use std::rc::Rc;

pub use affinity::{Affinity, Anchors};
pub use assumptions::Assumptions;
pub use capacity::{Capacity, Stock, slots_in};
pub use conflict::{Conflict, Scope};
pub use context::FilterContext;
pub use exclusions::{Exclusions, Refusals};
pub use own_pods::{Matched, OwnPods, PodType, PodTypeId, PodTypeSet, Resident};
pub use skew::{DomainCounts, Skew, SpreadDomains};

use crate::cluster::Topology;

/// Match on it without a catch-all, so that a new kind cannot be forgotten.
pub enum Constraint<'a> {
    Conflict(Conflict<'a>),
    Capacity(Capacity<'a>),
    Affinity(Affinity<'a>),
    Skew(Skew<'a>),
}

/// The scheduler's filters for one type of pod.
pub struct Constraints<'a> {
    pub exclusions: Rc<Exclusions>,
    list: Vec<Constraint<'a>>,
}

macro_rules! of_one_kind {
    ($($method:ident: $kind:ident),+) => {
        $(pub fn $method(&self) -> impl Iterator<Item = &$kind<'a>> + Clone {
            self.iter().filter_map(|constraint| match constraint {
                Constraint::$kind(found) => Some(found),
                _ => None,
            })
        })+
    };
}

impl<'a> Constraints<'a> {
    pub fn new(exclusions: Rc<Exclusions>, mut list: Vec<Constraint<'a>>) -> Self {
        // A node is blamed on the first that refuses it, and a skew is the hardest to read.
        list.sort_by_key(|constraint| match constraint {
            Constraint::Conflict(_) => 0,
            Constraint::Affinity(_) => 1,
            Constraint::Capacity(_) => 2,
            Constraint::Skew(_) => 3,
        });
        Self { exclusions, list }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Constraint<'a>> {
        self.list.iter()
    }

    of_one_kind!(conflicts: Conflict, capacities: Capacity, skews: Skew, affinities: Affinity);

    pub fn affinity(&self) -> Option<&Affinity<'a>> {
        self.affinities().next()
    }

    /// Whether no node takes a second pod of this type, which is the one that these constraints are for.
    pub fn keep_it_alone_on_its_node(&self, pod: PodTypeId) -> bool {
        self.conflicts().filter(|conflict| conflict.rivals.has(pod)).any(|conflict| match conflict.scope {
            Scope::Domain(topology) => self.exclusions.open.is_subset(topology.carriers()),
            Scope::Node | Scope::Cluster => true,
        })
    }

    /// Whether a node's answer depends on that node alone.
    pub fn are_local(&self) -> bool {
        self.iter().all(|constraint| match constraint {
            Constraint::Conflict(conflict) => {
                !matches!(conflict.scope, Scope::Cluster) && conflict.topology().is_none_or(Topology::is_per_node)
            }
            Constraint::Capacity(_) => true,
            Constraint::Affinity(affinity) => affinity.companions.types.is_empty(),
            Constraint::Skew(_) => false,
        })
    }

    /// Whether a pod of one of these types bears on the pod by more than the room that it takes.
    pub fn notice(&self, others: PodTypeSet) -> bool {
        self.iter().any(|constraint| match constraint {
            Constraint::Conflict(conflict) => conflict.rivals.meets(others),
            Constraint::Capacity(_) => false,
            Constraint::Affinity(affinity) => affinity.companions.types.meets(others),
            Constraint::Skew(skew) => skew.counted.types.meets(others),
        })
    }
}
