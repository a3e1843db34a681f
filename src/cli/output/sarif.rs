//! SARIF 2.1.0, with what GitHub's code scanning asks for.

use std::collections::BTreeSet;
use std::io::{Result, Write};

use foldhash::HashMap;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::Checked;
use crate::files::manifests::Document;
use crate::findings::{Code, Finding};

/// Each code has a row there, with its meaning and mostly its usual fixes.
const MANUAL: &str = include_str!("../../../docs/findings.md");

pub fn write(results: &[Checked], out: &mut dyn Write) -> Result<()> {
    let findings =
        || results.iter().flat_map(|result| result.report.findings.iter().map(move |finding| (result, finding)));
    let codes: BTreeSet<_> = findings().map(|(_, finding)| finding.code).collect();
    let (mut widths, mut seen) = (Widths::default(), HashMap::<u64, u32>::default());
    let entry = |(result, finding): (&Checked, &Finding)| {
        let is_the_cause = result.fails && std::ptr::eq(finding, &result.report.findings[0]);
        let fixes: String = finding.fixes.iter().map(|fix| format!("\n- {fix}")).collect();
        let (location, template) = locations(result.document, &finding.at, &mut widths);
        // Neither the line nor the message, so that an alert outlasts edits around it and changes of the cluster.
        let identity = xxh3_64(format!("{} {}", result.report, finding.code.name()).as_bytes());
        let file = location["physicalLocation"]["artifactLocation"].to_string();
        let occurrence = seen.entry(identity ^ xxh3_64(file.as_bytes())).and_modify(|count| *count += 1).or_insert(1);
        let mut entry = json!({
            "ruleId": finding.code,
            "level": if is_the_cause { "error" } else if finding.is_a_concern() { "warning" } else { "note" },
            "message": {"text": format!("{}{fixes}", finding.message)},
            "locations": [location],
            "partialFingerprints": {"primaryLocationLineHash": format!("{identity:016x}:{occurrence}")},
        });
        if let Some(template) = template {
            entry["relatedLocations"] = json!([template]);
        }
        entry
    };
    let rules: Vec<_> = codes.into_iter().map(rule).collect();
    let tool = json!({"driver": {"name": "elbowroom", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
    let results: Vec<_> = findings().map(entry).collect();
    let run = json!({"tool": tool, "columnKind": "unicodeCodePoints", "results": results});
    let log = json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]});
    writeln!(out, "{log:#}")
}

fn rule(code: Code) -> Value {
    let start = format!("| `{}` | ", code.name());
    let row = without_links(MANUAL.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or(code.name()));
    let mut cells = row.trim_end_matches(" |").split(" | ");
    let (meaning, fixes) = (cells.next().unwrap_or_default(), cells.next());
    let help = format!(
        "{meaning}{} To accept it, add --waive {}=NAME.",
        fixes.map(|fixes| format!(" Usual fixes: {fixes}")).unwrap_or_default(),
        code.name()
    );
    let short = meaning.split_inclusive(". ").next().unwrap_or_default().trim_end();
    json!({"id": code, "shortDescription": {"text": short}, "fullDescription": {"text": meaning}, "help": {"text": help}})
}

/// They lead to other pages of the manual.
fn without_links(text: &str) -> String {
    let label = |piece: &str| match piece.split_once("](") {
        Some((label, rest)) => format!("{label}{}", rest.split_once(')').map_or("", |(_, after)| after)),
        None => format!("[{piece}"),
    };
    let mut pieces = text.split('[');
    pieces.next().map(String::from).into_iter().chain(pieces.map(label)).collect()
}

/// The length of each line, by file.
#[derive(Default)]
struct Widths(HashMap<String, Vec<usize>>);

impl Widths {
    fn of(&mut self, document: &Document, line: u64) -> usize {
        let measure = || {
            let (text, ..) = encoding_rs::UTF_8.decode(&document.source.bytes);
            text.lines().map(|line| line.chars().count()).collect()
        };
        let widths = self.0.entry(document.source.name.to_string()).or_insert_with(measure);
        widths.get(line as usize - 1).copied().unwrap_or(0)
    }
}

/// Where to show a finding, and its template if that is another place.
fn locations(document: &Document, pointer: &str, widths: &mut Widths) -> (Value, Option<Value>) {
    let at = |path: &str, line: u64, width: usize| {
        let region = json!({"startLine": line, "startColumn": 1, "endLine": line, "endColumn": width + 1});
        json!({"physicalLocation": {"artifactLocation": {"uri": uri(path)}, "region": region}})
    };
    let line = document.lines.of(pointer);
    // The template's own line is not known, and code scanning wants a region.
    let in_template = |template: &str| {
        let mut location = at(template, 1, 1);
        location["message"] = json!({"text": format!("This was rendered to line {line} of the input.")});
        location
    };
    match document.rendered_from() {
        Some(template) => (in_template(template), None),
        None => {
            (at(&document.source.name, line, widths.of(document, line)), document.template.as_deref().map(in_template))
        }
    }
}

fn uri(path: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    percent_encoding::utf8_percent_encode(path.trim_start_matches("./"), RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_has_descriptions_that_code_scanning_takes() {
        for rule in Code::ALL.iter().copied().map(rule) {
            for field in ["shortDescription", "fullDescription", "help"] {
                let text = rule[field]["text"].as_str().unwrap();
                assert!(text.contains(' ') && text.len() <= 1024 && !text.contains("]("), "{rule}");
            }
        }
    }
}
