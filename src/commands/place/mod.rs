//! Turns wishes into native rules and the strategy that they need, and tries those on the cluster.

mod draft;
pub mod split;
mod trial;

use std::collections::BTreeSet;

use serde_json::Value;

use split::{Split, split};
use trial::{Floor, Subject, Trial};

use super::check::{Input, Rejected};
use super::landing::{Distribution, Landing};
use crate::assessment::Wish;
use crate::assessment::autoscalers::{autoscalers_of, fewest_replicas};
use crate::assessment::landing::range::RoundTrip;
use crate::findings::wording::wishes::{self as wording, Promises, Scaling};
use crate::findings::{Code, Finding, lint};

pub enum Placement {
    Found { manifest: Value, promises: Promises, landing: Option<Box<Landing>> },
    Impossible(String),
}

/// Places the workload at this index of the input. A split comes with it where one Deployment falls short.
pub fn place(input: &mut Input, index: usize, wishes: &[Wish]) -> Result<(Placement, Option<Split>), Rejected> {
    let subject = &mut Subject { input, index };
    let written = subject.try_out(subject.input.workloads[index].manifest.clone(), &[])?;
    let mut placement = try_each_floor(subject, &written, wishes)?;
    let falls_short = match &placement {
        Placement::Found { promises, .. } => promises.lacks_a_floor,
        Placement::Impossible(_) => wishes.iter().any(|wish| matches!(wish, Wish::Prefer(_))),
    };
    let split = if falls_short { split(subject, &written, wishes)? } else { None };
    let keys: BTreeSet<_> = wishes.iter().map(Wish::key).collect();
    for key in keys {
        let Some(mismatch) = lint::case_mismatch(&input.cluster.nodes, key) else { continue };
        let sentence = format!("The wish names {mismatch}.");
        match &mut placement {
            Placement::Found { promises, .. } => promises.broken_by.push(sentence),
            Placement::Impossible(why) => why.extend([" ", &sentence]),
        }
    }
    Ok((placement, split))
}

fn try_each_floor(subject: &mut Subject, written: &Trial, wishes: &[Wish]) -> Result<Placement, Rejected> {
    let workload = &written.workload;
    let fewest = fewest_replicas(subject.input.cluster, workload);
    if let Some(why) = written.out_of_reach(&subject.input.cluster.nodes, wishes, fewest) {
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
        let Some(manifest) = subject.draft(written, wishes, fewest, floor) else { continue };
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
        let range = autoscalers_of(subject.input.cluster, workload).next().map(|(_, it)| it.range());
        let range = range.filter(|(fewest, most)| fewest < most);
        for (wish, trip) in wishes.iter().zip(round_trips(subject, &trial, wishes, floor, range)?) {
            let share = wish.label().and_then(|label| trial.share_on(label));
            let scaling = Scaling { fewest, range, trip };
            promises.add_wish(&trial.workload, wish, floor == Floor::AllThere, share, &scaling);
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

/// For each wish that a scale-down can undo or shift: over the autoscaler's range, or else down from today's replicas.
fn round_trips(
    subject: &mut Subject,
    trial: &Trial,
    wishes: &[Wish],
    floor: Floor,
    range: Option<(u32, u32)>,
) -> Result<Vec<Option<RoundTrip>>, Rejected> {
    let (_, round_trips) = subject.ask(&trial.manifest, |assessor| {
        let trip = |wish: &Wish| {
            let domains = assessor.context.cluster.nodes.topology(wish.key())?.domains_meeting(&trial.usable) as u32;
            let by_hand = match wish {
                Wish::OnePer(_) => return None,
                Wish::AtLeast(..) if floor == Floor::AllThere => return None,
                Wish::AtLeast(least, _) => Some(least.saturating_mul(domains)),
                Wish::EvenOver(_) => Some(2),
                Wish::Prefer(_) => None,
            };
            RoundTrip::of(assessor, wish, range.or(by_hand.map(|fewest| (fewest, trial.workload.replicas)))?)
        };
        wishes.iter().map(trip).collect()
    })?;
    Ok(round_trips)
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
