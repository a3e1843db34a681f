//! With the API server away, or a cache that cannot be trusted.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::proxy::{Link, Proxy};
use crate::support::server::Server;
use crate::support::{http, items, text, wait_until};
use crate::{assert_denied, guarded};

/// A server that the test can call too.
fn callable(plane: &ControlPlane) -> Server {
    Server::with_certificate(plane.command(&crate::support::server::program()).arg("serve"))
}

/// Likewise, with the shipped account, and this URL for the API server.
pub fn callable_as_shipped(plane: &ControlPlane, url: &str) -> Server {
    let kubeconfig = plane.shipped_kubeconfig();
    std::fs::write(&kubeconfig, std::fs::read_to_string(&kubeconfig).unwrap().replace(&plane.url, url)).unwrap();
    Server::with_certificate(crate::support::server::elbowroom().arg("serve").env("KUBECONFIG", kubeconfig)).ready()
}

fn behind_a_proxy(plane: &ControlPlane) -> (Server, Proxy) {
    plane.install_accounts();
    let proxy = Proxy::to(plane.url.trim_start_matches("https://"));
    (callable_as_shipped(plane, &format!("https://{}", proxy.address)), proxy)
}

/// The answer to what deadlocks on three nodes, and rolls on four.
pub fn strict_answer(server: &Server) -> Value {
    server.review("/validate", &review(&classic().unavailable(0), None))
}

fn is_never_denied_until_it_sees_the_fourth_node(server: &Server) {
    wait_until("it sees the fourth node", || {
        let response = strict_answer(server);
        assert_eq!(response["allowed"], true, "{response}");
        response["warnings"].is_null()
    });
    assert_eq!(server.metric("cache_fresh"), Some(1.0));
}

fn is_stale(response: &Value) -> bool {
    response["allowed"] == true && items(&response["warnings"]).any(|it| text(it).ends_with("[cache-stale]"))
}

fn is_allowed_as_stale(server: &Server) -> bool {
    is_stale(&strict_answer(server))
}

#[test]
fn after_the_api_server_restarts_the_cache_equals_the_cluster_again() {
    let mut plane = ControlPlane::start(&[nodes(3, 0), vec![pod("ghost", "web-ghost", 0)]].concat());
    let server = callable(&plane).ready();
    let strict = review(&classic().unavailable(0), None);
    assert_eq!(strict_answer(&server)["allowed"], false);

    plane.kill_api_server();
    wait_until("the answers say that the cache is stale", || is_allowed_as_stale(&server));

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
    let plane = ControlPlane::start(&nodes(3, 0));
    let server = plane.install(&[]);
    let status = object("v1", "Node", "odd").spec(json!({"taints": [{"key": "a", "effect": "FromTheFuture"}]}));
    let put = json!({"key": BASE64_STANDARD.encode("/registry/minions/odd"), "value": BASE64_STANDARD.encode(status.to_string())});
    assert!(
        http::send(&http::agent(""), "POST", &format!("{}/v3/kv/put", plane.etcd_url), &[], put.to_string().as_bytes())
            .is_ok()
    );
    wait_until("it is counted", || server.metric("undecodable_objects_total") == Some(1.0));
    // That node may be the fourth.
    plane.kubectl_on("apply --dry-run=server", &classic().unavailable(0)).succeeded();

    let listing_it = callable(&plane).ready();
    assert_eq!(listing_it.metric("undecodable_objects_total"), Some(1.0));
    assert_eq!(listing_it.metric(r#"cache_objects{kind="Node"}"#), Some(3.0));

    plane.delete(&status);
    assert_eq!(strict_answer(&listing_it)["allowed"], false);
}

#[test]
fn a_tenants_autoscaler_status_is_ignored_and_logged_once() {
    let plane = ControlPlane::start(&nodes(3, 0));
    let server = plane.install(&[]);
    let status = |most: u32| {
        let groups = format!("nodeGroups: [{{name: any, health: {{cloudProviderTarget: 3, maxSize: {most}}}}}]");
        object("v1", "ConfigMap", "cluster-autoscaler-status").with(json!({"data": {"status": groups}}))
    };
    [9, 10].iter().for_each(|&most| plane.put(&status(most)));
    assert_denied(&plane.dry_run("apply", &classic().unavailable(0)), "rollout-deadlock", &[]);
    assert_eq!(server.metric(r#"cache_objects{kind="ConfigMap"}"#), Some(0.0));
    assert_eq!(server.log().matches("--autoscaler-namespaces").count(), 1, "{}", server.log());

    plane.put(&status(10).with(json!({"metadata": {"namespace": "kube-system"}})));
    plane.apply(&classic().unavailable(0)).succeeded();
}

#[test]
fn a_replica_in_a_black_hole_denies_nothing_and_is_not_ready() {
    let plane = ControlPlane::from_pool(&nodes(3, 0));
    let (server, proxy) = behind_a_proxy(&plane);
    assert_eq!(strict_answer(&server)["allowed"], false);

    proxy.set(Link::BlackHole);
    plane.put(&node(3));
    assert!(is_allowed_as_stale(&server));
    wait_until("the gauge tells", || server.metric("cache_fresh") == Some(0.0));
    wait_until("it is no longer ready", || server.admin("/readyz").body.contains("out of step"));
    proxy.set(Link::Open);
    wait_until("it is ready again", || server.admin("/readyz").is_ok());
    assert_eq!(server.metric(r#"cache_objects{kind="Node"}"#), Some(4.0));
    is_never_denied_until_it_sees_the_fourth_node(&server);
}

#[test]
fn a_link_that_lags_causes_no_denial() {
    let plane = ControlPlane::from_pool(&nodes(3, 0));
    let (server, proxy) = behind_a_proxy(&plane);
    proxy.set(Link::Slow);
    // The fourth node waits behind a minute's worth of bytes.
    plane.patch(&node(0), json!({}).annotated("padding", &"x".repeat(240_000)));
    plane.put(&node(3));
    wait_until("the gauge tells", || {
        assert!(is_allowed_as_stale(&server));
        server.metric("cache_fresh") == Some(0.0)
    });
    proxy.set(Link::Open);
    is_never_denied_until_it_sees_the_fourth_node(&server);
}

#[test]
fn denials_stand_on_a_busy_cluster_and_beside_huge_pods() {
    let (plane, server) = guarded(&nodes(3, 0));
    let gated =
        |name| pod(name, name, 0).spec(json!({"nodeName": null, "schedulingGates": [{"name": "example.test/never"}]}));
    let container = |index| json!({"name": format!("c{index}"), "image": "a", "resources": {"limits": {format!("a.test/r{index}"): 1}}});
    let huge = gated("huge").spec(json!({"containers": (0..4000).map(container).collect::<Vec<_>>()}));
    plane.put(&huge);
    wait_until("it is cut down", || server.metric("oversized_objects_total") >= Some(1.0));
    let busy = gated("busy");
    plane.put(&busy);
    let strict = classic().unavailable(0);
    let is_denied = || assert_denied(&plane.dry_run("apply", &strict), "rollout-deadlock", &[]);
    std::thread::scope(|scope| {
        let denials = scope.spawn(|| (0..3).for_each(|_| is_denied()));
        for beat in (0..).take_while(|_| !denials.is_finished()) {
            plane.patch(&busy, json!({}).labelled("beat", &format!("{beat}")));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    });
}
