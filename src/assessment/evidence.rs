//! Conditions and Events by which the cluster reports a stuck workload. They override the model. A pod that is
//! Pending only until another has terminated does not count.

use super::assessor::Assessor;
use super::context::Context;
use super::pods::ailing::{Ailing, Ailment};
use super::pods::waiting::{are_being_cleared, is_stopping, may_await_a_node};
use crate::cluster::{Cluster, Distress, Group, Member, PodState, Quote, Text, WorkloadKind};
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
    /// The first pod that holds it up, and how many others do.
    Ailing {
        pod: Ailing<'a>,
        others: usize,
    },
    InvalidSpec(&'a Quote),
    Aborted(&'a Quote),
}

impl<'a> Evidence<'a> {
    /// The most specific evidence. `stalls` is whether the model finds a stall that no new node cures.
    pub fn against(assessor: &Assessor<'a>, stalls: bool) -> Option<Self> {
        let cluster = assessor.context.cluster;
        let workload = assessor.workload();
        let awaits_a_node = |pod: &Member, why: &Quote| {
            may_await_a_node(cluster, pod, Some(why))
                && ((!stalls && assessor.growth().is_coming()) || assessor.growth().is_under_way)
        };
        // A Job's pod may be Pending only until another Job pod finishes.
        let takes_turns =
            workload.api().runs_once && !stalls && cluster.pods.of_jobs().any(|it| it.active_nodes().next().is_some());
        let is_overdue = matches!(workload.distress.as_deref(), Some(Distress::ProgressDeadlineExceeded(_)));
        let may_wait = !stalls && !is_overdue;
        let groups = cluster.pods.of_workload(&workload.namespace, &workload.id).filter(|group| {
            refused_in(cluster, group).next().is_some()
                && !takes_turns
                && !(may_wait && waits_its_turn(assessor, group))
        });
        let refused = groups.flat_map(|group| refused_in(cluster, group));
        let unschedulable = refused.filter(|(_, pod, why)| !awaits_a_node(pod, why));
        let first = unschedulable.min_by_key(|(name, ..)| name.clone());
        let pending = first.map(|(pod, _, why)| Self::Unschedulable { pod, why });
        // A pod that fails keeps old pods from going, and with them the room or the quota that the next new one needs.
        let ailing = ailing(assessor, is_overdue && !stalls);
        match workload.distress.as_deref() {
            Some(Distress::InvalidSpec(why)) => Some(Self::InvalidSpec(why)),
            Some(Distress::Aborted(why)) => Some(Self::Aborted(why)),
            _ if ailing.is_some() => ailing,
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

    /// Of the pods that are to blame.
    pub fn among(mut pods: Vec<Ailing<'a>>, is_to_blame: impl Fn(&Ailing) -> bool) -> Option<Self> {
        pods.retain(is_to_blame);
        let others = pods.len().checked_sub(1)?;
        pods.into_iter().min_by_key(|pod| !pod.holds_up_its_owner).map(|pod| Self::Ailing { pod, others })
    }

    /// The pod that it is about.
    pub fn into_pod(self) -> Option<Text> {
        match self {
            Self::Unschedulable { pod, .. } | Self::Ailing { pod: Ailing { name: pod, .. }, .. } => Some(pod),
            _ => None,
        }
    }

    /// Whether it is one that the model, which takes every pod to start and to stop, knows nothing of.
    pub fn is_beyond_the_model(&self) -> bool {
        matches!(self, Self::Ailing { .. } | Self::InvalidSpec(_) | Self::Aborted(_))
    }

    pub fn is_certain(&self) -> bool {
        !matches!(self, Self::PodsMissing { existing: 1.., .. })
    }

    /// Otherwise its pods exist.
    pub fn is_about_creation(&self) -> bool {
        matches!(self, Self::PodsRefused(_) | Self::PodsMissing { .. })
    }
}

/// Past the progress deadline, being slow is enough.
fn ailing<'a>(assessor: &Assessor<'a>, is_overdue: bool) -> Option<Evidence<'a>> {
    let (cluster, workload) = (assessor.context.cluster, assessor.workload());
    let waits_for_each = workload.strategy.is_rolling() && workload.stateful.as_ref().is_some_and(|set| !set.parallel);
    // An old pod that fails is what an update is there to replace.
    let is_to_be_replaced = |name: &Text| {
        let old_types = assessor.today.simulation().filter(|_| !waits_for_each && !workload.api().runs_once);
        old_types.zip(cluster.pods.named(&workload.namespace, name)).is_some_and(|(simulation, (group, _))| {
            group.shape.labels.get(workload.api().revision_key).map_or("", Text::as_str)
                != simulation.revisions.submitted_hash
        })
    };
    let is_to_blame = |pod: &Ailing| match pod.ailment {
        Ailment::Unready(_) => (pod.is_stuck || is_overdue) && !is_to_be_replaced(&pod.name),
        // The model tells of these, with all their nodes.
        Ailment::OnADeadNode { .. } if workload.id.kind == WorkloadKind::DaemonSet => false,
        Ailment::Terminating(_) if is_overdue && !workload.strategy.is_rolling() => pod.is_stuck,
        _ => pod.holds_up_its_owner,
    };
    Evidence::among(Ailing::all_of(cluster, workload), is_to_blame)
}

/// Whether it has a pod without a node, for which an autoscaler is to make one.
pub fn awaits_new_nodes(assessor: &Assessor) -> bool {
    let (cluster, workload) = (assessor.context.cluster, assessor.workload());
    let mut groups = cluster.pods.of_workload(&workload.namespace, &workload.id);
    groups.any(|group| refused_in(cluster, group).next().is_some()) && assessor.growth().is_coming()
}

/// The pods for which the scheduler has found no node, each with what it says.
fn refused_in<'a>(cluster: &'a Cluster, group: &'a Group) -> impl Iterator<Item = (Text, &'a Member, &'a Quote)> {
    group.members.iter().filter(|pod| pod.state == PodState::Unbound).filter_map(|pod| {
        let name = cluster.pods.name_of(group, pod);
        cluster.unschedulable.get(&group.namespace, &name).map(|why| (name, pod, why))
    })
}

/// Whether only terminating pods keep these pods from a node. Where the model has a node for them and nothing is
/// stopping, the scheduler knows better.
fn waits_its_turn(assessor: &Assessor, group: &Group) -> bool {
    let Context { cluster, work, .. } = assessor.context;
    let feasible = LonePod::of(group).model(cluster, &cluster.nodes, &[], work).feasible_nodes(LONE, &[], &[], None);
    if feasible.is_clear() {
        return can_continue_rollout(assessor);
    }
    has_a_pod_stopping(assessor) || are_being_cleared(cluster, &feasible)
}

fn has_a_pod_stopping(assessor: &Assessor) -> bool {
    let (cluster, workload) = (assessor.context.cluster, assessor.workload());
    let mut groups = cluster.pods.of_workload(&workload.namespace, &workload.id);
    groups.any(|group| group.members.iter().any(|pod| is_stopping(cluster, group, pod)))
}

/// Whether a rollout is under way that can go on from here, and so will stop more old pods.
fn can_continue_rollout(assessor: &Assessor) -> bool {
    let is_under_way = !assessor.workload().paused && assessor.today.simulation().is_some_and(Simulation::has_old_pods);
    is_under_way && {
        let Forecast { apply, note, .. } = assessor.today.forecast(assessor.plan());
        apply == Verdict::Completes || (apply == Verdict::MayStall && note.is_none())
    }
}
