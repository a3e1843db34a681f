//! The tests that need no control plane.

#[path = "../support/mod.rs"]
mod support;

mod recorded;

use elbowroom::internals::Engine;
use serde_json::Value;

fn engine(objects: &[Value], flags: &[&str]) -> Engine {
    let mut engine = Engine::new(flags);
    objects.iter().for_each(|object| engine.put(object).unwrap());
    engine
}
