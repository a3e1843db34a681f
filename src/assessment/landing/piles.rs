//! Replicas that piled up on one node or in one zone, and what would even them out.

use std::collections::BTreeMap;

use crate::assessment::{Ending, Sampler};
use crate::cluster::{DomainId, HOST_KEY, NodeId, PodState, Text, Topology, Workload, ZONE_KEY};
use crate::rollout::{Question, Simulation};
use crate::scheduler::usable::usable_nodes;
use crate::simulate::eviction::refusals;

/// A remedy must work in all runs but one of this many.
const ONE_RUN_IN: usize = 10;
const MOST_EVICTIONS: usize = 32;

pub struct Pile<'a> {
    pub topology: &'a Topology,
    pub fullest: DomainId,
    pub held: usize,
    pub pods: usize,
    /// Those that the pods may use.
    domains: usize,
}

pub enum Remedy {
    Restart,
    /// These pods, each once the one before it is replaced.
    Evict(Vec<Text>),
    /// Evictions would do, but this disruption budget refuses them.
    Refused(Text),
    /// The scheduler would put the pods back.
    None,
}

impl<'a> Pile<'a> {
    pub fn find(simulation: &Simulation<'a>) -> Option<Self> {
        let nodes = simulation.question.nodes;
        let hosts: Vec<_> = simulation.model.own.residents.iter().map(|pod| pod.node).collect();
        let spec = simulation.pod().spec;
        if hosts.len() < 2 || !spec.required_affinity().is_empty() || spec.preferred_affinity().next().is_some() {
            return None;
        }
        [HOST_KEY, ZONE_KEY].into_iter().find_map(|key| {
            let topology = nodes.topology(key)?;
            Self::among(topology, &hosts, || topology.domains_meeting(&usable_nodes(nodes, simulation.pod())))
        })
    }

    fn among(topology: &'a Topology, hosts: &[NodeId], domains: impl FnOnce() -> usize) -> Option<Self> {
        let mut counts = BTreeMap::new();
        for domain in hosts.iter().filter_map(|&node| topology.domain_of(node)) {
            *counts.entry(domain).or_insert(0) += 1;
        }
        let pods = hosts.len();
        let (fullest, held) = counts.into_iter().find(|&(_, held)| 2 * held > pods)?;
        let domains = domains();
        (domains > 1 && (held == pods || held >= 2 * pods.div_ceil(domains))).then_some(Self {
            topology,
            fullest,
            held,
            pods,
            domains,
        })
    }

    /// Whether every run ends, and nearly every one with no more in a domain than `most`.
    fn ends_within(&self, most: usize, endings: impl Iterator<Item = Option<Ending>>) -> bool {
        let is_within = |ending: Ending| {
            let mut domains: Vec<_> = ending.nodes.iter().filter_map(|&node| self.topology.domain_of(node)).collect();
            domains.sort_unstable();
            domains.chunk_by(|a, b| a == b).all(|together| together.len() <= most)
        };
        let results: Option<Vec<_>> = endings.map(|ending| ending.map(is_within)).collect();
        results.is_some_and(|all| all.iter().filter(|&&is_within| !is_within).count() * ONE_RUN_IN <= all.len())
    }

    pub fn remedy(&self, sampler: &Sampler) -> Remedy {
        let fair_share = self.pods.div_ceil(self.domains);
        let is_no_pile = |most: usize| 2 * most <= self.pods || (most < self.pods && most < 2 * fair_share);
        let bearable = (fair_share..self.held).take_while(|&most| is_no_pile(most)).last().unwrap_or(fair_share);
        let Workload { replicas, strategy, .. } = sampler.simulation.question.workload;
        let restarts_without_downtime = strategy.unavailable(*replicas) < *replicas;
        if restarts_without_downtime && self.ends_within(bearable, sampler.samples().map(|sample| sample.next_rollout))
        {
            return Remedy::Restart;
        }
        let movable = self.movable(sampler.simulation);
        // The evenest that works, and each eviction moves one pod at most.
        let needed = (fair_share..=bearable).filter_map(|most| Some((most, movable.get(..self.held - most)?)));
        let mut working = needed.filter(|(most, pods)| {
            pods.len() <= MOST_EVICTIONS
                && self.ends_within(
                    *most,
                    sampler.after_evictions(&pods.iter().map(|(node, _)| *node).collect::<Vec<_>>()),
                )
        });
        let Some((_, pods)) = working.next() else { return Remedy::None };
        let Question { cluster, workload, .. } = sampler.simulation.question;
        let mut refusing = pods.iter().flat_map(|(_, name)| refusals(cluster, &workload.namespace, name, &[]));
        match refusing.next() {
            Some((budget, _)) => Remedy::Refused(budget.name),
            None => Remedy::Evict(pods.iter().map(|(_, name)| name.clone()).collect()),
        }
    }

    /// The pods of the pile: unready ones first, since a budget counts only the ready, and then from the fullest nodes.
    fn movable(&self, simulation: &Simulation) -> Vec<(NodeId, Text)> {
        let context = &simulation.model.context;
        let members = context.own_groups().flat_map(|group| group.members.iter().map(move |pod| (group, pod)));
        let placed = members.filter_map(|(group, pod)| {
            Some((pod.active_node()?, context.cluster.pods.name_of(group, pod), pod.state == PodState::Ready))
        });
        let mut pods: Vec<_> =
            placed.filter(|&(node, ..)| self.topology.domain_of(node) == Some(self.fullest)).collect();
        pods.sort_unstable();
        let by_depth = pods.chunk_by(|a, b| a.0 == b.0).flat_map(|together| together.iter().enumerate());
        let mut ranked: Vec<_> = by_depth
            .map(|(depth, &(node, ref name, is_ready))| (is_ready, std::cmp::Reverse(depth), node, name))
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., node, name)| (node, name.clone())).collect()
    }
}
