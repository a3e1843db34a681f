//! A StatefulSet's pods and volumes by position, which is the ordinal less the first one.

use std::collections::BTreeMap;

use super::allowance::Allowance;
use super::new_volumes::joint_supply;
use crate::cluster::{NodeSet, PodState};
use crate::rollout::{OwnPod, Plan, Simulation};
use crate::scheduler::constraints::PodTypeId;
use crate::scheduler::usable::mounting_nodes;
use crate::scheduler::work::cost;
use crate::scheduler::{OutOfSteps, Rule, Supply};

pub struct Ordinals {
    pub first: u32,
    pub parallel: bool,
    pub allowance: Allowance,
    /// One for each replica up to the last that has a pod or a volume. The rest have neither.
    pub places: Vec<Place>,
    /// Pods beyond the replica count, lowest ordinal first.
    pub condemned: Vec<OwnPod>,
    /// The distinct sets of nodes that volumes hold pods to.
    pub pins: Vec<NodeSet>,
    /// Positions below this keep their revision.
    pub first_updated: u32,
    /// What a missing pod below the partition is made from.
    pub partition_type: Option<PodTypeId>,
    pub partition: u32,
    /// Where the positions without volumes get theirs, if that restricts them.
    pub supply: Option<Supply>,
    pub is_entangled: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub pod: Option<OwnPod>,
    pub pin: Option<usize>,
    /// How many of its claims need nothing from the supply.
    settled_claims: usize,
}

impl Ordinals {
    pub fn pin(&self, position: usize) -> Option<&NodeSet> {
        Some(&self.pins[self.places.get(position)?.pin?])
    }

    /// Whether it is yet to draw on the supply.
    pub fn needs_a_volume(&self, simulation: &Simulation, position: usize) -> bool {
        let lacks_one = |place: &Place| {
            place.settled_claims < simulation.model.context.claim_templates.len()
                && place.pod.is_none_or(|pod| pod.node.is_none())
        };
        self.supply.is_some() && self.places.get(position).is_none_or(lacks_one)
    }

    pub fn needing_volumes(&self, simulation: &Simulation, plan: Plan) -> u64 {
        let served = (0..self.places.len()).filter(|&position| !self.needs_a_volume(simulation, position)).count();
        self.supply.as_ref().map_or(0, |_| u64::from(plan.replicas) - served as u64)
    }

    pub fn new(simulation: &Simulation, plan: Plan) -> Result<Self, OutOfSteps> {
        let revisions = &simulation.revisions;
        let stateful = simulation.question.workload.stateful.as_deref();
        let first = stateful.map_or(0, |stateful| stateful.first_ordinal);
        let partition = if plan.strategy.is_rolling() { plan.strategy.partition.min(plan.replicas) } else { 0 };
        let oldest_with_pods = revisions.old().iter().find(|old| old.placed + old.pending > 0);
        let supply = joint_supply(simulation);
        let mut ordinals = Self {
            is_entangled: supply.is_err(),
            supply: supply.ok().flatten(),
            first,
            parallel: stateful.is_some_and(|stateful| stateful.parallel),
            allowance: Allowance::of(simulation.question, plan),
            places: Vec::new(),
            condemned: Vec::new(),
            pins: Vec::new(),
            first_updated: if plan.strategy.is_rolling() { partition } else { plan.replicas },
            partition_type: oldest_with_pods.map_or(Some(revisions.new), |oldest| oldest.makes),
            partition,
        };
        let position_of = |ordinal: u32| ordinal.checked_sub(first).filter(|&position| position < plan.replicas);
        for pod in revisions.pods.iter().filter(|pod| pod.state != PodState::Terminating) {
            match pod.ordinal.and_then(position_of) {
                Some(position) => ordinals.place(simulation, position)?.pod = Some(*pod),
                None => ordinals.condemned.push(*pod),
            }
        }
        ordinals.condemned.sort_by_key(|pod| pod.ordinal);

        let mut known_pins = foldhash::HashMap::default();
        for (position, Claims { reach, settled }) in claims_by_position(simulation, position_of)? {
            let pin = reach.map(|nodes| {
                *known_pins.entry(nodes).or_insert_with_key(|nodes| {
                    ordinals.pins.push(nodes.clone());
                    ordinals.pins.len() - 1
                })
            });
            if pin.is_some() || ordinals.supply.is_some() {
                let place = ordinals.place(simulation, position)?;
                (place.pin, place.settled_claims) = (pin, settled);
            }
        }
        if ordinals.needing_volumes(simulation, plan) == 0 {
            ordinals.supply = None;
        }
        Ok(ordinals)
    }

    fn place(&mut self, simulation: &Simulation, position: u32) -> Result<&mut Place, OutOfSteps> {
        let length = self.places.len().max(position as usize + 1);
        simulation.question.work.spend(cost::POD_JUDGED * (length - self.places.len()))?;
        self.places.resize(length, Place::default());
        Ok(&mut self.places[position as usize])
    }
}

/// The claims that one position has already.
#[derive(Default)]
struct Claims {
    /// The nodes that reach them all, where not every node does.
    reach: Option<NodeSet>,
    settled: usize,
}

fn claims_by_position(
    simulation: &Simulation,
    position_of: impl Fn(u32) -> Option<u32>,
) -> Result<BTreeMap<u32, Claims>, OutOfSteps> {
    let context = &simulation.model.context;
    let mut by_position = BTreeMap::<u32, Claims>::new();
    for template in context.claim_templates {
        let prefix = &simulation.question.workload.claim_prefix(template);
        for (name, claim) in context.cluster.claims.starting_with(context.namespace, prefix) {
            context.work.spend(1)?;
            let Some(position) = name.strip_prefix(prefix).and_then(|ordinal| position_of(ordinal.parse().ok()?))
            else {
                continue;
            };
            let reach = if claim.volume_name.is_empty() {
                let supply =
                    if context.assumptions.heed(Rule::Storage) { Supply::of_claim(context, name) } else { None };
                if supply.is_some() && supply == Supply::of_template(context, &template.claim) {
                    continue;
                }
                supply.map(|supply| supply.reach())
            } else if context.assumptions.heed(Rule::OrdinalVolumes) {
                context.cluster.volumes.named(&claim.volume_name).and_then(|it| mounting_nodes(context.nodes, it))
            } else {
                None
            };
            context.work.spend(reach.as_ref().map_or(0, |nodes| cost::volume(nodes.len())))?;
            let claims = by_position.entry(position).or_default();
            claims.reach = [claims.reach.take(), reach].into_iter().flatten().reduce(|both, next| &both & &next);
            claims.settled += 1;
        }
    }
    Ok(by_position)
}
