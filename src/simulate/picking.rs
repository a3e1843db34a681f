//! Ways to pick one of the feasible nodes.

use std::cmp::Reverse;

use crate::cluster::{NodeId, NodeSet, Resource, Staying, ids};
use crate::scheduler::constraints::PodTypeId;
use crate::scheduler::ranking::{SMALLEST_SAMPLE, sample_size};
use crate::scheduler::{OwnPlacement, Ranking, Scorer};

/// The last three are what the filters allow, however unlikely the scores make it.
#[derive(Clone, Copy, PartialEq)]
pub enum Picking {
    /// As the scheduler does.
    ByScore,
    /// As it does at its lowest `percentageOfNodesToScore`, which costs no more in a larger cluster.
    ByScoreOfFew,
    /// At random if so many nodes are feasible, and else by score.
    ByScoreBelow(usize),
    Apart,
    Together,
    AtRandom,
}

pub struct Pick {
    pub node: NodeId,
    pub feasible: NodeSet,
    /// The scores, with the place of the node among them. `None` if it was not picked by score.
    pub scored: Option<(Ranking, usize)>,
}

#[derive(Clone)]
pub struct Picker {
    pub picking: Picking,
    pub random: fastrand::Rng,
    /// Where the scheduler's next search for feasible nodes starts.
    cursor: usize,
}

impl Picker {
    pub fn new(picking: Picking, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        // Other workloads' pods leave it anywhere.
        Self { picking, cursor: random.u32(..) as usize, random }
    }

    pub fn any_of(&mut self, nodes: &NodeSet) -> Option<NodeId> {
        ids(nodes).nth(self.random.usize(..nodes.count_ones(..).max(1)))
    }

    /// `None` if no node is feasible.
    pub fn pick(&mut self, scorer: &Scorer, pod: PodTypeId, own: &OwnPlacement, feasible: NodeSet) -> Option<Pick> {
        if feasible.is_clear() {
            return None;
        }
        let nodes = scorer.model.context.nodes;
        let crowding =
            |&node: &NodeId| (own.on(node).count(), Reverse(nodes.free(node, &Resource::named("cpu"), Staying::All)));
        let node = match self.picking {
            Picking::Apart => ids(&feasible).min_by_key(crowding)?,
            Picking::Together => ids(&feasible).max_by_key(crowding)?,
            Picking::AtRandom => self.any_of(&feasible)?,
            Picking::ByScoreBelow(ample) if feasible.count_ones(..) >= ample => self.any_of(&feasible)?,
            Picking::ByScore | Picking::ByScoreOfFew | Picking::ByScoreBelow(_) => {
                let size =
                    if self.picking == Picking::ByScoreOfFew { SMALLEST_SAMPLE } else { sample_size(nodes.count()) };
                let ranking = scorer.rank(pod, own, scorer.sample(&feasible, size, &mut self.cursor));
                let best = ranking.pick(&mut self.random)?;
                return Some(Pick { node: ranking.nodes[best], feasible, scored: Some((ranking, best)) });
            }
        };
        Some(Pick { node, feasible, scored: None })
    }
}
