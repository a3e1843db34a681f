//! What draining some nodes would do. They stay in the cluster, cordoned, as they do in an upgrade or an outage.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::audit::assess_stored;
use super::report::Report;
use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::pod::Pod;
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pods::Group;
use crate::cluster::record::{Kind, Record};
use crate::cluster::topology::{NodeId, NodeSet, ids};
use crate::cluster::workload::WorkloadId;
use crate::placement::filters::node_unschedulable::set_cordon;
use crate::policy::advice::Judgement;
use crate::policy::advice::finding::{Action, Finding};
use crate::policy::advice::wording::{notes, running};
use crate::policy::assessment::Assessor;
use crate::policy::assessment::eviction::{BudgetStatus, Evicted};
use crate::policy::assessment::evidence::cannot_create_pods;
use crate::policy::settings::Settings;
use crate::workloads::trace::{Frame, TraceGoal};
use crate::workloads::{Forecast, Phase, Unmodelled, Verdict};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    pub nodes: Vec<Text>,
    /// Pods that would have nowhere to go, as namespace/name.
    pub stranded_pods: BTreeSet<String>,
    /// Pods of other controllers, or of none.
    pub unjudged_pods: BTreeSet<String>,
    /// Workloads that are sound today, and would stall.
    pub workloads: Vec<Report>,
    /// Workloads that lose a pod, and whose verdict is `unknown`.
    pub unjudged_workloads: Vec<Report>,
    pub blocking_budgets: Vec<BlockingBudget>,
}

#[derive(Serialize)]
pub struct BlockingBudget {
    pub namespace: Text,
    pub name: Text,
    #[serde(flatten)]
    pub finding: Finding,
}

impl Drain {
    /// What could not be judged is no all-clear.
    pub fn fails(&self) -> bool {
        !self.stranded_pods.is_empty()
            || !self.blocking_budgets.is_empty()
            || !self.unjudged_workloads.is_empty()
            || self.workloads.iter().any(Report::stalls)
    }
}

/// Changes `cluster` into what it would be. `sound` are the workloads that do not stall today.
pub fn drain(cluster: &mut Cluster, settings: &Settings, drained: &NodeSet, sound: &[(Text, WorkloadId)]) -> Drain {
    let mut drain =
        Drain { nodes: ids(drained).map(|id| cluster.nodes.name(id).clone()).collect(), ..Drain::default() };
    drain.nodes.sort();
    let budgets = cluster.disruption_budgets.entries();
    let budgets: Vec<_> =
        budgets.map(|(namespace, name, budget)| BudgetStatus::of(cluster, namespace, name, budget)).collect();
    let evicted = evict(cluster, drained);

    let mut by_workload = BTreeMap::<_, Vec<&Evicted>>::new();
    for moved in &evicted {
        match moved.pod.owner.workload.as_ref().filter(|id| cluster.workload(&moved.namespace, id).is_some()) {
            Some(id) => by_workload.entry((moved.namespace.clone(), id.clone())).or_default().push(moved),
            None => _ = drain.unjudged_pods.insert(moved.path()),
        }
    }
    // They compete for the room that is left. Taking the largest first fits most.
    let mut by_size: Vec<_> = by_workload.into_iter().collect();
    by_size.sort_by_key(|(_, pods)| {
        std::cmp::Reverse(["cpu", "memory"].map(|name| pods[0].pod.shape.requests.amount(name)))
    });
    for ((namespace, id), pods) in by_size {
        let Some(workload) = cluster.workload(&namespace, &id) else { continue };
        let seats = match assess_stored(cluster, settings, workload, destination) {
            Destination::Nodes(seats) => seats,
            Destination::Somewhere => continue,
            Destination::Unknown(forecast) => {
                let finding = notes::not_judged(workload, &forecast).into_iter().collect();
                drain.unjudged_workloads.push(Report::new(workload, &forecast, Action::Allow, finding));
                continue;
            }
        };
        drain.stranded_pods.extend(pods.iter().skip(seats.len()).map(|moved| moved.path()));
        for (moved, seat) in pods.iter().zip(seats) {
            let pod = Pod { node: cluster.nodes.name(seat).clone(), ..moved.pod.clone() };
            cluster.set(Kind::Pod, &moved.namespace, &moved.name, Some(Record::Pod(pod)));
        }
    }

    for workload in sound.iter().filter_map(|(namespace, id)| cluster.workload(namespace, id)) {
        let Judgement { forecast, diagnosis, finding } = assess_stored(cluster, settings, workload, Judgement::of);
        drain
            .workloads
            .extend(diagnosis.map(|_| Report::new(workload, &forecast, Action::Warn, finding.into_iter().collect())));
    }
    for budget in budgets {
        let Some(block) = budget.blocks(cluster, &evicted, &drain.stranded_pods) else { continue };
        let finding = running::drain_blocked(&budget, &block);
        drain.blocking_budgets.push(BlockingBudget { namespace: budget.namespace, name: budget.name, finding });
    }
    drain.blocking_budgets.sort_by_key(|budget| (budget.namespace.clone(), budget.name.clone()));
    drain
}

