//! Results for a person.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Result, Write};

use super::Checked;
use crate::cli::landing;
use crate::policy::advice::finding::{Code, Finding, counted, printable};
use crate::policy::offline::audit::{Audited, Severity};
use crate::policy::offline::drain::Drain;
use crate::policy::offline::place::Placement;

const WIDTH: usize = 100;
const MOST_PODS: usize = 50;
const RED: &str = "1;31";
const YELLOW: &str = "33";
const GREEN: &str = "32";
const BOLD: &str = "1";

fn painted(colour: &str, text: &str) -> String {
    let is_wanted =
        std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted { format!("\x1b[{colour}m{}\x1b[0m", printable(text)) } else { printable(text) }
}

fn wrapped(text: &str, first_indent: &str, out: &mut dyn Write) -> Result<()> {
    let options = textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let indent = " ".repeat(first_indent.len());
    writeln!(
        out,
        "{}",
        textwrap::fill(&printable(text), options.initial_indent(first_indent).subsequent_indent(&indent))
    )
}

fn finding(heading: &str, finding: &Finding, out: &mut dyn Write) -> Result<()> {
    let code = painted(if finding.is_a_concern() { YELLOW } else { BOLD }, finding.code.name());
    writeln!(out, "  {}{code}", printable(heading))?;
    wrapped(&finding.message, "    ", out)?;
    finding.fixes.iter().try_for_each(|fix| wrapped(&fix.to_string(), "    fix: ", out))
}

fn drawn(drawing: &str, out: &mut dyn Write) -> Result<()> {
    let mut lines = (!drawing.is_empty()).then_some("").into_iter().chain(drawing.lines());
    lines.try_for_each(|line| writeln!(out, "{}", format!("  {}", printable(line)).trim_end()))
}

pub fn checked(results: &[Checked], out: &mut dyn Write) -> Result<()> {
    for result @ Checked { document, report, fails, drawing } in results {
        let next_rollout =
            report.next_rollout.map(|verdict| format!(", next rollout {}", verdict.name())).unwrap_or_default();
        let verdicts =
            painted(if *fails { RED } else { GREEN }, &format!("apply {}{next_rollout}", report.apply.name()));
        writeln!(out, "{}: {verdicts} (webhook: {})", painted(BOLD, &report.to_string()), report.action.name())?;
        for found in &report.findings {
            finding(&format!("{}:{}: ", document.file, result.line_of(found)), found, out)?;
        }
        drawn(drawing, out)?;
        report.landing.iter().try_for_each(|forecast| drawn(&landing::draw(forecast.as_ref()), out))?;
        if matches!(report.landing, Some(Some(_)))
            && report.findings.iter().any(|found| found.code == Code::SpreadInjected)
        {
            wrapped(
                "This is the manifest as written. For the landing with the webhook's spread, check the output of -o yaml.",
                "  ",
                out,
            )?;
        }
        writeln!(out)?;
    }
    writeln!(
        out,
        "{} checked, {} failed.",
        counted(results.len(), "workload"),
        results.iter().filter(|result| result.fails).count()
    )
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

pub fn audited(entries: &[Audited], drain: Option<&Drain>, out: &mut dyn Write) -> Result<()> {
    for section in entries.chunk_by(|a, b| a.severity == b.severity) {
        let (colour, title) = match section[0].severity {
            Severity::StuckNow => (RED, "Stuck now"),
            Severity::NextRolloutStalls => (RED, "The next rollout will stall"),
            Severity::MayStall => (YELLOW, "A rollout may stall"),
            Severity::NoSpareNode => (YELLOW, "No spare node"),
            Severity::PiledUp => (YELLOW, "Piled up"),
            Severity::Advice => (BOLD, "Other findings"),
            Severity::Healthy => continue,
        };
        writeln!(out, "{}", painted(colour, &format!("{title} ({})", section.len())))?;
        for entry in section {
            let mut command = entry.kubectl_patch.as_ref();
            for told in &entry.report.findings {
                finding(&format!("{}: ", entry.report), told, out)?;
                if let Some(command) = command.take_if(|_| !told.fixes.is_empty()) {
                    writeln!(out, "    $ {}", printable(command))?;
                }
                for command in entry.even_out.iter().filter(|_| told.code == Code::ReplicasPiledUp) {
                    writeln!(out, "    $ {}", printable(command))?;
                }
            }
        }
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
    writeln!(out, "{} audited, {healthy} with no finding.", counted(entries.len(), "workload"))?;
    drain.map_or(Ok(()), |drain| drained(drain, out))
}

fn pods(title: &str, pods: &BTreeSet<String>, out: &mut dyn Write) -> Result<()> {
    let mut shown: Vec<_> = pods.iter().take(MOST_PODS).cloned().collect();
    shown.extend((pods.len() > MOST_PODS).then(|| format!("and {} more (see -o json)", pods.len() - MOST_PODS)));
    if pods.is_empty() {
        Ok(())
    } else {
        writeln!(out, "  {title} ({})", pods.len()).and_then(|()| wrapped(&shown.join(", "), "    ", out))
    }
}

fn drained(drain: &Drain, out: &mut dyn Write) -> Result<()> {
    let nodes = if drain.nodes.len() > 4 { counted(drain.nodes.len(), "node") } else { drain.nodes.join(", ") };
    writeln!(out, "\n{}", painted(BOLD, &format!("Without {nodes}")))?;
    drain.blocking_budgets.iter().try_for_each(|budget| finding("", &budget.finding, out))?;
    pods("Pods with nowhere to go", &drain.stranded_pods, out)?;
    for report in drain.workloads.iter().chain(&drain.unjudged_workloads) {
        report.findings.iter().try_for_each(|found| finding(&format!("{report}: "), found, out))?;
    }
    pods("Pods of other controllers or of none, which are not judged", &drain.unjudged_pods, out)?;
    if !drain.fails() && drain.workloads.is_empty() {
        let whose = if drain.unjudged_pods.is_empty() { "Every pod finds" } else { "Every other pod finds" };
        writeln!(out, "  {whose} a node, no rollout is newly blocked, and no budget holds up the drain.")?;
    }
    Ok(())
}
