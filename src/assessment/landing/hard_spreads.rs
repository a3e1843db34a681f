//! `DoNotSchedule` constraints that no longer hold. The scheduler keeps them only as it places a pod.

use super::Sampler;
use super::aims::{commonest, counts_outgoing, is_common, skew};
use crate::cluster::{DomainId, NodeId, PodState, SpreadConstraint};
use crate::rollout::{Phase, Simulation};
use crate::scheduler::WorkLimit;
use crate::scheduler::constraints::SpreadDomains;

/// One that counts the workload's own pods.
struct HardSpread<'s, 'a> {
    spread: &'s SpreadDomains<'a>,
    /// Those that hold one of its pods or could. Nothing mends the count of any other.
    domains: Vec<DomainId>,
    /// The pods in each of those, fullest first.
    now: Vec<u32>,
}

/// A skew above a constraint's `maxSkew`.
pub struct Breach {
    pub constraint: SpreadConstraint,
    /// The pods in each domain, fullest first.
    pub counts: Vec<u32>,
    /// A rollout would place its pods as if there were no others.
    pub ends_with_a_rollout: bool,
}

/// The commonest breach after a scale-down, and how many runs have any.
pub struct LikelyBreach {
    pub breach: Breach,
    pub broken: usize,
    pub runs: usize,
}

impl<'s, 'a> HardSpread<'s, 'a> {
    /// None during a rollout, which leaves a spread uneven on its way.
    fn all(simulation: &'s Simulation<'a>) -> impl Iterator<Item = Self> {
        let skews = simulation.constraints(Phase::Apply).skews();
        let own = skews.filter(|skew| skew.counted.itself && !simulation.has_old_pods());
        own.filter_map(|skew| Self::of(simulation, &skew.domains))
    }

    fn of(simulation: &Simulation, spread: &'s SpreadDomains<'a>) -> Option<Self> {
        let hosts: Vec<_> = simulation.model.own.residents.iter().map(|pod| pod.node).collect();
        let mut counts = spread.others.clone();
        spread.tally(hosts.iter().copied(), &mut counts);
        if counts.largest() <= spread.max_skew() {
            return None;
        }
        let open = simulation.model.survey(simulation.incoming(Phase::Apply)).open;
        let has_own_pods = |id: DomainId| counts.get(id) > spread.others.get(id);
        let domains = spread.ids().filter(|&id| has_own_pods(id) || spread.topology.domain(id).meets(&open)).collect();
        let uncounted = Self { spread, domains, now: Vec::new() };
        Some(Self { now: uncounted.counts(&hosts), ..uncounted })
    }

    fn counts(&self, hosts: &[NodeId]) -> Vec<u32> {
        let mut by_domain = self.spread.others.clone();
        self.spread.tally(hosts.iter().copied(), &mut by_domain);
        let mut counts: Vec<_> = self.domains.iter().map(|&domain| by_domain.get(domain) as u32).collect();
        counts.sort_unstable_by(|a, b| b.cmp(a));
        counts
    }

    fn breach(&self, simulation: &Simulation, counts: Vec<u32>) -> Breach {
        let constraint = self.spread.written.clone();
        let counts_others = self.spread.others.total() > 0
            || counts_outgoing(simulation.question.workload, &constraint.match_label_keys);
        Breach { constraint, counts, ends_with_a_rollout: !counts_others }
    }
}

/// The first constraint that the pods break as they stand, if none is on its way.
pub fn broken_now(simulation: &Simulation) -> Option<Breach> {
    let submitted = simulation.revisions.submitted();
    let is_at_rest = submitted.placed == simulation.question.workload.replicas && !simulation.has_pending_pods();
    // Another workload's pods alone are no fault of this one.
    let is_broken = |it: &HardSpread| skew(&it.now) > it.spread.written.max_skew.max(skew(&it.counts(&[])));
    let spread = is_at_rest.then(|| HardSpread::all(simulation).find(is_broken))??;
    Some(spread.breach(simulation, spread.now.clone()))
}

/// Whether the apply only deletes pods, and has a constraint to break.
pub fn is_a_scale_down_at_risk(simulation: &Simulation) -> bool {
    let replicas = simulation.question.workload.replicas;
    let active = || simulation.revisions.pods.iter().filter(|pod| pod.state != PodState::Terminating).count();
    simulation.question.previous.is_some_and(|previous| previous.replicas > replicas)
        && active() > replicas as usize
        && HardSpread::all(simulation).next().is_some()
}

/// The first constraint that a scale-down commonly leaves broken, and worse than it is.
pub fn after_a_scale_down(sampler: &Sampler) -> Option<LikelyBreach> {
    let endings = sampler.scale_downs(WorkLimit::FIXES);
    HardSpread::all(sampler.simulation).find_map(|spread| {
        let bearable = spread.spread.written.max_skew.max(skew(&spread.now));
        let broken: Vec<_> =
            endings.iter().map(|it| spread.counts(&it.nodes)).filter(|it| skew(it) > bearable).collect();
        let breach = spread.breach(sampler.simulation, commonest(broken.iter())?);
        let (broken, runs) = (broken.len(), endings.len());
        is_common(broken, runs).then_some(LikelyBreach { breach, broken, runs })
    })
}
