//! Ways in which a pod that has a node still holds up a rollout.

use super::forecast::Simulation;
use super::lineup::OwnPod;
use super::{Note, Phase, Plan, Verdict, Verdicts};
use crate::cluster::labels::Text;
use crate::cluster::pod::PodState;
use crate::cluster::strategy::StrategyType;
use crate::cluster::topology::{NodeSet, ids};
use crate::cluster::workload::WorkloadKind;
use crate::placement::counting::{Crowd, most_on_one_node};
use crate::placement::scene::{KindSet, Rule};
use crate::placement::volumes::{self, Attachment};

pub fn weigh(simulation: &Simulation, plan: Plan, verdicts: &mut Verdicts) {
    let (workload, lens) = (simulation.question.workload, simulation.scene.setting.lens);
    if workload.id.kind == WorkloadKind::DaemonSet {
        return;
    }
    if lens.heeds(Rule::Volume) {
        let attachment = |claim: &Text| volumes::attachment(simulation.question.cluster, &workload.namespace, claim);
        let strictest = workload.template.spec.volumes.claims.iter().map(|claim| (attachment(claim), claim)).max();
        if let Some((attachment, claim)) = strictest.filter(|(attachment, _)| *attachment != Attachment::Anywhere) {
            single_node_volume(simulation, plan, claim, attachment, verdicts);
        }
    }
    if !lens.lifted {
        waiting_for_old_pods(simulation, plan, verdicts);
    }
}

/// The scheduler ignores ReadWriteOnce. A pod that it binds to a second node never starts.
fn single_node_volume(
    simulation: &Simulation,
    plan: Plan,
    claim: &Text,
    attachment: Attachment,
    verdicts: &mut Verdicts,
) {
    let (scene, lineup, note) = (&simulation.scene, &simulation.lineup, Note::SingleNodeVolume(claim.clone()));
    let (replicas, updated) = (u64::from(plan.replicas), u64::from(lineup.new_set().placed));
    let overlaps = plan.strategy.unavailable(plan.replicas) == 0;
    let mounts =
        |pod: &&OwnPod| pod.state == PodState::Ready && scene.kinds[pod.kind as usize].shape.claims.contains(claim);
    let old_holders = lineup.pods.iter().filter(|pod| overlaps && lineup.is_old(pod)).filter(mounts);
    let old_holders: NodeSet = old_holders.filter_map(|pod| Some(pod.node? as usize)).collect();
    let mut other_holders = scene.setting.nodes.none();
    other_holders
        .extend(volumes::other_users(&scene.setting, claim).flat_map(|it| it.seats()).map(|node| node as usize));

    let (takers, _) = scene.survey(lineup.new);
    let together = simulation.rules().companions.itself
        && simulation.rules().standing.affinity.iter().any(|it| it.topology.is_per_node());
    let can_part = |pods: u64, holders: &NodeSet| {
        let mut anywhere = &takers | holders;
        anywhere.union_with(&other_holders);
        (pods > 1 || !holders.is_clear() || !other_holders.is_clear()) && ids(&anywhere).nth(1).is_some() && !together
    };
    let fit = |crowd: Crowd, on: &NodeSet, pods: u64| {
        most_on_one_node(scene, crowd, on, pods).map_or(true, |most| most == pods)
    };
    let verdict = |can_share: bool| {
        if can_share || attachment != Attachment::OneNode { Verdict::MayStall } else { Verdict::Stalls }
    };

    if updated < replicas && can_part(replicas, &old_holders) {
        let new = Crowd { pod: lineup.new, movers: KindSet::of(lineup.new), ..Crowd::default() };
        let beside_old = old_holders.is_clear() || fit(Crowd { staying: lineup.old_kinds(), ..new }, &old_holders, 1);
        verdicts.worsen(Phase::Apply, verdict(beside_old && fit(new, &takers, replicas)), &note);
        if verdicts.turnover == Verdict::Completes && simulation.has_old_pods() && plan.strategy.is_rolling() {
            verdicts.turnover = verdict(beside_old);
        }
    }
    let at_once = replicas + u64::from(overlaps);
    if can_part(at_once, &NodeSet::new()) {
        let movers = KindSet::of(lineup.next) | KindSet::of(if overlaps { lineup.new } else { lineup.next });
        let can_share = fit(Crowd { pod: lineup.next, movers, ..Crowd::default() }, &takers, at_once);
        verdicts.worsen(Phase::NextRollout, verdict(can_share), &note);
    }
}

/// Recreate and StatefulSets wait for old pods, which a dead node never stops and a bad release never readies.
fn waiting_for_old_pods(simulation: &Simulation, plan: Plan, verdicts: &mut Verdicts) {
    let (lineup, workload) = (&simulation.lineup, simulation.question.workload);
    let stateful = workload.stateful.as_ref().filter(|_| plan.strategy.is_rolling());
    if stateful.is_none() && plan.strategy.kind != StrategyType::Recreate {
        return;
    }
    let dead = simulation.question.nodes.dead();
    for (phase, old) in [(Phase::Apply, true), (Phase::NextRollout, false)] {
        let nodes =
            lineup.pods.iter().filter(|pod| lineup.is_old(pod) == old).filter_map(|pod| Some(pod.node? as usize));
        let dead_count = nodes.filter(|&node| dead.contains(node)).collect::<NodeSet>().count_ones(..);
        if dead_count > 0 {
            verdicts.worsen(phase, Verdict::MayStall, &Note::DeadNodes(dead_count));
        }
    }
    if stateful.is_some_and(|it| !it.parallel)
        && lineup.pods.iter().any(|pod| lineup.is_old(pod) && pod.state == PodState::Unready)
    {
        verdicts.worsen(Phase::Apply, Verdict::MayStall, &Note::UnreadyPod);
    }
}
