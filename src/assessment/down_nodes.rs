//! Nodes that are temporarily unavailable to a workload.

use super::assessor::Assessor;
use crate::cluster::{NodeSet, Text};
use crate::scheduler::filters::taint_toleration::{is_passing, untolerated};
use crate::scheduler::usable::selected_nodes;

/// Each node is in one of the sets.
pub struct DownNodes {
    pub not_ready: NodeSet,
    pub cordoned: NodeSet,
    /// With a temporary taint, and the key of one such taint.
    pub tainted: NodeSet,
    pub taint: Text,
}

impl DownNodes {
    /// Of the nodes that its pods could use or are on. `None` if all of those are up.
    pub fn of(assessor: &Assessor) -> Option<Self> {
        let simulation = assessor.today.simulation()?;
        let nodes = simulation.question.nodes;
        let (passing, lasting): (Vec<_>, Vec<_>) =
            untolerated(nodes, simulation.pod()).partition(|(taint, _)| is_passing(assessor.context.cluster, taint));
        let mut left = selected_nodes(nodes, simulation.pod());
        lasting.iter().for_each(|(_, tainted)| left.difference_with(tainted));
        left.extend(simulation.model.own.residents.iter().map(|pod| pod.node as usize));

        let mut take = |these: &NodeSet| {
            let taken = &left & these;
            left.difference_with(these);
            taken
        };
        let (not_ready, cordoned) = (take(nodes.dead()), take(nodes.cordoned()));
        let mut down = Self { not_ready, cordoned, tainted: NodeSet::new(), taint: Text::default() };
        for (taint, tainted) in passing {
            let taken = take(tainted);
            if !taken.is_clear() {
                down.tainted.union_with(&taken);
                down.taint = taint.key.clone().max(down.taint);
            }
        }
        [&down.not_ready, &down.cordoned, &down.tainted].iter().any(|set| !set.is_clear()).then_some(down)
    }
}
