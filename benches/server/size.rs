//! How long `size` takes for one pool of the busy cluster, beside an `audit` of it.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use crate::mark;
use crate::memory::snapshot_file;
use crate::support::busy::Busy;
use crate::support::control_plane::Output;
use crate::support::objects::Edit;
use crate::support::server::elbowroom;
use crate::support::{items, text};

const SIZE: &str = "size --pool karpenter.sh/nodepool=pool-0 -o json";

fn timed(file: &Path, arguments: &str) -> (f64, Value) {
    let started = Instant::now();
    let output = Output::of(elbowroom().args(arguments.split_whitespace()).arg("--snapshot").arg(file), b"");
    assert!(matches!(output.code, Some(0 | 1)), "{output:?}");
    (started.elapsed().as_secs_f64(), output.json())
}

/// Each node of the busy cluster has a pod without a controller, and so cannot go.
fn with_an_owner(object: Value) -> Value {
    if object["kind"] != "Pod" || object["metadata"]["ownerReferences"].is_array() {
        return object;
    }
    let owner = json!({"apiVersion": "example.test/v1", "kind": "Batch", "name": "batch", "controller": true});
    object.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn measure(title: &str, file: &Path) {
    let (auditing, _) = timed(file, "audit -o json");
    for flags in ["", "--node-room cpu=32 memory=128Gi"] {
        let (sizing, output) = timed(file, &format!("{SIZE} {flags}"));
        let counts = items(&output["size"]["counts"]).map(|it| format!("{} {}", text(&it["goal"]), it["nodes"]));
        let (counts, ratio) = (Vec::from_iter(counts).join(", "), mark(sizing / auditing, 10.0));
        println!("| {title} | {flags} | {counts} | {auditing:.1} | {sizing:.1} | {ratio} |");
    }
}

pub fn run() {
    println!("\n| Cluster | Flags | Counts | `audit`, s | `size`, s | Ratio |\n|---|---|---|---|---|---|");
    let busy = Busy { nodes: 5000 };
    measure("Busy", snapshot_file(busy.objects()).path());
    measure("Busy, every pod owned", snapshot_file(busy.objects().map(with_an_owner)).path());
}
