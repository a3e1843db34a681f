//! NodeResourcesBalancedAllocation: `pkg/scheduler/framework/plugins/noderesources/balanced_allocation.go`, as of 1.34.

use super::score::{MAX_SCORE, OwnPlacement, Score, ScoreContext};
use super::usage::{Fill, MissingRequest, Usage};
use crate::cluster::NodeId;

struct BalancedAllocation<'s>(Usage<'s>);

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Box<dyn Score + 's>> {
    let usage = Usage::new(scoring, MissingRequest::Zero);
    if usage.is_nothing() { None } else { Some(Box::new(BalancedAllocation(usage))) }
}

fn share_taken(fill: Fill) -> f64 {
    (fill.requested as f64 / fill.allocatable as f64).min(1.0)
}

impl Score for BalancedAllocation<'_> {
    fn score(&self, own: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let score_of = |&node: &NodeId| match self.0.on(node, own) {
            [Some(cpu), Some(memory)] => {
                let deviation = ((share_taken(cpu) - share_taken(memory)) / 2.0).abs();
                ((1.0 - deviation) * MAX_SCORE as f64) as i64
            }
            _ => MAX_SCORE,
        };
        Some(nodes.iter().map(score_of).collect())
    }
}
