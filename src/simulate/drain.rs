//! Drains nodes in a world: cordon, evict under the budgets, place. An upgrade also gives each node a successor, and
//! then deletes it, or else gives it back.

use std::collections::BTreeMap;

use super::eviction::{Block, BudgetStatus, refusals};
use super::named_pod::NamedPod;
use super::world::World;
use crate::autoscaler::NewNode;
use crate::cluster::{Node, Text};
use crate::scheduler::filters::node_unschedulable::with_cordon;

/// How a pool goes about an upgrade, and what is tried to get it through.
#[derive(Clone, Default)]
pub struct Method {
    /// So many old nodes at a time get their successor before they are drained.
    pub surge: u32,
    /// So many more get it only afterwards.
    pub max_unavailable: u32,
    /// Those are given back in place of a successor, with their names and their disks.
    pub gives_back: bool,
    /// By namespace and name.
    pub lifted_budgets: Vec<(Text, Text)>,
    /// Nodes to add for good beforehand, each like the one named.
    pub extra_nodes: Vec<Text>,
}

/// When a node gets its successor.
#[derive(Clone, Copy, PartialEq)]
enum Successor {
    Before,
    After,
    /// The node is uncordoned.
    Itself,
    /// The node stays, cordoned.
    Never,
}

/// A node that is being drained.
struct Step {
    node: Text,
    /// How many nodes were begun before it.
    position: usize,
    successor: Successor,
    uncordoned: Option<Node>,
    /// A drain evicts only the pods that it found at its start.
    pods: Vec<NamedPod>,
}

/// An eviction that is refused for ever, unless an operator makes way.
pub struct Hold {
    pub position: usize,
    pub pod: NamedPod,
    pub budget: BudgetStatus,
    pub block: Block,
}

impl Hold {
    pub fn is_certain(&self) -> bool {
        self.budget.lifter(&self.block).is_none()
    }
}

/// Drains the nodes at once, or with a method upgrades them in this order. It returns the holds as they came, and leaves
/// the pods that found no node waiting in the world.
///
/// An upgrade ends at the first certain hold. A drain evicts those pods too, to show whether they would find a node.
pub fn play(world: &mut World, nodes: &[Text], upgrade: Option<&Method>) -> Vec<Hold> {
    let (at_once, mut lifted) = match upgrade {
        None => (vec![(Successor::Never, u32::MAX)], Vec::new()),
        Some(Method { surge, max_unavailable, gives_back, lifted_budgets, extra_nodes }) => {
            for (index, like) in extra_nodes.iter().enumerate() {
                add_node_like(world, like, format!("<extra {}>", index + 1).into());
            }
            let later = if *gives_back { Successor::Itself } else { Successor::After };
            (vec![(Successor::Before, *surge), (later, *max_unavailable)], lifted_budgets.clone())
        }
    };
    let mut order = nodes.to_vec();
    if world.has_a_racing_queue {
        world.picker.random.shuffle(&mut order);
        world.queue_pending_pods();
    }
    let mut remaining = order.into_iter().enumerate();
    let (mut steps, mut holds) = (Vec::<Step>::new(), Vec::new());
    loop {
        for &(successor, most) in &at_once {
            let under_way = steps.iter().filter(|step| step.successor == successor).count();
            let begun = remaining.by_ref().take(most as usize - under_way);
            steps.extend(begun.map(|(position, node)| begin(world, node, position, successor)));
        }
        let mut has_moved = !world.is_backing_off() && world.schedule();
        for step in &mut steps {
            has_moved |= evict_allowed(world, step, &lifted);
        }
        has_moved |= world.schedule();
        let drained: Vec<_> = steps.extract_if(.., |step| step.pods.is_empty()).collect();
        has_moved |= !drained.is_empty();
        drained.into_iter().for_each(|step| finish(world, step));
        if has_moved {
            continue;
        }
        let (certain, liftable): (Vec<_>, Vec<_>) = holds_in(world, &steps, &lifted).partition(Hold::is_certain);
        if !liftable.is_empty() {
            for hold in liftable {
                steps.iter_mut().for_each(|step| step.pods.retain(|pod| !pod.is(&hold.pod)));
                world.evict(hold.pod.clone());
                holds.push(hold);
            }
            continue;
        }
        let has_ended = certain.is_empty() || upgrade.is_some();
        lifted.extend(certain.iter().map(|hold| hold.budget.key()));
        holds.extend(certain);
        if has_ended {
            return holds;
        }
    }
}

/// The first pod that each budget holds.
fn holds_in(world: &World, steps: &[Step], lifted: &[(Text, Text)]) -> impl Iterator<Item = Hold> + use<> {
    let mut by_budget = BTreeMap::new();
    for Step { position, pods, .. } in steps {
        for pod in pods {
            for (budget, block) in refusals(&world.cluster, &pod.namespace, &pod.name, lifted) {
                by_budget.entry(budget.key()).or_insert(Hold { position: *position, pod: pod.clone(), budget, block });
            }
        }
    }
    by_budget.into_values()
}

fn successor_of(node: &str) -> Text {
    format!("<successor of {node}>").into()
}

fn begin(world: &mut World, node: Text, position: usize, successor: Successor) -> Step {
    if successor == Successor::Before {
        add_node_like(world, &node, successor_of(&node));
    }
    let uncordoned = world.cluster.nodes.named(&node).cloned();
    world.cluster.set_node(&node, uncordoned.as_ref().map(with_cordon));
    let mut pods = world.evictable_on(&node);
    if world.has_a_racing_queue {
        world.picker.random.shuffle(&mut pods);
    }
    Step { node, position, successor, uncordoned, pods }
}

/// Says whether any pod has left.
fn evict_allowed(world: &mut World, step: &mut Step, lifted: &[(Text, Text)]) -> bool {
    let before = step.pods.len();
    for pod in std::mem::take(&mut step.pods) {
        // It may have been preempted meanwhile.
        if !world.is_in_place(&pod) {
            continue;
        }
        if refusals(&world.cluster, &pod.namespace, &pod.name, lifted).is_empty() {
            world.evict(pod);
        } else {
            step.pods.push(pod);
        }
    }
    step.pods.len() < before
}

fn finish(world: &mut World, Step { node, successor, uncordoned, .. }: Step) {
    match successor {
        Successor::Never => {}
        Successor::Itself => world.cluster.set_node(&node, uncordoned),
        Successor::Before => world.delete_node(&node),
        Successor::After => {
            add_node_like(world, &node, successor_of(&node));
            world.delete_node(&node);
        }
    }
}

fn add_node_like(world: &mut World, model: &Text, name: Text) {
    world.queue_pending_pods();
    let nodes = &world.cluster.nodes;
    if let Some(new) = nodes.id_of(model).and_then(|model| NewNode::like(&world.cluster, nodes, model)) {
        world.add_node(&name, &new);
    }
}
