//! One way in which a workload's pods can stand after its apply, for the workloads that come after it.

use crate::assessment::landing::with_sampler;
use crate::cluster::fields::labels::Text;
use crate::cluster::index::topology::{NodeId, NodeSet, ids};
use crate::cluster::records::pod::PodState;
use crate::cluster::records::pod_shape::PodShape;
use crate::kinds::controller::{Opening, Openings};
use crate::kinds::controller_of;
use crate::rollout::forecast::{Forecast, Verdict};
use crate::rollout::question::Plan;
use crate::rollout::revisions::NEW_HASH;
use crate::rollout::simulation::Simulation;
use crate::scheduler::constraints::Resident;
use crate::scheduler::ranking::Scorer;
use crate::scheduler::scores::score::OwnPlacement;
use crate::simulate::picking::Picking;

pub struct Seat {
    pub ordinal: Option<u32>,
    /// `None` for a pod that stays Pending.
    pub node: Option<NodeId>,
}

pub struct Seating {
    pub shape: PodShape,
    pub seats: Vec<Seat>,
    /// The pods that go, by name.
    pub leaving: Vec<Text>,
    pub replaces_old_pods: bool,
}

impl Seating {
    /// Where a rollout hangs, its old pods stay and only its surge comes.
    pub fn new(simulation: &Simulation, forecast: &Forecast, picking: Picking, random: &mut fastrand::Rng) -> Self {
        let Simulation { question, model, revisions } = simulation;
        let workload = question.workload;
        let plan = Plan::of(workload);
        let key = workload.api().revision_key;
        let hash = simulation.pod().shape.labels.get(key).cloned().unwrap_or_default();
        // No other workload's new pods may seem to be of this revision.
        let pod = simulation
            .pod()
            .revised(key, &if hash == NEW_HASH { format!("<{workload}>").into() } else { hash.clone() });
        let replaces_old_pods = simulation.has_old_pods() && forecast.turnover != Verdict::Stalls;
        // The old pods sway where the new ones go, so their rollout is played.
        let play = || with_sampler(simulation, plan, |sampler| sampler.pods_after_apply(picking, random.u64(..)));
        let rolled = replaces_old_pods.then(play).flatten();
        let mut leaving = Vec::new();
        let mut kept = 0;
        for group in model.context.own_groups().filter(|group| group.owner.workload.as_ref() == Some(&workload.id)) {
            let is_old = group.shape.labels.get(key) != Some(&hash);
            for member in &group.members {
                kept += u32::from(!is_old && member.active_node().is_some());
                let is_excess = !is_old
                    && (member.state == PodState::Unbound || (workload.api().has_replicas && kept > plan.replicas));
                if rolled.is_some() || is_excess || (is_old && (replaces_old_pods || plan.replicas == 0)) {
                    leaving.push(question.cluster.pods.name_of(member));
                }
            }
        }
        let stays = |pod: &&Resident| {
            revisions.submitted().types.has(pod.pod_type)
                || (!replaces_old_pods && revisions.old_types().has(pod.pod_type))
        };
        let staying: Vec<_> = model.own.residents.iter().filter(stays).copied().collect();
        let seats = match (rolled, controller_of(workload).target_nodes(simulation)) {
            (Some(pods), _) => pods
                .iter()
                .filter(|pod| pod.is_active())
                .map(|pod| Seat { ordinal: pod.ordinal, node: pod.node })
                .collect(),
            (None, Some(mut targets)) => {
                targets.intersect_with(&model.survey(revisions.new).open);
                staying.iter().for_each(|pod| targets.set(pod.node as usize, false));
                ids(&targets).map(|node| Seat { ordinal: None, node: Some(node) }).collect()
            }
            (None, None) => {
                let mut openings = controller_of(workload).openings(simulation, plan);
                let at_once = plan.replicas.saturating_add(plan.strategy.surge(plan.replicas)) as usize;
                openings.pods.truncate(at_once.saturating_sub(staying.len()));
                seat(simulation, openings, staying, picking, random)
            }
        };
        Self { shape: PodShape::clone(&pod.shape), seats, leaving, replaces_old_pods }
    }
}

fn seat(
    simulation: &Simulation,
    openings: Openings,
    mut pods: Vec<Resident>,
    picking: Picking,
    random: &mut fastrand::Rng,
) -> Vec<Seat> {
    let Openings { pods: openings, mut pools, are_ordered } = openings;
    let model = &simulation.model;
    let pod_type = simulation.revisions.new;
    let selectors = simulation.owner_selectors();
    let scheduler = std::cell::LazyCell::new(|| Scorer::new(model, &selectors));
    let mut cursor = random.u32(..) as usize;
    let mut seats = Vec::new();
    let mut pending = 0;
    pods.sort_unstable();
    for Opening { ordinal, pin, needs_a_volume } in openings {
        let existing = || pods.iter().map(|pod| (pod.pod_type, 1)).chain([(pod_type, pending)]);
        if (are_ordered && pending > 0) || !model.quota.iter().all(|limit| limit.admits(pod_type, existing())) {
            break;
        }
        let mut takers = model.takers(pod_type, &pods, &pods, pin.as_ref());
        if needs_a_volume {
            takers.intersect_with(&pools.iter().fold(NodeSet::new(), |all, pool| &all | &pool.nodes));
        }
        let node = match picking {
            Picking::ByScore => {
                let ranking = scheduler.rank(
                    pod_type,
                    &OwnPlacement::new(pods.clone(), &[]),
                    scheduler.sample(&takers, &mut cursor),
                );
                ranking.pick(random).map(|index| ranking.nodes[index])
            }
            Picking::Unscored(way) => way.pick(model, &takers, &pods, random),
        };
        if let Some(node) = node {
            pods.insert(pods.partition_point(|pod| *pod < Resident { node, pod_type }), Resident { node, pod_type });
            if let Some(pool) = pools.iter_mut().find(|pool| needs_a_volume && pool.nodes.contains(node as usize)) {
                pool.volumes = pool.volumes.map(|left| left - 1);
            }
            pools.retain(|pool| pool.volumes != Some(0));
        }
        pending += u32::from(node.is_none());
        seats.push(Seat { ordinal, node });
    }
    seats
}
