//! What the sudden loss of some nodes would do.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::stage::Stage;
use crate::cluster::{Cluster, NodeSet, PodState, Text, WorkloadId};
use crate::simulate::{NamedPod, Picking, World, outage};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    /// Pods that cannot run elsewhere until their node is back or deleted, as namespace/name.
    pub held_pods: BTreeSet<String>,
    /// Pods that are replaced, and have nowhere to go.
    pub stranded_pods: BTreeSet<String>,
    /// Pods that nothing makes again.
    pub lost_pods: BTreeSet<String>,
    /// Pods that are outside the model, or need a node that cannot be counted on. They are counted as serving in the end.
    pub unjudged_pods: BTreeSet<String>,
    /// Those that lose a pod, to the outage or to a preemption after it.
    pub workloads: Vec<Hit>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub kind: &'static str,
    pub namespace: Text,
    pub name: Text,
    pub replicas: u32,
    #[serde(skip)]
    pub serving_before: u32,
    pub serving_at_once: u32,
    pub serving_in_the_end: u32,
}

impl Hit {
    pub fn ends_short(&self) -> bool {
        self.serving_in_the_end < self.serving_before.min(self.replicas)
    }

    /// Replicas are there so that one loss does not take all.
    pub fn goes_down(&self) -> bool {
        self.replicas > 1 && self.serving_in_the_end == 0 && self.ends_short()
    }
}

/// For a workload, by namespace and id.
type Serving = BTreeMap<(Text, WorkloadId), u32>;

impl Outage {
    /// It shows the run that goes best, of so many at most.
    pub fn of(stage: &mut Stage, nodes: &[Text], picking: Picking, most_runs: u64) -> Self {
        let mut best = None::<(Self, Serving)>;
        for run in 0..most_runs {
            let mut world = stage.world(picking, run);
            let ending = Self::play(&mut world, nodes);
            let can_go_better = world.was_tight && !ending.0.stranded_pods.is_empty();
            let badness = |(outage, serving): &(Self, Serving)| {
                (serving.values().filter(|&&replicas| replicas == 0).count(), outage.stranded_pods.len())
            };
            if best.as_ref().is_none_or(|best| badness(&ending) < badness(best)) {
                best = Some(ending);
            }
            if !can_go_better {
                break;
            }
        }
        let (outage, in_the_end) = best.unwrap_or_default();
        let cluster = &*stage.cluster;
        let lost: NodeSet = nodes.iter().filter_map(|name| Some(cluster.nodes.id_of(name)? as usize)).collect();
        let hit = |((namespace, id), serving_in_the_end): ((Text, WorkloadId), u32)| {
            Some(Hit {
                kind: id.kind.name(),
                replicas: cluster.workload(&namespace, &id)?.replicas,
                serving_before: serving(cluster, &namespace, &id, &NodeSet::new()),
                serving_at_once: serving(cluster, &namespace, &id, &lost),
                serving_in_the_end,
                namespace,
                name: id.name,
            })
        };
        Self { workloads: in_the_end.into_iter().filter_map(hit).collect(), ..outage }
    }

    /// Without its workloads, of which it gives the replicas that serve in the end.
    fn play(world: &mut World, nodes: &[Text]) -> (Self, Serving) {
        let there: Vec<_> = nodes.iter().flat_map(|node| world.evictable_on(node)).collect();
        outage::play(world, nodes);
        let stranded: Vec<_> = world.stranded().map(|waiting| &waiting.pod).collect();
        let owners = there.iter().chain(&world.held).chain(stranded.iter().copied()).filter_map(|pod| {
            Some((pod.namespace.clone(), pod.pod.owner.workload.clone().filter(|id| id.kind.api().has_scale())?))
        });
        let count = |(namespace, id): (Text, WorkloadId)| {
            let replicas = serving(&world.cluster, &namespace, &id, &NodeSet::new());
            ((namespace, id), replicas)
        };
        let (held, lost): (Vec<_>, Vec<_>) = world.held.iter().partition(|pod| pod.gets_a_successor());
        let unjudged = world.unjudged.keys().map(|(namespace, name)| format!("{namespace}/{name}"));
        let outage = Self {
            held_pods: held.into_iter().map(NamedPod::path).collect(),
            lost_pods: lost.into_iter().map(NamedPod::path).collect(),
            unjudged_pods: unjudged.chain(world.at_risk().into_iter().flat_map(|(pods, _)| pods)).collect(),
            stranded_pods: stranded.iter().map(|pod| pod.path()).collect(),
            workloads: Vec::new(),
        };
        (outage, owners.collect::<BTreeSet<_>>().into_iter().map(count).collect())
    }

    pub fn fails(&self) -> bool {
        self.workloads.iter().any(Hit::goes_down)
    }
}

/// Its ready pods on nodes that are neither dead nor `lost`.
fn serving(cluster: &Cluster, namespace: &str, id: &WorkloadId, lost: &NodeSet) -> u32 {
    let pods = cluster.pods.of_workload(namespace, id).flat_map(|group| &group.members);
    let hosts = pods.filter(|pod| pod.state == PodState::Ready).filter_map(|pod| pod.node());
    hosts.filter(|&node| !cluster.nodes.is_dead(node) && !lost.contains(node as usize)).count() as u32
}
