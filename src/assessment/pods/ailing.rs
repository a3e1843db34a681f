//! A pod that the scheduler has not refused, and that still does not serve, or does not go.

use crate::cluster::fields::pod_spec::has_default_filters;
use crate::cluster::records::pod::ordinal_in;
use crate::cluster::{
    Cluster, Group, Lingering, Member, Owner, PodState, Symptom, Text, Time, Unready, Workload, WorkloadKind,
};
use crate::prove::hazards::{Attachment, attachment};

pub enum Ailment<'c> {
    OnADeadNode {
        is_deleted: bool,
    },
    Terminating(&'c Lingering),
    /// A pod on another node has its ReadWriteOnce volume.
    AwaitsVolume {
        claim: &'c Text,
        holder: Text,
        node: &'c Text,
    },
    Unready(&'c Unready),
    /// The scheduler of this name has yet to look at it.
    Unattended(&'c str),
}

pub struct Ailing<'c> {
    pub name: Text,
    pub node: Text,
    pub ailment: Ailment<'c>,
    pub since: Option<Time>,
    /// Otherwise it may only be slow.
    pub is_stuck: bool,
    /// It is stuck, and no other pod takes its place.
    pub holds_up_its_owner: bool,
}

impl<'c> Ailing<'c> {
    /// `None` for a pod that serves or has finished, and for one that the scheduler has refused.
    pub fn named(cluster: &'c Cluster, namespace: &str, name: &Text) -> Option<Self> {
        let stored = cluster.pods.named(namespace, name);
        if let Some(deleted) = cluster.lingering.get(namespace, name).filter(|it| it.deadline.is_some()) {
            return Some(Self::deleted(cluster, name, deleted, stored.is_none()));
        }
        let (group, member) = stored?;
        let deadline = cluster.owning_workload(namespace, &group.owner).map_or(0, |it| it.progress_deadline);
        let patience = deadline.max(Workload::DEFAULT_PROGRESS_DEADLINE);
        let has_lasted =
            |since: Option<Time>| since.is_some_and(|since| since.saturating_add(patience) < cluster.present);
        let node = member.node().map(|node| cluster.nodes.name(node).clone()).unwrap_or_default();
        let of = |ailment, since, is_stuck| {
            Some(Self { name: name.clone(), node, ailment, since, is_stuck, holds_up_its_owner: is_stuck })
        };
        let unready = cluster.unready.get(namespace, name);
        let since = unready.and_then(|it| it.since);
        match member.node() {
            None => {
                let (since, spec) = (Some(member.since).filter(|&made| made > 0), group.made_from.spec());
                let is_ours = cluster.unschedulable.get(namespace, name).is_none() && spec.scheduling_gates.is_empty();
                let is_stuck = has_lasted(since) && !may_be_in_a_queue(cluster, group);
                of(Ailment::Unattended(&spec.scheduler_name), since, is_stuck).filter(|_| is_ours)
            }
            // It is deleted once its toleration ends, if it ever does. A node's own pods are there while it boots.
            Some(node) if cluster.nodes.is_dead(node) => Some(Self {
                holds_up_its_owner: (keeps_its_name(&group.owner, name) && !group.owner.is_tied_to_its_node())
                    || has_lasted(since),
                ..of(Ailment::OnADeadNode { is_deleted: false }, since, true)?
            }),
            Some(_) => {
                let unready = unready?;
                if let Some(held) = volume_held_elsewhere(cluster, group, member, unready) {
                    return of(held, since, true);
                }
                // A Job gives up by itself, and need never be ready.
                let has_begun =
                    !matches!(unready.symptom, Symptom::CannotPull | Symptom::CannotStart | Symptom::Creating);
                let is_stuck = !(group.runs_once() && has_begun) && unready.is_stuck_at(cluster.present, patience);
                of(Ailment::Unready(unready), since, is_stuck)
            }
        }
    }

    fn deleted(cluster: &Cluster, name: &Text, pod: &'c Lingering, has_finished: bool) -> Self {
        let never_stops = !has_finished && cluster.nodes.named(&pod.node).is_some_and(|node| node.dead);
        let is_stuck = never_stops || pod.is_overdue_at(cluster.present);
        Self {
            name: name.clone(),
            node: pod.node.clone(),
            ailment: if never_stops { Ailment::OnADeadNode { is_deleted: true } } else { Ailment::Terminating(pod) },
            since: pod.deadline,
            is_stuck,
            holds_up_its_owner: is_stuck && keeps_its_name(&pod.owner, name),
        }
    }

    /// Those of a workload, by name. A CronJob has those of its Jobs.
    pub fn all_of(cluster: &'c Cluster, workload: &Workload) -> Vec<Self> {
        let Workload { namespace, id, .. } = workload;
        if id.kind == WorkloadKind::CronJob {
            return cluster.jobs_of(workload).flat_map(|job| Self::all_of(cluster, job)).collect();
        }
        let is_suspect =
            |pod: &&Member| pod.state != PodState::Ready || pod.node().is_some_and(|it| cluster.nodes.is_dead(it));
        let mut names = Vec::new();
        for group in cluster.pods.of_workload(namespace, id) {
            names.extend(group.members.iter().filter(is_suspect).map(|pod| cluster.pods.name_of(group, pod)));
        }
        names.extend(cluster.deleted_pods_of(workload).map(|(name, _)| name.clone()));
        names.sort_unstable();
        names.dedup();
        names.iter().filter_map(|name| Self::named(cluster, namespace, name)).collect()
    }

    pub fn is_deleted(&self) -> bool {
        matches!(self.ailment, Ailment::Terminating(_) | Ailment::OnADeadNode { is_deleted: true })
    }

    /// Whether it is stuck on getting ready, on a node that works.
    pub fn fails(&self) -> bool {
        self.is_stuck && matches!(self.ailment, Ailment::Unready(_))
    }
}

/// Whether nothing can take its place while it exists. Operators that number their pods work as a StatefulSet does.
fn keeps_its_name(owner: &Owner, name: &str) -> bool {
    match &owner.workload {
        Some(id) => id.kind.api().has_ordinals || owner.is_tied_to_its_node(),
        None => owner.name.is_empty() || owner.is_tied_to_its_node() || ordinal_in(name).is_some(),
    }
}

/// A batch scheduler holds pods back by design, and a pod that preempts waits for its victims.
fn may_be_in_a_queue(cluster: &Cluster, group: &Group) -> bool {
    let spec = group.made_from.spec();
    match has_default_filters(&spec.scheduler_name) {
        true => cluster.lingering.values().any(|pod| pod.deadline.is_some() && !pod.is_overdue_at(cluster.present)),
        false => spec.runs_once(),
    }
}

/// A holder that is stopping on a live node lets go by itself, and so does a Job's.
fn volume_held_elsewhere<'c>(
    cluster: &'c Cluster,
    group: &'c Group,
    member: &Member,
    unready: &Unready,
) -> Option<Ailment<'c>> {
    let namespace = &group.namespace;
    let claims = group.shape.claims.iter().filter(|_| unready.symptom == Symptom::Creating);
    claims.filter(|claim| attachment(cluster, namespace, claim) == Attachment::OneNode).find_map(|claim| {
        let users = cluster.pods.in_namespace(namespace).filter(|other| other.shape.claims.contains(claim));
        let holders =
            users.flat_map(|user| user.members.iter().map(move |pod| (user, pod))).filter_map(|(user, pod)| {
                let node = pod.node().filter(|&node| pod.has_started() && Some(node) != member.node())?;
                let lets_go = pod.state == PodState::Terminating || user.made_from.spec().runs_once();
                (!lets_go || cluster.nodes.is_dead(node))
                    .then(|| (cluster.pods.name_of(user, pod), cluster.nodes.name(node)))
            });
        holders.min().map(|(holder, node)| Ailment::AwaitsVolume { claim, holder, node })
    })
}
