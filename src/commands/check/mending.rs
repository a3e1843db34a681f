//! Which fixes `check --fix` makes.

use anyhow::Result;
use serde_json::Value;

use crate::cluster::fields::strategy::Strategy;
use crate::cluster::records::manifest::Manifest;
use crate::cluster::records::workload::WorkloadKind;
use crate::commands::report::Report;
use crate::findings::finding::{Finding, Fix};

const MOST_FIXES: usize = 64;

pub struct Mended {
    pub manifest: Value,
    pub applied: Vec<Applied>,
    /// Of the mended manifest.
    pub report: Report,
}

pub struct Applied {
    pub finding: Finding,
    pub fix: Fix,
}

/// Applies one gentle fix at a time, until `check` offers none that leads anywhere new.
pub fn mend(manifest: &Value, check: impl Fn(&Value) -> Result<Report>) -> Result<Mended> {
    let mut mended = Mended { manifest: manifest.clone(), applied: Vec::new(), report: check(manifest)? };
    let mut tried = vec![manifest.clone()];
    while mended.applied.len() < MOST_FIXES {
        let findings = mended.report.findings.iter();
        let offers = findings.flat_map(|finding| finding.fixes.iter().map(move |fix| (finding, fix)));
        let next = offers.filter(|(_, fix)| fix.may_be_written()).find_map(|(finding, fix)| {
            let manifest = patched(mended.report.kind, &mended.manifest, fix).filter(|next| !tried.contains(next))?;
            let report = check(&manifest).ok()?;
            Some((manifest, report, Applied { finding: finding.clone(), fix: fix.clone() }))
        });
        let Some((manifest, report, applied)) = next else { break };
        tried.push(manifest.clone());
        mended.applied.push(applied);
        (mended.manifest, mended.report) = (manifest, report);
    }
    Ok(mended)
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
