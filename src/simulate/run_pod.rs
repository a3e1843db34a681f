//! One of a workload's own pods in a run.

use std::collections::{BTreeMap, BTreeSet};

use super::pace::Pace;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::index::moved::Newcomers;
use crate::cluster::{NodeId, Nodes, Owner, Place, PodState, Time};
use crate::rollout::{OwnPod, Question, Simulation};
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::work::cost;

/// An old pod that is unready now is not counted on while anything else can happen.
const TO_RECOVER: u64 = 1 << 40;

/// In the order in which a ReplicaSet gives them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Unscheduled,
    /// It has a node once its victims have stopped, and may find another before that.
    Nominated,
    Starting,
    Ready,
    /// Deleted, which the scheduler has yet to hear.
    ChosenForDeletion,
    Terminating,
}

#[derive(Clone)]
pub struct RunPod {
    pub revision: usize,
    pub pod_type: PodTypeId,
    pub ordinal: Option<u32>,
    pub node: Option<NodeId>,
    /// The node that a DaemonSet made it for.
    pub target: Option<NodeId>,
    /// Which pod of the cluster it is, if it had its node before the run.
    pub stored: Option<Place>,
    pub stage: Stage,
    pub deletion_cost: i32,
    /// The server has set that cost in this run.
    pub is_ranked: bool,
    /// When it started, if that was before the run.
    pub since: Option<Time>,
    /// When it moves on by itself.
    pub(super) due: Option<u64>,
}

impl RunPod {
    /// The workload's pods as the cluster has them.
    pub fn stored(simulation: &Simulation) -> Vec<Self> {
        let can_be_made = |pod: PodTypeId| simulation.model.own.types[pod as usize].admitted.is_some();
        let pods = simulation.revisions.pods.iter().filter_map(|pod| {
            let makes = simulation.revisions.all[pod.revision].makes;
            let (stage, pod_type, due) = match pod.state {
                PodState::Unbound if can_be_made(pod.pod_type) => (Stage::Unscheduled, pod.pod_type, Some(0)),
                PodState::Unbound => (Stage::Unscheduled, makes?, Some(0)),
                PodState::Unready if simulation.revisions.is_old(pod.revision) => {
                    (Stage::Starting, pod.pod_type, Some(TO_RECOVER))
                }
                PodState::Unready => (Stage::Starting, pod.pod_type, Some(Pace::USUAL.to_start.start)),
                PodState::Ready => (Stage::Ready, pod.pod_type, None),
                PodState::Terminating => return None,
            };
            let (node, stored) = (pod.node, pod.node.and(Some(pod.place)));
            let (_, member) = simulation.question.cluster.pods.at(pod.place);
            let (deletion_cost, since) = (member.deletion_cost().value(), stored.map(|_| member.since));
            let new = Self::new(pod.revision, pod_type);
            Some(Self { ordinal: pod.ordinal, node, stored, stage, deletion_cost, since, due, ..new })
        });
        let mut pods: Vec<_> = pods.collect();
        // The order in which the cluster has them must not change what a seed draws.
        pods.sort_by_key(|pod| (pod.revision, pod.node, pod.ordinal, pod.stage, pod.deletion_cost, pod.since));
        pods
    }

    pub fn new(revision: usize, pod_type: PodTypeId) -> Self {
        Self {
            revision,
            pod_type,
            ordinal: None,
            node: None,
            target: None,
            stored: None,
            stage: Stage::Unscheduled,
            deletion_cost: 0,
            is_ranked: false,
            since: None,
            due: None,
        }
    }

    pub fn with_ordinal(self, ordinal: u32) -> Self {
        Self { ordinal: Some(ordinal), ..self }
    }

    pub fn made_for(self, node: NodeId) -> Self {
        Self { target: Some(node), ..self }
    }

    pub fn ready_on(self, node: NodeId) -> Self {
        Self { node: Some(node), stage: Stage::Ready, ..self }
    }

    pub fn resident(&self) -> Option<Resident> {
        Some(Resident { node: self.node?, pod_type: self.pod_type })
    }

    pub fn is_active(&self) -> bool {
        self.stage <= Stage::Ready
    }
}

/// The workload's stored pods that are no longer among those of a run.
pub fn replaced<'s>(simulation: &'s Simulation, pods: &[RunPod]) -> impl Iterator<Item = &'s OwnPod> {
    let kept: BTreeSet<_> = pods.iter().filter_map(|pod| pod.stored).collect();
    simulation.revisions.pods.iter().filter(move |pod| pod.state != PodState::Terminating && !kept.contains(&pod.place))
}

/// Makes a copy of the nodes show the pods of a run in place of the stored ones, as other workloads' pods meet them.
pub fn lay_over(simulation: &Simulation, pods: &[RunPod], nodes: &mut Nodes) {
    let Question { cluster, workload, work, .. } = simulation.question;
    _ = work.spend(cost::nodes_shared(nodes.all().len()) + 2 * cost::POD_MOVED * pods.len());
    for OwnPod { place, .. } in replaced(simulation, pods) {
        nodes.move_pod(cluster.pods.group(place.group), place.position, None, PodState::Terminating);
    }
    let mut by_type = BTreeMap::<_, Vec<_>>::new();
    for pod in pods.iter().filter(|pod| pod.stored.is_none()) {
        by_type.entry(pod.pod_type).or_default().push(pod.node);
    }
    for (pod_type, hosts) in by_type {
        nodes.add_pods(Newcomers {
            namespace: workload.namespace.clone(),
            owner: Owner::directly(&workload.id),
            shape: simulation.model.own.types[pod_type as usize].shape.clone(),
            made_from: MadeFrom::template(workload.template.clone()),
            nodes: hosts,
        });
    }
}
