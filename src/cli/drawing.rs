//! `--explain`: a rollout as a table, with a column for each node or kind of node and a row for each step.

use std::collections::BTreeMap;

use crate::cluster::meta::ZONE_KEY;
use crate::cluster::topology::{NodeSet, ids};
use crate::cluster::workload::WorkloadKind;
use crate::placement::refusals;
use crate::placement::rules::Refusal;
use crate::placement::scene::{KindId, Resident};
use crate::policy::assessor::Assessor;
use crate::policy::explain::describe;
use crate::policy::finding::counted;
use crate::rollout::trace::{Frame, Trace, Wish};
use crate::rollout::{Phase, Plan, Simulation, Verdict};

/// With more nodes than this, a column stands for all of one kind.
const MOST_COLUMNS: usize = 9;
const MOST_ROWS: usize = 12;

struct Column {
    zone: String,
    name: String,
    nodes: NodeSet,
}

pub fn draw(assessor: &Assessor) -> String {
    let plan = Plan::of(assessor.workload());
    let verdicts = assessor.today.verdicts(plan);
    let simulation = assessor.today.after_preemption().filter(|_| verdicts.apply != Verdict::Unknown);
    let Some(simulation) = simulation else { return String::new() };
    let through = verdicts.trouble().map_or(Phase::NextRollout, |(phase, _)| phase);
    if assessor.workload().id.kind == WorkloadKind::DaemonSet {
        return verdicts.trouble().map(|_| daemon_set(simulation, through)).unwrap_or_default();
    }
    let Some(trace) = simulation.trace(plan, Wish { through, seeks_a_stall: verdicts.trouble().is_some() }) else {
        return "The rollout is too large to draw.\n".into();
    };
    let phase = if trace.phase == Phase::Apply { "The apply" } else { "The next rollout" };
    let mut text = format!("{phase}, in one possible order (o: an old pod, N: a new one):\n\n");
    text += &table(simulation, &trace);
    let Frame { pods, waiting } = trace.frames.last().cloned().unwrap_or_default();
    match waiting.iter().max_by_key(|(kind, _)| kind).filter(|_| trace.sticks) {
        Some((kind, pin)) => {
            text += &why_not(simulation, refusals::of_every_node(&simulation.scene, *kind, &pods, pin.as_ref()))
        }
        None if trace.sticks => text += "\nThe next pod is never created.\n",
        None => {}
    }
    text
}

/// The nodes that should run a pod and refuse it, beside the pod that is there.
fn daemon_set(simulation: &Simulation, phase: Phase) -> String {
    let (targets, kind) = (simulation.pod().daemon_targets(simulation.question.nodes), simulation.kind(phase));
    let pods = match phase {
        _ if simulation.question.workload.strategy.max_surge.is_zero() => Vec::new(),
        Phase::Apply => simulation.scene.residents.clone(),
        Phase::NextRollout => {
            ids(&targets).map(|node| Resident { node, kind: simulation.kind(Phase::Apply) }).collect()
        }
    };
    let mut refusals = refusals::of_every_node(&simulation.scene, kind, &pods, None);
    refusals.retain_mut(|(_, nodes)| (nodes.intersect_with(&targets), !nodes.is_clear()).1);
    if refusals.is_empty() { String::new() } else { why_not(simulation, refusals).trim_start().into() }
}

fn columns(simulation: &Simulation) -> Vec<Column> {
    let (nodes, usable) = (simulation.question.nodes, simulation.scene.survey(simulation.kind(Phase::Apply)).0);
    let has_zones = nodes.topology(ZONE_KEY).is_some_and(|zones| zones.domain_count() <= MOST_COLUMNS);
    let (is_summed, mut groups) = (nodes.count() > MOST_COLUMNS, BTreeMap::<_, NodeSet>::new());
    for (id, node) in nodes.iter() {
        let zone = node.labels.get(ZONE_KEY).filter(|_| has_zones).map(ToString::to_string).unwrap_or_default();
        let name = if !is_summed {
            nodes.name(id)
        } else if usable.contains(id as usize) {
            "usable"
        } else {
            "unusable"
        };
        groups.entry((zone, name.len(), name)).or_default().grow_and_insert(id as usize);
    }
    let label =
        |name: &str, nodes: &NodeSet| if is_summed { format!("{} {name}", nodes.count_ones(..)) } else { name.into() };
    groups.into_iter().map(|((zone, _, name), nodes)| Column { zone, name: label(name, &nodes), nodes }).collect()
}

fn table(simulation: &Simulation, trace: &Trace) -> String {
    let columns = columns(simulation);
    let marks = |kinds: Vec<KindId>| {
        let old = kinds.iter().filter(|&&kind| simulation.is_outgoing(kind, trace.phase)).count();
        let run = |count: usize, mark: &str| if count > 3 { format!("{count}{mark} ") } else { mark.repeat(count) };
        if kinds.is_empty() { ".".into() } else { (run(old, "o") + &run(kinds.len() - old, "N")).trim_end().to_owned() }
    };
    let row = |first: String, cells: &dyn Fn(&Column) -> String, last: String| -> Vec<String> {
        [first].into_iter().chain(columns.iter().map(cells)).chain([last]).collect()
    };
    let mut rows = vec![
        row(String::new(), &|it| it.zone.clone(), String::new()),
        row("step".into(), &|it| it.name.clone(), "waiting".into()),
    ];
    for (index, frame) in trace.frames.iter().enumerate() {
        let on = |column: &Column| {
            marks(
                frame.pods.iter().filter(|pod| column.nodes.contains(pod.node as usize)).map(|pod| pod.kind).collect(),
            )
        };
        let end = if index + 1 < trace.frames.len() {
            ""
        } else if trace.sticks {
            "  <- stuck"
        } else {
            "  <- done"
        };
        if index < 2 || index + MOST_ROWS - 2 >= trace.frames.len() {
            rows.push(row(
                (index + 1).to_string(),
                &on,
                marks(frame.waiting.iter().map(|(kind, _)| *kind).collect()) + end,
            ));
        } else if index == 2 {
            rows.push(vec!["...".into()]);
        }
    }
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        row.iter().enumerate().map(|(column, cell)| format!("  {cell:<0$}", width(column))).collect::<String>()
    };
    rows.iter().map(line).filter(|line| !line.trim().is_empty()).map(|line| format!("{}\n", line.trim_end())).collect()
}

fn why_not(simulation: &Simulation, refusals: Vec<(Refusal, NodeSet)>) -> String {
    let line = |(why, nodes): (Refusal, NodeSet)| {
        let mut names: Vec<_> = ids(&nodes).map(|id| simulation.question.nodes.name(id).as_str()).collect();
        names.sort_unstable();
        let who = if names.len() > 4 { counted(names.len(), "node") } else { names.join(", ") };
        format!("  {who} {}\n", describe(&why, names.len()))
    };
    format!("\nWhy each node refuses the waiting pod:\n{}", refusals.into_iter().map(line).collect::<String>())
}
