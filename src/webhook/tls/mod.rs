//! The serving certificate: from files, or kept in a Secret. Either way it changes without a restart.

pub mod authority;
mod files;
mod renewal;
mod secret;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use kube::Client;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

#[derive(clap::Args)]
pub struct TlsOptions {
    /// The serving certificate, in PEM. It is read again when it changes
    #[arg(long, env = "ELBOWROOM_TLS_CERT", value_name = "FILE", default_value = "certs/tls.crt")]
    tls_cert: PathBuf,

    /// Its private key, in PEM
    #[arg(long, env = "ELBOWROOM_TLS_KEY", value_name = "FILE", default_value = "certs/tls.key")]
    tls_key: PathBuf,

    /// Instead, keep a CA and a certificate in this Secret, renew them, and write the caBundle
    #[arg(long, env = "ELBOWROOM_TLS_SECRET", value_name = "NAMESPACE/NAME", conflicts_with_all = ["tls_cert", "tls_key"])]
    tls_secret: Option<String>,

    /// With --tls-secret: the name of the mutating and the validating webhook configuration
    #[arg(long, env = "ELBOWROOM_WEBHOOK_CONFIG", value_name = "NAME", default_value = "elbowroom")]
    webhook_config: String,

    /// With --tls-secret: how long a certificate lasts. A CA lasts four times as long
    #[arg(long, env = "ELBOWROOM_TLS_LIFETIME_SECONDS", value_name = "SECONDS", default_value_t = 90 * 86_400)]
    #[arg(value_parser = clap::value_parser!(u32).range(6..=630_720_000))]
    tls_lifetime_seconds: u32,
}

/// Loads what can be loaded now, and returns the task that keeps the certificate current.
pub async fn keeper(
    options: TlsOptions,
    serving: &Arc<ServingCertificate>,
    connect: impl AsyncFnOnce() -> Result<Client>,
) -> Result<LocalBoxFuture<'static, ()>> {
    let Some(secret) = options.tls_secret else {
        return Ok(files::keep(options.tls_cert, options.tls_key, serving.clone())?.boxed_local());
    };
    let (namespace, name) = secret.split_once('/').context("--tls-secret takes NAMESPACE/NAME")?;
    let lifetime = options.tls_lifetime_seconds.into();
    let keeper = secret::Keeper::new(connect().await?, namespace, name, options.webhook_config, lifetime);
    Ok(keeper.keep(serving.clone()).boxed_local())
}

pub fn server_config(certificate: Arc<ServingCertificate>) -> Result<rustls::ServerConfig> {
    let builder =
        rustls::ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    Ok(builder.with_no_client_auth().with_cert_resolver(certificate))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses here too")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[derive(Debug, Default)]
pub struct ServingCertificate(ArcSwapOption<Loaded>);

#[derive(Debug)]
struct Loaded {
    key: Arc<CertifiedKey>,
    expiry: i64,
}

impl ServingCertificate {
    /// Serves this pair from the next handshake on. A broken one leaves the last good one in place.
    fn load(&self, certificate_pem: &[u8], key_pem: &[u8]) -> Result<()> {
        let key = Arc::new(certified_key(certificate_pem, key_pem)?);
        if self.0.load().as_ref().is_none_or(|held| held.key.cert != key.cert) {
            let expiry = authority::Facts::of(certificate_pem)?.expiry;
            tracing::info!(expiry, "loaded a certificate");
            self.0.store(Some(Arc::new(Loaded { key, expiry })));
        }
        Ok(())
    }

    /// In seconds since 1970. `None` until a certificate is loaded.
    pub fn expiry(&self) -> Option<i64> {
        self.0.load().as_ref().map(|loaded| loaded.expiry)
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.load().as_ref().map(|loaded| loaded.key.clone())
    }
}

fn certified_key(certificate_pem: &[u8], key_pem: &[u8]) -> Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(certificate_pem)
        .collect::<Result<_, _>>()
        .context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key_pem).context("the key is not a PEM private key")?;
    CertifiedKey::from_der(chain, key, &provider()).context("the certificate and the key are no pair")
}
