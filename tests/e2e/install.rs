//! The two ways to install, and what they grant.

use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::install::shipped;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{in_repository, wait_until, yaml_documents};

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

#[test]
fn kustomize_installs_it_and_it_rolls_on_one_node_with_every_replica_dead() {
    let plane = ControlPlane::start(&nodes(1, 0));
    // The namespace enforces the restricted level, and a breach would show as a warning.
    assert_eq!(plane.run("kubectl", &["apply", "-k", &path("")], "").succeeded().stderr, "");
    assert!(plane.settles(&own_deployment()));
    plane.kubectl("-n elbowroom rollout restart deployment/elbowroom").succeeded();
    assert!(plane.settles(&own_deployment()));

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
