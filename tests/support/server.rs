//! `elbowroom serve` as a child process on loopback.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;

use super::control_plane::Output;
use super::http::{self, Reply};
use super::objects::list;
use super::{Process, text, wait_up_to};

/// An example gets no binary from Cargo, so the demo stands in for it.
pub fn program() -> PathBuf {
    option_env!("CARGO_BIN_EXE_elbowroom").map_or_else(|| std::env::current_exe().unwrap(), PathBuf::from)
}

/// The program, cut off from the user's kubeconfig and settings.
pub fn elbowroom() -> Command {
    let mut command = Command::new(program());
    command.env_clear().env("HOME", "/nonexistent").env("KUBECONFIG", "/nonexistent/kubeconfig");
    command
}

/// Shows its warnings when a test fails, since they tell why a request was not checked.
#[derive(Default)]
struct Log(Arc<Mutex<String>>);

impl Drop for Log {
    fn drop(&mut self) {
        if let (true, Ok(log)) = (std::thread::panicking(), self.0.lock()) {
            log.lines()
                .filter(|line| !line.contains(r#""level":"INFO""#))
                .take(40)
                .for_each(|line| eprintln!("{line}"));
        }
    }
}

pub struct Server {
    pub process: Process,
    pub address: String,
    pub admin: String,
    agent: ureq::Agent,
    log: Log,
    /// With the files of `elbowroom certs`, unless the server keeps its own.
    pub folder: TempDir,
}

impl Server {
    pub fn on_objects(objects: &[Value], flags: &[&str]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, list(objects).to_string()).unwrap();
        Self::on_snapshot(file.path(), flags)
    }

    pub fn on_snapshot(snapshot: &Path, flags: &[&str]) -> Self {
        Self::with_certificate(elbowroom().arg("serve").arg("--snapshot").arg(snapshot).args(flags)).ready()
    }

    pub fn with_certificate(serve: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Output::of(elbowroom().args(["certs", "--out"]).arg(folder.path()), b"").succeeded();
        serve
            .env("ELBOWROOM_TLS_CERT", folder.path().join("tls.crt"))
            .env("ELBOWROOM_TLS_KEY", folder.path().join("tls.key"));
        let server = Self { folder, ..Self::start(serve) };
        Self { agent: http::agent(&server.ca()), ..server }
    }

    pub fn start(serve: &mut Command) -> Self {
        serve.env("ELBOWROOM_LISTEN", "127.0.0.1:0").env("ELBOWROOM_ADMIN_LISTEN", "127.0.0.1:0");
        // Its Events and its work would cross tests of other things. The flag `--audit=on` overrides this.
        serve.env("ELBOWROOM_AUDIT", "off");
        let mut process = Process(serve.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let log = Log::default();
        let shared = log.0.clone();
        let keep = move |line: &String| shared.lock().unwrap().extend([line, "\n"]);
        let mut entries = lines.by_ref().inspect(&keep).filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let listening = entries.find(|entry| entry["message"] == "listening");
        let listening = listening.expect("the server did not start");
        std::thread::spawn(move || lines.for_each(|line| keep(&line)));
        let (address, admin) = (text(&listening["listen"]).into(), text(&listening["admin_listen"]).into());
        Self { process, address, admin, agent: http::agent(""), log, folder: tempfile::tempdir().unwrap() }
    }

    pub fn ready(self) -> Self {
        wait_up_to(600, "the server is ready", || self.admin("/readyz").is_ok());
        self
    }

    pub fn ca(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("ca.crt")).unwrap()
    }

    pub fn log(&self) -> String {
        self.log.0.lock().unwrap().clone()
    }

    pub fn admin(&self, path: &str) -> Reply {
        http::send(&self.agent, "GET", &format!("http://{}{path}", self.admin), &[], b"")
    }

    /// The value of one series, named without the prefix `elbowroom_`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        self.admin("/metrics")
            .body
            .lines()
            .find_map(|line| line.strip_prefix("elbowroom_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn post(&self, path: &str, body: &[u8]) -> Reply {
        http::send(
            &self.agent,
            "POST",
            &format!("https://{}{path}", self.address),
            &[("content-type", "application/json")],
            body,
        )
    }

    /// The `response` to an AdmissionReview.
    pub fn review(&self, path: &str, review: &Value) -> Value {
        let reply = self.post(path, review.to_string().as_bytes());
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json()["response"].take()
    }
}
