//! Memory when fed by a real API server, and what a create through it costs.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::Samples;
use crate::memory::resident;
use crate::support::control_plane::{ControlPlane, collection_of};
use crate::support::install::configurations;
use crate::support::large::Large;
use crate::support::objects::{Edit, namespace, node};
use crate::support::server::Server;
use crate::support::{http, text, wait_up_to};

const CREATES: usize = 1000;

/// Writes the objects straight into etcd, which is many times faster than creating them.
pub fn with_cluster(cluster: Large) -> ControlPlane {
    let mut plane = ControlPlane::without_controllers();
    plane.kill_api_server();
    let put = |(index, object): (usize, Value)| {
        let (kind, metadata) = (text(&object["kind"]).to_lowercase(), &object["metadata"]);
        let scope = metadata["namespace"].as_str().map(|it| format!("{it}/")).unwrap_or_default();
        let key =
            format!("/registry/{}s/{scope}{}", if kind == "node" { "minion" } else { &kind }, text(&metadata["name"]));
        let stored = object
            .with(json!({"metadata": {"uid": format!("uid-{index}"), "creationTimestamp": "2026-01-01T00:00:00Z"}}));
        json!({"request_put": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(stored.to_string())}})
    };
    let (agent, mut puts) = (http::agent(""), cluster.objects(true).enumerate().map(put).peekable());
    while puts.peek().is_some() {
        let transaction = json!({"success": puts.by_ref().take(128).collect::<Vec<_>>()}).to_string();
        let reply = http::send(&agent, "POST", &format!("{}/v3/kv/txn", plane.etcd_url), &[], transaction.as_bytes());
        assert!(reply.is_ok(), "{reply:?}");
    }
    plane.start_api_server();
    plane
}

pub fn run() {
    println!();
    for nodes in [100, 5000] {
        let mut plane = with_cluster(Large { nodes });
        let server = plane.install(&[]);
        assert_eq!(server.metric(r#"cache_objects{kind="Pod"}"#), Some(30.0 * nodes as f64));
        if nodes == 5000 {
            dry_runs(&plane, &server, Large { nodes });
        }
        let (steady, code) = (resident(&server, "VmRSS"), resident(&server, "RssFile"));
        plane.kill_api_server();
        wait_up_to(60, "the cache is stale", || server.metric("cache_fresh") == Some(0.0));
        plane.start_api_server();
        wait_up_to(900, "it has listed again", || server.metric("cache_fresh") == Some(1.0));
        println!(
            "Fed by a real API server, {nodes} nodes: {steady:.1} MiB ({code:.1} of it code), {:.1} MiB at the peak of a relist",
            resident(&server, "VmHWM")
        );
    }
}

/// One namespace is sent to elbowroom, and another to a server that does nothing for it.
fn dry_runs(plane: &ControlPlane, server: &Server, cluster: Large) {
    let idle = Server::on_objects(&[node(0), namespace("team-2").labelled("elbowroom.dev/mode", "off")], &[]);
    let only = |names: &[&str]| json!({"namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]}, "failurePolicy": "Fail"});
    for mut configuration in configurations() {
        configuration["webhooks"].as_array_mut().unwrap().truncate(1);
        let webhook = &mut configuration["webhooks"][0];
        let url = format!("https://{}{}", idle.address, text(&webhook["clientConfig"]["service"]["path"]));
        *webhook = webhook.take().with(only(&["team-2"])).with(
            json!({"clientConfig": {"service": null, "url": url, "caBundle": BASE64_STANDARD.encode(idle.ca())}}),
        );
        plane.put(&configuration.with(json!({"metadata": {"name": "idle"}})));
    }
    plane.register(&server.address, only(&["default", "team-1"]));

    println!("| Dry-run create | Idle webhooks, ms | elbowroom, ms | Slower by | Mean time in our handlers, ms |");
    println!("|---|---|---|---|---|");
    let seconds_in = |route| server.metric(&format!(r#"request_duration_seconds_sum{{route="{route}"}}"#)).unwrap();
    // A record of a repair that was never made draws the smallest patch that there is: its removal.
    let stray_record = json!({"metadata": {"annotations": {"elbowroom.dev/repaired": "stray"}}});
    let rows = [
        ("zone-spread-host-apart-30", json!({}), "no patch"),
        ("zone-spread-host-apart-30", stray_record, "one annotation removed"),
        ("plain-3", json!({}), "spread injected"),
    ];
    for (name, edit, patch) in rows {
        let (mut samples, before) =
            ([Samples::default(), Samples::default()], seconds_in("mutate") + seconds_in("validate"));
        for variant in 0..CREATES {
            let object = cluster.requests(variant).into_iter().find(|request| request.name == name).unwrap().object;
            let object = object.with(edit.clone());
            for side in [variant % 2, 1 - variant % 2] {
                let object = object.clone().with(json!({"metadata": {"namespace": format!("team-{}", 2 - side)}}));
                let started = Instant::now();
                assert!(plane.call("POST", &format!("{}?dryRun=All", collection_of(&object)), &object).is_ok());
                samples[side].0.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
        let [idle, ours] = samples.map(|it| it.median());
        let in_handlers = (seconds_in("mutate") + seconds_in("validate") - before) * 1e3 / CREATES as f64;
        let slower = (ours / idle - 1.0) * 100.0;
        println!("| `{name}`, {patch} | {idle:.2} | {ours:.2} | {slower:.0}% | {in_handlers:.2} |");
    }
    assert!(idle.metric(r#"requests_total{route="validate",action="allow"}"#) >= Some(2.8 * CREATES as f64));
}
