//! What draining some nodes would do. They stay in the cluster, cordoned, as they do in an upgrade or an outage.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::exposure::Exposures;
use crate::cluster::Cluster;
use crate::cluster::fields::labels::Text;
use crate::cluster::records::pod::PodState;
use crate::cluster::records::workload::WorkloadId;
use crate::commands::audit::{Audited, BlockingBudget, Severity, assess_stored};
use crate::commands::report::Report;
use crate::findings::Judgement;
use crate::findings::finding::{Action, Finding};
use crate::findings::wording::{notes, running};
use crate::rollout::forecast::{Forecast, Verdict};
use crate::settings::Settings;
use crate::simulate::eviction::{Block, BudgetStatus, NamedPod};
use crate::simulate::world::{Seats, World};

/// With this many more nodes than there are pods to place, it does not matter which each gets.
const AMPLE: usize = 32;
/// After so many waves of evictions, the pods that a budget still holds go too, to show whether they would find a node.
const MOST_WAVES: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    pub nodes: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Text>,
    /// Whether every eviction is allowed and every pod comes back.
    pub verdict: Verdict,
    /// Pods that would have nowhere to go, as namespace/name.
    pub stranded_pods: BTreeSet<String>,
    /// Further pods that have none in some runs.
    pub pods_at_risk: BTreeSet<String>,
    /// Pods of no controller, or of one that is not known.
    pub unjudged_pods: BTreeSet<String>,
    /// Workloads that would stall, or might, and are better off today.
    pub workloads: Vec<Report>,
    /// Workloads that lose a pod, and whose verdict is `unknown`.
    pub unjudged_workloads: Vec<Report>,
    /// Workloads that have all their ready replicas on these nodes.
    pub wholly_lost: Vec<Lost>,
    pub blocking_budgets: Vec<BlockingBudget>,
    /// Those that block it in some orders of eviction, or unless their operator makes way.
    pub budgets_at_risk: Vec<BlockingBudget>,
    /// Why nothing can be said of the whole drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_judged: Option<Finding>,
    /// How many stranded pods each owner has.
    #[serde(skip)]
    pub stranded_by_owner: BTreeMap<String, usize>,
}

#[derive(Serialize)]
pub struct Lost {
    pub kind: &'static str,
    pub namespace: Text,
    pub name: Text,
    pub replicas: usize,
}

impl Drain {
    /// What could not be judged is no all-clear.
    pub fn fails(&self) -> bool {
        matches!(self.verdict, Verdict::Stalls | Verdict::Unknown) || self.workloads.iter().any(Report::stalls)
    }

    /// The worse, the greater.
    fn harm(&self) -> impl Ord + use<> {
        let lost = |are_several| self.wholly_lost.iter().filter(|lost| (lost.replicas > 1) == are_several).count();
        let at_risk = self.pods_at_risk.len() + self.budgets_at_risk.len();
        (
            self.fails(),
            self.stranded_pods.len(),
            self.blocking_budgets.len(),
            lost(true),
            self.workloads.len(),
            at_risk,
            lost(false),
        )
    }
}

/// Plays any number of drains on one cluster, and leaves that as it was.
pub struct Drains<'d> {
    cluster: &'d mut Cluster,
    settings: &'d Settings,
    seats: Seats,
    exposures: Exposures,
    /// The workloads that may stall today, of which only a certain stall is news.
    may_stall: BTreeSet<(Text, WorkloadId)>,
}

impl<'d> Drains<'d> {
    /// `audited` has every workload of the cluster.
    pub fn on(cluster: &'d mut Cluster, settings: &'d Settings, audited: &[Audited]) -> Self {
        let with = |is_chosen: fn(Severity) -> bool| {
            let reports = audited.iter().filter(move |entry| is_chosen(entry.severity)).map(|entry| &entry.report);
            reports.map(|it| (it.namespace.clone(), WorkloadId { kind: it.kind, name: it.name.clone() }))
        };
        let unstalled: Vec<_> = with(|severity| severity >= Severity::MayStall).collect();
        let may_stall = with(|severity| severity == Severity::MayStall).collect();
        let exposures = Exposures::of(cluster, settings, &unstalled);
        Self { seats: Seats::of(cluster), exposures, may_stall, cluster, settings }
    }

