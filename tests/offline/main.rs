//! The tests that need no control plane.

#[path = "../support/mod.rs"]
mod support;

mod naive_rollout;
mod naive_scheduler;
mod properties;
mod recorded;

use elbowroom::internals::Engine;
use serde_json::Value;
use support::objects::review;

fn engine(objects: &[Value], flags: &[&str]) -> Engine {
    let mut engine = Engine::new(flags);
    objects.iter().for_each(|object| engine.put(object).unwrap());
    engine
}

/// The `response` to a review of this create or update.
fn respond(engine: &Engine, path: &str, object: &Value, old: Option<&Value>) -> Value {
    let answer = engine.review(path, review(object, old).to_string().as_bytes()).unwrap();
    serde_json::from_slice::<Value>(&answer).unwrap()["response"].take()
}
