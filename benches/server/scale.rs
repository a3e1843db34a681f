//! What ten times the cluster costs each command, in CPU and in output.

use std::path::Path;

use serde_json::json;

use crate::mark;
use crate::memory::snapshot_file;
use crate::support::busy::Busy;
use crate::support::control_plane::Output;
use crate::support::large::Large;
use crate::support::objects::*;
use crate::support::server::elbowroom;

const COMMANDS: [&str; 8] = [
    "audit -o json",
    "audit --landing -o json",
    "audit --each-node -o json",
    "audit --each-zone -o json",
    "audit --replace-nodes kubernetes.io/hostname -o json",
    "check -f - -o json",
    "check -f - --landing -o json",
    "place -f - --workload web --even-over zone",
];

/// In seconds, of the children that have ended.
fn children_cpu() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// Seconds of CPU, and bytes printed.
fn cost(command: &str, snapshot: &Path, rounds: usize) -> (f64, f64) {
    let release =
        [deployment("web", 30).cpu("250m"), stateful_set("db", 3).apart(HOST), workload("DaemonSet", "agent")];
    let input = list(&release.map(|it| it.with(json!({"metadata": {"namespace": "team-0"}})))).to_string();
    let (before, mut printed) = (children_cpu(), 0);
    for _ in 0..rounds {
        let output = Output::of(elbowroom().args(command.split(' ')).arg("--snapshot").arg(snapshot), input.as_bytes());
        assert!(matches!(output.code, Some(0 | 1)), "{output:?}");
        printed = output.stdout.len() + output.stderr.len();
    }
    ((children_cpu() - before) / rounds as f64, printed as f64)
}

pub fn run() {
    println!("\n| Cluster | Command | CPU at 200 nodes, s | At 2,000 | Ratio | Ratio of the output |");
    println!("|---|---|---|---|---|---|");
    let busy = [200, 2000].map(|nodes| snapshot_file(Busy { nodes }.objects()));
    let roomy = [200, 2000].map(|nodes| snapshot_file(Large { nodes }.objects(true)));
    for (name, [small, large]) in [("busy", busy), ("roomy", roomy)] {
        for command in COMMANDS {
            let (small, large) = (cost(command, small.path(), 3), cost(command, large.path(), 1));
            let ratios = [large.0 / small.0, large.1 / small.1].map(|ratio| mark(ratio, 20.0)).join(" | ");
            println!("| {name} | `{command}` | {:.2} | {:.1} | {ratios} |", small.0, large.0);
        }
    }
}
