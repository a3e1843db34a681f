//! JUnit XML, with a test case for each workload.

use std::io::Write;

use super::Checked;
use crate::findings::finding::printable;

fn escaped(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "")
}

pub fn write(results: &[Checked], out: &mut dyn Write) -> std::io::Result<()> {
    let counts =
        format!(r#"tests="{}" failures="{}""#, results.len(), results.iter().filter(|result| result.fails).count());
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"elbowroom\" {counts}>"
    )?;
    for Checked { document, report, fails, .. } in results {
        let name = escaped(&report.to_string());
        let class = escaped(document.template.as_ref().unwrap_or(&document.source.name));
        let place = match document.rendered_from() {
            Some(template) => format!(r#"file="{}""#, escaped(template)),
            None => format!(r#"file="{}" line="{}""#, escaped(&document.source.name), document.lines.of("")),
        };
        writeln!(out, r#"    <testcase name="{name}" classname="{class}" {place}>"#)?;
        let lines = report.findings.iter().flat_map(|finding| {
            [finding.message.clone()].into_iter().chain(finding.fixes.iter().map(|fix| format!("- {fix}")))
        });
        let body = lines.map(|line| escaped(&line)).collect::<Vec<_>>().join("\n");
        match report.findings.first() {
            first if *fails => {
                let (code, summary) =
                    first.map_or(("", String::new()), |finding| (finding.code.name(), escaped(&finding.summary)));
                writeln!(out, r#"      <failure type="{code}" message="{summary}">{body}</failure>"#)?;
            }
            Some(_) => writeln!(out, "      <system-out>{body}</system-out>")?,
            None => {}
        }
        writeln!(out, "    </testcase>")?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}
