//! Ways in which a pod that has a node still holds up a rollout.

use std::cmp::Ordering;

use super::bounds::most_on_one_node;
use super::contenders::Contenders;
use crate::cluster::{Access, Cluster, Group, Lingering, NodeSet, OS_KEY, Os, PodState, ids};
use crate::rollout::{Forecast, Note, OwnPod, Phase, Plan, Question, Simulation, Verdict};
use crate::scheduler::Rule;
use crate::scheduler::constraints::{PodTypeSet, Resident};
use crate::scheduler::filters::volume_restrictions;

/// Whether pods on two nodes can mount a claim at once. The attach/detach controller decides, by the volume's modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attachment {
    Anywhere,
    /// ReadWriteOnce, and not yet bound to a volume whose driver we could ask.
    PerhapsOneNode,
    OneNode,
}

pub fn attachment(cluster: &Cluster, namespace: &str, claim: &str) -> Attachment {
    let Some(volume) = cluster.bound_volume(namespace, claim) else {
        let once = cluster.claims.get(namespace, claim).is_some_and(|claim| claim.modes.access() == Access::OneNode);
        return if once { Attachment::PerhapsOneNode } else { Attachment::Anywhere };
    };
    let driver = volume.csi_driver.as_ref().and_then(|name| cluster.storage_drivers.named(name));
    let attaches = !volume.never_attached && driver.is_none_or(|driver| driver.attach_required != Some(false));
    if attaches && volume.modes.access() == Access::OneNode { Attachment::OneNode } else { Attachment::Anywhere }
}

/// The scheduler ignores ReadWriteOnce. A pod that it binds to a second node never starts.
/// With `overlaps`, a new pod must start before any old one stops.
pub fn single_node_volume(simulation: &Simulation, plan: Plan, overlaps: bool, forecast: &mut Forecast) {
    let Simulation { question, model, revisions } = simulation;
    if !model.context.assumptions.heed(Rule::Volume) {
        return;
    }
    let claims = question.workload.template.spec.volumes.claims.iter();
    let strictest =
        claims.map(|claim| (attachment(question.cluster, &question.workload.namespace, claim), claim)).max();
    let Some((attachment, claim)) = strictest.filter(|(attachment, _)| *attachment != Attachment::Anywhere) else {
        return;
    };

    let note = Note::SingleNodeVolume(claim.clone());
    let replicas = u64::from(plan.replicas);
    let mounts = |pod: &&OwnPod| pod.state == PodState::Ready && model.own.shape(pod.pod_type).claims.contains(claim);
    let old_holders = revisions.pods.iter().filter(|pod| overlaps && revisions.is_old(pod.revision)).filter(mounts);
    let old_holders: NodeSet = old_holders.filter_map(|pod| Some(pod.node? as usize)).collect();
    let other_holders = volume_restrictions::other_users(&model.context, claim).flat_map(Group::active_nodes);
    let other_holders: NodeSet = other_holders.map(|node| node as usize).collect();

    let feasible = model.survey(revisions.new).open;
    let stay_together = simulation.constraints(Phase::Apply).affinity().is_some_and(|affinity| {
        affinity.companions.itself && affinity.terms.iter().any(|term| term.topology.is_per_node())
    });
    let can_part = |pods: u64, holders: &NodeSet| {
        let anywhere = &(&feasible | holders) | &other_holders;
        (pods > 1 || !holders.is_clear() || !other_holders.is_clear())
            && ids(&anywhere).nth(1).is_some()
            && !stay_together
    };
    let fit_one_of = |nodes: &NodeSet, contenders: Contenders, pods: u64| {
        most_on_one_node(model, contenders, nodes, pods).map_or(true, |most| most == pods)
    };
    let verdict = |can_share: bool| {
        if can_share || attachment != Attachment::OneNode { Verdict::MayStall } else { Verdict::Stalls }
    };

    if revisions.submitted().placed < plan.replicas && can_part(replicas, &old_holders) {
        let new = Contenders::alone(revisions.new);
        let beside_old =
            old_holders.is_clear() || fit_one_of(&old_holders, Contenders { staying: revisions.old_types(), ..new }, 1);
        forecast.worsen(Phase::Apply, verdict(beside_old && fit_one_of(&feasible, new, replicas)), &note);
        if forecast.turnover == Verdict::Completes && simulation.has_old_pods() && plan.strategy.is_rolling() {
            forecast.turnover = verdict(beside_old);
        }
    }
    let at_once = replicas + u64::from(overlaps);
    if can_part(at_once, &NodeSet::new()) {
        let next = Contenders::alone(revisions.next);
        let floating = if overlaps { next.floating | PodTypeSet::of(revisions.new) } else { next.floating };
        forecast.worsen(
            Phase::NextRollout,
            verdict(fit_one_of(&feasible, Contenders { floating, ..next }, at_once)),
            &note,
        );
    }
}

