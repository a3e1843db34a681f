//! Where a command gets its cluster: the API server or a snapshot.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use tokio::runtime::Runtime;

use super::progress::Progress;
use super::tell;
use crate::cluster::{Cluster, Kind, STATUS_CONFIG_MAP};
use crate::files::object::Coverage;
use crate::files::snapshot;
use crate::findings::way_out::quoted;
use crate::live::api::{self, Listing, Unreadable};
use crate::live::connection::{self, Connection};
use crate::settings::Settings;

const READ_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Default, clap::Args)]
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

    /// Kept, since a login can be slow or ask questions.
    #[arg(skip)]
    live: OnceCell<Box<(Connection, Runtime)>>,
}

fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

impl Origin {
    /// Whether a flag says where the cluster is.
    pub fn is_named(&self) -> bool {
        self.snapshot.is_some() || self.context.is_some() || self.kubeconfig.is_some()
    }

    /// With printed commands that go to this cluster.
    pub fn point(&self, settings: Settings) -> Settings {
        let file = self.kubeconfig.iter().map(|path| format!(" --kubeconfig {}", quoted(&path.to_string_lossy())));
        let context = self.context.iter().map(|name| format!(" --context {}", quoted(name)));
        Settings { kubectl: std::iter::once(settings.kubectl).chain(file).chain(context).collect(), ..settings }
    }

    async fn config(&self) -> Result<kube::Config> {
        connection::config(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    pub fn connect(&self) -> Result<&(Connection, Runtime)> {
        if let Some(live) = self.live.get() {
            return Ok(live);
        }
        let runtime = runtime()?;
        let connection = runtime.block_on(async {
            let mut config = self.config().await?;
            config.read_timeout = Some(READ_TIMEOUT);
            Connection::open(config)
        })?;
        Ok(self.live.get_or_init(|| Box::new((connection, runtime))))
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
    pub fn read(&self, progress: &Progress, mut visit: impl FnMut(Listing) -> Result<()>) -> Result<Coverage> {
        let mut has_nodes = false;
        let mut has_pods = false;
        let mut counting = |listing: Listing| {
            if let Listing::Object(object) = &listing {
                has_nodes |= object.kind.gives_nodes();
                has_pods |= object.kind == Kind::Pod;
                progress.count(object.kind);
            }
            visit(listing)
        };
        let coverage = match &self.snapshot {
            Some(path) => progress.show_during(|| snapshot::read(path, |object| counting(Listing::Object(object))))?,
            None => {
                // First, since a credential plugin may prompt on the same terminal.
                let (connection, runtime) = self.connect()?;
                progress.show_during(|| runtime.block_on(Self::list(connection, progress, &mut counting)))?
            }
        };
        let source = self.snapshot.as_ref().map_or("the cluster".into(), |path| format!("snapshot {}", path.display()));
        ensure!(has_nodes, "{source} has no nodes, and no autoscaler to add any");
        if !has_pods && self.snapshot.is_some() {
            tell("note", &format!("{source} has no pods, so every node counts as empty"));
        }
        for kind in &coverage.forbidden {
            tell("note", &format!("may not list {}, so the verdicts leave them out", kind.endpoint().plural));
        }
        Ok(coverage)
    }

    async fn list(
        connection: &Connection,
        progress: &Progress,
        visit: &mut impl FnMut(Listing) -> Result<()>,
    ) -> Result<Coverage> {
        let mut coverage = Coverage { taken_at: Some(Timestamp::now()), ..Coverage::default() };
        let client = &connection.client;
        for kind in Kind::ALL {
            let plural = kind.endpoint().plural;
            progress.await_list(kind);
            let mut visited = Ok(());
            let listed = api::list(client, kind, |listing| {
                visited = std::mem::replace(&mut visited, Ok(())).and_then(|()| visit(listing))
            })
            .await;
            visited?;
            let Err(error) = listed else {
                coverage.listed.insert(kind);
                continue;
            };
            match api::why_unreadable(client, kind, &error).await {
                Some(Unreadable::Absent) if kind.is_optional() => _ = coverage.listed.insert(kind),
                Some(_) if !matches!(kind, Kind::Node | Kind::Pod) => coverage.forbidden.push(kind),
                _ => return Err(connection.failure(&format!("list {plural}"), &error)),
            }
        }
        Ok(coverage)
    }

    pub fn load(&self, settings: &Settings, mut also: impl FnMut(&Listing)) -> Result<Cluster> {
        let mut cluster = Cluster::default();
        let progress = Progress::default();
        let coverage = self.read(&progress, |listing| {
            also(&listing);
            let object = match listing {
                Listing::Object(object) => object,
                Listing::Restart(kind) => {
                    cluster.remove_all(kind);
                    return Ok(());
                }
            };
            if object.kind == Kind::AutoscalerStatus && !settings.autoscaler_namespaces.contains(&object.namespace) {
                if object.name == STATUS_CONFIG_MAP {
                    progress
                        .note(&format!("ignored {object}, since --autoscaler-namespaces does not name its namespace"));
                }
                return Ok(());
            }
            if let Err(error) = object.store_in(&mut cluster) {
                progress.note(&format!("skipped {error}"));
            }
            Ok(())
        })?;
        coverage.store_in(&mut cluster);
        Ok(cluster)
    }
}
