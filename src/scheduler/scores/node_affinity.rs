//! NodeAffinity: `pkg/scheduler/framework/plugins/nodeaffinity`. Only the ratio of the preferred terms' weights matters.

use super::score::{Score, ScoreContext, add_weight, shares_of_largest};
use crate::scheduler::filters::node_affinity::matching;

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let context = &scoring.model.context;
    let terms = scoring.pod().spec.preferred_nodes();
    if terms.is_empty() {
        return None;
    }
    let mut weights = Vec::new();
    for term in context.affordable(terms) {
        add_weight(&mut weights, &matching(context.nodes, &term.preference), term.weight.into());
    }
    Some(Box::new(move |_, nodes| Some(shares_of_largest(&weights, nodes))))
}
