//! Drafts one workload's rules, and judges each draft among the other workloads of its input.

use std::collections::BTreeMap;

use serde_json::Value;

use super::draft::Draft;
use crate::assessment::landing::wishes::skew_that_keeps;
use crate::assessment::{Assessor, Label, Wish};
use crate::cluster::{NodeSet, Nodes, Strategy, Text, Workload};
use crate::commands::check::{Input, Rejected};
use crate::commands::landing::{Distribution, Landing, LandingRequest};
use crate::commands::report::Report;
use crate::findings::Code;
use crate::findings::edit::set_strategy;
use crate::findings::wording::wishes::{self as wording, Share};
use crate::rollout::Verdict;
use crate::scheduler::usable::usable_nodes;

/// One workload among the others of its input.
pub struct Subject<'s, 'i> {
    pub input: &'s mut Input<'i>,
    pub index: usize,
}

/// One version of the manifest, as it was judged.
pub struct Trial {
    pub manifest: Value,
    pub workload: Workload,
    pub usable: NodeSet,
    pub report: Report,
    /// Those of the input's other workloads.
    pub others: Vec<Report>,
    pub landing: Option<Landing>,
    /// One with which its rollouts complete while some replica serves, if its own does not do.
    better_strategy: Option<Strategy>,
}

impl Trial {
    pub fn completes(&self) -> bool {
        self.report.apply == Verdict::Completes && self.report.next_rollout == Some(Verdict::Completes)
    }

    /// Whether its rollouts finish in every run on today's nodes, or else need only the autoscaler.
    pub fn works(&self) -> bool {
        let always_finishes =
            |landing: &Landing| landing.next_rollout.as_ref().is_some_and(|next| next.finished == landing.runs);
        let needs_new_nodes = self.report.finding(Code::NeedsNewNodes).is_some();
        self.completes()
            || (!self.report.stalls() && (needs_new_nodes || self.landing.as_ref().is_some_and(always_finishes)))
    }

    /// Why no rules could meet one of the wishes. `fewest` is the replicas that it may be scaled down to.
    pub fn out_of_reach(&self, nodes: &Nodes, wishes: &[Wish], fewest: u32) -> Option<String> {
        wishes.iter().find_map(|wish| wording::out_of_reach(nodes, &self.usable, &self.workload, fewest, wish))
    }

    /// Why the result defeats a preference: its rules shut those nodes out, or no pod goes to any of the choices.
    pub fn defeat(&self, nodes: &Nodes, wishes: &[Wish]) -> Option<String> {
        let preferred: Vec<_> =
            wishes.iter().filter(|wish| matches!(wish, Wish::Prefer(_))).filter_map(Wish::label).collect();
        for label in &preferred {
            let there = nodes.topology(&label.key)?.with_value(&label.value)?;
            if !there.meets(&self.usable) {
                return Some(wording::shut_out(label, None));
            }
            // No pod goes to a node that lacks the key of a hard spread constraint.
            let mut required_keys = self.workload.template.spec.hard_spread().map(|spread| &spread.topology_key);
            let lacks =
                |key: &&Text| nodes.topology(key).is_none_or(|it| !there.meets(&(it.carriers() & &self.usable)));
            if let Some(key) = required_keys.find(lacks) {
                return Some(wording::shut_out(label, Some(key)));
            }
        }
        let gets_none = |label: &&Label| self.share_on(label).is_some_and(|share| share.next_rollout.1 == 0);
        let first = preferred.first()?;
        (self.workload.replicas > 0 && preferred.iter().all(gets_none))
            .then(|| wording::never_preferred(first, self.report.finding(Code::PreferenceOutscored)))
    }

    pub fn share_on(&self, label: &Label) -> Option<Share> {
        let landing = self.landing.as_ref()?;
        let range = |phase: &Distribution| {
            phase.by[&label.key].get(&label.value).map_or((0, 0), |count| (count.min, count.max))
        };
        Some(Share { apply: range(&landing.apply), next_rollout: range(landing.next_rollout.as_ref()?) })
    }
}

/// How `--at-least` is kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Floor {
    BySpread,
    AllThere,
}

