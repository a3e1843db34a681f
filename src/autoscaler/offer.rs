//! What one node group or NodePool has to offer a workload, and what cannot be told of that.

use super::new_node::NewNode;
use crate::cluster::{Hindrance, Text};

/// Why nodes that might suit the pods cannot be counted on. The further down, the more has to be assumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Uncertainty {
    Hindered(Hindrance),
    UnreadyPool,
    /// Cluster Autoscaler has stopped writing its status.
    SilentStatus,
    /// The cloud picks the zone of the group's next node, and the pods care which.
    SeveralZones,
    /// The pods need what a driver publishes for each node, such as devices.
    Drivers,
    /// The pool has a domain that counts in Karpenter's view of the pods' spread, and where they can get no node.
    EmptyDomain,
    /// Karpenter checks `limits.nodes` once for a whole batch of pods.
    NodeLimit,
    /// The pool may have smaller or larger machines than those that can be told.
    Sizes,
    GroupAtZero,
    NodesNotFound,
    UnreadStatus,
    /// Nodes have Karpenter's label, and no NodePool is known.
    UnseenPools,
    UnseenZones,
}

impl Uncertainty {
    /// No repair is made if lifting this and all before it cures the stall. Most pools list no zones, and most regions
    /// have no more than are in use, so unseen zones do not hold a repair back.
    pub const SPARING_A_REPAIR: Self = Self::UnseenPools;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub why: Uncertainty,
    /// The name of the group or the pool, if it is about one.
    pub source: Text,
}

/// Why an autoscaler that would suit the pods launches no node for them.
#[derive(Clone, Debug, PartialEq)]
pub enum Misfit {
    /// Of the `largest` machine, the system and the DaemonSets leave so much.
    TooSmall {
        pool: Text,
        resource: Text,
        largest: i64,
        left: i64,
    },
    OverLimit {
        pool: Text,
    },
    NamesHosts,
    NeedsACompanion,
    Expendable,
}

#[derive(Default)]
pub struct Offer {
    /// One for each topology domain that the pods tell apart.
    pub sorts: Vec<NewNode>,
    /// How many nodes may come.
    pub in_all: usize,
    pub in_each_place: usize,
    /// What withholds further nodes.
    pub obstacles: Vec<Obstacle>,
    pub misfit: Option<Misfit>,
}

impl Offer {
    pub fn of(sorts: Vec<NewNode>, in_all: usize) -> Self {
        Self { sorts, in_all, in_each_place: usize::MAX, ..Self::default() }
    }

    /// Since it cannot be told where they go, so many come in each place.
    pub fn anywhere(sorts: Vec<NewNode>, in_each_place: usize) -> Self {
        Self { in_each_place, ..Self::of(sorts, usize::MAX) }
    }

    pub fn refused(misfit: Misfit) -> Self {
        Self { misfit: Some(misfit), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.sorts.is_empty() || self.in_all == 0 || self.in_each_place == 0
    }

    /// Whether it has nodes, or may have once an obstacle is gone.
    pub fn holds_promise(&self) -> bool {
        !self.is_empty() || !self.obstacles.is_empty()
    }

    /// Notes that there may be more than it offers.
    pub fn note(&mut self, why: Uncertainty, source: &Text) {
        self.obstacles.push(Obstacle { why, source: source.clone() });
    }

    /// It offers nothing unless that uncertainty is lifted.
    pub fn withhold(&mut self, why: Uncertainty, source: &Text, lifted: Option<Uncertainty>) {
        if self.holds_promise() && lifted < Some(why) {
            self.sorts.clear();
            self.note(why, source);
        }
    }
}
