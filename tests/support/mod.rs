//! What the tests, the demo and the benchmarks share.
#![allow(dead_code, reason = "each target uses a part")]

pub mod busy;
pub mod cases;
pub mod control_plane;
pub mod http;
pub mod install;
pub mod kubelet;
pub mod landings;
pub mod large;
pub mod lifelike;
pub mod mesh;
pub mod objects;
pub mod pool;
pub mod programs;
pub mod provisioner;
pub mod proxy;
pub mod random;
pub mod real_life;
pub mod rollouts;
pub mod server;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn yaml_documents(text: &str) -> Vec<Value> {
    serde_saphyr::read(&mut text.as_bytes()).map(Result::unwrap).collect()
}

pub fn read_yaml(path: impl AsRef<Path>) -> Vec<Value> {
    yaml_documents(&std::fs::read_to_string(path).unwrap())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Polls until `condition` holds, for a minute at most.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_up_to(60, what, condition);
}

#[track_caller]
pub fn wait_up_to(seconds: u64, what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A child process that ends with its owner.
pub struct Process(pub std::process::Child);

impl Process {
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.id());
        assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
