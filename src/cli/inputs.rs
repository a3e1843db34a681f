//! The manifests that a command is given, and the cluster that they would be applied to.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use serde_json::Value;

use super::described::Description;
use super::origin::Origin;
use super::tell;
use crate::admission::Invalid;
use crate::admission::submission::Submission;
use crate::cluster::{Cluster, Kind, Record, StandsFor, Syncing, Text, WorkloadId, WorkloadKind};
use crate::commands::check::stand_ins::{self, StandIn};
use crate::commands::check::waves::Supporting;
use crate::commands::check::{Input, Rejected, Written};
use crate::files::kustomize::Kustomizations;
use crate::files::manifests::{Document, Kustomize, Manifests};
use crate::files::object::RawObject;
use crate::files::redact;
use crate::findings::wording::lists::some_of;
use crate::flags::CommandFlags;
use crate::live::api::Listing;
use crate::live::dry_run::{Answer, try_pod};
use crate::settings::Settings;

/// The kinds in an input that count as applied beside its workloads.
const SUPPORTING: [Kind; 15] = [
    Kind::Namespace,
    Kind::Claim,
    Kind::Volume,
    Kind::StorageDriver,
    Kind::Quota,
    Kind::LimitRange,
    Kind::PodAutoscaler,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::StorageClass,
    Kind::DeviceClass,
    Kind::ResourceClaimTemplate,
    Kind::NodePool,
    Kind::ScaledObject,
    Kind::DisruptionBudget,
];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).multiple(true))]
pub struct InputOptions {
    /// Files or folders of manifests, or - for standard input
    #[arg(short, long, value_name = "FILE", group = "input", num_args = 1..)]
    pub filename: Vec<PathBuf>,

    /// The namespace of manifests that name none
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// Ask the API server what it would make of each workload's pod. It needs the right to create pods, and stores nothing
    #[arg(long, conflicts_with_all = ["snapshot", "nodes"])]
    pub server_dry_run: bool,
    #[command(flatten)]
    pub origin: Origin,

    #[command(flatten)]
    pub description: Description,

    #[command(flatten)]
    pub settings: CommandFlags,
}

/// A workload among the documents.
pub struct InputWorkload {
    /// Its place in [`Inputs::documents`].
    pub document: usize,
    pub kind: WorkloadKind,
    pub object: RawObject,
    /// The object of the same name in the cluster.
    pub stored: Option<Value>,
    /// For a document of another kind, with the manifest that is judged in its place.
    pub stand_in: Option<StandIn>,
}

type Key = (Kind, Text, Text);

pub struct Inputs<'o> {
    options: &'o InputOptions,
    namespace: String,
    /// What the cluster had of the documents' objects, before any was added.
    stored: HashMap<Key, Option<Value>>,
    pub documents: Vec<Document>,
    pub sets: Vec<Range<usize>>,
    pub kustomizations: Kustomizations,
    /// These two are those of the set that is selected.
    pub workloads: Vec<InputWorkload>,
    supporting: Vec<Supporting>,
    /// How many documents of each kind were neither judged nor read, in the sets so far.
    pub skipped: BTreeMap<String, usize>,
    pub cluster: Cluster,
    pub settings: Settings,
}

impl InputOptions {
    pub fn read(&self, kustomize: Kustomize) -> Result<Manifests> {
        Manifests::read(&self.filename, kustomize)
    }

    /// With the first set selected.
    pub fn load(&self, Manifests { documents, sets, kustomizations, notes }: Manifests) -> Result<Inputs<'_>> {
        let settings = self.origin.point(self.settings.settings());
        notes.iter().for_each(|note| tell("note", note));
        let makes_pods = |document: &Document| {
            matches!(RawObject::from_value(&document.value, ""), Some(RawObject { kind: Kind::Workload(_), .. }))
                || !stand_ins::of(&document.value).is_empty()
        };
        ensure!(
            documents.iter().any(makes_pods),
            "the input has no Deployment, StatefulSet, DaemonSet, Rollout, Job or CronJob to check, and no other kind \
             that is known to make pods"
        );

        let namespace = match (&self.namespace, self.description.nodes) {
            (Some(namespace), _) => namespace.clone(),
            (None, Some(_)) => "default".into(),
            (None, None) => self.origin.default_namespace()?,
        };
        let objects = documents.iter().filter_map(|document| RawObject::from_value(&document.value, &namespace));
        let mut stored: HashMap<_, Option<Value>> = objects.map(|object| (key(&object), None)).collect();
        let cluster = match self.description.nodes {
            // Each set gets one that suits it.
            Some(_) => Cluster::default(),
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
        let mut inputs = Inputs {
            options: self,
            namespace,
            stored,
            documents,
            sets,
            kustomizations,
            workloads: Vec::new(),
            supporting: Vec::new(),
            skipped: BTreeMap::new(),
            cluster,
            settings,
        };
        inputs.select(0).map(|()| inputs)
    }
}

