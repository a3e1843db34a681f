//! NodeResourcesFit with LeastAllocated: `pkg/scheduler/framework/plugins/noderesources/least_allocated.go`.

use super::score::{MAX_SCORE, OwnPlacement, Score, ScoreContext};
use super::usage::{Fill, MissingRequest, Usage};
use crate::cluster::NodeId;

struct LeastAllocated<'s>(Usage<'s>);

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Box<dyn Score + 's>> {
    Some(Box::new(LeastAllocated(Usage::new(scoring, MissingRequest::SchedulerDefault))))
}

fn share_free(Fill { requested, allocatable }: Fill) -> i64 {
    allocatable.saturating_sub(requested).max(0).saturating_mul(MAX_SCORE) / allocatable
}

impl Score for LeastAllocated<'_> {
    fn score(&self, own: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let score_of = |&node: &NodeId| match self.0.on(node, own) {
            [Some(cpu), Some(memory)] => i64::midpoint(share_free(cpu), share_free(memory)),
            [cpu, memory] => cpu.or(memory).map_or(0, share_free),
        };
        Some(nodes.iter().map(score_of).collect())
    }
}
