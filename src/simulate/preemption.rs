//! DefaultPreemption: on which node a pod preempts, and whom. It mirrors `pkg/scheduler/framework/preemption` and
//! `pkg/scheduler/framework/plugins/defaultpreemption`.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::eviction::{BudgetStatus, budgets_over};
use super::picking::Picker;
use super::queued_pod::QueuedPod;
use crate::cluster::fields::resources::is_extended;
use crate::cluster::records::pod::NOT_STARTED;
use crate::cluster::{NodeId, NodeSet, Place, PodShape, PodState, PodTerm, Staying, Text, Time};
use crate::scheduler::constraints::{PodTypeId, PodTypeSet, Resident};
use crate::scheduler::work::cost;
use crate::scheduler::{Capacity, Constraint, PlacementModel, Rule};

/// `minCandidateNodesAbsolute`. With over 1,000 nodes the scheduler compares more, a tenth of them.
const FEWEST_CANDIDATES: usize = 100;
/// Of that tenth, so many of the most promising are tried.
const MOST_PROMISING: usize = 20;
/// Each preemption uses up the best, so each later cycle of a run tries so many more.
const MORE_EACH_CYCLE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Victim {
    Other(Place),
    /// A pod of the preemptor's own workload, of this type.
    Own(PodTypeId),
}

/// A node that takes the pod once the victims have gone.
#[derive(Clone)]
pub struct Candidate {
    pub node: NodeId,
    pub victims: Vec<Victim>,
    cost: Cost,
}

/// `pickOneNodeForPreemption` takes the least, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    budget_violations: usize,
    highest_priority: i32,
    /// Each is counted from the lowest that there can be, so that more victims never cost less.
    sum_of_priorities: i64,
    victims: usize,
    /// The earliest among the victims of the highest priority.
    start_time: Reverse<Time>,
    lot: u64,
}

/// What earlier cycles of one run have found of each node. Most nodes do not change from one to the next.
#[derive(Clone, Default)]
pub struct DryRuns {
    /// It breaks ties, and says where the search for candidates starts.
    seed: Option<u64>,
    cycles: usize,
    /// The nodes that the search starts with, for a pod of this type.
    window: Option<(PodTypeId, Vec<NodeId>)>,
    by_node: HashMap<NodeId, (Situation, Option<Candidate>)>,
    /// By namespace and name: what each budget's status says.
    disruptions_allowed: Allowances,
    are_budgets_outdated: bool,
}

type Allowances = HashMap<(Text, Text), u32>;

/// The type of the preemptor, and those of its workload's pods on the node.
type Situation = (PodTypeId, SmallVec<[PodTypeId; 4]>);

impl DryRuns {
    /// Once another workload's pod has come or gone there.
    pub fn forget(&mut self, node: NodeId) {
        self.by_node.remove(&node);
    }

    /// The scheduler reads a budget's status, which mostly lags behind pods that preempt in quick succession.
    pub fn note_a_changed_budget(&mut self) {
        self.are_budgets_outdated = true;
        if self.seed.is_some_and(|seed| seed.is_multiple_of(4)) {
            self.let_budgets_catch_up();
        }
    }

    pub fn let_budgets_catch_up(&mut self) {
        if std::mem::take(&mut self.are_budgets_outdated) {
            self.disruptions_allowed.clear();
            self.by_node.clear();
        }
    }
}

/// A pod of a lower priority on the node.
struct Occupant<'a> {
    victim: Victim,
    namespace: &'a str,
    shape: &'a PodShape,
    start_time: Time,
    lot: u64,
    violates_a_budget: bool,
}

struct Search<'s, 'a> {
    model: &'s PlacementModel<'a>,
    pod: QueuedPod<'s>,
    priority: i32,
    resources: Vec<&'s Capacity<'a>>,
    /// The nodes that refuse the pod for its requests alone.
    lacking_only_room: NodeSet,
    seed: u64,
}

