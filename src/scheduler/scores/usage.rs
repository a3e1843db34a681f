//! How full a node would be with the pod on it, in CPU and memory.

use super::score::{OwnPlacement, ScoreContext};
use crate::cluster::{NodeId, NodeSet, Nodes};
use crate::scheduler::constraints::{OwnPods, PodTypeId};

const SCORED: [&str; 2] = ["cpu", "memory"];

#[derive(Clone, Copy)]
pub struct Fill {
    pub requested: i64,
    pub allocatable: i64,
}

/// What a container that states no request counts as.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingRequest {
    Zero,
    SchedulerDefault,
}

pub struct Usage<'s> {
    nodes: &'s Nodes,
    /// The nodes count the workload's residents, wherever a run has moved them since.
    stored: &'s OwnPods<'s>,
    hosts_of_stored: NodeSet,
    adds_defaults: bool,
    by_type: Vec<[i64; 2]>,
    incoming: [i64; 2],
}

impl<'s> Usage<'s> {
    pub fn new(scoring: ScoreContext<'s, '_>, missing: MissingRequest) -> Self {
        let adds_defaults = missing == MissingRequest::SchedulerDefault;
        let (nodes, stored) = (scoring.model.context.nodes, &scoring.model.own);
        let with_assumed =
            |stated: i64, assumed: i64| if adds_defaults { stated.saturating_add(assumed) } else { stated };
        let by_type: Vec<_> = (stored.types.iter())
            .map(|pod| {
                [0, 1].map(|index| with_assumed(pod.shape.requests.amount(SCORED[index]), pod.shape.assumed[index]))
            })
            .collect();
        let hosts_of_stored = stored.residents.iter().map(|pod| pod.node as usize).collect();
        Self { nodes, stored, hosts_of_stored, adds_defaults, incoming: by_type[scoring.pod_type as usize], by_type }
    }

    pub fn is_nothing(&self) -> bool {
        self.incoming == [0, 0]
    }

    /// `None` for a resource of which the node has none.
    #[inline(always)]
    pub fn on(&self, node: NodeId, own: &OwnPlacement) -> [Option<Fill>; 2] {
        let [cpu, memory] = self.nodes.cpu_and_memory(node);
        let mut added = self.incoming;
        if self.adds_defaults {
            added = sum(added, self.nodes.assumed(node));
        }
        if self.hosts_of_stored.contains(node as usize) || own.occupied.contains(node as usize) {
            added = sum(added, self.moved_to(node, own));
        }
        let fill = |(allocatable, stated): (i64, i64), added| {
            (allocatable > 0).then_some(Fill { requested: stated.saturating_add(added), allocatable })
        };
        [fill(cpu, added[0]), fill(memory, added[1])]
    }

    /// The same without the pod.
    pub fn before(&self, fills: [Option<Fill>; 2]) -> [Option<Fill>; 2] {
        [0, 1].map(|index| fills[index].map(|fill| Fill { requested: fill.requested - self.incoming[index], ..fill }))
    }

    /// What the workload's pods take of the node, beyond what it counts of them.
    #[cold]
    fn moved_to(&self, node: NodeId, own: &OwnPlacement) -> [i64; 2] {
        let taken_by = |pod: PodTypeId| self.by_type[pod as usize];
        let gone = self.stored.residents_on(node).map(|pod| taken_by(pod).map(i64::saturating_neg));
        gone.chain(own.on(node).map(taken_by)).fold([0; 2], sum)
    }
}

fn sum(first: [i64; 2], second: [i64; 2]) -> [i64; 2] {
    [first[0].saturating_add(second[0]), first[1].saturating_add(second[1])]
}
