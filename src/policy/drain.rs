//! What draining some nodes would do. They stay in the cluster, cordoned, as they do in an upgrade or an outage.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Context;
use super::assessor::{Assessor, Scratch};
use super::check::{Action, Report};
use super::finding::{Code, Finding, counted};
use super::settings::Settings;
use super::validate::Judgement;
use crate::cluster::Cluster;
use crate::cluster::disruption::DisruptionBudget;
use crate::cluster::labels::Text;
use crate::cluster::pod::{Pod, PodState};
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pods::Group;
use crate::cluster::record::{Kind, Record};
use crate::cluster::topology::{NodeId, NodeSet, ids};
use crate::cluster::workload::{Workload, WorkloadId, WorkloadKind};
use crate::placement::budget::Budget;
use crate::placement::taints;
use crate::rollout::trace::Wish;
use crate::rollout::{Phase, Plan, Verdict};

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
    pub blocking_budgets: Vec<BlockingBudget>,
}

#[derive(Serialize)]
pub struct BlockingBudget {
    pub namespace: Text,
    pub name: Text,
    #[serde(flatten)]
    pub finding: Finding,
}

struct Evicted {
    namespace: Text,
    name: Text,
    pod: Pod,
}

impl Evicted {
    fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// Changes `cluster` into what it would be. `sound` are the workloads that do not stall today.
pub fn drain(cluster: &mut Cluster, settings: &Settings, drained: &NodeSet, sound: &[(Text, WorkloadId)]) -> Drain {
    let mut drain =
        Drain { nodes: ids(drained).map(|id| cluster.nodes.name(id).clone()).collect(), ..Drain::default() };
    drain.nodes.sort();
    let margins: Vec<_> = cluster
        .disruption_budgets
        .entries()
        .map(|(namespace, name, it)| (namespace.clone(), name.clone(), margin(cluster, namespace, it)))
        .collect();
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
        let seats = cluster.workload(&namespace, &id).and_then(|workload| seats(cluster, settings, workload));
        let Some(seats) = seats else { continue };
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
    for (namespace, name, margin) in margins {
        let why = blocks(cluster, &namespace, &name, margin, &evicted, &drain.stranded_pods);
        let finding = why.map(|why| {
            Finding::new(
                Code::DrainBlocked,
                format!("PodDisruptionBudget {namespace}/{name} would block the drain: {why}."),
            )
        });
        drain.blocking_budgets.extend(finding.map(|finding| BlockingBudget { namespace, name, finding }));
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

/// The nodes that the workload's missing pods would get. `None` if that is left to an autoscaler, or unknown.
fn seats(cluster: &Cluster, settings: &Settings, workload: &Workload) -> Option<Vec<NodeId>> {
    with_assessor(cluster, settings, workload, |assessor| {
        let plan = Plan::of(workload);
        let today = assessor.today.verdicts(plan);
        let simulation = assessor.today.after_preemption();
        if today.apply == Verdict::Unknown
            || (today.apply != Verdict::Completes && assessor.verdicts(plan).apply == Verdict::Completes)
        {
            return None;
        }
        let Some(simulation) = simulation else { return Some(Vec::new()) };
        let mut pods = simulation.trace(plan, Wish { through: Phase::Apply, seeks_a_stall: false })?.frames.pop()?.pods;
        for resident in &simulation.scene.residents {
            pods.iter().position(|pod| pod.node == resident.node).map(|index| pods.swap_remove(index));
        }
        Some(pods.into_iter().map(|pod| pod.node).collect())
    })
}

/// How many healthy pods the budget can lose, as the disruption controller counts.
fn margin(cluster: &Cluster, namespace: &str, budget: &DisruptionBudget) -> i64 {
    let groups: Vec<_> =
        budget.selector.iter().flat_map(|selector| cluster.pods.matching(namespace, selector)).collect();
    let healthy =
        groups.iter().flat_map(|group| &group.members).filter(|pod| pod.state == PodState::Ready).count() as i64;
    let owners: BTreeSet<_> = groups.iter().filter_map(|group| group.owner.workload.as_ref()).collect();
    let expected = owners
        .iter()
        .filter_map(|id| cluster.workload(namespace, id))
        .fold(0_u32, |sum, it| sum.saturating_add(it.replicas));
    let wanted = match (budget.min_available, budget.max_unavailable) {
        (Some(least), _) => least.rounded_up(expected),
        (None, Some(most)) => expected.saturating_sub(most.rounded_up(expected)),
        (None, None) => 0,
    };
    healthy - i64::from(wanted)
}

fn blocks(
    cluster: &Cluster,
    namespace: &Text,
    name: &Text,
    margin: i64,
    evicted: &[Evicted],
    stranded: &BTreeSet<String>,
) -> Option<String> {
    let covers = |budget: &DisruptionBudget, it: &Evicted| {
        budget.selector.as_ref().is_some_and(|selector| selector.matches(&it.pod.shape.labels))
    };
    let budget = cluster.disruption_budgets.get(namespace, name)?;
    let nearby = &evicted[evicted.partition_point(|it| it.namespace < *namespace)
        ..evicted.partition_point(|it| it.namespace <= *namespace)];
    let covered: Vec<_> = nearby.iter().filter(|it| it.pod.state == PodState::Ready && covers(budget, it)).collect();
    let mut others = cluster.disruption_budgets.within(namespace).filter(|(other, _)| *other != name);
    if let Some((other, _)) = others.find(|(_, other)| covered.iter().any(|it| covers(other, it))) {
        return Some(format!("it shares a pod with {other}, and the API server evicts no pod that has two budgets"));
    }
    // The last eviction needs a margin of one, after the earlier ones that were never replaced.
    let lost = covered.iter().filter(|it| it.pod.owner.name.is_empty() || stranded.contains(&it.path())).count() as i64;
    match margin {
        _ if covered.is_empty() => None,
        ..=0 => Some("it allows no disruption".into()),
        _ => (lost > margin).then(|| {
            format!("it allows {}, and {} would never be replaced", counted(margin, "disruption"), counted(lost, "pod"))
        }),
    }
}
