//! Nodes turn unreachable in a world. No budget helps, and their pods never finish terminating.
//!
//! It mirrors `pkg/controller/nodelifecycle` and `pkg/controller/tainteviction`.

use super::named_pod::NamedPod;
use super::world::World;
use crate::cluster::fields::pod_spec::Effect;
use crate::cluster::{Node, NodeId, Nodes, Pod, PodState, Taint, Text, ZONE_KEY};

fn unreachable(effect: Effect) -> Taint {
    Taint { key: Text::new_static("node.kubernetes.io/unreachable"), effect, ..Taint::default() }
}

/// It leaves in the world the pods that are held, and those that found no node.
pub fn play(world: &mut World, nodes: &[Text]) {
    let taints = [Effect::NoSchedule, Effect::NoExecute].map(unreachable);
    for name in nodes {
        let lose = |node: &Node| {
            let others = node.taints.iter().filter(|taint| !taints.contains(taint));
            Node { dead: true, taints: others.chain(&taints).cloned().collect(), ..node.clone() }
        };
        let lost = world.cluster.nodes.named(name).map(lose);
        world.cluster.set_node(name, lost);
    }
    if world.has_a_racing_queue {
        world.queue_pending_pods();
    }
    for name in nodes {
        let all = &world.cluster.nodes;
        let is_halted = all.id_of(name).is_some_and(|node| are_evictions_halted_around(all, node));
        for pod in world.pods_on(name).into_iter().filter(|pod| !pod.belongs_to_its_node()) {
            if pod.pod.state == PodState::Terminating {
                world.held.extend(pod.must_be_gone_first().then_some(pod));
            } else if is_halted || waits_for_ever(&pod) {
                let unready = Pod { state: PodState::Unready, ..pod.pod.clone() };
                world.cluster.set_pod(&pod.namespace, &pod.name, Some(unready));
                world.held.push(pod);
            } else {
                world.evict(pod);
            }
        }
    }
    world.schedule();
}

/// The first toleration that matches decides. A pod without one gets one for five minutes.
fn waits_for_ever(pod: &NamedPod) -> bool {
    let mut tolerations = pod.pod.made_from.spec().tolerations.iter();
    tolerations.find(|it| it.tolerates(&unreachable(Effect::NoExecute))).is_some_and(|it| !it.toleration_seconds.0)
}

/// The controller suspects the network, and evicts nothing, when every node is down, or most but not all of a small zone.
fn are_evictions_halted_around(nodes: &Nodes, node: NodeId) -> bool {
    const LARGE_ZONE: usize = 50;
    let zones = nodes.topology(ZONE_KEY);
    let zone = match zones.and_then(|zones| Some(zones.domain(zones.domain_of(node)?))) {
        Some(zone) if zone.members().len() > LARGE_ZONE => return nodes.all().is_subset(nodes.dead()),
        Some(zone) => zone.members().iter().map(|&node| node as usize).collect(),
        None => zones.map_or_else(|| nodes.all().clone(), |zones| nodes.all() ^ zones.carriers()),
    };
    let (size, down) = (zone.count_ones(..), zone.intersection_count(nodes.dead()));
    nodes.all().is_subset(nodes.dead()) || (size <= LARGE_ZONE && down > 2 && down < size && 100 * down >= 55 * size)
}
