//! TaintToleration: `pkg/scheduler/framework/plugins/tainttoleration`. Fewer untolerated `PreferNoSchedule` taints win.

use super::score::{MAX_SCORE, OwnPlacement, Score, ScoreContext, add_weight, looked_up, shares_of_largest};
use crate::cluster::NodeId;
use crate::scheduler::filters::taint_toleration::tolerates;

struct TaintToleration {
    untolerated: Vec<i64>,
}

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Box<dyn Score + 's>> {
    let pod = scoring.pod();
    let mut untolerated = Vec::new();
    for (_, tainted) in scoring.model.context.nodes.soft_taints().filter(|(taint, _)| !tolerates(pod, taint)) {
        add_weight(&mut untolerated, tainted, 1);
    }
    Some(Box::new(TaintToleration { untolerated }))
}

impl Score for TaintToleration {
    fn score(&self, _: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>> {
        Some(
            shares_of_largest(looked_up(&self.untolerated, nodes)).into_iter().map(|share| MAX_SCORE - share).collect(),
        )
    }
}
