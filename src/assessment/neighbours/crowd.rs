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
use crate::scheduler::work::cost;

/// The neighbours that an apply could leave unable to roll.
pub struct Crowd<'c, 'a> {
    pub assessor: &'c Assessor<'a>,
    is_applied_too: &'c dyn Fn(&Workload) -> bool,
    classes: Vec<&'a RoomClass>,
    /// Those that its anti-affinity keeps out of more than its own nodes.
    repelled: Vec<&'a Workload>,
    /// Their verdicts before the apply.
    before: BTreeMap<Neighbour, Verdict>,
}

impl<'c, 'a> Crowd<'c, 'a> {
    pub fn around(assessor: &'c Assessor<'a>, is_applied_too: &'c dyn Fn(&Workload) -> bool) -> Self {
        Self { assessor, is_applied_too, classes: Vec::new(), repelled: Vec::new(), before: BTreeMap::new() }
    }

    pub fn has_suspects(&self) -> bool {
        !self.classes.is_empty() || !self.repelled.is_empty()
    }

    /// With a plan, the apply moves no pods but its own, and so the most that it takes can be counted.
    pub fn find_suspects(&mut self, simulation: &Simulation, plan: Option<Plan>) {
        let (cluster, workload) = (self.assessor.context.cluster, self.assessor.workload());
        let shape = &simulation.pod().shape;
        let wide = shape.repels.iter().filter(|term| {
            let is_wide = cluster.nodes.topology(&term.topology_key).is_some_and(|it| !it.is_per_node());
            is_wide && term.label_selector.as_ref() != Some(&workload.selector)
        });
        let repelled = wide.flat_map(|term| other_matches(&simulation.model.context, term));
        let repelled: Vec<_> =
            repelled.filter_map(|group| cluster.workload(&group.namespace, group.owner.workload.as_ref()?)).collect();
        if (repelled.is_empty() && cluster.room_needs.classes().next().is_none()) || !self.takes_other_room() {
            return;
        }
        let pods = |plan: Plan| if workload.api().has_replicas { plan.replicas.into() } else { u64::MAX };
        let is_safe = |class| {
            plan.is_some_and(|it| is_ample(cluster, &cluster.nodes, class, Some(Coming { shape, pods: pods(it) })))
        };
        self.classes = cluster.room_needs.classes().filter(|class| !is_safe(class)).collect();
        self.repelled = repelled;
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
        let short = self.classes.iter().filter(|class| !is_ample(cluster, nodes, class, None));
        let members =
            short.flat_map(|class| &class.workloads).filter_map(|(namespace, id)| cluster.workload(namespace, id));
        let suspects: BTreeMap<_, _> =
            members.chain(self.repelled.iter().copied()).map(|it| (Neighbour::of(it), it)).collect();
        let mut crowded_out = BTreeMap::new();
        for (neighbour, workload) in suspects {
            let is_a_placeholder =
                || cluster.pods.of_workload(&workload.namespace, &workload.id).all(|it| it.shape.is_a_placeholder());
            if neighbour == Neighbour::of(self.assessor.workload())
                || (self.is_applied_too)(workload)
                || is_a_placeholder()
            {
                continue;
            }
            if self.assessor.context.work.spend(cost::WORKLOAD_ASKED).is_err() {
                *is_cut_short = true;
                break;
            }
            let after = self.verdict_of(workload, nodes);
            if matches!(after, Verdict::Completes | Verdict::Unknown) {
                continue;
            }
            let before =
                self.before.get(&neighbour).copied().unwrap_or_else(|| self.verdict_of(workload, &cluster.nodes));
            self.before.insert(neighbour.clone(), before);
            if before == Verdict::Completes || (before, after) == (Verdict::MayStall, Verdict::Stalls) {
                crowded_out.insert(neighbour, after);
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
