//! Turns wishes into native rules and the strategy that they need, and tries those on the cluster.

mod draft;
mod trial;

use std::collections::BTreeSet;

use serde_json::Value;

use trial::{Floor, Subject};

use super::check::{Input, Rejected};
use super::landing::{Distribution, Landing};
use crate::assessment::Wish;
use crate::assessment::autoscalers::{autoscalers_of, fewest_replicas};
use crate::findings::wording::wishes::{self as wording, Promises};
use crate::findings::{Code, Finding, lint};

pub enum Placement {
    Found { manifest: Value, promises: Promises, landing: Option<Box<Landing>> },
    Impossible(String),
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
