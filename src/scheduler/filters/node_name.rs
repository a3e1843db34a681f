//! NodeName: `pkg/scheduler/framework/plugins/nodename`.

use crate::scheduler::constraints::{Exclusions, FilterContext};
use crate::scheduler::{AdmittedPod, Refusal};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    if !pod.is_scheduled() {
        exclusions.keep_only(&context.nodes.only(&pod.spec.node_name), Refusal::NotSelected);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_named_node_is_the_only_one_and_only_its_kubelet_has_a_say() {
        let on_n1 = || Case::of(json!({"nodeName": "n1"}));
        assert_takers([
            ("a name", on_n1(), "n1"),
            ("no such node", Case::of(json!({"nodeName": "n9"})), ""),
            ("NoSchedule", on_n1().tainted("n1", "NoSchedule"), "n1"),
            ("NoExecute", on_n1().tainted("n1", "NoExecute"), ""),
        ]);
    }
}
