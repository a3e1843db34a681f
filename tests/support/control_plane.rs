//! Upstream etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback. Nodes are API objects only.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::http::{self, Reply};
use super::objects::{DEVICE_API, Edit, NAMESPACE, is_cluster_scoped, namespace};
use super::{Process, items, kubelet, programs, provisioner, text, wait_until, wait_up_to};

const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,resourcequota,persistentvolume-binder,disruption,resourceclaim-controller";
pub const PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

pub fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "/api" } else { "/apis" };
    let scope = if namespace.is_empty() || is_cluster_scoped(kind) {
        String::new()
    } else {
        format!("/namespaces/{namespace}")
    };
    let stem = kind.to_lowercase().replace("capacity", "capacitie");
    let stem = stem.strip_suffix("policy").map_or(stem.clone(), |start| format!("{start}policie"));
    format!("{root}/{api_version}{scope}/{stem}{}", if kind.ends_with('s') { "es" } else { "s" })
}

pub fn collection_of(object: &Value) -> String {
    collection(text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["namespace"]))
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), text(&object["metadata"]["name"]))
}

pub struct Api {
    agent: ureq::Agent,
    pub url: String,
    authorization: String,
}

impl Api {
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let headers = [("authorization", self.authorization.as_str()), ("content-type", kind)];
        http::send(&self.agent, method, &format!("{}{path}", self.url), &headers, body.as_bytes())
    }

    pub fn patch_as(&self, user: &str, path: &str, patch: &Value) -> Reply {
        let kind = ("content-type", "application/merge-patch+json");
        let headers = [("authorization", self.authorization.as_str()), ("impersonate-user", user), kind];
        http::send(&self.agent, "PATCH", &format!("{}{path}", self.url), &headers, patch.to_string().as_bytes())
    }

    pub fn get_as(&self, media_type: &str, path: &str) -> Reply {
        let headers = [("authorization", self.authorization.as_str()), ("accept", media_type)];
        http::send(&self.agent, "GET", &format!("{}{path}", self.url), &headers, b"")
    }

    /// Hands each object that is added or changed to `react`, until the control plane is dropped.
    pub fn follow(api: Weak<Self>, watch: &str, react: fn(&Arc<Self>, &Value)) {
        while let Some(events) = api.upgrade().map(|api| api.stream(watch)) {
            for line in events.into_iter().flat_map(|events| BufReader::new(events).lines().map_while(Result::ok)) {
                let (Some(api), Ok(event)) = (api.upgrade(), serde_json::from_str::<Value>(&line)) else { break };
                if matches!(text(&event["type"]), "ADDED" | "MODIFIED") {
                    react(&api, &event["object"]);
                }
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }

    pub fn stream(&self, path: &str) -> Option<impl Read + use<>> {
        let request = self.agent.get(format!("{}{path}", self.url)).header("authorization", &self.authorization);
        Some(request.call().ok()?.into_body().into_reader())
    }

    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let reply = self.call(method, path, body);
        assert!(reply.is_ok(), "{method} {path}: {reply:?}");
        reply.json()
    }

    pub fn get(&self, object: &Value) -> Value {
        self.must("GET", &path_of(object), &Value::Null)
    }

    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        self.must("PATCH", &path_of(object), &patch)
    }

    pub fn delete(&self, object: &Value) {
        self.call("DELETE", &path_of(object), &json!({"gracePeriodSeconds": 0}));
    }

    /// Creates or replaces.
    pub fn try_put(&self, object: &Value) -> Reply {
        let reply = self.call("POST", &collection_of(object), object);
        if reply.status == 409 { self.call("PUT", &path_of(object), object) } else { reply }
    }

    /// Creates or replaces, and waits for the controller that makes a quota or a claim count.
    #[track_caller]
    pub fn put(&self, object: &Value) {
        let reply = self.try_put(object);
        assert!(reply.is_ok(), "{}: {reply:?}", path_of(object));
        match text(&object["kind"]) {
            "ResourceQuota" => wait_until("the quota has a status", || self.get(object)["status"]["used"].is_object()),
            "PersistentVolumeClaim" if object["spec"]["volumeName"].is_string() => {
                wait_until("the claim is bound", || self.get(object)["status"]["phase"] == "Bound")
            }
            _ => {}
        }
    }

    /// It came with Kubernetes 1.34.
    pub fn serves_devices(&self) -> bool {
        self.call("GET", &format!("/apis/{DEVICE_API}"), &Value::Null).is_ok()
    }

    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        let listed = self.must("GET", &collection(api_version, kind, namespace), &Value::Null);
        let typed = |mut item: Value| {
            (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into());
            item
        };
        items(&listed["items"]).cloned().map(typed).collect()
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The finding codes of our warnings.
    pub fn codes(&self) -> Vec<&str> {
        let ours = self.stderr.lines().filter(|line| line.starts_with("Warning: elbowroom:"));
        ours.filter_map(|line| line.rsplit_once('[')?.1.strip_suffix(']')).collect()
    }
}

pub struct ControlPlane {
    pub api: Arc<Api>,
    controllers: Vec<Process>,
    api_server: Option<Process>,
    etcd: Option<Process>,
    pub etcd_url: String,
    folder: TempDir,
}

impl std::ops::Deref for ControlPlane {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.api
    }
}

