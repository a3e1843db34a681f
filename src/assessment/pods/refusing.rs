//! Why each node refuses a pod, with equal nodes together, and whether the room is short or only in pieces.

use std::collections::{BTreeMap, BTreeSet};

use super::openings::Opening;
use crate::assessment::neighbours::Neighbour;
use crate::cluster::{Cluster, Group, NodeId, Place, PodState, Staying, Text, ids};
use crate::scheduler::constraints::Scope;
use crate::scheduler::{Capacity, LONE, LonePod, PlacementModel, Refusal, WorkLimit, holders};

/// The holders are worked out for so many nodes, those that lack least.
const MOST_OPENINGS: usize = 200;
/// With more lines than this, nodes count as equal whoever holds them.
pub const MOST_LINES: usize = 8;

/// Nodes that refuse the pod alike.
pub struct Line {
    /// Those that lack least come first.
    pub nodes: Vec<Text>,
    /// Each with the name of its filter. There is none for nodes that would take the pod.
    pub refusals: Vec<(Refusal, &'static str)>,
    /// They would lack room beside only their daemons, and the pods that its affinity needs.
    pub are_too_small: bool,
    /// Of the first resource that the first node lacks: its name, what is free, and what is allocatable.
    pub gauge: Option<(Text, i64, i64)>,
    /// Each pod's name with its owner. They are enough to open the first nodes.
    pub holders: Vec<(Text, Neighbour)>,
}

/// What is left of one resource, on the nodes that lack nothing but room.
pub struct Room {
    pub resource: Text,
    pub need: i64,
    pub nodes: usize,
    pub free_in_all: i64,
    pub most_free: i64,
    /// If each is too small for the pod: what the largest has.
    pub largest: Option<i64>,
}

pub struct Refusing {
    /// The nearest to taking the pod come first.
    pub lines: Vec<Line>,
    pub room: Option<Room>,
    pub openings: Vec<Opening>,
}

/// One node.
struct Closed<'m> {
    node: NodeId,
    refusals: Vec<usize>,
    short: Vec<&'m Capacity<'m>>,
    is_too_small: bool,
    holders: Vec<(Text, Neighbour)>,
}

impl Refusing {
    pub fn of(cluster: &Cluster, group: &Group, work: &WorkLimit) -> Self {
        let model = LonePod::of(group).model(cluster, &cluster.nodes, &[], work);
        let obstacles = model.obstacles(LONE);
        let refusal = |index: usize| &obstacles[index].0;
        let capacity = |refusal: &Refusal| {
            let mut capacities = model.constraints(LONE).capacities();
            capacities.find(|it| matches!(refusal, Refusal::Lacks(name) if *name == it.resource.name))
        };
        let is_not_meant =
            |index: &usize| matches!(refusal(*index), Refusal::NotSelected | Refusal::OutOfVolumeReach(_));
        let close = |node: NodeId| {
            let refusals: Vec<_> = (0..obstacles.len()).filter(|&it| obstacles[it].1.contains(node as usize)).collect();
            let short: Vec<_> = refusals.iter().filter_map(|&index| capacity(refusal(index))).collect();
            let is_too_small = short.iter().any(|it| it.is_requested() && allocatable(cluster, node, it) < it.need);
            Closed { node, refusals, short, is_too_small, holders: Vec::new() }
        };
        let mut all: Vec<_> = ids(cluster.nodes.all()).map(close).collect();
        // What else is wrong with a node that it was never meant for is noise.
        if all.iter().any(|it| !it.refusals.iter().any(is_not_meant)) {
            for closed in &mut all {
                if let Some(first) = closed.refusals.iter().copied().find(is_not_meant) {
                    (closed.refusals, closed.short, closed.is_too_small) = (vec![first], Vec::new(), false);
                }
            }
        }
        let lasting = |it: &Closed| it.refusals.iter().filter(|&&index| !refusal(index).is_due_to_pods()).count();
        let distance =
            |it: &Closed| (it.refusals.iter().any(is_not_meant), lasting(it), it.is_too_small, it.refusals.len());
        all.sort_by_cached_key(|it| (distance(it), it.shortfall(), cluster.nodes.name(it.node).clone()));

        let pod = model.own.admitted(LONE);
        let behind: Vec<_> = obstacles.iter().map(|(why, _)| holders::behind(&model.context, pod, why)).collect();
        let terms = pod.spec.required_affinity();
        let is_a_companion =
            |other: &Group| !terms.is_empty() && terms.iter().all(|it| it.selects(&other.shape.labels));
        let mut openings = Vec::new();
        for closed in all.iter_mut().filter(|it| lasting(it) == 0 && !it.is_too_small).take(MOST_OPENINGS) {
            let by_rule = closed.refusals.iter().flat_map(|&index| closing(&model, &behind[index], closed.node));
            let by_rule = Vec::from_iter(BTreeSet::from_iter(by_rule));
            let open = |must_stay: &dyn Fn(&Group) -> bool| {
                Opening::new(cluster, closed.node, by_rule.clone(), &closed.short, must_stay)
            };
            // The pods in its way may be the very ones that its affinity needs.
            let works = |opening: &Opening| terms.is_empty() || is_open_without(cluster, group, opening, work);
            let opening = open(&|_| false).filter(works).or_else(|| open(&is_a_companion));
            closed.is_too_small = opening.is_none();
            let opening = opening.filter(works);
            closed.holders = opening.iter().flat_map(Opening::holders).map(|place| named(cluster, place)).collect();
            openings.extend(opening.filter(|_| !closed.refusals.is_empty()));
        }
        all.sort_by_key(distance);
        let line = |alike: Vec<&Closed>| {
            let filter = |why: &Refusal| match why {
                Refusal::LacksKey(key) if pod.spec.hard_spread().all(|it| it.topology_key != *key) => {
                    Refusal::NoCompanion.filter()
                }
                _ => capacity(why).and_then(Capacity::filter).unwrap_or(why.filter()),
            };
            let first = alike[0];
            let gauge = first.short.iter().find(|it| it.is_requested()).map(|it| {
                (it.resource.name.clone(), it.reported_free(first.node).max(0), allocatable(cluster, first.node, it))
            });
            let mut seen = BTreeSet::new();
            Line {
                nodes: alike.iter().map(|it| cluster.nodes.name(it.node).clone()).collect(),
                refusals: first.refusals.iter().map(|&it| (refusal(it).clone(), filter(refusal(it)))).collect(),
                are_too_small: first.is_too_small,
                gauge,
                holders: alike.iter().flat_map(|it| &it.holders).filter(|it| seen.insert(*it)).cloned().collect(),
            }
        };
        let lacks_only_room = all.iter().filter(|it| !it.short.is_empty() && it.short.len() == it.refusals.len());
        let room = Room::among(cluster, lacks_only_room.collect());
        Self { lines: alike(&all).into_iter().map(line).collect(), room, openings }
    }
}

