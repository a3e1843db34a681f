//! Many workloads on a staged cluster, in one run: pods arrive, are evicted, and wait for a node.
//!
//! Releases, drains, outages and upgrades are played in it. Dropping it takes every change back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cycle::{Autoscaling, Outcome, Recourse};
use super::named_pod::{NamedPod, Surroundings};
use super::picking::Picker;
use super::preemption::Victim;
use crate::autoscaler::{Daemon, NewNode, Obstacle};
use crate::cluster::records::pod::NOT_STARTED;
use crate::cluster::{Cluster, Owner, Pod, PodShape, PodState, Staging, Text};
use crate::rollout::Unmodelled;
use crate::scheduler::WorkLimit;
use crate::settings::Settings;

/// No node has this name. A pod on it runs somewhere that we cannot tell.
const ELSEWHERE: Text = Text::new_static("<elsewhere>");
/// Of the pods that are Pending already, so many compete for the room that comes.
const MOST_PENDING: usize = 200;

/// The successor of an evicted pod, or a pod that was Pending before.
pub struct Waiting {
    pub pod: NamedPod,
    /// `None` for one that was Pending.
    pub from: Option<Text>,
    pub awaits: Awaits,
}

#[derive(Clone, PartialEq)]
pub enum Awaits {
    Creation,
    Node,
    /// It is bound, and a pod on another node has its ReadWriteOnce volume.
    Volume {
        node: Text,
        claim: Text,
    },
}

pub struct World<'c, 'r> {
    pub cluster: Staging<'c>,
    pub autoscaling: Autoscaling<'r>,
    pub picker: Picker,
    /// The nodes that have been given a pod.
    pub arrivals: BTreeSet<Text>,
    pub waiting: Vec<Waiting>,
    /// Pods on dead nodes that cannot run elsewhere for as long as those nodes exist.
    pub held: Vec<NamedPod>,
    /// Back-off can put a pod behind one that came after it. The first run takes the largest first, which fits most.
    pub has_a_racing_queue: bool,
    has_queued_pending_pods: bool,
    /// Another order or other picks could end otherwise.
    pub was_tight: bool,
    /// The pods whose successors could not be judged.
    pub unjudged: BTreeMap<(Text, Text), (Owner, Unmodelled)>,
    /// The new nodes that cannot be counted on.
    uncertain_nodes: Vec<(Text, Obstacle)>,
}

impl<'c, 'r> World<'c, 'r> {
    pub fn new(cluster: &'c mut Cluster, settings: &'r Settings, picker: Picker) -> Self {
        Self::on(Staging::on(cluster), settings, picker)
    }

    /// For further changes, which are taken back first. No pod waits in it yet.
    pub fn nested(&mut self) -> World<'_, 'r> {
        let mut nested = World::on(self.cluster.nested(), self.autoscaling.settings, self.picker.clone());
        (nested.has_a_racing_queue, nested.has_queued_pending_pods) =
            (self.has_a_racing_queue, self.has_queued_pending_pods);
        nested
    }

    fn on(cluster: Staging<'c>, settings: &'r Settings, picker: Picker) -> Self {
        Self {
            cluster,
            autoscaling: Autoscaling::new(settings),
            picker,
            arrivals: BTreeSet::new(),
            waiting: Vec::new(),
            held: Vec::new(),
            has_a_racing_queue: false,
            has_queued_pending_pods: false,
            was_tight: false,
            unjudged: BTreeMap::new(),
            uncertain_nodes: Vec::new(),
        }
    }

    /// Asks about one pod, with a work limit of its own.
    pub fn ask<T>(&self, ask: impl FnOnce(Surroundings) -> T) -> T {
        ask(Surroundings::of(&self.cluster, &WorkLimit::new(WorkLimit::FULL)))
    }

    /// Lets the pods that wait for room compete for it. One that was refused although it fits waits for something else.
    pub fn queue_pending_pods(&mut self) {
        if self.has_queued_pending_pods {
            return;
        }
        let is_queued = |pod: &NamedPod| self.waiting.iter().any(|it| it.pod.is(pod));
        let pods = NamedPod::all_unbound(&self.cluster).filter(|pod| !is_queued(pod)).take(MOST_PENDING);
        let without_a_node: Vec<_> = pods.filter(|pod| self.ask(|it| pod.feasible_nodes(it)).is_clear()).collect();
        self.queue(without_a_node);
    }

