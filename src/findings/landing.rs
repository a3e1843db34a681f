//! Findings about a landing that defeats what the author wrote, with the fixes whose own landing is better.

use super::edit::{self, Edit, Site};
use super::finding::{Finding, Fix};
use super::wording::landing as wording;
use super::wording::strategy::{differences, serving};
use super::{fixes, rules};
use crate::assessment::landing::aims::{EvenOver, aims_of, counts_outgoing};
use crate::assessment::{Aim, Assessor, DownNodes, Miss, Sample, Sampler};
use crate::cluster::{HOST_KEY, PodTerm, Selector, Template, Text};
use crate::scheduler::{Preference, WorkLimit};
use crate::simulate::run::Notes;

/// A workload that misses nothing in these is not played further, since an audit has thousands.
const FIRST_RUNS: usize = 16;

fn aims(assessor: &Assessor, heeds_spread: bool) -> Vec<Aim> {
    assessor.today.simulation().map(|simulation| aims_of(simulation, heeds_spread)).unwrap_or_default()
}

fn common_miss(aim: &Aim, sampler: &Sampler, samples: &[Sample]) -> Option<Miss> {
    aim.misses(sampler, samples).into_iter().find(Miss::is_common)
}

/// For the commands.
pub fn findings(assessor: &Assessor) -> Vec<Finding> {
    let aims = aims(assessor, !assessor.has_injected_spread());
    if aims.is_empty() {
        return Vec::new();
    }
    let misses = assessor.sample_landings(|sampler| {
        let mut runs = sampler.samples();
        let mut samples: Vec<_> = runs.by_ref().take(FIRST_RUNS).collect();
        aims.iter().find(|aim| !aim.misses(sampler, &samples).is_empty())?;
        samples.extend(runs);
        Some(aims.iter().map(|aim| common_miss(aim, sampler, &samples)).collect::<Vec<_>>())
    });
    let misses = misses.unwrap_or_default();
    let met: Vec<_> = aims.iter().zip(&misses).filter(|(_, miss)| miss.is_none()).map(|(aim, _)| aim).collect();
    let finding = |(aim, miss): (&Aim, &Option<Miss>)| {
        let finding = wording::missed(assessor, aim, miss.as_ref()?);
        let first_better = |variants: Vec<Candidate>| {
            variants.into_iter().find_map(|(edits, advice)| better(assessor, aim, &met, &edits, advice))
        };
        let mut fixes: Vec<_> = candidates(assessor, aim).into_iter().filter_map(first_better).collect();
        fixes.sort_by_key(Fix::rank);
        Some(Finding { fixes, at: path_of(aim).into(), ..finding.quiet() })
    };
    aims.iter().zip(&misses).filter_map(finding).collect()
}

/// For admission: only the worst case, and only if every run shows it.
pub fn warnings(assessor: &Assessor, has_injected_spread: bool) -> Vec<Finding> {
    let spec = &assessor.workload().template.spec;
    let has_soft_spread = !has_injected_spread && spec.soft_spread().next().is_some();
    if !has_soft_spread && spec.preferred_nodes().is_empty() && spec.preferred_anti_affinity().next().is_none() {
        return Vec::new();
    }
    let mut aims = aims(assessor, has_soft_spread);
    if aims.is_empty() {
        return Vec::new();
    }
    let missed = assessor.sample_landings(|sampler| {
        let mut last = None;
        let notes = if spec.preferred_nodes().is_empty() { Notes::None } else { Notes::MissedPreferences };
        let at_first = aims.clone();
        let rules_out_a_warning = |pods: &[_]| at_first.iter().all(|aim| aim.is_partly_met(sampler, pods));
        for ending in sampler.applies(WorkLimit::FIXES, notes, rules_out_a_warning) {
            let ending = last.insert(ending?);
            aims.retain(|aim| aim.is_wholly_missed(sampler, ending));
            aims.first()?;
        }
        let ending = last?;
        let warning = |aim| Finding { at: path_of(aim).into(), ..wording::wholly_missed(assessor, aim, &ending) };
        Some(aims.iter().map(warning).collect())
    });
    missed.unwrap_or_default()
}

fn site_of(aim: &Aim) -> Option<Site> {
    match aim.preference {
        Preference::Nodes => None,
        Preference::NearPods => Some(Site::PreferredAffinity(aim.index)),
        Preference::ApartFromPods => Some(Site::PreferredAntiAffinity(aim.index)),
        Preference::Spread => Some(Site::Spread(aim.index)),
    }
}

fn path_of(aim: &Aim) -> String {
    site_of(aim).map_or_else(|| format!("/spec/template/spec/affinity/nodeAffinity/{}", rules::PREFERRED), Site::path)
}

type Candidate = (Vec<Edit>, String);

/// Each fix in its variants, smallest first. The soft fix comes before the hard one, which can keep a pod Pending.
fn candidates(assessor: &Assessor, aim: &Aim) -> [Vec<Candidate>; 2] {
    let own = match &aim.even {
        Some(even) => to_even_out(assessor, aim, even),
        None => to_prevail(assessor, aim.preference),
    };
    let already = if aim.even.is_some() { site_of(aim) } else { None };
    let others: Vec<_> =
        counting_outgoing(assessor).into_iter().filter(|&site| Some(site) != already).map(Edit::PerRevision).collect();
    let revision_key = assessor.workload().api().revision_key;
    let with_others = |(edits, advice): &Candidate| {
        let advice = format!("{advice}; and give its other rules about its own pods matchLabelKeys: [{revision_key}]");
        ([&others[..], edits].concat(), advice)
    };
    own.map(|candidate| {
        let wider = if others.is_empty() { None } else { candidate.as_ref().map(with_others) };
        candidate.into_iter().chain(wider).collect()
    })
}

