//! With the API server away, or a cache that cannot be trusted.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{http, items, text, wait_until};
use crate::{assert_denied, guarded};

/// A server that the test can call too.
fn callable(plane: &ControlPlane) -> Server {
    Server::with_certificate(plane.command(&crate::support::server::program()).arg("serve"))
}

fn is_allowed_as_stale(server: &Server) -> bool {
    let response = server.review("/validate", &review(&classic().unavailable(0), None));
    response["allowed"] == true && items(&response["warnings"]).any(|it| text(it).ends_with("[cache-stale]"))
}

#[test]
fn after_the_api_server_restarts_the_cache_equals_the_cluster_again() {
    let mut plane = ControlPlane::start(&[nodes(3, 0), vec![pod("ghost", "web-ghost", 0)]].concat());
    let server = callable(&plane).ready();
    let strict = review(&classic().unavailable(0), None);
    assert_eq!(server.review("/validate", &strict)["allowed"], false);

    plane.kill_api_server();
    wait_until("the answers say that the cache is stale", || is_allowed_as_stale(&server));
    assert!(server.admin("/readyz").is_ok());

    // Through etcd, so that no watch can report it: one node and one pod go, and two nodes come.
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let put = |index| json!({"request_put": {"key": encoded(&format!("/registry/minions/node-{index}")), "value": encoded(&node(index).to_string())}});
    let delete = |key| json!({"request_delete_range": {"key": encoded(key)}});
    let changes =
        json!({"success": [put(3), put(4), delete("/registry/minions/node-0"), delete("/registry/pods/shop/ghost")]});
    assert!(
        http::send(
            &http::agent(""),
            "POST",
            &format!("{}/v3/kv/txn", plane.etcd_url),
            &[],
            changes.to_string().as_bytes()
        )
        .is_ok()
    );

    wait_until("it has been away for a while", || server.metric("cache_age_seconds") > Some(5.0));
    let attempts = server
        .log()
        .lines()
        .filter(|line| line.contains("lost the watch") && line.contains(r#""kind":"Node""#))
        .count();
    assert!((2..=7).contains(&attempts), "{attempts} attempts show no backoff");
    plane.start_api_server();
    // On the old three nodes this would be denied.
    wait_until("the cache is fresh", || {
        let response = server.review("/validate", &strict);
        assert_eq!(response["allowed"], true);
        response["warnings"].is_null()
    });
    let count = |kind: &str| server.metric(&format!("cache_objects{{kind=\"{kind}\"}}"));
    assert_eq!((count("Node"), count("Pod")), (Some(4.0), Some(0.0)));
    let on = |name: &str| {
        server.review("/validate", &review(&deployment("web", 1).pod(json!({"nodeSelector": {HOST: name}})), None))
    };
    assert_eq!([on("node-0"), on("node-4")].map(|it| it["auditAnnotations"]["apply"].clone()), ["stalls", "completes"]);
}

#[test]
fn an_api_server_that_hangs_makes_the_cache_stale() {
    let plane = ControlPlane::start(&nodes(3, 0));
    plane.signal_api_server("STOP");
    let server = callable(&plane);
    assert!(server.admin("/healthz").is_ok() && server.admin("/readyz").status == 503 && is_allowed_as_stale(&server));
    for _ in 0..2 {
        plane.signal_api_server("CONT");
        wait_until("it is ready and fresh", || server.admin("/readyz").is_ok() && !is_allowed_as_stale(&server));
        plane.signal_api_server("STOP");
        wait_until("the hang is noticed", || is_allowed_as_stale(&server));
    }
}

#[test]
fn an_object_that_does_not_decode_is_skipped_and_counted() {
    let (plane, server) = guarded(&nodes(3, 0));
    let status = object("v1", "Node", "odd").spec(json!({"taints": [{"key": "a", "effect": "FromTheFuture"}]}));
    let put = json!({"key": BASE64_STANDARD.encode("/registry/minions/odd"), "value": BASE64_STANDARD.encode(status.to_string())});
    assert!(
        http::send(&http::agent(""), "POST", &format!("{}/v3/kv/put", plane.etcd_url), &[], put.to_string().as_bytes())
            .is_ok()
    );
    wait_until("it is counted", || server.metric("undecodable_objects_total") == Some(1.0));
    assert_denied(&plane.apply(&classic().unavailable(0)), "rollout-deadlock", &["3 of 3 nodes"]);

    let listing_it = callable(&plane).ready();
    assert_eq!(listing_it.metric("undecodable_objects_total"), Some(1.0));
    assert_eq!(listing_it.metric(r#"cache_objects{kind="Node"}"#), Some(3.0));
}

#[test]
fn an_autoscaler_that_may_not_be_read_is_no_error() {
    let plane = ControlPlane::start(&nodes(3, 0));
    plane.install_accounts();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "elbowroom");
    let is_for_autoscalers = |rule: &&Value| ["nodepools", "configmaps"].contains(&text(&rule["resources"][0]));
    plane.patch(&role, json!({"rules": items(&plane.get(&role)["rules"]).filter(|rule| !is_for_autoscalers(rule)).collect::<Vec<_>>()}));
    let server = Server::start(&mut plane.shipped_command()).ready();
    plane.register(&server.address, json!({}));
    assert_denied(&plane.apply(&classic().unavailable(0)), "rollout-deadlock", &[]);
    assert!(!server.log().contains("WARN"), "{}", server.log());
}
