//! NodeUnschedulable: `pkg/scheduler/framework/plugins/nodeunschedulable`. No filter reads the Ready condition.

use super::taint_toleration::tolerates;
use crate::cluster::fields::pod_spec::Effect;
use crate::cluster::{Node, Taint, Text};
use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Refusal};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    if !context.assumptions.restored && !tolerates(pod, &cordon_taint()) {
        exclusions.refuse(Refusal::Cordoned, context.nodes.cordoned());
    }
}

pub fn cordon_taint() -> Taint {
    Taint { key: Text::new_static("node.kubernetes.io/unschedulable"), effect: Effect::NoSchedule, ..Taint::default() }
}

/// As `kubectl cordon` and the node controller do between them.
pub fn with_cordon(node: &Node) -> Node {
    let others = node.taints.iter().filter(|taint| **taint != cordon_taint()).cloned();
    Node { cordoned: true, taints: others.chain([cordon_taint()]).collect(), ..node.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_cordon_keeps_out_all_but_those_who_tolerate_it() {
        let cordoned = |spec| Case::of(spec).node("n1", json!({"spec": {"unschedulable": true}}));
        let toleration = json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"});
        assert_takers([
            ("cordoned", cordoned(json!({})), "n0 n2 n3"),
            ("tolerated", cordoned(json!({"tolerations": [toleration]})), "n0 n1 n2 n3"),
            ("lifted", cordoned(json!({})).best_case(), "n0 n1 n2 n3"),
        ]);
    }
}
