//! Many workloads on a staged cluster, in one run: pods arrive, are evicted, and wait for a node.
//!
//! Releases, drains and upgrades are played in it. Dropping it takes every change back.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::cycle::{Cycle, Outcome, QueuedPod, Recourse};
use super::eviction::{Block, BudgetStatus};
use super::named_pod::NamedPod;
use super::picking::Picker;
use crate::cluster::{Cluster, HOST_KEY, Node, Owner, Pod, PodState, Staging, Text};
use crate::rollout::Unmodelled;
use crate::rollout::unmodelled::fargate_nodes;
use crate::scheduler::filters::node_unschedulable::with_cordon;
use crate::scheduler::lone_pod::existing;
use crate::scheduler::{LONE, OwnPlacement, WorkLimit};
use crate::settings::Settings;

/// No node has this name. A pod on it runs somewhere that we cannot tell.
const ELSEWHERE: Text = Text::new_static("<elsewhere>");
/// Of the pods that are Pending already, so many compete for the room that comes.
const MOST_PENDING: usize = 200;

/// Each pod's namespace and name.
type Names = Vec<(Text, Text)>;

/// The pods on each node. The default is filled from one world when that first needs it.
#[derive(Default)]
pub struct PodsByNode(OnceCell<HashMap<Text, Names>>);

impl PodsByNode {
    /// Filled before any pod moves, so that several worlds can share it.
    pub fn of(cluster: &Cluster) -> Self {
        Self(Self::index(cluster).into())
    }

    fn index(cluster: &Cluster) -> HashMap<Text, Names> {
        let mut by_node = HashMap::<Text, Names>::default();
        for group in cluster.pods.groups() {
            for (node, pod) in group.members.iter().filter_map(|pod| Some((pod.active_node()?, pod))) {
                let name = (group.namespace.clone(), cluster.pods.name_of(pod));
                by_node.entry(cluster.nodes.name(node).clone()).or_default().push(name);
            }
        }
        by_node
    }

    pub fn on(&self, cluster: &Cluster, node: &str) -> &[(Text, Text)] {
        self.0.get_or_init(|| Self::index(cluster)).get(node).map_or(&[], Vec::as_slice)
    }
}

/// The successor of an evicted pod, or a pod that was Pending before.
pub struct Waiting {
    pub pod: NamedPod,
    /// `None` for one that was Pending.
    pub from: Option<Text>,
    pub is_created: bool,
}

pub struct World<'c, 'r> {
    pub cluster: Staging<'c>,
    settings: &'r Settings,
    pub picker: Picker,
    pods_by_node: &'r PodsByNode,
    /// The pods that each node has been given.
    pub arrivals: HashMap<Text, Names>,
    pub waiting: Vec<Waiting>,
    /// Back-off can put a pod behind one that came after it. The first run takes the largest first, which fits most.
    pub has_a_racing_queue: bool,
    has_queued_pending_pods: bool,
    added_nodes: usize,
    /// Another order or other picks could end otherwise.
    pub was_tight: bool,
    /// The pods whose successors could not be judged.
    pub unjudged: BTreeMap<(Text, Text), (Owner, Unmodelled)>,
}

impl<'c, 'r> World<'c, 'r> {
    pub fn new(cluster: &'c mut Cluster, settings: &'r Settings, pods_by_node: &'r PodsByNode, picker: Picker) -> Self {
        Self {
            cluster: Staging::on(cluster),
            settings,
            picker,
            pods_by_node,
            arrivals: HashMap::default(),
            waiting: Vec::new(),
            has_a_racing_queue: false,
            has_queued_pending_pods: false,
            added_nodes: 0,
            was_tight: false,
            unjudged: BTreeMap::new(),
        }
    }

    /// Lets the pods that wait for room compete for it. One that was refused although it fits waits for something else.
    pub fn queue_pending_pods(&mut self) {
        if std::mem::replace(&mut self.has_queued_pending_pods, true) {
            return;
        }
        let mut names = Names::new();
        for (group, _) in self.cluster.pods.waiting() {
            let unbound = group.members.iter().filter(|pod| pod.state == PodState::Unbound);
            names.extend(unbound.map(|pod| (group.namespace.clone(), self.cluster.pods.name_of(pod))));
        }
        names.sort();
        let is_queued = |pod: &NamedPod| self.waiting.iter().any(|it| it.pod.is(pod));
        let pods = names.iter().filter_map(|name| self.pod(name));
        let pods = pods.filter(|pod| !pod.belongs_to_its_node() && !is_queued(pod)).take(MOST_PENDING);
        let without_a_node: Vec<_> = pods.filter(|pod| pod.feasible_nodes(&self.cluster).is_clear()).collect();
        self.waiting.extend(without_a_node.into_iter().map(|pod| Waiting { pod, from: None, is_created: true }));
    }

