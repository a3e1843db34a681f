//! The manifests that a command is given, and the cluster that they would be applied to.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use serde_json::Value;

use super::described::Description;
use super::origin::Origin;
use super::tell;
use crate::admission::Invalid;
use crate::cluster::{Cluster, Kind, Record, Text, WorkloadId, WorkloadKind};
use crate::commands::check::{Input, Rejected, Written};
use crate::files::kustomize::Kustomizations;
use crate::files::manifests::{self, Document};
use crate::files::object::RawObject;
use crate::files::redact;
use crate::findings::wording::lists::some_of;
use crate::flags::CommandFlags;
use crate::live::api::Listing;
use crate::live::dry_run::{Answer, try_pod};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct InputOptions {
    /// Files or folders of manifests, or - for standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,

    /// The namespace of manifests that name none
    #[arg(short, long)]
    namespace: Option<String>,

    /// Ask the API server what it would make of each workload's pod. It needs the right to create pods, and stores nothing
    #[arg(long, conflicts_with_all = ["snapshot", "nodes"])]
    server_dry_run: bool,
    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    description: Description,

    #[command(flatten)]
    settings: CommandFlags,
}

/// A workload among the documents.
pub struct InputWorkload {
    /// Its place in [`Inputs::documents`].
    pub document: usize,
    pub kind: WorkloadKind,
    pub object: RawObject,
    /// The object of the same name in the cluster.
    pub stored: Option<Value>,
}

pub struct Inputs {
    pub documents: Vec<Document>,
    pub kustomizations: Kustomizations,
    pub workloads: Vec<InputWorkload>,
    pub cluster: Cluster,
    pub settings: Settings,
}

impl InputOptions {
    pub fn load(self) -> Result<Inputs> {
        let settings = self.settings.settings();
        let mut notes = Vec::new();
        let (documents, kustomizations) = manifests::read(&self.filename, &mut notes)?;
        notes.iter().for_each(|note| tell("note", note));
        let is_workload = |document: &Document| {
            matches!(RawObject::from_value(&document.value, ""), Some(RawObject { kind: Kind::Workload(_), .. }))
        };
        ensure!(
            documents.iter().any(is_workload),
            "the input has no Deployment, StatefulSet, DaemonSet, Rollout, Job or CronJob to check"
        );

        let namespace = match (&self.namespace, self.description.nodes) {
            (Some(namespace), _) => namespace.clone(),
            (None, Some(_)) => "default".into(),
            (None, None) => self.origin.default_namespace()?,
        };
        let objects = documents.iter().map(|document| RawObject::from_value(&document.value, &namespace));
        let objects: Vec<_> = objects.enumerate().filter_map(|(index, object)| Some((index, object?))).collect();
        let mut stored: HashMap<_, Option<Value>> = objects.iter().map(|(_, object)| (key(object), None)).collect();
        let mut cluster = match self.description.nodes {
            Some(count) => self.description.cluster(count, documents.iter().map(|document| &document.value))?,
            None => self.origin.load(&settings, |listing| match listing {
                Listing::Object(object) => {
                    if let Some(held) = stored.get_mut(&key(object)) {
                        *held = object.kind.decode(&object.json).and_then(|_| serde_json::from_str(&object.json)).ok();
                    }
                }
                Listing::Restart(kind) => {
                    stored.iter_mut().filter(|(key, _)| key.0 == *kind).for_each(|(_, held)| *held = None)
                }
            })?,
        };
        let mut workloads = Vec::new();
        for (document, object) in objects {
            add_supporting(&mut cluster, &object).with_context(|| documents[document].place(""))?;
            if let Kind::Workload(kind) = object.kind {
                workloads.push(InputWorkload { document, kind, stored: stored[&key(&object)].clone(), object });
            }
        }
        let is_uncertain = |input: &&InputWorkload| input.stored.as_ref().is_some_and(redact::hides_a_change);
        let uncertain: Vec<_> = workloads.iter().filter(is_uncertain).map(|input| input.object.to_string()).collect();
        if !uncertain.is_empty() {
            let names = some_of(uncertain.into_iter(), 3);
            let note = format!(
                "the snapshot cannot tell whether the template of {names} is unchanged, so a rollout is judged"
            );
            tell("note", &note);
        }
        if self.server_dry_run {
            dry_run(&self.origin, &mut cluster, &workloads)?;
        }
        Ok(Inputs { documents, kustomizations, workloads, cluster, settings })
    }
}

