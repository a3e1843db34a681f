//! What one workload's apply changes in the cluster, in one run.

use crate::assessment::Assessor;
use crate::assessment::neighbours::applies::with_applies;
use crate::assessment::rivals::IMAGINED;
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::{
    Claim, Labels, Owner, Pod, PodShape, PodState, Quote, Staging, StandsFor, Text, Volume, Workload, ZONE_KEY,
};
use crate::rollout::Simulation;
use crate::rollout::revisions::NEW_HASH;
use crate::scheduler::supply::{suitable_volumes, volume_reach};
use crate::simulate::run_pod::replaced;
use crate::simulate::{NamedPod, Picker, Run, RunPod, World};

#[derive(Default)]
pub struct Arrival {
    namespace: Text,
    pods: Vec<NamedPod>,
    leaving: Vec<Text>,
    /// Other workloads' pods.
    preempted: Vec<NamedPod>,
    claims: Vec<(Text, Claim)>,
    pub replaces_old_pods: bool,
    /// The workload as it is stored afterwards, with what admission adds to its pods. `None` for a stand-in.
    stored: Option<Workload>,
}

impl Arrival {
    /// A Job brings nothing that lasts.
    pub fn of(assessor: &Assessor, picker: Picker) -> Self {
        let workload = assessor.workload();
        if workload.api().runs_once || workload.paused {
            return Self::default();
        }
        with_applies(assessor, |applies| Some(Self::after(assessor, applies.simulation, &applies.play(picker))))
            .unwrap_or_default()
    }

    fn after(assessor: &Assessor, simulation: &Simulation, run: &Run) -> Self {
        let (cluster, workload) = (assessor.context.cluster, assessor.workload());
        let is_kept_and_old = |pod: &RunPod| pod.stored.is_some() && simulation.revisions.is_old(pod.revision);
        let mut arrival = Self {
            namespace: workload.namespace.clone(),
            leaving: replaced(simulation, &run.pods).map(|pod| NamedPod::at(cluster, pod.place).name).collect(),
            preempted: run.victims.all.values().map(|victim| victim.pod.clone()).collect(),
            replaces_old_pods: simulation.has_old_pods() && !run.pods.iter().any(is_kept_and_old),
            stored: workload.stands_for.is_none().then(|| Workload {
                update_revision: hash_in(simulation),
                distress: None,
                ..simulation.question.workload.clone()
            }),
            ..Self::default()
        };
        arrival.preempted.sort_by_key(NamedPod::path);
        let made_from = MadeFrom::template(simulation.question.workload.template.clone());
        for (index, made) in run.pods.iter().filter(|pod| pod.stored.is_none()).enumerate() {
            let mut shape = PodShape::clone(simulation.model.own.shape(made.pod_type));
            let key = workload.api().revision_key;
            if shape.labels.get(key) == Some(&NEW_HASH) {
                shape = PodShape::clone(&simulation.pod().revised(key, &hash_in(simulation)).shape);
            }
            shape.claims = [&shape.claims, &arrival.add_claims(simulation, made)[..]].concat().into();
            let mut pod = Pod::unbound(shape, made_from.clone(), owner_for(workload));
            let nodes = simulation.question.nodes;
            match (made.node, made.target) {
                (Some(node), _) => (pod.node, pod.state) = (nodes.name(node).clone(), PodState::Ready),
                (None, Some(target)) => {
                    pod.made_from = MadeFrom::pod(made_from.spec().held_to(nodes.name(target)), "");
                    pod.unschedulable = Some(Quote(IMAGINED.into()));
                }
                (None, None) => {
                    pod.unschedulable =
                        Some(Quote(if assessor.can_grow() { "It awaits a node." } else { IMAGINED }.into()))
                }
            }
            // No real pod of a controller has such a name.
            let name = match (workload.known_as(), made.ordinal) {
                (("Pod", name), _) => name.clone(),
                ((kind, name), Some(ordinal)) => format!("{name}-<{}{kind}>-{ordinal}", part_of(workload)).into(),
                ((kind, name), None) => format!("{name}-<{kind} {}{index}>", part_of(workload)).into(),
            };
            arrival.pods.push(NamedPod { namespace: workload.namespace.clone(), name, pod });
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

    pub fn moves_pods(&self) -> bool {
        self.brings_pods() || !self.leaving.is_empty()
    }

    pub fn leaves_pods_pending(&self) -> bool {
        self.pods.iter().any(|it| it.pod.state == PodState::Unbound)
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
        self.preempted.iter().for_each(|victim| world.evict(victim.clone()));
        for arriving @ NamedPod { name, pod, .. } in &self.pods {
            if pod.state == PodState::Unbound {
                world.cluster.set_pod(&self.namespace, name, Some(pod.clone()));
            } else {
                world.bind(arriving.clone(), pod.node.clone());
            }
        }
        // The victims' successors look for a node.
        world.schedule();
    }

    /// Stages it for good, so that the workload can be judged as a stored one.
    pub fn settle(&self, world: &mut World) {
        self.stage(world);
        for name in &self.leaving {
            if world.cluster.pods.named(&self.namespace, name).is_some_and(|(_, it)| it.state == PodState::Terminating)
            {
                world.cluster.set_pod(&self.namespace, name, None);
            }
        }
        self.pods.iter().for_each(|pod| provision_volumes(&mut world.cluster, pod, &self.claims));
        self.stored.iter().for_each(|workload| world.cluster.set_workload(workload.clone()));
    }

    /// Takes its new pods out again. Those that it replaced stay away.
    pub fn withdraw(&self, staging: &mut Staging) {
        self.pods.iter().for_each(|pod| staging.set_pod(&self.namespace, &pod.name, None));
    }
}

/// That of the submitted revision. No other workload's new pods may seem to be of it.
fn hash_in(simulation: &Simulation) -> Text {
    match &simulation.revisions.submitted_hash {
        hash if *hash == NEW_HASH => format!("<{}>", simulation.question.workload).into(),
        hash => hash.clone(),
    }
}

/// As in a run, a volume that is made for a pod stays in that pod's zone.
fn provision_volumes(staging: &mut Staging, NamedPod { namespace, pod, .. }: &NamedPod, claims: &[(Text, Claim)]) {
    let Some(zone) = staging.nodes.named(&pod.node).and_then(|node| node.labels.get(ZONE_KEY)).cloned() else { return };
    for (name, claim) in claims.iter().filter(|(name, it)| it.volume_name.is_empty() && pod.shape.claims.contains(name))
    {
        let volume = Volume {
            modes: claim.modes,
            required_nodes: None,
            location: Labels::default().with(ZONE_KEY, zone.clone()),
            csi_driver: staging.storage_class(claim.class.as_ref()).and_then(|(_, class)| class.provisioner.clone()),
            never_attached: false,
            offer: None,
        };
        let volume_name = Text::from(format!("<{namespace}/{name}>"));
        staging.set_volume(&volume_name, Some(volume));
        staging.set_claim(namespace, name, Some(Claim { volume_name, ..claim.clone() }));
    }
}

/// A stand-in's pods go by the name of its original.
fn owner_for(workload: &Workload) -> Owner {
    match workload.stands_for.as_deref() {
        Some(StandsFor { kind, .. }) if kind == "Pod" => Owner::default(),
        Some(StandsFor { kind, name, .. }) => Owner { name: name.clone(), kind: kind.clone().into(), workload: None },
        None => Owner::directly(&workload.id),
    }
}

fn part_of(workload: &Workload) -> String {
    workload.stands_for.iter().flat_map(|it| &it.part).map(|part| format!("{part} ")).collect()
}
