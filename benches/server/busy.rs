//! Latency and memory on the packed, autoscaled cluster.

use std::path::Path;

use serde_json::json;

use crate::feed::Feed;
use crate::load::{Load, beside_hostile_requests};
use crate::mark;
use crate::memory::{resident, snapshot_file};
use crate::support::busy::Busy;
use crate::support::large::{Large, Request};
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::setting;

fn requests(cluster: Busy, variant: usize) -> Vec<Request> {
    cluster.requests(variant).into_iter().chain(cluster.preempting(variant)).collect()
}

/// The most times the floor that its median and its 99th percentile may take.
fn targets(request: &Request) -> (f64, f64) {
    match request.name {
        name if name.starts_with("preempts") => (20.0, 20.0),
        _ if request.is_sound() => (3.0, 5.0),
        _ => (6.0, 5.0),
    }
}

/// For a profiler: the cluster as a snapshot, and a review of each shape.
fn write_out(cluster: Busy, folder: &Path) {
    std::fs::copy(snapshot_file(cluster.objects()), folder.join("cluster.json")).unwrap();
    let ordinary = requests(cluster, 7).into_iter().map(|it| (it.name, review(&it.object, it.old.as_ref())));
    let hostile = Large { nodes: cluster.nodes }.hostile().into_iter().map(|(name, it)| (name, review(&it, None)));
    for (name, review) in ordinary.chain(hostile) {
        std::fs::write(folder.join(format!("{name}.json")), review.to_string()).unwrap();
    }
}

pub fn run() {
    let cluster = Busy { nodes: setting("NODES", 5000) as usize };
    if let Some(folder) = std::env::var_os("WRITE_TO") {
        return write_out(cluster, Path::new(&folder));
    }
    let feed = Feed::of(cluster.objects());
    let load = Load::new(|variant| requests(cluster, variant), &feed.server);
    let floor = print_latencies("on the busy cluster", &load, &feed.server);
    let [memory, code] = ["VmRSS", "RssFile"].map(|field| resident(&feed.server, field));
    println!("\nResident memory: {} MiB, of which {code:.1} are code", mark(memory, 75.0));
    beside_hostile_requests(&feed.server, &load, floor);
    drop(feed);
    with_daemons(cluster);
    two_spreads();
}

/// Each new node starts with a pod of each DaemonSet.
fn with_daemons(cluster: Busy) {
    let feed = Feed::of(cluster.objects().chain(cluster.daemon_sets(8)));
    let needs_nodes = |it: &Request| it.name == "opted-out" || it.verdicts[0] == "may-stall";
    let load = Load::new(|variant| cluster.requests(variant).into_iter().filter(needs_nodes).collect(), &feed.server);
    print_latencies("beside 8 DaemonSets", &load, &feed.server);
}

/// Returns the floor of `/validate`.
fn print_latencies(title: &str, load: &Load, server: &Server) -> f64 {
    let measured = load.measure(server, setting("ROUNDS", 3000) as usize);
    println!("\n| Request, {title} | Median, µs | ÷ floor | 99th ÷ floor's |\n|---|---|---|---|");
    for (shape, request) in load.shapes.iter().enumerate() {
        let both = |cell: &dyn Fn(usize) -> String| format!("{} / {}", cell(2 * shape), cell(2 * shape + 1));
        println!(
            "| `{}` | {} | {} | {} |",
            request.name,
            both(&|it| format!("{:.0}", measured[it].median())),
            both(&|it| mark(measured[it].median() / measured[it % 2].median(), targets(request).0)),
            both(&|it| mark(measured[it].percentile(99) / measured[it % 2].percentile(99), targets(request).1)),
        );
    }
    measured[1].median()
}

fn two_spreads() {
    let server = Server::on_objects(&nodes(30, 3), &[]);
    let spread = |more| spread_twice(deployment("web", 40).unavailable(0), [1, 1], more);
    let request =
        |name, object, next_rollout| Request { name, object, old: None, verdicts: ["completes", next_rollout] };
    let requests = |_| {
        vec![
            request("plain-3", deployment("web", 3), "completes"),
            request("counting both revisions", spread(json!({})), "may-stall"),
            request("with `matchLabelKeys`", spread(json!({"matchLabelKeys": ["pod-template-hash"]})), "completes"),
        ]
    };
    let load = Load::new(requests, &server);
    let measured = load.measure(&server, 500);
    println!("\n| 40 replicas with two hard spreads, on 30 nodes | Next rollout | ÷ `plain-3` |\n|---|---|---|");
    for (shape, Request { name, verdicts, .. }) in load.shapes.iter().enumerate().skip(1) {
        let [mutate, validate] = [0, 1].map(|it| mark(measured[2 * shape + it].median() / measured[it].median(), 10.0));
        println!("| {name} | `{}` | {mutate} / {validate} |", verdicts[1]);
    }
}
