//! A certificate from files. They are polled, since a watch on a file misses a Secret volume's symlink swap.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::ServingCertificate;

const POLL: Duration = Duration::from_secs(1);

pub fn keep(certificate: PathBuf, key: PathBuf, serving: Arc<ServingCertificate>) -> Result<impl Future<Output = ()>> {
    let load = move || {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        serving.load(&read(&certificate)?, &read(&key)?)
    };
    load()
        .context("no serving certificate; run `elbowroom certs`, or give --tls-cert and --tls-key, or --tls-secret")?;
    Ok(async move {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL).await;
            let error = load().err().map(|error| format!("{error:#}"));
            if error.is_some() && error != reported {
                tracing::warn!(error, "keeping the last good certificate");
            }
            reported = error;
        }
    })
}
