//! What the loss of some nodes would do: a drain, after which they stay in the cluster cordoned, and an outage.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::exposure::Exposures;
use super::outage::Outage;
use super::stage::{Stage, runs, uncertain_nodes, unplaced};
use crate::assessment::Severity;
use crate::cluster::{Cluster, PodState, Text, WorkloadId};
use crate::commands::audit::{Audited, BlockingBudget, assess_stored};
use crate::commands::report::Report;
use crate::findings::wording::rehearsals::upgrade;
use crate::findings::wording::{notes, running};
use crate::findings::{Action, Finding, Judgement};
use crate::rollout::{Forecast, Verdict};
use crate::settings::Settings;
use crate::simulate::obstacles::Met;
use crate::simulate::world::Awaits;
use crate::simulate::{Block, BudgetStatus, Hold, NamedPod, Picking, World, drain};

/// With this many more nodes than there are pods to place, it does not matter which each gets.
const AMPLE: usize = 32;
const MOST_TOLD: usize = 20;

/// Nodes that are lost together.
pub struct Loss {
    pub nodes: Vec<Text>,
    /// Those that are lost as a whole, and so get no new nodes.
    pub zones: Vec<Text>,
}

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
    /// Further pods that have none in some runs, or only a new node that cannot be counted on.
    pub pods_at_risk: BTreeSet<String>,
    #[serde(skip)]
    pub awaits_uncertain_nodes: bool,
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
    /// What else is in its way.
    pub findings: Vec<Finding>,
    /// Those that `kubectl drain` needs.
    pub kubectl_flags: BTreeSet<&'static str>,
    /// What happens if the nodes turn unreachable instead.
    pub outage: Outage,
    #[serde(skip)]
    pub obstacles: Vec<Met>,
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
        matches!(self.verdict, Verdict::Stalls | Verdict::Unknown)
            || self.workloads.iter().any(Report::stalls)
            || self.outage.fails()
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
            at_risk + self.findings.len(),
            self.outage.workloads.iter().filter(|hit| hit.ends_short()).count(),
            lost(false),
        )
    }
}

/// Plays any number of drains on one cluster, and leaves that as it was.
pub struct Drains<'d> {
    stage: Stage<'d>,
    exposures: Exposures,
    /// The workloads that may stall today, of which only a certain stall is news.
    may_stall: BTreeSet<(Text, WorkloadId)>,
}

impl<'d> Drains<'d> {
    /// `audited` has every workload of the cluster.
    pub fn on(cluster: &'d mut Cluster, settings: &'d Settings, audited: &[Audited]) -> Self {
        let with = |is_chosen: fn(Severity) -> bool| {
            let reports = audited.iter().filter(move |entry| is_chosen(entry.severity)).map(|entry| &entry.report);
            reports.map(|it| (it.namespace.clone(), WorkloadId { kind: it.judged_as, name: it.name.clone() }))
        };
        let unstalled: Vec<_> = with(|severity| severity >= Severity::MayStall).collect();
        let may_stall = with(|severity| severity == Severity::MayStall).collect();
        let exposures = Exposures::of(cluster, settings, &unstalled);
        Self { stage: Stage::new(cluster, settings), exposures, may_stall }
    }

    /// Each by itself, worst first. It is one node, or one zone.
    pub fn each(&mut self, losses: Vec<Loss>) -> Vec<Drain> {
        let drains = losses.into_iter().map(|loss| Drain { zone: loss.zones.first().cloned(), ..self.of(loss) });
        let mut drains: Vec<_> = drains.collect();
        drains.sort_by_cached_key(|drain| (Reverse(drain.harm()), drain.nodes.clone()));
        drains
    }

    /// It shows the run that goes best, and what else goes wrong in the others.
    pub fn of(&mut self, Loss { mut nodes, zones }: Loss) -> Drain {
        nodes.sort();
        self.stage.lost_zones = zones;
        let (pods, node_count) = (self.stage.pods_on(&nodes), self.stage.cluster.nodes.count());
        let picking = Picking::ByScoreBelow(AMPLE + pods.min(node_count / 4));
        let (mut drain, first) = self.describe(&nodes, picking, 0);
        let most_runs = runs(pods, node_count * 4);
        let runs = if first.was_tight { most_runs } else { 1 };
        let mut endings = vec![first];
        endings.extend((1..runs).map(|run| Ending::of(&mut self.stage.world(picking, run), &nodes)));
        let badness = |it: &Ending| {
            (it.stranded.len(), it.holds.iter().filter(|hold| hold.is_certain()).count(), it.at_risk.len())
        };
        let best = (0..endings.len()).min_by_key(|&run| badness(&endings[run])).unwrap_or(0);
        if best > 0 {
            drain = self.describe(&nodes, picking, best as u64).0;
        }
        let worse = endings.iter().filter(|ending| ending.stranded.len() > drain.stranded_pods.len());
        let unlucky: Vec<_> = worse.flat_map(|ending| &ending.stranded - &drain.stranded_pods).collect();
        drain.pods_at_risk.extend(unlucky);
        // Another order of the same pods may need a node where the best one does not.
        if drain.pods_at_risk.is_empty() {
            drain.pods_at_risk = endings.iter().flat_map(|ending| &ending.at_risk - &drain.stranded_pods).collect();
        }

        let mut budgets = BTreeMap::new();
        let blocking = endings[best].holds.iter().filter(|hold| hold.is_certain()).map(|hold| (hold, Verdict::Stalls));
        let others = endings.iter().flat_map(|ending| &ending.holds).map(|hold| (hold, Verdict::MayStall));
        blocking
            .chain(others)
            .for_each(|(hold, verdict)| _ = budgets.entry(hold.budget.key()).or_insert((hold, verdict)));
        for (hold, verdict) in budgets.into_values() {
            let list =
                if verdict == Verdict::Stalls { &mut drain.blocking_budgets } else { &mut drain.budgets_at_risk };
            list.push(blocking_budget(self.stage.cluster, hold, verdict));
        }
        let in_the_way = self.stage.in_the_way_on(&nodes, None);
        let is_at_risk = drain.pods_at_risk.len() + drain.budgets_at_risk.len() > 0;
        if !drain.stranded_pods.is_empty()
            || !drain.blocking_budgets.is_empty()
            || in_the_way.verdict() == Verdict::Stalls
        {
            drain.verdict = Verdict::Stalls;
        } else if drain.verdict == Verdict::Completes {
            drain.verdict = if is_at_risk { Verdict::MayStall } else { in_the_way.verdict() };
        }
        drain.findings.splice(0..0, in_the_way.findings);
        let outage = Outage::of(&mut self.stage, &nodes, picking, most_runs);
        Drain { kubectl_flags: in_the_way.kubectl_flags, obstacles: in_the_way.met, outage, ..drain }
    }

