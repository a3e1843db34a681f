//! What one workload's apply changes in the cluster, in one run.

use std::collections::BTreeMap;

use crate::assessment::Assessor;
use crate::assessment::rivals::IMAGINED;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::{
    Amount, Claim, NodeId, NodeSet, Owner, Pod, PodShape, PodState, Quote, Staging, Strategy, Text, ids,
};
use crate::rollout::revisions::NEW_HASH;
use crate::rollout::{Phase, Plan, Simulation, Verdict};
use crate::scheduler::supply::{suitable_volumes, volume_reach};
use crate::simulate::run::Origin;
use crate::simulate::{Cycle, NamedPod, Picker, Recourse, Run, RunPod, World};

/// No more new pods of one workload are played.
const MOST_PODS: u32 = 5000;

#[derive(Default)]
pub struct Arrival {
    namespace: Text,
    pods: Vec<(NamedPod, Origin)>,
    leaving: Vec<Text>,
    claims: Vec<(Text, Claim)>,
    pub replaces_old_pods: bool,
}

impl Arrival {
    /// A Job brings nothing that lasts.
    pub fn of(assessor: &Assessor, picker: Picker) -> Self {
        let workload = assessor.workload();
        if workload.api().runs_once || workload.paused {
            return Self::default();
        }
        let Some(simulation) = assessor.today.simulation() else { return Self::default() };
        let played = match assessor.controller().target_nodes(simulation) {
            Some(targets) => Some(one_on_each(assessor, simulation, targets)),
            None => play_apply(assessor, simulation, picker),
        };
        let Some(played) = played else { return Self::default() };
        let (kept, made): (Vec<_>, Vec<_>) = played.into_iter().partition(|pod| pod.origin == Origin::Stored);
        let mut arrival = Self {
            namespace: workload.namespace.clone(),
            leaving: leaving(simulation, &kept),
            replaces_old_pods: simulation.has_old_pods() && !kept.iter().any(|pod| is_old(simulation, pod)),
            ..Self::default()
        };
        let made_from = MadeFrom::template(simulation.question.workload.template.clone());
        let owner = Owner { name: workload.id.name.clone(), workload: Some(workload.id.clone()), lacks_scale: false };
        for (index, made) in made.iter().enumerate() {
            let mut shape = PodShape::clone(simulation.model.own.shape(made.pod_type));
            let key = workload.api().revision_key;
            // No other workload's new pods may seem to be of this revision.
            if shape.labels.get(key) == Some(&NEW_HASH) {
                shape = PodShape::clone(&simulation.pod().revised(key, &format!("<{workload}>").into()).shape);
            }
            shape.claims = [&shape.claims, &arrival.add_claims(simulation, made)[..]].concat().into();
            let refusal = || Quote(if assessor.can_grow() { "It awaits a node." } else { IMAGINED }.into());
            let pod = Pod {
                shape,
                made_from: made_from.clone(),
                owner: owner.clone(),
                node: made.node.map(|node| simulation.question.nodes.name(node).clone()).unwrap_or_default(),
                state: if made.node.is_some() { PodState::Ready } else { PodState::Unbound },
                has_started: made.node.is_some(),
                unschedulable: made.node.is_none().then(refusal),
            };
            // No real pod has such a name.
            let name = format!("{}-<{} {index}>", workload.id.name, workload.id.kind).into();
            arrival.pods.push((NamedPod { namespace: workload.namespace.clone(), name, pod }, made.origin));
        }
        arrival
    }

