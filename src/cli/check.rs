//! `elbowroom check`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use serde_json::Value;

use super::described::Description;
use super::origin::Origin;
use super::output::{self, Checked};
use super::{drawing, tell};
use crate::cluster::Cluster;
use crate::cluster::record::{Kind, Record};
use crate::cluster::workload::{Manifest, Workload};
use crate::flags::SettingsFlags;
use crate::policy::admission::Invalid;
use crate::policy::advice::finding::Action;
use crate::policy::assessment::Assessor;
use crate::policy::offline::Report;
use crate::policy::offline::check::{check, excuse_companions};
use crate::source::RawObject;
use crate::source::manifests::{self, Document};
use crate::workloads::Verdict;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Junit,
    /// The input with repairs and spread, ready to commit
    Yaml,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Never,
    /// The webhook would deny it
    Deny,
    /// It stalls as written
    Stall,
    /// It stalls, or may
    MayStall,
    /// It stalls, or draws any warning
    Warning,
}

impl FailOn {
    fn fails(self, report: &Report) -> bool {
        let may_stall = [Some(report.apply), report.next_rollout].contains(&Some(Verdict::MayStall));
        match self {
            Self::Never => false,
            Self::Deny => report.action == Action::Deny,
            Self::Stall => report.stalls(),
            Self::MayStall => report.stalls() || may_stall,
            Self::Warning => report.stalls() || report.action != Action::Allow,
        }
    }
}

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Files or folders of manifests, or - for standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,

    /// The namespace of manifests that name none
    #[arg(short, long)]
    namespace: Option<String>,

    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,

    /// What makes the exit status 1
    #[arg(long, value_name = "LEVEL", value_enum, default_value_t = FailOn::Stall)]
    fail_on: FailOn,

    /// Draw each rollout, up to the step that sticks
    #[arg(long)]
    explain: bool,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    description: Description,

    #[command(flatten)]
    settings: SettingsFlags,
}

pub fn run(options: CheckOptions, out: &mut dyn Write) -> Result<bool> {
    ensure!(!options.explain || options.output == Format::Text, "--explain goes with -o text only");
    let settings = options.settings.settings();
    let mut notes = Vec::new();
    let documents = manifests::read(&options.filename, &mut notes)?;
    notes.iter().for_each(|note| tell("note", note));
    let is_workload =
        |it: &Document| matches!(RawObject::from_value(&it.value, ""), Some(RawObject { kind: Kind::Workload(_), .. }));
    ensure!(documents.iter().any(is_workload), "the input has no Deployment, StatefulSet or DaemonSet to check");

    let namespace = match (&options.namespace, options.description.nodes) {
        (Some(namespace), _) => namespace.clone(),
        (None, Some(_)) => "default".into(),
        (None, None) => options.origin.default_namespace()?,
    };
    let objects: Vec<_> =
        documents.iter().filter_map(|it| Some((it, RawObject::from_value(&it.value, &namespace)?))).collect();
    let key = |object: &RawObject| (object.kind, object.namespace.clone(), object.name.clone());
    let mut stored: HashMap<_, Option<Value>> = objects.iter().map(|(_, object)| (key(object), None)).collect();
    let mut cluster = match options.description.nodes {
        Some(count) => options.description.cluster(count, documents.iter().map(|it| &it.value))?,
        None => options.origin.load(&settings, |object| {
            stored.entry(key(object)).and_modify(|held| *held = serde_json::from_str(&object.json).ok());
        })?,
    };
    for (document, object) in &objects {
        add_supporting(&mut cluster, object).with_context(|| document.place(""))?;
    }

    let decode = |object: &RawObject| {
        let Kind::Workload(kind) = object.kind else { return None };
        Some(Workload { namespace: object.namespace.clone(), ..Manifest::decode(kind, &object.json).ok()?.workload })
    };
    let newcomers: Vec<_> =
        objects.iter().filter(|(_, it)| stored[&key(it)].is_none()).filter_map(|(_, it)| decode(it)).collect();
    let mut results = Vec::new();
    for (document, object) in &objects {
        let Kind::Workload(kind) = object.kind else { continue };
        let mut drawing = String::new();
        let draw = |assessor: &Assessor| drawing.extend(options.explain.then(|| drawing::draw(assessor)));
        let report =
            check(&cluster, &settings, kind, &object.namespace, &document.value, stored[&key(object)].as_ref(), draw);
        let mut report =
            report.map_err(|Invalid { at, why }| anyhow!("{}: {object} is invalid: {why}", document.place(at)))?;
        decode(object).iter().for_each(|workload| excuse_companions(&mut report, workload, &newcomers));
        results.push(Checked { document, fails: options.fail_on.fails(&report), report, drawing });
    }

    match options.output {
        Format::Text => output::text::checked(&results, out)?,
        Format::Json => output::json(&results, out)?,
        Format::Sarif => output::sarif::write(&results, out)?,
        Format::Junit => output::junit::write(&results, out)?,
        Format::Yaml => output::yaml(&documents, &results, out)?,
    }
    Ok(results.iter().any(|result| result.fails))
}

/// Adds what the same apply would create beside the workloads.
fn add_supporting(cluster: &mut Cluster, object: &RawObject) -> Result<()> {
    let RawObject { kind, namespace, name, .. } = object;
    match kind {
        // A stored claim knows its volume, and a manifest does not.
        Kind::Claim if cluster.claims.get(namespace, name).is_some() => {}
        Kind::Namespace => {
            let held = cluster.namespace_labels(name).into_owned();
            object.store_in(cluster)?;
            let mut merged = cluster.namespaces.named(name).cloned();
            merged.iter_mut().for_each(|it| it.labels = it.labels.or(&held));
            cluster.set(*kind, namespace, name, merged.map(Record::Namespace));
        }
        Kind::Claim | Kind::Volume | Kind::StorageDriver | Kind::Quota | Kind::LimitRange | Kind::PodAutoscaler => {
            object.store_in(cluster)?
        }
        Kind::PriorityClass | Kind::RuntimeClass | Kind::NodePool => object.store_in(cluster)?,
        _ => {}
    }
    Ok(())
}
