//! One run of a rolling replacement: add a node, cordon an old one, evict under the budgets, place, delete.

use super::eviction::{Block, BudgetStatus, NamedPod};
use super::world::{World, belongs_to_its_node};
use crate::cluster::fields::labels::Text;
use crate::cluster::fields::meta::HOST_KEY;
use crate::cluster::index::nodes::Node;
use crate::scheduler::filters::taint_toleration::is_passing;

/// How the pool goes about it, and what is tried to get it through.
#[derive(Clone, Default)]
pub struct Method {
    /// So many old nodes at a time get their successor before they are drained.
    pub surge: u32,
    /// So many more get it only afterwards.
    pub max_unavailable: u32,
    /// By namespace and name.
    pub lifted_budgets: Vec<(Text, Text)>,
    /// Nodes to add for good beforehand, each like the one named.
    pub extra_nodes: Vec<Text>,
}

/// A node that is being drained.
struct Step {
    node: Text,
    has_its_successor: bool,
    /// A drain evicts only the pods that it found at its start.
    pods: Vec<NamedPod>,
}

/// An eviction that is refused for ever, unless an operator makes way.
pub struct Hold {
    pub node: Text,
    /// How many nodes were begun before it.
    pub position: usize,
    pub pod: NamedPod,
    pub budget: BudgetStatus,
    pub block: Block,
}

/// Replaces the nodes in this order. The pods that never found a node are left waiting in the world.
/// A run that ends returns the first hold that it took an operator to get past.
pub fn play(world: &mut World, nodes: &[Text], method: &Method) -> Result<Option<Hold>, Box<Hold>> {
    let mut passed = None;
    world.queue_pending_pods();
    for (index, like) in method.extra_nodes.iter().enumerate() {
        add_node_like(world, like, format!("<extra {}>", index + 1).into());
    }
    let mut remaining = nodes.iter();
    let mut steps: Vec<Step> = Vec::new();
    loop {
        for (has_its_successor, at_once) in [(true, method.surge), (false, method.max_unavailable)] {
            let under_way = steps.iter().filter(|step| step.has_its_successor == has_its_successor).count();
            let begun = remaining.by_ref().take(at_once as usize - under_way);
            steps.extend(begun.map(|node| begin(world, node, has_its_successor)));
        }
        let has_placed_first = !world.is_backing_off() && world.schedule();
        let mut has_evicted = false;
        for step in steps.iter_mut() {
            has_evicted |= evict_allowed(world, step, method);
        }
        let has_placed = world.schedule() || has_placed_first;
        let drained: Vec<_> = steps.extract_if(.., |step| step.pods.is_empty()).collect();
        drained.iter().for_each(|step| finish(world, step));
        if !has_placed && !has_evicted && drained.is_empty() {
            let Some(hold) = take_hold(world, &mut steps, nodes, method) else { return Ok(passed) };
            if hold.budget.lifter(&hold.block).is_none() {
                return Err(Box::new(hold));
            }
            world.evict(hold.pod.clone());
            passed.get_or_insert(hold);
        }
    }
}

/// Takes a pod whose eviction is refused out of its step. One that an operator may let go comes first.
fn take_hold(world: &World, steps: &mut [Step], nodes: &[Text], method: &Method) -> Option<Hold> {
    let places = steps.iter().enumerate().flat_map(|(step, it)| (0..it.pods.len()).map(move |pod| (step, pod)));
    let refusals = places.map(|(step, pod)| {
        let refusal = world.refusal(&steps[step].pods[pod], &method.lifted_budgets);
        ((step, pod), refusal.expect("a pod stays only if its eviction is refused"))
    });
    let ((step, pod), (budget, block)) = refusals.min_by_key(|(_, (budget, block))| budget.lifter(block).is_none())?;
    let node = steps[step].node.clone();
    let position = nodes.iter().position(|name| *name == node).unwrap_or(0);
    Some(Hold { node, position, pod: steps[step].pods.remove(pod), budget, block })
}

fn successor_of(node: &str) -> Text {
    format!("<successor of {node}>").into()
}

fn begin(world: &mut World, node: &Text, has_its_successor: bool) -> Step {
    if has_its_successor {
        add_node_like(world, node, successor_of(node));
    }
    world.cordon(node);
    let mut pods = world.evictable_on(node);
    world.scheduling.random.shuffle(&mut pods);
    Step { node: node.clone(), has_its_successor, pods }
}

fn evict_allowed(world: &mut World, step: &mut Step, method: &Method) -> bool {
    let before = step.pods.len();
    for pod in std::mem::take(&mut step.pods) {
        match world.refusal(&pod, &method.lifted_budgets) {
            // It was preempted meanwhile.
            _ if !world.is_in_place(&pod) => {}
            Some(_) => step.pods.push(pod),
            None => world.evict(pod),
        }
    }
    step.pods.len() < before
}

fn finish(world: &mut World, Step { node, has_its_successor, .. }: &Step) {
    // A pod that tolerates the cordon may have come back.
    world.evictable_on(node).into_iter().for_each(|pod| world.evict(pod));
    if !has_its_successor {
        add_node_like(world, node, successor_of(node));
    }
    world.pods_on(node).iter().for_each(|daemon| world.cluster.set_pod(&daemon.namespace, &daemon.name, None));
    world.cluster.set_node(node, None);
}

/// With the same labels, lasting taints, size and daemons, and none of its images or local volumes.
fn add_node_like(world: &mut World, model: &Text, name: Text) {
    let Some(node) = world.cluster.nodes.named(model) else { return };
    let renamed = |(key, value): (Text, Text)| {
        if key == HOST_KEY || value == *model { (key, name.clone()) } else { (key, value) }
    };
    let fresh = Node {
        labels: node.labels.entries().map(renamed).collect(),
        taints: node.taints.iter().filter(|taint| !is_passing(&world.cluster, taint)).cloned().collect(),
        soft_taints: node.soft_taints.clone(),
        allocatable: node.allocatable.clone(),
        ..Node::default()
    };
    world.cluster.set_node(&name, Some(fresh));
    for daemon in world.pods_on(model).into_iter().filter(|it| belongs_to_its_node(&it.pod.owner)) {
        world.seat(NamedPod { name: format!("{} on {name}", daemon.name).into(), ..daemon }, name.clone());
    }
}