    fn pod(&self, (namespace, name): &(Text, Text)) -> Option<NamedPod> {
        let (group, member) = self.cluster.pods.named(namespace, name)?;
        let pod = self.cluster.pods.record_of(&self.cluster.nodes, group, member);
        Some(NamedPod { namespace: namespace.clone(), name: name.clone(), pod })
    }

    /// Sorted.
    pub fn pods_on(&self, node: &Text) -> Vec<NamedPod> {
        let arrived = self.arrivals.get(node).into_iter().flatten();
        let mut names: Vec<_> = self.pods_by_node.on(&self.cluster, node).iter().chain(arrived).collect();
        names.sort();
        names.dedup();
        let pods = names.into_iter().filter_map(|name| self.pod(name));
        pods.filter(|it| it.pod.node == *node && it.pod.state != PodState::Terminating).collect()
    }

    pub fn evictable_on(&self, node: &Text) -> Vec<NamedPod> {
        self.pods_on(node).into_iter().filter(|pod| !pod.belongs_to_its_node()).collect()
    }

    pub fn is_in_place(&self, pod: &NamedPod) -> bool {
        let node = self.cluster.pods.named(&pod.namespace, &pod.name).and_then(|(_, member)| member.active_node());
        node.is_some_and(|node| *self.cluster.nodes.name(node) == pod.pod.node)
    }

    pub fn cordon(&mut self, name: &Text) {
        let cordoned = self.cluster.nodes.named(name).map(with_cordon);
        self.cluster.set_node(name, cordoned);
    }

    /// The budgets that refuse the pod's eviction now, but for the `lifted` ones.
    pub fn refusals(&self, pod: &NamedPod, lifted: &[(Text, Text)]) -> Vec<(BudgetStatus, Block)> {
        let is_lifted = |name: &Text| lifted.iter().any(|(namespace, it)| (namespace, it) == (&pod.namespace, name));
        let budgets = self.cluster.disruption_budgets.within(&pod.namespace);
        let budgets: Vec<_> = budgets.filter(|(name, budget)| pod.is_under(budget) && !is_lifted(name)).collect();
        let refusals = budgets.iter().filter_map(|&(name, budget)| {
            let status = BudgetStatus::of(&self.cluster, &pod.namespace, name, budget);
            let block = match budgets.iter().find(|(other, _)| *other != name) {
                Some(&(other, _)) => Block::SharesAPod { with: other.clone() },
                None => status.refuses(budget, pod)?,
            };
            Some((status, block))
        });
        refusals.collect()
    }

    pub fn evict(&mut self, evicted: NamedPod) {
        self.cluster.set_pod(&evicted.namespace, &evicted.name, None);
        if evicted.gets_a_successor() {
            self.waiting.push(Waiting { from: Some(evicted.pod.node.clone()), pod: evicted, is_created: false });
        } else {
            // It uses up a disruption for good, so it matters which pods went before it.
            let mut budgets = self.cluster.disruption_budgets.within(&evicted.namespace);
            self.was_tight |= budgets.any(|(_, budget)| evicted.is_under(budget));
        }
    }

    pub fn bind(&mut self, NamedPod { namespace, name, pod }: NamedPod, node: Text) {
        // What kept a pod from being ready is taken to hold for its successor too.
        let state = if pod.state == PodState::Unready { pod.state } else { PodState::Ready };
        self.cluster.set_pod(&namespace, &name, Some(Pod { node: node.clone(), state, has_started: true, ..pod }));
        self.arrivals.entry(node).or_default().push((namespace, name));
    }

    /// Evicts pods from the node until the preemptor fits. The least important go first, and no budget protects them.
    pub fn make_room(&mut self, preemptor: &NamedPod, node: &Text) {
        let mut victims = self.pods_on(node);
        victims.retain(|victim| victim.pod.shape.priority < preemptor.pod.shape.priority);
        victims.sort_by_key(|victim| victim.pod.shape.priority);
        for victim in victims {
            if !preemptor.feasible_nodes(&self.cluster).is_disjoint(&self.cluster.nodes.only(node)) {
                return;
            }
            if victim.belongs_to_its_node() {
                self.cluster.set_pod(&victim.namespace, &victim.name, None);
            } else {
                self.evict(victim);
            }
        }
    }

