//! NodePorts: `pkg/scheduler/framework/plugins/nodeports`. Two pods on a node cannot share a host port.

use super::filter::Incoming;
use crate::scheduler::constraints::{Exclusions, FilterContext, PodTypeSet, Scope};
use crate::scheduler::{AdmittedPod, Conflict, Constraint, Contested, Refusal, Rule};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    for port in context.affordable(&pod.shape.ports) {
        let users = context.others(context.cluster.pods.on_host_port(port.port), |_| true);
        let clashing = users.filter(|group| group.shape.ports.iter().any(|held| held.clashes(port)));
        let mut taken = context.nodes.none();
        clashing.for_each(|group| taken.extend(group.active_nodes().map(|node| node as usize)));
        exclusions.refuse(Refusal::PortTaken(port.port), &taken);
    }
}

pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    if !context.assumptions.heed(Rule::HostPort) {
        return;
    }
    // One port is enough to keep two pods apart, so each type is a rival over its first only.
    let mut conflicts = Vec::new();
    for (id, other) in (0..).zip(&incoming.own.types) {
        if let Some(port) = incoming.pod.shape.clashing_port(&other.shape) {
            let conflict =
                Conflict { scope: Scope::Node, rivals: PodTypeSet::of(id), about: Contested::Port(port.port) };
            conflict.merge_into(&mut conflicts);
        }
    }
    list.extend(conflicts.into_iter().map(Constraint::Conflict));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::prove::testing::*;

    #[test]
    fn a_port_clashes_on_the_same_protocol_and_address() {
        let port = |port| json!({"containers": [{"name": "main", "ports": [port]}]});
        let plain = || port(json!({"hostPort": 80}));
        let on_address = |address: &str| port(json!({"hostPort": 80, "hostIP": address}));
        let host_network =
            json!({"hostNetwork": true, "containers": [{"name": "main", "ports": [{"containerPort": 80}]}]});
        assert_takers([
            ("its own pods", Case::of(plain()).own_pods(&["n0", "n2"]), "n1 n3"),
            ("another's", Case::of(plain()).neighbour("db", "n0", on_address("10.0.0.1")), "n1 n2 n3"),
            ("hostNetwork", Case::of(host_network).neighbour("db", "n0", plain()), "n1 n2 n3"),
            (
                "UDP",
                Case::of(plain()).neighbour("db", "n0", port(json!({"hostPort": 80, "protocol": "UDP"}))),
                "n0 n1 n2 n3",
            ),
            (
                "two addresses",
                Case::of(on_address("10.0.0.2")).neighbour("db", "n0", on_address("10.0.0.1")),
                "n0 n1 n2 n3",
            ),
        ]);
    }
}
