//! The engine and the policy without HTTP or TLS: a review's JSON in, the answer's JSON out.

#[path = "../tests/support/mod.rs"]
mod support;

use criterion::{Criterion, criterion_group, criterion_main};
use elbowroom::internals::Engine;
use support::large::Large;
use support::objects::review;

fn reviews(criterion: &mut Criterion) {
    let (cluster, mut engine) = (Large { nodes: support::setting("NODES", 5000) as usize }, Engine::default());
    cluster.objects(true).for_each(|object| engine.put(&object).unwrap());
    let variants: Vec<_> = (0..200).map(|variant| cluster.requests(variant)).collect();
    for (index, request) in variants[0].iter().enumerate() {
        let bodies: Vec<_> =
            variants.iter().map(|it| review(&it[index].object, it[index].old.as_ref()).to_string()).collect();
        for path in ["/mutate", "/validate"] {
            let mut bodies = bodies.iter().cycle();
            criterion.bench_function(&format!("{}{path}", request.name), |bencher| {
                bencher.iter(|| engine.review(path, bodies.next().unwrap().as_bytes()));
            });
        }
    }
}

criterion_group!(benches, reviews);
criterion_main!(benches);
