//! The workloads that hold what a stalled one lacks: its host port, its claim, or its room.

use std::collections::{BTreeMap, BTreeSet};

use super::neighbour::Neighbour;
use crate::assessment::Assessor;
use crate::cluster::records::pod::NOT_STARTED;
use crate::cluster::{Group, Member, NodeId, NodeSet, Text, Time, ids};
use crate::rollout::{Phase, Simulation};
use crate::scheduler::constraints::Scope;
use crate::scheduler::holders::behind;
use crate::scheduler::work::cost;
use crate::scheduler::{Capacity, Refusal};

const MOST_NODES: usize = 100;

pub struct Holder {
    pub neighbour: Neighbour,
    /// On so many nodes its pods alone stand between the workload and one more pod.
    pub nodes: usize,
    /// What they request of the first resource that is short, on the node where that is most.
    pub holds: (Text, i64),
    pub outranks: bool,
    /// When its newest pod there started or its revision was made, if that was after the workload's own.
    pub came_later: Option<Time>,
}

/// The first refusal whose cause the workload's own manifest does not show, with the owners of the pods behind it.
pub fn rule_holders(assessor: &Assessor) -> Option<(Refusal, BTreeSet<Neighbour>)> {
    let simulation = assessor.today.after_preemption()?;
    let mut refusals = simulation.constraints(Phase::Apply).exclusions.refusals.iter();
    let (refusal, nodes) =
        refusals.find(|(why, _)| matches!(why, Refusal::PortTaken(_) | Refusal::ClaimInUse(_) | Refusal::Repelled))?;
    let context = &simulation.model.context;
    let owners = behind(context, simulation.pod(), refusal).into_iter().filter_map(|(group, scope)| {
        let is_in_the_way = |node: NodeId| !matches!(scope, Scope::Node) || nodes.contains(node as usize);
        let pod = group.members.iter().find(|pod| pod.node().is_some_and(is_in_the_way))?;
        Some(Neighbour::owning(&group.namespace, &context.cluster.pods.name_of(group, pod), &group.owner))
    });
    Some((refusal.clone(), owners.take(MOST_NODES).collect()))
}

/// `None` for a template that has yet to be stored, which never had the room.
pub fn holder(assessor: &Assessor) -> Option<Holder> {
    let (cluster, workload) = (assessor.context.cluster, assessor.workload());
    assessor
        .previous()
        .filter(|previous| (previous.digest, previous.replicas) == (workload.digest, workload.replicas))?;
    let simulation = assessor.today.simulation()?;
    let revisions = cluster.revisions(&workload.namespace, &workload.id);
    let own_time = revisions.iter().map(|revision| revision.created).max().filter(|&created| created > 0);
    let mut holders = BTreeMap::<Neighbour, Holder>::new();
    for node in ids(&nodes_that_lack_room(assessor, simulation)).take(MOST_NODES) {
        for found in holders_on(simulation, node, own_time) {
            let Some(known) = holders.get_mut(&found.neighbour) else {
                holders.insert(found.neighbour.clone(), found);
                continue;
            };
            known.nodes += 1;
            known.came_later = known.came_later.max(found.came_later);
            known.holds = found.holds.max(known.holds.clone());
        }
    }
    holders.into_values().rev().max_by_key(|it| (it.outranks && it.came_later.is_some(), it.came_later, it.nodes))
}

/// Those that would take the pod that it waits for, but for its requests.
fn nodes_that_lack_room(assessor: &Assessor, simulation: &Simulation) -> NodeSet {
    let Simulation { model, revisions, .. } = simulation;
    let mut residents = model.own.residents.clone();
    residents.sort_unstable();
    let refusals = model.explain(revisions.new, &residents, None).refusals.into_iter();
    let lacking = refusals.filter(|(why, _)| matches!(why, Refusal::Lacks(_)));
    let mut nodes = lacking.fold(NodeSet::new(), |all, (_, nodes)| &all | &nodes);
    let is_missing =
        |ordinal: &u32| !revisions.pods.iter().any(|pod| pod.ordinal == Some(*ordinal) && pod.node.is_some());
    let pins = assessor.controller().pinned_ordinals(simulation, assessor.plan());
    if let Some((_, pin)) = pins.iter().find(|(ordinals, _)| ordinals.iter().take(MOST_NODES).any(is_missing)) {
        nodes.intersect_with(pin);
    }
    // A daemon that does not surge needs nothing more where it runs.
    if !assessor.workload().api().has_replicas && assessor.plan().strategy.max_surge.is_zero() {
        nodes.difference_with(&residents.iter().map(|pod| pod.node as usize).collect());
    }
    nodes
}

fn holders_on(simulation: &Simulation, node: NodeId, own_time: Option<Time>) -> Vec<Holder> {
    let (model, pod) = (&simulation.model, &simulation.pod().shape);
    let (context, cluster) = (&model.context, model.context.cluster);
    let missing = |capacity: &Capacity| capacity.need.saturating_sub(capacity.reported_free(node));
    let short: Vec<_> = model.constraints(simulation.revisions.new).capacities().filter(|it| missing(it) > 0).collect();
    let mut by_owner = BTreeMap::<Neighbour, Vec<(&Group, &Member)>>::new();
    let pods =
        cluster.pods_on(context.nodes, node).into_iter().take_while(|_| context.work.spend(cost::POD_GROUP).is_ok());
    for (_, group, member) in pods.filter(|(_, group, _)| !context.owns(group)) {
        let owner = Neighbour::owning(&group.namespace, &cluster.pods.name_of(group, member), &group.owner);
        by_owner.entry(owner).or_default().push((group, member));
    }
    let time_of = |&(group, member): &(&Group, &Member)| {
        let made = cluster.template_of(group).map(|(revision, _)| revision.created);
        made.max(Some(member.start_time()).filter(|&time| time != NOT_STARTED))
    };
    let holder = |(neighbour, pods): (Neighbour, Vec<(&Group, &Member)>)| {
        let held = |capacity: &Capacity| {
            pods.iter().map(|(group, _)| capacity.resource.taken_by(&group.shape)).fold(0, i64::saturating_add)
        };
        let outranks = pods.iter().all(|(group, _)| group.shape.priority > pod.priority);
        let came_later = pods.iter().filter_map(time_of).max().filter(|&time| own_time.is_some_and(|own| own < time));
        // The daemons of every node outrank most pods, and were there first.
        let is_shown = came_later.is_some() || (outranks && !pods[0].0.owner.is_tied_to_its_node());
        let first = short
            .first()
            .filter(|_| is_shown && short.iter().all(|it| it.is_requested() && held(it) >= missing(it)))?;
        Some(Holder { neighbour, nodes: 1, holds: (first.resource.name.clone(), held(first)), outranks, came_later })
    };
    by_owner.into_iter().filter_map(holder).collect()
}
