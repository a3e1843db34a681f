//! NodeResourcesFit: `pkg/scheduler/framework/plugins/noderesources/fit.go`. A node needs room for one more pod, and
//! for each request that is not zero. Limits and real usage play no part.

use super::filter::Incoming;
use crate::cluster::Resource;
use crate::cluster::fields::resources::is_extended;
use crate::scheduler::constraints::FilterContext;
use crate::scheduler::devices::class_serving;
use crate::scheduler::{Capacity, Constraint, Rule};

pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    if !context.assumptions.heed(Rule::Resources) {
        return;
    }
    let requests = incoming.pod.shape.requests.iter().filter(|(name, amount)| **amount > 0 && *name != "pods");
    for (name, need) in [("pods", 1)].into_iter().chain(requests.map(|(name, &amount)| (name.as_str(), amount))) {
        let resource = Resource::named(name);
        // DynamicResources counts what a DeviceClass serves.
        let is_a_device = is_extended(name) && class_serving(context.cluster, name).is_some();
        if !is_a_device && context.can_afford(incoming.own.types.len()) {
            list.push(Constraint::Capacity(Capacity::new(context, incoming.own, resource, need)));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_node_needs_room_for_each_request() {
        let container = |resources| json!({"name": "main", "resources": resources});
        let cpu = |amount: &str| json!({"containers": [container(json!({"requests": {"cpu": amount}}))]});
        let gpu = json!({"containers": [container(json!({"limits": {"example.test/gpu": 1}}))]});
        let with_setup = json!({"initContainers": cpu("3")["containers"], "containers": cpu("1")["containers"]});
        let allocatable = |room| json!({"status": {"allocatable": room}});
        assert_takers([
            (
                "to the millicore",
                Case::of(cpu("2")).neighbour("a", "n0", cpu("2")).neighbour("b", "n1", cpu("2001m")),
                "n0 n2 n3",
            ),
            ("its own pods", Case::of(cpu("2")).own_pods(&["n0", "n0", "n1"]), "n1 n2 n3"),
            ("no request, on an overcommitted node", Case::of(cpu("0")).neighbour("a", "n0", cpu("5")), "n0 n1 n2 n3"),
            ("an init container", Case::of(with_setup).neighbour("a", "n0", cpu("2")), "n1 n2 n3"),
            ("an extended resource", Case::of(gpu).node("n2", allocatable(json!({"example.test/gpu": 1}))), "n2"),
            (
                "the pod count",
                Case::of(json!({})).node("n2", allocatable(json!({"pods": 1}))).own_pods(&["n2"]),
                "n0 n1 n3",
            ),
        ]);
    }
}
