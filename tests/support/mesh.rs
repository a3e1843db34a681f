//! A small mutating webhook on loopback. It gives each pod with the label `sidecar` a proxy that requests that much CPU.

use std::sync::{Arc, LazyLock};

use actix_web::{App, HttpServer, web};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::control_plane::{ControlPlane, collection_of};
use super::objects::{Edit, object, pod};
use super::{items, wait_until};

pub fn meshed(workload: Value, cpu: &str) -> Value {
    workload.spec(json!({"template": {"metadata": {"labels": {"sidecar": cpu}}}}))
}

fn has_a_proxy(pod: &Value) -> bool {
    items(&pod["spec"]["containers"]).any(|container| container["name"] == "mesh-proxy")
}

async fn inject(web::Json(review): web::Json<Value>) -> web::Json<Value> {
    let pod = &review["request"]["object"];
    let requests = json!({"cpu": pod["metadata"]["labels"]["sidecar"]});
    let proxy = json!({"name": "mesh-proxy", "image": "example.test/proxy:1", "resources": {"requests": requests}});
    let patch =
        if has_a_proxy(pod) { json!([]) } else { json!([{"op": "add", "path": "/spec/containers/-", "value": proxy}]) };
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    web::Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

/// How to reach the one server that all control planes share.
static CLIENT_CONFIG: LazyLock<Value> = LazyLock::new(|| {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = pair.signing_key.serialize_der().try_into().unwrap();
    let tls = tls.with_no_client_auth().with_single_cert(vec![pair.cert.der().clone()], key).unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let server = HttpServer::new(|| App::new().route("/", web::post().to(inject))).workers(1).disable_signals();
        actix_web::rt::System::new().block_on(async { server.listen_rustls_0_23(listener, tls)?.run().await })
    });
    json!({"url": url, "caBundle": BASE64_STANDARD.encode(pair.cert.pem())})
});

impl ControlPlane {
    /// It may stay, since it leaves other pods alone.
    pub fn install_mesh(&self) {
        let webhook = json!({
            "name": "mesh.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": *CLIENT_CONFIG,
            "objectSelector": {"matchExpressions": [{"key": "sidecar", "operator": "Exists"}]},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]});
        let configuration = object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mesh");
        self.call("POST", &collection_of(&configuration), &configuration.with(json!({"webhooks": [webhook]})));
        let probe =
            pod("probe", "probe", 0).labelled("sidecar", "1m").with(json!({"metadata": {"namespace": "default"}}));
        let path = format!("{}?dryRun=All", collection_of(&probe));
        wait_until("pods get a proxy", || has_a_proxy(&self.call("POST", &path, &probe).json()));
    }
}
