//! Assertions on an entry of `check -o json`.

use serde_json::Value;

use crate::support::control_plane::Output;
use crate::support::objects::list;
use crate::support::{items, text};
use crate::{engine, run_on};

pub struct Report(pub Value);

pub fn report(cluster: &[&[Value]], workload: &Value) -> Report {
    let cluster = cluster.concat();
    let stored = cluster
        .iter()
        .find(|it| it["kind"] == workload["kind"] && it["metadata"]["name"] == workload["metadata"]["name"]);
    Report(engine(&cluster, &["--spread", "off"]).check(workload, stored).unwrap())
}

impl Report {
    /// "apply next-rollout action".
    #[track_caller]
    pub fn is(self, expected: &str) -> Self {
        let told = ["apply", "nextRollout", "action"].map(|field| self.0[field].as_str().unwrap_or("-")).join(" ");
        assert_eq!(told, expected, "{}", self.0);
        self
    }

    /// Each phrase is in the finding's message or among its fixes.
    #[track_caller]
    pub fn finds(self, code: &str, phrases: &[&str]) -> Self {
        let finding = items(&self.0["findings"])
            .find(|it| it["code"] == code)
            .unwrap_or_else(|| panic!("no {code} in {}", self.0));
        let said: Vec<_> = items(&finding["fixes"]).chain([&finding["message"]]).map(text).collect();
        phrases.iter().for_each(|phrase| assert!(said.join("\n").contains(phrase), "no {phrase:?} in {said:?}"));
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.0["findings"].to_string().contains(words), "{words}: {}", self.0);
        self
    }

    pub fn codes(&self) -> Vec<&str> {
        items(&self.0["findings"]).map(|finding| text(&finding["code"])).collect()
    }

    #[track_caller]
    pub fn lacks(self, phrase: &str) -> Self {
        assert!(!self.0["findings"].to_string().contains(phrase), "{phrase} in {}", self.0);
        self
    }
}

/// The exit status of `check` with these further flags.
pub fn exit_status(cluster: &[&[Value]], input: &[Value], flags: &str) -> i32 {
    checked(cluster, input, flags).code.unwrap()
}

/// The text of `check --explain`.
pub fn explained(cluster: &[&[Value]], workload: &Value) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, workload.to_string()).unwrap();
    run_on(&cluster.concat(), &format!("check --explain -f {}", file.path().display())).stdout
}

fn checked(cluster: &[&[Value]], input: &[Value], flags: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, list(input).to_string()).unwrap();
    run_on(&cluster.concat(), &format!("check --spread off -o json -f {} {flags}", file.path().display()))
}

pub const HEALTHY: &str = "completes completes allow";

/// For an input of several documents.
pub fn reports<const N: usize>(cluster: &[&[Value]], input: &[Value]) -> [Report; N] {
    let printed = checked(cluster, input, "").json();
    assert_eq!(items(&printed["workloads"]).count(), N);
    std::array::from_fn(|index| Report(printed["workloads"][index].clone()))
}

pub fn check(nodes: &[Value], others: &[Value], workload: &Value) -> Report {
    report(&[nodes, others], workload)
}

/// The verdict on a drain of the first node. A snapshot of the cluster must give the same.
#[track_caller]
pub fn drain_verdict(cluster: &[&[Value]]) -> String {
    let verdict = |objects: &[Value]| run_on(objects, "audit -o json --without-node node-0").json()["drain"].take();
    let [direct, again] = [cluster.concat(), snapshot_of(cluster)].map(|objects| verdict(&objects));
    assert_eq!(direct["verdict"], again["verdict"], "{direct} {again}");
    text(&direct["verdict"]).into()
}

fn snapshot_of(cluster: &[&[Value]]) -> Vec<Value> {
    items(&run_on(&cluster.concat(), "snapshot").succeeded().json()["items"]).cloned().collect()
}

/// A snapshot of the cluster must give the same verdicts.
#[track_caller]
pub fn report_also_saved(cluster: &[&[Value]], workload: &Value) -> Report {
    let [saved] = reports(&[&snapshot_of(cluster)], std::slice::from_ref(workload));
    let direct = report(cluster, workload);
    for field in ["apply", "nextRollout"] {
        assert_eq!(direct.0[field], saved.0[field], "{} {}", direct.0, saved.0);
    }
    direct
}
