//! Results for a person.

use std::io::{Result, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use super::routine::SharedNote;
use super::{Checked, landing};
use crate::assessment::Severity;
use crate::cluster::WorkloadKind;
use crate::commands::audit::{Audited, BlockingBudget};
use crate::commands::place::Placement;
use crate::commands::report::Report;
use crate::findings::finding::printable;
use crate::findings::{Code, Finding, counted};
use crate::rollout::Verdict;

const WIDTH: usize = 100;
pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const BOLD: Style = Style::new().bold();

/// For standard output.
pub(super) fn painted(style: Style, text: &str) -> String {
    let style = if AutoStream::choice(&std::io::stdout()) == ColorChoice::Never { Style::new() } else { style };
    format!("{style}{}{style:#}", printable(text))
}

pub(super) fn wrapped(text: &str, first_indent: &str, out: &mut dyn Write) -> Result<()> {
    let options = textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let indent = " ".repeat(first_indent.len());
    let options = options.initial_indent(first_indent).subsequent_indent(&indent);
    writeln!(out, "{}", textwrap::fill(&printable(text), options))
}

pub(super) fn finding(heading: &str, finding: &Finding, out: &mut dyn Write) -> Result<()> {
    finding_with_command(heading, finding, None, out)
}

/// A command stands under the fix that it makes, and so under its price.
fn finding_with_command(
    heading: &str,
    finding: &Finding,
    fix_and_command: Option<(&String, &String)>,
    out: &mut dyn Write,
) -> Result<()> {
    let code = painted(if finding.is_a_concern() { YELLOW } else { BOLD }, finding.code.name());
    writeln!(out, "  {}{code}", printable(heading))?;
    wrapped(&finding.message, "    ", out)?;
    for fix in finding.fixes.iter().map(ToString::to_string) {
        wrapped(&fix, "    fix: ", out)?;
        if let Some((_, command)) = fix_and_command.filter(|(its_fix, _)| **its_fix == fix) {
            writeln!(out, "    $ {}", printable(command))?;
        }
    }
    Ok(())
}

fn drawn(drawing: &str, out: &mut dyn Write) -> Result<()> {
    if !drawing.is_empty() {
        writeln!(out)?;
    }
    drawing.lines().try_for_each(|line| writeln!(out, "{}", format!("  {}", printable(line)).trim_end()))
}

fn headline(report: &Report, fails: bool) -> String {
    let runs_once = report.kind.api().runs_once;
    let occasion = match report.kind {
        // Helm makes a hook anew for each upgrade.
        WorkloadKind::Job => "upgrade",
        _ if runs_once => "run",
        _ => "rollout",
    };
    let next = report.next_rollout.filter(|verdict| !runs_once || *verdict != Verdict::Completes);
    let next = next.map(|verdict| format!(", next {occasion} {}", verdict.name())).unwrap_or_default();
    let verdicts = painted(if fails { RED } else { GREEN }, &format!("apply {}{next}", report.apply.name()));
    // Of Jobs, the webhook sees only hooks.
    let action = if runs_once { String::new() } else { format!(" (webhook: {})", report.action.name()) };
    format!("{}: {verdicts}{action}", painted(BOLD, &report.to_string()))
}

pub fn checked(results: &[Checked], out: &mut dyn Write) -> Result<()> {
    let reports = results.iter().map(|result| &result.report);
    let routine = SharedNote::among(reports, Code::SpreadInjected, "would get topology spread from the webhook");
    for Checked { document, report, fails, drawing } in results {
        writeln!(out, "{}", headline(report, *fails))?;
        for found in routine.others(report) {
            finding(&format!("{}: ", document.place(&found.at)), found, out)?;
        }
        drawn(drawing, out)?;
        report.landing.iter().try_for_each(|forecast| drawn(&landing::draw(forecast.as_ref()), out))?;
        if matches!(report.landing, Some(Some(_))) && report.finding(Code::SpreadInjected).is_some() {
            wrapped(
                "This is the manifest as written. For the landing with the webhook's spread, check the output of -o yaml.",
                "  ",
                out,
            )?;
        }
        writeln!(out)?;
    }
    routine.summary.iter().try_for_each(|summary| writeln!(out, "{}\n", printable(summary)))?;
    if results.iter().any(|result| result.fails && result.report.is_unjudged()) {
        writeln!(out, "What was not judged fails the check. To accept that, add --waive not-judged=NAME.\n")?;
    }
    let failed = results.iter().filter(|result| result.fails).count();
    writeln!(out, "{} checked, {failed} failed.", counted(results.len(), "workload"))
}

pub fn placed(workload: &str, placement: &Placement, out: &mut dyn Write) -> Result<()> {
    let (promises, forecast) = match placement {
        Placement::Found { promises, landing, .. } => (promises, landing),
        Placement::Impossible(why) => return wrapped(&format!("{workload} cannot be placed so. {why}"), "", out),
    };
    writeln!(out, "{}", printable(workload))?;
    let sections = [
        ("Guaranteed", &promises.guaranteed),
        ("Only likely", &promises.likely),
        ("What would break it", &promises.broken_by),
    ];
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        writeln!(out, "  {title}:")?;
        lines.iter().try_for_each(|line| wrapped(line, "    - ", out))?;
    }
    forecast.iter().try_for_each(|forecast| drawn(&landing::draw_counts(forecast), out))
}

