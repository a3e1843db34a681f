//! Hard topology spread: a node passes when count(its domain) + self − the smallest count ≤ maxSkew.

use super::scene::Setting;
use crate::cluster::labels::Selector;
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pod_spec::SpreadConstraint;
use crate::cluster::topology::{DomainId, NodeId, NodeSet, Topology};

/// Pods by domain. It allocates nothing while it is empty.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    by_domain: Vec<u32>,
    occupied: usize,
    total: u64,
}

impl Counts {
    pub fn add(&mut self, topology: &Topology, node: NodeId) {
        let Some(domain) = topology.domain_of(node) else { return };
        self.by_domain.resize(topology.id_bound(), 0);
        let count = &mut self.by_domain[domain as usize];
        self.occupied += usize::from(*count == 0);
        *count += 1;
        self.total += 1;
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

pub struct Spread<'a> {
    pub constraint: &'a SpreadConstraint,
    pub topology: &'a Topology,
    /// The nodes whose pods count, and which keep their domain alive.
    pub eligible: NodeSet,
    pub domain_count: usize,
    /// Other workloads' matching pods.
    pub others: Counts,
    /// The smallest count while the workload has no pod.
    pub least: u64,
    /// Fewer domains than `minDomains` hold the smallest count at 0.
    pub too_few_domains: bool,
}

impl<'a> Spread<'a> {
    pub fn new(
        setting: &Setting,
        pod: &PodShape,
        constraint: &'a SpreadConstraint,
        topology: &'a Topology,
        eligible: NodeSet,
    ) -> Self {
        let mut others = Counts::default();
        let selector: Option<Selector> = constraint.selector_for(&pod.labels);
        for group in setting.others(selector.iter().flat_map(|it| setting.cluster.pods.matching(setting.namespace, it)))
        {
            setting.note_reach(pod, group, true);
            group.seats().filter(|&node| eligible.contains(node as usize)).for_each(|node| others.add(topology, node));
        }
        let domain_count = topology.domains_meeting(&eligible);
        let too_few_domains = domain_count < constraint.min_domains.unwrap_or(1) as usize;
        let least = if too_few_domains { 0 } else { others.smallest_of(domain_count) };
        Self { constraint, topology, eligible, domain_count, others, least, too_few_domains }
    }

    pub fn max_skew(&self) -> u64 {
        self.constraint.max_skew.into()
    }

    pub fn domains(&self) -> impl Iterator<Item = DomainId> {
        self.topology.domains().filter(|(_, domain)| domain.meets(&self.eligible)).map(|(id, _)| id)
    }

    pub fn others_around(&self, node: NodeId) -> u64 {
        self.topology.domain_of(node).map_or(0, |domain| self.others.get(domain))
    }

    /// Whether the node takes a pod while none of the workload's own is counted.
    pub fn admits_first(&self, node: NodeId, counts_itself: bool) -> bool {
        self.others_around(node) + u64::from(counts_itself) <= self.least + self.max_skew()
    }
}
