//! Where a command gets its cluster: the API server or a snapshot.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::tell;
use crate::cluster::Cluster;
use crate::cluster::autoscalers::STATUS_CONFIG_MAP;
use crate::cluster::record::Kind;
use crate::policy::settings::Settings;
use crate::source::api::{self, Unreadable};
use crate::source::{RawObject, snapshot};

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
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

impl Origin {
    async fn config(&self) -> Result<kube::Config> {
        api::config(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// The namespace of a manifest that names none.
    pub fn default_namespace(&self) -> Result<String> {
        if self.snapshot.is_some() {
            Ok("default".into())
        } else {
            Ok(runtime()?.block_on(self.config())?.default_namespace)
        }
    }

    /// Hands each object to `visit`, and shows progress on a terminal. Returns the kinds that may not be listed.
    pub fn read(&self, mut visit: impl FnMut(RawObject) -> Result<()>) -> Result<Vec<Kind>> {
        let mut count = 0;
        let mut has_nodes = false;
        let mut has_pods = false;
        let is_watched = std::io::stderr().is_terminal();
        let mut counting = |object: RawObject| {
            (count, has_nodes, has_pods) =
                (count + 1, has_nodes || object.kind == Kind::Node, has_pods || object.kind == Kind::Pod);
            if is_watched && count % 1000 == 0 {
                eprint!("\r\x1b[KLoading the cluster: {count} objects, now {}", object.kind.endpoint().plural);
            }
            visit(object)
        };
        let result = match &self.snapshot {
            Some(path) => snapshot::read(path, &mut counting),
            None => runtime()?.block_on(self.list(&mut counting)),
        };
        if is_watched && count >= 1000 {
            eprint!("\r\x1b[K");
        }
        let forbidden = result?;
        let source = self.snapshot.as_ref().map_or("the cluster".into(), |path| format!("snapshot {}", path.display()));
        ensure!(has_nodes, "{source} has no nodes");
        if !has_pods && self.snapshot.is_some() {
            tell("note", &format!("{source} has no pods, so every node counts as empty"));
        }
        Ok(forbidden)
    }

    async fn list(&self, visit: &mut impl FnMut(RawObject) -> Result<()>) -> Result<Vec<Kind>> {
        let mut forbidden = Vec::new();
        let mut config = self.config().await?;
        config.read_timeout = Some(PATIENCE);
        let url = config.cluster_url.clone();
        let client = kube::Client::try_from(config)?;
        for kind in Kind::ALL {
            let plural = kind.endpoint().plural;
            let mut visited = Ok(());
            let listed = api::list(&client, kind, |object| {
                visited = std::mem::replace(&mut visited, Ok(())).and_then(|()| visit(object))
            })
            .await;
            visited?;
            let Err(error) = listed else { continue };
            match api::why_unreadable(&client, kind, &error).await.filter(|_| !matches!(kind, Kind::Node | Kind::Pod)) {
                Some(Unreadable::Absent) if api::is_optional(kind) => {}
                Some(_) => {
                    tell("note", &format!("may not list {plural}, so the verdicts leave them out"));
                    forbidden.push(kind);
                }
                None => bail!("cannot list {plural} at {url}: {error}"),
            }
        }
        Ok(forbidden)
    }

    pub fn load(&self, settings: &Settings, mut also: impl FnMut(&RawObject)) -> Result<Cluster> {
        let mut cluster = Cluster::default();
        let forbidden = self.read(|object| {
            also(&object);
            if object.kind == Kind::AutoscalerStatus && !settings.autoscaler_namespaces.contains(&object.namespace) {
                if object.name == STATUS_CONFIG_MAP {
                    tell(
                        "note",
                        &format!("ignored {object}, since --autoscaler-namespaces does not name its namespace"),
                    );
                }
                return Ok(());
            }
            match object.store_in(&mut cluster) {
                // Nobody can mend a live object on the spot, as they can a file.
                Err(error) if self.snapshot.is_none() => {
                    tell("note", &format!("skipped {error}"));
                    cluster.skip(object.kind, &object.namespace, &object.name);
                }
                stored => stored?,
            }
            Ok(())
        })?;
        forbidden.into_iter().for_each(|kind| cluster.gaps.set_forbidden(kind, true));
        Ok(cluster)
    }
}
