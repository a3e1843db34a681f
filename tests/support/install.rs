//! Installs the shipped manifests. The server runs on loopback in place of its pod, so only its address changes.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::control_plane::{ControlPlane, collection_of};
use super::objects::{Edit, deployment};
use super::server::{Server, elbowroom};
use super::{in_repository, items, read_yaml, text, wait_until};

pub fn shipped() -> Vec<Value> {
    ["namespace.yaml", "elbowroom.yaml"]
        .iter()
        .flat_map(|file| read_yaml(in_repository("webhook-manifests").join(file)))
        .collect()
}

pub fn configurations() -> Vec<Value> {
    shipped().into_iter().filter(|object| text(&object["kind"]).ends_with("WebhookConfiguration")).collect()
}

impl ControlPlane {
    pub fn install(&self, flags: &[&str]) -> Server {
        self.install_accounts();
        let server = Server::start(self.shipped_command().args(flags)).ready();
        self.register(&server.address, json!({}));
        server
    }

    /// All that the server needs, without the pods that would take room on the nodes.
    pub fn install_accounts(&self) {
        let is_needed = |kind: &str| {
            let flow_control = ["PriorityLevelConfiguration", "FlowSchema"];
            kind.contains("Role")
                || flow_control.contains(&kind)
                || ["Namespace", "ServiceAccount", "Secret", "ConfigMap"].contains(&kind)
        };
        shipped().iter().filter(|object| is_needed(text(&object["kind"]))).for_each(|object| self.put(object));
    }

    /// The shipped container's arguments and environment, with nothing but its ServiceAccount's token.
    pub fn shipped_command(&self) -> Command {
        self.command_of(&shipped())
    }

    /// The same for the chart as it was rendered with other values.
    pub fn command_of(&self, installed: &[Value]) -> Command {
        let pod = &installed.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
        let path = format!("/api/v1/namespaces/elbowroom/serviceaccounts/{}/token", text(&pod["serviceAccountName"]));
        let token = self.must("POST", &path, &json!({"spec": {"expirationSeconds": 86_400}}));
        let (container, mut command) = (&pod["containers"][0], elbowroom());
        command.env("KUBECONFIG", self.write_kubeconfig("elbowroom", text(&token["status"]["token"])));
        command
            .args(items(&container["args"]).map(text))
            .envs(items(&container["env"]).map(|it| (text(&it["name"]), text(&it["value"]))));
        command
    }

    /// The kubeconfig of [`Self::shipped_command`].
    pub fn shipped_kubeconfig(&self) -> PathBuf {
        let shipped = self.shipped_command();
        shipped.get_envs().find_map(|(name, value)| value.filter(|_| name == "KUBECONFIG")).unwrap().into()
    }

    /// As the API server counts them, watches too.
    pub fn requests_by_the_server(&self) -> u64 {
        let metrics = self.call("GET", "/metrics", &Value::Null).body;
        let series = r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="elbowroom""#;
        metrics.lines().filter_map(|line| line.strip_prefix(series)?.rsplit(' ').next()?.parse::<u64>().ok()).sum()
    }

    /// Registers the shipped webhooks for this address, and waits until the API server calls both.
    pub fn register(&self, address: &str, overrides: Value) {
        self.point_webhooks_at(address, overrides);
        let probe = deployment("probe", 0).with(json!({"metadata": {"namespace": "default"}}));
        let probe = probe.annotated("elbowroom.dev/spread", "probe").annotated("elbowroom.dev/repaired", "probe");
        wait_until("both webhooks are called", || {
            let reply = self.call("POST", &format!("{}?dryRun=All", collection_of(&probe)), &probe);
            let is_mutated =
                reply.is_ok() && reply.json()["metadata"]["annotations"]["elbowroom.dev/repaired"].is_null();
            is_mutated && reply.warnings.iter().any(|it| it.contains("invalid-setting"))
        });
    }

    pub fn point_webhooks_at(&self, address: &str, overrides: Value) {
        for mut configuration in configurations() {
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                let url = format!("https://{address}{}", text(&webhook["clientConfig"]["service"]["path"]));
                *webhook =
                    webhook.take().with(json!({"clientConfig": {"service": null, "url": url}})).with(overrides.clone());
            }
            self.delete(&configuration);
            self.put(&configuration);
        }
    }
}
