//! Drains and upgrades, for a person.

use std::collections::BTreeSet;
use std::io::{Result, Write};

use super::text::{BOLD, GREEN, RED, YELLOW, finding, painted, wrapped};
use crate::commands::audit::BlockingBudget;
use crate::commands::rehearse::Rehearsed;
use crate::commands::rehearse::drain::{Drain, Lost};
use crate::commands::rehearse::upgrade::Upgrade;
use crate::commands::report::Report;
use crate::findings::counted;
use crate::findings::wording::lists::some_of;
use crate::rollout::Verdict;

const MOST_PODS: usize = 50;
const MOST_LINES: usize = 40;
const MOST_NAMED: usize = 4;

pub fn write(Rehearsed { drain, drains, upgrade }: &Rehearsed, out: &mut dyn Write) -> Result<()> {
    drain.iter().try_for_each(|drain| drained(drain, out))?;
    for (title, are_zones) in [("Without each node", false), ("Without each zone", true)] {
        let chosen: Vec<_> = drains.iter().flatten().filter(|drain| drain.zone.is_some() == are_zones).collect();
        if !chosen.is_empty() {
            writeln!(out, "\n{}", painted(BOLD, title))?;
            each(&chosen, out)?;
        }
    }
    upgrade.iter().try_for_each(|upgrade| upgraded(upgrade, out))
}

fn listed(title: &str, names: &BTreeSet<String>, out: &mut dyn Write) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let mut shown: Vec<_> = names.iter().take(MOST_PODS).cloned().collect();
    shown.extend((names.len() > MOST_PODS).then(|| format!("and {} more (see -o json)", names.len() - MOST_PODS)));
    writeln!(out, "  {title} ({})", names.len())?;
    wrapped(&shown.join(", "), "    ", out)
}

fn path(lost: &Lost) -> String {
    format!("{}/{}", lost.namespace, lost.name)
}

fn drained(drain: &Drain, out: &mut dyn Write) -> Result<()> {
    let nodes =
        if drain.nodes.len() > MOST_NAMED { counted(drain.nodes.len(), "node") } else { drain.nodes.join(", ") };
    writeln!(out, "\n{}", painted(BOLD, &format!("Without {nodes}")))?;
    for budget in drain.blocking_budgets.iter().chain(&drain.budgets_at_risk) {
        finding("", &budget.finding, out)?;
    }
    drain.not_judged.iter().try_for_each(|found| finding("", found, out))?;
    listed("Pods with nowhere to go", &drain.stranded_pods, out)?;
    listed("Pods that may have nowhere to go, by the order in which they come", &drain.pods_at_risk, out)?;
    for report in drain.workloads.iter().chain(&drain.unjudged_workloads) {
        report.findings.iter().try_for_each(|found| finding(&format!("{report}: "), found, out))?;
    }
    listed("Workloads with all their replicas there", &drain.wholly_lost.iter().map(path).collect(), out)?;
    listed("Pods of other controllers or of none, which are not judged", &drain.unjudged_pods, out)?;
    if drain.verdict == Verdict::Completes && drain.workloads.is_empty() {
        let whose = if drain.unjudged_pods.is_empty() { "Every pod finds" } else { "Every other pod finds" };
        writeln!(out, "  {whose} a node, no rollout is newly blocked, and no budget holds up the drain.")?;
    }
    Ok(())
}

/// It names workloads and not pods, so that like nodes read alike.
fn summary(drain: &Drain) -> String {
    let budgets =
        |budgets: &[BlockingBudget]| budgets.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect();
    let workloads =
        |reports: &[Report]| reports.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect::<Vec<_>>();
    let (several, single): (Vec<_>, Vec<_>) = drain.wholly_lost.iter().partition(|lost| lost.replicas > 1);
    let stranded = drain.stranded_by_owner.iter().map(|(owner, &pods)| format!("{} of {owner}", counted(pods, "pod")));
    let deadlocked = workloads(&drain.workloads).into_iter().filter(|name| !drain.stranded_by_owner.contains_key(name));
    let parts: [(&str, Vec<String>); 8] = [
        ("strands", stranded.collect()),
        ("is blocked by budget", budgets(&drain.blocking_budgets)),
        ("takes every replica of", several.into_iter().map(path).collect()),
        ("blocks the next rollout of", deadlocked.collect()),
        (
            "may strand",
            Vec::from_iter((!drain.pods_at_risk.is_empty()).then(|| "pods, by the order in which they come".into())),
        ),
        ("may be blocked by budget", budgets(&drain.budgets_at_risk)),
        (
            "cannot be judged for",
            if drain.not_judged.is_some() {
                vec!["what could not be read".into()]
            } else if drain.unjudged_workloads.is_empty() && drain.verdict == Verdict::Unknown {
                drain.unjudged_pods.iter().cloned().collect()
            } else {
                workloads(&drain.unjudged_workloads)
            },
        ),
        ("takes the only replica of", single.into_iter().map(path).collect()),
    ];
    let said = parts.into_iter().filter(|(_, names)| !names.is_empty());
    let said: Vec<_> = said.map(|(verb, names)| format!("{verb} {}", some_of(names.into_iter(), MOST_NAMED))).collect();
    if said.is_empty() { "every pod finds a node, and nothing hangs".into() } else { said.join("; ") }
}

/// The drains are sorted, worst first.
fn each(drains: &[&Drain], out: &mut dyn Write) -> Result<()> {
    let mut lines: Vec<(String, Vec<String>)> = Vec::new();
    let mut places = foldhash::HashMap::default();
    for drain in drains {
        let place = *places.entry(summary(drain)).or_insert_with_key(|summary| {
            lines.push((summary.clone(), Vec::new()));
            lines.len() - 1
        });
        lines[place].1.push(drain.zone.as_ref().unwrap_or(&drain.nodes[0]).to_string());
    }
    for (summary, names) in lines.iter().take(MOST_LINES) {
        wrapped(&format!("{}: {summary}.", some_of(names.iter().cloned(), 2 * MOST_NAMED)), "  - ", out)?;
    }
    let rest: usize = lines.iter().skip(MOST_LINES).map(|(_, names)| names.len()).sum();
    if rest > 0 { writeln!(out, "  And {rest} more, none of them worse (see -o json).") } else { Ok(()) }
}

fn upgraded(upgrade: &Upgrade, out: &mut dyn Write) -> Result<()> {
    let colour = match upgrade.verdict {
        Verdict::Completes => GREEN,
        Verdict::Stalls => RED,
        Verdict::MayStall | Verdict::Unknown => YELLOW,
    };
    let title = painted(BOLD, &format!("Replacing {}", counted(upgrade.nodes.len(), "node")));
    writeln!(out, "\n{title}: {} ({} played)", painted(colour, upgrade.verdict.name()), counted(upgrade.runs, "run"))?;
    upgrade.findings.iter().take(MOST_LINES).try_for_each(|found| finding("", found, out))?;
    let rest = upgrade.findings.len().saturating_sub(MOST_LINES);
    if rest > 0 { writeln!(out, "  And {rest} more (see -o json).") } else { Ok(()) }
}
