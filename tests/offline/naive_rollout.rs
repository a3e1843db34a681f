//! Every interleaving of the Deployment controller, the ReplicaSet controller, the scheduler and the kubelets, with
//! no symmetry and no counting.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use crate::naive_scheduler::{Bound, fits};
use crate::support::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Unbound,
    Starting,
    Ready,
    Terminating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pod {
    pub revision: usize,
    pub node: Option<usize>,
    pub stage: Stage,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub pods: Vec<Pod>,
    pub desired: [usize; 4],
}

type Question = (usize, Vec<(usize, usize, bool)>);

pub struct World<'a> {
    nodes: Vec<&'a Value>,
    neighbours: Vec<Bound<'a>>,
    pod_quota: usize,
    /// The pod of each revision, oldest first.
    revisions: &'a [Value; 4],
    answers: RefCell<HashMap<Question, Vec<usize>>>,
}

#[derive(Clone, Copy)]
pub struct Strategy {
    replicas: usize,
    surge: usize,
    unavailable: usize,
    recreate: bool,
}

impl Strategy {
    pub fn of(workload: &Value) -> Self {
        let (replicas, strategy) =
            (workload["spec"]["replicas"].as_u64().unwrap() as usize, &workload["spec"]["strategy"]);
        let resolve = |amount: &Value, rounding: usize| {
            let percent = || amount.as_str().map_or(25, |it| it.trim_end_matches('%').parse().unwrap());
            amount.as_u64().map_or_else(|| (percent() * replicas + rounding) / 100, |count| count as usize)
        };
        let (surge, unavailable) = (
            resolve(&strategy["rollingUpdate"]["maxSurge"], 99),
            resolve(&strategy["rollingUpdate"]["maxUnavailable"], 0),
        );
        let unavailable = if surge + unavailable == 0 { 1 } else { unavailable.min(replicas) };
        Self { replicas, surge, unavailable, recreate: strategy["type"] == "Recreate" }
    }
}

impl State {
    fn count(&self, revision: usize, stages: &[Stage]) -> usize {
        self.pods.iter().filter(|pod| pod.revision == revision && stages.contains(&pod.stage)).count()
    }

    fn active(&self, revision: usize) -> usize {
        self.count(revision, &[Stage::Unbound, Stage::Starting, Stage::Ready])
    }

    fn changed(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut state = self.clone();
        change(&mut state);
        state.pods.sort();
        state
    }
}