/// Below the range that the kernel hands to outgoing connections, so that none takes it before the program binds it.
pub fn free_port() -> u16 {
    // A port stays unbound while its program waits to start.
    static HANDED_OUT: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .find(|&port| {
            HANDED_OUT.lock().unwrap().insert(port) && std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()
        })
        .unwrap()
}

impl ControlPlane {
    /// With the namespace `shop` and these objects.
    pub fn start(objects: &[Value]) -> Self {
        Self::start_with(CONTROLLERS, objects)
    }

    /// Deleting an owner then deletes or orphans what it owns.
    pub fn with_garbage_collector(objects: &[Value]) -> Self {
        Self::start_with(&format!("{CONTROLLERS},garbagecollector"), objects)
    }

    fn start_with(controllers: &str, objects: &[Value]) -> Self {
        let mut plane = Self::without_controllers();
        let scheduler = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": plane.kubeconfig(), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": false}, "podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1});
        std::fs::write(plane.file("scheduler.json"), scheduler.to_string()).unwrap();
        let manager = format!(
            "--kubeconfig=admin.kubeconfig --controllers={controllers} --leader-elect=false --secure-port=0 \
             --pvclaimbinder-sync-period=1s --kube-api-qps=5000 --kube-api-burst=5000"
        );
        plane.controllers = vec![
            plane.spawn("kube-scheduler", "--config=scheduler.json --secure-port=0"),
            plane.spawn("kube-controller-manager", &manager),
        ];
        let api = Arc::downgrade(&plane.api);
        let for_claims = api.clone();
        std::thread::spawn(move || kubelet::run(api));
        std::thread::spawn(move || provisioner::run(for_claims));
        [namespace(NAMESPACE)].iter().chain(objects).for_each(|object| plane.put(object));
        plane
    }

    pub fn without_controllers() -> Self {
        let folder = tempfile::Builder::new().prefix("control-plane-").tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test CA");
        let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let serving =
            rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        let token = format!("{:032x}", fastrand::u128(..));
        write("ca.crt", &authority.pem());
        write("tls.crt", &serving.pem());
        write("tls.key", &key.serialize_pem());
        write("tokens.csv", &format!("{token},admin,admin,system:masters\n"));

        let [client, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let (url, authorization) = (format!("https://127.0.0.1:{}", free_port()), format!("Bearer {token}"));
        let api = Arc::new(Api { agent: http::agent(&authority.pem()), url, authorization });
        let mut plane =
            Self { api, controllers: Vec::new(), api_server: None, etcd: None, etcd_url: client.clone(), folder };
        plane.write_kubeconfig("admin", &token);
        let etcd = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer} \
             --quota-backend-bytes=8000000000"
        );
        plane.etcd = Some(plane.spawn("etcd", &etcd));
        plane.start_api_server();
        plane
    }

    pub fn start_api_server(&mut self) {
        let flags = format!(
            "--etcd-servers={} --secure-port={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key \
             --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged --enable-aggregator-routing \
             --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key \
             --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.96.0.0/16 \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            self.etcd_url,
            self.url.rsplit(':').next().unwrap(),
        );
        // A start takes a whole core, and several at once would starve the tests that are running.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut process = self.spawn("kube-apiserver", &flags);
        wait_up_to(300, "kube-apiserver is ready", || {
            let log = || std::fs::read_to_string(self.file("kube-apiserver.log")).unwrap();
            assert!(process.0.try_wait().unwrap().is_none(), "kube-apiserver exited: {}", log());
            ["/readyz", "/api/v1/namespaces/default"].iter().all(|path| self.call("GET", path, &Value::Null).is_ok())
        });
        self.api_server = Some(process);
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn signal_api_server(&self, name: &str) {
        self.api_server.as_ref().unwrap().signal(name);
    }

    fn spawn(&self, name: &str, flags: &str) -> Process {
        let log = std::fs::File::create(self.file(&format!("{name}.log"))).unwrap();
        let mut command = self.command(&programs::find(name).unwrap());
        command.current_dir(self.folder.path()).args(flags.split_whitespace());
        Process(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.file("admin.kubeconfig")
    }

    pub fn write_kubeconfig(&self, user: &str, token: &str) -> PathBuf {
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "test"}).with(json!({
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.file("ca.crt")}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": NAMESPACE}}]}));
        let path = self.file(&format!("{user}.kubeconfig"));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// A command that knows this cluster, and nothing of the user's own.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder.path()).env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub fn run(&self, program: &str, arguments: &[&str], input: &str) -> Output {
        Output::of(self.command(&programs::find(program).unwrap()).args(arguments), input.as_bytes())
    }

    /// The arguments are split at spaces.
    pub fn kubectl(&self, arguments: &str) -> Output {
        self.kubectl_on(arguments, &Value::Null)
    }

    /// With `manifest` as the file, unless it is null.
    pub fn kubectl_on(&self, arguments: &str, manifest: &Value) -> Output {
        let file = ["-f", "-"].into_iter().filter(|_| !manifest.is_null());
        self.run("kubectl", &arguments.split(' ').chain(file).collect::<Vec<_>>(), &manifest.to_string())
    }

    pub fn apply(&self, manifest: &Value) -> Output {
        self.kubectl_on("apply", manifest)
    }
}
