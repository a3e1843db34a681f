//! `--explain`: a rollout as a table, with a column for each node or kind of node and a row for each step.

use std::collections::BTreeMap;

use super::table::table;
use crate::assessment::Assessor;
use crate::cluster::{NodeSet, ZONE_KEY, ids};
use crate::findings::counted;
use crate::findings::wording::refusals::describe;
use crate::prove::trace::Frame;
use crate::prove::{Trace, TraceGoal};
use crate::rollout::{Phase, Simulation, Verdict};
use crate::scheduler::constraints::{PodTypeId, Resident};
use crate::scheduler::{Refusal, Refusals};

/// With more nodes than this, a column stands for all of one kind.
const MOST_COLUMNS: usize = 9;
const MOST_ROWS: usize = 12;

struct Column {
    zone: String,
    name: String,
    nodes: NodeSet,
}

pub fn draw(assessor: &Assessor) -> String {
    let forecast = assessor.today.forecast(assessor.plan());
    let Some(simulation) = assessor.today.after_preemption() else { return String::new() };
    if forecast.apply == Verdict::Unknown {
        return String::new();
    }
    let has_trouble = forecast.trouble().is_some();
    let through = forecast.trouble().map_or(Phase::NextRollout, |(phase, _)| phase);
    if let Some(targets) = assessor.controller().target_nodes(simulation) {
        return if has_trouble { refusing_targets(simulation, &targets, through) } else { String::new() };
    }
    let goal = TraceGoal { through, seeks_a_stall: has_trouble };
    let Some(trace) = assessor.controller().trace(simulation, assessor.plan(), goal) else {
        return "The rollout is too large to draw.\n".into();
    };
    let phase = if trace.phase == Phase::Apply { "The apply" } else { "The next rollout" };
    let mut text = format!("{phase}, in one possible order (o: an old pod, N: a new one):\n\n");
    text += &table(&rows(simulation, &trace));
    if !trace.sticks {
        return text;
    }
    let Frame { mut pods, waiting } = trace.frames.last().cloned().unwrap_or_default();
    pods.sort_unstable();
    match waiting.iter().max_by_key(|(pod, _)| pod) {
        Some((pod, pin)) => {
            let mut exclusions = simulation.model.explain(*pod, &pods, pin.as_ref());
            // The filters do not know which volumes the other ordinals have left.
            if !simulation.model.context.claim_templates.is_empty() {
                exclusions.refuse(Refusal::NoVolume(None), simulation.question.nodes.all());
            }
            text += &why_not(simulation, exclusions.refusals);
        }
        None => text += "\nThe next pod is never created.\n",
    }
    text
}

/// The nodes that should each run a pod and refuse it, beside the pod that is there.
fn refusing_targets(simulation: &Simulation, targets: &NodeSet, phase: Phase) -> String {
    let mut pods = match phase {
        _ if simulation.question.workload.strategy.max_surge.is_zero() => Vec::new(),
        Phase::Apply => simulation.model.own.residents.clone(),
        Phase::NextRollout => {
            ids(targets).map(|node| Resident { node, pod_type: simulation.incoming(Phase::Apply) }).collect()
        }
    };
    pods.sort_unstable();
    let mut refusals = simulation.model.explain(simulation.incoming(phase), &pods, None).refusals;
    refusals.iter_mut().for_each(|(_, nodes)| nodes.intersect_with(targets));
    refusals.retain(|(_, nodes)| !nodes.is_clear());
    if refusals.is_empty() { String::new() } else { why_not(simulation, refusals).trim_start().into() }
}

fn columns(simulation: &Simulation) -> Vec<Column> {
    let nodes = simulation.question.nodes;
    let usable = simulation.model.survey(simulation.incoming(Phase::Apply)).open;
    let has_zones = nodes.topology(ZONE_KEY).is_some_and(|zones| zones.domain_count() <= MOST_COLUMNS);
    let is_summed = nodes.count() > MOST_COLUMNS;
    let mut groups = BTreeMap::<_, NodeSet>::new();
    for (id, node) in nodes.iter() {
        let zone = match node.labels.get(ZONE_KEY) {
            Some(zone) if has_zones => zone.to_string(),
            _ => String::new(),
        };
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

fn rows(simulation: &Simulation, trace: &Trace) -> Vec<Vec<String>> {
    let columns = columns(simulation);
    let marks = |pods: Vec<PodTypeId>| {
        let old = pods.iter().filter(|&&pod| simulation.is_outgoing(pod, trace.phase)).count();
        let run = |count: usize, mark: &str| if count > 3 { format!("{count}{mark} ") } else { mark.repeat(count) };
        if pods.is_empty() { ".".into() } else { (run(old, "o") + &run(pods.len() - old, "N")).trim_end().to_owned() }
    };
    let row = |first: String, cells: &dyn Fn(&Column) -> String, last: String| -> Vec<String> {
        [first].into_iter().chain(columns.iter().map(cells)).chain([last]).collect()
    };
    let mut rows = vec![
        row(String::new(), &|column| column.zone.clone(), String::new()),
        row("step".into(), &|column| column.name.clone(), "waiting".into()),
    ];
    for (index, frame) in trace.frames.iter().enumerate() {
        let on = |column: &Column| {
            let pods = frame.pods.iter().filter(|pod| column.nodes.contains(pod.node as usize));
            marks(pods.map(|pod| pod.pod_type).collect())
        };
        let end = if index + 1 < trace.frames.len() {
            ""
        } else if trace.sticks {
            "  <- stuck"
        } else {
            "  <- done"
        };
        if index < 2 || index + MOST_ROWS - 2 >= trace.frames.len() {
            let waiting = marks(frame.waiting.iter().map(|(pod, _)| *pod).collect());
            rows.push(row((index + 1).to_string(), &on, waiting + end));
        } else if index == 2 {
            rows.push(vec!["...".into()]);
        }
    }
    rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
    rows
}

fn why_not(simulation: &Simulation, refusals: Refusals) -> String {
    let line = |(why, nodes): (Refusal, NodeSet)| {
        let mut names: Vec<_> = ids(&nodes).map(|id| simulation.question.nodes.name(id).as_str()).collect();
        names.sort_unstable();
        let who = if names.len() > 4 { counted(names.len(), "node") } else { names.join(", ") };
        format!("  {who} {}\n", describe(&why, names.len()))
    };
    format!("\nWhy each node refuses the waiting pod:\n{}", refusals.into_iter().map(line).collect::<String>())
}
