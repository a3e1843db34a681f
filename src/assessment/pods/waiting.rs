//! Whether a pod that the scheduler has refused only waits its turn.

use crate::assessment::context::Context;
use crate::cluster::{Cluster, Group, Member, NodeId, NodeSet, PodState, Quote, Staying, Text, Time, ids};
use crate::scheduler::lone_pod::existing;
use crate::scheduler::{LONE, LonePod};
use crate::simulate::cycle::{Autoscaling, Outcome, Recourse};
use crate::simulate::named_pod::{NamedPod, Surroundings};
use crate::simulate::picking::{Picker, Picking};

/// Twice the time after which Karpenter and Cluster Autoscaler give up on a node.
const LONGEST_LAUNCH: Time = 30 * 60;

/// What ends by itself, and then lets the pod in.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Gates,
    Scheduler,
    Termination,
    NewNode,
    /// Other pods that run once.
    Batch,
    /// The old pods that its own rollout will stop.
    Rollout,
}

impl Wait {
    /// For a pod without a node, by itself. `None` if it is stuck.
    pub fn of(context: Context, group: &Group, member: &Member) -> Option<Self> {
        let Context { cluster, settings, work, .. } = context;
        let spec = group.made_from.spec();
        if !spec.scheduling_gates.is_empty() {
            return Some(Self::Gates);
        }
        let pod = NamedPod::of(cluster, group, member);
        let said = cluster.unschedulable.get(&pod.namespace, &pod.name);
        let (autoscaling, mut picker) = (Autoscaling::new(settings), Picker::new(Picking::AtRandom, 0));
        let recourse = Recourse::PreemptionOrNewNode(&autoscaling);
        match (pod.schedule(Surroundings::of(cluster, work), recourse, &mut picker), said) {
            (Ok(Outcome::Bound(_) | Outcome::Preempts(_)) | Err(_), None) => Some(Self::Scheduler),
            (Ok(Outcome::Bound(pick)), Some(_)) => {
                are_being_cleared(cluster, &pick.feasible).then_some(Self::Termination)
            }
            (Ok(Outcome::Preempts(it)), Some(_)) => is_being_cleared(cluster, it.node).then_some(Self::Termination),
            (Ok(Outcome::NeedsNewNode(_, None)), _) if may_await_a_node(cluster, member, said) => Some(Self::NewNode),
            (Err(_), Some(_)) => spec.runs_once().then_some(Self::Batch),
            (Ok(_), _) => (spec.runs_once() && fits_after_batch_pods(context, group)).then_some(Self::Batch),
        }
    }
}

/// The scheduler's message must blame nodes. One from PreFilter, as for an unbound claim, does not.
pub fn may_await_a_node(cluster: &Cluster, pod: &Member, said: Option<&Quote>) -> bool {
    let blames = ["node(s)", "Insufficient ", "Too many pods", "no nodes available"];
    let is_overdue = pod.since > 0 && pod.since.saturating_add(LONGEST_LAUNCH) < cluster.present;
    !is_overdue && said.is_none_or(|Quote(why)| blames.iter().any(|words| why.contains(words)))
}

/// The scheduler counts a terminating pod, and the model does not.
pub fn are_being_cleared(cluster: &Cluster, nodes: &NodeSet) -> bool {
    ids(nodes).all(|node| is_being_cleared(cluster, node))
}

fn is_being_cleared(cluster: &Cluster, node: NodeId) -> bool {
    cluster.pods.on(node).map(|place| cluster.pods.at(place)).any(|(group, pod)| is_stopping(cluster, group, pod))
}

/// Whether it is terminating, and nothing says that it will stay so.
pub fn is_stopping(cluster: &Cluster, group: &Group, pod: &Member) -> bool {
    let is_overdue =
        |name: Text| cluster.lingering.get(&group.namespace, &name).is_some_and(|it| it.is_overdue_at(cluster.present));
    pod.state == PodState::Terminating
        && pod.node().and_then(|node| cluster.nodes.get(node)).is_some_and(|node| !node.dead)
        && !is_overdue(cluster.pods.name_of(group, pod))
}

fn fits_after_batch_pods(Context { cluster, work, .. }: Context, group: &Group) -> bool {
    let when_empty = LonePod::of(group).assuming(existing().staying(Staying::None), cluster, &cluster.nodes, &[], work);
    let hosts = when_empty.feasible_nodes(LONE, &[], &[], None);
    let others = ids(&hosts).flat_map(|node| cluster.pods.on(node)).map(|place| cluster.pods.group(place.group));
    let mut finishing: Vec<_> = others.filter(|other| other.runs_once()).collect();
    finishing.sort_unstable_by_key(|other| other.id);
    finishing.dedup_by_key(|other| other.id);
    !LonePod::of(group).model(cluster, &cluster.nodes, &finishing, work).feasible_nodes(LONE, &[], &[], None).is_clear()
}
