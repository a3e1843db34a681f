//! The server over HTTPS, on a snapshot.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use crate::classic;
use crate::support::control_plane::Output;
use crate::support::objects::*;
use crate::support::random::Dice;
use crate::support::server::{Server, elbowroom};
use crate::support::{http, wait_until};

#[test]
fn it_patches_denies_counts_and_logs() {
    let server = Server::on_objects(&nodes(3, 0), &[]);
    let secretive = classic().container(json!({"env": [{"name": "PASSWORD", "value": "hunter2"}]}));
    let response = server.review("/mutate?timeout=3s", &review(&secretive, None));
    assert_eq!(response["uid"], review(&secretive, None)["request"]["uid"]);
    assert_eq!(patched(&secretive, &response)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], "34%");
    assert_eq!(response["auditAnnotations"]["repaired"], r#"{"maxUnavailable":{"old":"25%","new":"34%"}}"#);
    let forged = secretive.unavailable(0).with(json!({"metadata": {"name": "web\n{\"level\":\"ERROR\"}"}}));
    assert_eq!(server.review("/validate", &review(&forged, None))["allowed"], false);

    for (series, value) in [
        (r#"requests_total{route="mutate",action="patch"}"#, 1.0),
        (r#"requests_total{route="validate",action="deny"}"#, 1.0),
        (r#"findings_total{code="rollout-deadlock"}"#, 1.0),
        (r#"verdicts_total{phase="next-rollout",verdict="stalls"}"#, 1.0),
        (r#"request_duration_seconds_count{route="mutate"}"#, 1.0),
        (r#"cache_objects{kind="Node"}"#, 3.0),
        ("cache_fresh", 1.0),
        ("cache_age_seconds", 0.0),
    ] {
        assert_eq!(server.metric(series), Some(value), "{series}");
    }
    assert!(server.admin("/healthz").is_ok() && !server.admin("/metrics").body.contains("shop"));
    wait_until("both are logged", || server.log().matches("reviewed").count() == 2);
    let entries: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(entries.iter().all(|entry| entry["level"] == "INFO") && !server.log().contains("hunter2"));
    assert!(entries.iter().any(|entry| entry["uid"] == response["uid"] && entry["action"] == "deny"));
}

#[test]
fn what_is_no_admission_review_is_refused_clearly() {
    let server = Server::on_objects(&nodes(3, 0), &[]);
    let good = review(&classic(), None);
    let deep = good.to_string().replace(r#""test""#, &("[".repeat(100_000) + &"]".repeat(100_000)));
    for (body, complaint) in [
        (String::new(), "not an admission.k8s.io/v1 AdmissionReview"),
        ("<html>".into(), "not an admission.k8s.io/v1 AdmissionReview"),
        (classic().to_string(), "missing field `request`"),
        (good.clone().with(json!({"kind": "Pod"})).to_string(), "apiVersion or kind"),
        (good.clone().with(json!({"request": {"uid": ""}})).to_string(), "uid is empty"),
        (deep, "nested more than 100 levels"),
    ] {
        let reply = server.post("/validate", body.as_bytes());
        assert!(reply.status == 400 && reply.body.contains(complaint), "{reply:?}");
    }
    let padded = |bytes: usize| review(&classic().annotated("padding", &"[".repeat(bytes)), None);
    assert!(server.review("/mutate", &padded(7 << 20))["patch"].is_string());
    let headers = [("expect", "100-continue")];
    let reply = http::send(
        &http::agent(&server.ca()),
        "POST",
        &format!("https://{}/mutate", server.address),
        &headers,
        padded(8 << 20).to_string().as_bytes(),
    );
    // The refusal may close the connection before the client has finished sending.
    assert!(reply.status == 0 || (reply.status == 413 && reply.body.contains("8 MiB")), "{}", reply.status);
    assert_eq!(server.metric(r#"requests_total{route="mutate",action="refuse"}"#), Some(1.0));
}

#[test]
fn a_request_with_too_many_values_passes_unjudged() {
    let server = Server::on_objects(&nodes(3, 0), &[]);
    let dense = review(&classic().container(json!({"args": vec![""; 200_000]})), None);
    let response = server.review("/validate", &dense);
    assert!(response["allowed"] == true && response["warnings"][0].to_string().contains("too large"), "{response}");
}

#[test]
fn an_invalid_or_foreign_object_passes_unpatched() {
    let server = Server::on_objects(&nodes(3, 0), &["--mode", "patch"]);
    let mut reviews = vec![
        review(&pod("web", "web", 0), None),
        review(&classic(), None).with(json!({"request": {"operation": "DELETE"}})),
    ];
    for invalid in [
        json!({"replicas": -1}),
        json!({"replicas": "three"}),
        json!({"selector": null}),
        json!({"template": null}),
        json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}}),
        json!({"strategy": {"rollingUpdate": {"maxUnavailable": "1"}}}),
        json!({"strategy": {"type": "Recreate", "rollingUpdate": {}}}),
        json!({"template": {"spec": {"containers": []}}}),
        json!({"template": {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "lots"}}}]}}}),
    ] {
        reviews.push(review(&classic().spec(invalid), None));
    }
    for (review, path) in reviews.iter().flat_map(|review| [(review, "/mutate"), (review, "/validate")]) {
        assert_eq!(server.review(path, review), json!({"uid": review["request"]["uid"], "allowed": true}), "{review}");
    }
}

#[test]
fn no_mangled_review_causes_a_panic() {
    fn mangle(value: &mut Value, dice: &mut Dice) {
        let children: Vec<&mut Value> = match value {
            Value::Object(fields) => fields.values_mut().collect(),
            Value::Array(items) => items.iter_mut().collect(),
            _ => Vec::new(),
        };
        let oddities = [
            json!(null),
            json!(0),
            json!(-1),
            json!(i32::MAX),
            json!(u32::MAX),
            json!(""),
            json!("9Ei"),
            json!("4294967295%"),
            json!([]),
            json!({}),
        ];
        for child in children {
            if dice.rng.u32(..150) == 0 { *child = dice.pick(&oddities) } else { mangle(child, dice) }
        }
    }
    let mut answered = 0;
    for seed in 0..150 {
        let mut dice = Dice::new(seed, 4, 4);
        let draw = dice.anything();
        let engine = crate::engine(&[draw.cluster, draw.later].concat(), &["--mode", "patch", "--spread", "hard"]);
        for path in ["/mutate", "/validate"].repeat(8) {
            let mut body = review(&draw.workload, draw.earlier.as_ref());
            mangle(&mut body["request"], &mut dice);
            if let Ok(answer) = engine.review(path, body.to_string().as_bytes()) {
                patched(&body["request"]["object"], &serde_json::from_slice::<Value>(&answer).unwrap()["response"]);
                answered += 1;
            }
        }
    }
    assert!(answered > 2000);
}

#[test]
fn idle_and_slow_connections_do_not_starve_others() {
    let server = Server::on_objects(&nodes(3, 0), &[]);
    let mut idlers: Vec<_> = (0..700).map(|_| TcpStream::connect(&server.address).unwrap()).collect();
    idlers.iter_mut().step_by(2).for_each(|it| it.write_all(&[0x16, 3, 1]).unwrap());
    assert_eq!(server.review("/validate", &review(&classic().unavailable(0), None))["allowed"], false);
    // The answer came while they were all still waiting, not after their handshakes had timed out.
    idlers[0].set_nonblocking(true).unwrap();
    assert_eq!(idlers[0].read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn sigterm_fails_readiness_keeps_answering_and_then_exits() {
    let mut server = Server::on_objects(&nodes(3, 0), &["--drain-seconds", "3"]);
    server.process.signal("TERM");
    wait_until("it is not ready", || server.admin("/readyz").status == 503);
    assert_eq!(server.review("/validate", &review(&classic().unavailable(0), None))["allowed"], false);
    assert!(server.process.0.wait().unwrap().success());
}

fn write_certificates(folder: &Path) -> Output {
    Output::of(elbowroom().args(["certs", "--out"]).arg(folder), b"")
}

#[test]
fn certs_keeps_its_keys_private_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    write_certificates(folder.path()).succeeded();
    assert_eq!(std::fs::metadata(folder.path().join("tls.key")).unwrap().permissions().mode() & 0o777, 0o600);
    let again = write_certificates(folder.path());
    assert!(again.code == Some(2) && again.stderr.contains("--force"), "{again:?}");
}

#[test]
fn a_swapped_certificate_is_served_and_a_broken_one_is_not() {
    let volume = tempfile::tempdir().unwrap();
    let at = |name: &str| volume.path().join(name);
    // A Secret volume's files are links through `..data`, which the kubelet swaps.
    let swap_to = |version: &str| {
        symlink(version, at("..tmp")).unwrap();
        std::fs::rename(at("..tmp"), at("..data")).unwrap();
    };
    ["one", "two", "broken"].iter().for_each(|version| _ = write_certificates(&at(version)).succeeded());
    std::fs::copy(at("one/tls.key"), at("broken/tls.key")).unwrap();
    ["tls.crt", "tls.key"].iter().for_each(|name| symlink(format!("..data/{name}"), at(name)).unwrap());
    swap_to("one");
    std::fs::write(at("cluster.json"), list(&nodes(1, 0)).to_string()).unwrap();
    let flags = ["serve", "--snapshot", "cluster.json", "--tls-cert", "tls.crt", "--tls-key", "tls.key"];
    let server = Server::start(elbowroom().current_dir(volume.path()).args(flags)).ready();
    let serves = |version: &str| {
        let agent = http::agent(&std::fs::read_to_string(at(version).join("ca.crt")).unwrap());
        http::send(&agent, "POST", &format!("https://{}/validate", server.address), &[], b"").status == 400
    };
    assert!(serves("one") && !serves("two"));
    swap_to("two");
    wait_until("the new one is served", || serves("two"));
    swap_to("broken");
    wait_until("the broken pair is noticed", || server.log().contains("keeping the last good certificate"));
    assert!(serves("two"));
}
