//! One workload's pods among everything that stays put while it rolls.

use std::cell::OnceCell;
use std::rc::Rc;

use super::constraints::{Assumptions, Constraints, Exclusions, FilterContext, OwnPods, PodTypeId};
use super::filters::filter::Incoming;
use super::filters::{CONSTRAINING, EXCLUDING};
use super::quota::{self, QuotaLimit};
use super::refusal::Rule;
use crate::cluster::{NodeSet, Nodes};

pub struct PlacementModel<'a> {
    pub context: FilterContext<'a>,
    pub own: OwnPods<'a>,
    pub quota: Vec<QuotaLimit>,
    /// By type of pod, each worked out when it is first needed.
    constraints: Vec<OnceCell<Constraints<'a>>>,
    tight_nodes: Vec<OnceCell<NodeSet>>,
    full_nodes: Vec<OnceCell<NodeSet>>,
}

impl<'a> PlacementModel<'a> {
    pub fn new(context: FilterContext<'a>, own: OwnPods<'a>) -> Self {
        let quota = if context.assumptions.heed(Rule::Quota) { quota::limits(&context, &own) } else { Vec::new() };
        let constraints = own.types.iter().map(|_| OnceCell::new()).collect();
        let tight_nodes = vec![OnceCell::new(); own.types.len()];
        Self { context, own, quota, constraints, full_nodes: tight_nodes.clone(), tight_nodes }
    }

    /// The same pods on other nodes, or under other assumptions.
    pub fn recompiled<'b>(&self, nodes: &'b Nodes, assumptions: Assumptions) -> PlacementModel<'b>
    where
        'a: 'b,
    {
        let mut context: FilterContext<'b> = self.context.clone();
        (context.nodes, context.assumptions) = (nodes, assumptions);
        PlacementModel::new(context, self.own.clone())
    }

    /// The type must be one of which more pods can be made.
    pub fn constraints(&self, pod: PodTypeId) -> &Constraints<'a> {
        self.constraints[pod as usize].get_or_init(|| {
            let like = self.own.types[pod as usize].like.map(|like| self.constraints(like));
            let exclusions = match like {
                Some(like) => like.exclusions.clone(),
                None => Rc::new(self.exclude(pod, Exclusions::by_first_reason(self.context.nodes))),
            };
            let incoming = Incoming { pod: self.own.admitted(pod), own: &self.own, open: &exclusions.open, like };
            let mut list = Vec::with_capacity(4);
            CONSTRAINING.iter().for_each(|constrain| constrain(&self.context, &incoming, &mut list));
            Constraints::new(exclusions, list)
        })
    }

    /// Whether the pod's class lets it preempt, and some pod has a lower priority.
    pub fn may_preempt(&self, pod: PodTypeId) -> bool {
        let (context, pod) = (&self.context, self.own.admitted(pod));
        let added = context.nodes.moved().added().map(|group| group.shape.priority);
        let outranks_some = added.chain(context.cluster.pods.lowest_priority()).any(|it| it < pod.shape.priority);
        pod.preempts && outranks_some && pod.is_scheduled() && !context.assumptions.never_preempts
    }

    pub fn exclude(&self, pod: PodTypeId, mut exclusions: Exclusions) -> Exclusions {
        EXCLUDING.iter().for_each(|exclude| exclude(&self.context, self.own.admitted(pod), &mut exclusions));
        exclusions
    }

    /// The open nodes that lack room for the pod even without the workload's others.
    pub fn full_nodes(&self, pod: PodTypeId) -> &NodeSet {
        let pod = self.own.types[pod as usize].like.unwrap_or(pod);
        self.full_nodes[pod as usize].get_or_init(|| {
            let constraints = self.constraints(pod);
            let mut full = self.context.nodes.none();
            constraints
                .capacities()
                .for_each(|it| full.union_with(&it.too_full(&self.own, &[], &constraints.exclusions.open)));
            full
        })
    }

    /// The open nodes that may lack room for two more of the workload's pods, of whichever types.
    pub fn tight_nodes(&self, pod: PodTypeId) -> &NodeSet {
        let pod = self.own.types[pod as usize].like.unwrap_or(pod);
        self.tight_nodes[pod as usize].get_or_init(|| {
            let constraints = self.constraints(pod);
            let mut tight = self.context.nodes.none();
            for capacity in constraints.capacities() {
                let two_pods = capacity.demands().iter().max().map_or(0, |largest| largest.saturating_mul(2));
                tight.union_with(&capacity.reporting_less_than(two_pods, &constraints.exclusions.open));
            }
            tight
        })
    }
}
