//! One run of a rehearsal: the cluster as it changes, and the pods that wait for a node.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::eviction::{Block, BudgetStatus, NamedPod};
use super::scheduling::{Attempt, Scheduling};
use crate::cluster::Cluster;
use crate::cluster::fields::labels::Text;
use crate::cluster::records::pod::{Owner, Pod, PodState};
use crate::cluster::staging::Staging;
use crate::rollout::forecast::Unmodelled;
use crate::scheduler::filters::node_unschedulable::with_cordon;
use crate::settings::Settings;

/// No node has this name. A pod on it runs somewhere that we cannot tell.
const ELSEWHERE: Text = Text::new_static("<elsewhere>");
/// Of the pods that are Pending already, so many compete for the room that comes.
const MOST_PENDING: usize = 200;

/// Each pod's namespace and name.
type Names = Vec<(Text, Text)>;

/// The pods on each node before anything moves.
pub struct Seats(HashMap<Text, Names>);

impl Seats {
    pub fn of(cluster: &Cluster) -> Self {
        let mut by_node = HashMap::<Text, Names>::default();
        for group in cluster.pods.groups() {
            for (node, pod) in group.members.iter().filter_map(|pod| Some((pod.active_node()?, pod))) {
                let name = (group.namespace.clone(), cluster.pods.name_of(pod));
                by_node.entry(cluster.nodes.name(node).clone()).or_default().push(name);
            }
        }
        Self(by_node)
    }

    pub fn count_on(&self, node: &str) -> usize {
        self.0.get(node).map_or(0, Vec::len)
    }
}

/// A DaemonSet's pod or a static one, which a drain leaves.
pub fn belongs_to_its_node(owner: &Owner) -> bool {
    owner.workload.as_ref().map_or(owner.lacks_scale, |id| !id.kind.api().has_replicas)
}

/// The successor of an evicted pod, or a pod that was Pending before.
pub struct Waiting {
    pub evicted: NamedPod,
    /// `None` for one that was Pending.
    pub from: Option<Text>,
    pub is_created: bool,
}

pub struct World<'c, 'r> {
    pub cluster: Staging<'c>,
    pub scheduling: Scheduling<'r>,
    seats: &'r Seats,
    arrivals: HashMap<Text, Names>,
    pub waiting: Vec<Waiting>,
    /// Back-off can put a pod behind one that came after it. The first run keeps their order.
    has_a_racing_queue: bool,
    /// The pods whose successors could not be judged.
    pub unjudged: BTreeMap<(Text, Text), (Owner, Unmodelled)>,
}

impl<'c, 'r> World<'c, 'r> {
    pub fn new(cluster: &'c mut Cluster, settings: &'r Settings, seats: &'r Seats, seed: u64) -> Self {
        Self {
            cluster: Staging::on(cluster),
            scheduling: Scheduling::new(settings, seed),
            seats,
            arrivals: HashMap::default(),
            waiting: Vec::new(),
            has_a_racing_queue: seed > 0,
            unjudged: BTreeMap::new(),
        }
    }

    /// Lets the pods that wait for room compete for it. One that was refused although it fits waits for something else.
    pub fn queue_pending_pods(&mut self) {
        let groups =
            self.cluster.pods.waiting().flat_map(|(group, _)| group.members.iter().map(move |pod| (group, pod)));
        let unbound =
            groups.filter(|(group, pod)| pod.state == PodState::Unbound && !belongs_to_its_node(&group.owner));
        let mut names: Names =
            unbound.map(|(group, pod)| (group.namespace.clone(), self.cluster.pods.name_of(pod))).collect();
        names.sort();
        for evicted in names.iter().take(MOST_PENDING).filter_map(|name| self.pod(name)).collect::<Vec<_>>() {
            if self.scheduling.lacks_a_node(&self.cluster, &evicted) {
                self.waiting.push(Waiting { evicted, from: None, is_created: true });
            }
        }
    }

    fn pod(&self, (namespace, name): &(Text, Text)) -> Option<NamedPod> {
        let (group, member) = self.cluster.pods.named(namespace, name)?;
        let pod = self.cluster.pods.record_of(&self.cluster.nodes, group, member);
        Some(NamedPod { namespace: namespace.clone(), name: name.clone(), pod })
    }

    /// Sorted.
    pub fn pods_on(&self, node: &Text) -> Vec<NamedPod> {
        let mut names: Vec<_> =
            [&self.seats.0, &self.arrivals].into_iter().filter_map(|by_node| by_node.get(node)).flatten().collect();
        names.sort();
        names.dedup();
        names.into_iter().filter_map(|name| self.pod(name)).filter(|it| it.pod.node == *node).collect()
    }

    pub fn evictable_on(&self, node: &Text) -> Vec<NamedPod> {
        self.pods_on(node).into_iter().filter(|it| !belongs_to_its_node(&it.pod.owner)).collect()
    }

    pub fn is_in_place(&self, pod: &NamedPod) -> bool {
        let seat = self.cluster.pods.named(&pod.namespace, &pod.name).and_then(|(_, member)| member.active_node());
        seat.is_some_and(|node| *self.cluster.nodes.name(node) == pod.pod.node)
    }

