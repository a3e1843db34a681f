//! How long `audit` takes, beside loading the same cluster and auditing nothing.

use std::time::Instant;

use crate::memory::snapshot_file;
use crate::support::control_plane::Output;
use crate::support::large::Large;
use crate::support::server::elbowroom;

pub fn run() {
    let file = snapshot_file(Large { nodes: 5000 }, true);
    let audit = |flags: &[&str]| {
        let started = Instant::now();
        let output =
            Output::of(elbowroom().args(["audit", "--snapshot"]).arg(file.path()).args(flags), b"").succeeded();
        (started.elapsed().as_secs_f64(), output.stdout.lines().last().unwrap().to_owned())
    };
    let ((loading, _), (whole, summary)) = (audit(&["-n", "exempt"]), audit(&[]));
    println!(
        "\nLoading alone: {loading:.1} s. With the audit: {whole:.1} s, or {:.2} times that. {summary}",
        whole / loading
    );
}
