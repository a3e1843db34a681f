//! What an author's rules aim at, and how often a landing misses it.

use std::cell::OnceCell;

use super::EXPLAINED_RUNS;
use crate::assessment::{Ending, Sample, Sampler};
use crate::cluster::{DomainId, NodeId, PodTerm, Text, Topology, Unsatisfiable, Workload};
use crate::kinds::controller_of;
use crate::rollout::{Phase, Plan, Simulation};
use crate::scheduler::constraints::Resident;
use crate::scheduler::filters::{inter_pod_affinity, node_affinity};
use crate::scheduler::{MissedPreference, Preference};

/// Rules beyond this many are not looked at.
const MOST_AIMS: usize = 8;
/// An aim is missed when one run in this many misses it.
const ONE_RUN_IN: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Aim {
    pub preference: Preference,
    /// Its place among the template's rules of that sort.
    pub index: usize,
    /// `None` for a rule that draws pods somewhere.
    pub even: Option<EvenOver>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EvenOver {
    pub key: Text,
    pub max_skew: u32,
    pub is_soft: bool,
    /// Whether a rollout's new pods are placed while it counts the old ones, which then go.
    pub counts_outgoing: bool,
}

/// Whether a rule about the workload's own pods, with these `matchLabelKeys`, counts old pods that a rollout then deletes.
pub fn counts_outgoing(workload: &Workload, label_keys: &[Text]) -> bool {
    controller_of(workload).drifts(Plan::of(workload))
        && label_keys.iter().all(|key| key != workload.api().revision_key)
}

/// `heeds_spread` is false where the constraints are the webhook's and not the author's.
pub fn aims_of(simulation: &Simulation, heeds_spread: bool) -> Vec<Aim> {
    let workload = simulation.question.workload;
    let context = &simulation.model.context;
    let pod = simulation.pod();
    // A rule that counts other workloads' pods does not ask for this one's to be even.
    let counts_just_itself = |term: &PodTerm| {
        context.matches_own(term, &pod.shape.labels)
            && context.can_afford_a_scan(term)
            && inter_pod_affinity::other_matches(context, term).next().is_none()
    };

    let draws = |preference| Aim { preference, index: 0, even: None };
    let nodes = pod.spec.preferred_nodes().first().map(|_| draws(Preference::Nodes));
    let near = pod.spec.preferred_affinity().next().map(|_| draws(Preference::NearPods));
    let spreads = pod.spec.topology_spread_constraints.iter().take(if heeds_spread { MOST_AIMS } else { 0 });
    let spreads = spreads.enumerate().filter_map(|(index, spread)| {
        let even = EvenOver {
            key: spread.topology_key.clone(),
            max_skew: spread.max_skew,
            is_soft: spread.when_unsatisfiable == Unsatisfiable::ScheduleAnyway,
            counts_outgoing: counts_outgoing(workload, &spread.match_label_keys),
        };
        let term = || PodTerm { label_selector: spread.selector_for(&pod.shape.labels), ..PodTerm::default() };
        let can_miss = (even.is_soft || even.counts_outgoing) && even.max_skew < workload.replicas;
        (can_miss && counts_just_itself(&term())).then_some(Aim {
            preference: Preference::Spread,
            index,
            even: Some(even),
        })
    });
    let apart = pod.spec.preferred_anti_affinity().take(MOST_AIMS).enumerate().filter_map(|(index, term)| {
        let counts_outgoing = counts_outgoing(workload, &term.match_label_keys);
        let even = Some(EvenOver { key: term.topology_key.clone(), max_skew: 1, is_soft: true, counts_outgoing });
        let can_miss = workload.replicas > 1 && counts_just_itself(&term.for_pod(&pod.shape.labels));
        can_miss.then_some(Aim { preference: Preference::ApartFromPods, index, even })
    });
    let mut aims: Vec<Aim> = Vec::new();
    for aim in nodes.into_iter().chain(near).chain(spreads).chain(apart) {
        let key = |aim: &Aim| aim.even.as_ref().map(|even| even.key.clone());
        if aim.even.is_none() || aims.iter().all(|known| key(known) != key(&aim)) {
            aims.push(aim);
        }
    }
    aims
}

/// Measures how even placements are over one key's domains.
pub struct Evenness<'l> {
    topology: &'l Topology,
    /// Those that could hold a pod.
    domains: Vec<DomainId>,
}