impl Inputs<'_> {
    pub fn document(&self, input: &InputWorkload) -> &Document {
        &self.documents[input.document]
    }

    fn manifest<'i>(&'i self, input: &'i InputWorkload) -> &'i Value {
        input.stand_in.as_ref().map_or(&self.document(input).value, |stand_in| &stand_in.manifest)
    }

    /// Takes the last set's objects out of the cluster, and puts this one's in.
    pub fn select(&mut self, set: usize) -> Result<()> {
        self.workloads.clear();
        self.cluster.dry_runs.clear();
        for Supporting { kind, namespace, name, .. } in std::mem::take(&mut self.supporting) {
            match self.stored[&(kind, namespace.clone(), name.clone())].as_ref() {
                Some(stored) => {
                    RawObject { kind, namespace, name, json: stored.to_string() }.store_in(&mut self.cluster)?
                }
                None => self.cluster.remove(kind, &namespace, &name),
            }
        }
        let others: Vec<_> = self.sets[set].clone().filter_map(|document| self.sort_out(document)).collect();
        let InputOptions { description, origin, server_dry_run, .. } = self.options;
        if let Some(count) = description.nodes {
            self.cluster = description.cluster(count, self.workloads.iter().map(|input| self.manifest(input)))?;
        }
        for (document, object) in others {
            let document = &self.documents[document];
            add_supporting(&mut self.cluster, &object).with_context(|| document.place(""))?;
            let is_new = self.stored[&key(&object)].is_none();
            let RawObject { kind, namespace, name, .. } = object;
            self.supporting.push(Supporting { kind, namespace, name, syncing: Syncing::of(&document.value), is_new });
        }
        let is_uncertain = |input: &&InputWorkload| input.stored.as_ref().is_some_and(redact::hides_a_change);
        let uncertain: Vec<_> = self.workloads.iter().filter(is_uncertain).map(|it| it.object.to_string()).collect();
        if !uncertain.is_empty() {
            let names = some_of(uncertain.into_iter(), 3);
            let note = format!(
                "the snapshot cannot tell whether the template of {names} is unchanged, so a rollout is judged"
            );
            tell("note", &note);
        }
        if *server_dry_run { dry_run(origin, &mut self.cluster, &self.workloads) } else { Ok(()) }
    }

    /// Adds a document to the workloads, or counts it as skipped, or returns it as one that supports them.
    fn sort_out(&mut self, document: usize) -> Option<(usize, RawObject)> {
        let value = &self.documents[document].value;
        let mut kind_name = value["kind"].as_str().unwrap_or_default().to_owned();
        let before = self.workloads.len();
        match RawObject::from_value(value, &self.namespace) {
            _ if Syncing::of(value).is_skipped => kind_name += " with the hook Skip",
            Some(object @ RawObject { kind: Kind::Workload(kind), .. }) => {
                let stored = self.stored[&key(&object)].clone();
                self.workloads.push(InputWorkload { document, kind, object, stored, stand_in: None });
            }
            Some(object) if SUPPORTING.contains(&object.kind) => return Some((document, object)),
            _ => {
                for stand_in in stand_ins::of(value) {
                    let (kind, object) = (stand_in.kind, RawObject::from_value(&stand_in.manifest, &self.namespace)?);
                    match Submission::decode(kind, &object.namespace, &object.json, None).err() {
                        // Its own schema may allow what a pod's does not.
                        Some(Invalid { why, .. }) if stand_in.is_a_guess => {
                            let place = self.documents[document].place("");
                            tell(
                                "note",
                                &format!("{place}: this {kind_name} was not judged, since as a pod's template: {why}"),
                            );
                        }
                        _ => self.workloads.push(InputWorkload {
                            document,
                            kind,
                            object,
                            stored: None,
                            stand_in: Some(stand_in),
                        }),
                    }
                }
            }
        }
        if self.workloads.len() == before {
            *self.skipped.entry(kind_name).or_default() += 1;
        }
        None
    }

    /// Lends the judge of these workloads. One that the API server would reject is an error, with its file and line.
    pub fn judge<T>(&mut self, ask: impl FnOnce(&mut Input) -> Result<T, Rejected>) -> Result<T> {
        let written = |input: &InputWorkload| Written {
            kind: input.kind,
            namespace: input.object.namespace.clone(),
            manifest: self.manifest(input).clone(),
            stored: input.stored.clone(),
            original: input.stand_in.as_ref().map(|stand_in| stand_in.original.clone()),
        };
        let workloads = self.workloads.iter().map(written).collect();
        let Self { cluster, settings, supporting, .. } = self;
        ask(&mut Input { cluster, settings, workloads, supporting }).map_err(|Rejected(index, Invalid { at, why })| {
            let input = &self.workloads[index];
            anyhow!("{}: {input} is invalid: {why}", self.document(input).place(at))
        })
    }
}

impl fmt::Display for InputWorkload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.stand_in.as_ref().map(|stand_in| &stand_in.original.what) {
            Some(StandsFor { kind, name, .. }) => write!(f, "{kind} {}/{name}", self.object.namespace),
            None => self.object.fmt(f),
        }
    }
}

/// Tells the cluster what the API server makes of each workload's pod.
fn dry_run(origin: &Origin, cluster: &mut Cluster, workloads: &[InputWorkload]) -> Result<()> {
    let (connection, runtime) = origin.connect()?;
    for InputWorkload { kind, object, .. } in workloads.iter().filter(|input| input.stand_in.is_none()) {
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

fn key(object: &RawObject) -> Key {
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
        _ => object.store_in(cluster)?,
    }
    Ok(())
}
