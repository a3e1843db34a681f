//! What draining some nodes would do. They stay in the cluster, cordoned, as they do in an upgrade or an outage.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Context;
use super::assessor::{Assessor, Scratch};
use super::check::{Action, Report};
use super::eviction::{BudgetStatus, Evicted};
use super::evidence::cannot_create_pods;
use super::finding::{Code, Finding};
use super::settings::Settings;
use super::validate::{Judgement, not_judged};
use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::pod::Pod;
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pods::Group;
use crate::cluster::record::{Kind, Record};
use crate::cluster::topology::{NodeId, NodeSet, ids};
use crate::cluster::workload::{Workload, WorkloadId, WorkloadKind};
use crate::placement::budget::Budget;
use crate::placement::taints;
use crate::rollout::trace::{Frame, Wish};
use crate::rollout::{Phase, Plan, Verdict, Verdicts};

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
    for it in &evicted {
        match it.pod.owner.workload.as_ref().filter(|id| cluster.workload(&it.namespace, id).is_some()) {
            Some(id) => by_workload.entry((it.namespace.clone(), id.clone())).or_default().push(it),
            None => _ = drain.unjudged_pods.insert(it.path()),
        }
    }
    // They compete for the room that is left. Taking the largest first fits most.
    let mut by_size: Vec<_> = by_workload.into_iter().collect();
    by_size.sort_by_key(|(_, pods)| {
        std::cmp::Reverse(["cpu", "memory"].map(|name| pods[0].pod.shape.requests.amount(name)))
    });
    for ((namespace, id), pods) in by_size {
        let Some(workload) = cluster.workload(&namespace, &id) else { continue };
        let seats = match with_assessor(cluster, settings, workload, destination) {
            Destination::Nodes(seats) => seats,
            Destination::Somewhere => continue,
            Destination::Unknown(verdicts) => {
                let finding = not_judged(workload, &verdicts).into_iter().collect();
                drain.unjudged_workloads.push(Report::new(workload, &verdicts, Action::Allow, finding));
                continue;
            }
        };
        drain.stranded_pods.extend(pods.iter().skip(seats.len()).map(|it| it.path()));
        for (it, seat) in pods.iter().zip(seats) {
            let pod = Pod { node: cluster.nodes.name(seat).clone(), ..it.pod.clone() };
            cluster.set(Kind::Pod, &it.namespace, &it.name, Some(Record::Pod(pod)));
        }
    }

    for workload in sound.iter().filter_map(|(namespace, id)| cluster.workload(namespace, id)) {
        let Judgement { verdicts, stall, finding } = with_assessor(cluster, settings, workload, Judgement::of);
        drain
            .workloads
            .extend(stall.map(|_| Report::new(workload, &verdicts, Action::Warn, finding.into_iter().collect())));
    }
    for budget in budgets {
        let Some(why) = budget.blocks(cluster, &evicted, &drain.stranded_pods) else { continue };
        let BudgetStatus { namespace, name, .. } = budget;
        let message = format!("PodDisruptionBudget {namespace}/{name} would block the drain: {why}.");
        drain.blocking_budgets.push(BlockingBudget {
            namespace,
            name,
            finding: Finding::new(Code::DrainBlocked, message),
        });
    }
    drain.blocking_budgets.sort_by_key(|it| (it.namespace.clone(), it.name.clone()));
    drain
}

fn with_assessor<T>(
    cluster: &Cluster,
    settings: &Settings,
    workload: &Workload,
    ask: impl FnOnce(&Assessor) -> T,
) -> T {
    let (budget, scratch) = (Budget::new(Budget::FULL), Scratch::default());
    ask(&Assessor::new(Context { cluster, settings, fresh: true, budget: &budget }, workload, Some(workload), &scratch))
}

/// Cordons the nodes and takes their pods out, but for those of DaemonSets, which a drain leaves.
fn evict(cluster: &mut Cluster, drained: &NodeSet) -> Vec<Evicted> {
    let mut evicted = Vec::new();
    let is_evictable =
        |group: &&Group| group.owner.workload.as_ref().is_none_or(|id| id.kind != WorkloadKind::DaemonSet);
    for group in cluster.pods.groups().filter(is_evictable) {
        for member in group.members.iter().filter(|it| it.seat().is_some_and(|node| drained.contains(node as usize))) {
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
    evicted.iter().for_each(|it| cluster.remove(Kind::Pod, &it.namespace, &it.name));
    ids(drained).for_each(|id| taints::set_cordon(&mut cluster.nodes, id, true));
    evicted
}

/// Where a workload's missing pods would go.
enum Destination {
    /// Pods beyond these find no node.
    Nodes(Vec<NodeId>),
    /// All find one, but which is left to an autoscaler or takes too long to work out.
    Somewhere,
    Unknown(Verdicts),
}

fn destination(assessor: &Assessor) -> Destination {
    if cannot_create_pods(assessor.context.cluster, assessor.workload()) {
        return Destination::Nodes(Vec::new());
    }
    let plan = Plan::of(assessor.workload());
    let today = assessor.today.verdicts(plan);
    let grown = assessor.with_growth(plan, today.clone());
    match (today.apply, grown.apply) {
        (Verdict::Stalls | Verdict::MayStall, Verdict::Completes) => return Destination::Somewhere,
        (Verdict::Completes, _) => {}
        (_, Verdict::Unknown) => return Destination::Unknown(grown),
        _ => {}
    }
    let Some(simulation) = assessor.today.after_preemption() else { return Destination::Nodes(Vec::new()) };
    let trace = simulation.trace(plan, Wish { through: Phase::Apply, seeks_a_stall: false });
    let Some(Frame { mut pods, .. }) = trace.and_then(|mut trace| trace.frames.pop()) else {
        return match today.apply {
            Verdict::Completes => Destination::Somewhere,
            _ => Destination::Unknown(Verdicts::unknown("it has too many possible placements to try")),
        };
    };
    for resident in &simulation.scene.residents {
        pods.iter().position(|pod| pod.node == resident.node).map(|index| pods.swap_remove(index));
    }
    Destination::Nodes(pods.into_iter().map(|pod| pod.node).collect())
}
