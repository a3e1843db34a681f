//! Drains, outages and upgrades, for a person.

use std::collections::BTreeSet;
use std::io::{Result, Write};

use super::text::{BOLD, GREEN, RED, YELLOW, finding, painted, wrapped};
use crate::commands::audit::BlockingBudget;
use crate::commands::rehearse::Rehearsed;
use crate::commands::rehearse::drain::{Drain, Lost};
use crate::commands::rehearse::outage::{Hit, Outage};
use crate::commands::rehearse::upgrade::Upgrade;
use crate::commands::report::Report;
use crate::findings::counted;
use crate::findings::finding::printable;
use crate::findings::wording::lists::some_of;
use crate::rollout::Verdict;
use crate::simulate::obstacles::Obstacle;

const MOST_PODS: usize = 50;
const MOST_LINES: usize = 40;
const MOST_NAMED: usize = 4;

pub fn write(Rehearsed { drain, drains, upgrade }: &Rehearsed, out: &mut dyn Write) -> Result<()> {
    drain.iter().try_for_each(|drain| drained(drain, out))?;
    for (title, are_zones) in [("Without each node", false), ("Without each zone", true)] {
        let chosen: Vec<_> = drains.iter().flatten().filter(|drain| drain.zone.is_some() == are_zones).collect();
        if !chosen.is_empty() {
            writeln!(out, "\n{}: what a drain does, and then an outage", painted(BOLD, title))?;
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

fn risk(drain: &Drain) -> &'static str {
    if drain.awaits_uncertain_nodes { "unless a new node comes" } else { "by the order in which they come" }
}

fn drained(drain: &Drain, out: &mut dyn Write) -> Result<()> {
    let nodes =
        if drain.nodes.len() > MOST_NAMED { counted(drain.nodes.len(), "node") } else { drain.nodes.join(", ") };
    writeln!(out, "\n{}", painted(BOLD, &format!("Without {nodes}, in a drain")))?;
    for budget in drain.blocking_budgets.iter().chain(&drain.budgets_at_risk) {
        finding("", &budget.finding, out)?;
    }
    drain.findings.iter().chain(&drain.not_judged).try_for_each(|found| finding("", found, out))?;
    listed("Pods with nowhere to go", &drain.stranded_pods, out)?;
    listed(&format!("Pods that may have nowhere to go, {}", risk(drain)), &drain.pods_at_risk, out)?;
    for report in drain.workloads.iter().chain(&drain.unjudged_workloads) {
        report.findings.iter().try_for_each(|found| finding(&format!("{report}: "), found, out))?;
    }
    listed("Workloads with all their replicas there", &drain.wholly_lost.iter().map(path).collect(), out)?;
    listed("Pods of other controllers or of none, which are not judged", &drain.unjudged_pods, out)?;
    if drain.verdict == Verdict::Completes && drain.workloads.is_empty() {
        let whose = if drain.unjudged_pods.is_empty() { "Every pod finds" } else { "Every other pod finds" };
        writeln!(out, "  {whose} a node, no rollout is newly blocked, and no budget holds up the drain.")?;
    }
    flags(&drain.kubectl_flags, out)?;
    writeln!(out, "\n{}", painted(BOLD, &format!("Without {nodes}, in an outage")))?;
    outage(&drain.outage, out)
}

fn flags(flags: &BTreeSet<&str>, out: &mut dyn Write) -> Result<()> {
    if flags.is_empty() {
        return Ok(());
    }
    writeln!(out, "  kubectl drain needs {}", Vec::from_iter(flags.iter().copied()).join(" "))
}

fn outage(outage: &Outage, out: &mut dyn Write) -> Result<()> {
    let Outage { held_pods, stranded_pods, lost_pods, unjudged_pods, workloads } = outage;
    let lists = [
        ("Pods that are held until their node is back or deleted", held_pods),
        ("Pods with nowhere to go", stranded_pods),
        ("Pods that nothing makes again", lost_pods),
        ("Pods that are not judged, and are counted as serving", unjudged_pods),
    ];
    lists.iter().try_for_each(|(title, pods)| listed(title, pods, out))?;
    let mut worst_first: Vec<_> = workloads.iter().collect();
    worst_first.sort_by_key(|hit| (!hit.goes_down(), !hit.ends_short(), hit.serving_at_once > 0));
    for hit @ Hit { kind, namespace, name, replicas, serving_at_once, serving_in_the_end, .. } in
        worst_first.iter().take(MOST_LINES)
    {
        let line = printable(&format!(
            "{kind} {namespace}/{name}: {serving_at_once} of {replicas} serving at once, and {serving_in_the_end} in the end."
        ));
        writeln!(out, "  {}", if hit.goes_down() { painted(RED, &line) } else { line })?;
    }
    match workloads.len() {
        0 if lists.iter().all(|(_, pods)| pods.is_empty()) => writeln!(out, "  No workload loses a replica."),
        ..=MOST_LINES => Ok(()),
        all => writeln!(out, "  And {} more, none of them worse (see -o json).", all - MOST_LINES),
    }
}

fn outage_summary(Outage { held_pods, stranded_pods, lost_pods, unjudged_pods, workloads }: &Outage) -> String {
    let short = |goes_down| {
        let short = workloads.iter().filter(move |hit| hit.ends_short() && hit.goes_down() == goes_down);
        short.map(|it| format!("{}/{} with {} of {}", it.namespace, it.name, it.serving_in_the_end, it.replicas))
    };
    let short: Vec<_> = short(true).chain(short(false)).collect();
    let stranded = (short.is_empty() && !stranded_pods.is_empty()).then(|| counted(stranded_pods.len(), "pod"));
    let names = |pods: &BTreeSet<String>| pods.iter().cloned().collect();
    let parts = [
        ("leaves", short),
        ("holds", names(held_pods)),
        ("strands", Vec::from_iter(stranded)),
        ("destroys", names(lost_pods)),
        ("cannot be judged for", names(unjudged_pods)),
    ];
    clauses(parts).unwrap_or_else(|| "lets every pod run again".into())
}

/// "strands a; blocks b and c". `None` if no verb has a name.
fn clauses<const N: usize>(parts: [(&str, Vec<String>); N]) -> Option<String> {
    let said = parts.into_iter().filter(|(_, names)| !names.is_empty());
    let said: Vec<_> = said.map(|(verb, names)| format!("{verb} {}", some_of(names.into_iter(), MOST_NAMED))).collect();
    (!said.is_empty()).then(|| said.join("; "))
}

/// It names workloads where it can, so that like nodes read alike.
fn summary(drain: &Drain) -> String {
    let budgets =
        |budgets: &[BlockingBudget]| budgets.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect();
    let workloads =
        |reports: &[Report]| reports.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect::<Vec<_>>();
    let (several, single): (Vec<_>, Vec<_>) = drain.wholly_lost.iter().partition(|lost| lost.replicas > 1);
    let stranded = drain.stranded_by_owner.iter().map(|(owner, &pods)| format!("{} of {owner}", counted(pods, "pod")));
    let deadlocked = workloads(&drain.workloads).into_iter().filter(|name| !drain.stranded_by_owner.contains_key(name));
    let meeting = |is_chosen: fn(&Obstacle) -> bool| {
        drain.obstacles.iter().filter(|met| is_chosen(&met.obstacle)).map(|met| met.pod.clone()).collect()
    };
    let parts = [
        ("waits for ever for", meeting(|it| it.verdict() == Verdict::Stalls)),
        ("strands", stranded.collect()),
        ("is blocked by budget", budgets(&drain.blocking_budgets)),
        ("takes every replica of", several.into_iter().map(path).collect()),
        ("blocks the next rollout of", deadlocked.collect()),
        ("may strand", Vec::from_iter((!drain.pods_at_risk.is_empty()).then(|| format!("pods, {}", risk(drain))))),
        ("may be blocked by budget", budgets(&drain.budgets_at_risk)),
        ("may wait for the finalizer of", meeting(|it| matches!(it, Obstacle::Finalizer(_)))),
        ("destroys ownerless", meeting(|it| *it == Obstacle::Ownerless)),
        ("may not get rid of", meeting(|it| *it == Obstacle::ToleratesTheCordon)),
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
    let of_the_drain = clauses(parts).unwrap_or_else(|| "every drained pod finds a node, and nothing hangs".into());
    format!("{of_the_drain}. An outage {}", outage_summary(&drain.outage))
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
    if rest > 0 {
        writeln!(out, "  And {rest} more, none of them worse (see -o json).")?;
    }
    let all: BTreeSet<_> = drains.iter().flat_map(|drain| drain.kubectl_flags.iter().copied()).collect();
    if !all.is_empty() {
        writeln!(out, "  For some or all, kubectl drain needs {}", Vec::from_iter(all).join(" "))?;
    }
    Ok(())
}

fn upgraded(upgrade: &Upgrade, out: &mut dyn Write) -> Result<()> {
    let colour = match upgrade.verdict {
        Verdict::Completes => GREEN,
        Verdict::Stalls => RED,
        Verdict::MayStall | Verdict::Unknown => YELLOW,
    };
    let verb = if upgrade.gives_back { "Rebooting" } else { "Replacing" };
    let title = painted(BOLD, &format!("{verb} {}", counted(upgrade.nodes.len(), "node")));
    writeln!(out, "\n{title}: {} ({} played)", painted(colour, upgrade.verdict.name()), counted(upgrade.runs, "run"))?;
    upgrade.findings.iter().take(MOST_LINES).try_for_each(|found| finding("", found, out))?;
    let rest = upgrade.findings.len().saturating_sub(MOST_LINES);
    if rest > 0 {
        writeln!(out, "  And {rest} more (see -o json).")?;
    }
    flags(&upgrade.kubectl_flags, out)
}
