//! What each workload of an input costs its neighbours, over the worlds in which the input is played.

use std::collections::BTreeSet;

use super::candidate::Candidate;
use crate::assessment::Context;
use crate::assessment::neighbours::maxima::AtMost;
use crate::assessment::neighbours::{Depth, Neighbour, Toll};
use crate::cluster::{Cluster, Workload};
use crate::commands::report::Report;
use crate::findings::{Finding, neighbours, scaling};
use crate::scheduler::WorkLimit;
use crate::settings::Settings;

#[derive(Default)]
struct Entry {
    toll: Toll,
    /// The first world in which it does harm. Its fixes are checked there.
    shown_in: Option<usize>,
    findings: Vec<Finding>,
}

pub struct Tolls<'t> {
    settings: &'t Settings,
    candidates: &'t [Candidate],
    /// Each has verdicts of its own, which say whether another crowds it out.
    applied: BTreeSet<Neighbour>,
    entries: Vec<Entry>,
}

impl<'t> Tolls<'t> {
    pub fn new(settings: &'t Settings, candidates: &'t [Candidate]) -> Self {
        let applied = candidates.iter().map(|it| Neighbour::of(&it.workload)).collect();
        Self { settings, candidates, applied, entries: candidates.iter().map(|_| Entry::default()).collect() }
    }

    /// `cluster` is as the candidate meets it in this world.
    pub fn play(&mut self, cluster: &Cluster, index: usize, world: usize) {
        let is_applied_too = |workload: &Workload| self.applied.contains(&Neighbour::of(workload));
        let toll = self.candidates[index].assess_admitted(cluster, self.settings, |assessor| {
            let forecast = || assessor.context.work.limited(WorkLimit::FULL, || assessor.forecast(assessor.plan()));
            Toll::of(assessor, &forecast, &is_applied_too, Depth::UntilCertain)
        });
        let (entry, toll) = (&mut self.entries[index], toll.unwrap_or_default());
        if !toll.is_harmless() {
            entry.shown_in.get_or_insert(world);
        }
        entry.toll.add(toll);
    }

    pub fn are_shown_in(&self, world: usize) -> bool {
        self.entries.iter().any(|entry| entry.shown_in == Some(world))
    }

    /// Once every world has been played.
    pub fn word(&mut self, cluster: &Cluster, index: usize, world: usize) {
        let is_applied_too = |workload: &Workload| self.applied.contains(&Neighbour::of(workload));
        let entry = &mut self.entries[index];
        if entry.shown_in == Some(world) {
            let findings = self.candidates[index].assess_admitted(cluster, self.settings, |assessor| {
                neighbours::findings(assessor, &entry.toll, &is_applied_too)
            });
            entry.findings = findings.unwrap_or_default();
        }
    }

    /// `cluster` is as it was before the input.
    pub fn add_to(mut self, cluster: &Cluster, reports: &mut [Report]) {
        if let Some((index, finding)) = self.maxima_together(cluster) {
            self.entries[index].findings.push(finding);
        }
        for (report, Entry { mut findings, .. }) in reports.iter_mut().zip(self.entries) {
            report.warn_of(&findings);
            findings
                .iter_mut()
                .for_each(|it| it.at = format!("{}{}", report.judged_as.api().template_holder, it.at).into());
            let after_stalls = report.findings.iter().take_while(|it| it.code.is_a_stall()).count();
            report.findings.splice(after_stalls..after_stalls, findings);
        }
    }

    fn maxima_together(&self, cluster: &Cluster) -> Option<(usize, Finding)> {
        let at_most = self.candidates.iter().filter_map(|it| AtMost::of(cluster, &it.workload, it.previous.as_ref()));
        let changed = Some(at_most.collect::<Vec<_>>()).filter(|changed| !changed.is_empty())?;
        let context =
            Context { cluster, settings: self.settings, fresh: true, work: &WorkLimit::new(WorkLimit::UNHURRIED) };
        scaling::together(context, changed, &self.candidates.iter().map(|it| &it.workload).collect::<Vec<_>>())
    }
}