/// The author's soft rules and spreads that also count the outgoing revision's pods.
fn counting_outgoing(assessor: &Assessor) -> Vec<Site> {
    let workload = assessor.workload();
    let Template { labels, spec } = &*workload.template;
    let counts = |selector: &Option<Selector>, label_keys: &[Text]| {
        selector.as_ref().is_some_and(|selector| selector.matches(labels)) && counts_outgoing(workload, label_keys)
    };
    let term_counts = |(_, term): &(usize, &PodTerm)| counts(&term.label_selector, &term.match_label_keys);
    let spreads = if assessor.has_injected_spread() { &[] } else { &spec.topology_spread_constraints[..] };
    let spreads =
        spreads.iter().enumerate().filter(|(_, spread)| counts(&spread.label_selector, &spread.match_label_keys));
    let apart = spec
        .preferred_anti_affinity()
        .enumerate()
        .filter(term_counts)
        .map(|(index, _)| Site::PreferredAntiAffinity(index));
    let near =
        spec.preferred_affinity().enumerate().filter(term_counts).map(|(index, _)| Site::PreferredAffinity(index));
    spreads.map(|(index, _)| Site::Spread(index)).chain(apart).chain(near).collect()
}

fn to_even_out(assessor: &Assessor, aim: &Aim, even: &EvenOver) -> [Option<Candidate>; 2] {
    let workload = assessor.workload();
    let revision_key = workload.api().revision_key;
    let per_revision = if even.counts_outgoing { site_of(aim).map(Edit::PerRevision) } else { None };
    let soft = per_revision.clone().map(|edit| (vec![edit], format!("add matchLabelKeys: [{revision_key}]")));
    let hard = match aim.preference {
        _ if workload.template.spec.hard_spread().any(|spread| spread.topology_key == even.key) => None,
        Preference::Spread => {
            let edits = [Edit::HardenSpread(aim.index)].into_iter().chain(per_revision);
            let keys = if even.counts_outgoing { format!(", matchLabelKeys: [{revision_key}]") } else { String::new() };
            Some((edits.collect(), format!("set whenUnsatisfiable: DoNotSchedule{keys} and nodeTaintsPolicy: Honor")))
        }
        _ => {
            let constraint = rules::hard_spread(workload, &even.key, 1);
            let edit = Edit::AddSpread { constraint, alone: assessor.has_injected_spread() };
            Some((vec![edit], format!("add a DoNotSchedule spread constraint on {}", even.key)))
        }
    };
    [soft, hard.map(|(edits, advice)| (edits, format!("{advice}, so that a pod waits for its place")))]
}

fn to_prevail(assessor: &Assessor, preference: Preference) -> [Option<Candidate>; 2] {
    let workload = assessor.workload();
    let spec = &workload.template.spec;
    let has_no_spread = spec.topology_spread_constraints.is_empty() || assessor.has_injected_spread();
    let gentle = has_no_spread.then(|| {
        let constraint = rules::gentle_spread(workload);
        let advice = format!(
            "add a ScheduleAnyway spread constraint on {HOST_KEY} with maxSkew: {}, in place of the stronger default",
            constraint["maxSkew"]
        );
        (vec![Edit::AddSpread { constraint, alone: true }], advice)
    });
    fn heaviest(weights: impl Iterator<Item = i32>) -> Option<usize> {
        weights.enumerate().max_by_key(|&(_, weight)| weight).map(|(index, _)| index)
    }
    let required = match preference {
        Preference::Nodes if spec.required_nodes().is_none() => {
            heaviest(spec.preferred_nodes().iter().map(|term| term.weight)).map(Edit::RequireNodes)
        }
        Preference::NearPods if spec.required_affinity().is_empty() => {
            heaviest(spec.weighted_terms().map(|(weight, _)| weight)).map(Edit::RequirePods)
        }
        _ => None,
    };
    let advice = "make its heaviest preference required, so that a pod waits when those nodes are full";
    [gentle, required.map(|edit| (vec![edit], advice.into()))]
}

/// The fix with the strategy that it needs, if its rollouts complete, it meets the aim, and it spoils none that is `met` now.
fn better(assessor: &Assessor, aim: &Aim, met: &[&Aim], edits: &[Edit], mut advice: String) -> Option<Fix> {
    let workload = assessor.workload();
    let (needed, is_for_now) = assessor.about_edited(&edit::apply(workload, edits).0, |edited| {
        let needed = edited.strategy_to_complete();
        let differs = || edited.with_nodes_restored(|restored| restored.strategy_to_complete()) != needed;
        (needed, DownNodes::of(edited).is_some() && differs())
    });
    let edits: Vec<_> = edits.iter().cloned().chain(needed.map(Edit::Strategy)).collect();
    if let Some(needed) = needed {
        advice +=
            &format!("; and set {}, with which {}", differences(workload.strategy, needed), serving(workload, needed));
    }
    let fix = assessor.context.work.limited(WorkLimit::FIXES, || fixes::checked(assessor, &edits, &advice, None))?;
    let effect_of = |sampler: &Sampler| {
        let samples: Vec<_> = sampler.samples().collect();
        let worst = aim.misses(sampler, &samples).into_iter().max_by_key(|miss| miss.missed);
        let is_better = samples.iter().all(|sample| sample.next_rollout.is_some())
            && !worst.as_ref().is_some_and(Miss::is_common)
            && met.iter().all(|other| common_miss(other, sampler, &samples).is_none());
        is_better.then(|| wording::effect(aim, worst.as_ref()))
    };
    let effect = assessor.about_edited(&edit::apply(workload, &edits).0, |edited| edited.sample_landings(effect_of))?;
    Some(Fix { effect: Some(effect), answers_a_passing_obstacle: is_for_now, ..fix })
}
