//! Wires the cache, the certificate and the two listeners together, and shuts them down in order.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use actix_web::web::Data;
use actix_web::{App, HttpServer};
use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{OnceCell, Semaphore, mpsc};

use super::bodies::Bodies;
use super::election::Election;
use super::keeping::Keeper;
use super::metrics::Metrics;
use super::state::State;
use super::tls::{self, ServingCertificate, TlsOptions};
use super::watching::board::Board;
use super::watching::options::{AuditOptions, Output};
use super::watching::passes::Auditor;
use super::{admin, events, routes, watching};
use crate::files::snapshot;
use crate::flags::SettingsFlags;
use crate::live::cache::Cache;
use crate::live::connection::{self, Connection};
use crate::live::{self, Confirmer};

/// Longer than the API server's 90 s, so that it is always the one to close an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(120);
/// For each worker. The default of 256 lets a few hundred silent connections starve the API server's.
const MOST_HANDSHAKES: usize = 25_000;
const MOST_WORKERS: usize = 4;

#[derive(clap::Args)]
pub struct ServeOptions {
    /// The HTTPS address for /mutate and /validate
    #[arg(long, env = "ELBOWROOM_LISTEN", value_name = "ADDRESS", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,

    /// The plain HTTP address for /healthz, /readyz and /metrics
    #[arg(long, env = "ELBOWROOM_ADMIN_LISTEN", value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    admin_listen: SocketAddr,

    /// Judge against this file instead of the live cluster
    #[arg(long, env = "ELBOWROOM_SNAPSHOT", value_name = "FILE")]
    snapshot: Option<PathBuf>,

    #[command(flatten)]
    settings: SettingsFlags,

    #[command(flatten)]
    tls: TlsOptions,

    #[command(flatten)]
    audit: AuditOptions,

    /// The most deletion costs that --keep-spread writes in a second
    #[arg(long, env = "ELBOWROOM_KEEP_SPREAD_WRITES_PER_SECOND", value_name = "COUNT", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    keep_spread_writes_per_second: u32,

    /// How long to keep answering after SIGTERM, while the Service stops sending requests
    #[arg(long, env = "ELBOWROOM_DRAIN_SECONDS", value_name = "SECONDS", default_value_t = 5)]
    drain_seconds: u64,

    /// error, warn, info or debug. At debug, every request is logged
    #[arg(long, env = "ELBOWROOM_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

pub fn serve(options: ServeOptions) -> Result<()> {
    log_as_json(options.log_level);
    actix_web::rt::System::new().block_on(run(options))
}

/// Only our own lines: kube logs the bodies that it cannot decode, and those may hold environment values.
fn log_as_json(level: tracing::Level) {
    use tracing_subscriber::prelude::*;
    let lines =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(std::io::stderr);
    _ = tracing_subscriber::registry()
        .with(lines)
        .with(tracing_subscriber::filter::Targets::new().with_target("elbowroom", level))
        .try_init();
    // The message of a panic could quote a manifest.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panicked")));
}

async fn run(options: ServeOptions) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let settings = options.settings.settings();
    // One login serves the certificate and the cache, since a refresh token may work only once.
    let shared = OnceCell::new();
    let open = || async { Connection::open(connection::config(None, None).await?) };
    let connect = async || anyhow::Ok(shared.get_or_try_init(open).await?.client.clone());
    let certificate = Arc::new(ServingCertificate::default());
    let keep_certificate = tls::keeper(options.tls, &certificate, connect).await?;
    let (repairs, repaired) = mpsc::channel(256);
    let (cache, client) = match &options.snapshot {
        Some(path) => (Arc::new(Cache::of(snapshot::load(path)?)), None),
        None => (Arc::new(Cache::awaiting_lists()), Some(connect().await?)),
    };
    let (confirmer, questions) = Confirmer::new();
    let autoscaler_namespaces = settings.autoscaler_namespaces.clone();
    let follow_cluster = async {
        let Some(client) = client.clone() else { return std::future::pending().await };
        let watches = live::keep_in_step(client.clone(), cache.clone(), &autoscaler_namespaces, questions);
        futures::join!(watches, events::publish(client, repaired));
    };
    let has_gauges = options.audit.tells(Output::Metrics);
    let state = Data::new(State {
        cache: cache.clone(),
        confirmer: client.is_some().then_some(confirmer),
        settings,
        metrics: Metrics::default(),
        audit: options.audit.is_on().then(|| Board { has_gauges, ..Board::default() }),
        certificate: certificate.clone(),
        repairs,
        hard_requests: Semaphore::new(1).into(),
        large_requests: Semaphore::new(1).into(),
        bodies: Bodies::default(),
        draining: false.into(),
    });

    let election = client.as_ref().filter(|_| options.audit.is_on() || state.settings.keeps_spread).map(|client| {
        let namespace = options.audit.audit_state_namespace.as_deref().unwrap_or(client.default_namespace());
        Election::new(client.clone(), namespace, options.audit.lease())
    });
    let live = client.as_ref().zip(election.as_ref());
    let stand = async {
        let Some(election) = &election else { return std::future::pending().await };
        election.stand(&cache).await;
    };
    let keep_spread = async {
        let Some((client, election)) = live.filter(|_| state.settings.keeps_spread) else {
            return std::future::pending().await;
        };
        let writes_per_second = options.keep_spread_writes_per_second;
        Keeper { state: &state, client, election, options: &options.audit, writes_per_second }.keep_spread().await;
    };
    let keep_watch = async {
        let Some(board) = &state.audit else { return std::future::pending().await };
        let auditor =
            Auditor { cache: cache.clone(), settings: state.settings.clone().into(), options: &options.audit, board };
        watching::keep_watch(auditor, live).await;
    };

    let for_webhook = state.clone();
    let for_admin = state.clone();
    let webhook = HttpServer::new(move || App::new().app_data(for_webhook.clone()).configure(routes::configure))
        .workers(std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS))
        .worker_max_blocking_threads(2)
        .keep_alive(KEEP_ALIVE)
        .tcp_nodelay(true)
        .max_connection_rate(MOST_HANDSHAKES)
        .shutdown_timeout(5)
        .disable_signals()
        .bind_rustls_0_23(options.listen, tls::server_config(certificate)?)
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    let admin = HttpServer::new(move || App::new().app_data(for_admin.clone()).configure(admin::configure))
        .workers(1)
        .disable_signals()
        .bind(options.admin_listen)
        .with_context(|| format!("cannot listen on {}", options.admin_listen))?;
    tracing::info!(listen = %webhook.addrs()[0], admin_listen = %admin.addrs()[0], "listening");

    let webhook = webhook.run();
    let handle = webhook.handle();
    let shut_down = async {
        tokio::select! {
            _ = terminate.recv() => {
                tracing::info!("draining");
                state.draining.store(true, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_secs(options.drain_seconds)).await;
            }
            _ = interrupt.recv() => {}
        }
        handle.stop(true).await;
        std::future::pending().await
    };
    // A panic in a watch ends the process, since a cache that silently stands still would be trusted.
    tokio::select! {
        stopped = webhook => Ok(stopped?),
        stopped = admin.run() => Ok(stopped?),
        () = follow_cluster => Ok(()),
        () = stand => Ok(()),
        () = keep_watch => Ok(()),
        () = keep_spread => Ok(()),
        () = keep_certificate => Ok(()),
        () = shut_down => Ok(()),
    }
}