impl Inputs {
    pub fn document(&self, input: &InputWorkload) -> &Document {
        &self.documents[input.document]
    }

    /// Lends the judge of these workloads. One that the API server would reject is an error, with its file and line.
    pub fn judge<T>(&mut self, ask: impl FnOnce(&mut Input) -> Result<T, Rejected>) -> Result<T> {
        let written = |input: &InputWorkload| Written {
            kind: input.kind,
            namespace: input.object.namespace.clone(),
            manifest: self.document(input).value.clone(),
            stored: input.stored.clone(),
        };
        let workloads = self.workloads.iter().map(written).collect();
        let answer = ask(&mut Input { cluster: &mut self.cluster, settings: &self.settings, workloads });
        answer.map_err(|Rejected(index, Invalid { at, why })| {
            let input = &self.workloads[index];
            anyhow!("{}: {} is invalid: {why}", self.document(input).place(at), input.object)
        })
    }
}

/// Tells the cluster what the API server makes of each workload's pod.
fn dry_run(origin: &Origin, cluster: &mut Cluster, workloads: &[InputWorkload]) -> Result<()> {
    let (connection, runtime) = origin.connect()?;
    for InputWorkload { kind, object, .. } in workloads {
        let answer = runtime.block_on(try_pod(&connection.client, *kind, object));
        match answer.with_context(|| format!("cannot try a pod of {object}"))? {
            Answer::Telling(result) => {
                let id = WorkloadId { kind: *kind, name: object.name.clone() };
                cluster.dry_runs.insert((object.namespace.clone(), id), result);
            }
            Answer::Premature(why) => tell("note", &format!("{object} is judged without a dry run: {why}")),
        }
    }
    Ok(())
}

fn key(object: &RawObject) -> (Kind, Text, Text) {
    (object.kind, object.namespace.clone(), object.name.clone())
}

/// Adds what the same apply would create beside the workloads.
fn add_supporting(cluster: &mut Cluster, object: &RawObject) -> Result<()> {
    let RawObject { kind, namespace, name, .. } = object;
    match kind {
        // A stored claim and its volume know each other, and their manifests do not.
        Kind::Claim if cluster.claims.get(namespace, name).is_some() => {}
        Kind::Volume if cluster.volumes.named(name).is_some() => {}
        Kind::Namespace => {
            let held = cluster.namespaces.named(name).cloned();
            object.store_in(cluster)?;
            let mut merged = cluster.namespaces.named(name).cloned();
            if let (Some(merged), Some(held)) = (&mut merged, held) {
                merged.labels = merged.labels.or(&held.labels);
                merged.project_selector = merged.project_selector.take().or(held.project_selector);
            }
            cluster.set(*kind, namespace, name, merged.map(Record::Namespace));
        }
        Kind::Claim | Kind::Volume | Kind::StorageDriver | Kind::Quota | Kind::LimitRange | Kind::PodAutoscaler => {
            object.store_in(cluster)?
        }
        Kind::PriorityClass
        | Kind::RuntimeClass
        | Kind::StorageClass
        | Kind::DeviceClass
        | Kind::ResourceClaimTemplate
        | Kind::NodePool
        | Kind::ScaledObject
        | Kind::DisruptionBudget => object.store_in(cluster)?,
        _ => {}
    }
    Ok(())
}
