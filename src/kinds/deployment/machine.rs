//! The Deployment and ReplicaSet controllers and the scheduler, one step at a time and in any order:
//! `pkg/controller/deployment/rolling.go`, and the deletion order of `pkg/controller/controller_utils.go`.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::gates::{Gate, Gates};
use super::scaling::sizes;
use crate::cluster::PodState;
use crate::prove::bounds::quota_slots;
use crate::prove::placed::{Stage, canonical, on_distinct_nodes};
use crate::prove::search::{Frame, Machine, Progress};
use crate::prove::{NodeClasses, Placed};
use crate::rollout::{Phase, Plan, Simulation};
use crate::scheduler::OutOfSteps;
use crate::scheduler::constraints::{PodTypeId, PodTypeSet, Resident};

/// A frame lists no more waiting pods than this.
const MOST_WAITING: usize = 10_000;
/// What the work limit is charged for a state, and for each of its pods.
const STATE_COST: usize = 24;
const POD_COST: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Size {
    desired: u32,
    /// Created, and waiting for a node.
    pending: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct State {
    pods: Vec<Placed>,
    sizes: SmallVec<[Size; 3]>,
    /// A ReplicaSet ranks its pods once for a batch of deletions, and waits for that batch before the next.
    batch_open: bool,
}

/// Whether states that differ only by a swap of equivalent nodes count as one.
#[derive(Clone, Copy, PartialEq)]
pub enum EquivalentNodes {
    Merged,
    Distinct,
}

pub struct DeploymentMachine<'s, 'a> {
    simulation: &'s Simulation<'a>,
    classes: NodeClasses<'s, 'a>,
    plan: Plan,
    gates: &'s Gates,
    set_of: [usize; PodTypeSet::CAPACITY],
    equivalent_nodes: EquivalentNodes,
    /// Whether a quota can delay a pod. Otherwise pods are created as soon as they are wanted.
    quota_binds: bool,
    // A pod that is being deleted only delays the next one, so it is tracked only if spread or affinity counts it.
    tracks_chosen_pods: bool,
    tracks_terminating_pods: bool,
}

impl<'s, 'a> DeploymentMachine<'s, 'a> {
    /// The machine and its first state.
    pub fn start(
        simulation: &'s Simulation<'a>,
        plan: Plan,
        gates: &'s Gates,
        equivalent_nodes: EquivalentNodes,
    ) -> Result<(Self, State), OutOfSteps> {
        let Simulation { model, revisions, .. } = simulation;
        let sizes = sizes(revisions, plan);
        let new = revisions.old().len();
        let takes_part = |set: usize| set >= new || plan.strategy.is_rolling();
        let is_short = |set: usize| set >= new || (takes_part(set) && sizes[set] > revisions.all[set].placed);
        let placeable: PodTypeSet =
            (0..sizes.len()).filter(|&set| is_short(set)).filter_map(|set| revisions.all[set].makes).collect();
        // Pods that are on their way out can add as many again.
        let wanted = u64::from(plan.replicas) + sizes.iter().copied().map(u64::from).sum::<u64>();
        let most_pods = 2 * wanted + model.own.residents.len() as u64;
        let classes = NodeClasses::new(model, placeable, most_pods, &[])?;

        let running =
            revisions.pods.iter().filter(|pod| takes_part(pod.revision) && pod.state != PodState::Terminating);
        let placed = running.filter_map(|pod| {
            let stage = match pod.state {
                PodState::Unready if simulation.is_on_a_dead_node(pod) => Stage::OnDeadNode,
                PodState::Unready if pod.revision < new => Stage::Unready,
                _ => Stage::Ready,
            };
            Some(Placed { node: classes.classify(pod.node?), pod_type: pod.pod_type, stage })
        });
        let size_of = |set| {
            if takes_part(set) {
                Size { desired: sizes[set], pending: revisions.all[set].pending }
            } else {
                Size::default()
            }
        };
        let start = State { pods: placed.collect(), sizes: (0..sizes.len()).map(size_of).collect(), batch_open: false };

        let mut set_of = [0; PodTypeSet::CAPACITY];
        for (index, set) in revisions.all.iter().enumerate() {
            set.types.iter().for_each(|pod| set_of[pod as usize] = index);
        }
        let everyone = revisions.all.iter().fold(PodTypeSet::NONE, |all, set| all | set.types);
        let other_sets = |pod: PodTypeId| everyone.without(revisions.all[set_of[pod as usize]].types);
        let spread_counts_others =
            |pod| model.constraints(pod).skews().any(|skew| skew.counted.types.meets(other_sets(pod)));
        let affinity_counts_others =
            |pod| model.constraints(pod).affinities().any(|affinity| affinity.companions.types.meets(other_sets(pod)));
        let machine = Self {
            simulation,
            classes,
            plan,
            gates,
            set_of,
            equivalent_nodes,
            quota_binds: placeable.iter().any(|pod| quota_slots(model, pod, everyone, PodTypeSet::NONE) <= most_pods),
            tracks_chosen_pods: placeable.iter().any(spread_counts_others),
            tracks_terminating_pods: placeable.iter().any(affinity_counts_others),
        };
        let start = machine.settled(start, new);
        Ok((machine, start))
    }

    fn set_of(&self, pod: &Placed) -> usize {
        self.set_of[pod.pod_type as usize]
    }

    fn count(&self, state: &State, set: usize, stages: std::ops::RangeInclusive<Stage>) -> u32 {
        state.pods.iter().filter(|pod| self.set_of(pod) == set && stages.contains(&pod.stage)).count() as u32
    }

    fn live(&self, state: &State, set: usize) -> u32 {
        self.count(state, set, Stage::OnDeadNode..=Stage::Ready)
    }

    fn old_desired(state: &State, target: usize) -> u64 {
        state.sizes[..target].iter().map(|size| u64::from(size.desired)).sum()
    }

    fn gate(&self, state: &State, target: usize) -> Option<Gate> {
        let gates = self.gates.of(if target + 1 == state.sizes.len() { Phase::NextRollout } else { Phase::Apply });
        if gates.is_empty() { None } else { Gate::ahead(gates, self.live(state, target)) }
    }

    /// Takes the steps that rule out no later choice: growing the new set, and creating or dropping Pending pods.
    fn settled(&self, mut state: State, target: usize) -> State {
        let Plan { replicas, strategy, .. } = self.plan;
        let allowed = u64::from(replicas) + u64::from(strategy.surge(replicas));
        let room = allowed.saturating_sub(Self::old_desired(&state, target));
        let room = self.gate(&state, target).map_or(room, |gate| room.min(gate.new.into()));
        state.sizes[target].desired = room.max(state.sizes[target].desired.into()).min(replicas.into()) as u32;
        for set in 0..=target {
            let can_make = self.simulation.revisions.all[set].makes.is_some();
            let wanted = if can_make { state.sizes[set].desired.saturating_sub(self.live(&state, set)) } else { 0 };
            state.sizes[set].pending = if self.quota_binds { state.sizes[set].pending.min(wanted) } else { wanted };
        }
        if self.equivalent_nodes == EquivalentNodes::Merged {
            canonical(&mut state.pods)
        } else {
            state.pods.sort_unstable()
        }
        state
    }

    /// The set that must lose a pod next, and whether the Deployment has yet to shrink it.
    fn next_to_shrink(&self, state: &State, target: usize) -> Option<(usize, bool)> {
        if let Some(set) = (0..=target).find(|&set| self.live(state, set) > state.sizes[set].desired) {
            return Some((set, false));
        }
        let must_serve = self.plan.replicas - self.plan.unavailable();
        let old_desired = Self::old_desired(state, target);
        let is_held = self.gate(state, target).is_some_and(|gate| old_desired <= gate.old.into());
        if is_held || old_desired + u64::from(self.live(state, target)) <= must_serve.into() {
            return None;
        }
        let unhealthy =
            (0..target).find(|&set| state.sizes[set].desired > self.count(state, set, Stage::Ready..=Stage::Ready));
        unhealthy.or_else(|| (0..target).find(|&set| state.sizes[set].desired > 0)).map(|set| (set, true))
    }

    fn shrink(&self, state: &State, target: usize, next: &mut Vec<State>) {
        let Some((set, by_deployment)) = self.next_to_shrink(state, target) else { return };
        let mut shrunk = state.clone();
        shrunk.sizes[set].desired -= u32::from(by_deployment);
        if self.live(state, set) <= shrunk.sizes[set].desired {
            return next.push(self.settled(shrunk, target));
        }
        if !state.batch_open && self.count(state, set, Stage::ChosenForDeletion..=Stage::ChosenForDeletion) > 0 {
            return;
        }
        // Unready pods go first, then the cheapest, then those on the node with most pods of the Deployment.
        let costs = self.simulation.revisions.deletion_costs.as_deref();
        let candidates = on_distinct_nodes(&state.pods).flat_map(|together| {
            let crowding = together.iter().filter(|pod| pod.stage != Stage::Terminating).count();
            let distinct = together.chunk_by(|a, b| a == b).map(|same| same[0]);
            distinct.filter(|pod| self.set_of(pod) == set && pod.stage <= Stage::Ready).map(move |pod| {
                let rank = costs.map(|costs| (costs[pod.pod_type as usize], Reverse(crowding)));
                (pod, crowding, (pod.stage == Stage::Ready, rank))
            })
        });
        let candidates: SmallVec<[_; 16]> = candidates.collect();
        let first = candidates.iter().map(|(.., order)| *order).min();
        for (victim, crowding, _) in candidates.into_iter().filter(|(.., order)| Some(*order) == first) {
            let mut after = with_stage(&shrunk, victim, Some(Stage::ChosenForDeletion));
            let goes_on = self.next_to_shrink(&after, target).is_some();
            after.batch_open = goes_on;
            if !self.tracks_chosen_pods && (!goes_on || (crowding == 1 && !state.batch_open)) {
                self.end_batch(&mut after);
            }
            next.push(self.settled(after, target));
        }
    }

    fn stage_after_chosen(&self) -> Option<Stage> {
        self.tracks_terminating_pods.then_some(Stage::Terminating)
    }

    fn end_batch(&self, state: &mut State) {
        state.batch_open = false;
        match self.stage_after_chosen() {
            Some(stage) => state
                .pods
                .iter_mut()
                .filter(|pod| pod.stage == Stage::ChosenForDeletion)
                .for_each(|pod| pod.stage = stage),
            None => state.pods.retain(|pod| pod.stage != Stage::ChosenForDeletion),
        }
    }

    /// Moves one pod of the `from` stage on, in every way that differs.
    fn move_on(&self, state: &State, target: usize, from: Stage, to: Option<Stage>, next: &mut Vec<State>) {
        let distinct =
            on_distinct_nodes(&state.pods).flat_map(|together| together.chunk_by(|a, b| a == b)).map(|same| same[0]);
        for pod in distinct.filter(|pod| pod.stage == from) {
            next.push(self.settled(State { batch_open: false, ..with_stage(state, pod, to) }, target));
        }
    }

    fn create_and_place(&self, state: &State, target: usize, next: &mut Vec<State>) -> Result<(), OutOfSteps> {
        let sets = &self.simulation.revisions.all;
        for (set, size) in state.sizes.iter().enumerate() {
            let Some(pod_type) = sets[set].makes else { continue };
            if self.quota_binds && self.live(state, set) + size.pending < size.desired {
                let waiting =
                    || sets.iter().zip(&state.sizes).filter_map(|(set, size)| Some((set.makes?, size.pending)));
                let existing = || state.pods.iter().map(|pod| (pod.pod_type, 1)).chain(waiting());
                if self.simulation.model.quota.iter().all(|limit| limit.admits(pod_type, existing())) {
                    let mut after = State { batch_open: false, ..state.clone() };
                    after.sizes[set].pending += 1;
                    next.push(after);
                }
            }
            if size.pending == 0 {
                continue;
            }
            let feasible = self.classes.feasible(pod_type, &state.pods)?;
            let distinct: SmallVec<[_; 16]> = on_distinct_nodes(&state.pods).map(|together| together[0].node).collect();
            let is_vacant = |node| state.pods.binary_search_by_key(&node, |pod| pod.node).is_err();
            for node in feasible.into_iter().filter(|&node| is_vacant(node) || distinct.binary_search(&node).is_ok()) {
                self.simulation.question.work.spend(state.pods.len())?;
                let stage = if set == target { Stage::Ready } else { Stage::Unready };
                let pods = [&state.pods[..], &[Placed { node, pod_type, stage }]].concat();
                let mut after = State { pods, sizes: state.sizes.clone(), batch_open: false };
                after.sizes[set].pending -= 1;
                next.push(self.settled(after, target));
            }
        }
        Ok(())
    }
}

/// The state with one such pod at another stage, or gone.
fn with_stage(state: &State, pod: Placed, stage: Option<Stage>) -> State {
    let mut state = state.clone();
    if let Ok(index) = state.pods.binary_search(&pod) {
        match stage {
            Some(stage) => state.pods[index].stage = stage,
            None => _ = state.pods.remove(index),
        }
    }
    state
}

impl Machine for DeploymentMachine<'_, '_> {
    type State = State;

    fn cost(&self, state: &State) -> usize {
        STATE_COST + POD_COST * state.pods.len()
    }

    fn advance(&self, state: &State, phase: Phase, next: &mut Vec<State>) -> Result<Progress, OutOfSteps> {
        let target = state.sizes.len() - if phase == Phase::Apply { 2 } else { 1 };
        // With every replica updated, the old pods can only go.
        let old_desired = Self::old_desired(state, target);
        if self.live(state, target) == self.plan.replicas {
            return Ok(Progress::Finished);
        }
        if state.batch_open && !self.tracks_chosen_pods {
            let mut ended = state.clone();
            self.end_batch(&mut ended);
            next.push(self.settled(ended, target));
        } else {
            self.create_and_place(state, target, next)?;
            self.move_on(state, target, Stage::ChosenForDeletion, self.stage_after_chosen(), next);
            self.move_on(state, target, Stage::Terminating, None, next);
        }
        self.shrink(state, target, next);
        if next.is_empty() {
            return Ok(Progress::Stuck { old_pods_remain: old_desired > 0 });
        }
        // An old pod that is not ready may become so, or never.
        if !state.batch_open {
            self.move_on(state, target, Stage::Unready, Some(Stage::Ready), next);
        }
        Ok(Progress::Moving)
    }

    fn frame(&self, state: &State) -> Frame {
        let pods = state.pods.iter().map(|pod| Resident { node: self.classes.node(pod.node), pod_type: pod.pod_type });
        let sets = self.simulation.revisions.all.iter().zip(&state.sizes);
        let waiting =
            sets.filter_map(|(set, size)| Some(std::iter::repeat_n((set.makes?, None), size.pending as usize)));
        Frame { pods: pods.collect(), waiting: waiting.flatten().take(MOST_WAITING).collect() }
    }

    fn restart(&self, state: &State) -> State {
        let target = state.sizes.len() - 1;
        let rolling = self.plan.strategy.is_rolling();
        let stays = |pod: &&Placed| rolling && self.set_of(pod) == target - 1 && pod.stage <= Stage::Ready;
        let mut sizes = SmallVec::<[_; 3]>::from_elem(Size::default(), target + 1);
        sizes[target - 1].desired = if rolling { self.plan.replicas } else { 0 };
        self.settled(
            State { pods: state.pods.iter().filter(stays).copied().collect(), sizes, batch_open: false },
            target,
        )
    }
}