/// For a pod that no node takes.
pub fn best_candidate(
    model: &PlacementModel,
    pod: QueuedPod,
    picker: &mut Picker,
    dry_runs: &mut DryRuns,
) -> Option<Candidate> {
    let seed = *dry_runs.seed.get_or_insert_with(|| picker.random.u64(..));
    let search = Search::new(model, pod, seed);
    let hopeful = search.nodes_that_pods_close();
    let tenth = model.context.nodes.count() / 10;
    let promising = tenth.min(MOST_PROMISING + MORE_EACH_CYCLE * dry_runs.cycles);
    let enough = if tenth > FEWEST_CANDIDATES { promising } else { FEWEST_CANDIDATES };
    dry_runs.cycles += 1;
    let window = match dry_runs.window.take() {
        Some((pod_type, window)) if pod_type == pod.pod_type => window,
        _ if tenth > FEWEST_CANDIDATES => search.most_promising(&hopeful, tenth),
        _ => Vec::new(),
    };
    let first = window.iter().copied().filter(|&node| hopeful.contains(node as usize));
    let rest = search.in_turn(&hopeful).filter(|node| !window.contains(node));
    let (mut best, mut found) = (None::<Candidate>, 0);
    for node in first.chain(rest).take_while(|_| model.context.can_afford(1)) {
        // A rule can depend on pods elsewhere, and room cannot.
        let situation = (pod.pod_type, pod.own.on(node).collect());
        let is_current = |(known, _): &(Situation, _)| *known == situation;
        let is_about_room = search.lacking_only_room.contains(node as usize);
        if !is_about_room || !dry_runs.by_node.get(&node).is_some_and(is_current) {
            if !search.could_have_room(node, search.priority) {
                continue;
            }
            let candidate = search.select_victims(node, &mut dry_runs.disruptions_allowed);
            dry_runs.by_node.insert(node, (situation, candidate));
        }
        if let Some(candidate) = &dry_runs.by_node[&node].1 {
            found += 1;
            if best.as_ref().is_none_or(|best| candidate.cost < best.cost) {
                best = Some(candidate.clone());
            }
        }
        if !is_about_room {
            dry_runs.forget(node);
        }
        if found >= enough && best.as_ref().is_some_and(|best| best.cost.budget_violations == 0) {
            break;
        }
    }
    dry_runs.window = Some((pod.pod_type, window));
    best
}

impl<'s, 'a> Search<'s, 'a> {
    fn new(model: &'s PlacementModel<'a>, pod: QueuedPod<'s>, seed: u64) -> Self {
        let constraints = model.constraints(pod.pod_type);
        let is_a_rule = |it: &Constraint| !matches!(it, Constraint::Capacity(capacity) if capacity.is_requested());
        // With affinity, the victims may be the very pods that it needs.
        let lacking_only_room = match constraints.affinity() {
            Some(_) => NodeSet::new(),
            None => model.feasible_under(is_a_rule, pod.pod_type, &pod.own.present, &pod.own.staying, pod.pin),
        };
        Self {
            model,
            pod,
            priority: model.own.shape(pod.pod_type).priority,
            resources: constraints.capacities().filter(|capacity| capacity.is_requested()).collect(),
            lacking_only_room,
            seed,
        }
    }

    fn nodes_that_pods_close(&self) -> NodeSet {
        let exclusions = &self.model.constraints(self.pod.pod_type).exclusions;
        let mut nodes = exclusions.open.clone();
        exclusions.refusals.iter().filter(|(why, _)| why.is_due_to_pods()).for_each(|(_, it)| nodes.union_with(it));
        self.pod.pin.into_iter().for_each(|pin| nodes.intersect_with(pin));
        nodes
    }

