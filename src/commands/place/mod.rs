//! Turns wishes into native rules and the strategy that they need, and tries those on the cluster.

mod draft;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use draft::Draft;

use super::check::{Input, Rejected};
use super::landing::{Distribution, Landing, LandingRequest};
use super::report::Report;
use crate::assessment::autoscalers::{autoscalers_of, fewest_replicas};
use crate::assessment::landing::wishes::skew_that_keeps;
use crate::assessment::{Label, Wish};
use crate::cluster::{NodeSet, Nodes, Strategy, Text, Workload};
use crate::findings::edit::set_strategy;
use crate::findings::wording::wishes::{self as wording, Promises, Share};
use crate::findings::{Code, Finding, lint};
use crate::rollout::Verdict;
use crate::scheduler::usable::usable_nodes;

/// One workload among the others of its input.
struct Subject<'s, 'i> {
    input: &'s mut Input<'i>,
    index: usize,
}

pub enum Placement {
    Found { manifest: Value, promises: Promises, landing: Option<Box<Landing>> },
    Impossible(String),
}

/// One version of the manifest, as it was judged.
struct Trial {
    manifest: Value,
    workload: Workload,
    usable: NodeSet,
    report: Report,
    /// Those of the input's other workloads.
    others: Vec<Report>,
    landing: Option<Landing>,
    /// One with which its rollouts complete while some replica serves, if its own does not do.
    better_strategy: Option<Strategy>,
}

impl Trial {
    fn completes(&self) -> bool {
        self.report.apply == Verdict::Completes && self.report.next_rollout == Some(Verdict::Completes)
    }

    /// Whether its rollouts finish in every run on today's nodes, or else need only the autoscaler.
    fn works(&self) -> bool {
        let always_finishes =
            |landing: &Landing| landing.next_rollout.as_ref().is_some_and(|next| next.finished == landing.runs);
        let needs_new_nodes = self.report.finding(Code::NeedsNewNodes).is_some();
        self.completes()
            || (!self.report.stalls() && (needs_new_nodes || self.landing.as_ref().is_some_and(always_finishes)))
    }