    /// Each set of nodes by itself, worst first. A set may have the name of its zone.
    pub fn each(&mut self, sets: impl Iterator<Item = (Option<Text>, Vec<Text>)>) -> Vec<Drain> {
        let mut drains: Vec<_> = sets.map(|(zone, nodes)| Drain { zone, ..self.of(nodes) }).collect();
        drains.sort_by_cached_key(|drain| (Reverse(drain.harm()), drain.nodes.clone()));
        drains
    }

    /// It shows the run that strands the fewest pods.
    pub fn of(&mut self, mut nodes: Vec<Text>) -> Drain {
        nodes.sort();
        let (mut drain, was_tight) = self.play(&nodes, 0);
        let pods = nodes.iter().map(|node| self.seats.count_on(node)).sum();
        let runs = if was_tight { super::runs(pods, self.cluster.nodes.count() * 4) } else { 1 };
        let mut by_run = vec![drain.stranded_pods.clone()];
        for seed in 1..runs {
            let mut world = World::new(self.cluster, self.settings, &self.seats, seed);
            evict_and_place(&mut world, &nodes, seed);
            by_run.push(world.stranded().map(|waiting| waiting.evicted.path()).collect());
        }
        if let Some(best) = (0..by_run.len()).min_by_key(|&run| by_run[run].len()).filter(|&best| best > 0) {
            drain = self.play(&nodes, best as u64).0;
        }
        let worse = by_run.into_iter().filter(|stranded| stranded.len() > drain.stranded_pods.len());
        drain.pods_at_risk = &worse.flatten().collect::<BTreeSet<_>>() - &drain.stranded_pods;
        if drain.verdict == Verdict::Completes && !drain.pods_at_risk.is_empty() {
            drain.verdict = Verdict::MayStall;
        }
        drain
    }

    /// Also says whether another run could end otherwise.
    fn play(&mut self, nodes: &[Text], seed: u64) -> (Drain, bool) {
        let mut world = World::new(self.cluster, self.settings, &self.seats, seed);
        let mut evicted: Vec<_> = nodes.iter().flat_map(|node| world.evictable_on(node)).collect();
        evicted.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        let budgets = budgets_over(&world.cluster, &evicted);
        let wholly_lost = wholly_lost(&world.cluster, &evicted);
        evict_and_place(&mut world, nodes, seed);

        let cluster = &*world.cluster;
        let stranded: Vec<_> = world.stranded().map(|waiting| &waiting.evicted).collect();
        let stranded_pods: BTreeSet<_> = stranded.iter().map(|pod| pod.path()).collect();
        let mut stranded_by_owner = BTreeMap::new();
        stranded.iter().for_each(|pod| *stranded_by_owner.entry(pod.owner_path()).or_default() += 1);
        let blocks =
            budgets.into_iter().filter_map(|budget| Some((budget.blocks(cluster, &evicted, &stranded_pods)?, budget)));
        let (at_risk, blocking): (Vec<_>, Vec<_>) = blocks.partition(|(block, budget)| !budget.surely_holds(block));
        let [budgets_at_risk, blocking_budgets] = [at_risk, blocking].map(|blocks| {
            let told = |(block, budget): (Block, BudgetStatus)| BlockingBudget {
                finding: running::drain_blocked(&budget, &block),
                namespace: budget.namespace,
                name: budget.name,
            };
            blocks.into_iter().map(told).collect::<Vec<_>>()
        });
        let not_judged = super::unread_kind(cluster).map(notes::drain_not_judged);
        let verdict = match () {
            () if !stranded.is_empty() || !blocking_budgets.is_empty() => Verdict::Stalls,
            () if !world.unjudged.is_empty() || not_judged.is_some() => Verdict::Unknown,
            () if !budgets_at_risk.is_empty() => Verdict::MayStall,
            () => Verdict::Completes,
        };
        let mut touched = cluster.nodes.none();
        touched.extend(
            nodes.iter().chain(world.destinations()).filter_map(|name| Some(cluster.nodes.id_of(name)? as usize)),
        );
        let stored = self
            .exposures
            .after(cluster, &evicted, &stranded, &touched)
            .into_iter()
            .filter_map(|it| cluster.workload(&it.namespace, &it.id));
        let stalling = stored.filter_map(|workload| {
            let Judgement { forecast, diagnosis, finding } =
                assess_stored(cluster, self.settings, workload, Judgement::of);
            let mut report =
                Report::new(workload, &forecast, Action::Warn, diagnosis.and(finding).into_iter().collect());
            report.waive(workload, self.settings);
            let is_news =
                report.stalls() || !self.may_stall.contains(&(workload.namespace.clone(), workload.id.clone()));
            Some(report).filter(|report| is_news && !report.findings.is_empty())
        });
        let is_unknown = |pod: &&NamedPod| {
            pod.pod.owner.workload.as_ref().is_none_or(|id| cluster.workload(&pod.namespace, id).is_none())
        };
        let drain = Drain {
            nodes: nodes.to_vec(),
            zone: None,
            verdict,
            stranded_pods,
            pods_at_risk: BTreeSet::new(),
            unjudged_pods: evicted.iter().filter(is_unknown).map(NamedPod::path).collect(),
            workloads: stalling.collect(),
            unjudged_workloads: unjudged_workloads(&world),
            wholly_lost,
            blocking_budgets,
            budgets_at_risk,
            not_judged,
            stranded_by_owner,
        };
        (drain, world.scheduling.was_tight)
    }
}