pub fn audited(entries: &[Audited], budgets: &[BlockingBudget], out: &mut dyn Write) -> Result<()> {
    for section in entries.chunk_by(|a, b| a.severity == b.severity) {
        let (colour, title) = match section[0].severity {
            Severity::StuckNow => (RED, "Stuck now"),
            Severity::NextRolloutStalls => (RED, "The next rollout will stall"),
            Severity::MayStall => (YELLOW, "A rollout may stall"),
            Severity::NoSpareNode => (YELLOW, "No spare node"),
            Severity::PiledUp => (YELLOW, "Piled up"),
            Severity::ScalesPastRoom | Severity::NotJudged | Severity::Advice => (BOLD, "Other findings"),
            Severity::Healthy => continue,
        };
        writeln!(out, "{}", painted(colour, &format!("{title} ({})", section.len())))?;
        let reports = section.iter().map(|entry| &entry.report);
        let routine =
            SharedNote::among(reports, Code::NoSpareNode, "roll, but may keep a replica Pending if a node is lost");
        routine.summary.iter().try_for_each(|summary| writeln!(out, "  {}", printable(summary)))?;
        for entry in section {
            let patch = entry.kubectl_patch_fix.as_ref().zip(entry.kubectl_patch.as_ref());
            for told in routine.others(&entry.report) {
                finding_with_command(&format!("{}: ", entry.report), told, patch, out)?;
                if told.code == Code::ReplicasPiledUp {
                    entry.even_out.iter().try_for_each(|command| writeln!(out, "    $ {}", printable(command)))?;
                }
            }
        }
        writeln!(out)?;
    }
    if !budgets.is_empty() {
        writeln!(out, "{}", painted(BOLD, &format!("Budgets over other pods ({})", budgets.len())))?;
        budgets.iter().try_for_each(|budget| finding("", &budget.finding, out))?;
        writeln!(out)?;
    }
    for Audited { report, .. } in entries {
        if let Some(Some(forecast)) = &report.landing {
            writeln!(out, "{}", painted(BOLD, &report.to_string()))?;
            drawn(&landing::draw(Some(forecast)), out)?;
            writeln!(out)?;
        }
    }
    let healthy = entries.iter().filter(|entry| entry.severity == Severity::Healthy).count();
    let unjudged = match entries.iter().filter(|entry| entry.report.is_unjudged()).count() {
        0 => String::new(),
        count => format!(", {count} not judged"),
    };
    writeln!(out, "{} audited, {healthy} with no finding{unjudged}.", counted(entries.len(), "workload"))
}
