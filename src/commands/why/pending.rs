//! What keeps one pod from every node, and the ways out that have passed the engine.

use std::ops::ControlFlow;

use foldhash::HashMap;

use super::trial::Trial;
use crate::assessment::neighbours::Neighbour;
use crate::assessment::pods::Ailing;
use crate::assessment::pods::openings::Opening;
use crate::assessment::pods::refusing::{Line, Refusing};
use crate::assessment::{Assessor, AssessorCache, Context};
use crate::cluster::{Cluster, Place, Pod, PodState, StandsFor, Template, Text, Workload};
use crate::findings::wording::pods::{ailing, pending};
use crate::findings::{Code, Finding, Fix, Judgement};
use crate::scheduler::{Rule, WorkLimit};
use crate::settings::Settings;
use crate::simulate::eviction::refusals;
use crate::simulate::named_pod::{NamedPod, Surroundings};

const MOST_PODS_MOVED: usize = 12;
const MOST_PODS_STOPPED: usize = 3;
/// So many groups of pods are asked whether another node would take one, and so many moves are played.
const MOST_ASKED: usize = 300;
const MOST_PLAYED: usize = 40;

pub struct Explained {
    pub finding: Finding,
    /// The holders that are deleted and do not go.
    pub further: Vec<Finding>,
    pub lines: Vec<Line>,
}

/// With `has_fixes`, its workload's own finding says what to change, and that covers all its pods.
pub fn explain(cluster: &mut Cluster, settings: &Settings, pod: &NamedPod, has_fixes: bool) -> Option<Explained> {
    let staying = count_pods_that_stay(cluster);
    let explained = explain_among_all(cluster, settings, pod, has_fixes);
    staying.into_iter().for_each(|it| cluster.put_pod(&it.namespace, &it.name, it.pod));
    explained
}

/// The scheduler counts a terminating pod. That matters here only for one that does not go. Returns them as they were.
fn count_pods_that_stay(cluster: &mut Cluster) -> Vec<NamedPod> {
    let overdue = cluster.lingering.entries().filter(|(.., pod)| pod.is_overdue_at(cluster.present));
    let stored = overdue.filter_map(|(namespace, name, _)| {
        let pod = cluster.pod(namespace, name).filter(|pod| !pod.node.is_empty())?;
        Some(NamedPod { namespace: namespace.clone(), name: name.clone(), pod })
    });
    let staying: Vec<_> = stored.collect();
    for NamedPod { namespace, name, pod } in &staying {
        cluster.put_pod(namespace, name, Pod { state: PodState::Unready, ..pod.clone() });
    }
    staying
}

fn explain_among_all(cluster: &mut Cluster, settings: &Settings, pod: &NamedPod, has_fixes: bool) -> Option<Explained> {
    let work = &WorkLimit::new(WorkLimit::UNHURRIED);
    let (group, _) = cluster.pods.named(&pod.namespace, &pod.name)?;
    let refusing = Refusing::of(cluster, group, work);
    let mut finding = with_edits(Context { cluster, settings, fresh: true, work }, pod, &refusing, has_fixes);
    let holders = refusing.lines.iter().take(1).flat_map(|line| &line.holders);
    let deleted = holders.filter_map(|(name, owner)| Some((owner, Ailing::named(cluster, &owner.namespace, name)?)));
    let deleted = deleted.filter(|(_, it)| it.is_deleted());
    let further: Vec<_> = deleted
        .take(1)
        .map(|(owner, it)| ailing::finding(settings, Code::PodLingers, "", &owner.namespace, &it))
        .collect();
    if finding.code != Code::StuckReported {
        let ways = ways_out(&mut Trial { cluster, settings, pod }, &refusing, has_fixes, !further.is_empty());
        finding.fixes.extend(ways);
    }
    finding.fixes.sort_by_key(Fix::rank);
    Some(Explained { finding, further, lines: refusing.lines })
}

/// The finding, with the fixes that a workload of this one pod would get.
fn with_edits(context: Context, pod: &NamedPod, refusing: &Refusing, has_fixes: bool) -> Finding {
    let (stand_in, cache) = (stand_in(context.cluster, pod), AssessorCache::default());
    let assessor = Assessor::ignoring(Rule::Quota, context, &stand_in, None, &cache);
    let mut finding =
        pending::finding(&assessor, refusing, context.cluster.unschedulable.get(&pod.namespace, &pod.name));
    if !has_fixes {
        let edits = Judgement::of(&assessor).with_fixes(&assessor).finding.into_iter().flat_map(|it| it.fixes);
        finding.fixes.extend(edits.map(|fix| Fix { patch: None, ..fix }));
    }
    finding
}

/// A workload of this one pod, on which edits can be tried.
fn stand_in(cluster: &Cluster, NamedPod { namespace, name, pod }: &NamedPod) -> Workload {
    let mut spec = pod.made_from.spec().clone();
    spec.volumes.claims = pod.shape.claims.iter().cloned().collect();
    // The pod exists, whatever has become of its class.
    if cluster.priority_classes.named(&spec.priority_class_name).is_none() {
        spec.priority_class_name = Default::default();
    }
    let what = StandsFor { kind: "Pod".into(), name: name.clone(), part: None };
    Workload::standing_for(what, namespace, Template { labels: pod.shape.labels.clone(), spec })
}