impl<'l> Evenness<'l> {
    pub fn over(simulation: &'l Simulation, key: &str) -> Option<Self> {
        let topology = simulation.question.nodes.topology(key)?;
        let open = simulation.model.survey(simulation.incoming(Phase::Apply)).open;
        let domains = topology.domains().filter(|(_, domain)| domain.meets(&open)).map(|(id, _)| id).collect();
        Some(Self { topology, domains })
    }

    /// The pods in each domain, fullest first.
    pub fn counts(&self, nodes: &[NodeId]) -> Vec<u32> {
        let mut by_domain = vec![0; self.topology.id_bound()];
        nodes
            .iter()
            .filter_map(|&node| self.topology.domain_of(node))
            .for_each(|domain| by_domain[domain as usize] += 1);
        let mut counts: Vec<_> = self.domains.iter().map(|&domain| by_domain[domain as usize]).collect();
        counts.sort_unstable_by(|a, b| b.cmp(a));
        counts
    }

    /// Whether some domain takes no pod of the next rollout while the apply's stand on these nodes.
    fn is_filled_by(&self, simulation: &Simulation, nodes: &[NodeId]) -> bool {
        let pod_type = simulation.incoming(Phase::Apply);
        let mut outgoing: Vec<_> = nodes.iter().map(|&node| Resident { node, pod_type }).collect();
        outgoing.sort_unstable();
        let feasible = simulation.model.feasible_nodes(simulation.incoming(Phase::NextRollout), &outgoing, &[], None);
        self.domains.iter().any(|&domain| !self.topology.domain(domain).meets(&feasible))
    }

    /// Those of a placement that the nodes allow.
    pub fn evenest(&self, sampler: &Sampler) -> Option<Vec<u32>> {
        Some(self.counts(&sampler.evenest(self.topology)?))
    }
}

pub fn skew(counts: &[u32]) -> u32 {
    counts.first().zip(counts.last()).map_or(0, |(most, least)| most - least)
}

/// The pods by domain that most runs end with. Of those that are as common, the greatest.
pub fn commonest<'c>(runs: impl Iterator<Item = &'c Vec<u32>>) -> Option<Vec<u32>> {
    let mut runs: Vec<_> = runs.collect();
    runs.sort_unstable();
    Some(runs.chunk_by(|a, b| a == b).max_by_key(|alike| alike.len())?[0].clone())
}

pub fn is_common(missed: usize, runs: usize) -> bool {
    missed * ONE_RUN_IN >= runs
}

/// How a phase misses an aim.
pub struct Miss {
    pub phase: Phase,
    pub missed: usize,
    pub runs: usize,
    pub missed_preference: Option<MissedPreference>,
    /// For an even aim: the pods by domain in the commonest miss, and as the nodes allow.
    pub counts: Vec<u32>,
    pub evenest: Vec<u32>,
    /// In the next rollout, the outgoing pods fill some domain.
    pub is_crowded_out: bool,
}

impl Miss {
    pub fn is_common(&self) -> bool {
        is_common(self.missed, self.runs)
    }
}

fn missed_in(aim: &Aim, ending: &Ending) -> Option<MissedPreference> {
    ending
        .picks
        .missed_preferences
        .iter()
        .copied()
        .find(|missed_preference| missed_preference.preference == aim.preference)
}