    /// The same for just these Pending pods.
    pub fn queue(&mut self, pods: Vec<NamedPod>) {
        self.has_queued_pending_pods = true;
        self.waiting.extend(pods.into_iter().map(|pod| Waiting { pod, from: None, awaits: Awaits::Node }));
    }

    /// With the terminating ones, sorted.
    pub fn pods_on(&self, node: &str) -> Vec<NamedPod> {
        let places = self.cluster.nodes.id_of(node).into_iter().flat_map(|node| self.cluster.pods.on(node));
        let mut pods: Vec<_> = places.map(|place| NamedPod::at(&self.cluster, place)).collect();
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        pods
    }

    pub fn evictable_on(&self, node: &str) -> Vec<NamedPod> {
        let mut pods = self.pods_on(node);
        pods.retain(|pod| !pod.belongs_to_its_node() && pod.pod.state != PodState::Terminating);
        pods
    }

    pub fn is_in_place(&self, pod: &NamedPod) -> bool {
        let node = self.cluster.pods.named(&pod.namespace, &pod.name).and_then(|(_, member)| member.active_node());
        node.is_some_and(|node| *self.cluster.nodes.name(node) == pod.pod.node)
    }

    /// It goes at once, unless its node is dead.
    pub fn evict(&mut self, mut evicted: NamedPod) {
        // One that awaited its volume was unready for no fault of its own. A whole zone's pods may be waiting, so
        // they are searched only for an unready pod.
        let stored = self.cluster.pods.named(&evicted.namespace, &evicted.name);
        if stored.is_some_and(|(_, member)| member.state == PodState::Unready)
            && let Some(index) = self.waiting.iter().position(|waiting| waiting.pod.is(&evicted))
        {
            evicted.pod.state = self.waiting.remove(index).pod.pod.state;
        }
        let NamedPod { namespace, name, pod } = &evicted;
        if self.cluster.nodes.named(&pod.node).is_some_and(|node| node.dead) {
            if evicted.must_be_gone_first()
                || evicted.has_a_single_node_volume(&self.cluster)
                || !evicted.gets_a_successor()
            {
                self.cluster.terminate_pod(namespace, name);
                return self.held.push(evicted);
            }
            // Its successor takes its name.
            let left_behind = Pod { state: PodState::Terminating, ..pod.clone() };
            self.cluster.set_pod(namespace, &format!("{name} on {}", pod.node).into(), Some(left_behind));
        }
        self.cluster.set_pod(namespace, name, None);
        self.replace(evicted);
    }

    fn replace(&mut self, gone: NamedPod) {
        if gone.gets_a_successor() {
            let from = Some(gone.pod.node.clone());
            self.waiting.push(Waiting { from, pod: gone.made_anew(&self.cluster), awaits: Awaits::Creation });
        } else {
            // It uses up a disruption for good, so it matters which pods went before it.
            self.was_tight |= gone.has_a_budget(&self.cluster);
        }
    }

    /// Its daemons start with it.
    pub fn add_node(&mut self, name: &Text, new: &NewNode) {
        self.cluster.set_node(name, Some(new.named(name)));
        for (index, Daemon { namespace, owner, shape, made_from }) in new.daemons.iter().cloned().enumerate() {
            let pod_name = format!("{}-{index} on {name}", owner.name).into();
            let pod = Pod::unbound(PodShape::clone(&shape), made_from, owner);
            self.bind(NamedPod { namespace, name: pod_name, pod }, name.clone());
        }
    }

    /// Its pods go with it, and those that it held are replaced.
    pub fn delete_node(&mut self, name: &Text) {
        // A pod that tolerates the cordon may have come back.
        self.evictable_on(name).into_iter().for_each(|pod| self.evict(pod));
        let is_its_daemon = |waiting: &mut Waiting| waiting.pod.belongs_to_its_node() && waiting.pod.pod.node == *name;
        let mut going: Vec<_> = self.waiting.extract_if(.., is_its_daemon).map(|waiting| waiting.pod).collect();
        going.extend(self.pods_on(name));
        going.iter().for_each(|pod| self.cluster.set_pod(&pod.namespace, &pod.name, None));
        let released: Vec<_> = self.held.extract_if(.., |held| held.pod.node == *name).collect();
        released.into_iter().for_each(|pod| self.replace(pod));
        self.cluster.set_node(name, None);
    }

