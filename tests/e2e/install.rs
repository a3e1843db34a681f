//! The two ways to install, and what they grant.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::control_plane::{ControlPlane, Output, free_port};
use crate::support::install::shipped;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{Process, http, in_repository, items, programs, read_yaml, text, wait_until, yaml_documents};

fn path(within: &str) -> String {
    in_repository("webhook-manifests").join(within).to_string_lossy().into()
}

fn own_deployment() -> Value {
    shipped().into_iter().find(|object| object["kind"] == "Deployment").unwrap()
}

#[test]
fn the_plain_manifests_are_the_chart_with_its_defaults() {
    let plane = ControlPlane::without_controllers();
    plane.run("helm", &["lint", "--strict", &path("chart")], "").succeeded();
    let template = |values: &[&str]| {
        plane.run("helm", &[&["template", "elbowroom", &path("chart"), "-n", "elbowroom"], values].concat(), "")
    };
    assert_eq!(yaml_documents(&template(&[]).succeeded().stdout), shipped()[1..], "run `just manifests`");
    for wrong in ["mode=wran", "timeoutSeconds=31", "replicaCount=2"] {
        assert!(template(&["--set", wrong]).stderr.contains("schema"), "{wrong}");
    }
}

pub fn rendered(values: &str) -> Vec<Value> {
    let mut helm = Command::new(programs::find("helm").unwrap());
    helm.env_clear().env("HOME", "/nonexistent").env("KUBECONFIG", "/nonexistent/kubeconfig");
    helm.args(["template", "elbowroom", &path("chart"), "-n", "elbowroom", "--set", values]);
    yaml_documents(&Output::of(&mut helm, b"").succeeded().stdout)
}

/// A Prometheus that scrapes the server, and its address. It exits at a rule that `promtool check rules` would reject.
fn prometheus(server: &Server, rules: &Value) -> (Process, String) {
    let (folder, address) = (server.folder.path(), format!("127.0.0.1:{}", free_port()));
    let scrape =
        json!({"job_name": "elbowroom", "honor_labels": true, "static_configs": [{"targets": [server.admin]}]});
    let often = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
    let config = json!({"global": often, "rule_files": ["rules.yaml"], "scrape_configs": [scrape]});
    std::fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
    std::fs::write(folder.join("rules.yaml"), rules.to_string()).unwrap();
    let mut command = Command::new(programs::find("prometheus").unwrap());
    command.env_clear().current_dir(folder).args(["--log.level=error", "--web.listen-address", &address]);
    (Process(command.spawn().unwrap()), address)
}

#[test]
fn the_audit_gets_only_the_rights_that_its_outputs_need() {
    let granted = |values: &str| {
        let objects = rendered(values);
        let resources = objects.iter().flat_map(|it| items(&it["rules"])).flat_map(|rule| items(&rule["resources"]));
        ["leases", "policyreports", "reports"].map(|resource| resources.clone().any(|it| it == resource))
    };
    assert_eq!(granted("audit=null"), [true; 3]);
    assert_eq!(granted("audit.outputs={metrics,events}"), [true, false, false]);
    assert_eq!(granted("audit.enabled=false"), [false; 3]);
    assert_eq!(granted("audit.enabled=false,keepSpread.enabled=true"), [true, false, false]);
}

#[test]
fn prometheus_accepts_the_rules_and_the_dashboard_and_each_of_their_metrics_is_served() {
    let objects = rendered("serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true");
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let (monitor, service) = (&of_kind("ServiceMonitor")["spec"], of_kind("Service"));
    assert_eq!(monitor["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert!(items(&service["spec"]["ports"]).any(|port| port["name"] == monitor["endpoints"][0]["port"]));
    let mut rules = of_kind("PrometheusRule")["spec"].clone();
    assert_eq!(rules, read_yaml(in_repository("examples/alerts.yaml"))[0], "run `just manifests`");

    let dashboard = objects.iter().find_map(|object| object["data"]["elbowroom.json"].as_str()).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard.replace("$__rate_interval", "5m")).unwrap();
    let queries = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])).enumerate();
    let queries: Vec<_> =
        queries.map(|(index, it)| json!({"record": format!("panel{index}"), "expr": it["expr"]})).collect();
    rules["groups"].as_array_mut().unwrap().push(json!({"name": "dashboard", "rules": queries}));

    let server = Server::on_objects(&[nodes(3, 0), vec![classic()]].concat(), &["--audit=on"]);
    server.review("/validate", &review(&classic(), None));
    let (mut process, address) = prometheus(&server, &rules);
    let get =
        |path: &str| http::send(&http::agent(""), "GET", &format!("http://{address}/api/v1/{path}"), &[], b"").json();
    let summary = "Deployment shop/web is stuck, or could be (rollout-deadlock).";
    wait_until("an alert names the workload", || {
        assert_eq!(process.0.try_wait().unwrap(), None, "Prometheus has exited");
        items(&get("alerts")["data"]["alerts"]).any(|alert| alert["annotations"]["summary"] == summary)
    });
    let served = get("label/__name__/values");
    let expressions = items(&rules["groups"]).flat_map(|group| items(&group["rules"])).map(|rule| text(&rule["expr"]));
    let words = expressions.flat_map(|expression| expression.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let named: Vec<_> = words.filter(|word| word.starts_with("elbowroom_")).collect();
    assert!(named.len() > 15, "{named:?}");
    for metric in named {
        assert!(items(&served["data"]).any(|name| name == metric), "{metric} is not served");
    }
}

