//! The tests that need no control plane.

#[path = "../support/mod.rs"]
mod support;

mod findings;
mod injection;
mod large;
mod naive_rollout;
mod naive_scheduler;
mod policy;
mod properties;
mod recorded;
mod server;

use elbowroom::internals::Engine;
use serde_json::Value;
use support::objects::{classic, patched, review};
use support::{items, text};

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

/// What comes of both webhooks in turn.
struct Admission {
    action: &'static str,
    stored: Value,
    warnings: Vec<String>,
}

impl Admission {
    fn codes(&self) -> Vec<&str> {
        self.warnings.iter().filter_map(|warning| warning.rsplit_once('[')?.1.strip_suffix(']')).collect()
    }
}

fn admit(engine: &Engine, object: &Value, old: Option<&Value>) -> Admission {
    let mutation = respond(engine, "/mutate", object, old);
    assert_eq!(mutation["allowed"], true);
    let stored = patched(object, &mutation);
    let ruling = respond(engine, "/validate", &stored, old);
    let warnings: Vec<String> =
        items(&mutation["warnings"]).chain(items(&ruling["warnings"])).map(|it| text(it).into()).collect();
    let action = match () {
        () if ruling["allowed"] == false => "deny",
        () if stored["spec"]["strategy"] != object["spec"]["strategy"] => "patch",
        () if warnings.iter().any(|warning| !warning.ends_with("[spread-injected]")) => "warn",
        () => "allow",
    };
    Admission { action, stored, warnings }
}
