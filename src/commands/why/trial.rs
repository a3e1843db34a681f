//! What could be done for one Pending pod, played in a world: move other pods, stop them, or add a node.

use crate::autoscaler::NewNode;
use crate::cluster::{Cluster, Text};
use crate::scheduler::filters::node_unschedulable::with_cordon;
use crate::settings::Settings;
use crate::simulate::eviction::refusals;
use crate::simulate::named_pod::NamedPod;
use crate::simulate::picking::{Picker, Picking};
use crate::simulate::world::World;

/// A move must work however its successors land.
const PICKINGS: [Picking; 4] = [Picking::ByScoreOfFew, Picking::Together, Picking::Apart, Picking::AtRandom];

pub struct Trial<'t> {
    /// It is left as it was.
    pub cluster: &'t mut Cluster,
    pub settings: &'t Settings,
    pub pod: &'t NamedPod,
}

impl Trial<'_> {
    fn lets_it_in(&mut self, picking: Picking, play: impl FnOnce(&mut World) -> bool) -> bool {
        let mut world = World::new(self.cluster, self.settings, Picker::new(picking, 0));
        play(&mut world) && !world.ask(|among| self.pod.feasible_nodes(among)).is_clear()
    }

    /// The node is cordoned meanwhile, or the successors could take its room. Each must find a node that is there, and
    /// no budget may refuse an eviction once the last successor runs.
    pub fn after_moving(&mut self, node: &Text, pods: &[NamedPod]) -> bool {
        let play = |world: &mut World| {
            let uncordoned = world.cluster.nodes.named(node).cloned();
            world.cluster.set_node(node, uncordoned.as_ref().map(with_cordon));
            let have_moved = pods.iter().all(|pod| {
                let is_allowed = refusals(&world.cluster, &pod.namespace, &pod.name, &[]).is_empty();
                world.evict(pod.clone());
                let has_a_node =
                    world.waiting.iter().all(|it| !world.ask(|among| it.pod.feasible_nodes(among)).is_clear());
                is_allowed && has_a_node && world.schedule() && world.waiting.is_empty() && world.unjudged.is_empty()
            });
            world.cluster.set_node(node, uncordoned);
            have_moved
        };
        PICKINGS.into_iter().all(|picking| self.lets_it_in(picking, play))
    }

    pub fn without(&mut self, pods: &[NamedPod]) -> bool {
        self.lets_it_in(Picking::AtRandom, |world| {
            pods.iter().for_each(|pod| world.cluster.set_pod(&pod.namespace, &pod.name, None));
            true
        })
    }

    pub fn with_a_node_like(&mut self, model: &str) -> bool {
        self.lets_it_in(Picking::AtRandom, |world| {
            let nodes = &world.cluster.nodes;
            let new = nodes.id_of(model).and_then(|model| NewNode::like(&world.cluster, nodes, model));
            new.inspect(|new| world.add_node(&"<new>".into(), new)).is_some()
        })
    }
}
