//! Something of which each node has only so much, and each pod takes some.

use std::rc::Rc;

use smallvec::SmallVec;

use super::context::FilterContext;
use super::own_pods::{OwnPods, PodTypeId, PodTypeSet, Resident};
use crate::cluster::{Group, NodeId, NodeSet, Nodes, Resource, Staying};

/// How many pods of the largest size it takes until less than `need` is left.
pub fn slots_in(left: i64, need: i64, largest: i64) -> u64 {
    if left < need { 0 } else { (left - need).checked_div(largest).map_or(u64::MAX, |more| more as u64 + 1) }
}

/// What is left on each node of something that no pod requests by name. It counts the pods that stay.
pub trait Stock {
    fn free(&self, node: NodeId) -> i64;

    /// The name of kube-scheduler's plugin.
    fn filter(&self) -> &'static str;

    /// What one of these pods would give back.
    fn taken_by(&self, group: &Group) -> i64;

    /// Those of `among` that have less left.
    fn short_of(&self, amount: i64, among: &NodeSet) -> NodeSet {
        among.ones().filter(|&node| self.free(node as NodeId) < amount).collect()
    }
}

pub struct Capacity<'a> {
    pub resource: Resource,
    /// What the pod takes. It is above 0, since a pod that takes none fits even on an overcommitted node.
    pub need: i64,
    /// What each type of the workload's pods takes.
    demands: SmallVec<[i64; 4]>,
    /// The types whose residents the nodes count as there.
    counted_by_nodes: PodTypeSet,
    nodes: &'a Nodes,
    staying: Staying,
    /// `None` for one of the nodes' resources.
    stock: Option<Rc<dyn Stock + 'a>>,
}

impl<'a> Capacity<'a> {
    pub fn new(context: &FilterContext<'a>, own: &OwnPods, resource: Resource, need: i64) -> Self {
        let staying = context.assumptions.staying;
        Self {
            demands: own.types.iter().map(|pod| resource.taken_by(&pod.shape)).collect(),
            counted_by_nodes: own.types_where(|shape| staying.includes(shape.priority)),
            resource,
            need,
            nodes: context.nodes,
            staying,
            stock: None,
        }
    }

    /// Every pod of the workload takes the same.
    pub fn of_stock(
        context: &FilterContext<'a>,
        own: &OwnPods,
        name: &str,
        need: i64,
        stock: Rc<dyn Stock + 'a>,
    ) -> Self {
        let demands = SmallVec::from_elem(need, own.types.len());
        Self { demands, stock: Some(stock), ..Self::new(context, own, Resource::named(name), need) }
    }

    /// The same where each type of the workload's pods takes its own amount.
    pub fn taking(self, demands: &[i64]) -> Self {
        Self { demands: demands.into(), ..self }
    }

    /// Whether it is a resource that pods request by name.
    pub fn is_requested(&self) -> bool {
        self.stock.is_none()
    }

    /// `None` for one of the nodes' resources.
    pub fn filter(&self) -> Option<&'static str> {
        self.stock.as_ref().map(|stock| stock.filter())
    }

    /// By a pod of any workload.
    pub fn taken_by(&self, group: &Group) -> i64 {
        self.stock.as_ref().map_or(self.resource.taken_by(&group.shape), |stock| stock.taken_by(group))
    }

    pub fn demand(&self, pod: PodTypeId) -> i64 {
        self.demands[pod as usize]
    }

    pub fn demands(&self) -> &[i64] {
        &self.demands
    }

    pub fn largest_demand(&self, among: PodTypeSet) -> i64 {
        among.iter().map(|pod| self.demand(pod)).max().unwrap_or(0)
    }

    /// What the node has left as it reports it, before any of the workload's own pods is put on or taken off.
    #[inline]
    pub fn reported_free(&self, node: NodeId) -> i64 {
        match &self.stock {
            None => self.nodes.free(node, &self.resource, self.staying),
            Some(stock) => stock.free(node),
        }
    }

    /// What the node has left when, of the workload's own pods, only residents of the `present` types remain.
    #[inline]
    pub fn free(&self, own: &OwnPods, node: NodeId, present: PodTypeSet) -> i64 {
        own.residents_on(node).fold(self.reported_free(node), |free, pod| {
            let returned = i64::from(self.counted_by_nodes.has(pod)) - i64::from(present.has(pod));
            free.saturating_add(returned * self.demand(pod))
        })
    }

    /// Whether the pod fits on a node on which the workload has exactly these others.
    #[inline]
    pub fn fits(&self, own: &OwnPods, node: NodeId, beside: impl Iterator<Item = PodTypeId>) -> bool {
        beside.fold(self.need, |sum, pod| sum.saturating_add(self.demand(pod)))
            <= self.free(own, node, PodTypeSet::NONE)
    }

    /// Those of `among` that report less than `amount` left.
    pub fn reporting_less_than(&self, amount: i64, among: &NodeSet) -> NodeSet {
        let mut short = match &self.stock {
            None => self.nodes.short_of(&self.resource, amount, self.staying, among),
            Some(stock) => stock.short_of(amount, among),
        };
        short.grow(self.nodes.all().len());
        short
    }

    /// Those of `among` that are too full, where the workload has exactly these pods. They are sorted.
    pub fn too_full(&self, own: &OwnPods, pods: &[Resident], among: &NodeSet) -> NodeSet {
        let mut short = self.reporting_less_than(self.need, among);
        for resident in &own.residents {
            if short.contains(resident.node as usize) && self.fits(own, resident.node, std::iter::empty()) {
                short.remove(resident.node as usize);
            }
        }
        let largest = self.demands.iter().copied().max().unwrap_or(0);
        for together in pods.chunk_by(|a, b| a.node == b.node) {
            let node = together[0].node;
            // Most nodes have so much room that it need not be worked out.
            let is_ample = largest.saturating_mul(together.len() as i64 + 1) <= self.reported_free(node);
            if !is_ample
                && among.contains(node as usize)
                && !self.fits(own, node, together.iter().map(|pod| pod.pod_type))
            {
                short.insert(node as usize);
            }
        }
        short
    }
}
