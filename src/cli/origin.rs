//! Where a command gets its cluster: the API server or a snapshot.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::runtime::Runtime;

use super::progress::Progress;
use super::tell;
use crate::cluster::Cluster;
use crate::cluster::autoscalers::STATUS_CONFIG_MAP;
use crate::cluster::record::Kind;
use crate::policy::settings::Settings;
use crate::source::api::{self, Unreadable};
use crate::source::connection::{self, Connection};
use crate::source::{Coverage, RawObject, snapshot};

const PATIENCE: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Origin {
    /// Read the cluster from this file: the output of `elbowroom snapshot`, or of `kubectl get ... -A -o yaml`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["context", "kubeconfig"])]
    snapshot: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Kept, since a login can be slow or ask questions, and a refresh token may serve only once.
    #[arg(skip)]
    live: OnceCell<Box<(Connection, Runtime)>>,
}

fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

impl Origin {
    async fn config(&self) -> Result<kube::Config> {
        connection::config(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    fn connect(&self) -> Result<&(Connection, Runtime)> {
        if let Some(live) = self.live.get() {
            return Ok(live);
        }
        let runtime = runtime()?;
        let connection = runtime.block_on(async {
            let mut config = self.config().await?;
            config.read_timeout = Some(PATIENCE);
            Connection::open(config)
        })?;
        Ok(self.live.get_or_init(|| Box::new((connection, runtime))))
    }

    pub fn is_a_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    /// For work that only an API server can do.
    pub fn with_client<T>(&self, work: impl AsyncFnOnce(kube::Client) -> Result<T>) -> Result<T> {
        ensure!(!self.is_a_snapshot(), "this needs a live cluster, so it does not work with --snapshot");
        let (connection, runtime) = self.connect()?;
        runtime.block_on(work(connection.client.clone()))
    }

    /// The namespace of a manifest that names none.
    pub fn default_namespace(&self) -> Result<String> {
        if self.snapshot.is_some() {
            Ok("default".into())
        } else {
            Ok(runtime()?.block_on(self.config())?.default_namespace)
        }
    }

    /// Hands each object to `visit`, and shows progress on a terminal.
    pub fn read(&self, visit: impl FnMut(RawObject) -> Result<()>) -> Result<Coverage> {
        self.read_with(&Progress::default(), visit)
    }

    fn read_with(&self, progress: &Progress, mut visit: impl FnMut(RawObject) -> Result<()>) -> Result<Coverage> {
        let mut has_nodes = false;
        let mut has_pods = false;
        let mut counting = |object: RawObject| {
            has_nodes |= object.kind == Kind::Node;
            has_pods |= object.kind == Kind::Pod;
            progress.count(object.kind);
            visit(object)
        };
        let coverage = match &self.snapshot {
            Some(path) => progress.show_during(|| snapshot::read(path, &mut counting))?,
            None => {
                // First, since a credential plugin may prompt on the same terminal.
                let (connection, runtime) = self.connect()?;
                progress.show_during(|| runtime.block_on(Self::list(connection, progress, &mut counting)))?
            }
        };
        let source = self.snapshot.as_ref().map_or("the cluster".into(), |path| format!("snapshot {}", path.display()));
        ensure!(has_nodes, "{source} has no nodes");
        if !has_pods && self.snapshot.is_some() {
            tell("note", &format!("{source} has no pods, so every node counts as empty"));
        }
        Ok(coverage)
    }

    async fn list(
        connection: &Connection,
        progress: &Progress,
        visit: &mut impl FnMut(RawObject) -> Result<()>,
    ) -> Result<Coverage> {
        let mut coverage = Coverage::default();
        let client = &connection.client;
        for kind in Kind::ALL {
            let plural = kind.endpoint().plural;
            progress.await_list(kind);
            let mut visited = Ok(());
            let listed = api::list(client, kind, |object| {
                visited = std::mem::replace(&mut visited, Ok(())).and_then(|()| visit(object))
            })
            .await;
            visited?;
            let Err(error) = listed else {
                coverage.note_listed(kind);
                continue;
            };
            match api::why_unreadable(client, kind, &error).await.filter(|_| !matches!(kind, Kind::Node | Kind::Pod)) {
                Some(Unreadable::Absent) if kind.is_optional() => coverage.note_listed(kind),
                Some(_) => {
                    progress.note(&format!("may not list {plural}, so the verdicts leave them out"));
                    coverage.forbidden.push(kind);
                }
                None => return Err(connection.failure(&format!("list {plural}"), &error)),
            }
        }
        Ok(coverage)
    }

    pub fn load(&self, settings: &Settings, mut also: impl FnMut(&RawObject)) -> Result<Cluster> {
        let mut cluster = Cluster::default();
        let progress = Progress::default();
        let coverage = self.read_with(&progress, |object| {
            also(&object);
            if object.kind == Kind::AutoscalerStatus && !settings.autoscaler_namespaces.contains(&object.namespace) {
                if object.name == STATUS_CONFIG_MAP {
                    progress
                        .note(&format!("ignored {object}, since --autoscaler-namespaces does not name its namespace"));
                }
                return Ok(());
            }
            match object.store_in(&mut cluster) {
                // Nobody can mend a live object on the spot, as they can a file.
                Err(error) if self.snapshot.is_none() => {
                    progress.note(&format!("skipped {error}"));
                    cluster.skip(object.kind, &object.namespace, &object.name);
                }
                stored => stored?,
            }
            Ok(())
        })?;
        coverage.store_in(&mut cluster);
        Ok(cluster)
    }
}
