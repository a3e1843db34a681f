//! The ways in which a kubeconfig leads to a cluster: proxies, credential plugins and OIDC.

mod api_server;
mod proxies;

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::control_plane::Output;
use crate::support::server::{Server, elbowroom, program};
use crate::support::{Process, items, wait_until};
use api_server::{ApiServer, HIDDEN_HOST, REFRESH_TOKEN, good_token, id_token};

const SECRET: &str = "sesame";

struct Site {
    api: ApiServer,
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let site = Self { api: ApiServer::start(), folder: tempfile::tempdir().unwrap() };
        site.write("ca.crt", &site.api.authority.pem());
        site
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: &str) -> PathBuf {
        std::fs::write(self.file(name), content).unwrap();
        self.file(name)
    }

    fn url(&self) -> String {
        format!("https://{}", self.api.address)
    }

    fn kubeconfig(&self, mut cluster: Value, user: Value) -> PathBuf {
        cluster["certificate-authority"] = json!(self.file("ca.crt"));
        let config = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": user}],
        });
        self.write("kubeconfig", &config.to_string())
    }

    fn as_user(&self, user: Value) -> Way {
        Way(vec![
            ("KUBECONFIG", self.kubeconfig(json!({"server": self.url()}), user).display().to_string()),
            ("SSL_CERT_FILE", self.file("ca.crt").display().to_string()),
        ])
    }

    fn behind(&self, proxy_url: Option<&str>) -> Way {
        let cluster = json!({"server": format!("https://{HIDDEN_HOST}"), "proxy-url": proxy_url});
        Way(vec![("KUBECONFIG", self.kubeconfig(cluster, json!({"token": good_token()})).display().to_string())])
    }

    fn http_proxy(&self) -> String {
        format!("me:open%40{SECRET}@{}", proxies::http(self.api.address))
    }

    /// The plugin runs in the site's folder.
    fn with_plugin(&self, script: &str) -> Way {
        let script = format!("cd '{}'; {script}", self.folder.path().display());
        let api_version = "client.authentication.k8s.io/v1";
        self.as_user(json!({"exec": {
            "apiVersion": api_version, "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never",
        }}))
        .with("PATH", "/bin:/usr/bin")
    }

    fn write_credential(&self, name: &str, status: Value) {
        self.write(name, &json!({"kind": "ExecCredential", "status": status}).to_string());
    }

    fn with_oidc(&self, id_token: &str) -> Way {
        self.as_user(json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": self.url(), "client-id": "kubectl", "client-secret": SECRET,
            "id-token": id_token, "refresh-token": REFRESH_TOKEN,
        }}}))
    }
}