#[test]
fn kustomize_installs_it_and_it_rolls_on_one_node_with_every_replica_dead() {
    let plane = ControlPlane::start(&nodes(1, 0));
    // The namespace enforces the restricted level, and a breach would show as a warning.
    assert_eq!(plane.run("kubectl", &["apply", "-k", &path("")], "").succeeded().stderr, "");
    assert!(plane.settles(&own_deployment()));
    plane.kubectl("-n elbowroom rollout restart deployment/elbowroom").succeeded();
    assert!(plane.settles(&own_deployment()));

    // Its own budget must not hold up the drain of that node.
    let audited = plane.shell("elbowroom audit --without-node node-0 -o json").json();
    assert_eq!(audited["drain"]["blockingBudgets"], json!([]));

    // The pods are simulated, so nothing answers behind the Service.
    assert_eq!(plane.apply(&classic().unavailable(0)).succeeded().stderr, "");

    let can = |what: &str| {
        plane.kubectl(&format!("auth can-i --as=system:serviceaccount:elbowroom:elbowroom {what}")).code == Some(0)
    };
    assert!(can("-n elbowroom update secret/elbowroom-tls"));
    for what in [
        "-n elbowroom get secret/other",
        "-n elbowroom create secrets",
        "-A list secrets",
        "-A list configmaps",
        "patch deployments",
        "patch pods",
        "-n elbowroom create configmaps",
        "-n elbowroom update leases/other",
        "update mutatingwebhookconfigurations/other",
    ] {
        assert!(!can(what), "{what}");
    }

    let _server = Server::start(&mut plane.shipped_command()).ready();
    let bundle = || {
        plane.get(&object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "elbowroom"))["webhooks"]
            [0]["clientConfig"]["caBundle"]
            .take()
    };
    wait_until("the caBundle is written", || bundle().is_string());
    let keys = || plane.kubectl("-n elbowroom get secret elbowroom-tls -o jsonpath={.data}").succeeded().stdout;
    let before = (bundle(), keys());
    plane.run("kubectl", &["apply", "-k", &path("")], "").succeeded();
    assert_eq!((bundle(), keys()), before);
    plane.run("kubectl", &["delete", "--wait=false", "-k", &path("")], "").succeeded();
}

#[test]
fn helm_installs_upgrades_and_uninstalls_it() {
    let plane = ControlPlane::start(&nodes(1, 0));
    let helm = |arguments: &[&str]| plane.run("helm", &[arguments, &["-n", "elbowroom"]].concat(), "").succeeded();
    helm(&["install", "elbowroom", &path("chart"), "--create-namespace", "--set", "mode=warn"]);
    assert!(plane.settles(&own_deployment()));
    let _server = Server::start(&mut plane.shipped_command()).ready();
    let keys = || plane.kubectl("-n elbowroom get secret elbowroom-tls -o jsonpath={.data}").succeeded().stdout;
    let before = keys();
    helm(&["upgrade", "elbowroom", &path("chart"), "--set", "mode=auto"]);
    assert_eq!(keys(), before);
    assert_eq!(
        plane.get(&own_deployment())["spec"]["template"]["spec"]["containers"][0]["env"][0],
        json!({"name": "ELBOWROOM_MODE", "value": "auto"})
    );
    helm(&["upgrade", "elbowroom", &path("chart"), "--set", "tls.existingSecret=from-cert-manager"]);
    assert!(plane.settles(&own_deployment()));
    helm(&["upgrade", "elbowroom", &path("chart"), "--set", "keepSpread.enabled=true"]);
    assert!(plane.settles(&own_deployment()));
    helm(&["uninstall", "elbowroom"]);
    assert_eq!(plane.list("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", ""), [Value::Null; 0]);
}

#[test]
fn its_own_namespace_and_kube_system_are_left_out() {
    let (plane, _server) = crate::guarded(&nodes(3, 0));
    for namespace in ["kube-system", "elbowroom"] {
        let manifest = classic().unavailable(0).with(json!({"metadata": {"namespace": namespace}}));
        assert_eq!(plane.apply(&manifest).succeeded().codes(), [""; 0]);
    }
}
