//! How many nodes a pool takes. Each count is tried in worlds of the staged cluster, on nodes that no autoscaler adds to.

mod applies;
mod demands;
mod inspection;
mod layout;
mod losses;
mod pool;
mod removal;
mod search;
pub mod selection;
mod trial;
mod usage;
mod verdict;

use std::collections::BTreeMap;

use demands::Demands;
use layout::{Layout, Surplus};
use pool::Pool;
use search::{Effort, Search};
pub use trial::Goal;
pub use usage::Usage;
pub use verdict::{Count, Size};

use super::rehearse::stage::Stage;
use crate::assessment::neighbours::applies::MOST_PODS;
use crate::autoscaler::Daemon;
use crate::cluster::fields::resources::Resources;
use crate::cluster::{Cluster, NodeId, Workload};
use crate::findings::Finding;
use crate::findings::wording::rehearsals::size as wording;
use crate::settings::{Elastic, Settings};
use crate::simulate::Picking;

pub struct Question {
    /// They are alike, and at least one.
    pub nodes: Vec<NodeId>,
    /// They are only a pattern for a cluster that is yet to be.
    pub is_new: bool,
    /// The size of another machine.
    pub room: Option<Resources>,
    pub goal: Goal,
    pub is_at_peak: bool,
    /// The workloads to apply, in turn.
    pub input: Vec<Workload>,
}

/// It leaves the cluster as it was. `trying` is told of each count that is tried, with its goal. It fails, and says
/// why, if a workload has too many pods to play.
pub fn size(
    cluster: &mut Cluster,
    settings: &Settings,
    question: Question,
    trying: &dyn Fn(Goal, usize),
) -> Result<Size, String> {
    let Question { nodes, is_new, room, goal: asked, is_at_peak, input } = question;
    let pool = &Pool::of(cluster, &nodes, room);
    let mut size = Size::before_the_search(cluster, pool, is_new, asked);
    if let Some(finding) = too_small_for_its_daemons(cluster, pool) {
        size.limited_by.push(finding);
        return Ok(size);
    }
    let fixed = Settings { elastic: Elastic::No, ..settings.clone() };
    let stage = &mut Stage::new(cluster, &fixed);
    let demands = &Demands::of(&mut stage.world(Picking::ByScoreOfFew, 0), pool, settings, input, is_at_peak);
    if let Some(apply) = demands.applies.iter().find(|apply| apply.is_too_large(stage.cluster)) {
        return Err(wording::too_many_pods(&apply.workload, MOST_PODS));
    }
    let stays = &removal::nodes_that_stay(stage, pool);
    let dead = pool.members.iter().filter(|member| member.is_dead && !stays.contains_key(&member.name));
    let today = &Layout::of(pool).without(&Vec::from_iter(dead.map(Surplus::Member)));

    let zones = pool.zones().filter(|zone| !zone.is_empty()).count();
    let mut goals = vec![Goal::SurviveZone, Goal::SurviveNode, Goal::Roll, Goal::Run];
    if zones < 2 {
        goals.remove(0);
        size.limited_by.extend((asked == Goal::SurviveZone).then(|| wording::lacks_zones(pool.zones().next_back())));
    }
    let (mut counts, mut harder) = (BTreeMap::new(), None);
    for goal in goals {
        let effort = Effort::of(stage, pool, demands, goal);
        let mut search = Search { stage, demands, stays, today, goal, effort, trying, excused: None };
        let found = search.fewest(harder.as_ref());
        counts.insert(goal, Count::of(&search, &found));
        harder = found.as_ref().ok().map(|fewest| fewest.passed.layout.clone());
        if goal == asked {
            size.conclude(&mut search, found);
        }
    }
    size.counts = counts.into_values().collect();
    Ok(size)
}

fn too_small_for_its_daemons(cluster: &Cluster, pool: &Pool) -> Option<Finding> {
    pool.zones().filter(|_| pool.is_made_anew()).find_map(|zone| {
        let new = pool.new_node(cluster, zone);
        new.node.allocatable.iter().find_map(|(resource, &room)| {
            let taken = Daemon::requests_of(&new.daemons, resource);
            (taken > room).then(|| wording::daemons_do_not_fit(resource, room, taken))
        })
    })
}
