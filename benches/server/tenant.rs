//! What one tenant's objects and requests can cost the rest.

use serde_json::{Map, Value, json};

use crate::client::{Client, Samples, post};
use crate::feed::Feed;
use crate::mark;
use crate::memory::resident;
use crate::support::large::Large;
use crate::support::objects::*;
use crate::support::server::Server;

const CLUSTER: Large = Large { nodes: 500 };
const MOST_MEBIBYTES: f64 = 256.0;

pub fn run() {
    beside_repellers();
    after_a_restart();
    beside_bodies();
}

fn peak(server: &Server) -> String {
    mark(resident(server, "VmHWM"), MOST_MEBIBYTES)
}

/// The cluster, and copies of one object under different names.
fn feed_with(count: usize, object: Value) -> Feed {
    let kind = object["kind"].clone();
    let json = object.with(json!({"metadata": {"name": "copy-@COPY"}})).to_string();
    Feed::with(CLUSTER, &kind, (0..count).map(|index| json.replace("@COPY", &index.to_string())).collect())
}

fn gated() -> Value {
    pod("gated", "gated", 0).spec(json!({"nodeName": null, "schedulingGates": [{"name": "example.test/never"}]}))
}

/// Each term reaches every namespace, and no index can rule it out.
fn repelling(pod: Value, terms: usize) -> Value {
    let term = |index| {
        let absent = json!({"key": format!("key-{index}"), "operator": "Exists"});
        json!({"topologyKey": HOST, "namespaceSelector": {}, "labelSelector": {"matchExpressions": [absent]}})
    };
    pod.spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: (0..terms).map(term).collect::<Vec<_>>()}}}))
}

fn ordinary_request() -> Vec<u8> {
    let request = CLUSTER.requests(0).into_iter().find(|request| request.name == "host-apart-3").unwrap();
    post("/validate", &review(&request.object, None))
}

fn time_ordinary(server: &Server, samples: &mut Samples) {
    let request = ordinary_request();
    let mut client = Client::connect(&server.address, &server.ca());
    samples.0.extend((0..200).map(|_| client.time(&request)));
    assert_eq!(client.last_response()["auditAnnotations"]["next-rollout"], "completes");
}

fn beside_repellers() {
    println!(
        "\n| 40 pods | Cut down | Another namespace's `host-apart-3`, median µs | ÷ without them |\n|---|---|---|---|"
    );
    let alone = Feed::start(CLUSTER);
    for (name, hostile) in [
        ("gated, 10,000 anti-affinity terms each", repelling(gated(), 10_000)),
        ("running, 10,000 terms each", repelling(pod("running", "running", 0), 10_000)),
        ("running, 60 terms each", repelling(pod("running", "running", 0), 60)),
    ] {
        let feed = feed_with(40, hostile);
        let [mut without, mut with] = <[Samples; 2]>::default();
        for _ in 0..10 {
            time_ordinary(&alone.server, &mut without);
            time_ordinary(&feed.server, &mut with);
        }
        let cut = feed.server.metric("oversized_objects_total").unwrap();
        println!("| {name} | {cut} | {:.0} | {} |", with.median(), mark(with.median() / without.median(), 1.5));
    }
}

fn after_a_restart() {
    let labelled = |count| {
        let labels: Map<_, _> = (0..count).map(|index| (format!("key-{index}"), "@COPY".into())).collect();
        gated().with(json!({"metadata": {"labels": labels}}))
    };
    let selecting = |kind, count| {
        let values = json!({"key": "pool", "operator": "In", "values": vec!["a"; count]});
        let required = json!({REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [values]}]}});
        workload(kind, "copy").pod(json!({"affinity": {"nodeAffinity": required}}))
    };
    let padded = json!([{"name": "main", "env": [{"name": "PADDING", "value": "x".repeat(1_000_000)}]}]);
    println!("\n| 450 objects at a start | Each, kB | Cut down | Peak, MiB |\n|---|---|---|---|");
    for (name, hostile) in [
        ("Pods with a long environment value", gated().spec(json!({"containers": padded}))),
        ("Pods with anti-affinity terms", repelling(gated(), 7000)),
        ("Pods with labels", labelled(55_000)),
        ("Pods with fewer labels", labelled(800)),
        ("Deployments with node affinity", selecting("Deployment", 250_000)),
        ("Deployments with less of it", selecting("Deployment", 6000)),
        ("ReplicaSets with node affinity", selecting("ReplicaSet", 250_000)),
    ] {
        let kilobytes = hostile.to_string().len() / 1000;
        let feed = feed_with(450, hostile);
        let cut = feed.server.metric("oversized_objects_total").unwrap();
        println!("| {name} | {kilobytes} | {cut} | {} |", peak(&feed.server));
    }
}

fn beside_bodies() {
    let padded = review(&deployment("padded", 1).annotated("padding", &"x".repeat((8 << 20) - 2000)), None);
    let dense = |count| review(&deployment("dense", 1).pod(json!({"containers": vec![json!({}); count]})), None);
    println!("\n| 100 bodies at once | `host-apart-3` meanwhile, median µs | Peak, MiB |\n|---|---|---|");
    for (name, body, withheld) in [
        ("8 MiB, never finished", &padded, 1),
        ("8 MiB, finished", &padded, 0),
        ("2.7 million containers", &dense(2_700_000), 0),
        ("99,000 containers, which are decoded", &dense(99_000), 0),
    ] {
        let feed = Feed::start(CLUSTER);
        let request = post("/validate", body);
        let send = || {
            let mut client = Client::connect(&feed.server.address, &feed.server.ca());
            client.offer(&request[..request.len() - withheld]);
            client
        };
        let mut meanwhile = Samples::default();
        std::thread::scope(|scope| {
            let senders: Vec<_> = (0..100).map(|_| scope.spawn(send)).collect();
            time_ordinary(&feed.server, &mut meanwhile);
            let mut clients: Vec<_> = senders.into_iter().map(|sender| sender.join().unwrap()).collect();
            time_ordinary(&feed.server, &mut meanwhile);
            clients.iter_mut().filter(|_| withheld == 0).for_each(Client::await_any_answer);
        });
        println!("| {name} | {:.0} | {} |", meanwhile.median(), peak(&feed.server));
    }
}