/// The scheduler ignores a pod's `os`, and the kubelet of another system refuses the pod. A DaemonSet has `targets`, on
/// each of which it must run. Without an `os` it is taken to be for Linux, until it is seen to run on Windows.
pub fn other_os(simulation: &Simulation, targets: impl FnOnce() -> Option<NodeSet>, forecast: &mut Forecast) {
    let Simulation { question, model, revisions } = simulation;
    let stated = question.workload.template.spec.os.name;
    let os = stated.unwrap_or(Os::Linux);
    let running = |os: Os| question.nodes.topology(OS_KEY)?.with_value(os.name());
    let Some(others) = running(os.other()).filter(|_| model.context.assumptions.heed(Rule::Startup)) else { return };
    let targets = targets();
    let is_a_daemon = targets.is_some();
    if stated.is_none() {
        let is_mixed = targets.as_ref().zip(running(os)).is_some_and(|(targets, own)| own.meets(targets));
        let ready = revisions.pods.iter().filter(|pod| pod.state == PodState::Ready);
        if !is_mixed || others.meets(&ready.filter_map(|pod| Some(pod.node? as usize)).collect()) {
            return;
        }
    }
    let nodes = targets.unwrap_or_else(|| model.survey(revisions.new).open);
    let count = others.members().iter().filter(|&&node| nodes.contains(node as usize)).count();
    let is_certain = stated.is_some() && (is_a_daemon || count == nodes.count_ones(..));
    let has_pods_to_make = is_a_daemon || revisions.submitted().placed < question.workload.replicas;
    if count > 0 {
        let phase = if has_pods_to_make { Phase::Apply } else { Phase::NextRollout };
        forecast.worsen(phase, if is_certain { Verdict::Stalls } else { Verdict::MayStall }, &Note::OtherOs(os, count));
    }
}

/// For a controller that makes no successor while a pod exists. One on a dead node is told of as such.
pub fn pods_that_stay(Simulation { question, model, .. }: &Simulation, forecast: &mut Forecast) {
    let Question { cluster, nodes, workload, previous, .. } = *question;
    let stays =
        |pod: &Lingering| pod.is_overdue_at(cluster.present) && nodes.named(&pod.node).is_none_or(|it| !it.dead);
    if previous.is_some()
        && model.context.assumptions.heed(Rule::Startup)
        && let Some((name, _)) = cluster.deleted_pods_of(workload).find(|(_, pod)| stays(pod))
    {
        forecast.worsen(Phase::Apply, Verdict::MayStall, &Note::LingeringPod(name.clone()));
    }
}

/// For a controller that waits until an old pod has gone. A dead node never lets it go.
pub fn pods_on_dead_nodes(simulation: &Simulation, forecast: &mut Forecast) {
    let revisions = &simulation.revisions;
    for (phase, are_old) in [(Phase::Apply, true), (Phase::NextRollout, false)] {
        let outgoing = revisions.pods.iter().filter(|pod| revisions.is_old(pod.revision) == are_old);
        let stranded = stranded(simulation, outgoing);
        if !stranded.is_empty() {
            forecast.worsen(phase, Verdict::MayStall, &dead_nodes_under(&stranded));
        }
    }
}

/// For a controller that does not wait. A pod on a dead node still never goes, and keeps new ones out of its zone.
pub fn domains_held_by_dead_nodes(simulation: &Simulation, plan: Plan, forecast: &mut Forecast) {
    let Simulation { question, model, revisions } = simulation;
    if question.nodes.dead().is_clear() {
        return;
    }
    for phase in [Phase::Apply, Phase::NextRollout] {
        let goes = |pod: &&OwnPod| pod.state == PodState::Terminating || simulation.is_outgoing(pod.pod_type, phase);
        let stranded = stranded(simulation, revisions.pods.iter().filter(goes));
        if stranded.is_empty() || (phase == Phase::Apply && revisions.submitted().placed >= plan.replicas) {
            continue;
        }
        let incoming = simulation.incoming(phase);
        let feasible = model.survey(incoming).open;
        for conflict in simulation.constraints(phase).conflicts() {
            let closed = conflict.closed_by(question.nodes, &stranded, conflict.rivals);
            if closed.is_disjoint(&feasible) {
                continue;
            }
            let open: NodeSet = feasible.difference(&closed).collect();
            let is_scarce = open.is_clear() || conflict.rivals.has(incoming);
            let verdict = match conflict.room_among(&open).cmp(&(plan.replicas as usize)) {
                Ordering::Less if is_scarce => Verdict::Stalls,
                Ordering::Equal if is_scarce && plan.unavailable() == 0 && plan.replicas > 1 => Verdict::MayStall,
                _ => continue,
            };
            forecast.worsen(phase, verdict, &dead_nodes_under(&stranded));
        }
    }
}

fn stranded<'a>(simulation: &Simulation, pods: impl Iterator<Item = &'a OwnPod>) -> Vec<Resident> {
    let on_dead_nodes = pods.filter(|pod| simulation.is_on_a_dead_node(pod));
    on_dead_nodes.filter_map(|pod| Some(Resident { node: pod.node?, pod_type: pod.pod_type })).collect()
}

fn dead_nodes_under(pods: &[Resident]) -> Note {
    Note::DeadNodes(pods.iter().map(|pod| pod.node as usize).collect::<NodeSet>().count_ones(..))
}