/// The first run takes the largest pods first, which fits most. The others draw their order by lot.
fn evict_and_place(world: &mut World, nodes: &[Text], seed: u64) {
    let mut evicted: Vec<_> = nodes.iter().flat_map(|node| world.evictable_on(node)).collect();
    match seed {
        0 => evicted.sort_by_key(|it| Reverse(["cpu", "memory"].map(|name| it.pod.shape.requests.amount(name)))),
        _ => {
            world.scheduling.random.shuffle(&mut evicted);
            world.queue_pending_pods();
        }
    }
    world.scheduling.ample = AMPLE + evicted.len().min(world.cluster.nodes.count() / 4);
    nodes.iter().for_each(|node| world.cordon(node));
    // A spread still counts the pods that a budget holds back, which opens nodes to the first to go.
    for wave in 0..=MOST_WAVES {
        let before = evicted.len();
        for pod in std::mem::take(&mut evicted) {
            let is_spread = pod.pod.made_from.spec().hard_spread().next().is_some();
            match wave < MOST_WAVES && is_spread && world.refusal(&pod, &[]).is_some() {
                true => evicted.push(pod),
                false if world.is_in_place(&pod) => world.evict(pod),
                false => {}
            }
        }
        if evicted.len() < before {
            world.schedule();
        }
    }
}

/// The pods are sorted.
fn budgets_over(cluster: &Cluster, evicted: &[NamedPod]) -> Vec<BudgetStatus> {
    let in_namespace = |pods: &[NamedPod]| {
        let namespace = &pods[0].namespace;
        let over_some = cluster
            .disruption_budgets
            .within(namespace)
            .filter(|(_, budget)| pods.iter().any(|pod| pod.is_under(budget)));
        over_some.map(|(name, budget)| BudgetStatus::of(cluster, namespace, name, budget)).collect::<Vec<_>>()
    };
    evicted.chunk_by(|a, b| a.namespace == b.namespace).flat_map(in_namespace).collect()
}

fn wholly_lost(cluster: &Cluster, evicted: &[NamedPod]) -> Vec<Lost> {
    let mut leaving = BTreeMap::new();
    for pod in evicted.iter().filter(|it| it.pod.state == PodState::Ready) {
        let owner = pod.pod.owner.workload.iter().filter(|id| id.kind.api().has_scale());
        owner.for_each(|id| *leaving.entry((&pod.namespace, id)).or_insert(0) += 1);
    }
    let is_all = |&((namespace, id), count): &((&Text, &WorkloadId), usize)| {
        let pods = cluster.pods.of_workload(namespace, id).flat_map(|group| &group.members);
        pods.filter(|pod| pod.state == PodState::Ready).count() == count
    };
    let lost = |((namespace, id), replicas): ((&Text, &WorkloadId), usize)| Lost {
        kind: id.kind.name(),
        namespace: namespace.clone(),
        name: id.name.clone(),
        replicas,
    };
    leaving.into_iter().filter(is_all).map(lost).collect()
}

fn unjudged_workloads(world: &World) -> Vec<Report> {
    let owners = world
        .unjudged
        .iter()
        .filter_map(|((namespace, _), (owner, why))| Some(((namespace, owner.workload.as_ref()?), *why)));
    let report = |((namespace, id), why): ((&Text, &WorkloadId), _)| {
        let (workload, forecast) = (world.cluster.workload(namespace, id)?, Forecast::unknown(why));
        Some(Report::new(
            workload,
            &forecast,
            Action::Allow,
            notes::not_judged(&world.cluster, workload, &forecast).into_iter().collect(),
        ))
    };
    owners.collect::<BTreeMap<_, _>>().into_iter().filter_map(report).collect()
}