    pub fn bind(&mut self, NamedPod { namespace, name, pod }: NamedPod, node: Text) {
        // What kept a pod from being ready is taken to hold for its successor too.
        let state = if pod.state == PodState::Unready { pod.state } else { PodState::Ready };
        let bound = Pod { node: node.clone(), state, has_started: true, start_time: NOT_STARTED, ..pod };
        self.cluster.set_pod(&namespace, &name, Some(bound));
        self.arrivals.insert(node);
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
        let node = match &waiting.awaits {
            // It may have been preempted earlier in this round, and then its successor waits in its place.
            Awaits::Volume { .. } if self.waiting.iter().any(|other| other.pod.is(&waiting.pod)) => return true,
            Awaits::Volume { node, .. } => Some(node.clone()),
            Awaits::Creation if self.ask(|it| waiting.pod.why_not_created(it)).is_some() => {
                self.waiting.push(waiting);
                return false;
            }
            Awaits::Creation | Awaits::Node => self.find_a_node(&waiting),
        };
        let Cluster { nodes, .. } = &*self.cluster;
        let claim =
            node.as_ref().and_then(|it| waiting.pod.claim_held_away_from(&self.cluster, nodes, nodes.id_of(it)?));
        let (awaits, node, state) = match (node, claim) {
            (Some(node), None) => {
                self.bind(waiting.pod, node);
                return true;
            }
            (Some(node), Some(claim)) => (Awaits::Volume { node: node.clone(), claim }, node, PodState::Unready),
            (None, _) => (Awaits::Node, Text::default(), PodState::Unbound),
        };
        if awaits != waiting.awaits {
            self.cluster.set_pod(namespace, name, Some(Pod { node, state, has_started: false, ..pod.clone() }));
            waiting.awaits = awaits;
        }
        self.waiting.push(waiting);
        false
    }

    /// It preempts or adds a node, if it must.
    fn find_a_node(&mut self, Waiting { pod, from, .. }: &Waiting) -> Option<Text> {
        // A pod that was Pending before has had its chance with preemption and the autoscaler.
        let recourse = if from.is_some() { Recourse::PreemptionOrNewNode(&self.autoscaling) } else { Recourse::None };
        let work = WorkLimit::new(WorkLimit::FULL);
        let outcome = pod.schedule(Surroundings::of(&self.cluster, &work), recourse, &mut self.picker);
        let had_plenty = matches!(&outcome, Ok(Outcome::Bound(pick)) if pick.scored.is_none());
        self.was_tight |= outcome.is_ok() && (!had_plenty || pod.shared_single_node_claims(&self.cluster).count() > 0);
        match outcome {
            Ok(Outcome::Bound(pick)) => Some(self.cluster.nodes.name(pick.node).clone()),
            Ok(Outcome::Preempts(candidate)) => {
                let named = |victim| match victim {
                    Victim::Other(place) => Some(NamedPod::at(&self.cluster, place)),
                    Victim::Own(_) => None,
                };
                let victims: Vec<_> = candidate.victims.into_iter().filter_map(named).collect();
                victims.into_iter().for_each(|victim| self.evict(victim));
                Some(self.cluster.nodes.name(candidate.node).clone())
            }
            Ok(Outcome::NeedsNewNode(node, obstacle)) => {
                let name = self.autoscaling.launch(&node);
                self.add_node(&name, &node);
                self.uncertain_nodes.extend(obstacle.map(|obstacle| (name.clone(), obstacle)));
                Some(name)
            }
            Err(why) if from.is_some() => {
                self.unjudged.insert((pod.namespace.clone(), pod.name.clone()), (pod.pod.owner.clone(), why));
                Some(ELSEWHERE)
            }
            Ok(Outcome::Pending) | Err(_) => None,
        }
    }

    /// The pods that run only if an autoscaler gets past an obstacle, as namespace/name and by that obstacle.
    pub fn at_risk(&self) -> Vec<(Vec<String>, &Obstacle)> {
        let mut by_obstacle: Vec<(Vec<String>, &Obstacle)> = Vec::new();
        for (node, obstacle) in &self.uncertain_nodes {
            let pods = self.evictable_on(node).into_iter().map(|pod| pod.path());
            match by_obstacle.iter_mut().find(|(_, known)| *known == obstacle) {
                Some((known, _)) => known.extend(pods),
                None => by_obstacle.push((pods.collect(), obstacle)),
            }
        }
        by_obstacle.retain(|(pods, _)| !pods.is_empty());
        by_obstacle
    }

    /// The evicted pods whose successors do not run.
    pub fn stranded(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.iter().filter(|waiting| waiting.from.is_some())
    }
}
