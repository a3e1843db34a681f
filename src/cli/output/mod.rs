//! The forms in which results are printed.

pub mod drawing;
pub mod junit;
pub mod landing;
pub mod rehearsals;
mod routine;
pub mod sarif;
mod table;
pub mod text;

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::{INJECTED_KEY, REPAIRED_KEY};
use crate::commands::report::Report;
use crate::files::editing::{self, Change};
use crate::files::manifests::Document;

pub struct Checked<'a> {
    pub document: &'a Document,
    pub report: Report,
    pub fails: bool,
    pub drawing: String,
}

pub fn json(results: &[Checked], out: &mut dyn Write) -> Result<()> {
    let entry = |result: &Checked| {
        let mut entry = json!(result.report);
        (entry["file"], entry["line"]) = (json!(result.document.source.name), result.document.lines.of("").into());
        entry["template"] = json!(result.document.template);
        entry
    };
    Ok(writeln!(out, "{:#}", json!({"workloads": results.iter().map(entry).collect::<Vec<_>>()}))?)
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
