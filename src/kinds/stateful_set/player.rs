//! The StatefulSet controller in one run: `pkg/controller/statefulset/stateful_set_control.go`.

use std::rc::Rc;

use super::ordinals::Ordinals;
use crate::cluster::ZONE_KEY;
use crate::rollout::{Phase, Plan, Question, Revisions, Simulation};
use crate::simulate::volumes::{Claims, Volumes};
use crate::simulate::{Player, Run, RunPod, Stage};

pub struct StatefulSetPlayer<'s> {
    revisions: &'s Revisions,
    ordinals: Ordinals,
    volumes: Volumes<'s>,
    replicas: usize,
}

impl<'s> StatefulSetPlayer<'s> {
    pub fn new(simulation: &'s Simulation, plan: Plan, ordinals: Ordinals) -> Self {
        let Question { cluster, nodes, workload, .. } = simulation.question;
        let prefixes: Vec<_> = workload.claim_templates().iter().map(|it| workload.claim_prefix(it)).collect();
        let claims = |position: u32| {
            let name = |prefix| format!("{prefix}{}", ordinals.first.saturating_add(position));
            Claims {
                reach: ordinals.pin(position as usize).cloned().map(Rc::new),
                are_bound: prefixes.iter().all(|it| cluster.bound_volume(&workload.namespace, &name(it)).is_some()),
                draw_on_pools: ordinals.needs_a_volume(simulation, position as usize),
            }
        };
        let volumes = Volumes {
            first_ordinal: ordinals.first,
            claims: (0..plan.replicas).map(claims).collect(),
            pools: ordinals.supply.iter().flat_map(|supply| supply.pools.clone()).collect(),
            zones: nodes.topology(ZONE_KEY),
        };
        Self { revisions: &simulation.revisions, ordinals, volumes, replicas: plan.replicas as usize }
    }

    /// One sync. It says whether every replica is as it should be.
    fn sync(&self, run: &mut Run, target: usize) -> bool {
        let mut by_position = vec![None; self.replicas];
        let mut condemned = Vec::new();
        for (index, pod) in run.pods.iter().enumerate() {
            match self.volumes.position(pod.ordinal) {
                Some(position) => by_position[position] = Some(index),
                None => condemned.push(index),
            }
        }
        let mut unavailable = 0;
        for (position, held) in by_position.iter().enumerate() {
            if held.is_none() {
                self.create(run, position, target);
            }
            unavailable += usize::from(held.is_none_or(|index| run.pods[index].stage != Stage::Ready));
            if unavailable > 0 && !self.ordinals.parallel {
                return false;
            }
        }
        condemned.sort_by_key(|&index| std::cmp::Reverse(run.pods[index].ordinal));
        for &index in condemned.iter().take(if self.ordinals.parallel { usize::MAX } else { 1 }) {
            if run.pods[index].is_active() {
                run.delete(index);
            }
        }
        if !condemned.is_empty() && !self.ordinals.parallel {
            return false;
        }
        let pod_at = |position: usize| by_position[position].map(|index| &run.pods[index]);
        let is_outdated = |position| pod_at(position).is_some_and(|pod| pod.revision != target && pod.is_active());
        let is_available = |position| pod_at(position).is_some_and(|pod| pod.stage == Stage::Ready);
        let updated = self.ordinals.first_updated as usize..self.replicas;
        let is_done = unavailable == 0 && condemned.is_empty() && !updated.clone().any(is_outdated);
        let due = self.ordinals.allowance.due(updated, is_outdated, is_available);
        due.into_iter().filter_map(|position| by_position[position]).for_each(|index| run.delete(index));
        is_done
    }

    fn create(&self, run: &mut Run, position: usize, target: usize) {
        let sets = &self.revisions.all;
        let pod_type =
            if position < self.ordinals.partition as usize { self.ordinals.partition_type } else { sets[target].makes };
        if let Some(pod_type) = pod_type
            && let Some(revision) = sets.iter().position(|set| set.types.has(pod_type))
        {
            run.create(
                RunPod::new(revision, pod_type).with_ordinal(self.ordinals.first.saturating_add(position as u32)),
            );
        }
    }
}

impl Player for StatefulSetPlayer<'_> {
    /// Which of a few volumes each pod gets, or where one is made before its pod, is not up to the scheduler's scores.
    fn forecasts_landings(&self) -> bool {
        self.ordinals.supply.as_ref().is_none_or(|supply| supply.is_provisioned() && supply.waits_for_a_pod)
    }

    fn volumes(&self) -> Volumes<'_> {
        self.volumes.clone()
    }

    fn pins_pods(&self) -> bool {
        !self.ordinals.pins.is_empty()
    }

    fn play(&self, run: &mut Run, phase: Phase) -> bool {
        let target = self.revisions.old().len() + usize::from(phase == Phase::NextRollout);
        loop {
            let is_done = self.sync(run, target);
            if !run.step() {
                return is_done;
            }
        }
    }
}
