//! What a pool must carry besides the pods that run, and which workloads must be able to roll on it.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::applies::Apply;
use super::pool::Pool;
use crate::assessment::Assessor;
use crate::assessment::neighbours::applies::{Applies, with_applies};
use crate::assessment::neighbours::maxima::AtMost;
use crate::cluster::{Cluster, NodeSet, Text, Workload, WorkloadId};
use crate::commands::audit::assess_stored;
use crate::commands::subject::Subject;
use crate::findings::wording::rehearsals::size::LeftOut;
use crate::rollout::{Forecast, Verdict};
use crate::scheduler::usable::usable_nodes;
use crate::scheduler::{Refusal, WorkLimit};
use crate::settings::Settings;
use crate::simulate::{NamedPod, Picker, Picking, World};

/// For a rollout that may stall today. In a trial it is played once, since each run is one course of events.
const RESTARTS_TODAY: u64 = 8;

/// A workload's namespace and id.
pub type Key = (Text, WorkloadId);

/// Whom a count does not answer for, by the reason.
#[derive(Clone, Default)]
pub struct LeftOuts(pub BTreeMap<LeftOut, BTreeSet<Subject>>);

impl LeftOuts {
    pub fn add(&mut self, why: LeftOut, subject: Subject) {
        self.0.entry(why).or_default().insert(subject);
    }
}

/// How well a rollout goes, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Prospect {
    Stalls,
    Unknown,
    MayStall,
    /// It may stall, but not as the scheduler's scores place its pods.
    Likely,
    Completes,
}

impl Prospect {
    fn of_a(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Stalls => Self::Stalls,
            Verdict::Unknown => Self::Unknown,
            Verdict::MayStall => Self::MayStall,
            Verdict::Completes => Self::Completes,
        }
    }

    /// The worse of its two.
    fn in_forecast(forecast: &Forecast) -> Self {
        Self::of_a(forecast.apply).min(forecast.next_rollout.map_or(Self::Stalls, Self::of_a))
    }

    /// That of a stored workload, on the nodes that are there.
    pub fn of(assessor: &Assessor) -> Self {
        Self::over(1, assessor)
    }

    fn over(runs: u64, assessor: &Assessor) -> Self {
        let (workload, forecast) = (assessor.workload(), assessor.today.forecast(assessor.plan()));
        let finishes = |applies: &Applies| {
            let finishes = |seed| applies.can_afford_a_run() && applies.finishes(Picker::new(Picking::ByScore, seed));
            Some((0..runs).all(finishes))
        };
        let restarts = || assessor.about_edited(&workload.restarted(), |restart| with_applies(restart, finishes));
        match Self::in_forecast(&forecast) {
            // A note tells of a cause that no run shows.
            Self::MayStall if forecast.note.is_none() && restarts() == Some(true) => Self::Likely,
            proven => proven,
        }
    }
}

impl Apply {
    /// That of the apply alone, on the nodes that are there.
    pub fn prospect(&self, world: &World) -> Prospect {
        self.assess(world, WorkLimit::FULL, |it| Prospect::of_a(it.today.forecast(it.plan()).apply))
    }
}

#[derive(Clone, Copy)]
pub struct Duty {
    /// It must be no worse off than this.
    pub prospect: Prospect,
    /// It needs nodes that do not run today, which need not be the pool's.
    pub is_anothers: bool,
}

#[derive(Default)]
pub struct Demands {
    /// The pods that wait for room today.
    pub pending: Vec<NamedPod>,
    /// In their order.
    pub applies: Vec<Apply>,
    pub duties: BTreeMap<Key, Duty>,
    pub left_out: LeftOuts,
}

impl Demands {
    /// `settings` are the user's, with which an autoscaler may help a workload to roll today.
    pub fn of(world: &mut World, pool: &Pool, settings: &Settings, input: Vec<Workload>, is_at_peak: bool) -> Self {
        let mut demands = Self::default();
        let replaced: BTreeSet<_> = input.iter().map(key_of).collect();
        let is_kept = |workload: &&Workload| !replaced.contains(&key_of(workload));
        let mut stored: Vec<_> = world.cluster.workloads().filter(is_kept).cloned().collect();
        stored.sort_by_key(key_of);
        demands.hold_to_today(&world.cluster, settings, &stored);
        pool.with_spare_nodes(world, 1, None, |world, spare| {
            demands.add_pending_pods(world, spare, &replaced);
            let at_peak = |workload: &Workload| {
                let at_most = is_at_peak.then(|| AtMost::of(&world.cluster, workload, None))??;
                Some(at_most.workload).filter(|at_most| at_most.replicas > workload.replicas)
            };
            for workload in input {
                demands.duties.insert(key_of(&workload), Duty { prospect: Prospect::Completes, is_anothers: false });
                demands.applies.push(Apply { workload: at_peak(&workload).unwrap_or(workload), is_elsewhere: false });
            }
            stored.iter().filter_map(at_peak).for_each(|workload| demands.add_a_peak(world, spare, workload));
        });
        demands
    }