    /// Makes the claims that the pod's ordinal lacks, and returns the names of all that it has.
    fn add_claims(&mut self, simulation: &Simulation, pod: &RunPod) -> Vec<Text> {
        let context = &simulation.model.context;
        let mut names = Vec::new();
        for (template, ordinal) in context.claim_templates.iter().filter_map(|template| Some((template, pod.ordinal?)))
        {
            let name = Text::from(format!("{}{ordinal}", simulation.question.workload.claim_prefix(template)));
            if context.cluster.claims.get(context.namespace, &name).is_none() {
                let is_free = |volume: &Text| self.claims.iter().all(|(_, claim)| claim.volume_name != *volume);
                let volume = suitable_volumes(context, &template.claim).find(|(name, volume)| {
                    is_free(name) && pod.node.is_some_and(|node| volume_reach(context, volume).contains(node as usize))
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

    /// Whether [`Self::withdraw`] leaves the cluster other than it was.
    pub fn leaves_traces(&self) -> bool {
        !self.leaving.is_empty() || !self.claims.is_empty()
    }

    pub fn stage(&self, world: &mut World) {
        self.leaving.iter().for_each(|name| world.cluster.terminate_pod(&self.namespace, name));
        for (name, claim) in &self.claims {
            world.cluster.take_volume(&claim.volume_name);
            world.cluster.set_claim(&self.namespace, name, Some(claim.clone()));
        }
        for (arriving @ NamedPod { name, pod, .. }, origin) in &self.pods {
            if *origin == Origin::Preempted {
                world.make_room(arriving, &pod.node);
            }
            if pod.state == PodState::Unbound {
                world.cluster.set_pod(&self.namespace, name, Some(pod.clone()));
            } else {
                world.bind(arriving.clone(), pod.node.clone());
            }
        }
        // The victims' successors look for a node.
        world.schedule();
    }

    /// Takes its new pods out again. Those that it replaced stay away.
    pub fn withdraw(&self, staging: &mut Staging) {
        self.pods.iter().for_each(|(pod, _)| staging.set_pod(&self.namespace, &pod.name, None));
    }
}

fn is_old(simulation: &Simulation, pod: &RunPod) -> bool {
    pod.revision < simulation.revisions.old().len()
}

/// The pods where the apply comes to rest, whether it has finished or hangs.
fn play_apply(assessor: &Assessor, simulation: &Simulation, picker: Picker) -> Option<Vec<RunPod>> {
    let Plan { replicas, strategy, .. } = assessor.plan();
    let replicas = replicas.min(MOST_PODS.max(simulation.revisions.pods.len() as u32));
    let strategy = Strategy { max_surge: Amount::Count(strategy.surge(replicas).min(replicas)), ..strategy };
    let player = assessor.controller().player(simulation, Plan { replicas, strategy, spare_nodes: 0 })?;
    let selectors = simulation.owner_selectors();
    let cycle = Cycle::new(&simulation.model, &selectors, Recourse::Preemption);
    let mut run = Run::new(simulation, &cycle, &*player, picker);
    player.play(&mut run, Phase::Apply);
    Some(run.pods)
}

/// A daemon's pod has no choice of node, so there is nothing to play.
fn one_on_each(assessor: &Assessor, simulation: &Simulation, mut targets: NodeSet) -> Vec<RunPod> {
    let revisions = &simulation.revisions;
    let keeps_old_pods = assessor.forecast(assessor.plan()).turnover == Verdict::Stalls;
    let mut pods = RunPod::stored(simulation);
    pods.retain(|pod| pod.origin == Origin::Stored && (keeps_old_pods || !is_old(simulation, pod)));
    targets.intersect_with(&simulation.model.survey(revisions.new).open);
    pods.iter().filter_map(|pod| pod.node).for_each(|node| targets.set(node as usize, false));
    pods.extend(ids(&targets).map(|node| RunPod::ready_on(node, revisions.old().len(), revisions.new)));
    pods
}

/// The names of the workload's stored pods that are not among those `kept`.
fn leaving(simulation: &Simulation, kept: &[RunPod]) -> Vec<Text> {
    let context = &simulation.model.context;
    let key = simulation.question.workload.api().revision_key;
    // Pods of one node and age are as good as each other.
    let mut to_keep = BTreeMap::<(Option<NodeId>, bool), usize>::new();
    kept.iter().for_each(|pod| *to_keep.entry((pod.node, is_old(simulation, pod))).or_default() += 1);
    let mut leaving = Vec::new();
    for group in context.own_groups() {
        let is_old = group.shape.labels.get(key) != simulation.pod().shape.labels.get(key);
        for pod in group.members.iter().filter(|pod| pod.state != PodState::Terminating) {
            match to_keep.get_mut(&(pod.node(), is_old)) {
                Some(count @ 1..) => *count -= 1,
                _ => leaving.push(context.cluster.pods.name_of(pod)),
            }
        }
    }
    leaving
}
