//! Why each node refuses one pod in one state. It is for explanations; verdicts never need it.

use super::pod_affinity::add_domains;
use super::rules::{Refusal, Scope};
use super::scene::{KindId, KindSet, Resident, Scene};
use crate::cluster::topology::{NodeId, NodeSet, ids};

/// For a pod that no node takes, beside the workload's own `pods`. Each node appears once.
pub fn of_every_node(scene: &Scene, kind: KindId, pods: &[Resident], pin: Option<&NodeSet>) -> Vec<(Refusal, NodeSet)> {
    let (rules, nodes) = (scene.rules(kind), scene.setting.nodes);
    let (mut left, mut refusals) = (rules.standing.open.clone(), rules.standing.refusals.clone());
    let mut refuse = |why: Refusal, refuses: &dyn Fn(NodeId) -> bool| {
        let refused: NodeSet = ids(&left).filter(|&node| refuses(node)).map(|node| node as usize).collect();
        left.difference_with(&refused);
        refusals.push((why, refused));
    };
    let nodes_of = |kinds: KindSet| pods.iter().filter(move |pod| kinds.has(pod.kind)).map(|pod| pod.node);

    refuse(Refusal::OutOfVolumeReach("of this ordinal".into()), &|node| {
        pin.is_some_and(|pin| !pin.contains(node as usize))
    });
    for conflict in &rules.conflicts {
        let mut banned = nodes.none();
        match conflict.scope {
            Scope::Node => banned.extend(nodes_of(conflict.kinds).map(|node| node as usize)),
            Scope::Domain(topology) => add_domains(topology, nodes_of(conflict.kinds), &mut banned),
            Scope::Cluster => banned.set_range(.., nodes_of(conflict.kinds).next().is_some()),
        }
        refuse(Refusal::Contested(conflict.about.clone()), &|node| banned.contains(node as usize));
    }
    for (index, resource) in scene.resources.iter().enumerate().filter(|&(index, _)| scene.demand(kind)[index] > 0) {
        let mut needed = vec![scene.demand(kind)[index]; nodes.all().len()];
        pods.iter().for_each(|pod| needed[pod.node as usize] += scene.demand(pod.kind)[index]);
        refuse(Refusal::Lacks(resource.name.clone()), &|node| {
            scene.free(node, index, KindSet::default()) < needed[node as usize]
        });
    }
    let is_first =
        rules.companions.itself && !rules.standing.has_anchors() && nodes_of(rules.companions.kinds).next().is_none();
    for anchors in rules.standing.affinity.iter().filter(|_| !is_first) {
        let mut anchored = anchors.nodes.clone();
        add_domains(anchors.topology, nodes_of(rules.companions.kinds), &mut anchored);
        refuse(Refusal::NoCompanion, &|node| !anchored.contains(node as usize));
    }
    // No other rule is left.
    let keys: Vec<_> = rules.standing.spreads.iter().map(|spread| spread.topology.key.as_str()).collect();
    refuse(Refusal::Skewed(keys.join(" or ").into()), &|_| !keys.is_empty());
    refusals.retain(|(_, nodes)| !nodes.is_clear());
    refusals
}
