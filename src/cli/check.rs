//! `elbowroom check`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::cluster::record::Kind;
use crate::policy::check::check;
use crate::policy::settings::Settings;
use crate::source::snapshot;

#[derive(clap::Args)]
pub struct CheckOptions {
    #[arg(short, long)]
    filename: PathBuf,
    #[arg(long)]
    snapshot: PathBuf,
    #[arg(short, long)]
    output: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(options: CheckOptions, out: &mut dyn Write) -> Result<bool> {
    let mut stored = Vec::new();
    let cluster = snapshot::load(&options.snapshot, |it| stored.push((it.kind, it.name.clone(), it.json.clone())))?;
    let mut reports = Vec::new();
    snapshot::read(&options.filename, |object| {
        if let Kind::Workload(kind) = object.kind {
            let old = stored
                .iter()
                .find(|it| it.0 == object.kind && it.1 == object.name)
                .map(|it| serde_json::from_str::<Value>(&it.2).unwrap());
            reports.push(
                check(
                    &cluster,
                    &options.settings,
                    kind,
                    &object.namespace,
                    &serde_json::from_str(&object.json)?,
                    old.as_ref(),
                )
                .map_err(anyhow::Error::msg)?,
            );
        }
        Ok(())
    })?;
    writeln!(out, "{}", serde_json::json!({"workloads": reports}))?;
    Ok(reports.iter().any(|it| it.stalls()))
}
