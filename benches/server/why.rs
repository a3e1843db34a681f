//! What `why` costs on the busy cluster, beyond reading it.

use std::time::Instant;

use serde_json::json;

use crate::mark;
use crate::memory::snapshot_file;
use crate::support::busy::Busy;
use crate::support::control_plane::Output;
use crate::support::objects::*;
use crate::support::server::elbowroom;
use crate::support::setting;

const ROUNDS: usize = 9;

pub fn run() {
    let everywhere = json!({"labelSelector": {}, "namespaceSelector": {}, "topologyKey": HOST});
    let alone =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [everywhere]}}});
    let stuck = [
        deployment("fragmented", 2).cpu("9"),
        deployment("too-large", 2).cpu("500"),
        deployment("alone", 2).pod(alone),
    ];
    let refused =
        |workload| with_pods_changed(running(workload, "h1", &[0, 0]), |pod| unschedulable(pod, "Insufficient cpu"));
    let without_owner =
        refused(&stuck[0]).pop().unwrap().with(json!({"metadata": {"name": "bare", "ownerReferences": null}}));
    let busy = Busy { nodes: setting("NODES", 5000) as usize };
    let snapshot = snapshot_file(busy.objects().chain(stuck.iter().flat_map(refused)).chain([without_owner]));
    // The first is looked for once the cluster is loaded, and is not found. Without new nodes, the others are stuck.
    let subjects =
        [("missing", 2), ("fragmented-h1-0", 1), ("deployment/too-large", 1), ("deployment/alone", 1), ("bare", 1)];
    let mut seconds = subjects.map(|_| Vec::new());
    for (index, (subject, status)) in (0..ROUNDS).flat_map(|_| subjects.into_iter().enumerate()) {
        let (mut command, began) = (elbowroom(), Instant::now());
        command.args(["why", subject, "-n", NAMESPACE, "--elastic", "no", "--snapshot"]).arg(snapshot.path());
        let output = Output::of(&mut command, b"");
        seconds[index].push(began.elapsed().as_secs_f64());
        assert_eq!(output.code, Some(status), "{output:?}");
        assert!(
            !output.stdout.contains("would take it") && output.stdout.contains("- move ") == (index % 3 == 1),
            "{output:?}"
        );
    }
    let medians = seconds.map(|mut all| *all.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    println!("\n| `why` | Median, s | ÷ the load |\n|---|---|---|");
    for ((subject, _), median) in subjects.into_iter().zip(medians) {
        println!("| `{subject}` | {median:.2} | {} |", mark(median / medians[0], 1.2));
    }
    if let Some(path) = std::env::var_os("WRITE_TO") {
        std::fs::copy(snapshot.path(), path).unwrap();
    }
}
