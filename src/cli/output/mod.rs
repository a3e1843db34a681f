//! The forms in which results are printed.

pub mod drawing;
pub mod junit;
pub mod landing;
pub mod rehearsals;
mod routine;
pub mod sarif;
pub mod size;
mod snippets;
mod table;
pub mod text;
pub mod why;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::{INJECTED_KEY, REPAIRED_KEY};
use crate::commands::report::Report;
use crate::files::editing::{self, Change};
use crate::files::manifests::Document;
use crate::rollout::Verdict;

pub struct Checked<'a> {
    pub document: &'a Document,
    pub report: Report,
    pub fails: bool,
    pub drawing: String,
}

impl Checked<'_> {
    /// Takes in the result for another sort of pods of the same document. It always says that it has.
    pub fn absorb(&mut self, part: &mut Self) -> bool {
        let badness =
            |it: &Self| [Verdict::Stalls, Verdict::Unknown, Verdict::MayStall].map(|bad| it.report.apply == bad);
        if badness(part) > badness(self) {
            std::mem::swap(self, part);
        }
        self.fails |= part.fails;
        self.report.action = self.report.action.max(part.report.action);
        self.report.findings.append(&mut part.report.findings);
        true
    }
}

pub fn json(results: &[Checked], skipped: &BTreeMap<String, usize>, out: &mut dyn Write) -> Result<()> {
    let entry = |Checked { document, report, .. }: &Checked| {
        let (mut entry, overlay) = (json!(report), document.source.overlay.as_ref());
        // No line of a kustomization is the workload's.
        let line = if overlay.is_some() { 1 } else { document.lines.of("") };
        (entry["file"], entry["line"]) = (json!(document.source.name), line.into());
        entry["template"] = json!(document.template);
        entry["overlay"] = json!(overlay.map(|overlay| overlay.folder().to_string_lossy()));
        for (index, finding) in
            report.findings.iter().enumerate().filter(|_| overlay.is_some() || document.template.is_some())
        {
            let snippets = finding.fixes.iter().map(|fix| json!(snippets::of(document, fix).map(|it| it.yaml)));
            entry["findings"][index]["fixSnippets"] = snippets.collect();
        }
        entry
    };
    Ok(writeln!(out, "{:#}", json!({"workloads": results.iter().map(entry).collect::<Vec<_>>(), "skipped": skipped}))?)
}

/// Without our annotations, so that once committed the changes are the author's own.
pub fn yaml(documents: &[Document], results: &[Checked], out: &mut dyn Write) -> Result<()> {
    let changes = results.iter().filter_map(|Checked { document, report, .. }| {
        Some(Change { document, wanted: without_our_annotations(report.patched.clone()?) })
    });
    let mut notes = Vec::new();
    let files = editing::edit_or_rewrite_files(documents, &changes.collect::<Vec<_>>(), &mut notes)?;
    notes.iter().for_each(|note| super::tell("note", note));
    editing::print(&files, out)
}

fn without_our_annotations(mut object: Value) -> Value {
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| key != INJECTED_KEY && key != REPAIRED_KEY);
        if annotations.is_empty() {
            object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("annotations"));
        }
    }
    object
}
