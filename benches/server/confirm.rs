//! What a denial and a repair cost through a real API server, and what the server asks of it at rest.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::client::Samples;
use crate::mark;
use crate::real::with_cluster;
use crate::support::control_plane::{ControlPlane, collection_of};
use crate::support::large::Large;
use crate::support::objects::*;
use crate::support::{Process, wait_until};

const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const IDLE_MINUTES: u64 = 3;

/// Plain, denied and repaired.
fn creates(cluster: Large, variant: usize) -> [Value; 3] {
    let requests = cluster.requests(variant);
    let named = |name| requests.iter().find(|request| request.name == name).unwrap().object.clone();
    // `kubectl apply` would record the default strategy as written, which rules out a repair.
    let deadlock = named("zone-apart-3-deadlock").spec(json!({"strategy": null}));
    [named("plain-3"), deadlock.clone().unavailable(0), deadlock]
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn outcome(plane: &ControlPlane, object: &Value) -> &'static str {
    let reply = plane.call("POST", &format!("{}?dryRun=All", collection_of(object)), object);
    match reply.is_ok() {
        false if reply.body.contains("[rollout-deadlock]") => "denied",
        false => panic!("{reply:?}"),
        true if reply.warnings.iter().any(|warning| warning.contains("[repaired]")) => "repaired",
        true => "plain",
    }
}

pub fn run() {
    println!("\n| Nodes | Plain, ms | Denied, ms | Repaired, ms | Nodes' metadata, ms | Against | Denied | Repaired |");
    println!("|---|---|---|---|---|---|---|---|");
    let mut notes = String::new();
    for nodes in [100, 5000] {
        let cluster = Large { nodes };
        let plane = with_cluster(cluster);
        let server = plane.install(&["--audit=on"]);
        wait_until("it leads, and has judged", || server.metric("audit_passes_total") > Some(0.0));
        beside_writes(&plane, || {
            let [plain, denied, repaired, list] = medians(&plane, cluster);
            let (against, base, most) = if nodes == 100 { ("plain", plain, 10.0) } else { ("the list", list, 2.0) };
            let times = format!("{plain:.1} | {denied:.1} | {repaired:.1} | {list:.1}");
            println!(
                "| {nodes} | {times} | {against} | {} | {} |",
                mark(denied / base, most),
                mark(repaired / base, most)
            );
            notes += &at_kubectl(&plane, cluster);
            if nodes == 100 {
                notes += &beside_busy_processes(&plane, cluster);
            }
        });
        if nodes == 100 {
            let before = plane.requests_by_the_server();
            std::thread::sleep(Duration::from_secs(60 * IDLE_MINUTES));
            let rate = (plane.requests_by_the_server() - before) as f64 / IDLE_MINUTES as f64;
            notes += &format!("An idle leader's API requests a minute: {}\n", mark(rate, 60.0));
        }
    }
    print!("\n{notes}");
}

/// No real etcd stands still, and a consistent read from one that does is cheaper.
fn beside_writes(plane: &ControlPlane, measure: impl FnOnce() + Send) {
    let lease = in_namespace(object("coordination.k8s.io/v1", "Lease", "beat"), "default");
    assert!(plane.try_put(&lease).is_ok());
    std::thread::scope(|scope| {
        let measuring = scope.spawn(measure);
        for beat in (0..).take_while(|_| !measuring.is_finished()) {
            plane.patch(&lease, json!({}).labelled("beat", &format!("{beat}")));
            std::thread::sleep(Duration::from_millis(100));
        }
    });
}

fn medians(plane: &ControlPlane, cluster: Large) -> [f64; 4] {
    let mut samples = <[Samples; 4]>::default();
    for variant in 0..100 {
        for (index, (object, expected)) in
            creates(cluster, variant).iter().zip(["plain", "denied", "repaired"]).enumerate()
        {
            samples[index].0.push(milliseconds(|| assert_eq!(outcome(plane, object), expected)));
        }
        samples[3].0.push(milliseconds(|| assert!(plane.get_as(METADATA, "/api/v1/nodes").is_ok())));
    }
    samples.map(|it| it.median())
}

fn at_kubectl(plane: &ControlPlane, cluster: Large) -> String {
    let mut samples = <[Samples; 3]>::default();
    for variant in 0..20 {
        for (index, object) in creates(cluster, variant).iter().enumerate() {
            let apply = || plane.kubectl_on("apply --dry-run=server", object).code;
            samples[index].0.push(milliseconds(|| assert_eq!(apply(), Some((index == 1).into()))));
        }
    }
    let [plain, denied, repaired] = samples.map(|it| it.median());
    let nodes = cluster.nodes;
    format!("`kubectl apply` on {nodes} nodes, ms: {plain:.0} plain, {denied:.0} denied, {repaired:.0} repaired\n")
}

fn beside_busy_processes(plane: &ControlPlane, cluster: Large) -> String {
    let _busy = [(); 8].map(|()| Process(Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap()));
    let admitted = (0..200).filter(|&variant| outcome(plane, &creates(cluster, variant)[1]) != "denied").count();
    format!("Certain deadlocks admitted, of 200, beside eight busy processes: {admitted}\n")
}
