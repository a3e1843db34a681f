//! The answer of `why`.

use std::io::{Result, Write};

use serde_json::json;

use super::table::table;
use super::text::{BOLD, GREEN, RED, YELLOW, painted, wrapped};
use crate::assessment::pods::refusing::{Line, MOST_LINES};
use crate::cluster::fields::quantity::display;
use crate::commands::why::{Answer, Subject};
use crate::findings::counted;
use crate::findings::wording::pods::pending;

const GAUGE_WIDTH: i128 = 8;

pub fn json(
    subject: &Subject,
    Answer { is_stuck, state, findings, lines }: &Answer,
    out: &mut dyn Write,
) -> Result<()> {
    let line = |line: &Line| {
        let mut filters: Vec<_> = line.refusals.iter().map(|(_, filter)| filter).collect();
        filters.sort_unstable();
        filters.dedup();
        let holders: Vec<_> = line.holders.iter().map(|(pod, owner)| format!("{}/{pod}", owner.namespace)).collect();
        json!({"names": line.nodes, "refusedBy": filters, "holders": holders})
    };
    let nodes: Vec<_> = lines.iter().map(line).collect();
    let answer = json!({"subject": subject, "stuck": is_stuck, "state": state, "findings": findings, "nodes": nodes});
    writeln!(out, "{answer:#}")
}

pub fn text(Subject { kind, namespace, name }: &Subject, answer: &Answer, out: &mut dyn Write) -> Result<()> {
    let verdict = if answer.is_stuck { painted(RED, "is stuck") } else { painted(GREEN, "is not stuck") };
    writeln!(out, "{} {verdict}.", painted(BOLD, &format!("{kind} {namespace}/{name}")))?;
    wrapped(&answer.state, "  ", out)?;
    for finding in &answer.findings {
        writeln!(out, "\n  {}", painted(YELLOW, finding.code.name()))?;
        wrapped(&finding.message, "    ", out)?;
    }
    if !answer.lines.is_empty() {
        write!(out, "\n{}", table(&rows(&answer.lines)))?;
    }
    let mut fixes: Vec<_> = answer.findings.iter().flat_map(|finding| &finding.fixes).collect();
    fixes.sort_by_key(|fix| fix.rank());
    fixes.dedup_by_key(|fix| &fix.advice);
    if !fixes.is_empty() {
        writeln!(out, "\n  {}", if fixes.len() == 1 { "The way out:" } else { "Ways out, least harmful first:" })?;
    }
    fixes.iter().try_for_each(|fix| wrapped(&fix.to_string(), "    - ", out))
}

fn rows(lines: &[Line]) -> Vec<Vec<String>> {
    let has_gauges = lines.iter().take(MOST_LINES).any(|line| line.gauge.is_some());
    let mut rows = Vec::new();
    for line in lines.iter().take(MOST_LINES) {
        let row = |nodes: String, gauge: String, text: String| {
            [Some(nodes), has_gauges.then_some(gauge), Some(text)].into_iter().flatten().collect()
        };
        rows.push(row(pending::nodes(line), gauge(line), pending::why_not(line)));
        if !line.holders.is_empty() {
            rows.push(row(String::new(), String::new(), format!("held by {}", pending::holders(line))));
        }
    }
    let rest: usize = lines.iter().skip(MOST_LINES).map(|line| line.nodes.len()).sum();
    rows.extend(
        (rest > 0).then(|| vec![format!("... and {} that are further off (see -o json)", counted(rest, "node"))]),
    );
    rows
}

/// "[######..] 1 of 4 free", for the node that has most.
fn gauge(line: &Line) -> String {
    let Some((resource, free, allocatable)) = &line.gauge else { return String::new() };
    let empty = (i128::from(*free) * GAUGE_WIDTH / i128::from(*allocatable).max(1)).min(GAUGE_WIDTH) as usize;
    let [free, all] = [free, allocatable].map(|amount| display(resource, *amount));
    format!("[{}{}] {free} of {all} free", "#".repeat(GAUGE_WIDTH as usize - empty), ".".repeat(empty))
}