/// Those that leave the pod as it is.
fn ways_out(trial: &mut Trial, refusing: &Refusing, has_fixes: bool, has_a_deleted_holder: bool) -> Vec<Fix> {
    let at = |cluster: &Cluster, places: &[Place]| {
        places.iter().map(|&place| NamedPod::at(cluster, place)).collect::<Vec<_>>()
    };
    // Playing moves pods about in the index, so they are named first.
    let own = Neighbour::owning(&trial.pod.namespace, &trial.pod.name, &trial.pod.pod.owner);
    let is_a_sibling = |it: &NamedPod| Neighbour::owning(&it.namespace, &it.name, &it.pod.owner) == own;
    let holders = refusing
        .openings
        .iter()
        .map(|it| (trial.cluster.nodes.name(it.node).clone(), at(trial.cluster, &it.holders())));
    let others = holders.filter(|(_, pods)| pods.len() <= MOST_PODS_STOPPED && !pods.iter().any(is_a_sibling));
    let fewest_holders = others.take(MOST_PLAYED).min_by_key(|(_, pods)| pods.len());
    let moves = moves(trial.cluster, &refusing.openings);

    let mut fixes = Vec::new();
    let moved = moves.into_iter().find(|(node, pods)| trial.after_moving(node, pods));
    if let Some((node, pods)) = &moved {
        let is_alone = |pod: &&NamedPod| pod.workload(trial.cluster).is_none_or(|it| it.replicas == 1);
        let has_rivals = trial.cluster.pods.waiting().any(|(group, _)| {
            group.owner != trial.pod.pod.owner && group.shape.priority >= trial.pod.pod.shape.priority
        });
        fixes.push(pending::move_pods(node, pods, pods.iter().find(is_alone), has_rivals));
    }
    if !has_fixes && !trial.pod.belongs_to_its_node() {
        let mut models = refusing.lines.iter().take(MOST_PLAYED).filter_map(|line| line.nodes.first());
        fixes.extend(models.find(|model| trial.with_a_node_like(model)).map(pending::add_a_node));
    }
    let last_resort =
        fewest_holders.filter(|(_, pods)| moved.is_none() && !has_a_deleted_holder && trial.without(pods));
    fixes.extend(last_resort.map(|(node, pods)| pending::stop_pods(&node, &pods)));
    fixes
}

/// The sets of pods that are worth playing, each with the node that it opens. The smallest come first.
fn moves(cluster: &Cluster, openings: &[Opening]) -> Vec<(Text, Vec<NamedPod>)> {
    let (mut moves, mut asked) = (Vec::new(), HashMap::default());
    let mut may_go = |place: Place| {
        let (group, member) = cluster.pods.at(place);
        let name = cluster.pods.name_of(group, member);
        let has_asked_enough = asked.len() >= MOST_ASKED;
        let can_move = match asked.get(&place.group) {
            None if has_asked_enough => false,
            _ => *asked.entry(place.group).or_insert_with(|| can_move(cluster, place)),
        };
        can_move && member.state == PodState::Ready && cluster.lingering.get(&group.namespace, &name).is_none()
    };
    for size in 1..=MOST_PODS_MOVED {
        // No one size or node may use up the plays.
        let enough = MOST_PLAYED.min(moves.len() + MOST_PLAYED / 3);
        for opening in openings {
            let enough = enough.min(moves.len() + MOST_PLAYED / 8);
            if moves.len() == enough {
                break;
            }
            _ = opening.each_set(size, &mut may_go, &mut |places| {
                let pods = places.iter().map(|&place| NamedPod::at(cluster, place));
                moves.push((cluster.nodes.name(opening.node).clone(), pods.collect()));
                if moves.len() < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
        }
    }
    moves
}

/// Evicting a pod that runs once throws its work away, and one may ask to be left.
fn can_move(cluster: &Cluster, place: Place) -> bool {
    let (group, pod) = (cluster.pods.group(place.group), NamedPod::at(cluster, place));
    let loses_work = group.runs_once() || group.shape.is_undisruptable;
    let has_another_node = || {
        let (mut nodes, work) = (cluster.nodes.clone(), &WorkLimit::new(WorkLimit::FULL));
        nodes.move_pod(group, place.position, None, PodState::Unbound);
        let mut others = pod.feasible_nodes(Surroundings { cluster, nodes: &nodes, work });
        others.difference_with(&nodes.only(&pod.pod.node));
        !others.is_clear()
    };
    !loses_work
        && pod.gets_a_successor()
        && !pod.belongs_to_its_node()
        && pod.workload(cluster).is_none_or(|it| it.distress.is_none())
        && refusals(cluster, &pod.namespace, &pod.name, &[]).is_empty()
        && has_another_node()
}
