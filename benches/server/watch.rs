//! What the server's own audit costs: for a pass, at rest, and to the requests that come meanwhile.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::client::{Client, Samples, post};
use crate::feed::Feed;
use crate::mark;
use crate::memory::{Churn, resident};
use crate::support::large::Large;
use crate::support::objects::{Edit, review};
use crate::support::server::Server;
use crate::support::setting;

/// With the threads that have ended, as the audit's does between passes. Linux counts this in hundredths.
pub fn cpu_seconds(server: &Server) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", server.process.0.id())).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

pub fn run() {
    let cluster = Large { nodes: setting("NODES", 5000) as usize };
    // These shorten the wait between passes, and change nothing within one.
    let feed = Feed::with_flags(cluster, &["--audit=on", "--audit-cpu-percent=25", "--audit-settle-seconds=1"]);
    let server = &feed.server;
    let metric = |name: &str| server.metric(name).unwrap();
    let mut churn = Churn::new(cluster);
    // A scrape costs the server too, so these are few.
    let meanwhile = |passes: f64, work: &mut dyn FnMut()| {
        let started = Instant::now();
        while metric("audit_passes_total") < passes {
            assert!(started.elapsed().as_secs() < 300, "pass {passes} does not end");
            work();
        }
    };
    let nap = &mut || std::thread::sleep(Duration::from_millis(250));
    meanwhile(1.0, nap);
    std::thread::sleep(Duration::from_secs(3));

    // A pod's status is rewritten ten times a second, with nothing in it that bears on a verdict.
    let pod = cluster.objects(false).find(|object| object["kind"] == "Pod").unwrap();
    let (started, before) = (Instant::now(), cpu_seconds(server));
    for beat in 0..100 {
        let pod =
            pod.clone().with(json!({"metadata": {"resourceVersion": "2"}, "status": {"message": beat.to_string()}}));
        feed.send(&format!("{}\n", json!({"type": "MODIFIED", "object": pod})));
        std::thread::sleep(Duration::from_millis(100));
    }
    let at_rest = (cpu_seconds(server) - before) / started.elapsed().as_secs_f64();
    assert_eq!(metric("audit_passes_total"), 1.0, "a heartbeat started a pass");

    let (started, before, memory) = (Instant::now(), cpu_seconds(server), resident(server, "VmRSS"));
    feed.send(&churn.next_event());
    meanwhile(2.0, nap);
    let (cpu, took) = (cpu_seconds(server) - before, started.elapsed().as_secs_f64());
    let grown = resident(server, "VmRSS") - memory;

    let shapes = (0..50).flat_map(|variant| cluster.requests(variant)).filter(|it| it.is_sound());
    let requests: Vec<_> = shapes.map(|it| post("/validate", &review(&it.object, it.old.as_ref()))).collect();
    let mut client = Client::connect(&server.address, &server.ca());
    let mut sample = |samples: &mut Samples| samples.0.extend(requests.iter().map(|request| client.time(request)));
    let [mut usual, mut during] = [(); 2].map(|()| Samples::default());
    (0..15).for_each(|_| sample(&mut usual));
    let busy = metric("audit_busy_seconds_total");
    feed.send(&churn.next_event());
    while metric("audit_busy_seconds_total") == busy {
        nap();
    }
    meanwhile(3.0, &mut || sample(&mut during));
    (0..15).for_each(|_| sample(&mut usual));

    let workloads = metric(r#"cache_objects{kind="Deployment"}"#);
    println!(
        "\n| The server's audit of {workloads} workloads on {} nodes | Measured | Target |\n|---|---|---|",
        cluster.nodes
    );
    println!("| CPU for a pass, s | {} | 10 |", mark(cpu, 10.0));
    println!("| From a change to the end of its pass, s | {took:.1} | |");
    println!("| CPU when nothing changes, % of a core | {} | 2 |", mark(100.0 * at_rest, 2.0));
    println!("| Resident memory before a pass, and its growth, MiB | {memory:.0}, {grown:+.1} | |");
    if !during.0.is_empty() {
        let (usual, during) = (usual.percentile(99), during.percentile(99));
        println!("| `/validate`'s 99th percentile, usually and during a pass, µs | {usual:.0}, {during:.0} | |");
        println!("| The second ÷ the first | {} | 2 |", mark(during / usual, 2.0));
    }
}
