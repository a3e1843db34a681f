//! Resident memory after a million pods, and while a snapshot loads. It reads Linux's `/proc`.

use std::io::Write;
use std::time::Instant;

use serde_json::{Value, json};

use crate::feed::Feed;
use crate::support::large::Large;
use crate::support::objects::Edit;
use crate::support::server::Server;
use crate::support::wait_up_to;

/// `VmRSS` or its peak `VmHWM`, in MiB.
pub fn resident(server: &Server, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.0.id())).unwrap();
    status
        .lines()
        .find(|line| line.starts_with(field))
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

pub fn cpu_seconds(server: &Server) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.process.0.id())).unwrap();
    let times = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    times.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

/// Pods that come and go, each with new labels and a new owner. A thousand are there at a time.
pub struct Churn {
    template: String,
    nodes: usize,
    added: usize,
    deleted: usize,
}

impl Churn {
    pub fn new(cluster: Large) -> Self {
        let pod = cluster.objects(false).find(|object| object["kind"] == "Pod").unwrap();
        let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "passing-workload-number-@POD", "controller": true}]);
        let metadata = json!({"name": "passing-pod-with-the-number-@POD", "namespace": "team-@TEAM", "resourceVersion": "2", "ownerReferences": owner});
        let pod = pod.with(json!({"metadata": metadata, "spec": {"nodeName": "node-@NODE"}}));
        let pod = pod
            .labelled("app", "a-value-too-long-to-be-inline-@POD")
            .labelled("example.test/a-key-of-its-own-@POD", "x");
        Self { template: pod.to_string(), nodes: cluster.nodes, added: 0, deleted: 0 }
    }

    fn event(&self, kind: &str, index: usize) -> String {
        let pod = self.template.replace("@POD", &index.to_string()).replace("@TEAM", &(index % 200).to_string());
        format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", pod.replace("@NODE", &(index % self.nodes).to_string()))
    }

    pub fn next_event(&mut self) -> String {
        if self.added - self.deleted < 1000 {
            self.added += 1;
            self.event("ADDED", self.added)
        } else {
            self.deleted += 1;
            self.event("DELETED", self.deleted)
        }
    }

    pub fn run(mut self, feed: &Feed, pods: usize) {
        while self.added < pods {
            feed.send(&(0..50).map(|_| self.next_event()).collect::<String>());
        }
        self.finish(feed);
    }

    pub fn finish(self, feed: &Feed) {
        (self.deleted + 1..=self.added).for_each(|index| feed.send(&self.event("DELETED", index)));
        let pods = || feed.server.metric(r#"cache_objects{kind="Pod"}"#);
        wait_up_to(300, "the events are in", || pods() == Some(30.0 * self.nodes as f64));
    }
}

pub fn snapshot_file(objects: impl Iterator<Item = Value>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = std::io::BufWriter::new(file.as_file());
    for (index, object) in objects.enumerate() {
        write!(writer, "{}{object}", if index == 0 { r#"{"apiVersion":"v1","kind":"List","items":["# } else { "," })
            .unwrap();
    }
    writer.write_all(b"]}").and_then(|()| writer.flush()).unwrap();
    drop(writer);
    file
}

pub fn run() {
    let cluster = Large { nodes: 5000 };
    let feed = Feed::start(cluster);
    let before = resident(&feed.server, "VmRSS");
    Churn::new(cluster).run(&feed, 1_000_000);
    let after = resident(&feed.server, "VmRSS");
    println!(
        "\nA million pods come and go: {before:.1} MiB before, {after:.1} MiB after ({:+.1}%)",
        (after / before - 1.0) * 100.0
    );

    let file = snapshot_file(cluster.objects(false));
    let (megabytes, started) = (file.as_file().metadata().unwrap().len() / 1_000_000, Instant::now());
    let server = Server::on_snapshot(file.path(), &[]);
    println!(
        "--snapshot of {megabytes} MB of JSON: peak {:.1} MiB, loaded in {:.1?}",
        resident(&server, "VmHWM"),
        started.elapsed()
    );
}
