//! A stand-in that serves lists and a pod watch. A real API server would take both cores to send a thousand events a
//! second, and hours to send a million pods.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::large::Large;
use crate::support::server::{Server, elbowroom};
use crate::support::{text, wait_until};

type Lists = HashMap<String, Vec<String>>;

/// Takes a pod's name and a JSON Patch, and returns the pod as it then is. `None` if it has gone or the patch fails.
pub type Patcher = Arc<dyn Fn(&str, &Value) -> Option<Value> + Send + Sync>;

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
        Self::serving(cluster.objects(true), Lists::from([(resource(kind), more)]), &[], None)
    }

    pub fn with_flags(cluster: Large, flags: &[&str]) -> Self {
        Self::serving(cluster.objects(true), Lists::new(), flags, None)
    }

    pub fn of(objects: impl Iterator<Item = Value>) -> Self {
        Self::serving(objects, Lists::new(), &[], None)
    }

    /// The server gets the Lease, and may patch pods.
    pub fn with_patcher(objects: impl Iterator<Item = Value>, flags: &[&str], patcher: Patcher) -> Self {
        Self::serving(objects, Lists::new(), flags, Some(patcher))
    }

    fn serving(
        objects: impl Iterator<Item = Value>,
        mut lists: Lists,
        flags: &[&str],
        patcher: Option<Patcher>,
    ) -> Self {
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
                let (pod_watch, patcher) = (shared.clone(), patcher.clone());
                std::thread::spawn(move || answer(connection, &lists, &pod_watch, patcher));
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
        send(self.pod_watch.lock().unwrap().as_mut().unwrap(), events).unwrap();
    }
}

fn send(watch: &mut TcpStream, events: &str) -> Option<()> {
    watch.write_all(format!("{:x}\r\n{events}\r\n", events.len()).as_bytes()).ok()
}

fn reply(connection: &mut TcpStream, status: u16, body: &str) -> Option<()> {
    connection.write_all(format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).ok()
}

fn refuse(connection: &mut TcpStream, status: u16, reason: &str) -> Option<()> {
    reply(
        connection,
        status,
        &json!({"kind": "Status", "status": "Failure", "reason": reason, "code": status}).to_string(),
    )
}

/// Its first line, and its body.
fn next_request(from: &mut impl BufRead) -> Option<(String, Value)> {
    let mut head = from.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request = head.next()?;
    let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last().unwrap_or(0);
    let mut body = Vec::new();
    from.take(length).read_to_end(&mut body).ok()?;
    Some((request, serde_json::from_slice(&body).unwrap_or_default()))
}

fn answer(
    mut connection: TcpStream,
    lists: &Lists,
    pod_watch: &Mutex<Option<TcpStream>>,
    patcher: Option<Patcher>,
) -> Option<()> {
    connection.set_nodelay(true).ok()?;
    let mut requests = BufReader::new(connection.try_clone().ok()?);
    loop {
        let (request, sent) = next_request(&mut requests)?;
        let target = request.split(' ').nth(1)?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let resource = path.rsplit('/').next()?;
        if path.contains("/leases") {
            match (&patcher, sent) {
                // Without a Lease the server audits by itself, and writes nothing.
                (None, _) => refuse(&mut connection, 403, "Forbidden")?,
                (_, Value::Null) => refuse(&mut connection, 404, "NotFound")?,
                (_, lease) => reply(&mut connection, 200, &lease.to_string())?,
            }
            continue;
        }
        if let Some(patcher) = patcher.as_ref().filter(|_| request.starts_with("PATCH")) {
            // Held from before the patch, so that events keep their order.
            let mut watch = pod_watch.lock().unwrap();
            let Some(pod) = patcher(resource, &sent) else { return refuse(&mut connection, 404, "NotFound") };
            send(watch.as_mut()?, &format!("{}\n", json!({"type": "MODIFIED", "object": pod})))?;
            reply(
                &mut connection,
                200,
                r#"{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{}}"#,
            )?;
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
        reply(&mut connection, 200, &body)?;
    }
}