    /// At random: whether the waiting pods are tried again only after the next evictions, although a node has come.
    pub fn is_backing_off(&mut self) -> bool {
        self.has_a_racing_queue && !self.waiting.is_empty() && self.picker.random.bool()
    }

    /// Places waiting pods until none more finds a node. Says whether any did.
    pub fn schedule(&mut self) -> bool {
        let mut has_placed = false;
        loop {
            let mut queue = std::mem::take(&mut self.waiting);
            if self.has_a_racing_queue {
                self.picker.random.shuffle(&mut queue);
            } else {
                queue.sort_by_cached_key(|it| {
                    Reverse(["cpu", "memory"].map(|name| it.pod.pod.shape.requests.amount(name)))
                });
            }
            queue.sort_by_key(|waiting| Reverse(waiting.pod.pod.shape.priority));
            let placed = queue.into_iter().map(|waiting| usize::from(self.place(waiting))).sum::<usize>();
            if placed == 0 {
                return has_placed;
            }
            has_placed = true;
        }
    }

    /// Says whether the pod has stopped waiting.
    fn place(&mut self, mut waiting: Waiting) -> bool {
        let NamedPod { namespace, name, pod } = &waiting.pod;
        if !waiting.is_created && waiting.pod.why_not_created(&self.cluster).is_some() {
            self.waiting.push(waiting);
            return false;
        }
        let node = match self.run_cycle(&waiting) {
            Ok(Outcome::Bound(pick)) => self.cluster.nodes.name(pick.node).clone(),
            Ok(Outcome::Preempts(node)) => {
                let node = self.cluster.nodes.name(node).clone();
                self.make_room(&waiting.pod, &node);
                node
            }
            Ok(Outcome::NeedsNewNode(Some(node))) => {
                self.added_nodes += 1;
                let name = Text::from(format!("<added {}>", self.added_nodes));
                self.cluster.set_node(&name, Some(Node { labels: node.labels.with(HOST_KEY, name.clone()), ..*node }));
                name
            }
            Ok(Outcome::NeedsNewNode(None)) => ELSEWHERE,
            Err(why) if waiting.from.is_some() => {
                self.unjudged.insert((namespace.clone(), name.clone()), (pod.owner.clone(), why));
                ELSEWHERE
            }
            Ok(Outcome::Pending) | Err(_) => {
                if !std::mem::replace(&mut waiting.is_created, true) {
                    let pending =
                        Pod { node: Text::default(), state: PodState::Unbound, has_started: false, ..pod.clone() };
                    self.cluster.set_pod(namespace, name, Some(pending));
                }
                self.waiting.push(waiting);
                return false;
            }
        };
        self.bind(waiting.pod, node);
        true
    }

    fn run_cycle(&mut self, Waiting { pod, from, .. }: &Waiting) -> Result<Outcome, Unmodelled> {
        let cluster = &*self.cluster;
        if let Some(why) = pod.unmodelled(cluster) {
            return Err(why);
        }
        // A pod that was Pending before has had its chance with preemption and the autoscaler.
        let recourse = match from {
            Some(_) => Recourse::PreemptionOrNewNode { settings: self.settings, added: self.added_nodes },
            None => Recourse::None,
        };
        let work = WorkLimit::new(WorkLimit::FULL);
        let (model, selectors) = (pod.model(cluster, existing(), &work), [pod.owner_selector(cluster)]);
        let cycle = Cycle::new(&model, &selectors, recourse);
        let alone = QueuedPod { pod_type: LONE, own: &OwnPlacement::default(), pin: None };
        let outcome = cycle.schedule(alone, &mut self.picker);
        if cycle.is_incomplete() {
            return Err(Unmodelled::OutOfSteps);
        }
        self.was_tight |= !matches!(&outcome, Outcome::Bound(pick) if pick.scored.is_none());
        let was_on_fargate =
            || fargate_nodes(&cluster.nodes).is_some_and(|fargate| fargate.meets(&cluster.nodes.only(&pod.pod.node)));
        if !matches!(outcome, Outcome::Bound(_)) && was_on_fargate() {
            return Err(Unmodelled::VirtualNodes);
        }
        Ok(outcome)
    }

    /// The evicted pods that have no successor on a node.
    pub fn stranded(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.iter().filter(|waiting| waiting.from.is_some())
    }
}