    /// From one at random, as the scheduler takes them.
    fn in_turn<'n>(&self, nodes: &'n NodeSet) -> impl Iterator<Item = NodeId> + use<'n> {
        let start = (self.seed % nodes.len().max(1) as u64) as usize;
        let mut ahead = nodes.clone();
        ahead.remove_range(..start);
        ahead.into_ones().chain(nodes.ones().take_while(move |&node| node < start)).map(|node| node as NodeId)
    }

    /// Of the first so many that could have room, those where the lowest priorities would make it.
    fn most_promising(&self, nodes: &NodeSet, among: usize) -> Vec<NodeId> {
        let priorities = self.model.context.cluster.pods.priorities().skip(1);
        let higher: Vec<_> = priorities.take_while(|&priority| priority < self.priority).collect();
        let window = self.in_turn(nodes).filter(|&node| self.could_have_room(node, self.priority));
        // Where all that it may preempt have one priority, any are as promising.
        let mut window: Vec<_> = window.take(if higher.is_empty() { 0 } else { among }).collect();
        window.sort_by_cached_key(|&node| higher.partition_point(|&staying| !self.could_have_room(node, staying)));
        window.truncate(FEWEST_CANDIDATES);
        window
    }

    /// Whether it could, beside the pods from this priority up. It reads none of them.
    fn could_have_room(&self, node: NodeId, staying: i32) -> bool {
        let PlacementModel { context, own, .. } = self.model;
        self.resources.iter().all(|capacity| {
            let free = context.nodes.free(node, &capacity.resource, Staying::FromPriority(staying));
            own.residents_on(node).fold(free, |free, pod| free.saturating_add(capacity.demand(pod))) >= capacity.need
        })
    }

    /// `SelectVictimsOnNode`: all pods of a lower priority go, and then each comes back that still leaves the pod room.
    fn select_victims(&self, node: NodeId, allowances: &mut Allowances) -> Option<Candidate> {
        let mut occupants = self.occupants(node);
        occupants.sort_unstable_by_key(|pod| (Reverse(pod.shape.priority), pod.start_time, pod.lot));
        self.mark_budget_violations(&mut occupants, allowances);
        occupants.sort_by_key(|pod| !pod.violates_a_budget);

        let spare_without_them = |capacity: &&Capacity| {
            let free = capacity.free(&self.model.own, node, PodTypeSet::NONE).saturating_sub(capacity.need);
            let free = self.pod.own.on(node).fold(free, |free, pod| free.saturating_sub(capacity.demand(pod)));
            occupants.iter().fold(free, |free, pod| free.saturating_add(capacity.resource.taken_by(pod.shape)))
        };
        let mut spare: SmallVec<[i64; 4]> = self.resources.iter().map(spare_without_them).collect();
        let is_about_room = self.lacking_only_room.contains(node as usize);
        let suspects = occupants.iter().filter(|pod| !is_about_room && self.may_close_the_node(pod, node));
        let mut suspects: Vec<_> = suspects.map(|pod| pod.victim).collect();
        if spare.iter().any(|&left| left < 0) || !(is_about_room || self.passes_the_rules_without(node, &suspects)) {
            return None;
        }
        occupants.retain(|pod| {
            let takes = self.resources.iter().map(|capacity| capacity.resource.taken_by(pod.shape));
            let left: SmallVec<_> = takes.zip(&spare).map(|(taken, spare)| spare - taken).collect();
            if left.iter().any(|&left| left < 0) {
                return true;
            }
            if let Some(index) = suspects.iter().position(|&suspect| suspect == pod.victim) {
                suspects.remove(index);
                if !self.passes_the_rules_without(node, &suspects) {
                    suspects.push(pod.victim);
                    return true;
                }
            }
            spare = left;
            false
        });
        let foremost = occupants.iter().min_by_key(|pod| (Reverse(pod.shape.priority), pod.start_time))?;
        let cost = Cost {
            budget_violations: occupants.iter().filter(|pod| pod.violates_a_budget).count(),
            highest_priority: foremost.shape.priority,
            sum_of_priorities: occupants.iter().map(|pod| i64::from(pod.shape.priority) - i64::from(i32::MIN)).sum(),
            victims: occupants.len(),
            start_time: Reverse(foremost.start_time),
            // Not the pod's own, which is high because it came last on its node.
            lot: fastrand::Rng::with_seed(self.seed ^ u64::from(node)).u64(..),
        };
        Some(Candidate { node, victims: occupants.iter().map(|pod| pod.victim).collect(), cost })
    }

    fn occupants(&self, node: NodeId) -> Vec<Occupant<'s>> {
        let PlacementModel { context, own, .. } = self.model;
        let (mut occupants, mut own_start_time) = (Vec::with_capacity(32), NOT_STARTED);
        let mut pods = context.cluster.pods_on(context.nodes, node);
        let is_affordable = context.can_afford(cost::POD_GROUP * pods.len());
        pods.retain(|(_, group, _)| is_affordable && group.shape.priority < self.priority);
        for (place, group, member) in pods {
            if context.owns(group) {
                own_start_time = own_start_time.min(member.start_time());
                continue;
            }
            occupants.push(Occupant {
                victim: Victim::Other(place),
                namespace: &group.namespace,
                shape: &group.shape,
                start_time: member.start_time(),
                lot: context.cluster.pods.lot_of(group, member, self.seed),
                violates_a_budget: false,
            });
        }
        let mut lots = fastrand::Rng::with_seed(!self.seed ^ u64::from(node));
        occupants.extend(self.pod.own.on(node).filter(|&pod| own.shape(pod).priority < self.priority).map(|pod| {
            Occupant {
                victim: Victim::Own(pod),
                namespace: context.namespace,
                shape: own.shape(pod),
                start_time: own_start_time,
                lot: lots.u64(..),
                violates_a_budget: false,
            }
        }));
        occupants
    }

    /// `filterPodsWithPDBViolation`. Unlike an eviction, it takes an empty selector to match nothing.
    fn mark_budget_violations(&self, occupants: &mut [Occupant], allowances: &mut Allowances) {
        let context = &self.model.context;
        let mut taken = HashMap::<_, u32>::default();
        for pod in occupants.iter_mut().filter(|pod| !pod.shape.labels.is_empty()) {
            for (name, budget) in budgets_over(context.cluster, pod.namespace, &pod.shape.labels) {
                if budget.selector.as_ref().is_some_and(|it| it.is_empty()) || !context.can_afford(cost::BUDGET_ASKED) {
                    continue;
                }
                let allowed =
                    allowances.entry((pod.namespace.into(), name.clone())).or_insert_with_key(|(namespace, _)| {
                        BudgetStatus::on(context.cluster, context.nodes, namespace, name, budget).disruptions_allowed()
                    });
                let taken = taken.entry((pod.namespace, name)).or_default();
                *taken += 1;
                pod.violates_a_budget |= *taken > *allowed;
            }
        }
    }

    /// False only for a pod that no filter notices but by its requests. The filters are asked about the others.
    fn may_close_the_node(&self, other: &Occupant, node: NodeId) -> bool {
        let (pod, labels) = (self.model.own.admitted(self.pod.pod_type), &other.shape.labels);
        let selects_it = |term: &PodTerm| term.selects(labels);
        let mut spreads = pod.spec.hard_spread().filter_map(|spread| spread.label_selector.as_ref());
        // A resource that a DeviceClass serves is a rule, but a node that lists it frees it as any other.
        let is_listed =
            |name: &Text| self.model.context.nodes.get(node).is_some_and(|it| it.allocatable.amount(name) > 0);
        let mut requests = pod.shape.requests.iter().map(|(name, _)| name).filter(|name| is_extended(name));
        matches!(other.victim, Victim::Own(_))
            || requests.any(|name| other.shape.requests.contains(name) && is_listed(name))
            || !other.shape.claims.is_empty()
            || pod.shape.clashing_port(other.shape).is_some()
            || other.shape.repels.iter().any(|term| term.selects(&pod.shape.labels))
            || pod.shape.repels.iter().chain(pod.spec.required_affinity()).any(selects_it)
            || spreads.any(|selector| selector.matches(labels))
    }

    /// Whether every filter but that for requests would let the pod onto the node.
    fn passes_the_rules_without(&self, node: NodeId, gone: &[Victim]) -> bool {
        let context = &self.model.context;
        if !context.can_afford(cost::nodes_shared(context.nodes.all().len()) + cost::POD_MOVED * gone.len()) {
            return false;
        }
        let (mut nodes, mut own) = (context.nodes.clone(), self.pod.own.clone());
        for victim in gone {
            match *victim {
                Victim::Other(Place { group, position }) => {
                    nodes.move_pod(context.cluster.pods.group(group), position, None, PodState::Terminating);
                }
                Victim::Own(pod_type) => own.take_off(Resident { node, pod_type }),
            }
        }
        let model = self.model.recompiled(&nodes, context.assumptions.ignoring(Rule::Resources).ignoring(Rule::Quota));
        QueuedPod { own: &own, ..self.pod }.feasible_in(&model).contains(node as usize) && context.can_afford(1)
    }
}
