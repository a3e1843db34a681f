//! The StatefulSet controller in one run of a landing: `pkg/controller/statefulset/stateful_set_control.go`.

use std::rc::Rc;

use super::ordinals::Ordinals;
use crate::cluster::fields::meta::ZONE_KEY;
use crate::cluster::index::topology::{NodeId, NodeSet, Topology};
use crate::rollout::forecast::Phase;
use crate::rollout::question::Plan;
use crate::rollout::revisions::Revisions;
use crate::rollout::simulation::Simulation;
use crate::scheduler::supply::Supply;
use crate::simulate::run::{Player, Run, RunPod, Stage};

type Pin = Option<Rc<NodeSet>>;

pub struct StatefulSetPlayer<'s> {
    revisions: &'s Revisions,
    ordinals: Ordinals,
    /// By position.
    pins: Vec<Pin>,
    /// By position: whether a volume has yet to be made for it.
    awaits_volume: Vec<bool>,
    zones: Option<&'s Topology>,
    at_a_time: usize,
}

impl<'s> StatefulSetPlayer<'s> {
    pub fn new(simulation: &'s Simulation, plan: Plan, ordinals: Ordinals) -> Self {
        let question = simulation.question;
        let prefixes: Vec<_> =
            question.workload.claim_templates().iter().map(|it| question.workload.claim_prefix(it)).collect();
        let awaits_volume = |position: u32| {
            let claim = |prefix| format!("{prefix}{}", ordinals.first.saturating_add(position));
            prefixes
                .iter()
                .any(|prefix| question.cluster.bound_volume(&question.workload.namespace, &claim(prefix)).is_none())
        };
        let pin = |position: usize| {
            let supplied = ordinals.supply.as_ref().filter(|_| ordinals.needs_a_volume(simulation, position));
            ordinals.pin(position).cloned().or(supplied.map(Supply::reach)).map(Rc::new)
        };
        Self {
            revisions: &simulation.revisions,
            pins: (0..plan.replicas as usize).map(pin).collect(),
            awaits_volume: (0..plan.replicas).map(awaits_volume).collect(),
            zones: question.nodes.topology(ZONE_KEY),
            at_a_time: plan.unavailable().max(1) as usize,
            ordinals,
        }
    }

    fn position_of(&self, pod: &RunPod) -> Option<usize> {
        Some(pod.ordinal?.checked_sub(self.ordinals.first)? as usize).filter(|&position| position < self.pins.len())
    }

    /// A volume that is made for its first pod is taken to stay in that pod's zone, as a cloud's disks do.
    fn zone_around(&self, node: NodeId) -> Pin {
        let zones = self.zones?;
        let mut zone = NodeSet::new();
        zones.domain(zones.domain_of(node)?).add_to(&mut zone);
        Some(Rc::new(zone))
    }

    /// One sync. It says whether every replica is as it should be.
    fn sync(&self, run: &mut Run, target: usize, pins: &mut [Pin]) -> bool {
        let mut by_position = vec![None; pins.len()];
        let mut condemned = Vec::new();
        for (index, pod) in run.pods.iter().enumerate() {
            let Some(position) = self.position_of(pod) else {
                condemned.push(index);
                continue;
            };
            by_position[position] = Some(index);
            if let Some(zone) =
                pod.node.filter(|_| self.awaits_volume[position]).and_then(|node| self.zone_around(node))
            {
                pins[position] = Some(pins[position].as_deref().map_or(zone.clone(), |pin| Rc::new(pin & &*zone)));
            }
        }
        let mut unavailable = 0;
        for (position, held) in by_position.iter().enumerate() {
            if held.is_none() {
                self.create(run, position, target, pins[position].clone());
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
        let updated = by_position.iter().skip(self.ordinals.first_updated as usize).rev().flatten().copied();
        let outdated: Vec<_> =
            updated.filter(|&index| run.pods[index].revision != target && run.pods[index].is_active()).collect();
        outdated.iter().take(self.at_a_time.saturating_sub(unavailable)).for_each(|&index| run.delete(index));
        unavailable == 0 && outdated.is_empty() && condemned.is_empty()
    }

    fn create(&self, run: &mut Run, position: usize, target: usize, pin: Pin) {
        let sets = &self.revisions.all;
        let pod_type =
            if position < self.ordinals.partition as usize { self.ordinals.partition_type } else { sets[target].makes };
        if let Some(pod_type) = pod_type
            && let Some(revision) = sets.iter().position(|set| set.types.has(pod_type))
        {
            run.create(revision, pod_type, Some(self.ordinals.first.saturating_add(position as u32)), pin);
        }
    }
}

impl Player for StatefulSetPlayer<'_> {
    fn pins_pods(&self) -> bool {
        !self.ordinals.pins.is_empty()
    }

    fn play(&self, run: &mut Run, phase: Phase) -> bool {
        let target = self.revisions.old().len() + usize::from(phase == Phase::NextRollout);
        let mut pins = self.pins.clone();
        for pod in &mut run.pods {
            pod.pin = self.position_of(pod).and_then(|position| pins[position].clone());
        }
        loop {
            let is_done = self.sync(run, target, &mut pins);
            if !run.step() {
                return is_done;
            }
        }
    }
}
