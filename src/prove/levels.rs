//! The caps that conflicts and skews put on the domains of one topology.

use super::contenders::Contenders;
use crate::cluster::{DomainId, Topology};
use crate::scheduler::constraints::{Matched, PodTypeSet, Resident};
use crate::scheduler::{DomainCounts, PlacementModel, Skew, SpreadDomains};

/// A skew, with the workload's residents that it counts.
pub struct CountedSkew<'s> {
    pub domains: &'s SpreadDomains<'s>,
    pub counted: Matched,
    staying: DomainCounts,
    leaving: DomainCounts,
    /// The smallest count is at least this.
    pub floor: u64,
}

impl<'s> CountedSkew<'s> {
    pub fn new(model: &PlacementModel, contenders: Contenders, Skew { domains, counted }: &'s Skew<'s>) -> Self {
        let count = |types: PodTypeSet| {
            let mut counts = DomainCounts::default();
            if types.meets(counted.types) {
                domains.tally(Resident::nodes_of(&model.own.residents, types & counted.types), &mut counts);
            }
            counts
        };
        Self {
            domains,
            counted: *counted,
            staying: count(contenders.staying),
            leaving: count(contenders.leaving),
            floor: domains.least,
        }
    }

    /// Whether it counts only pods that come one by one under this rule, and stay.
    pub fn starts_from_nothing(&self, model: &PlacementModel, contenders: Contenders) -> bool {
        let Contenders { pod, floating, by_other_rules, .. } = contenders;
        by_other_rules == 0
            && !self.domains.are_too_few
            && self.domains.others.total() == 0
            && (self.counted.types & floating) == PodTypeSet::of(pod)
            && Resident::nodes_of(&model.own.residents, self.counted.types).next().is_none()
    }

    pub fn surely_in(&self, domain: DomainId) -> u64 {
        self.domains.others.get(domain) + self.staying.get(domain)
    }

    pub fn perhaps_in(&self, domain: DomainId) -> u64 {
        self.surely_in(domain) + self.leaving.get(domain)
    }

    /// The smallest of these counts, as the scheduler takes it.
    pub fn least(&self, counts: impl Iterator<Item = u64>) -> u64 {
        if self.domains.are_too_few { 0 } else { counts.min().unwrap_or(0) }
    }

    /// How many floating pods close a domain while the smallest count is `least`.
    pub fn cap(&self, domain: DomainId, least: u64) -> u64 {
        (least + self.domains.max_skew()).saturating_sub(self.perhaps_in(domain))
    }
}

/// The caps that one topology puts on its domains.
pub struct Level<'s> {
    pub topology: &'s Topology,
    pub exclusive: bool,
    pub skew: Option<CountedSkew<'s>>,
}

impl Level<'_> {
    pub fn cap(&self, domain: Option<DomainId>) -> u64 {
        let Some(domain) = domain else { return u64::MAX };
        let by_skew = self.skew.as_ref().map_or(u64::MAX, |skew| skew.cap(domain, skew.floor));
        if self.exclusive { by_skew.min(1) } else { by_skew }
    }
}