    fn hold_to_today(&mut self, cluster: &Cluster, settings: &Settings, stored: &[Workload]) {
        let duty = |assessor: &Assessor| {
            let today = Prospect::over(RESTARTS_TODAY, assessor);
            let helped = |it: &Assessor| Prospect::in_forecast(&it.forecast(it.plan()));
            // A node that is down is no reason to size for less.
            let best = match today {
                Prospect::Completes | Prospect::Unknown => today,
                _ => today.max(helped(assessor)).max(assessor.with_nodes_restored(helped)),
            };
            Duty { prospect: best, is_anothers: best > today }
        };
        let duties: Vec<_> = stored.par_iter().map(|it| assess_stored(cluster, settings, it, duty)).collect();
        for (workload, duty) in stored.iter().zip(duties) {
            match duty.prospect {
                Prospect::Stalls => self.left_out.add(LeftOut::StallsToday, Subject::of(workload)),
                Prospect::Unknown => self.left_out.add(LeftOut::UnjudgedRollout, Subject::of(workload)),
                _ => _ = self.duties.insert(key_of(workload), duty),
            }
        }
    }

    fn add_pending_pods(&mut self, world: &World, spare: &NodeSet, replaced: &BTreeSet<Key>) {
        for pod in NamedPod::all_unbound(&world.cluster) {
            let owner = pod.workload(&world.cluster);
            let runs_already = |job: &Workload| self.duties.get(&key_of(job)).is_some_and(|duty| !duty.is_anothers);
            let why = match owner {
                // Its apply places its pods, or deletes them.
                Some(workload) if replaced.contains(&key_of(workload)) => continue,
                _ if pod.unmodelled(&world.cluster).is_some() => LeftOut::UnjudgedPods,
                Some(job) if job.api().runs_once && runs_already(job) => LeftOut::WaitsItsTurn,
                _ if is_tied(&refusals_on(world, &pod, spare)) => LeftOut::WaitsForSomethingElse,
                _ => {
                    self.pending.push(pod);
                    continue;
                }
            };
            self.left_out.add(why, Subject::behind(&pod));
        }
    }

    fn add_a_peak(&mut self, world: &World, spare: &NodeSet, workload: Workload) {
        let mut apply = Apply { workload, is_elsewhere: false };
        apply.is_elsewhere = apply.assess(world, WorkLimit::FULL, |assessor| {
            assessor.today.simulation().is_some_and(|it| usable_nodes(it.question.nodes, it.pod()).is_disjoint(spare))
        });
        if apply.is_elsewhere {
            self.duties.remove(&key_of(&apply.workload));
            self.left_out.add(LeftOut::PeaksElsewhere, Subject::of(&apply.workload));
        }
        self.applies.push(apply);
    }
}

pub fn key_of(workload: &Workload) -> Key {
    (workload.namespace.clone(), workload.id.clone())
}

pub fn owners_of<'p>(cluster: &Cluster, pods: impl IntoIterator<Item = &'p NamedPod>) -> BTreeSet<Key> {
    pods.into_iter().filter_map(|pod| pod.workload(cluster)).map(key_of).collect()
}

/// Why these nodes refuse the pod. It is empty if one of them takes it.
pub fn refusals_on(world: &World, pod: &NamedPod, nodes: &NodeSet) -> Vec<Refusal> {
    world.ask(|among| match pod.feasible_nodes(among).is_disjoint(nodes) {
        true => pod.refusals(among).into_iter().filter(|(_, it)| !it.is_disjoint(nodes)).map(|(why, _)| why).collect(),
        false => Vec::new(),
    })
}

/// Whether a pod that new nodes refuse for these reasons belongs elsewhere, wherever other pods stand.
pub fn is_tied(refusals: &[Refusal]) -> bool {
    !refusals.is_empty() && refusals.iter().all(|why| !why.is_due_to_pods() && *why != Refusal::NoCompanion)
}