impl Aim {
    /// Each phase that places pods and misses it in some run.
    pub fn misses(&self, sampler: &Sampler, samples: &[Sample]) -> Vec<Miss> {
        let in_phase = |phase| {
            let endings: Vec<_> = samples.iter().filter_map(|sample| sample.ending(phase)).collect();
            let before =
                if phase == Phase::Apply { None } else { samples.iter().find_map(|sample| sample.apply.as_ref()) };
            match &self.even {
                _ if endings.iter().all(|ending| ending.picks.count == 0) => None,
                Some(even) => self.uneven(even, sampler, phase, &endings, before),
                None => self.outscored(phase, &endings[..endings.len().min(EXPLAINED_RUNS)]),
            }
        };
        [Phase::Apply, Phase::NextRollout].into_iter().filter_map(in_phase).collect()
    }

    fn outscored(&self, phase: Phase, endings: &[&Ending]) -> Option<Miss> {
        let missed_preferences: Vec<_> = endings.iter().filter_map(|ending| missed_in(self, ending)).collect();
        let missed_preference = Some(*missed_preferences.first()?);
        Some(Miss {
            phase,
            missed: missed_preferences.len(),
            runs: endings.len(),
            missed_preference,
            counts: Vec::new(),
            evenest: Vec::new(),
            is_crowded_out: false,
        })
    }

    fn uneven(
        &self,
        even: &EvenOver,
        sampler: &Sampler,
        phase: Phase,
        endings: &[&Ending],
        before: Option<&Ending>,
    ) -> Option<Miss> {
        if sampler.is_held_by_volumes() {
            return None;
        }
        let evenness = Evenness::over(sampler.simulation, &even.key)?;
        let evenest = OnceCell::new();
        let is_uneven = |counts: &[u32]| {
            skew(counts) > even.max_skew
                && evenest
                    .get_or_init(|| evenness.evenest(sampler))
                    .as_ref()
                    .is_some_and(|evenest| skew(counts) > skew(evenest))
        };
        let measured = endings.iter().map(|ending| (evenness.counts(&ending.nodes), missed_in(self, ending)));
        let missed: Vec<_> = measured.filter(|(counts, _)| is_uneven(counts)).collect();
        let missed_preference = missed.iter().find_map(|(_, missed_preference)| *missed_preference);
        let counts = commonest(missed.iter().map(|(counts, _)| counts))?;
        Some(Miss {
            phase,
            missed: missed.len(),
            runs: endings.len(),
            missed_preference,
            counts,
            evenest: evenest.into_inner()??,
            is_crowded_out: before.is_some_and(|before| evenness.is_filled_by(sampler.simulation, &before.nodes)),
        })
    }

    /// Whether an apply puts every replica in one domain, or none on the preferred nodes, though the nodes allow better.
    pub fn is_wholly_missed(&self, sampler: &Sampler, ending: &Ending) -> bool {
        if ending.picks.count == 0 || self.is_partly_met(sampler, &ending.nodes) {
            return false;
        }
        let Some(even) = &self.even else { return missed_in(self, ending).is_some() };
        let topology = sampler.simulation.question.nodes.topology(&even.key);
        !sampler.is_held_by_volumes()
            && topology
                .and_then(|topology| sampler.evenest(topology))
                .is_some_and(|evenest| self.is_partly_met(sampler, &evenest))
    }

    /// Whether pods on these nodes keep it from being wholly missed, wherever the rest go.
    pub fn is_partly_met(&self, sampler: &Sampler, pods: &[NodeId]) -> bool {
        let nodes = sampler.simulation.question.nodes;
        match &self.even {
            Some(even) if !even.is_soft => true,
            Some(even) => nodes.topology(&even.key).is_none_or(|topology| {
                let is_beside_the_first =
                    |node| topology.domain_of(node).is_some_and(|domain| Some(domain) == topology.domain_of(pods[0]));
                !pods.iter().copied().all(is_beside_the_first)
            }),
            None if self.preference == Preference::Nodes => {
                let terms = sampler.simulation.pod().spec.preferred_nodes().iter();
                let mut preferred = terms.map(|term| node_affinity::matching(nodes, &term.preference));
                preferred.any(|preferred| pods.iter().any(|&node| preferred.contains(node as usize)))
            }
            None => true,
        }
    }
}
