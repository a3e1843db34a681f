//! The disposable cluster that `just e2e-kubelets` was given.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::control_plane::Output;
use crate::support::objects::NAMESPACE;
use crate::support::{items, programs, server, text};

pub struct Cluster {
    kubeconfig: PathBuf,
    /// Those that take pods.
    pub nodes: Vec<String>,
    pub image_name: String,
    pub image_tag: String,
    pub folder: TempDir,
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this with `just e2e-kubelets`"))
}

impl Cluster {
    /// It refuses a cluster that looks used, and makes the namespace `shop`.
    pub fn take() -> Self {
        let image = setting("TEST_IMAGE");
        let (name, tag) = image.rsplit_once(':').expect("the image has a tag");
        let mut cluster = Self {
            kubeconfig: setting("DISPOSABLE_KUBECONFIG").into(),
            nodes: Vec::new(),
            image_name: name.into(),
            image_tag: tag.into(),
            folder: tempfile::tempdir().unwrap(),
        };
        let is_stock = |name: &str| name.starts_with("kube-") || ["default", "local-path-storage"].contains(&name);
        let namespaces = cluster.names("namespaces");
        assert!(namespaces.iter().all(|name| is_stock(name)), "this cluster is in use: it has {namespaces:?}");
        let nodes = cluster.get("nodes");
        let untainted = items(&nodes["items"]).filter(|node| node["spec"]["taints"].is_null());
        cluster.nodes = untainted.map(|node| text(&node["metadata"]["name"]).into()).collect();
        assert_eq!(cluster.nodes.len(), 3, "the demo needs exactly three nodes without taints");
        cluster.kubectl(&format!("create namespace {NAMESPACE}")).succeeded();
        cluster
    }

    fn run(&self, program: &Path, arguments: &str, input: &str) -> Output {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder.path()).env("KUBECONFIG", &self.kubeconfig);
        Output::of(command.args(arguments.split(' ')), input.as_bytes())
    }

    /// The arguments are split at spaces. The namespace is `shop`, unless they name another.
    pub fn kubectl(&self, arguments: &str) -> Output {
        self.run(&programs::find("kubectl").unwrap(), &format!("-n {NAMESPACE} {arguments}"), "")
    }

    pub fn apply(&self, manifest: &Value, dry_run: &str) -> Output {
        let arguments = format!("-n {NAMESPACE} apply --dry-run={dry_run} -f -");
        self.run(&programs::find("kubectl").unwrap(), &arguments, &manifest.to_string())
    }

    pub fn helm(&self, arguments: &str) {
        self.run(&programs::find("helm").unwrap(), &format!("-n elbowroom {arguments}"), "").succeeded();
    }

    pub fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} -o json")).succeeded().json()
    }

    pub fn names(&self, what: &str) -> Vec<String> {
        items(&self.get(what)["items"]).map(|object| text(&object["metadata"]["name"]).into()).collect()
    }

    #[track_caller]
    pub fn rolls_out(&self, deployment: &str) {
        self.kubectl(&format!("rollout status --timeout=240s deployment {deployment}")).succeeded();
    }

    pub fn audit(&self, flags: &str) -> Value {
        self.run(&server::program(), &format!("audit -o json {flags}"), "").json()
    }

    /// Null for what has gone.
    pub fn why(&self, subject: &str) -> Value {
        let output = self.run(&server::program(), &format!("why {subject} -n {NAMESPACE} -o json"), "");
        if output.stderr.contains("has no pod, workload") { Value::Null } else { output.json() }
    }

    /// What `elbowroom audit` makes of one workload.
    pub fn severity_of(&self, name: &str) -> Value {
        let audited = self.audit(&format!("-n {NAMESPACE}"));
        items(&audited["workloads"]).find(|report| report["name"] == name).unwrap()["severity"].clone()
    }

    /// The reasons of elbowroom's Events about one workload, oldest first.
    pub fn told_of(&self, name: &str) -> Vec<String> {
        let events = self.get("events.events.k8s.io");
        let mut ours: Vec<_> = items(&events["items"])
            .filter(|event| text(&event["reportingController"]).starts_with("elbowroom.dev/"))
            .filter(|event| event["regarding"]["name"] == name)
            .collect();
        ours.sort_by_key(|event| text(&event["eventTime"]));
        ours.iter().map(|event| text(&event["reason"]).into()).collect()
    }

    /// `verb` is `stop` or `start`.
    pub fn tell_kubelet(&self, verb: &str, node: &str) {
        let script = std::env::var("KUBELET_CONTROL").unwrap_or(r#"docker exec "$2" systemctl "$1" kubelet"#.into());
        Output::of(Command::new("sh").args(["-c", &script, "sh", verb, node]), b"").succeeded();
    }
}