    /// The nodes that have been given a pod.
    pub fn destinations(&self) -> impl Iterator<Item = &Text> {
        self.arrivals.keys()
    }

    pub fn has_got_a_pod(&self, node: &str) -> bool {
        self.arrivals.contains_key(node)
    }

    pub fn cordon(&mut self, name: &Text) {
        let cordoned = self.cluster.nodes.named(name).map(|node| with_cordon(node, true));
        self.cluster.set_node(name, cordoned);
    }

    /// The budget that refuses the pod's eviction now, if any but the `lifted` ones does.
    pub fn refusal(&self, pod: &NamedPod, lifted: &[(Text, Text)]) -> Option<(BudgetStatus, Block)> {
        let is_lifted = |name: &Text| lifted.iter().any(|(namespace, it)| (namespace, it) == (&pod.namespace, name));
        let budgets = self.cluster.disruption_budgets.within(&pod.namespace);
        let mut budgets = budgets.filter(|(name, budget)| pod.is_under(budget) && !is_lifted(name));
        let (name, budget) = budgets.next()?;
        let status = BudgetStatus::of(&self.cluster, &pod.namespace, name, budget);
        let block = match budgets.next() {
            Some((other, _)) => Block::SharesAPod { with: other.clone() },
            None => status.refuses(budget, std::slice::from_ref(pod), &BTreeSet::new())?,
        };
        Some((status, block))
    }

    pub fn evict(&mut self, evicted: NamedPod) {
        self.cluster.set_pod(&evicted.namespace, &evicted.name, None);
        if evicted.gets_a_successor() {
            self.waiting.push(Waiting { from: Some(evicted.pod.node.clone()), evicted, is_created: false });
        }
    }

    pub fn seat(&mut self, NamedPod { namespace, name, pod }: NamedPod, node: Text) {
        // What kept a pod from being ready is taken to hold for its successor too.
        let state = if pod.state == PodState::Unready { pod.state } else { PodState::Ready };
        self.cluster.set_pod(&namespace, &name, Some(Pod { node: node.clone(), state, has_started: true, ..pod }));
        self.arrivals.entry(node).or_default().push((namespace, name));
    }

    /// By lot: whether the waiting pods are tried again only after the next evictions, although a node has come.
    pub fn is_backing_off(&mut self) -> bool {
        self.has_a_racing_queue && !self.waiting.is_empty() && self.scheduling.random.bool()
    }

    /// Places waiting pods until none more finds a node. Says whether any did.
    pub fn schedule(&mut self) -> bool {
        let mut has_placed = false;
        loop {
            let mut queue = std::mem::take(&mut self.waiting);
            if self.has_a_racing_queue {
                self.scheduling.random.shuffle(&mut queue);
            }
            queue.sort_by_key(|waiting| std::cmp::Reverse(waiting.evicted.pod.shape.priority));
            let placed = queue.into_iter().map(|waiting| usize::from(self.place(waiting))).sum::<usize>();
            if placed == 0 {
                return has_placed;
            }
            has_placed = true;
        }
    }

    fn place(&mut self, mut waiting: Waiting) -> bool {
        let NamedPod { namespace, name, pod } = &waiting.evicted;
        if !waiting.is_created && self.scheduling.why_not_created(&self.cluster, &waiting.evicted).is_some() {
            self.waiting.push(waiting);
            return false;
        }
        let node = match self.scheduling.attempt(&self.cluster, &waiting.evicted, waiting.from.is_some()) {
            Attempt::Fits(node) => node,
            Attempt::Preempts(node) => {
                self.make_room(&waiting.evicted, &node);
                node
            }
            Attempt::OnANewNode(name, node) => {
                self.cluster.set_node(&name, Some(*node));
                name
            }
            Attempt::Somewhere => ELSEWHERE,
            Attempt::Unmodelled(why) => {
                self.unjudged.insert((namespace.clone(), name.clone()), (pod.owner.clone(), why));
                ELSEWHERE
            }
            Attempt::Refused => {
                if !std::mem::replace(&mut waiting.is_created, true) {
                    let pending =
                        Pod { node: Text::default(), state: PodState::Unbound, has_started: false, ..pod.clone() };
                    self.cluster.set_pod(namespace, name, Some(pending));
                }
                self.waiting.push(waiting);
                return false;
            }
        };
        self.seat(waiting.evicted, node);
        true
    }

    /// The least important go first, and no budget protects them.
    fn make_room(&mut self, preemptor: &NamedPod, node: &Text) {
        let mut victims = self.pods_on(node);
        victims.retain(|victim| victim.pod.shape.priority < preemptor.pod.shape.priority);
        victims.sort_by_key(|victim| victim.pod.shape.priority);
        for victim in victims {
            if self.scheduling.fits_on(&self.cluster, preemptor, node) {
                return;
            }
            match belongs_to_its_node(&victim.pod.owner) {
                true => self.cluster.set_pod(&victim.namespace, &victim.name, None),
                false => self.evict(victim),
            }
        }
    }

    /// The evicted pods that have no successor on a node.
    pub fn stranded(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.iter().filter(|waiting| waiting.from.is_some())
    }
}
