//! The tests that need no control plane.

#[path = "../support/mod.rs"]
mod support;

mod additions;
mod advice;
mod advice_property;
mod argo;
mod audit;
mod causes;
mod check;
mod crowding;
mod dead_nodes;
mod devices;
mod drains;
mod editing;
mod evidence;
mod faults;
mod findings;
mod gate;
mod harm;
mod injection;
mod jobs;
mod kustomize;
mod landing;
mod large;
mod managed;
mod naive_rollout;
mod naive_scheduler;
mod node_groups;
mod node_pools;
mod one_answer;
mod operators;
mod other_kinds;
mod outages;
mod packaging;
mod place;
mod policy;
mod preemption;
mod privacy;
mod properties;
mod recorded;
mod rehearsals;
mod release;
mod released;
mod reports;
mod scale_downs;
mod scalers;
mod secrets;
mod server;
mod size;
mod size_removal;
mod snapshots;
mod storage;
mod structure;
mod stuck;
mod two_spreads;
mod unjudged;
mod versions;
mod waivers;
mod waves;
mod why;

use elbowroom::internals::Engine;
use serde_json::Value;
use support::control_plane::Output;
use support::objects::{classic, patched, review};
use support::{in_repository, items, text};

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
    let action = if ruling["allowed"] == false {
        "deny"
    } else if stored["spec"]["strategy"] != object["spec"]["strategy"] {
        "patch"
    } else if warnings.iter().any(|warning| !warning.ends_with("[spread-injected]")) {
        "warn"
    } else {
        "allow"
    };
    Admission { action, stored, warnings }
}

/// Runs the program in the repository. The arguments are split at spaces.
fn run(arguments: &str, input: &[u8]) -> Output {
    Output::of(support::server::elbowroom().current_dir(in_repository("")).args(arguments.split_whitespace()), input)
}

/// The program, with kubectl's folder for its PATH.
fn beside_kubectl() -> std::process::Command {
    let mut command = support::server::elbowroom();
    command.env("PATH", support::programs::any_kubectl().parent().unwrap());
    command
}

/// Runs the program on a snapshot of these objects.
fn run_on(objects: &[Value], arguments: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, support::objects::list(objects).to_string()).unwrap();
    run(&format!("{arguments} --snapshot {}", file.path().display()), b"")
}

/// Compares with a file in `expected/`. With `UPDATE=1` it writes the file instead.
#[track_caller]
fn assert_text(name: &str, actual: &str) {
    let path = in_repository("tests/offline/expected").join(name);
    if support::setting("UPDATE", 0) == 1 {
        std::fs::write(&path, actual).unwrap();
    }
    assert_eq!(actual, std::fs::read_to_string(path).unwrap(), "{actual}");
}
