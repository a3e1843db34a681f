//! NodeAffinity: `pkg/scheduler/framework/plugins/nodeaffinity`. Only the ratio of the preferred terms' weights matters.

use super::score::{OwnPlacement, Score, ScoreContext, add_weight, looked_up, shares_of_largest};
use crate::cluster::NodeId;
use crate::scheduler::filters::node_affinity::matching;

struct NodeAffinity {
    weights: Vec<i64>,
}

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Box<dyn Score + 's>> {
    let context = &scoring.model.context;
    let terms = scoring.pod().spec.preferred_nodes();
    if terms.is_empty() {
        return None;
    }
    let mut weights = Vec::new();
    for term in context.affordable(terms) {
        add_weight(&mut weights, &matching(context.nodes, &term.preference), term.weight.into());
    }
    Some(Box::new(NodeAffinity { weights }))
}

impl Score for NodeAffinity {
    fn score(&self, _: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>> {
        Some(shares_of_largest(looked_up(&self.weights, nodes)))
    }
}