/// The environment that leads to a site.
struct Way(Vec<(&'static str, String)>);

impl Way {
    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.0.push((name, value.into()));
        self
    }

    fn run(&self, command: &str) -> Output {
        Output::of(elbowroom().envs(self.0.clone()).arg(command), b"")
    }

    fn serve(&self) -> Server {
        Server::with_certificate(elbowroom().envs(self.0.clone()).arg("serve"))
    }

    /// For a command and for the server.
    #[track_caller]
    fn assert_leads_there(&self) {
        assert_eq!(self.run("snapshot").succeeded().json()["items"][0]["metadata"]["name"], "node-0");
        let server = self.serve();
        let has_the_node = || server.metric(r#"cache_objects{kind="Node"}"#) == Some(1.0);
        wait_until("the server has listed the node", has_the_node);
    }

    #[track_caller]
    fn assert_fails(&self, command: &str, phrase: &str) {
        let output = self.run(command);
        assert_eq!(output.code, Some(2), "{output:?}");
        assert!(output.stderr.contains(phrase) && !output.stderr.contains(SECRET), "{output:?}");
    }
}

#[test]
fn a_proxy_url_is_used_whatever_the_environment_says() {
    let site = Site::new();
    for url in [format!("http://{}", site.http_proxy()), format!("socks5://{}", proxies::socks5(site.api.address))] {
        let refusing = proxies::http(site.api.address).to_string();
        site.behind(Some(&url)).with("NO_PROXY", HIDDEN_HOST).with("HTTPS_PROXY", &refusing).assert_leads_there();
    }
}

#[test]
fn https_proxy_is_used_with_or_without_a_scheme() {
    let site = Site::new();
    for (name, url) in [("HTTPS_PROXY", format!("http://{}", site.http_proxy())), ("https_proxy", site.http_proxy())] {
        site.behind(None).with(name, &url).with("NO_PROXY", "other.test, 192.0.2.0/24").assert_leads_there();
    }
}

#[test]
fn https_proxy_is_not_used_for_loopback() {
    let site = Site::new();
    site.as_user(json!({"token": good_token()})).with("HTTPS_PROXY", &site.http_proxy()).assert_leads_there();
}

#[test]
fn a_proxy_that_fails_is_named_without_its_password() {
    let site = Site::new();
    let proxy = proxies::http(site.api.address);
    let through = |scheme: &str| site.behind(Some(&format!("{scheme}://me:{SECRET}@{proxy}")));
    through("http").assert_fails("audit", &format!("through the proxy http://{proxy}: "));
    through("http").assert_fails("audit", "proxy authorization required");
    let server = through("http").serve();
    wait_until("the server logs why", || server.log().contains("proxy authorization required"));
    through("ftp").assert_fails("audit", "scheme must be http, https, socks5 or socks5h");
    through("http").with("NO_PROXY", "a.test,").assert_fails("audit", "cannot read NO_PROXY");
}

#[test]
fn a_plugin_may_give_a_token_or_a_certificate() {
    let site = Site::new();
    let (certificate, key) = site.api.issue();
    for status in [
        json!({"token": good_token()}),
        json!({"clientCertificateData": certificate.pem(), "clientKeyData": key.serialize_pem()}),
    ] {
        site.write_credential("credential", status);
        site.with_plugin("cat credential").assert_leads_there();
    }
}

#[test]
fn a_plugin_is_asked_again_when_its_credential_has_expired() {
    let site = Site::new();
    let (certificate, key) = site.api.issue();
    let (stranger, strangers_key) = ApiServer::start().issue();
    for (mut expired, mut fresh) in [
        (json!({"token": "old"}), json!({"token": good_token()})),
        (
            json!({"clientCertificateData": stranger.pem(), "clientKeyData": strangers_key.serialize_pem()}),
            json!({"clientCertificateData": certificate.pem(), "clientKeyData": key.serialize_pem()}),
        ),
    ] {
        expired["expirationTimestamp"] = json!("2000-01-01T00:00:00Z");
        fresh["expirationTimestamp"] = json!("3000-01-01T00:00:00Z");
        site.write_credential("credential", expired);
        site.write_credential("fresh", fresh);
        let server = site.with_plugin("cat credential").serve();
        assert!(!server.admin("/readyz").is_ok());
        std::fs::rename(site.file("fresh"), site.file("credential")).unwrap();
        wait_until("the server is let in", || server.admin("/readyz").is_ok());
    }
}

#[test]
fn a_plugin_that_is_missing_or_fails_is_named_without_its_output() {
    let site = Site::new();
    let certificates = site.file("certs");
    Output::of(elbowroom().args(["certs", "--out"]).arg(&certificates), b"").succeeded();
    let assert_both_fail = |way: Way, phrase: &str| {
        let way = way
            .with("ELBOWROOM_TLS_CERT", certificates.join("tls.crt").to_str().unwrap())
            .with("ELBOWROOM_TLS_KEY", certificates.join("tls.key").to_str().unwrap())
            .with("ELBOWROOM_LISTEN", "127.0.0.1:0")
            .with("ELBOWROOM_ADMIN_LISTEN", "127.0.0.1:0");
        way.assert_fails("audit", phrase);
        way.assert_fails("serve", phrase);
    };
    assert_both_fail(
        site.as_user(json!({"exec": {"command": "/nonexistent/login", "installHint": "Install it\nwith brew."}})),
        "credential plugin /nonexistent/login: No such file or directory (os error 2). Install it with brew.",
    );
    assert_both_fail(
        site.with_plugin(&format!("echo {SECRET}; echo Your session has ended. >&2; exit 3")),
        "credential plugin /bin/sh failed (exit status: 3). Your session has ended.",
    );
    assert_both_fail(site.with_plugin(&format!("echo {SECRET}")), "plugin /bin/sh printed no ExecCredential");
}

#[test]
fn a_plugin_that_fails_later_is_logged_without_its_output() {
    let site = Site::new();
    site.write_credential("credential", json!({"token": "old", "expirationTimestamp": "2000-01-01T00:00:00Z"}));
    let server = site.with_plugin(&format!("cat credential || {{ echo {SECRET}; exit 3; }}")).serve();
    std::fs::remove_file(site.file("credential")).unwrap();
    wait_until("the server logs why", || server.log().contains("plugin /bin/sh failed (exit status: 3)"));
    assert!(!server.log().contains(SECRET), "{}", server.log());
}

#[test]
fn an_oidc_token_is_used_and_an_expired_one_is_left_for_kubectl_to_refresh() {
    let site = Site::new();
    site.with_oidc(&good_token()).assert_leads_there();
    // The issuer would have given a good one.
    site.with_oidc(&id_token(1)).assert_fails("audit", "Run a kubectl command");
}

#[test]
fn an_expired_continue_token_restarts_the_list() {
    let site = Site::new();
    site.api.expires_tokens.store(true, Ordering::Relaxed);
    let way = site.as_user(json!({"token": good_token()}));
    let saved = way.run("snapshot").succeeded().json();
    let names: Vec<_> =
        items(&saved["items"]).filter(|it| it["kind"] == "CronJob").map(|it| &it["metadata"]["name"]).collect();
    assert_eq!(names, ["stays", "came"]);
    assert!(way.run("audit").succeeded().stdout.contains("2 workloads audited"));
}

#[test]
fn refused_credentials_are_called_so() {
    Site::new().as_user(json!({"token": SECRET})).assert_fails("audit", "refused the credentials (401)");
}

#[test]
fn a_terminal_shows_which_list_is_awaited() {
    let site = Site::new();
    let Way(environment) = site.as_user(json!({"token": good_token()}));
    let held_up = site.api.pods.lock().unwrap();
    let mut script = Command::new("script");
    script.env_clear().envs(environment).env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::piped());
    if cfg!(target_os = "macos") {
        script.args(["-q", "/dev/null"]).arg(program()).arg("audit");
    } else {
        script.args(["-qc", &format!("'{}' audit", program().display()), "/dev/null"]);
    }
    let mut process = Process(script.spawn().expect("`script` gives the program a terminal"));
    let mut terminal = process.0.stdout.take().unwrap();
    let mut shown = String::new();
    while !shown.ends_with("now pods") {
        assert_eq!(terminal.by_ref().take(1).read_to_string(&mut shown).unwrap(), 1, "{shown:?}");
    }
    drop(held_up);
    terminal.read_to_string(&mut shown).unwrap();
    let (progress, rest) = shown.rsplit_once("\r\x1b[2K").unwrap();
    assert!(progress.contains("Loading the cluster: 1 object in "), "{shown:?}");
    assert!(rest.contains("0 workloads audited") && !rest.contains("Loading"), "{shown:?}");
}
