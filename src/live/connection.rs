//! Finds the cluster and logs in to it, as kubectl would.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use kube::client::AuthError;
use kube::config::{Cluster, ExecConfig, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config, Error};
use tokio::sync::Mutex;

use super::proxy;

/// From a kubeconfig, or else from the pod's service account.
pub async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let from_file = async {
        let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let written_proxy = cluster_of(&file, context).and_then(|cluster| cluster.proxy_url.clone());
        Ok((Config::from_custom_kubeconfig(file, &options).await?, written_proxy))
    };
    match from_file.await {
        Ok((mut config, written_proxy)) => {
            config.proxy_url = proxy::choose(written_proxy.as_deref(), &config)?;
            Ok(config)
        }
        Err(KubeconfigError::ParseNoProxy(why)) => Err(anyhow!("cannot read NO_PROXY: {why}")),
        Err(error) if kubeconfig.is_some() || context.is_some() => Err(no_cluster(&error)),
        Err(error) => {
            Config::incluster().map_err(|in_pod| no_cluster(&format_args!("kubeconfig: {error}; in a pod: {in_pod}")))
        }
    }
}

/// Whether there is no cluster to be found. A kubeconfig that is broken still means that there is one.
pub fn is_unconfigured() -> bool {
    let lacks_a_file = match Kubeconfig::read() {
        Ok(file) => file.clusters.is_empty(),
        Err(KubeconfigError::ReadConfig(error, _)) => error.kind() == std::io::ErrorKind::NotFound,
        Err(error) => matches!(error, KubeconfigError::FindPath),
    };
    lacks_a_file && Config::incluster().is_err()
}

fn no_cluster(why: &dyn std::fmt::Display) -> anyhow::Error {
    anyhow!("found no cluster; set KUBECONFIG, or give --snapshot: {why}")
}

fn cluster_of<'a>(file: &'a Kubeconfig, context: Option<&str>) -> Option<&'a Cluster> {
    let name = context.or(file.current_context.as_deref())?;
    let context = file.contexts.iter().find(|context| context.name == name)?.context.as_ref()?;
    file.clusters.iter().find(|cluster| cluster.name == context.cluster)?.cluster.as_ref()
}

pub struct Connection {
    pub client: Client,
    config: Config,
}

impl Connection {
    /// Runs the credential plugin, if there is one.
    pub fn open(config: Config) -> Result<Self> {
        let client = Client::try_from(config.clone())
            .map_err(|error| anyhow!(explain(&error, &config)))
            .with_context(|| format!("cannot connect to {}", route(&config)))?;
        Ok(Self { client: attended(client, config.clone()), config })
    }

    /// The error for a request that failed. `action` is such as "list nodes".
    pub fn failure(&self, action: &str, error: &Error) -> anyhow::Error {
        anyhow!("cannot {action} at {}: {}", route(&self.config), explain(error, &self.config))
    }
}

/// Renews a plugin's certificate, which kube does only for a token, and explains a request that could not be sent.
fn attended(client: Client, config: Config) -> Client {
    let namespace = config.default_namespace.clone();
    let shared = Arc::new((Mutex::new(client), config));
    let send = move |request| {
        let shared = shared.clone();
        async move {
            let mut held = shared.0.lock().await;
            if held.valid_until().is_some_and(|end| end <= Timestamp::now()) {
                let config = shared.1.clone();
                let renewed = tokio::task::spawn_blocking(|| Client::try_from(config)).await?;
                *held = renewed.map_err(|error| explain(&error, &shared.1))?;
            }
            let client = held.clone();
            drop(held);
            client.send(request).await.map_err(|error| tower::BoxError::from(explain(&error, &shared.1)))
        }
    };
    Client::new(tower::service_fn(send), namespace)
}

fn route(config: &Config) -> String {
    let through = config.proxy_url.as_ref().map(|url| format!(" through the proxy {}", proxy::public(url)));
    format!("{}{}", config.cluster_url, through.unwrap_or_default())
}

/// kube's own words hide the cause of a failed connection, and quote a proxy's password and a plugin's output.
fn explain(error: &Error, config: &Config) -> String {
    let plugin = config.auth_info.exec.as_ref();
    let is_oidc = config.auth_info.auth_provider.as_ref().is_some_and(|provider| provider.name == "oidc");
    let is_refused = matches!(error, Error::Auth(_)) || matches!(error, Error::Api(status) if status.code == 401);
    match error {
        _ if is_oidc && is_refused => "the kubeconfig's OIDC id-token is missing, expired or refused. Run a kubectl \
            command such as `kubectl version`, which refreshes it and saves the new one"
            .into(),
        Error::Api(status) if status.code == 401 => "the cluster refused the credentials (401); log in again".into(),
        Error::Api(status) => format!("{} ({})", status.message, status.code),
        Error::ProxyProtocolUnsupported { .. } => "a proxy's scheme must be http, https, socks5 or socks5h".into(),
        Error::Auth(error) => explain_login(error, plugin),
        Error::Service(error) => match error.downcast_ref() {
            Some(error) => explain_login(error, plugin),
            None => anyhow::Chain::new(&**error).map(ToString::to_string).collect::<Vec<_>>().join(": "),
        },
        _ => error.to_string(),
    }
}

fn explain_login(error: &AuthError, plugin: Option<&ExecConfig>) -> String {
    let command = plugin.and_then(|plugin| plugin.command.as_deref()).unwrap_or_default();
    let quoted = |text: &str| match text.split_whitespace().collect::<Vec<_>>().join(" ") {
        words if words.is_empty() => words,
        words => format!(". {words}"),
    };
    match error {
        AuthError::AuthExecStart(why) => {
            let hint = quoted(plugin.and_then(|plugin| plugin.install_hint.as_deref()).unwrap_or_default());
            format!("cannot run the kubeconfig's credential plugin {command}: {why}{hint}")
        }
        AuthError::AuthExecRun { cmd, out } => {
            let complaint = quoted(&String::from_utf8_lossy(&out.stderr));
            format!("the kubeconfig's credential plugin {cmd} failed ({}){complaint}", out.status)
        }
        AuthError::AuthExecParse(_) | AuthError::ExecPluginFailed => {
            format!("the kubeconfig's credential plugin {command} printed no ExecCredential")
        }
        _ => error.to_string(),
    }
}
