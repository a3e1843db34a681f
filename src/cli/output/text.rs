//! Results for a person.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use super::routine::{SharedCauses, SharedNote};
use super::snippets::{self, Snippet};
use super::{Checked, landing};
use crate::assessment::Severity;
use crate::cluster::WorkloadKind;
use crate::commands::audit::{Audited, BlockingBudget};
use crate::commands::place::Placement;
use crate::commands::place::split::Split;
use crate::files::editing;
use crate::findings::finding::printable;
use crate::findings::{Code, Finding, Fix, counted};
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
    finding_with(heading, finding, |_| None, out)
}

/// What there is to paste for a fix stands under it, and so under its price. Only the first fix gets that.
fn finding_with(
    heading: &str,
    finding: &Finding,
    to_paste: impl Fn(&Fix) -> Option<String>,
    out: &mut dyn Write,
) -> Result<()> {
    let code = painted(if finding.is_a_concern() { YELLOW } else { BOLD }, finding.code.name());
    writeln!(out, "  {}{code}", printable(heading))?;
    wrapped(&finding.message, "    ", out)?;
    let mut has_pasted = false;
    for fix in &finding.fixes {
        wrapped(&fix.to_string(), "    fix: ", out)?;
        if let Some(lines) = to_paste(fix).filter(|_| !std::mem::replace(&mut has_pasted, true)) {
            lines.lines().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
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

fn headline(Checked { document, report, fails, .. }: &Checked) -> String {
    let runs_once = report.judged_as.api().runs_once;
    let occasion = match report.judged_as {
        // Helm makes a hook anew for each upgrade.
        WorkloadKind::Job => "upgrade",
        _ if runs_once => "run",
        _ => "rollout",
    };
    let next = report.next_rollout.filter(|verdict| !runs_once || *verdict != Verdict::Completes);
    let next = next.map(|verdict| format!(", next {occasion} {}", verdict.name())).unwrap_or_default();
    let verdicts = painted(if *fails { RED } else { GREEN }, &format!("apply {}{next}", report.apply.name()));
    let action = match report.judged_as.name() == report.kind {
        false => " (placement only)".into(),
        // Of Jobs, the webhook sees only hooks.
        true if runs_once => String::new(),
        true => format!(" (webhook: {})", report.action.name()),
    };
    let overlay =
        document.source.overlay.as_ref().map(|it| format!(" in {}", it.folder().display())).unwrap_or_default();
    format!("{}: {verdicts}{action}", painted(BOLD, &format!("{report}{overlay}")))
}

pub fn checked(results: &[Checked], skipped: &BTreeMap<String, usize>, out: &mut dyn Write) -> Result<()> {
    let reports = results.iter().map(|result| &result.report);
    let routine = SharedNote::among(reports, Code::SpreadInjected, "would get topology spread from the webhook");
    for result @ Checked { document, report, drawing, .. } in results {
        writeln!(out, "{}", headline(result))?;
        for found in routine.others(report) {
            let snippet = |fix: &Fix| {
                let Snippet { heading, yaml } = snippets::of(document, fix)?;
                Some(format!("     {}\n       {}", printable(&heading), yaml.replace('\n', "\n       ")))
            };
            finding_with(&format!("{}: ", document.place(&found.at)), found, snippet, out)?;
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
    if !skipped.is_empty() {
        let counts: Vec<_> = skipped.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        wrapped(&format!("Skipped: {}.", counts.join(", ")), "", out)?;
    }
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
        ("Across its autoscaler's range", &promises.over_the_range),
        ("What would break it", &promises.broken_by),
        ("With the webhook's --keep-spread", &promises.with_keep_spread),
    ];
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        writeln!(out, "  {title}:")?;
        lines.iter().try_for_each(|line| wrapped(line, "    - ", out))?;
    }
    forecast.iter().try_for_each(|forecast| drawn(&landing::draw_counts(forecast), out))
}

pub fn split(Split { explanation, parts }: &Split, out: &mut dyn Write) -> Result<()> {
    writeln!(out)?;
    wrapped(explanation, "  ", out)?;
    drawn(&parts.each_ref().map(editing::Style::document).join("\n---\n"), out)
}

pub fn audited(entries: &[Audited], budgets: &[BlockingBudget], out: &mut dyn Write) -> Result<()> {
    for section in entries.chunk_by(|a, b| a.severity == b.severity) {
        let (colour, title) = match section[0].severity {
            Severity::StuckNow => (RED, "Stuck now"),
            Severity::NextRolloutStalls => (RED, "The next rollout will stall"),
            Severity::MayStall => (YELLOW, "A rollout may stall"),
            Severity::NoSpareNode => (YELLOW, "No spare node"),
            Severity::PiledUp => (YELLOW, "Piled up"),
            Severity::ScalesPastRoom | Severity::BlocksDrains | Severity::NotJudged | Severity::Advice => {
                (BOLD, "Other findings")
            }
            Severity::Healthy => continue,
        };
        writeln!(out, "{}", painted(colour, &format!("{title} ({})", section.len())))?;
        let reports = section.iter().map(|entry| &entry.report);
        let routine =
            SharedNote::among(reports, Code::NoSpareNode, "roll, but may keep a replica Pending if a node is lost");
        routine.summary.iter().try_for_each(|summary| writeln!(out, "  {}", printable(summary)))?;
        let mut causes = SharedCauses::among(section.iter().map(|entry| &entry.report));
        for entry in section {
            let patch = entry.kubectl_patch_fix.as_ref().zip(entry.kubectl_patch.as_ref());
            let command = |fix: &Fix| {
                patch.filter(|(its, _)| **its == fix.to_string()).map(|(_, it)| format!("$ {}", printable(it)))
            };
            let last_about_unevenness =
                [Code::ReplicasPiledUp, Code::SpreadBroken].into_iter().find(|&it| entry.report.finding(it).is_some());
            for told in routine.others(&entry.report) {
                let Some(others) = causes.others_with(&entry.report, told) else { continue };
                finding_with(&format!("{}: ", entry.report), told, command, out)?;
                others.iter().try_for_each(|others| wrapped(others, "    ", out))?;
                if Some(told.code) == last_about_unevenness {
                    entry.even_out.iter().try_for_each(|command| writeln!(out, "    $ {}", printable(command)))?;
                }
            }
        }
        if section[0].severity == Severity::StuckNow {
            writeln!(out, "  For what is in the way of each, run: elbowroom why KIND/NAME -n NAMESPACE")?;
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
