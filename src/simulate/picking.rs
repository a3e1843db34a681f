//! Ways to pick a node among the feasible ones.

use std::cmp::Reverse;

use crate::cluster::index::nodes::{Resource, Staying};
use crate::cluster::index::topology::{NodeId, NodeSet, ids};
use crate::scheduler::PlacementModel;
use crate::scheduler::constraints::Resident;

#[derive(Clone, Copy, PartialEq)]
pub enum Picking {
    ByScore,
    Unscored(Unscored),
}

/// What the filters allow, however unlikely the scores make it.
#[derive(Clone, Copy, PartialEq)]
pub enum Unscored {
    Apart,
    Together,
    ByLot,
}

impl Unscored {
    /// `own` is sorted.
    pub fn pick(
        self,
        model: &PlacementModel,
        takers: &NodeSet,
        own: &[Resident],
        random: &mut fastrand::Rng,
    ) -> Option<NodeId> {
        let cpu = Resource::named("cpu");
        let crowding = |&node: &NodeId| {
            let pods = own.partition_point(|pod| pod.node <= node) - own.partition_point(|pod| pod.node < node);
            (pods, Reverse(model.context.nodes.free(node, &cpu, Staying::All)))
        };
        match self {
            Self::Apart => ids(takers).min_by_key(crowding),
            Self::Together => ids(takers).max_by_key(crowding),
            Self::ByLot => random.choice(ids(takers).collect::<Vec<_>>()),
        }
    }
}