impl Subject<'_, '_> {
    /// Judges the input as `check` would, with this manifest for the subject, and asks more about that.
    pub fn ask<T>(&mut self, manifest: &Value, ask: impl Fn(&Assessor) -> T) -> Result<(Vec<Report>, T), Rejected> {
        self.input.workloads[self.index].manifest = manifest.clone();
        let mut answer = None;
        let reports = self.input.check(|index, assessor| {
            if index == self.index {
                answer = Some(ask(assessor));
            }
        })?;
        Ok((reports, answer.expect("a manifest that decodes is inspected")))
    }

    pub fn try_out(&mut self, manifest: Value, wishes: &[Wish]) -> Result<Trial, Rejected> {
        let keys: Vec<_> = wishes.iter().map(|wish| wish.key().clone()).collect();
        let (mut others, (workload, usable, landing, better_strategy)) = self.ask(&manifest, |assessor| {
            let nodes = &assessor.context.cluster.nodes;
            let usable = assessor
                .today
                .simulation()
                .map_or_else(|| nodes.all().clone(), |simulation| usable_nodes(nodes, simulation.pod()));
            let better = (!wishes.is_empty()).then(|| assessor.strategy_to_complete()).flatten();
            let landing = (!wishes.is_empty()).then(|| Landing::of(assessor, LandingRequest::by(&keys))).flatten();
            (assessor.workload().clone(), usable, landing, better)
        })?;
        let report = others.remove(self.index);
        Ok(Trial { manifest, workload, usable, report, others, landing, better_strategy })
    }

    /// The strategy changes only if a rollout needs it.
    pub fn with_its_strategy(&mut self, manifest: Value, wishes: &[Wish]) -> Result<Trial, Rejected> {
        let mut trial = self.try_out(manifest, wishes)?;
        let Some(strategy) = trial.better_strategy else { return Ok(trial) };
        json_patch::patch(&mut trial.manifest, &[set_strategy(trial.report.judged_as, strategy)])
            .map_err(|error| Rejected(self.index, error.to_string().into()))?;
        self.try_out(trial.manifest, wishes)
    }

    /// `None` if no rules keep the floors in this way.
    pub fn draft(&self, written: &Trial, wishes: &[Wish], fewest: u32, floor: Floor) -> Option<Value> {
        let mut draft = Draft::new(&written.manifest, &written.workload);
        let nodes = &self.input.cluster.nodes;
        // A spread counts only the domains of the nodes that have the keys of all the hard constraints.
        let mut keyed = written.usable.clone();
        for wish in wishes.iter().filter(|wish| !matches!(wish, Wish::Prefer(_))) {
            keyed.intersect_with(nodes.topology(wish.key())?.carriers());
        }
        let mut skews = BTreeMap::<&Text, u32>::new();
        let mut preferred = Vec::new();
        for wish in wishes {
            let topology = nodes.topology(wish.key())?;
            let mut limit_skew =
                |skew: u32| _ = skews.entry(wish.key()).and_modify(|held| *held = skew.min(*held)).or_insert(skew);
            match wish {
                Wish::OnePer(key) => {
                    draft.keep_apart(key);
                    if !written.usable.is_subset(topology.carriers()) {
                        draft.require_key(key);
                    }
                }
                Wish::EvenOver(_) => limit_skew(1),
                Wish::Prefer(label) => preferred.push(label),
                Wish::AtLeast(least, label) if floor == Floor::BySpread => {
                    topology.with_value(&label.value).filter(|domain| domain.meets(&keyed))?;
                    limit_skew(skew_that_keeps(*least, fewest, topology.domains_meeting(&keyed))?);
                }
                Wish::AtLeast(..) if wishes.contains(&Wish::EvenOver(wish.key().clone())) => return None,
                Wish::AtLeast(_, label) => draft.require(label),
            }
        }
        skews.into_iter().for_each(|(key, skew)| draft.spread(key, skew));
        if !preferred.is_empty() {
            draft.prefer(&preferred);
            draft.spread_gently();
        }
        Some(draft.manifest)
    }
}
