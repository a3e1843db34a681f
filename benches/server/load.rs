//! Requests of many shapes, sent in turn, and hostile ones beside them.

use std::time::Instant;

use serde_json::Value;

use crate::client::{Client, Samples, post};
use crate::mark;
use crate::support::large::{Large, Request};
use crate::support::objects::{Edit, review};
use crate::support::server::Server;

const PATHS: [&str; 2] = ["/mutate", "/validate"];
const VARIANTS: usize = 200;

/// Requests by shape and route, each in its variants.
pub struct Load {
    pub shapes: Vec<Request>,
    pub requests: Vec<Vec<Vec<u8>>>,
}

/// A denial or a repair would be confirmed, which takes a real API server. A warning takes the same judgement, fixes
/// included.
fn review_of(request: &Request) -> Value {
    let object = request.object.clone();
    let object = if request.verdicts[1] == "stalls" { object.annotated("elbowroom.dev/mode", "warn") } else { object };
    review(&object, request.old.as_ref())
}

impl Load {
    /// Checks every verdict on the way.
    pub fn new(variant: impl Fn(usize) -> Vec<Request>, server: &Server) -> Self {
        let mut variants: Vec<_> = (0..VARIANTS).map(variant).collect();
        for request in variants.iter().flat_map(|requests| &requests[1..]) {
            request.assert_told(&server.review("/validate", &review_of(request)));
        }
        let bodies =
            |shape: usize, path| variants.iter().map(|requests| post(path, &review_of(&requests[shape]))).collect();
        let requests = (0..variants[0].len()).flat_map(|shape| PATHS.map(|path| bodies(shape, path))).collect();
        Self { shapes: variants.swap_remove(0), requests }
    }

    /// Takes the shapes in turn, so that all meet the same noise.
    pub fn measure(&self, server: &Server, rounds: usize) -> Vec<Samples> {
        let (mut client, mut samples) =
            (Client::connect(&server.address, &server.ca()), vec![Samples::default(); self.requests.len()]);
        let mut order: Vec<_> = (0..self.requests.len()).collect();
        for round in 0..rounds {
            fastrand::shuffle(&mut order);
            order.iter().for_each(|&index| samples[index].0.push(client.time(&self.requests[index][round % VARIANTS])));
        }
        samples
    }
}

/// `floor` is in microseconds.
pub fn beside_hostile_requests(server: &Server, load: &Load, floor: f64) {
    let plain = &load.requests[3];
    let sample = |client: &mut Client| Samples((0..VARIANTS).map(|variant| client.time(&plain[variant])).collect());
    println!(
        "\n| Hostile request | Time, ms | ÷ floor | Verdict | `plain-3` meanwhile: median and 99th, µs |\n|---|---|---|---|---|"
    );
    for (name, workload) in (Large { nodes: 5000 }).hostile() {
        let workload = workload.annotated("elbowroom.dev/mode", "warn");
        let connect = || Client::connect(&server.address, &server.ca());
        let (request, mut meanwhile) = (post("/validate", &review(&workload, None)), Samples::default());
        let mut hostile = connect();
        let alone = Samples((0..3).map(|_| hostile.time(&request)).collect()).median();
        let verdict = hostile.last_response()["auditAnnotations"]["apply"].take();
        // Connections go to the workers in turn, so one of the two bystanders shares the hostile one's.
        let [mut first, mut second] = [connect(), connect()];
        std::thread::scope(|scope| {
            let started = Instant::now();
            let attack = scope.spawn(move || {
                while started.elapsed().as_secs() < 1 {
                    hostile.time(&request);
                }
            });
            while !attack.is_finished() {
                meanwhile.0.extend(sample(&mut first).0.into_iter().chain(sample(&mut second).0));
            }
        });
        println!(
            "| `{name}` | {:.1} | {} | {} | {:.0}, {:.0} |",
            alone / 1000.0,
            mark(alone / floor, 2000.0),
            verdict.as_str().unwrap(),
            meanwhile.median(),
            meanwhile.percentile(99)
        );
    }
}
