//! `elbowroom certs`

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::webhook::tls::authority::{Pair, now};

#[derive(clap::Args)]
pub struct CertsOptions {
    /// The folder for ca.crt, ca.key, tls.crt and tls.key
    #[arg(long, value_name = "FOLDER", default_value = "certs")]
    out: PathBuf,

    /// A DNS name or IP address to serve. Repeat it for several
    #[arg(long, value_name = "NAME", default_values = ["elbowroom.elbowroom.svc", "localhost", "127.0.0.1"])]
    name: Vec<String>,

    /// How long both last
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,

    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

pub fn run(options: CertsOptions, out: &mut dyn Write) -> Result<()> {
    let expiry = now() + i64::from(options.days) * 86_400;
    let authority = Pair::authority(now(), expiry)?;
    let serving =
        authority.issue(&options.name.iter().cloned().collect(), now(), expiry).context("a --name is not valid")?;
    let files = [
        ("ca.crt", authority.certificate, 0o644),
        ("ca.key", authority.key, 0o600),
        ("tls.crt", serving.certificate, 0o644),
        ("tls.key", serving.key, 0o600),
    ];
    for path in files.iter().map(|(name, ..)| options.out.join(name)) {
        ensure!(options.force || !path.exists(), "{} exists; --force replaces it", path.display());
    }
    std::fs::create_dir_all(&options.out).with_context(|| format!("cannot create {}", options.out.display()))?;
    for (name, pem, mode) in files {
        let path = options.out.join(name);
        let write = || {
            let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&path)?;
            file.set_permissions(PermissionsExt::from_mode(mode))?;
            file.write_all(pem.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(writeln!(out, "Wrote a CA and a certificate for {} to {}", options.name.join(", "), options.out.display())?)
}
