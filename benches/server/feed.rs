//! A stand-in that serves lists and a pod watch. A real API server would take both cores to send a thousand events a
//! second, and hours to send a million pods.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::large::Large;
use crate::support::server::{Server, elbowroom};
use crate::support::{text, wait_until};

type Lists = HashMap<String, Vec<String>>;

fn resource(kind: &Value) -> String {
    format!("{}s", text(kind).to_lowercase().replace("class", "classe"))
}

pub struct Feed {
    pub server: Server,
    pod_watch: Arc<Mutex<Option<TcpStream>>>,
    _lists: Arc<Lists>,
}

impl Feed {
    pub fn start(cluster: Large) -> Self {
        Self::with(cluster, &"Pod".into(), Vec::new())
    }

    /// With more objects of one kind, as JSON.
    pub fn with(cluster: Large, kind: &Value, more: Vec<String>) -> Self {
        Self::serving(cluster.objects(true), Lists::from([(resource(kind), more)]), &[])
    }

    pub fn with_flags(cluster: Large, flags: &[&str]) -> Self {
        Self::serving(cluster.objects(true), Lists::new(), flags)
    }

    pub fn of(objects: impl Iterator<Item = Value>) -> Self {
        Self::serving(objects, Lists::new(), &[])
    }

    fn serving(objects: impl Iterator<Item = Value>, mut lists: Lists, flags: &[&str]) -> Self {
        for object in objects {
            lists.entry(resource(&object["kind"])).or_default().push(object.to_string());
        }
        let (lists, pod_watch) = (Arc::new(lists), Arc::new(Mutex::new(None)));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "feed",
            "clusters": [{"name": "feed", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "contexts": [{"name": "feed", "context": {"cluster": "feed"}}]});
        let shared = pod_watch.clone();
        let served = Arc::downgrade(&lists);
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let Some(lists) = served.upgrade() else { return };
                let pod_watch = shared.clone();
                std::thread::spawn(move || answer(connection, &lists, &pod_watch));
            }
        });
        let kubeconfig = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let server =
            Server::with_certificate(elbowroom().arg("serve").args(flags).env("KUBECONFIG", kubeconfig.path())).ready();
        wait_until("pods are watched", || pod_watch.lock().unwrap().is_some());
        Self { server, pod_watch, _lists: lists }
    }

    pub fn send(&self, events: &str) {
        let chunk = format!("{:x}\r\n{events}\r\n", events.len());
        self.pod_watch.lock().unwrap().as_mut().unwrap().write_all(chunk.as_bytes()).unwrap();
    }
}

fn answer(mut connection: TcpStream, lists: &Lists, pod_watch: &Mutex<Option<TcpStream>>) -> Option<()> {
    connection.set_nodelay(true).ok()?;
    let mut lines = BufReader::new(connection.try_clone().ok()?).lines().map_while(Result::ok);
    loop {
        let request = lines.next()?;
        lines.find(String::is_empty)?;
        let target = request.split(' ').nth(1)?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let resource = path.rsplit('/').next()?;
        if path.contains("/leases/") {
            // Without a Lease the server audits by itself, and writes nothing.
            let body = json!({"kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403}).to_string();
            let head = format!("HTTP/1.1 403 Forbidden\r\ncontent-length: {}\r\n\r\n", body.len());
            connection.write_all((head + &body).as_bytes()).ok()?;
            continue;
        }
        if query.contains("watch=true") {
            connection.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n").ok()?;
            if resource == "pods" {
                *pod_watch.lock().unwrap() = connection.try_clone().ok();
            }
            continue;
        }
        let all = lists.get(resource).map_or(&[][..], Vec::as_slice);
        let from = query.split('&').find_map(|pair| pair.strip_prefix("continue=")?.parse().ok()).unwrap_or(0);
        let to = all.len().min(from + 500);
        let metadata =
            json!({"resourceVersion": "1", "continue": if to < all.len() { to.to_string() } else { String::new() }});
        let body = format!(
            r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{}]}}"#,
            all[from..to].join(",")
        );
        connection
            .write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .ok()?;
    }
}