/// Cordons the nodes and takes their pods out, but for those that each node has, which a drain leaves.
fn evict(cluster: &mut Cluster, drained: &NodeSet) -> Vec<Evicted> {
    let mut evicted = Vec::new();
    let is_evictable = |group: &&Group| group.owner.workload.as_ref().is_none_or(|id| id.kind.api().has_replicas);
    for group in cluster.pods.groups().filter(is_evictable) {
        for member in
            group.members.iter().filter(|member| member.seat().is_some_and(|node| drained.contains(node as usize)))
        {
            let pod = Pod {
                shape: PodShape::clone(&group.shape),
                owner: group.owner.clone(),
                node: Text::default(),
                state: member.state,
                has_started: member.has_started,
                unschedulable: None,
            };
            evicted.push(Evicted {
                namespace: group.namespace.clone(),
                name: cluster.pods.name_of(member).clone(),
                pod,
            });
        }
    }
    evicted.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    evicted.iter().for_each(|moved| cluster.remove(Kind::Pod, &moved.namespace, &moved.name));
    ids(drained).for_each(|id| set_cordon(&mut cluster.nodes, id, true));
    evicted
}

/// Where a workload's missing pods would go.
enum Destination {
    /// Pods beyond these find no node.
    Nodes(Vec<NodeId>),
    /// All find one, but which is left to an autoscaler or takes too long to work out.
    Somewhere,
    Unknown(Forecast),
}

fn destination(assessor: &Assessor) -> Destination {
    if cannot_create_pods(assessor.context.cluster, assessor.workload()) {
        return Destination::Nodes(Vec::new());
    }
    let plan = assessor.plan();
    let today = assessor.today.forecast(plan);
    let grown = assessor.with_growth(plan, today.clone());
    match (today.apply, grown.apply) {
        (Verdict::Stalls | Verdict::MayStall, Verdict::Completes) => return Destination::Somewhere,
        (Verdict::Completes, _) => {}
        (_, Verdict::Unknown) => return Destination::Unknown(grown),
        _ => {}
    }
    let Some(simulation) = assessor.today.after_preemption() else { return Destination::Nodes(Vec::new()) };
    let trace =
        assessor.controller().trace(simulation, plan, TraceGoal { through: Phase::Apply, seeks_a_stall: false });
    let Some(Frame { mut pods, .. }) = trace.and_then(|mut trace| trace.frames.pop()) else {
        return match today.apply {
            Verdict::Completes => Destination::Somewhere,
            _ => Destination::Unknown(Forecast::unknown(Unmodelled::OverBudget)),
        };
    };
    for resident in &simulation.model.own.residents {
        pods.iter().position(|pod| pod.node == resident.node).map(|index| pods.swap_remove(index));
    }
    Destination::Nodes(pods.into_iter().map(|pod| pod.node).collect())
}
