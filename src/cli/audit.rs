//! `elbowroom audit`

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::origin::Origin;
use super::output::landing::LandingOptions;
use super::rehearsals::RehearsalOptions;
use super::{output, tell};
use crate::commands::audit::{Audited, BlockingBudget, audit, other_budgets, other_owners, sort};
use crate::commands::rehearse::Rehearsed;
use crate::flags::CommandFlags;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct AuditOptions {
    /// List only this namespace's workloads. A rehearsal still covers the whole cluster
    #[arg(short, long)]
    namespace: Option<String>,

    #[command(flatten)]
    rehearsals: RehearsalOptions,

    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,

    #[command(flatten)]
    landing: LandingOptions,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    settings: CommandFlags,
}

pub fn run(options: AuditOptions, out: &mut dyn Write) -> Result<bool> {
    let settings = options.origin.point(options.settings.settings());
    let mut cluster = options.origin.load(&settings, |_| {})?;
    let rehearsals = options.rehearsals.among(&cluster.nodes)?;
    let namespace = options.namespace.as_deref();
    let judged_in = if rehearsals.judge_every_workload() { None } else { namespace };
    let mut entries = audit(&cluster, &settings, judged_in, options.landing.labels(&cluster.nodes)?);
    let budgets = other_budgets(&cluster, namespace);
    let rehearsed = rehearsals.play(&mut cluster, &settings, &entries);
    entries.retain(|entry| namespace.is_none_or(|name| entry.report.namespace == name));
    entries.extend(other_owners(&cluster, &settings, namespace));
    sort(&mut entries);
    if entries.is_empty() {
        tell("note", "there is no workload to audit");
    }
    match options.output {
        Format::Text => {
            output::text::audited(&entries, &budgets, out)?;
            output::rehearsals::write(&rehearsed, out)?;
        }
        Format::Json => {
            let printed = Printed { workloads: &entries, budgets: &budgets, rehearsed: &rehearsed };
            writeln!(out, "{:#}", serde_json::json!(printed))?;
        }
    }
    Ok(rehearsed.fails() || entries.iter().any(|entry| entry.report.stalls()))
}

#[derive(Serialize)]
struct Printed<'p> {
    workloads: &'p [Audited],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    budgets: &'p [BlockingBudget],
    #[serde(flatten)]
    rehearsed: &'p Rehearsed,
}
