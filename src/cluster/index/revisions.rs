//! The history of each workload: its ReplicaSets or ControllerRevisions.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use crate::cluster::fields::meta::{Meta, Time, time};
use crate::cluster::{Digest, History, Template, Text, WorkloadId, WorkloadKind};

/// Most revisions are history without pods, so the record is small and the rest is boxed.
#[derive(Clone, Debug)]
pub struct Revision {
    pub name: Text,
    /// The value of its pods' revision label.
    pub hash: Text,
    pub digest: Digest,
    /// The template's spread constraints as JSON, if they are the ones that we injected.
    pub injected: Option<Arc<str>>,
    pub created: Time,
    pub number: u32,
    pub active: Option<Box<Active>>,
}

/// What is kept of a revision that can make pods.
#[derive(Clone, Debug)]
pub struct Active {
    pub template: Arc<Template>,
    pub replicas: u32,
    /// The Deployment's replicas when it last scaled this set, and those plus the surge.
    pub sized_for: Option<u32>,
    pub sized_for_at_most: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct OwnedRevision {
    /// The name is empty for an orphan, which any workload of that kind may adopt.
    pub owner: WorkloadId,
    pub revision: Revision,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec<'a> {
    replicas: Option<u32>,
    #[serde(borrow)]
    template: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written<'a> {
    #[serde(borrow)]
    metadata: Meta<'a>,
    #[serde(borrow)]
    spec: Spec<'a>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    revision: u32,
}

impl OwnedRevision {
    pub fn nobody(kind: WorkloadKind) -> WorkloadId {
        WorkloadId { kind, name: Text::default() }
    }

    /// Reads a ReplicaSet or a ControllerRevision. `None` if some other controller owns it.
    pub fn decode(json: &str) -> serde_json::Result<Option<Self>> {
        let Written { metadata: meta, spec, data, revision } = serde_json::from_str(json)?;
        let history = if data.is_some() { History::ControllerRevisions } else { History::ReplicaSets };
        let owner = match meta.controller() {
            Some(owner) => WorkloadKind::in_group(owner.group(), &owner.kind)
                .map(|kind| WorkloadId { kind, name: owner.name.clone() }),
            None => Some(Self::nobody(WorkloadKind::behind_revision(history, |key| meta.labels.contains(key)))),
        };
        let Some(owner) = owner else { return Ok(None) };
        let spec =
            data.map_or(Ok(spec), |data| serde_json::from_str::<Written>(data.get()).map(|written| written.spec))?;
        let Some(template) = spec.template.map(RawValue::get) else { return Ok(None) };
        let digest = Digest::of_template(template)?;
        let number = |text: &Option<Text>| text.as_ref()?.parse().ok();
        let replicas = spec.replicas.unwrap_or(1);
        let active = if replicas > 0 || owner.name.is_empty() {
            Some(Box::new(Active {
                template: Arc::new(Template::decode(template)?),
                replicas,
                sized_for: meta.annotation(|ours| number(&ours.desired_replicas)),
                sized_for_at_most: meta.annotation(|ours| number(&ours.max_replicas)),
            }))
        } else {
            None
        };
        let hash = (owner.kind.api().revision_hash)(&meta);
        let is_the_list =
            |record: &&str| serde_json::from_str::<Vec<_>>(record).is_ok_and(|list| digest.has_spread(&list));
        let revision = Revision {
            name: meta.name.clone(),
            hash: hash.cloned().unwrap_or_default(),
            digest,
            injected: meta.annotation(|ours| ours.injected.as_deref().filter(is_the_list).map(Arc::from)),
            created: time(meta.creation_timestamp.as_ref()).unwrap_or(0),
            number: meta.annotation(|ours| number(&ours.revision)).unwrap_or(revision),
            active,
        };
        Ok(Some(Self { owner, revision }))
    }
}

/// One namespace's ReplicaSets, or its ControllerRevisions.
#[derive(Default)]
pub struct RevisionIndex {
    /// By [`WorkloadId::key`].
    by_owner: HashMap<u64, Vec<Revision>>,
    /// That key, by a hash of the revision's name.
    owners: HashMap<u64, u64>,
}

impl RevisionIndex {
    /// Oldest first, as the controller orders them.
    pub fn of(&self, owner: &WorkloadId) -> &[Revision] {
        self.by_owner.get(&owner.key()).map_or(&[], Vec::as_slice)
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.by_owner.values().flatten().map(|revision| &revision.name)
    }

    pub fn len(&self) -> usize {
        self.owners.len()
    }

    pub fn put(&mut self, OwnedRevision { owner, mut revision }: OwnedRevision) {
        self.remove(&revision.name);
        self.owners.insert(xxh3_64(revision.name.as_bytes()), owner.key());
        let history = self.by_owner.entry(owner.key()).or_default();
        if let Some(twin) = history.iter().find(|other| other.injected == revision.injected) {
            revision.injected = twin.injected.clone();
        }
        let position = history.partition_point(|held| (held.created, &held.name) < (revision.created, &revision.name));
        history.reserve_exact(1);
        history.insert(position, revision);
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(owner) = self.owners.remove(&xxh3_64(name.as_bytes()))
            && let Some(history) = self.by_owner.get_mut(&owner)
        {
            history.retain(|revision| revision.name != name);
            if history.is_empty() {
                self.by_owner.remove(&owner);
            }
        }
    }

    /// The stored copy of this template, so that a workload and its revision share one.
    pub fn shared(&self, owner: &WorkloadId, template: &Template) -> Option<Arc<Template>> {
        let mut held = self.of(owner).iter().filter_map(|revision| Some(&revision.active.as_ref()?.template));
        held.find(|held| ***held == *template).cloned()
    }
}
