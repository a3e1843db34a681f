//! NodeResourcesFit with LeastAllocated: `pkg/scheduler/framework/plugins/noderesources/least_allocated.go`.

use super::score::{MAX_SCORE, Score, ScoreContext};
use super::usage::{Fill, MissingRequest, Usage};

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let usage = Usage::new(scoring, MissingRequest::SchedulerDefault);
    Some(Box::new(move |own, nodes| {
        let score_of = |&node| match usage.on(node, own) {
            [Some(cpu), Some(memory)] => i64::midpoint(share_free(cpu), share_free(memory)),
            [cpu, memory] => cpu.or(memory).map_or(0, share_free),
        };
        Some(nodes.iter().map(score_of).collect())
    }))
}

fn share_free(Fill { requested, allocatable }: Fill) -> i64 {
    allocatable.saturating_sub(requested).max(0).saturating_mul(MAX_SCORE) / allocatable
}
