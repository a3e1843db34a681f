//! Which fixes `check --fix` makes.

use serde_json::Value;

use super::{Input, Rejected};
use crate::cluster::{Manifest, Strategy, WorkloadKind};
use crate::commands::report::Report;
use crate::findings::{Finding, Fix};

/// For one workload.
const MOST_TRIED: usize = 64;

/// What became of one workload. Its manifest in the input has the `applied` fixes.
pub struct Mended {
    pub applied: Vec<Offer>,
    /// Each with the workload that it would bring nearer to a stall.
    pub harmful: Vec<(Offer, String)>,
    /// Of the mended input.
    pub report: Report,
    tried: Vec<Value>,
}

pub struct Offer {
    pub finding: Finding,
    pub fix: Fix,
    /// With the fix.
    manifest: Value,
}

impl Mended {
    /// The first gentle fix that leads anywhere new.
    pub fn next_offer(&self, manifest: &Value) -> Option<Offer> {
        let fixes = self.report.findings.iter().flat_map(|finding| finding.fixes.iter().map(move |fix| (finding, fix)));
        fixes.filter(|(_, fix)| fix.may_be_written()).find_map(|(finding, fix)| {
            let manifest = patched(self.report.judged_as, manifest, fix).filter(|next| !self.tried.contains(next))?;
            Some(Offer { finding: finding.clone(), fix: fix.clone(), manifest })
        })
    }
}

/// Applies gentle fixes to the workloads that `may_edit` allows, as long as no workload of the input is worse off.
///
/// Each try judges the whole input, so it takes a fix for every workload at once, and fewer if that does harm.
pub fn mend(input: &mut Input, may_edit: impl Fn(usize) -> bool) -> Result<Vec<Mended>, Rejected> {
    let reports = input.check(|_, _| {})?.into_iter().zip(&input.workloads);
    let mut all: Vec<_> = reports
        .map(|(report, it)| Mended {
            applied: Vec::new(),
            harmful: Vec::new(),
            report,
            tried: vec![it.manifest.clone()],
        })
        .collect();
    let mut at_once = usize::MAX;
    loop {
        let open = (0..all.len()).filter(|&index| may_edit(index) && all[index].tried.len() <= MOST_TRIED);
        let offers = open.filter_map(|index| Some((index, all[index].next_offer(&input.workloads[index].manifest)?)));
        let offers: Vec<_> = offers.take(at_once).collect();
        if offers.is_empty() {
            return Ok(all);
        }
        let mut swap = |(index, offer): &(usize, Offer)| {
            (*index, std::mem::replace(&mut input.workloads[*index].manifest, offer.manifest.clone()))
        };
        let before: Vec<_> = offers.iter().map(&mut swap).collect();
        let reports = input.check(|_, _| {}).unwrap_or_default();
        let victim = reports.iter().zip(&all).find(|(report, it)| report.is_worse_than(&it.report));
        let victim = victim.map(|(report, _)| report.to_string());
        let is_sound = !reports.is_empty() && victim.is_none();
        if is_sound {
            all.iter_mut().zip(reports).for_each(|(mended, report)| mended.report = report);
        } else {
            before.into_iter().for_each(|(index, manifest)| input.workloads[index].manifest = manifest);
        }
        if !is_sound && offers.len() > 1 {
            at_once = offers.len() / 2;
            continue;
        }
        at_once = at_once.saturating_mul(2);
        for (index, offer) in offers {
            all[index].tried.push(offer.manifest.clone());
            match &victim {
                Some(victim) => all[index].harmful.push((offer, victim.clone())),
                None if is_sound => all[index].applied.push(offer),
                None => {}
            }
        }
    }
}

fn patched(kind: WorkloadKind, manifest: &Value, fix: &Fix) -> Option<Value> {
    let mut patched = manifest.clone();
    json_patch::patch(&mut patched, fix.patch.as_ref()?).ok()?;
    leave_defaults_unwritten(kind, manifest, &mut patched);
    Some(patched)
}

/// A patch spells out the whole strategy, and the file needs only what differs.
fn leave_defaults_unwritten(kind: WorkloadKind, original: &Value, patched: &mut Value) {
    let strategy = format!("/spec/{}", kind.api().strategy_field);
    let rolling = format!("{strategy}/rollingUpdate");
    let wanted = strategy_of(kind, patched);
    for (parent, key) in [(&strategy, "type"), (&rolling, "maxSurge"), (&rolling, "maxUnavailable")] {
        let mut shorter = patched.clone();
        let was_written = original.pointer(parent).is_some_and(|fields| fields.get(key).is_some());
        let removed = shorter.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|fields| fields.remove(key));
        if !was_written && removed.is_some() && strategy_of(kind, &shorter) == wanted {
            *patched = shorter;
        }
    }
}

fn strategy_of(kind: WorkloadKind, manifest: &Value) -> Option<Strategy> {
    Some(Manifest::decode(kind, &manifest.to_string()).ok()?.workload.strategy)
}
