//! The answer of `why`.

use std::io::{Result, Write};

use serde_json::json;

use super::table::table;
use super::text::{BOLD, GREEN, RED, YELLOW, painted, wrapped};
use crate::assessment::pods::refusing::{Line, MOST_LINES};
use crate::cluster::fields::quantity::display;
use crate::commands::subject::Subject;
use crate::commands::why::Answer;
use crate::findings::counted;
use crate::findings::wording::pods::pending;

const GAUGE_WIDTH: i128 = 8;
/// Beside longer names, such as a cloud gives its nodes, the reasons go below.
const WIDEST_TABLE: usize = 60;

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

pub fn text(subject: &Subject, answer: &Answer, out: &mut dyn Write) -> Result<()> {
    let verdict = if answer.is_stuck { painted(RED, "is stuck") } else { painted(GREEN, "is not stuck") };
    writeln!(out, "{} {verdict}.", painted(BOLD, &subject.to_string()))?;
    wrapped(&answer.state, "  ", out)?;
    for finding in &answer.findings {
        writeln!(out, "\n  {}", painted(YELLOW, finding.code.name()))?;
        wrapped(&finding.message, "    ", out)?;
    }
    if !answer.lines.is_empty() {
        writeln!(out)?;
        draw(&answer.lines, out)?;
    }
    let mut fixes: Vec<_> = answer.findings.iter().flat_map(|finding| &finding.fixes).collect();
    fixes.sort_by_key(|fix| fix.rank());
    fixes.dedup_by_key(|fix| &fix.advice);
    if !fixes.is_empty() {
        writeln!(out, "\n  {}", if fixes.len() == 1 { "What to do:" } else { "Ways out, least harmful first:" })?;
    }
    fixes.iter().try_for_each(|fix| wrapped(&fix.to_string(), "    - ", out))
}

/// The names and the gauges are a table, and the reasons are wrapped beside it.
fn draw(lines: &[Line], out: &mut dyn Write) -> Result<()> {
    let (shown, rest) = lines.split_at(lines.len().min(MOST_LINES));
    let rows: Vec<_> = shown.iter().map(|line| vec![pending::nodes(line), gauge(line)]).collect();
    let drawn = table(&rows);
    let width = drawn.lines().map(|row| row.chars().count()).max().unwrap_or(0) + 2;
    for (row, line) in drawn.lines().zip(shown) {
        let holders = if line.holders.is_empty() { String::new() } else { format!(": {}", pending::holders(line)) };
        let reasons = pending::why_not(line) + &holders;
        if width <= WIDEST_TABLE {
            wrapped(&reasons, &format!("{row:width$}"), out)?;
        } else {
            writeln!(out, "{row}")?;
            wrapped(&reasons, "      ", out)?;
        }
    }
    match rest.iter().map(|line| line.nodes.len()).sum::<usize>() {
        0 => Ok(()),
        count => writeln!(out, "  ... and {} further off (see -o json)", counted(count, "node")),
    }
}

/// "[######..] 1 of 4 free", for the node that has most.
fn gauge(line: &Line) -> String {
    let Some((resource, free, allocatable)) = &line.gauge else { return String::new() };
    let empty = (i128::from(*free) * GAUGE_WIDTH / i128::from(*allocatable).max(1)).min(GAUGE_WIDTH) as usize;
    let [free, all] = [free, allocatable].map(|amount| display(resource, *amount));
    format!("[{}{}] {free} of {all} free", "#".repeat(GAUGE_WIDTH as usize - empty), ".".repeat(empty))
}
