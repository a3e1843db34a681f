//! Conditions and Events by which the cluster reports a stuck workload. They override the model. A pod that is
//! Pending only until another has terminated does not count.

use super::assessor::Assessor;
use super::context::Context;
use crate::cluster::{Cluster, Distress, Group, NodeId, PodState, Quote, Text, ids};
use crate::rollout::refusals::last_refusal;
use crate::rollout::{Forecast, Simulation, Verdict};
use crate::scheduler::{LONE, LonePod};

pub enum Evidence<'a> {
    PodsRefused(&'a Quote),
    /// Pods are missing and no Event says why, so their controller may only be a moment behind.
    PodsMissing {
        existing: u32,
        wanted: u32,
    },
    Unschedulable {
        pod: Text,
        why: &'a Quote,
    },
    Overdue(&'a Quote),
}

impl<'a> Evidence<'a> {
    /// The most specific evidence. `stalls` is whether the model finds a stall that no new node cures.
    pub fn against(assessor: &Assessor<'a>, stalls: bool) -> Option<Self> {
        let cluster = assessor.context.cluster;
        let workload = assessor.workload();
        let awaits_a_node = |why: &Quote| {
            is_about_nodes(why) && ((!stalls && assessor.growth().is_coming()) || assessor.growth().is_under_way)
        };
        // A Job's pod may be Pending only until another Job pod finishes.
        let takes_turns =
            workload.api().runs_once && !stalls && cluster.pods.of_jobs().any(|it| it.active_nodes().next().is_some());
        let may_wait = !stalls && !matches!(workload.distress.as_deref(), Some(Distress::ProgressDeadlineExceeded(_)));
        let groups = cluster.pods.of_workload(&workload.namespace, &workload.id).filter(|group| {
            refused_in(cluster, group).next().is_some()
                && !takes_turns
                && !(may_wait && waits_its_turn(assessor, group))
        });
        let unschedulable = groups.flat_map(|group| refused_in(cluster, group)).filter(|(_, why)| !awaits_a_node(why));
        let pending =
            unschedulable.min_by_key(|(pod, _)| pod.clone()).map(|(pod, why)| Self::Unschedulable { pod, why });
        match workload.distress.as_deref() {
            Some(Distress::OverQuota(_))
                if may_wait && (has_a_pod_stopping(assessor) || can_continue_rollout(assessor)) =>
            {
                pending
            }
            Some(Distress::ReplicaFailure(why) | Distress::OverQuota(why)) => Some(Self::PodsRefused(why)),
            Some(Distress::ProgressDeadlineExceeded(what)) => pending.or(Some(Self::Overdue(what))),
            Some(&Distress::PodsMissing { existing, wanted }) => {
                // A DaemonSet's counts leave out its Pending pods.
                let pods: usize =
                    cluster.pods.of_workload(&workload.namespace, &workload.id).map(|group| group.members.len()).sum();
                let missing =
                    last_refusal(cluster, workload).map_or(Self::PodsMissing { existing, wanted }, Self::PodsRefused);
                pending.or((pods < wanted as usize).then_some(missing))
            }
            Some(Distress::BetweenPods) => pending.or(last_refusal(cluster, workload).map(Self::PodsRefused)),
            None => pending,
        }
    }

    pub fn is_certain(&self) -> bool {
        !matches!(self, Self::PodsMissing { existing: 1.., .. })
    }

    /// Otherwise its pods exist.
    pub fn is_about_creation(&self) -> bool {
        matches!(self, Self::PodsRefused(_) | Self::PodsMissing { .. })
    }
}

/// Whether it has a pod without a node, for which an autoscaler is to make one.
pub fn awaits_new_nodes(assessor: &Assessor) -> bool {
    let (cluster, workload) = (assessor.context.cluster, assessor.workload());
    let mut groups = cluster.pods.of_workload(&workload.namespace, &workload.id);
    groups.any(|group| refused_in(cluster, group).next().is_some()) && assessor.growth().is_coming()
}

/// The pods for which the scheduler has found no node, each with what it says.
fn refused_in<'a>(cluster: &'a Cluster, group: &'a Group) -> impl Iterator<Item = (Text, &'a Quote)> {
    let names = cluster.pods.names_in(group, |pod| pod.state == PodState::Unbound);
    names.filter_map(|name| cluster.unschedulable.get(&group.namespace, &name).map(|why| (name, why)))
}

/// Whether only terminating pods keep these pods from a node. The scheduler counts a terminating pod, and the
/// model does not. Where the model has a node for them and nothing is stopping, the scheduler knows better.
fn waits_its_turn(assessor: &Assessor, group: &Group) -> bool {
    let Context { cluster, work, .. } = assessor.context;
    let feasible = LonePod::of(group).model(cluster, &cluster.nodes, &[], work).feasible_nodes(LONE, &[], &[], None);
    if feasible.is_clear() {
        return can_continue_rollout(assessor);
    }
    let is_being_cleared = |node| cluster.pods.has_terminating_on(node) && is_alive(cluster, node);
    has_a_pod_stopping(assessor) || ids(&feasible).all(is_being_cleared)
}

fn has_a_pod_stopping(assessor: &Assessor) -> bool {
    let (cluster, workload) = (assessor.context.cluster, assessor.workload());
    let mut pods = cluster.pods.of_workload(&workload.namespace, &workload.id).flat_map(|group| &group.members);
    pods.any(|pod| pod.state == PodState::Terminating && pod.node().is_some_and(|node| is_alive(cluster, node)))
}

/// Whether a rollout is under way that can go on from here, and so will stop more old pods.
fn can_continue_rollout(assessor: &Assessor) -> bool {
    let is_under_way = !assessor.workload().paused && assessor.today.simulation().is_some_and(Simulation::has_old_pods);
    is_under_way && {
        let Forecast { apply, note, .. } = assessor.today.forecast(assessor.plan());
        apply == Verdict::Completes || (apply == Verdict::MayStall && note.is_none())
    }
}

fn is_alive(cluster: &Cluster, node: NodeId) -> bool {
    cluster.nodes.get(node).is_some_and(|node| !node.dead)
}

/// Whether the scheduler's message blames nodes. One from PreFilter, as for an unbound claim, does not.
fn is_about_nodes(Quote(why): &Quote) -> bool {
    ["node(s)", "Insufficient ", "Too many pods", "no nodes available"].iter().any(|words| why.contains(words))
}