impl<'a> World<'a> {
    pub fn new(cluster: &'a [Value], revisions: &'a [Value; 4]) -> Self {
        let of_kind = |kind: &'static str| cluster.iter().filter(move |object| object["kind"] == kind);
        let bound = |pod: &'a Value| {
            let node = of_kind("Node").find(|node| node["metadata"]["name"] == pod["spec"]["nodeName"]).unwrap();
            Bound { pod, node, terminating: false }
        };
        let charged = of_kind("Pod").filter(|pod| pod["metadata"]["namespace"] == "shop").count();
        let hard = of_kind("ResourceQuota").map(|it| text(&it["spec"]["hard"]["pods"]).parse::<usize>().unwrap()).min();
        let pod_quota = hard.unwrap_or(usize::MAX).saturating_sub(charged);
        Self {
            nodes: of_kind("Node").collect(),
            neighbours: of_kind("Pod").map(bound).collect(),
            pod_quota,
            revisions,
            answers: RefCell::default(),
        }
    }

    pub fn feasible(&self, state: &State, revision: usize) -> Vec<usize> {
        let placed: Vec<_> =
            state.pods.iter().filter_map(|it| Some((it.revision, it.node?, it.stage == Stage::Terminating))).collect();
        let answer = |(_, placed): &Question| {
            let own = placed.iter().map(|&(revision, node, terminating)| Bound {
                pod: &self.revisions[revision],
                node: self.nodes[node],
                terminating,
            });
            let bound: Vec<_> = self.neighbours.iter().map(|it| Bound { ..*it }).chain(own).collect();
            (0..self.nodes.len())
                .filter(|&node| fits(&self.revisions[revision], self.nodes[node], &self.nodes, &bound))
                .collect()
        };
        self.answers.borrow_mut().entry((revision, placed)).or_insert_with_key(answer).clone()
    }

    fn sync_deployment(state: &State, new: usize, strategy: &Strategy) -> [usize; 4] {
        let (mut desired, Strategy { replicas, surge, unavailable, recreate }) = (state.desired, *strategy);
        let (total, old) = (desired.iter().sum::<usize>(), (0..4).filter(|&revision| revision != new));
        if recreate {
            old.for_each(|revision| desired[revision] = 0);
            if total == desired[new] && state.pods.iter().all(|pod| pod.revision == new) {
                desired[new] = replicas;
            }
            return desired;
        }
        desired[new] = replicas.min(desired[new] + (replicas + surge).saturating_sub(total));
        if desired != state.desired {
            return desired;
        }
        let available = |revision: usize| state.count(revision, &[Stage::Ready]).min(state.desired[revision]);
        let mut budget = (total + available(new)).saturating_sub(replicas - unavailable + desired[new]);
        if budget == 0 {
            return desired;
        }
        for revision in old.clone() {
            let unhealthy = (desired[revision] - available(revision)).min(budget);
            (desired[revision], budget) = (desired[revision] - unhealthy, budget - unhealthy);
        }
        let mut spare = (0..4).map(available).sum::<usize>().saturating_sub(replicas - unavailable);
        for revision in old {
            let cut = desired[revision].min(spare);
            (desired[revision], spare) = (desired[revision] - cut, spare - cut);
        }
        desired
    }

    /// Each choice of victims that the ReplicaSet's order allows.
    fn scale_down(state: &State, revision: usize, next: &mut Vec<State>) {
        let is_active = |pod: &Pod| pod.stage != Stage::Terminating;
        let order = |index: usize| {
            let pod = state.pods[index];
            (pod.stage, Reverse(state.pods.iter().filter(|it| is_active(it) && it.node == pod.node).count()))
        };
        let own: Vec<_> = (0..state.pods.len())
            .filter(|&it| state.pods[it].revision == revision && is_active(&state.pods[it]))
            .collect();
        for choice in
            (0..1_u32 << own.len()).filter(|it| it.count_ones() as usize == own.len() - state.desired[revision])
        {
            let side =
                |goes: bool| (0..own.len()).filter(move |bit| (choice >> bit & 1 == 1) == goes).map(|bit| own[bit]);
            if side(true).all(|victim| side(false).all(|spared| order(victim) <= order(spared))) {
                next.push(state.changed(|it| {
                    side(true).for_each(|victim| it.pods[victim].stage = Stage::Terminating);
                    it.pods.retain(|pod| is_active(pod) || pod.node.is_some());
                }));
            }
        }
    }

    fn successors(&self, state: &State, new: usize, strategy: &Strategy) -> Vec<State> {
        let mut next = vec![state.changed(|it| it.desired = Self::sync_deployment(state, new, strategy))];
        next.retain(|it| it != state);
        for revision in 0..4 {
            if state.active(revision) > state.desired[revision] {
                Self::scale_down(state, revision, &mut next);
            } else if state.active(revision) < state.desired[revision] && state.pods.len() < self.pod_quota {
                next.push(state.changed(|it| it.pods.push(Pod { revision, node: None, stage: Stage::Unbound })));
            }
        }
        for (index, pod) in
            state.pods.iter().enumerate().filter(|&(index, pod)| index == 0 || state.pods[index - 1] != *pod)
        {
            match pod.stage {
                // A pod that is about to be deleted unscheduled is not raced for.
                Stage::Unbound if state.active(pod.revision) > state.desired[pod.revision] => {}
                Stage::Unbound => next.extend(self.feasible(state, pod.revision).into_iter().map(|node| {
                    state.changed(|it| it.pods[index] = Pod { node: Some(node), stage: Stage::Starting, ..*pod })
                })),
                Stage::Starting => next.push(state.changed(|it| it.pods[index].stage = Stage::Ready)),
                Stage::Ready => {}
                Stage::Terminating => next.push(state.changed(|it| _ = it.pods.remove(index))),
            }
        }
        next
    }

    /// The verdict on rolling to revision `new`, and the states in which that finishes. `None` past `most_states`.
    pub fn explore(
        &self,
        starts: Vec<State>,
        new: usize,
        strategy: &Strategy,
        most_states: usize,
    ) -> Option<(&'static str, Vec<State>)> {
        let mut waiting: Vec<_> = starts.into_iter().map(|state| state.changed(|_| {})).collect();
        let (mut seen, mut finished, mut ends) = (HashSet::new(), Vec::new(), BTreeSet::new());
        while let Some(state) = waiting.pop().filter(|_| seen.len() < most_states) {
            let next = self.successors(&state, new, strategy);
            if next.is_empty() {
                let is_done =
                    state.count(new, &[Stage::Ready]) == strategy.replicas && state.pods.len() == strategy.replicas;
                ends.insert(if is_done { "completes" } else { "stalls" });
                finished.extend(is_done.then_some(state));
            }
            waiting.extend(next.into_iter().filter(|state| seen.insert(state.clone())));
        }
        (seen.len() < most_states).then(|| (if ends.len() > 1 { "may-stall" } else { ends.first().unwrap() }, finished))
    }
}
