//! NodeResourcesBalancedAllocation: `pkg/scheduler/framework/plugins/noderesources/balanced_allocation.go`, as of 1.34.

use super::score::{MAX_SCORE, Score, ScoreContext};
use super::usage::{Fill, MissingRequest, Usage};

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let usage = Usage::new(scoring, MissingRequest::Zero);
    if usage.is_nothing() {
        return None;
    }
    Some(Box::new(move |own, nodes| Some(nodes.iter().map(|&node| balance(usage.on(node, own))).collect())))
}

fn balance(fills: [Option<Fill>; 2]) -> i64 {
    let [Some(cpu), Some(memory)] = fills else { return MAX_SCORE };
    let deviation = ((share_taken(cpu) - share_taken(memory)) / 2.0).abs();
    ((1.0 - deviation) * MAX_SCORE as f64) as i64
}

fn share_taken(fill: Fill) -> f64 {
    (fill.requested as f64 / fill.allocatable as f64).min(1.0)
}
