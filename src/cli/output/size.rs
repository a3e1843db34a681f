//! A pool's size, for a person.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Result, Write};

use super::table::table;
use super::text::{BOLD, GREEN, RED, finding, painted, wrapped};
use crate::cluster::{Selector, Text};
use crate::commands::size::{Count, Goal, Size, Usage};
use crate::findings::counted;
use crate::findings::finding::printable;
use crate::findings::wording::lists::some_of;

const MOST_COMMANDS: usize = 40;

pub fn purpose(goal: Goal) -> &'static str {
    match goal {
        Goal::Run => "to run",
        Goal::Roll => "to roll",
        Goal::SurviveNode => "to survive a node",
        Goal::SurviveZone => "to survive a zone",
    }
}

/// `pool` is `None` for a new cluster.
pub fn write(size: &Size, pool: Option<&Selector>, is_at_peak: bool, out: &mut dyn Write) -> Result<()> {
    let whose = match pool {
        None => "A new cluster".into(),
        Some(all) if all.is_empty() => "The cluster".into(),
        Some(pool) => format!("Pool {pool}"),
    };
    let purpose = format!("{}{}", purpose(size.goal), if is_at_peak { " at its peak" } else { "" });
    let headline = match size.nodes {
        Some(nodes) if pool.is_some() => {
            painted(GREEN, &format!("{whose} takes {} {purpose}, and has {}.", counted(nodes, "node"), size.today))
        }
        Some(nodes) => painted(GREEN, &format!("{whose} takes {} {purpose}.", counted(nodes, "node"))),
        None => painted(RED, &format!("{whose} has no count that is enough {purpose}.")),
    };
    writeln!(out, "{headline}")?;
    let before = size.machine_today.as_ref().map(|today| format!(" Today's have {today}.")).unwrap_or_default();
    wrapped(&format!("For its pods, each node has {}.{before}", size.machine), "  ", out)?;
    if let Some(why) = &size.only_likely {
        wrapped(&format!("The count is only likely: {why}."), "  ", out)?;
    } else if size.nodes.is_some() {
        writeln!(out, "  It held in all {} runs, and with picks against the scheduler's scores.", size.runs)?;
    }
    if !size.counts.is_empty() {
        counts(size, out)?;
    }
    let limit = if size.nodes.is_some() { "What stops one fewer" } else { "Why no count will do" };
    for (title, findings) in [(limit, &size.limited_by), ("Also", &size.findings)] {
        if !findings.is_empty() {
            writeln!(out, "\n{}", painted(BOLD, title))?;
        }
        findings.iter().try_for_each(|found| finding("", found, out))?;
    }
    steps(size, out)
}

fn counts(size: &Size, out: &mut dyn Write) -> Result<()> {
    let all = size.counts.iter().map(|count| &count.zones).chain([&size.zones_today]);
    let mut zones: BTreeSet<_> = all.flat_map(BTreeMap::keys).collect();
    if zones.iter().all(|zone| zone.is_empty()) {
        zones.clear();
    }
    let row = |title: &str, nodes: String, by_zone: &BTreeMap<Text, usize>, Usage { cpu, memory }| {
        let in_zones = zones.iter().map(|&zone| by_zone.get(zone).map_or("-".into(), usize::to_string));
        let usage = [cpu, memory].map(|percent| percent.map_or("-".into(), |percent| format!("{percent}%")));
        [title.into(), nodes].into_iter().chain(in_zones).chain(usage).collect::<Vec<String>>()
    };
    let names = zones.iter().map(|zone| if zone.is_empty() { "no zone" } else { zone.as_str() });
    let mut rows = vec![["", "nodes"].into_iter().chain(names).chain(["cpu", "memory"]).map(String::from).collect()];
    rows.extend((size.today > 0).then(|| row("today", size.today.to_string(), &size.zones_today, size.usage_today)));
    let (mut footnotes, mut named) = (Vec::new(), BTreeSet::new());
    for Count { goal, nodes, zones, usage, except } in &size.counts {
        let mark = if except.is_empty() { "" } else { "*" };
        rows.push(row(purpose(*goal), nodes.map_or("none".into(), |it| format!("{it}{mark}")), zones, *usage));
        let news: Vec<_> = except.iter().filter(|&subject| named.insert(subject)).map(ToString::to_string).collect();
        if !news.is_empty() {
            footnotes.push(format!("No count is enough for {} {}.", some_of(news.into_iter(), 3), purpose(*goal)));
        }
    }
    if size.counts.iter().all(|count| count.goal != Goal::SurviveZone) {
        rows.push(row(purpose(Goal::SurviveZone), "none".into(), &BTreeMap::new(), Usage::default()));
        rows.push(vec!["The pool is not in several zones.".into()]);
    } else if size.has_neighbours {
        rows.push(vec![
            "The loss of a zone hits other pools too, and their pods get room here if they can use it.".into(),
        ]);
    }
    write!(out, "\n{}", table(&rows))?;
    footnotes.iter().try_for_each(|footnote| wrapped(footnote, "  * ", out))
}

fn steps(Size { add, remove, not_ready, commands, deletes_local_data, .. }: &Size, out: &mut dyn Write) -> Result<()> {
    if add.is_empty() && remove.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{}", painted(BOLD, "To get there"))?;
    if !add.is_empty() {
        let in_zone = |(zone, &nodes): (&Text, &usize)| match zone.as_str() {
            "" => counted(nodes, "node"),
            zone => format!("{} in {zone}", counted(nodes, "node")),
        };
        let first = if remove.is_empty() { "Add" } else { "First add" };
        wrapped(&format!("{first} {}.", some_of(add.iter().map(in_zone), usize::MAX)), "  ", out)?;
    }
    if !not_ready.is_empty() {
        let names = some_of(not_ready.iter().map(Text::to_string), MOST_COMMANDS);
        wrapped(&format!("Delete what is not Ready, once its machine is surely off: {names}."), "  ", out)?;
    }
    if commands.is_empty() {
        return Ok(());
    }
    let price = if *deletes_local_data { " Pods lose what they keep in an emptyDir." } else { "" };
    let advice = "Run these in turn, and stop at one that fails. Then take the machines out of their group.";
    wrapped(&format!("{advice}{price}"), "  ", out)?;
    commands.iter().take(MOST_COMMANDS).try_for_each(|command| writeln!(out, "  $ {}", printable(command)))?;
    match commands.len() {
        ..=MOST_COMMANDS => Ok(()),
        all => writeln!(out, "  And {} more (see -o json).", all - MOST_COMMANDS),
    }
}
