//! `elbowroom audit`

use std::io::Write;

use anyhow::{Result, bail};

use super::landing::LandingOptions;
use super::origin::Origin;
use super::{output, tell};
use crate::cluster::Cluster;
use crate::cluster::meta::ZONE_KEY;
use crate::cluster::topology::NodeSet;
use crate::cluster::workload::WorkloadId;
use crate::flags::SettingsFlags;
use crate::policy::advice::nearest::closest;
use crate::policy::offline::audit::{Severity, audit};
use crate::policy::offline::drain::drain;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct AuditOptions {
    /// List only this namespace's workloads
    #[arg(short, long)]
    namespace: Option<String>,

    /// Also say what draining this node would do. Repeat it for several
    #[arg(long, value_name = "NAME")]
    without_node: Vec<String>,

    /// The same for every node of this zone
    #[arg(long, value_name = "NAME")]
    without_zone: Vec<String>,

    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,

    #[command(flatten)]
    landing: LandingOptions,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    settings: SettingsFlags,
}

pub fn run(options: AuditOptions, out: &mut dyn Write) -> Result<bool> {
    let settings = options.settings.settings();
    let mut cluster = options.origin.load(&settings, |_| {})?;
    let drained = drained(&cluster, &options)?;
    let entries = audit(&cluster, &settings, options.namespace.as_deref(), options.landing.labels(&cluster.nodes)?);
    if entries.is_empty() {
        tell("note", "there is no Deployment, StatefulSet or DaemonSet to audit");
    }
    let sound = entries.iter().filter(|entry| entry.severity > Severity::MayStall).map(|entry| &entry.report);
    let sound: Vec<_> = sound
        .map(|report| (report.namespace.clone(), WorkloadId { kind: report.kind, name: report.name.clone() }))
        .collect();
    let drain = (!drained.is_clear()).then(|| drain(&mut cluster, &settings, &drained, &sound));
    match options.output {
        Format::Text => output::text::audited(&entries, drain.as_ref(), out)?,
        Format::Json => output::pretty(&serde_json::json!({"workloads": entries, "drain": drain}), out)?,
    }
    Ok(drain.is_some_and(|drain| drain.fails()) || entries.iter().any(|entry| entry.report.stalls()))
}

fn drained(cluster: &Cluster, options: &AuditOptions) -> Result<NodeSet> {
    let nodes = &cluster.nodes;
    let mut drained = cluster.nodes.none();
    let hint = |nearest: Option<&str>| nearest.map(|name| format!("; the nearest is {name}")).unwrap_or_default();
    for name in &options.without_node {
        match nodes.id_of(name) {
            Some(id) => drained.insert(id as usize),
            None => bail!(
                "there is no node {name}{}",
                hint(closest(name, nodes.iter().map(|(id, _)| nodes.name(id).as_str())))
            ),
        }
    }
    let zones = nodes.topology(ZONE_KEY);
    for name in &options.without_zone {
        let known = zones.into_iter().flat_map(|zones| zones.domains()).map(|(_, zone)| zone.value.as_str());
        match zones.and_then(|zones| zones.with_value(name)) {
            Some(zone) => zone.add_to(&mut drained),
            None => bail!("no node is in zone {name}{}", hint(closest(name, known))),
        }
    }
    Ok(drained)
}
