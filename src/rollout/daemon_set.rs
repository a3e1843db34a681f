//! DaemonSets. Each pod has one node to go to, so the nodes are judged one by one.

use super::forecast::Simulation;
use super::outcomes::Known;
use super::{Note, Plan, Verdict};
use crate::cluster::pod::PodState;
use crate::cluster::topology::{NodeId, NodeSet, ids};
use crate::placement::budget::OverBudget;
use crate::placement::counting::quota_slots;
use crate::placement::rules::Scope;
use crate::placement::scene::{KindId, KindSet, Scene};

pub fn judge(simulation: &Simulation, plan: Plan, known: &mut Known) -> Result<(), OverBudget> {
    let (scene, lineup, nodes) = (&simulation.scene, &simulation.lineup, simulation.question.nodes);
    let rules = simulation.rules();
    if !rules.are_local() || !scene.rules(lineup.next).are_local() || rules.companions.itself {
        known.note = Some(Note::Unmodelled("it is a DaemonSet whose pods constrain each other across nodes"));
        return Ok(());
    }
    let targets = simulation.pod().daemon_targets(nodes);
    let target_count = targets.count_ones(..) as u32;
    scene.setting.budget.spend(8 * target_count as usize + lineup.pods.len())?;
    let nodes_with = |wanted: &dyn Fn(bool, PodState) -> bool| -> NodeSet {
        let pods = lineup.pods.iter().filter(|pod| wanted(lineup.is_old(pod), pod.state));
        pods.filter_map(|pod| Some(pod.node? as usize)).collect()
    };
    let updated = nodes_with(&|old, state| !old && state != PodState::Terminating);
    let serving_old = nodes_with(&|old, state| old && state == PodState::Ready);
    let (takers, _) = scene.survey(lineup.new);
    // A dead node keeps its pod for ever, neither ready nor gone, even where the DaemonSet would make no new one.
    let mut dead = nodes_with(&|_, _| true);
    dead.union_with(&targets);
    dead.intersect_with(&if scene.setting.lens.lifted { nodes.none() } else { nodes.dead().clone() });

    let rolling = plan.strategy.is_rolling();
    let surge = if rolling { plan.strategy.max_surge.rounded_up(target_count) } else { 0 };
    let at_once =
        if surge > 0 { surge } else { plan.strategy.max_unavailable.rounded_up(target_count).max(1) } as usize;
    // The targets where a pod of this kind would never run, given the kinds that it must first run beside.
    let blocked = |kind: KindId, beside: &dyn Fn(NodeId) -> Beside, due: &dyn Fn(NodeId) -> bool| {
        let fits = |node: NodeId| {
            takers.contains(node as usize) && (surge == 0 || fits_beside(scene, node, kind, beside(node)))
        };
        ids(&targets).filter(|&node| due(node) && !dead.contains(node as usize) && !fits(node)).count()
    };
    let quota = quota_slots(scene, lineup.new, KindSet::of(lineup.new), KindSet::default());
    let (dead_count, dead_targets) = (dead.count_ones(..), dead.intersection_count(&targets));

    let has_old = |node: NodeId| serving_old.contains(node as usize);
    let due = |node: NodeId| !updated.contains(node as usize) && (rolling || !has_old(node));
    let beside_old = |node| if has_old(node) { Beside::Residents(lineup.old_kinds()) } else { Beside::Nothing };
    let stuck = blocked(lineup.new, &beside_old, &due);
    let old_count = if rolling { serving_old.intersection_count(&targets) } else { 0 };
    let surging = u64::from(surge > 0 && old_count > 0);
    let lacks_quota = ids(&targets).any(due) && quota < u64::from(target_count) + surging;
    let dead_use_budget = surge == 0 && dead_count >= at_once;
    let dead_stall = dead_targets > 0 || (dead_use_budget && old_count > 0);
    if stuck > 0 || lacks_quota || dead_stall {
        known.apply = Some(Verdict::Stalls);
        known.turnover = Some(match old_count {
            0 => Verdict::Completes,
            _ if dead_use_budget
                || (surge > 0 && blocked(lineup.new, &beside_old, &|it| due(it) && has_old(it)) > 0) =>
            {
                Verdict::Stalls
            }
            _ if stuck + dead_count < at_once && !lacks_quota => Verdict::Completes,
            // It depends on the order in which the controller visits the nodes.
            _ => Verdict::MayStall,
        });
        known.note = (stuck == 0 && !lacks_quota).then_some(Note::DeadNodes(dead_count));
        return Ok(());
    }
    known.set_apply_completes();

    let restarts = rolling && target_count > 0;
    let beside_new = |node: NodeId| match updated.contains(node as usize) {
        true => Beside::Residents(lineup.new_set().kinds),
        false => Beside::Newcomer(lineup.new),
    };
    let stuck =
        blocked(lineup.next, &beside_new, &|_| true) > 0 || quota < u64::from(target_count) + u64::from(surge > 0);
    known.next = Some(if restarts && (stuck || dead_use_budget) { Verdict::Stalls } else { Verdict::Completes });
    known.note = (restarts && !stuck && dead_use_budget).then_some(Note::DeadNodes(dead_count));
    Ok(())
}

/// Whether each node that serves now, and is still a target, can take a new pod in place of its old one.
pub fn keeps_serving(simulation: &Simulation) -> bool {
    let lineup = &simulation.lineup;
    let targets = simulation.pod().daemon_targets(simulation.question.nodes);
    let serving = lineup.pods.iter().filter(|pod| pod.state == PodState::Ready).filter_map(|pod| pod.node);
    let mut serving = serving.map(|node| node as usize).filter(|&node| targets.contains(node));
    let (takers, _) = simulation.scene.survey(lineup.new);
    let quota = quota_slots(&simulation.scene, lineup.new, KindSet::of(lineup.new), KindSet::default());
    serving.all(|node| takers.contains(node)) && quota >= targets.count_ones(..) as u64
}

/// The pod that a surge pod must run beside.
#[derive(Clone, Copy)]
enum Beside {
    Nothing,
    Residents(KindSet),
    Newcomer(KindId),
}

fn fits_beside(scene: &Scene, node: NodeId, kind: KindId, beside: Beside) -> bool {
    let (neighbours, staying, newcomer) = match beside {
        Beside::Nothing => return true,
        Beside::Residents(kinds) => (scene.residents_on(node).filter(|&it| kinds.has(it)).collect(), kinds, None),
        Beside::Newcomer(other) => (KindSet::of(other), KindSet::default(), Some(other)),
    };
    let applies = |scope| !matches!(scope, Scope::Domain(topology) if topology.domain_of(node).is_none());
    let has_room = |(resource, &need): (usize, &i64)| {
        need == 0
            || need + newcomer.map_or(0, |other| scene.demand(other)[resource]) <= scene.free(node, resource, staying)
    };
    !scene.rules(kind).conflicts.iter().any(|conflict| conflict.kinds.meets(neighbours) && applies(conflict.scope))
        && scene.demand(kind).iter().enumerate().all(has_room)
}
