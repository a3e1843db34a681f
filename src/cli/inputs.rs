//! The manifests that a command is given, and the cluster that they would be applied to.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use serde_json::Value;

use super::described::Description;
use super::origin::Origin;
use super::tell;
use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::record::{Kind, Record};
use crate::cluster::workload::{Manifest, Workload, WorkloadKind};
use crate::flags::SettingsFlags;
use crate::policy::admission::Invalid;
use crate::policy::assessment::Assessor;
use crate::policy::offline::Report;
use crate::policy::offline::check::{check, excuse_companions};
use crate::policy::settings::Settings;
use crate::source::RawObject;
use crate::source::manifests::{self, Document};

#[derive(clap::Args)]
pub struct InputOptions {
    /// Files or folders of manifests, or - for standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,

    /// The namespace of manifests that name none
    #[arg(short, long)]
    namespace: Option<String>,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    description: Description,

    #[command(flatten)]
    settings: SettingsFlags,
}

/// A Deployment, StatefulSet or DaemonSet among the documents.
pub struct InputWorkload {
    /// Its place in [`Inputs::documents`].
    pub document: usize,
    pub kind: WorkloadKind,
    pub object: RawObject,
    /// The object of the same name in the cluster.
    pub stored: Option<Value>,
}

impl InputWorkload {
    fn decode(&self) -> Option<Workload> {
        let workload = Manifest::decode(self.kind, &self.object.json).ok()?.workload;
        Some(Workload { namespace: self.object.namespace.clone(), ..workload })
    }
}

pub struct Inputs {
    pub documents: Vec<Document>,
    pub workloads: Vec<InputWorkload>,
    pub cluster: Cluster,
    pub settings: Settings,
    /// The workloads that the cluster does not have yet.
    newcomers: Vec<Workload>,
}

impl InputOptions {
    pub fn load(self) -> Result<Inputs> {
        let settings = self.settings.settings();
        let mut notes = Vec::new();
        let documents = manifests::read(&self.filename, &mut notes)?;
        notes.iter().for_each(|note| tell("note", note));
        let is_workload = |document: &Document| {
            matches!(RawObject::from_value(&document.value, ""), Some(RawObject { kind: Kind::Workload(_), .. }))
        };
        ensure!(documents.iter().any(is_workload), "the input has no Deployment, StatefulSet or DaemonSet to check");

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
            None => self.origin.load(&settings, |object| {
                stored.entry(key(object)).and_modify(|held| *held = serde_json::from_str(&object.json).ok());
            })?,
        };
        let mut workloads = Vec::new();
        for (document, object) in objects {
            add_supporting(&mut cluster, &object).with_context(|| documents[document].place(""))?;
            if let Kind::Workload(kind) = object.kind {
                workloads.push(InputWorkload { document, kind, stored: stored[&key(&object)].clone(), object });
            }
        }
        let newcomers = workloads.iter().filter(|input| input.stored.is_none()).filter_map(InputWorkload::decode);
        Ok(Inputs { newcomers: newcomers.collect(), documents, workloads, cluster, settings })
    }
}

impl Inputs {
    pub fn document(&self, input: &InputWorkload) -> &Document {
        &self.documents[input.document]
    }

    /// The error for a manifest that the API server would reject, with its file and line.
    pub fn rejection(&self, input: &InputWorkload, Invalid { at, why }: Invalid) -> anyhow::Error {
        anyhow!("{}: {} is invalid: {why}", self.document(input).place(at), input.object)
    }

    /// What an apply would meet, were the workload's manifest `manifest`. `inspect` sees it as it was judged.
    pub fn check(&self, input: &InputWorkload, manifest: &Value, inspect: impl FnOnce(&Assessor)) -> Result<Report> {
        let InputWorkload { kind, object, stored, .. } = input;
        let report = check(&self.cluster, &self.settings, *kind, &object.namespace, manifest, stored.as_ref(), inspect);
        let mut report = report.map_err(|invalid| self.rejection(input, invalid))?;
        input.decode().iter().for_each(|workload| excuse_companions(&mut report, workload, &self.newcomers));
        Ok(report)
    }
}

fn key(object: &RawObject) -> (Kind, Text, Text) {
    (object.kind, object.namespace.clone(), object.name.clone())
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
            merged.iter_mut().for_each(|namespace| namespace.labels = namespace.labels.or(&held));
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
