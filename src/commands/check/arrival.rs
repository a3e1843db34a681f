//! What one workload's apply changes in the cluster.

use super::seating::{Seat, Seating};
use crate::assessment::Assessor;
use crate::cluster::fields::labels::Text;
use crate::cluster::fields::meta::Quote;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::records::claim::Claim;
use crate::cluster::records::pod::{Owner, Pod, PodState};
use crate::cluster::records::pod_shape::PodShape;
use crate::cluster::staging::Staging;
use crate::rollout::simulation::Simulation;
use crate::scheduler::supply::{suitable_volumes, volume_reach};
use crate::simulate::picking::Picking;

#[derive(Default)]
pub struct Arrival {
    namespace: Text,
    pods: Vec<(Text, Pod)>,
    leaving: Vec<Text>,
    claims: Vec<(Text, Claim)>,
    pub replaces_old_pods: bool,
}

impl Arrival {
    /// A Job brings nothing that lasts.
    pub fn of(assessor: &Assessor, picking: Picking, random: &mut fastrand::Rng) -> Self {
        let workload = assessor.workload();
        let lasts = !workload.api().runs_once && !workload.paused;
        let Some(simulation) = assessor.today.simulation().filter(|_| lasts) else { return Self::default() };
        let Seating { shape, seats, leaving, replaces_old_pods } =
            Seating::new(simulation, &assessor.forecast(assessor.plan()), picking, random);
        let mut arrival = Self { namespace: workload.namespace.clone(), leaving, replaces_old_pods, ..Self::default() };
        let made_from = MadeFrom::template(simulation.question.workload.template.clone());
        let owner = Owner { name: workload.id.name.clone(), workload: Some(workload.id.clone()), lacks_scale: false };
        for (index, seat) in seats.iter().enumerate() {
            let own_claims = arrival.add_claims(simulation, seat);
            let pod = Pod {
                shape: PodShape { claims: [&shape.claims, &own_claims[..]].concat().into(), ..shape.clone() },
                made_from: made_from.clone(),
                owner: owner.clone(),
                node: seat.node.map(|node| simulation.question.nodes.name(node).clone()).unwrap_or_default(),
                state: if seat.node.is_some() { PodState::Ready } else { PodState::Unbound },
                has_started: seat.node.is_some(),
                unschedulable: seat
                    .node
                    .is_none()
                    .then(|| Quote(if assessor.can_grow() { "It awaits a node." } else { "" }.into())),
            };
            // No real pod has such a name.
            arrival.pods.push((format!("{}-<{} {index}>", workload.id.name, workload.id.kind).into(), pod));
        }
        arrival
    }

    /// Makes the claims that the ordinal lacks, and returns the names of all that it has.
    fn add_claims(&mut self, simulation: &Simulation, seat: &Seat) -> Vec<Text> {
        let context = &simulation.model.context;
        let mut names = Vec::new();
        for (template, ordinal) in context.claim_templates.iter().filter_map(|template| Some((template, seat.ordinal?)))
        {
            let name = Text::from(format!("{}{ordinal}", simulation.question.workload.claim_prefix(template)));
            if context.cluster.claims.get(context.namespace, &name).is_none() {
                let is_free = |volume: &Text| self.claims.iter().all(|(_, claim)| claim.volume_name != *volume);
                let volume = suitable_volumes(context, &template.claim).find(|(name, volume)| {
                    is_free(name) && seat.node.is_some_and(|node| volume_reach(context, volume).contains(node as usize))
                });
                let volume_name = volume.map(|(name, _)| name.clone()).unwrap_or_default();
                self.claims.push((name.clone(), Claim { volume_name, ..template.claim.clone() }));
            }
            names.push(name);
        }
        names
    }

    pub fn brings_pods(&self) -> bool {
        !self.pods.is_empty()
    }

    pub fn stage(&self, staging: &mut Staging) {
        self.leaving.iter().for_each(|name| staging.terminate_pod(&self.namespace, name));
        self.pods.iter().for_each(|(name, pod)| staging.set_pod(&self.namespace, name, Some(pod.clone())));
        for (name, claim) in &self.claims {
            staging.take_volume(&claim.volume_name);
            staging.set_claim(&self.namespace, name, Some(claim.clone()));
        }
    }

    /// Takes its new pods out again. Those that it replaced stay away.
    pub fn withdraw(&self, staging: &mut Staging) {
        self.pods.iter().for_each(|(name, _)| staging.set_pod(&self.namespace, name, None));
    }
}
