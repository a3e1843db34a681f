//! Which of a pool's nodes cannot go however much room there is, and how to take the others away.

use std::collections::{BTreeMap, BTreeSet};

use super::applies::Order;
use super::demands::Demands;
use super::inspection::{Cause, Exceptions, Inspection};
use super::layout::{Layout, Surplus};
use super::pool::{Member, Pool};
use super::trial::Trial;
use crate::cluster::{Text, ids};
use crate::commands::rehearse::stage::Stage;
use crate::findings::way_out::quoted;
use crate::findings::wording::rehearsals::{drain, size as wording, upgrade};
use crate::findings::{Code, Finding};
use crate::rollout::Verdict;
use crate::scheduler::usable::mounting_nodes;
use crate::simulate::Picking;
use crate::simulate::obstacles::Obstacle;

/// By name, each with the reason.
pub fn nodes_that_stay(stage: &mut Stage, pool: &Pool) -> BTreeMap<Text, Finding> {
    let mut with_data = local_claims(stage, pool);
    let stays = |member: &Member| {
        let reason =
            why_it_stays(stage, pool, member).or_else(|| with_data.remove(&member.name).map(wording::has_data))?;
        Some((member.name.clone(), wording::stays(&member.name, &reason)))
    };
    pool.members.iter().filter_map(stays).collect()
}

/// By node, a claim whose volume no other node could mount. Its data would go with the node, also if no pod uses it now.
fn local_claims(stage: &mut Stage, pool: &Pool) -> BTreeMap<Text, String> {
    pool.with_spare_nodes(&mut stage.world(Picking::ByScoreOfFew, 0), 1, None, |world, _| {
        let (cluster, mut by_node) = (&*world.cluster, BTreeMap::new());
        for (namespace, name, _) in cluster.claims.entries() {
            let reach = cluster.bound_volume(namespace, name).and_then(|it| mounting_nodes(&cluster.nodes, it));
            for node in reach.iter().filter(|reach| reach.count_ones(..) == 1).flat_map(ids) {
                let claim = format!("{namespace}/{name}");
                let first = by_node.entry(cluster.nodes.name(node).clone()).or_insert_with(|| claim.clone());
                *first = claim.min(first.clone());
            }
        }
        by_node
    })
}

fn why_it_stays(stage: &mut Stage, pool: &Pool, member: &Member) -> Option<Finding> {
    if member.runs_the_control_plane {
        return Some(wording::runs_the_control_plane());
    }
    // Other machines are only a question, and nothing is drained for it.
    let is_drained = !pool.is_made_anew();
    let mut met = stage.obstacles.on(std::slice::from_ref(&member.name));
    met.retain(|met| match &met.obstacle {
        Obstacle::DeadNode => false,
        obstacle => is_drained && (*obstacle == Obstacle::Ownerless || obstacle.verdict() == Verdict::Stalls),
    });
    if let Some(finding) = drain::obstacles(&met).into_iter().next() {
        return Some(finding);
    }
    let mut world = stage.world(Picking::ByScoreOfFew, 0);
    for pod in world.evictable_on(&member.name) {
        if let Some(why) = pod.unmodelled(&world.cluster) {
            return Some(upgrade::not_judged(&(pod.namespace, pod.name), why));
        }
    }
    let (demands, excused, exceptions) = (&Demands::default(), Some(&BTreeSet::new()), Exceptions::default());
    let inspection = &mut Inspection { pool, demands, excused, exceptions };
    let layout = &Layout::of(pool).without(&[Surplus::Member(member)]);
    let shortfall = Trial { layout, inspection, order: Order::AsWritten, restarts: false, only_zone: None }
        .drain_down(&mut world)
        .err()?;
    (shortfall.cause != Cause::TooFewNodes && (is_drained || shortfall.finding.code != Code::DrainBlocked))
        .then_some(*shortfall.finding)
}

/// How to take a layout's nodes away.
pub struct Removal {
    /// One for each node that is Ready, in their order.
    pub commands: Vec<String>,
    /// The others.
    pub not_ready: Vec<Text>,
    pub deletes_local_data: bool,
    /// What may hold up a drain, and the nodes that get no command.
    pub findings: Vec<Finding>,
}

impl Removal {
    pub fn of(stage: &Stage, layout: &Layout) -> Self {
        let kubectl = &stage.settings.kubectl;
        let (dead, live): (Vec<&Member>, Vec<_>) = layout.removed.iter().partition(|member| member.is_dead);
        let names: Vec<_> = live.iter().map(|member| member.name.clone()).collect();
        // A pod may come to a node that goes later, and bring along what needs a flag.
        let mut flags = BTreeSet::from_iter(Obstacle::Daemon.kubectl_flag());
        let mut command = |name: &Text| {
            flags.extend(stage.in_the_way_on(std::slice::from_ref(name), None).kubectl_flags);
            let (node, flags) = (quoted(name), Vec::from_iter(flags.iter().copied()).join(" "));
            format!("{kubectl} drain {node} {flags} && {kubectl} delete node {node}")
        };
        let commands = names.iter().map(&mut command).collect();
        let in_the_way = stage.in_the_way_on(&names, None);
        let not_ready: Vec<_> = dead.iter().map(|member| member.name.clone()).collect();
        let about_those = wording::not_ready(not_ready.iter().map(Text::to_string).collect());
        Self {
            commands,
            not_ready,
            deletes_local_data: in_the_way.met.iter().any(|met| met.obstacle == Obstacle::EmptyDir),
            findings: about_those.into_iter().chain(in_the_way.findings).collect(),
        }
    }
}
