//! Hard topology spread: a node passes when count(its domain) + self − the smallest count ≤ maxSkew.

use std::rc::Rc;

use super::own_pods::{Matched, Resident};
use crate::cluster::{DomainId, NodeId, NodeSet, SpreadConstraint, Topology};

/// Pods by domain. It allocates nothing while it is empty.
#[derive(Clone, Debug, Default)]
pub struct DomainCounts {
    by_domain: Vec<u32>,
    occupied: usize,
    total: u64,
}

impl DomainCounts {
    pub fn add(&mut self, topology: &Topology, node: NodeId) {
        let Some(domain) = topology.domain_of(node) else { return };
        if self.by_domain.len() <= domain as usize {
            self.by_domain.resize(topology.id_bound(), 0);
        }
        let count = &mut self.by_domain[domain as usize];
        self.occupied += usize::from(*count == 0);
        *count += 1;
        self.total += 1;
    }

    /// Adds the pods on these nodes, as far as the nodes are eligible.
    pub fn add_eligible(&mut self, topology: &Topology, eligible: &NodeSet, nodes: impl Iterator<Item = NodeId>) {
        nodes.filter(|&node| eligible.contains(node as usize)).for_each(|node| self.add(topology, node));
    }

    pub fn get(&self, domain: DomainId) -> u64 {
        self.by_domain.get(domain as usize).copied().map_or(0, u64::from)
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn largest(&self) -> u64 {
        self.by_domain.iter().copied().max().map_or(0, u64::from)
    }

    fn smallest_of(&self, domains: usize) -> u64 {
        if self.occupied < domains {
            return 0;
        }
        self.by_domain.iter().copied().filter(|&count| count > 0).min().map_or(0, u64::from)
    }
}

/// The part of a skew that the nodes and other workloads' pods decide.
pub struct SpreadDomains<'a> {
    pub written: &'a SpreadConstraint,
    pub topology: &'a Topology,
    /// The nodes whose pods count, and whose domains count towards the skew.
    pub eligible: NodeSet,
    pub count: usize,
    /// Other workloads' matching pods.
    pub others: DomainCounts,
    /// The smallest count while the workload has no pod.
    pub least: u64,
    /// Fewer domains than `minDomains` hold the smallest count at 0.
    pub are_too_few: bool,
}

impl<'a> SpreadDomains<'a> {
    pub fn new(written: &'a SpreadConstraint, topology: &'a Topology, eligible: NodeSet, others: DomainCounts) -> Self {
        let count = topology.domains_meeting(&eligible);
        let are_too_few = count < written.min_domains.unwrap_or(1) as usize;
        let least = if are_too_few { 0 } else { others.smallest_of(count) };
        Self { written, topology, eligible, count, others, least, are_too_few }
    }

    pub fn max_skew(&self) -> u64 {
        self.written.max_skew.into()
    }

    pub fn ids(&self) -> impl Iterator<Item = DomainId> {
        self.topology.domains().filter(|(_, domain)| domain.meets(&self.eligible)).map(|(id, _)| id)
    }

    pub fn others_around(&self, node: NodeId) -> u64 {
        self.topology.domain_of(node).map_or(0, |domain| self.others.get(domain))
    }

    /// Adds the pods on these nodes, as far as the nodes are eligible.
    pub fn tally(&self, nodes: impl Iterator<Item = NodeId>, counts: &mut DomainCounts) {
        counts.add_eligible(self.topology, &self.eligible, nodes);
    }
}

pub struct Skew<'a> {
    pub domains: Rc<SpreadDomains<'a>>,
    pub counted: Matched,
}

impl Skew<'_> {
    /// The most pods that a domain may already hold, while the smallest count is `least`.
    pub fn most_beside(&self, least: u64) -> u64 {
        least + self.domains.max_skew() - u64::from(self.counted.itself)
    }

    /// Whether the node takes a pod while none of the workload's own is counted.
    pub fn admits_first(&self, node: NodeId) -> bool {
        self.domains.others_around(node) <= self.most_beside(self.domains.least)
    }

    /// The nodes of the domains that hold too many, where the workload has exactly these pods.
    pub fn overfull(&self, pods: &[Resident]) -> NodeSet {
        let domains = &*self.domains;
        let mut counts = domains.others.clone();
        domains.tally(Resident::nodes_of(pods, self.counted.types), &mut counts);
        let most = self.most_beside(if domains.are_too_few { 0 } else { counts.smallest_of(domains.count) });
        let mut overfull = NodeSet::with_capacity(domains.eligible.len());
        for (domain, _) in (0..).zip(&counts.by_domain).filter(|&(_, &count)| u64::from(count) > most) {
            domains.topology.domain(domain).add_to(&mut overfull);
        }
        overfull
    }
}
