//! The cluster as the server knows it, and how far that knowledge can be trusted.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::{Mutex, RecursiveRwLock};

use super::RawObject;
use crate::cluster::Cluster;
use crate::cluster::labels::{Text, hash_of_pair};
use crate::cluster::record::Kind;

pub struct Cache {
    /// Readers never queue behind a watch event that is itself waiting for a hard request.
    pub cluster: RecursiveRwLock<Cluster>,
    /// Whether watches feed it, rather than a file.
    pub is_live: bool,
    /// One bit for each kind that is not in step with the API server, and one for the server itself.
    lagging: AtomicU32,
    was_synced: AtomicBool,
    stale_since: Mutex<Option<Instant>>,
    pub undecodable: AtomicU64,
}

const API_SERVER: u32 = 1 << Kind::ALL.len();

fn bit(kind: Kind) -> u32 {
    Kind::ALL.iter().position(|known| *known == kind).map_or(0, |index| 1 << index)
}

impl Cache {
    pub fn of(cluster: Cluster) -> Self {
        let (lagging, was_synced, undecodable) = (0.into(), true.into(), 0.into());
        Self { cluster: cluster.into(), is_live: false, lagging, was_synced, stale_since: None.into(), undecodable }
    }

    pub fn awaiting_lists() -> Self {
        let (lagging, stale_since) = (Kind::watched().map(bit).sum::<u32>().into(), Some(Instant::now()).into());
        Self { is_live: true, lagging, was_synced: false.into(), stale_since, ..Self::of(Cluster::default()) }
    }

    pub fn is_fresh(&self) -> bool {
        self.lagging.load(Acquire) == 0
    }

    /// Whether every kind has been listed once.
    pub fn was_synced(&self) -> bool {
        self.was_synced.load(Acquire)
    }

    pub fn stale_for(&self) -> Duration {
        self.stale_since.lock().map(|since| since.elapsed()).unwrap_or_default()
    }

    pub fn set_in_step(&self, kind: Kind, in_step: bool) {
        self.mark(bit(kind), in_step);
    }

    pub fn set_reachable(&self, reachable: bool) {
        self.mark(API_SERVER, reachable);
    }

    fn mark(&self, bit: u32, good: bool) {
        let mut stale_since = self.stale_since.lock();
        let lagging = if good { self.lagging.load(Relaxed) & !bit } else { self.lagging.load(Relaxed) | bit };
        self.lagging.store(lagging, Release);
        self.was_synced.fetch_or(lagging == 0, Release);
        *stale_since = (lagging != 0).then(|| stale_since.unwrap_or_else(Instant::now));
    }

    /// An object that does not decode is left out and counted.
    pub fn put(&self, object: &RawObject) {
        let record = object.kind.decode(&object.json).unwrap_or_else(|error| {
            self.undecodable.fetch_add(1, Relaxed);
            tracing::warn!(%object, %error, "skipped an object that does not decode");
            None
        });
        self.cluster.write().set(object.kind, &object.namespace, &object.name, record);
    }

    pub fn remove(&self, object: &RawObject) {
        self.cluster.write().remove(object.kind, &object.namespace, &object.name);
    }

    /// A list brings no deletions, so whatever it did not name has gone.
    pub fn keep_only(&self, kind: Kind, listed: &Listed) {
        let is_ghost = |&(namespace, name): &(&Text, &Text)| !listed.0.contains(&hash_of_pair(namespace, name));
        let ghosts: Vec<_> =
            self.cluster.read().keys(kind).filter(is_ghost).map(|(a, b)| (a.clone(), b.clone())).collect();
        ghosts.iter().for_each(|(namespace, name)| self.cluster.write().remove(kind, namespace, name));
    }
}

/// The objects that a list has named so far. A relist updates the cache in place, so it costs no second copy.
#[derive(Default)]
pub struct Listed(HashSet<u64>);

impl Listed {
    pub fn add(&mut self, object: &RawObject) {
        self.0.insert(hash_of_pair(&object.namespace, &object.name));
    }
}
