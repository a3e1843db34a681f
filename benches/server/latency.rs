//! Latency beside the floor and beside OPA, when quiet, under pod events and under hostile requests.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::client::{Client, Samples, post};
use crate::feed::Feed;
use crate::load::Load;
use crate::memory::{Churn, cpu_seconds};
use crate::support::control_plane::free_port;
use crate::support::large::{Large, Request};
use crate::support::objects::{Edit, review};
use crate::support::server::Server;
use crate::support::{Process, in_repository, programs, setting, wait_until};
use crate::{mark, plot};

pub fn run() {
    let (sizes, rounds) = ([100, 500, 5000], setting("ROUNDS", 3000) as usize);
    let feeds = sizes.map(|nodes| Feed::start(Large { nodes }));
    let loads = [0, 1, 2].map(|size| Load::new(|it| Large { nodes: sizes[size] }.requests(it), &feeds[size].server));
    let mut measured = [(); 3].map(|()| vec![Samples::default(); loads[0].requests.len()]);
    for size in (0..3).cycle().take(30) {
        measured[size]
            .iter_mut()
            .zip(loads[size].measure(&feeds[size].server, rounds / 10))
            .for_each(|(all, more)| all.0.extend(more.0));
    }
    let (feed, load, largest) = (&feeds[2], &loads[2], &measured[2]);
    let (quiet, busy) = beside_events(feed, load, rounds);

    println!(
        "| Request | Median, µs | ÷ floor | 99th ÷ floor's | 5,000 ÷ 500 nodes | 1,000 events/s ÷ quiet |\n|---|---|---|---|---|---|"
    );
    for (shape, Request { name, .. }) in load.shapes.iter().enumerate() {
        let both = |cell: &dyn Fn(usize) -> String| format!("{} / {}", cell(2 * shape), cell(2 * shape + 1));
        let most = if name.ends_with("deadlock") { 5.0 } else { 3.0 };
        println!(
            "| `{name}` | {} | {} | {} | {} | {} |",
            both(&|it| format!("{:.0}", largest[it].median())),
            both(&|it| mark(largest[it].median() / largest[it % 2].median(), most)),
            both(&|it| mark(largest[it].percentile(99) / largest[it % 2].percentile(99), 10.0)),
            both(&|it| mark(largest[it].median() / measured[1][it].median(), 3.0)),
            both(&|it| mark(busy[it].median() / quiet[it].median(), 1.5)),
        );
    }

    let shape = |name: &str| load.shapes.iter().position(|it| it.name == name).unwrap();
    let slower = |size: usize, name: &str| {
        measured[size][2 * shape(name)].median().max(measured[size][2 * shape(name) + 1].median())
    };
    let opa = [0, 1, 2].map(|size| opa(Large { nodes: sizes[size] }, &feeds[size].server));
    println!("\n| Request | OPA's median at 5,000 nodes, ms | ÷ our slower route |\n|---|---|---|");
    opa[2]
        .iter()
        .for_each(|(name, median)| println!("| `{name}` | {:.0} | {:.0} |", median / 1000.0, median / slower(2, name)));
    let mut lines = vec![("OPA, host-apart-3", [0, 1, 2].map(|size| opa[size][0].1))];
    let shown = ["host-apart-whole-pool-deadlock", "host-apart-3", "opted-out"];
    lines.extend(shown.map(|name| (name, [0, 1, 2].map(|size| slower(size, name)))));
    std::fs::write(in_repository("target/latency.svg"), plot::svg(sizes, &lines)).unwrap();

    println!("\n| Nodes | Server CPU for one pod event, µs |\n|---|---|");
    for (feed, nodes) in feeds.iter().zip(sizes) {
        let before = cpu_seconds(&feed.server);
        Churn::new(Large { nodes }).run(feed, 50_000);
        println!("| {nodes} | {:.1} |", (cpu_seconds(&feed.server) - before) * 1e6 / 100_000.0);
    }
}

fn beside_events(feed: &Feed, load: &Load, rounds: usize) -> (Vec<Samples>, Vec<Samples>) {
    let [mut quiet, mut busy] = [(); 2].map(|()| vec![Samples::default(); load.requests.len()]);
    let mut churn = Churn::new(Large { nodes: 5000 });
    for _ in 0..5 {
        quiet.iter_mut().zip(load.measure(&feed.server, rounds / 10)).for_each(|(all, more)| all.0.extend(more.0));
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let started = Instant::now();
                for sent in (0..).take_while(|_| !done.load(Relaxed)) {
                    std::thread::sleep(Duration::from_millis(sent).saturating_sub(started.elapsed()));
                    feed.send(&churn.next_event());
                }
            });
            busy.iter_mut().zip(load.measure(&feed.server, rounds / 10)).for_each(|(all, more)| all.0.extend(more.0));
            done.store(true, Relaxed);
        });
    }
    churn.finish(feed);
    (quiet, busy)
}

/// OPA's median for each create with host anti-affinity. It holds only the nodes.
fn opa(cluster: Large, server: &Server) -> Vec<(&'static str, f64)> {
    let (folder, address) = (server.folder.path(), format!("127.0.0.1:{}", free_port()));
    std::fs::write(
        folder.join("data.json"),
        json!({"nodes": cluster.node_objects().map(|node| node.spec(json!({}))).collect::<Vec<_>>()}).to_string(),
    )
    .unwrap();
    let mut command = Command::new(programs::find("opa").unwrap());
    command.current_dir(folder).args(
        "run --server --skip-version-check --log-level error --tls-cert-file tls.crt --tls-private-key-file tls.key"
            .split(' '),
    );
    command.args(["--addr", &address, "data.json"]).arg(in_repository("benches/server/node_count_rule.rego"));
    let _opa = Process(command.stderr(Stdio::null()).spawn().unwrap());
    wait_until("OPA listens", || std::net::TcpStream::connect(&address).is_ok());
    let mut client = Client::connect(&address, &server.ca());
    let mut median = |name: &'static str| {
        let request = |variant| cluster.requests(variant).into_iter().find(|request| request.name == name).unwrap();
        let samples =
            Samples((0..21).map(|variant| client.time(&post("/", &review(&request(variant).object, None)))).collect());
        assert_eq!(client.last_response()["allowed"], !name.ends_with("deadlock"));
        (name, samples.median())
    };
    ["host-apart-3", "host-apart-whole-pool-deadlock", "zone-spread-host-apart-30"].map(&mut median).into()
}
