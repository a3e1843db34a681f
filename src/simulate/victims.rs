//! The other workloads' pods that one run preempts, and what becomes of their successors.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cycle::{Autoscaling, Outcome, Recourse};
use super::eviction::{BudgetStatus, budgets_over};
use super::named_pod::{NamedPod, Surroundings};
use super::pace::Pace;
use super::picking::{Picker, Picking};
use super::preemption::{DryRuns, Victim};
use crate::cluster::{NodeId, Nodes, Place, PodState, Text};
use crate::rollout::Unmodelled;
use crate::scheduler::work::cost;

/// With so many feasible nodes, it does not matter which a successor gets.
const AMPLE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    NotYetReplaced,
    Pending,
    /// Until this time.
    Starting(u64),
    Running,
    /// Nothing makes a successor.
    Destroyed,
    Unjudged(Unmodelled),
}

#[derive(Clone)]
pub struct Preempted {
    /// As it was before the run.
    pub pod: NamedPod,
    pub fate: Fate,
    /// When its successor is made.
    replaced_at: u64,
}

impl Preempted {
    fn is_waiting(&self) -> bool {
        matches!(self.fate, Fate::NotYetReplaced | Fate::Pending)
    }
}

/// The time in a run, and its chance.
pub struct Clock<'c> {
    pub now: u64,
    pub pace: &'c Pace,
    pub picker: &'c mut Picker,
}

#[derive(Clone)]
pub struct Victims<'a> {
    before: Surroundings<'a>,
    /// The nodes as the rollout's own pods meet them, once any pod has been preempted.
    nodes: Option<Nodes>,
    /// The same with those own pods laid over them, while successors look for a node.
    with_own_pods: Option<Nodes>,
    pub dry_runs: DryRuns,
    pub all: BTreeMap<Place, Preempted>,
    /// By namespace and name.
    pub broken_budgets: BTreeSet<(Text, Text)>,
    /// When something last happened that could let a successor in, unless they have been tried since.
    last_chance: Option<u64>,
}

impl<'a> Victims<'a> {
    pub fn none(before: Surroundings<'a>) -> Self {
        Self {
            before,
            nodes: None,
            with_own_pods: None,
            dry_runs: DryRuns::default(),
            all: BTreeMap::new(),
            broken_budgets: BTreeSet::new(),
            last_chance: None,
        }
    }

    /// The nodes, if they have changed, beside what a cycle on them may reuse.
    pub fn for_a_cycle(&mut self) -> (Option<&Nodes>, &mut DryRuns) {
        (self.nodes.as_ref(), &mut self.dry_runs)
    }

