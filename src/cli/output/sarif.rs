//! SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;
use std::io::{Result, Write};

use serde_json::{Value, json};

use super::Checked;
use crate::files::manifests::Document;
use crate::findings::Finding;

pub fn write(results: &[Checked], out: &mut dyn Write) -> Result<()> {
    let findings =
        || results.iter().flat_map(|result| result.report.findings.iter().map(move |finding| (result, finding)));
    let codes: BTreeSet<_> = findings().map(|(_, finding)| finding.code).collect();
    let entry = |(result, finding): (&Checked, &Finding)| {
        let is_the_cause = result.fails && std::ptr::eq(finding, &result.report.findings[0]);
        let fixes: String = finding.fixes.iter().map(|fix| format!("\n- {fix}")).collect();
        let (location, template) = locations(result.document, &finding.at);
        let mut entry = json!({
            "ruleId": finding.code,
            "level": if is_the_cause { "error" } else if finding.is_a_concern() { "warning" } else { "note" },
            "message": {"text": format!("{}{fixes}", finding.message)},
            "locations": [location],
        });
        if let Some(template) = template {
            entry["relatedLocations"] = json!([template]);
        }
        entry
    };
    let rules: Vec<_> = codes.iter().map(|code| json!({"id": code})).collect();
    let tool = json!({"driver": {"name": "elbowroom", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
    let run = json!({"tool": tool, "results": findings().map(entry).collect::<Vec<_>>()});
    let log = json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]});
    writeln!(out, "{log:#}")
}

/// Where to show a finding, and its template if that is another place.
fn locations(document: &Document, pointer: &str) -> (Value, Option<Value>) {
    let at = |path: &str, line: u64| json!({"physicalLocation": {"artifactLocation": {"uri": uri(path)}, "region": {"startLine": line}}});
    let line = document.lines.of(pointer);
    // The template's own line is not known, and code scanning wants a region.
    let in_template = |template: &str| {
        let mut location = at(template, 1);
        location["message"] = json!({"text": format!("This template was rendered to line {line} of the input.")});
        location
    };
    match document.piped_template() {
        Some(template) => (in_template(template), None),
        None => (at(&document.source.name, line), document.template.as_deref().map(in_template)),
    }
}

fn uri(path: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    percent_encoding::utf8_percent_encode(path.trim_start_matches("./"), RESERVED).to_string()
}
