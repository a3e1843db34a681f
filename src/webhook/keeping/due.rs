//! The deletion costs that one Deployment's pods should have and do not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use json_patch::Patch;
use serde_json::{Value, json};

use crate::assessment::{Context, modes};
use crate::cluster::fields::meta::DELETION_COST_KEY;
use crate::cluster::{Cluster, DeletionCost, Group, Member, PodState, Text, Workload, WorkloadId, WorkloadKind};
use crate::findings::edit::{add, entry, remove, test};
use crate::kinds::Spread;
use crate::live::cache::Key;

#[derive(Clone)]
pub struct Write {
    pub pod: Text,
    from: DeletionCost,
    /// `None` takes ours off.
    to: Option<i32>,
}

impl Write {
    /// It fails if the cost is no longer as the cache had it, so another's is never overwritten.
    pub fn json_patch(&self) -> Patch {
        let all = "/metadata/annotations";
        let path = entry(all, DELETION_COST_KEY);
        let is_unchanged = || test(&path, self.from.ours().map(|cost| cost.to_string()));
        Patch(match (self.from, self.to.map(|cost| cost.to_string())) {
            (DeletionCost::NoAnnotations, Some(cost)) => {
                vec![test(all, Value::Null), add(all, json!({DELETION_COST_KEY: cost}))]
            }
            (_, Some(cost)) => vec![is_unchanged(), add(&path, cost)],
            (_, None) => vec![is_unchanged(), remove(&path)],
        })
    }

    /// Whether the pod is still as it was before.
    pub fn is_outstanding(&self, cluster: &Cluster, namespace: &str) -> bool {
        let pod = cluster.pods.named(namespace, &self.pod);
        pod.is_some_and(|(_, pod)| pod.state != PodState::Terminating && pod.deletion_cost() == self.from)
    }
}

/// Those that have pods.
pub fn deployments(cluster: &Cluster) -> BTreeSet<Key> {
    let groups = cluster.pods.groups().filter(|group| group.owner.is_a(WorkloadKind::Deployment));
    groups.filter_map(|group| Some((group.namespace.clone(), group.owner.workload.as_ref()?.name.clone()))).collect()
}

/// Highest cost first, so that the pods still to be written are the ones that should go first.
pub fn writes(context: Context, (namespace, name): &Key, is_excluded: bool) -> Vec<Write> {
    let id = WorkloadId { kind: WorkloadKind::Deployment, name: name.clone() };
    let mut by_replica_set = BTreeMap::<_, Vec<_>>::new();
    for group in context.cluster.pods.of_workload(namespace, &id) {
        let staying = group.members.iter().filter(|pod| pod.state != PodState::Terminating);
        by_replica_set.entry(&group.owner.name).or_default().extend(staying.map(|pod| (group, pod)));
    }
    let mut writes = Vec::new();
    for mut pods in by_replica_set.into_values() {
        let spread = if is_excluded { None } else { spread_to_keep(context, &id, &pods) };
        let costs = match spread {
            Some(spread) => {
                // A pod that is not ready goes first whatever it costs.
                pods.retain(|(_, pod)| pod.state == PodState::Ready);
                let held = pods.iter().filter_map(|(_, pod)| Some((pod.node()?, pod.deletion_cost().ours())));
                spread.costs(&held.collect::<Vec<_>>()).into_iter().map(Some).collect()
            }
            None => vec![None; pods.len()],
        };
        let changed = pods.into_iter().zip(costs).filter(|((_, pod), cost)| pod.deletion_cost().ours() != *cost);
        let name_of = |group, pod| context.cluster.pods.name_of(group, pod);
        writes.extend(changed.map(|((group, pod), to)| Write {
            pod: name_of(group, pod),
            from: pod.deletion_cost(),
            to,
        }));
    }
    writes.sort_by_key(|write| Reverse(write.to));
    writes
}

/// Of one ReplicaSet's pods. Beside a cost that another wrote, ours would outweigh it.
fn spread_to_keep<'a>(context: Context<'a>, id: &WorkloadId, pods: &[(&Group, &Member)]) -> Option<Spread<'a>> {
    let (group, _) = pods.first()?;
    let spread = Spread::of(&context.cluster.nodes, group.made_from.spec(), &group.shape.labels, pods.len())?;
    let is_anothers = pods.iter().any(|(_, pod)| matches!(pod.deletion_cost(), DeletionCost::Others(_)));
    (!is_anothers && modes::is_ranked(context, deployment_of(context.cluster, id, group)?)).then_some(spread)
}

/// Pods are filed under the name in their ReplicaSet's, which for an adopted one need not be the Deployment's.
fn deployment_of<'c>(cluster: &'c Cluster, id: &WorkloadId, group: &Group) -> Option<&'c Workload> {
    let Group { namespace, owner, .. } = group;
    let owns = |it: &&Workload| cluster.revisions(namespace, &it.id).iter().any(|set| set.name == owner.name);
    let namesake = cluster.workload(namespace, id).filter(owns);
    namesake.or_else(|| cluster.workloads_in(namespace, WorkloadKind::Deployment).find(owns))
}