impl Closed<'_> {
    /// In thousandths of what the pod needs.
    fn shortfall(&self) -> i128 {
        let lacking = |it: &&Capacity| {
            (i128::from(it.need) - i128::from(it.reported_free(self.node))) * 1000 / i128::from(it.need)
        };
        self.short.iter().map(lacking).sum()
    }
}

impl Room {
    /// Of the resource that is scarcest.
    fn among(cluster: &Cluster, nodes: Vec<&Closed>) -> Option<Self> {
        let large: Vec<_> = nodes.iter().filter(|it| !it.is_too_small).collect();
        let counted = if large.is_empty() { nodes.iter().collect() } else { large.clone() };
        let of = |capacity: &&Capacity| {
            let free = || counted.iter().map(|it| capacity.reported_free(it.node).max(0));
            let largest = counted.iter().map(|it| allocatable(cluster, it.node, capacity)).max();
            Self {
                resource: capacity.resource.name.clone(),
                need: capacity.need,
                nodes: counted.len(),
                free_in_all: free().fold(0, i64::saturating_add),
                most_free: free().max().unwrap_or(0),
                largest: largest.filter(|_| large.is_empty()),
            }
        };
        let requested = counted.first()?.short.iter().filter(|it| it.is_requested());
        requested.map(of).min_by_key(|it| i128::from(it.largest.unwrap_or(it.free_in_all)) * 1000 / i128::from(it.need))
    }
}

fn is_open_without(cluster: &Cluster, pod: &Group, opening: &Opening, work: &WorkLimit) -> bool {
    let mut nodes = cluster.nodes.clone();
    for Place { group, position } in opening.holders() {
        nodes.move_pod(cluster.pods.group(group), position, None, PodState::Unbound);
    }
    LonePod::of(pod)
        .model(cluster, &nodes, &[], work)
        .feasible_nodes(LONE, &[], &[], None)
        .contains(opening.node as usize)
}

fn allocatable(cluster: &Cluster, node: NodeId, capacity: &Capacity) -> i64 {
    cluster.nodes.free(node, &capacity.resource, Staying::None)
}

fn named(cluster: &Cluster, place: Place) -> (Text, Neighbour) {
    let (group, member) = cluster.pods.at(place);
    let name = cluster.pods.name_of(group, member);
    let owner = Neighbour::owning(&group.namespace, &name, &group.owner);
    (name, owner)
}

/// Those of the groups' pods that close this node.
fn closing(model: &PlacementModel, groups: &[(&Group, Scope)], node: NodeId) -> Vec<Place> {
    let nodes = model.context.nodes;
    let closes = |scope: &Scope, host: NodeId| match scope {
        Scope::Node => host == node,
        Scope::Domain(topology) => topology.domain_of(node).is_some_and(|it| topology.domain_of(host) == Some(it)),
        Scope::Cluster => true,
    };
    let mut places = Vec::new();
    for (group, scope) in groups {
        let hosts = group.places().filter_map(|(place, pod)| {
            Some((place, pod.active_node().or(pod.node().filter(|&it| nodes.is_dead(it)))?))
        });
        places.extend(hosts.filter(|&(_, host)| closes(scope, host)).map(|(place, _)| place));
    }
    places
}

/// In the order of their first nodes.
fn alike<'a, 'm>(all: &'a [Closed<'m>]) -> Vec<Vec<&'a Closed<'m>>> {
    let by = |heeds_holders: bool| {
        let (mut indexes, mut lines) = (BTreeMap::new(), Vec::<Vec<_>>::new());
        for closed in all {
            let owners: BTreeSet<_> = closed.holders.iter().filter(|_| heeds_holders).map(|(_, owner)| owner).collect();
            let index = *indexes.entry((&closed.refusals, closed.is_too_small, owners)).or_insert(lines.len());
            lines.resize(lines.len().max(index + 1), Vec::new());
            lines[index].push(closed);
        }
        lines
    };
    Some(by(true)).filter(|lines| lines.len() <= MOST_LINES).unwrap_or_else(|| by(false))
}