    /// Why the result defeats a preference: its rules shut those nodes out, or no pod goes to any of the choices.
    fn defeat(&self, nodes: &Nodes, wishes: &[Wish]) -> Option<String> {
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

    fn share_on(&self, label: &Label) -> Option<Share> {
        let landing = self.landing.as_ref()?;
        let range = |phase: &Distribution| {
            phase.by[&label.key].get(&label.value).map_or((0, 0), |count| (count.min, count.max))
        };
        Some(Share { apply: range(&landing.apply), next_rollout: range(landing.next_rollout.as_ref()?) })
    }
}

/// How `--at-least` is kept.
#[derive(Clone, Copy, PartialEq)]
enum Floor {
    BySpread,
    AllThere,
}

/// Places the workload at this index of the input.
pub fn place(input: &mut Input, index: usize, wishes: &[Wish]) -> Result<Placement, Rejected> {
    let mut placement = try_each_floor(&mut Subject { input, index }, wishes)?;
    let keys: BTreeSet<_> = wishes.iter().map(Wish::key).collect();
    for key in keys {
        let Some(mismatch) = lint::case_mismatch(&input.cluster.nodes, key) else { continue };
        let sentence = format!("The wish names {mismatch}.");
        match &mut placement {
            Placement::Found { promises, .. } => promises.broken_by.push(sentence),
            Placement::Impossible(why) => why.extend([" ", &sentence]),
        }
    }
    Ok(placement)
}

fn try_each_floor(subject: &mut Subject, wishes: &[Wish]) -> Result<Placement, Rejected> {
    let written = subject.try_out(subject.input.workloads[subject.index].manifest.clone(), &[])?;
    let workload = &written.workload;
    let fewest = fewest_replicas(subject.input.cluster, workload);
    if let Some(why) = wishes
        .iter()
        .find_map(|wish| wording::out_of_reach(&subject.input.cluster.nodes, &written.usable, workload, fewest, wish))
    {
        return Ok(Placement::Impossible(why));
    }
    let is_also_preferred =
        |wish: &Wish| matches!(wish, Wish::AtLeast(_, label) if wishes.contains(&Wish::Prefer(label.clone())));
    let floors: &[Floor] = if wishes.iter().any(is_also_preferred) {
        &[Floor::AllThere, Floor::BySpread]
    } else if wishes.iter().any(|wish| matches!(wish, Wish::AtLeast(..))) {
        &[Floor::BySpread, Floor::AllThere]
    } else {
        // Without a floor, both ways give the same draft.
        &[Floor::BySpread]
    };
    let mut first_refusal = None;
    for &floor in floors {
        let Some(manifest) = subject.draft(&written, wishes, fewest, floor) else { continue };
        let trial = subject.with_its_strategy(manifest, wishes)?;
        if !trial.works() {
            first_refusal.get_or_insert_with(|| wording::would_hang(trial.report.findings.first()));
            continue;
        }
        let others = trial.others.iter().zip(&written.others);
        let worse = others.filter(|(after, before)| after.is_worse_than(before)).map(|(after, _)| after);
        let victim = worse.max_by_key(|victim| victim.stalls());
        if let Some(victim) = victim.filter(|victim| victim.stalls()) {
            first_refusal.get_or_insert_with(|| wording::would_hang_another(victim, victim.findings.first()));
            continue;
        }
        let is_missed =
            |phase: Option<&Distribution>| phase.is_some_and(|phase| !wishes.iter().all(|wish| holds(wish, phase)));
        if is_missed(trial.landing.as_ref().and_then(|landing| landing.next_rollout.as_ref())) {
            first_refusal.get_or_insert_with(wording::would_not_move);
            continue;
        }
        if let Some(why) = trial.defeat(&subject.input.cluster.nodes, wishes) {
            first_refusal.get_or_insert(why);
            continue;
        }
        let mut promises = Promises::default();
        if is_missed(trial.landing.as_ref().map(|landing| &landing.apply)) {
            promises.add_restart();
        }
        for wish in wishes {
            let share = wish.label().and_then(|label| trial.share_on(label));
            promises.add_wish(&trial.workload, wish, floor == Floor::AllThere, share, fewest);
            promises.add_keyless(&subject.input.cluster.nodes, &written.usable, wish);
        }
        promises.broken_by.extend(victim.map(wording::may_hang_another));
        promises.add_rollouts(
            workload,
            &trial.workload,
            trial.completes(),
            trial.report.findings.iter().filter(|finding| bears_on_a_wish(finding)),
        );
        let autoscaler = autoscalers_of(subject.input.cluster, workload).next();
        promises.add_autoscaler(autoscaler.map(|(name, autoscaler)| (name, autoscaler.range())));
        return Ok(Placement::Found { manifest: trial.manifest, promises, landing: trial.landing.map(Box::new) });
    }
    Ok(Placement::Impossible(first_refusal.unwrap_or_else(wording::contradictory)))
}

/// In every run. The rules bind only the pods that are placed under them, so this is no foregone conclusion.
fn holds(wish: &Wish, phase: &Distribution) -> bool {
    let counts = &phase.by[wish.key()];
    let most = counts.values().map(|count| count.max).max().unwrap_or(0);
    match wish {
        Wish::OnePer(_) => most <= 1,
        Wish::EvenOver(_) => counts.values().all(|count| most <= count.min + 1),
        Wish::AtLeast(least, label) => counts.get(&label.value).is_some_and(|count| count.min >= *least),
        Wish::Prefer(_) => true,
    }
}

fn bears_on_a_wish(finding: &Finding) -> bool {
    use Code::*;
    matches!(
        finding.code,
        RolloutMayStall
            | NeedsNewNodes
            | NotJudged
            | HpaExceedsRoom
            | PreferenceOutscored
            | SingleNodeVolume
            | DeadNodes
            | OtherOs
    )
}

impl Subject<'_, '_> {
    /// Judges the input as `check` would, with this manifest for the subject.
    fn try_out(&mut self, manifest: Value, wishes: &[Wish]) -> Result<Trial, Rejected> {
        self.input.workloads[self.index].manifest = manifest.clone();
        let keys: Vec<_> = wishes.iter().map(|wish| wish.key().clone()).collect();
        let mut seen = None;
        let mut others = self.input.check(|index, assessor| {
            if index != self.index {
                return;
            }
            let nodes = &assessor.context.cluster.nodes;
            let usable = assessor
                .today
                .simulation()
                .map_or_else(|| nodes.all().clone(), |simulation| usable_nodes(nodes, simulation.pod()));
            let better = (!wishes.is_empty()).then(|| assessor.strategy_to_complete()).flatten();
            let landing = (!wishes.is_empty()).then(|| Landing::of(assessor, LandingRequest::by(&keys))).flatten();
            seen = Some((assessor.workload().clone(), usable, landing, better));
        })?;
        let (workload, usable, landing, better_strategy) = seen.expect("a manifest that decodes is inspected");
        let report = others.remove(self.index);
        Ok(Trial { manifest, workload, usable, report, others, landing, better_strategy })
    }

    /// The strategy changes only if a rollout needs it.
    fn with_its_strategy(&mut self, manifest: Value, wishes: &[Wish]) -> Result<Trial, Rejected> {
        let mut trial = self.try_out(manifest, wishes)?;
        let Some(strategy) = trial.better_strategy else { return Ok(trial) };
        json_patch::patch(&mut trial.manifest, &[set_strategy(trial.report.judged_as, strategy)])
            .map_err(|error| Rejected(self.index, error.to_string().into()))?;
        self.try_out(trial.manifest, wishes)
    }

    /// `None` if no rules keep the floors in this way.
    fn draft(&self, written: &Trial, wishes: &[Wish], fewest: u32, floor: Floor) -> Option<Value> {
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
