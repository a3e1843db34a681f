//! How long a snapshot takes to load, beside parsing it into nothing, and how long `audit` takes, beside that.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;
use std::time::Instant;

use serde::de::IgnoredAny;

use crate::client::Samples;
use crate::mark;
use crate::memory::snapshot_file;
use crate::support::busy::Busy;
use crate::support::control_plane::Output;
use crate::support::large::Large;
use crate::support::server::elbowroom;

fn seconds<T>(rounds: usize, work: impl Fn() -> T) -> f64 {
    let timed = |_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    };
    Samples((0..rounds).map(timed).collect()).median()
}

fn audit(file: &Path, flags: &[&str]) {
    let output = Output::of(elbowroom().args(["audit", "--snapshot"]).arg(file).args(flags), b"");
    assert!(matches!(output.code, Some(0 | 1)), "{output:?}");
}

/// That namespace has no workload.
fn load(file: &Path) {
    audit(file, &["-n", "exempt"]);
}

fn megabytes(file: &Path) -> f64 {
    file.metadata().unwrap().len() as f64 / 1e6
}

fn of_json(name: &str, file: &Path) {
    let streamed =
        seconds(1, || serde_json::from_reader::<_, IgnoredAny>(BufReader::new(File::open(file).unwrap())).unwrap());
    let whole = seconds(3, || serde_json::from_slice::<IgnoredAny>(&std::fs::read(file).unwrap()).unwrap());
    let (loading, auditing) = (seconds(3, || load(file)), seconds(3, || audit(file, &[])));
    println!(
        "| {name} | {:.0} | {streamed:.1}, {whole:.1} | {loading:.1} | {} | {auditing:.1} | {} | {} |",
        megabytes(file),
        mark(loading / whole.min(streamed), 4.0),
        mark(auditing / loading, 2.0),
        mark(seconds(1, || audit(file, &["--each-node"])), 60.0)
    );
}

fn of_yaml() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let objects: Vec<_> = Busy { nodes: 200 }.objects().collect();
    write!(file, "apiVersion: v1\nitems:\n{}kind: List\n", serde_saphyr::to_string(&objects).unwrap()).unwrap();
    let size = megabytes(file.path());
    println!("\nA YAML dump of {size:.0} MB loads at {:.0} MB a second.", size / seconds(3, || load(file.path())));
}

pub fn run() {
    println!(
        "\n| Cluster | JSON, MB | Into nothing, s: streamed, read whole | Load, s | ÷ the faster | `audit`, s | ÷ load | With `--each-node`, s |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    of_json("busy", snapshot_file(Busy { nodes: 5000 }.objects()).path());
    of_json("roomy", snapshot_file(Large { nodes: 5000 }.objects(true)).path());
    of_yaml();
}
