//! NodeResourcesBalancedAllocation: `pkg/scheduler/framework/plugins/noderesources/balanced_allocation.go`.

use super::score::{MAX_SCORE, Score, ScoreContext};
use super::usage::{Fill, MissingRequest, Usage};

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let usage = Usage::new(scoring, MissingRequest::Zero);
    if usage.is_nothing() {
        return None;
    }
    let scores_the_change = scoring.model.context.nodes.minor_version() >= 36;
    Some(Box::new(move |own, nodes| {
        let score = |&node| {
            let with_the_pod = usage.on(node, own);
            if scores_the_change { change(with_the_pod, usage.before(with_the_pod)) } else { balance(with_the_pod) }
        };
        Some(nodes.iter().map(score).collect())
    }))
}

/// From 50 to 100, with 75 for a pod that leaves the balance as it is.
fn change(with_the_pod: [Option<Fill>; 2], without: [Option<Fill>; 2]) -> i64 {
    MAX_SCORE / 2 + (MAX_SCORE / 2 + balance(with_the_pod) - balance(without)) / 2
}

fn balance(fills: [Option<Fill>; 2]) -> i64 {
    let [Some(cpu), Some(memory)] = fills else { return MAX_SCORE };
    let deviation = ((share_taken(cpu) - share_taken(memory)) / 2.0).abs();
    ((1.0 - deviation) * MAX_SCORE as f64) as i64
}

fn share_taken(fill: Fill) -> f64 {
    (fill.requested as f64 / fill.allocatable as f64).min(1.0)
}
