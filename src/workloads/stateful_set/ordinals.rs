//! A StatefulSet's pods and volumes by position, which is the ordinal less the first one.

use std::collections::BTreeMap;

use crate::cluster::pod::PodState;
use crate::cluster::topology::NodeSet;
use crate::cluster::workload::Workload;
use crate::placement::budget::{OverBudget, cost};
use crate::placement::constraints::PodTypeId;
use crate::placement::filters::Rule;
use crate::placement::usable::volume_reach;
use crate::workloads::question::Plan;
use crate::workloads::revisions::OwnPod;
use crate::workloads::simulation::Simulation;

pub struct Ordinals {
    pub first: u32,
    pub parallel: bool,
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
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub pod: Option<OwnPod>,
    pub pin: Option<usize>,
}

/// A claim of the workload's is named by one of these and an ordinal.
pub fn claim_prefixes(workload: &Workload) -> Vec<String> {
    let templates = workload.stateful.iter().flat_map(|stateful| &stateful.claim_templates);
    templates.map(|template| format!("{template}-{}-", workload.id.name)).collect()
}

impl Ordinals {
    pub fn pin(&self, position: usize) -> Option<&NodeSet> {
        Some(&self.pins[self.places.get(position)?.pin?])
    }

    pub fn new(simulation: &Simulation, plan: Plan) -> Result<Self, OverBudget> {
        let revisions = &simulation.revisions;
        let stateful = simulation.question.workload.stateful.as_deref();
        let first = stateful.map_or(0, |stateful| stateful.first_ordinal);
        let partition = if plan.strategy.is_rolling() { plan.strategy.partition.min(plan.replicas) } else { 0 };
        let oldest_with_pods = revisions.old().iter().find(|old| old.placed + old.pending > 0);
        let mut ordinals = Self {
            first,
            parallel: stateful.is_some_and(|stateful| stateful.parallel),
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
        for (position, nodes) in reach_by_position(simulation, position_of)? {
            let pin = *known_pins.entry(nodes).or_insert_with_key(|nodes| {
                ordinals.pins.push(nodes.clone());
                ordinals.pins.len() - 1
            });
            ordinals.place(simulation, position)?.pin = Some(pin);
        }
        Ok(ordinals)
    }

    fn place(&mut self, simulation: &Simulation, position: u32) -> Result<&mut Place, OverBudget> {
        let length = self.places.len().max(position as usize + 1);
        simulation.question.budget.spend(cost::POD_JUDGED * (length - self.places.len()))?;
        self.places.resize(length, Place::default());
        Ok(&mut self.places[position as usize])
    }
}

/// The nodes that reach all the volumes of each position, where not every node does.
fn reach_by_position(
    simulation: &Simulation,
    position_of: impl Fn(u32) -> Option<u32>,
) -> Result<BTreeMap<u32, NodeSet>, OverBudget> {
    let context = &simulation.model.context;
    let mut reach = BTreeMap::<u32, NodeSet>::new();
    for prefix in
        claim_prefixes(simulation.question.workload).iter().filter(|_| context.assumptions.heed(Rule::OrdinalVolumes))
    {
        for (claim, _) in context.cluster.claims.within(context.namespace) {
            context.budget.spend(1)?;
            if let Some(position) = claim.strip_prefix(prefix).and_then(|ordinal| position_of(ordinal.parse().ok()?))
                && let Some(nodes) = volume_reach(context, claim)
            {
                context.budget.spend(cost::volume(nodes.len()))?;
                reach.entry(position).and_modify(|held| held.intersect_with(&nodes)).or_insert(nodes);
            }
        }
    }
    Ok(reach)
}