    /// Plays one run, and tells all that needs its world. The verdict says only whether everything was judged.
    fn describe(&mut self, nodes: &[Text], picking: Picking, run: u64) -> (Drain, Ending) {
        let (settings, not_judged) = (self.stage.settings, self.stage.not_judged());
        let mut world = self.stage.world(picking, run);
        let evicted: Vec<_> = nodes.iter().flat_map(|node| world.evictable_on(node)).collect();
        let wholly_lost = wholly_lost(&world.cluster, &evicted);
        let ending = Ending::of(&mut world, nodes);

        let cluster = &*world.cluster;
        let stranded: Vec<_> = world.stranded().map(|waiting| &waiting.pod).collect();
        let mut stranded_by_owner = BTreeMap::new();
        stranded.iter().for_each(|pod| *stranded_by_owner.entry(pod.owner_path()).or_default() += 1);
        let mut touched = cluster.nodes.none();
        let changed = nodes.iter().chain(&world.arrivals);
        touched.extend(changed.filter_map(|name| Some(cluster.nodes.id_of(name)? as usize)));
        let exposed = self.exposures.after(cluster, &evicted, &stranded, &touched);
        let stored = exposed.into_iter().filter_map(|it| cluster.workload(&it.namespace, &it.id));
        let stalling = stored.filter_map(|workload| {
            let Judgement { forecast, diagnosis, finding } = assess_stored(cluster, settings, workload, Judgement::of);
            let mut report =
                Report::new(workload, &forecast, Action::Warn, diagnosis.and(finding).into_iter().collect());
            report.waive(workload, settings);
            let is_news =
                report.stalls() || !self.may_stall.contains(&(workload.namespace.clone(), workload.id.clone()));
            (is_news && !report.findings.is_empty()).then_some(report)
        });
        // That a pod has a node and still does not run needs saying.
        let unmounted = world.stranded().filter(|waiting| matches!(waiting.awaits, Awaits::Volume { .. }));
        let unmounted = unmounted.map(|waiting| upgrade::stranded(&unplaced(&world, waiting)));
        let drain = Drain {
            nodes: nodes.to_vec(),
            zone: None,
            verdict: if world.unjudged.is_empty() && not_judged.is_none() {
                Verdict::Completes
            } else {
                Verdict::Unknown
            },
            stranded_pods: ending.stranded.clone(),
            pods_at_risk: ending.at_risk.clone(),
            awaits_uncertain_nodes: !ending.at_risk.is_empty(),
            unjudged_pods: evicted.iter().filter(|pod| pod.workload(cluster).is_none()).map(NamedPod::path).collect(),
            workloads: stalling.collect(),
            unjudged_workloads: unjudged_workloads(&world),
            wholly_lost,
            blocking_budgets: Vec::new(),
            budgets_at_risk: Vec::new(),
            not_judged,
            findings: unmounted.chain(uncertain_nodes(&world)).take(MOST_TOLD).collect(),
            kubectl_flags: BTreeSet::new(),
            outage: Outage::default(),
            obstacles: Vec::new(),
            stranded_by_owner,
        };
        (drain, ending)
    }
}

/// How one run ended.
struct Ending {
    stranded: BTreeSet<String>,
    at_risk: BTreeSet<String>,
    holds: Vec<Hold>,
    was_tight: bool,
}

impl Ending {
    fn of(world: &mut World, nodes: &[Text]) -> Self {
        let holds = drain::play(world, nodes, None);
        let at_risk = world.at_risk().into_iter().flat_map(|(pods, _)| pods).collect();
        Self {
            stranded: world.stranded().map(|it| it.pod.path()).collect(),
            at_risk,
            holds,
            was_tight: world.was_tight,
        }
    }
}

/// `cluster` is as it was before the drain, which is how the reader sees the budget.
fn blocking_budget(cluster: &Cluster, Hold { budget, block, .. }: &Hold, verdict: Verdict) -> BlockingBudget {
    let (namespace, name) = budget.key();
    let stored = cluster.disruption_budgets.get(&namespace, &name);
    let allowed = stored.map_or(0, |it| BudgetStatus::of(cluster, &namespace, &name, it).disruptions_allowed());
    let block = match block {
        Block::AllowsNone if allowed > 0 => &Block::UsedUp { allowed },
        _ => block,
    };
    BlockingBudget { finding: running::drain_blocked(budget, block, verdict), namespace, name }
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
