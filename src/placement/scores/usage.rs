//! How full a node would be with the pod on it, in CPU and memory.

use super::{OwnPlacement, ScoreContext};
use crate::cluster::nodes::{Resource, Staying};
use crate::cluster::topology::{NodeId, ids};
use crate::placement::constraints::PodTypeId;

const SCORED: [&str; 2] = ["cpu", "memory"];

#[derive(Clone, Copy, Default)]
pub struct Fill {
    pub requested: i64,
    pub allocatable: i64,
}

pub struct Usage {
    /// By node, with the incoming pod and without the workload's other pods.
    base: Vec<[Fill; 2]>,
    by_type: Vec<[i64; 2]>,
}

impl Usage {
    /// With `assumes`, a container that states no request counts as having the default one.
    pub fn new(scoring: ScoreContext, assumes: bool) -> Self {
        let nodes = scoring.model.context.nodes;
        let own = &scoring.model.own;
        let with_assumed = |stated: i64, assumed: i64| if assumes { stated.saturating_add(assumed) } else { stated };
        let by_type: Vec<_> = (own.types.iter())
            .map(|pod| {
                [0, 1].map(|index| with_assumed(pod.shape.requests.amount(SCORED[index]), pod.shape.assumed[index]))
            })
            .collect();
        let resources = SCORED.map(Resource::named);
        let mut base = vec![[Fill::default(); 2]; nodes.all().len()];
        for node in ids(nodes.all()) {
            base[node as usize] = [0, 1].map(|index| {
                let allocatable = nodes.free(node, &resources[index], Staying::None);
                let stated = allocatable.saturating_sub(nodes.free(node, &resources[index], Staying::All));
                let taken_by = |pod: PodTypeId| by_type[pod as usize][index];
                let held = with_assumed(stated, nodes.assumed(node)[index]);
                let by_others = own.residents_on(node).map(taken_by).fold(held, i64::saturating_sub);
                Fill { requested: by_others.saturating_add(taken_by(scoring.pod_type)), allocatable }
            });
        }
        Self { base, by_type }
    }

    pub fn is_nothing_for(&self, pod: PodTypeId) -> bool {
        self.by_type[pod as usize] == [0, 0]
    }

    /// `None` for a resource of which the node has none.
    #[inline]
    pub fn on(&self, node: NodeId, own: &OwnPlacement) -> [Option<Fill>; 2] {
        let mut fills = self.base[node as usize];
        for pod in own.on(node) {
            for (fill, amount) in fills.iter_mut().zip(self.by_type[pod as usize]) {
                fill.requested = fill.requested.saturating_add(amount);
            }
        }
        fills.map(|fill| (fill.allocatable > 0).then_some(fill))
    }
}
