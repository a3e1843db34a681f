//! The neighbours whose next rollout needs the room that an apply takes.

use std::collections::BTreeMap;

use super::neighbour::Neighbour;
use super::spare_room::{Coming, is_ample};
use crate::assessment::{Assessor, AssessorCache};
use crate::cluster::fields::template::MadeFrom;
use crate::cluster::index::room_needs::RoomClass;
use crate::cluster::{Nodes, Workload};
use crate::rollout::{Plan, Simulation, Verdict};
use crate::scheduler::WorkLimit;
use crate::scheduler::filters::inter_pod_affinity::other_matches;
use crate::scheduler::quota::QuotaLimit;
use crate::scheduler::work::cost;

/// Without it an apply moves no pods but its own, and the most that it takes can be counted.
#[derive(Clone, Copy, PartialEq)]
pub enum Preemption {
    RuledOut,
    Possible,
}

/// The neighbours that an apply could leave unable to roll.
pub struct Crowd<'c, 'a> {
    pub assessor: &'c Assessor<'a>,
    is_applied_too: &'c dyn Fn(&Workload) -> bool,
    classes: Vec<&'a RoomClass>,
    /// Those that share its quota, or that its anti-affinity keeps out of more than its own nodes.
    singled_out: Vec<&'a Workload>,
    /// Then the room that is left says too little.
    keeps_others_away: bool,
    /// Their verdicts before the apply.
    before: BTreeMap<Neighbour, Verdict>,
}

impl<'c, 'a> Crowd<'c, 'a> {
    pub fn around(assessor: &'c Assessor<'a>, is_applied_too: &'c dyn Fn(&Workload) -> bool) -> Self {
        Self {
            assessor,
            is_applied_too,
            classes: Vec::new(),
            singled_out: Vec::new(),
            keeps_others_away: false,
            before: BTreeMap::new(),
        }
    }

    pub fn has_suspects(&self) -> bool {
        !self.classes.is_empty() || !self.singled_out.is_empty()
    }

    pub fn find_suspects(&mut self, simulation: &Simulation, preemption: Preemption) {
        let (cluster, workload) = (self.assessor.context.cluster, self.assessor.workload());
        let shape = &simulation.pod().shape;
        let about_others = shape.repels.iter().filter(|term| term.label_selector.as_ref() != Some(&workload.selector));
        self.keeps_others_away = about_others.clone().next().is_some();
        let wide =
            about_others.filter(|it| cluster.nodes.topology(&it.topology_key).is_some_and(|it| !it.is_per_node()));
        let repelled = wide.flat_map(|term| other_matches(&simulation.model.context, term));
        let repelled: Vec<_> =
            repelled.filter_map(|group| cluster.owning_workload(&group.namespace, &group.owner)).collect();
        if (repelled.is_empty() && cluster.room_needs.classes().next().is_none()) || !self.takes_other_room() {
            return;
        }
        let coming = Some(Coming { shape, pods: self.most_pods(simulation) });
        let is_safe = |class| preemption == Preemption::RuledOut && is_ample(cluster, &cluster.nodes, class, coming);
        self.classes = cluster.room_needs.classes().filter(|class| !is_safe(class)).collect();
        self.singled_out = repelled;
        // No rollout needs more of a quota than all the others use of it today.
        let leaves_too_little = |limit: &QuotaLimit| {
            let taken = limit.largest_cost().saturating_mul(self.most_pods(simulation) as i64);
            limit.room.saturating_sub(taken) < limit.hard.saturating_sub(limit.room)
        };
        if simulation.model.quota.iter().any(leaves_too_little) {
            let in_its_namespace = cluster.room_needs.classes().flat_map(|class| class.within(&workload.namespace));
            self.singled_out.extend(in_its_namespace.filter_map(|id| cluster.workload(&workload.namespace, id)));
        }
    }

    fn most_pods(&self, simulation: &Simulation) -> u64 {
        let targets = self.assessor.controller().target_nodes(simulation);
        targets.map_or(self.assessor.workload().replicas.into(), |nodes| nodes.count_ones(..) as u64)
    }

    /// A new image moves the pods about as any restart does, and takes nothing more.
    fn takes_other_room(&self) -> bool {
        let workload = self.assessor.workload();
        let without_images = |it: &Workload| MadeFrom::pod(it.template.spec.clone(), "").fingerprint;
        self.assessor.previous().is_none_or(|previous| {
            previous.replicas < workload.replicas
                || previous.paused
                || without_images(previous) != without_images(workload)
        })
    }

    /// `nodes` are as the apply has left them.
    pub fn crowded_out_on(&mut self, nodes: &Nodes, is_cut_short: &mut bool) -> BTreeMap<Neighbour, Verdict> {
        let cluster = self.assessor.context.cluster;
        let short =
            self.classes.iter().filter(|class| self.keeps_others_away || !is_ample(cluster, nodes, class, None));
        let members =
            short.flat_map(|class| &class.workloads).filter_map(|(namespace, id)| cluster.workload(namespace, id));
        let suspects: BTreeMap<_, _> =
            members.chain(self.singled_out.iter().copied()).map(|it| (Neighbour::of(it), it)).collect();
        let mut crowded_out = BTreeMap::new();
        for (neighbour, workload) in suspects {
            let is_a_placeholder =
                || cluster.pods.of_workload(&workload.namespace, &workload.id).all(|it| it.shape.is_a_placeholder());
            if neighbour == Neighbour::of(self.assessor.workload())
                || (self.is_applied_too)(workload)
                || self.assessor.workload().takes_over_from(workload)
                || is_a_placeholder()
            {
                continue;
            }
            if self.assessor.context.work.spend(cost::WORKLOAD_ASKED).is_err() {
                *is_cut_short = true;
                break;
            }
            let after = self.verdict_of(workload, nodes);
            if after == Verdict::Completes {
                continue;
            }
            let before =
                self.before.get(&neighbour).copied().unwrap_or_else(|| self.verdict_of(workload, &cluster.nodes));
            self.before.insert(neighbour.clone(), before);
            match (before, after) {
                (Verdict::Completes, Verdict::Unknown) => *is_cut_short = true,
                (Verdict::Completes, _) | (Verdict::MayStall, Verdict::Stalls) => {
                    _ = crowded_out.insert(neighbour, after)
                }
                _ => {}
            }
        }
        crowded_out
    }

    /// The worse of its two, once the autoscaler has done what it can.
    fn verdict_of(&self, workload: &Workload, nodes: &Nodes) -> Verdict {
        let (context, cache) = (self.assessor.context, AssessorCache::default());
        let forecast = context.work.limited(WorkLimit::ONE_NEIGHBOUR, || {
            Assessor::on(context, nodes, workload, Some(workload), &cache).forecast(Plan::of(workload))
        });
        match forecast.trouble() {
            Some((_, verdict)) => verdict,
            None if forecast.all_complete() => Verdict::Completes,
            None => Verdict::Unknown,
        }
    }
}
