//! The forms in which results are printed.

pub mod junit;
pub mod sarif;
pub mod text;

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::meta::{INJECTED_KEY, REPAIRED_KEY};
use crate::policy::advice::finding::Finding;
use crate::policy::offline::Report;
use crate::source::manifests::Document;

pub struct Checked<'a> {
    pub document: &'a Document,
    pub report: Report,
    pub fails: bool,
    pub drawing: String,
}

impl Checked<'_> {
    fn line_of(&self, finding: &Finding) -> u64 {
        self.document.lines.of(&finding.at)
    }
}

pub fn pretty(value: &Value, out: &mut dyn Write) -> Result<()> {
    Ok(writeln!(out, "{value:#}")?)
}

pub fn json(results: &[Checked], out: &mut dyn Write) -> Result<()> {
    let entry = |result: &Checked| {
        let mut entry = json!(result.report);
        (entry["file"], entry["line"]) = (json!(result.document.file), result.document.lines.of("").into());
        entry
    };
    pretty(&json!({"workloads": results.iter().map(entry).collect::<Vec<_>>()}), out)
}

/// Without our annotations, so that once committed the changes are the author's own.
pub fn yaml(documents: &[Document], results: &[Checked], out: &mut dyn Write) -> Result<()> {
    for document in documents {
        let patched =
            results.iter().find(|it| std::ptr::eq(it.document, document)).and_then(|it| it.report.patched.clone());
        let object = patched.map_or_else(|| document.written.clone(), without_our_annotations);
        write!(out, "---\n{}", serde_saphyr::to_string(&object)?)?;
    }
    Ok(())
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
