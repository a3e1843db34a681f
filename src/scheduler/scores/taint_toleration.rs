//! TaintToleration: `pkg/scheduler/framework/plugins/tainttoleration`. Fewer untolerated `PreferNoSchedule` taints win.

use super::score::{MAX_SCORE, Score, ScoreContext, add_weight, shares_of_largest};
use crate::scheduler::filters::taint_toleration::tolerates;

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let pod = scoring.pod();
    let mut untolerated = Vec::new();
    for (_, tainted) in scoring.model.context.nodes.soft_taints().filter(|(taint, _)| !tolerates(pod, taint)) {
        add_weight(&mut untolerated, tainted, 1);
    }
    Some(Box::new(move |_, nodes| {
        Some(shares_of_largest(&untolerated, nodes).into_iter().map(|share| MAX_SCORE - share).collect())
    }))
}
