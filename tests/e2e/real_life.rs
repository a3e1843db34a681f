//! Meshes, hooks, custom resources and rights, on the real control plane.

use serde_json::{Value, json};

use crate::guarded;
use crate::support::control_plane::ControlPlane;
use crate::support::install::shipped;
use crate::support::mesh::meshed;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{items, text, wait_until};
use crate::tools::elbowroom;

#[test]
fn a_dry_run_shows_the_sidecar_and_the_refusal_of_a_first_pod() {
    let plane = ControlPlane::from_pool(&nodes(2, 0));
    plane.install_mesh();
    let said = |workload: &Value, flags: &str| {
        let report =
            elbowroom(&plane, &format!("check -f - -o json --spread off{flags}"), workload).json()["workloads"][0]
                .take();
        format!("{} {}", text(&report["apply"]), text(&report["findings"][0]["message"]))
    };
    let web = meshed(deployment("web", 3).cpu("1"), "2");
    assert_eq!(said(&web, ""), "completes ");
    let told = said(&web, " --server-dry-run");
    assert!(told.starts_with("stalls") && told.contains("container mesh-proxy"), "{told}");
    let mounting = with_claims(stateful_set("db", 1), Some("later"))
        .container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    plane.put(&storage_class("later", DRIVER));
    assert_eq!(said(&mounting, " --server-dry-run"), "completes ");

    plane.put(&namespace("strict").labelled("pod-security.kubernetes.io/enforce", "restricted"));
    let elsewhere = |name: &str| deployment("web", 1).with(json!({"metadata": {"namespace": name}}));
    wait_until("the refusal shows", || {
        said(&elsewhere("strict"), " --server-dry-run").contains("violates PodSecurity")
    });
    assert_eq!(said(&elsewhere("still-to-come"), " --server-dry-run"), "completes ");
    assert_eq!(plane.list("v1", "Pod", "").len(), 0);
}

#[test]
fn a_repelled_hook_is_warned_of_and_its_fix_lets_it_run() {
    let (plane, server) = guarded(&nodes(3, 0));
    plane.roll_out(&classic().unavailable(1));
    plane.let_it_catch_up(&server);
    let plain = job("migrate").spec(json!({"template": {"metadata": {"labels": {"app": "web"}}}}));
    assert_eq!(plane.dry_run("create", &plain).succeeded().codes(), [""; 0]);
    let hook = plain.annotated("helm.sh/hook", "pre-upgrade");
    let output = plane.dry_run("create", &hook).succeeded();
    assert!(output.codes() == ["no-node-fits"] && output.stderr.contains("take the label app off"), "{output:?}");
    plane.put(&hook);
    assert!(!plane.settles(&hook));
    plane.roll_out(&job("mended").annotated("helm.sh/hook", "pre-upgrade"));
}

#[test]
fn on_the_shipped_rights_it_counts_devices_and_storage_capacity() {
    let (plane, server) = guarded(&nodes(2, 2));
    let devices =
        [device_class("gpu"), device_slice("gpu", 0, 2), device_slice("gpu", 1, 1), device_template("gpu", 1)];
    let storage =
        [tracking_driver(), storage_class("zonal", DRIVER), storage_capacity("zonal", (ZONE, "zone-a"), "8Gi")];
    devices.iter().chain(&storage).for_each(|object| plane.put(object));
    plane.let_it_catch_up(&server);
    let trainer = claiming(deployment("trainer", 3), &["gpu-1"]);
    let output = plane.dry_run("create", &trainer).succeeded();
    assert!(output.codes().contains(&"repaired"), "{output:?}");
    plane.roll_out(&trainer);
    assert_eq!(plane.observe_a_restart(&trainer), json!(["completes"]));

    plane.let_it_catch_up(&server);
    for (workload, code) in [
        (claiming(deployment("second", 1), &["gpu-1"]), "no-node-fits"),
        (with_claims_of(stateful_set("db", 1), "zonal", &["20Gi"]), "volume-unavailable"),
    ] {
        let output = plane.dry_run("create", &workload).succeeded();
        assert_eq!(output.codes(), [code], "{output:?}");
    }
}

#[test]
fn a_server_works_on_the_old_rights_and_takes_up_what_comes_later() {
    let plane = ControlPlane::start(&[nodes(3, 0), vec![storage_class("zonal", DRIVER)]].concat());
    plane.install_accounts();
    let role = shipped().into_iter().find(|object| object["kind"] == "ClusterRole").unwrap();
    let is_old =
        |rule: &&Value| !["batch", "argoproj.io", "keda.sh", "storage.k8s.io"].contains(&text(&rule["apiGroups"][0]));
    let drivers = json!({"apiGroups": ["storage.k8s.io"], "resources": ["csidrivers"], "verbs": ["list", "watch"]});
    plane.put(
        &role
            .clone()
            .with(json!({"rules": items(&role["rules"]).filter(is_old).chain([&drivers]).collect::<Vec<_>>()})),
    );
    let server = Server::start(&mut plane.shipped_command()).ready();
    plane.register(&server.address, json!({}));
    let database = with_claims(stateful_set("db", 1), Some("absent"));
    assert_eq!(plane.dry_run("create", &database).succeeded().codes(), [""; 0]);
    assert_eq!(plane.dry_run("create", &classic().unavailable(0)).code, Some(1));

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema});
    let names = json!({"plural": "rollouts", "kind": "Rollout"});
    let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "rollouts.argoproj.io");
    plane.put(
        &definition.spec(json!({"group": "argoproj.io", "scope": "Namespaced", "names": names, "versions": [version]})),
    );
    plane.put(&role);
    let rollout = argo_rollout(classic(), json!({"blueGreen": {}}));
    wait_until("it is warned of", || {
        plane.try_put(&rollout).warnings.iter().any(|warning| warning.contains("rollout-deadlock"))
    });
    wait_until("it is watched", || server.metric("cache_objects{kind=\"Rollout\"}") == Some(1.0));
    wait_until("classes are known", || plane.dry_run("create", &database).codes() == ["volume-unavailable"]);
    assert_eq!(plane.get(&rollout)["spec"], rollout["spec"]);
}