    fn now(&self) -> Surroundings<'_> {
        let nodes = self.with_own_pods.as_ref().or(self.nodes.as_ref()).unwrap_or(self.before.nodes);
        Surroundings { nodes, ..self.before }
    }

    fn move_pod(&mut self, place: Place, node: Option<NodeId>, state: PodState) {
        let cluster = self.before.cluster;
        let group = cluster.pods.group(place.group);
        let from = self.now().nodes.moved().current(group).members[place.position as usize].node();
        from.into_iter().chain(node).for_each(|node| self.dry_runs.forget(node));
        if budgets_over(cluster, &group.namespace, &group.shape.labels).next().is_some() {
            self.dry_runs.note_a_changed_budget();
        }
        _ = self.before.work.spend(cost::POD_MOVED);
        for nodes in self.nodes.iter_mut().chain(&mut self.with_own_pods) {
            nodes.move_pod(group, place.position, node, state);
        }
    }

    pub fn preempt(&mut self, place: Place, clock: &mut Clock) {
        let Surroundings { cluster, nodes, .. } = self.now();
        let pod = NamedPod::at(cluster, place);
        let member = nodes.moved().current(cluster.pods.group(place.group)).members[place.position as usize];
        let is_missed = member.state == PodState::Ready && !pod.pod.shape.is_a_placeholder();
        let budgets = budgets_over(cluster, &pod.namespace, &pod.pod.shape.labels).filter(|_| is_missed);
        let statuses = budgets.map(|(name, budget)| BudgetStatus::on(cluster, nodes, &pod.namespace, name, budget));
        let broken: Vec<_> = statuses.filter(BudgetStatus::has_none_to_spare).map(|status| status.key()).collect();
        self.broken_budgets.extend(broken);

        if self.nodes.is_none() && self.with_own_pods.is_none() {
            self.nodes = Some(self.before.nodes.clone());
        }
        self.move_pod(place, None, PodState::Terminating);
        let fate = if pod.gets_a_successor() { Fate::NotYetReplaced } else { Fate::Destroyed };
        let delay = if pod.must_be_gone_first() { clock.picker.random.u64(clock.pace.to_stop.clone()) } else { 0 };
        self.all.insert(place, Preempted { pod, fate, replaced_at: clock.now + delay });
        self.note_a_chance(clock.now);
    }

    pub fn note_a_chance(&mut self, now: u64) {
        self.last_chance = Some(now);
    }

    /// Lets the successors do what they have had time for. They rank lower than the rollout's own pods, so the scheduler
    /// takes them only between those.
    pub fn catch_up(&mut self, clock: &mut Clock, lay_own_pods: impl FnOnce(&mut Nodes)) {
        self.finish_starting(clock.now);
        if self.all.values().any(Preempted::is_waiting)
            && let Some(since) = self.last_chance
        {
            self.with_own_pods = self.nodes.clone();
            self.with_own_pods.as_mut().map(lay_own_pods);
            self.schedule_successors(since, clock, None);
            self.with_own_pods = None;
            self.finish_starting(clock.now);
        }
        self.dry_runs.let_budgets_catch_up();
    }

    /// Lets them come to rest after the rollout, now with the autoscaler's help. Returns the nodes as they then are.
    pub fn settle(
        &mut self,
        clock: &mut Clock,
        mut autoscaling: Autoscaling,
        lay_own_pods: impl FnOnce(&mut Nodes),
    ) -> Nodes {
        let mut nodes = self.nodes.take().unwrap_or_else(|| self.before.nodes.clone());
        lay_own_pods(&mut nodes);
        self.with_own_pods = Some(nodes);
        self.finish_starting(u64::MAX);
        self.note_a_chance(clock.now);
        while self.last_chance.is_some() {
            self.schedule_successors(clock.now, clock, Some(&mut autoscaling));
            self.finish_starting(u64::MAX);
        }
        self.with_own_pods.take().unwrap_or_default()
    }

    fn finish_starting(&mut self, now: u64) {
        let due = |(&place, victim): (&Place, &Preempted)| match victim.fate {
            Fate::Starting(ready_at) if ready_at <= now => Some((place, ready_at)),
            _ => None,
        };
        for (place, ready_at) in self.all.iter().filter_map(due).collect::<Vec<_>>() {
            let group = self.now().nodes.moved().current(self.before.cluster.pods.group(place.group));
            self.run_on(place, group.members[place.position as usize].node(), Fate::Running);
            self.note_a_chance(ready_at);
        }
    }

    /// Without a node, it runs somewhere that we cannot tell.
    fn run_on(&mut self, place: Place, node: Option<NodeId>, fate: Fate) {
        // What kept a pod from being ready is taken to hold for its successor too.
        let is_ready = !matches!(fate, Fate::Starting(_)) && self.all[&place].pod.pod.state == PodState::Ready;
        self.move_pod(place, node, if is_ready { PodState::Ready } else { PodState::Unready });
        self.set_fate(place, fate);
    }

    fn set_fate(&mut self, place: Place, fate: Fate) {
        self.all.entry(place).and_modify(|victim| victim.fate = fate);
    }

    fn schedule_successors(&mut self, since: u64, clock: &mut Clock, mut autoscaling: Option<&mut Autoscaling>) {
        self.last_chance = None;
        let mut queue: Vec<_> = self.all.iter().filter(|(_, it)| it.is_waiting()).collect();
        queue.sort_by_key(|(_, victim)| (&victim.pod.namespace, &victim.pod.name));
        clock.picker.random.shuffle(&mut queue);
        queue.sort_by_key(|(_, victim)| Reverse(victim.pod.pod.shape.priority));
        let picking = std::mem::replace(&mut clock.picker.picking, Picking::ByScoreBelow(AMPLE));
        for place in queue.into_iter().map(|(&place, _)| place).collect::<Vec<_>>() {
            let ready_at =
                since.max(self.all[&place].replaced_at) + clock.picker.random.u64(clock.pace.to_start.clone());
            self.schedule_successor(place, ready_at, clock, autoscaling.as_deref_mut());
        }
        clock.picker.picking = picking;
    }

    fn schedule_successor(
        &mut self,
        place: Place,
        ready_at: u64,
        clock: &mut Clock,
        autoscaling: Option<&mut Autoscaling>,
    ) {
        let (Preempted { pod, fate, .. }, among) = (&self.all[&place], self.now());
        if *fate == Fate::NotYetReplaced && pod.why_not_created(among).is_some() {
            return;
        }
        let recourse = autoscaling.as_deref().map_or(Recourse::Preemption, Recourse::PreemptionOrNewNode);
        let can_start_on = |node| pod.claim_held_away_from(among.cluster, among.nodes, node).is_none();
        let node = match (pod.schedule(among, recourse, clock.picker), autoscaling) {
            (Ok(Outcome::Bound(pick)), _) if can_start_on(pick.node) => Some(pick.node),
            (Ok(Outcome::Preempts(candidate)), _) if can_start_on(candidate.node) => {
                for victim in candidate.victims {
                    if let Victim::Other(place) = victim {
                        self.preempt(place, clock);
                    }
                }
                Some(candidate.node)
            }
            (Ok(Outcome::NeedsNewNode(new, None)), Some(autoscaling)) => self.with_own_pods.as_mut().map(|nodes| {
                let name = autoscaling.launch(&new);
                let node = nodes.put(&name, new.named(&name));
                new.start_daemons(nodes, &[node]);
                node
            }),
            (Ok(Outcome::NeedsNewNode(_, Some(_))), _) => {
                return self.run_on(place, None, Fate::Unjudged(Unmodelled::UncertainNode));
            }
            (Err(why), _) => return self.run_on(place, None, Fate::Unjudged(why)),
            (Ok(_), _) => {
                self.move_pod(place, None, PodState::Unbound);
                return self.set_fate(place, Fate::Pending);
            }
        };
        self.run_on(place, node, Fate::Starting(ready_at));
    }
}
