//! The cluster as the server knows it, and how far that knowledge can be trusted.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::{Mutex, RwLock, RwLockUpgradableReadGuard, RwLockWriteGuard};
use tokio::sync::{Notify, watch};

use super::{RawObject, relevance};
use crate::cluster::labels::{Text, hash_of_pair};
use crate::cluster::record::{Kind, Record};
use crate::cluster::{Cluster, oversize};

pub struct Cache {
    /// A writer first waits for the upgradable lock, which a long read holds and a short one ignores. Only then does it
    /// hold back new readers. So short reads never queue behind a long one, and cannot starve the writer.
    cluster: RwLock<Cluster>,
    /// Whether watches feed it, rather than a file.
    pub is_live: bool,
    /// One bit for each kind that is being listed, and one for a failed confirmation.
    lagging: AtomicU32,
    was_synced: AtomicBool,
    stale_since: Mutex<Option<Instant>>,
    /// The cache is proven to have all that happened before this.
    current_at: watch::Sender<Option<Instant>>,
    confirmation_wanted: Notify,
    /// Something that bears on verdicts has changed since [`Self::take_change`].
    changed: AtomicBool,
    pub undecodable: AtomicU64,
    pub oversized: AtomicU64,
}

const UNCONFIRMED: u32 = 1 << Kind::ALL.len();

fn bit(kind: Kind) -> u32 {
    Kind::ALL.iter().position(|known| *known == kind).map_or(0, |index| 1 << index)
}

impl Cache {
    pub fn of(cluster: Cluster) -> Self {
        Self {
            cluster: cluster.into(),
            is_live: false,
            lagging: 0.into(),
            was_synced: true.into(),
            stale_since: None.into(),
            current_at: watch::Sender::new(None),
            confirmation_wanted: Notify::new(),
            changed: true.into(),
            undecodable: 0.into(),
            oversized: 0.into(),
        }
    }

    pub fn awaiting_lists() -> Self {
        let lagging = Kind::watched().map(bit).sum::<u32>().into();
        let stale_since = Some(Instant::now()).into();
        Self { is_live: true, lagging, was_synced: false.into(), stale_since, ..Self::of(Cluster::default()) }
    }

    pub fn read_briefly<T>(&self, read: impl FnOnce(&Cluster) -> T) -> T {
        read(&self.cluster.read())
    }

    /// One at a time.
    pub fn read_at_length<T>(&self, read: impl FnOnce(&Cluster) -> T) -> T {
        let cluster = self.cluster.upgradable_read();
        let result = read(&cluster);
        RwLockUpgradableReadGuard::unlock_fair(cluster);
        result
    }

    fn write(&self) -> RwLockWriteGuard<'_, Cluster> {
        let cluster = self.write_unnoticed();
        self.changed.store(true, Release);
        cluster
    }

    fn write_unnoticed(&self) -> RwLockWriteGuard<'_, Cluster> {
        RwLockUpgradableReadGuard::upgrade(self.cluster.upgradable_read())
    }

    /// Whether a verdict may have moved since the last call.
    pub fn take_change(&self) -> bool {
        self.changed.swap(false, AcqRel)
    }

    /// With a change waiting anyway, as on a busy cluster, nothing is compared.
    fn is_no_news(&self, object: &RawObject, record: &Record) -> bool {
        !self.changed.load(Acquire) && self.read_briefly(|cluster| relevance::is_known(cluster, object, record))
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

    /// Waits, perhaps for ever, until the cache is proven to have all that happened before `moment`.
    pub async fn confirm(&self, moment: Instant) {
        self.confirmation_wanted.notify_one();
        _ = self.current_at.subscribe().wait_for(|proven| *proven >= Some(moment)).await;
    }

    pub(super) async fn confirmation_wanted(&self) {
        self.confirmation_wanted.notified().await;
    }

    pub(super) fn set_current_at(&self, moment: Instant) {
        self.mark(UNCONFIRMED, true);
        self.current_at.send_modify(|proven| *proven = Some(moment).max(*proven));
    }

    /// A later round may have succeeded meanwhile.
    pub(super) fn set_unconfirmed_at(&self, moment: Instant) {
        if *self.current_at.borrow() < Some(moment) {
            self.mark(UNCONFIRMED, false);
        }
    }

    /// Withdraws trust until the next confirmation, and asks for that.
    pub(super) fn doubt(&self) {
        self.mark(UNCONFIRMED, false);
        self.confirmation_wanted.notify_one();
    }

    pub(super) fn set_in_step(&self, kind: Kind, in_step: bool) {
        self.mark(bit(kind), in_step);
    }

    fn mark(&self, bit: u32, good: bool) {
        let mut stale_since = self.stale_since.lock();
        let lagging = if good { self.lagging.load(Relaxed) & !bit } else { self.lagging.load(Relaxed) | bit };
        self.lagging.store(lagging, Release);
        self.was_synced.fetch_or(lagging == 0, Release);
        *stale_since = (lagging != 0).then(|| stale_since.unwrap_or_else(Instant::now));
    }

    pub(super) fn set_forbidden(&self, kind: Kind, forbidden: bool) {
        // An optional kind is tried again and again, mostly with the same result.
        let mut cluster = self.write_unnoticed();
        let before = cluster.gaps.is_forbidden(kind);
        cluster.gaps.set_forbidden(kind, forbidden);
        self.changed.fetch_or(cluster.gaps.is_forbidden(kind) != before, Release);
    }

    pub(super) fn set_listed(&self, kind: Kind) {
        self.write().gaps.set_listed(kind);
    }

    /// An object that does not decode is left out, and an oversized one is cut down. Both are counted.
    pub(super) fn put(&self, object: &RawObject) {
        let RawObject { kind, namespace, name, json } = object;
        match kind.decode(json) {
            Ok(Some(record)) if oversize::is_oversized(*kind, json, &record) => {
                self.oversized.fetch_add(1, Relaxed);
                tracing::warn!(%object, "cut down an object that is too large to keep");
                let remains = oversize::cut_down(record);
                self.write().set_remains(*kind, namespace, name, remains);
            }
            Ok(Some(record)) if self.is_no_news(object, &record) => {
                self.write_unnoticed().set(*kind, namespace, name, Some(record));
            }
            Ok(record) => self.write().set(*kind, namespace, name, record),
            Err(error) => {
                self.undecodable.fetch_add(1, Relaxed);
                tracing::warn!(%object, %error, "skipped an object that does not decode");
                self.write().skip(*kind, namespace, name);
            }
        }
    }

    pub(super) fn remove(&self, object: &RawObject) {
        self.write().remove(object.kind, &object.namespace, &object.name);
    }

    /// A list brings no deletions, so whatever it did not name has gone.
    pub(super) fn keep_only(&self, kind: Kind, listed: &Listed) {
        let is_ghost = |(namespace, name): &(&Text, Text)| !listed.0.contains(&hash_of_pair(namespace, name));
        let ghosts: Vec<_> = self.read_briefly(|cluster| {
            let known =
                cluster.keys(kind).chain(cluster.gaps.keys(kind).map(|(namespace, name)| (namespace, name.clone())));
            known.filter(is_ghost).map(|(namespace, name)| (namespace.clone(), name)).collect()
        });
        ghosts.iter().for_each(|(namespace, name)| self.write().remove(kind, namespace, name));
    }
}

/// The objects that a list has named so far. A relist updates the cache in place, so it costs no second copy.
#[derive(Default)]
pub(super) struct Listed(HashSet<u64>);

impl Listed {
    pub fn add(&mut self, object: &RawObject) {
        self.0.insert(hash_of_pair(&object.namespace, &object.name));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn odd_node() -> RawObject {
        let json = r#"{"metadata": {}, "spec": {"taints": [{"effect": "FromTheFuture"}]}}"#.into();
        RawObject { kind: Kind::Node, namespace: Text::default(), name: "odd".into(), json }
    }

    #[test]
    fn a_relist_forgets_an_undecoded_node_only_once_it_has_gone() {
        let cache = Cache::awaiting_lists();
        let has_gap = || cache.read_briefly(|cluster| cluster.gaps.undecoded_node().is_some());
        let mut listed = Listed::default();
        listed.add(&odd_node());
        cache.put(&odd_node());
        cache.keep_only(Kind::Node, &listed);
        assert!(has_gap());
        cache.keep_only(Kind::Node, &Listed::default());
        assert!(!has_gap());
    }

    #[test]
    fn only_what_bears_on_a_verdict_is_a_change() {
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main"}]}});
        let workload = json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template});
        let beat = json!({"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "now"}]});
        let scaled = json!({"replicas": 3});
        for (api_version, kind, spec, status, change) in [
            ("v1", "Node", json!({}), beat, json!({"unschedulable": true})),
            ("v1", "Pod", template["spec"].clone(), json!({"podIP": "10.0.0.1"}), json!({"nodeName": "node-0"})),
            ("apps/v1", "Deployment", workload.clone(), json!({"readyReplicas": 1}), scaled.clone()),
            ("apps/v1", "ReplicaSet", workload, json!({"readyReplicas": 1}), scaled),
            (
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                json!({}),
                json!({"desiredReplicas": 2}),
                json!({"maxReplicas": 9}),
            ),
        ] {
            let cache = Cache::awaiting_lists();
            let mut object =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "shop"}});
            let changes = [json!({"spec": spec}), json!({"status": status}), json!({"spec": change})].map(|patch| {
                json_patch::merge(&mut object, &patch);
                cache.put(&RawObject::from_value(&object, "shop").unwrap());
                cache.take_change()
            });
            assert_eq!(changes, [true, false, true], "{kind}");
        }
    }

    #[test]
    fn a_writer_holds_back_new_readers_unless_it_waits_for_a_long_one() {
        let cache = Cache::awaiting_lists();
        std::thread::scope(|scope| {
            let short_read = cache.cluster.read();
            cache.read_at_length(|_| {
                scope.spawn(|| cache.put(&odd_node()));
                std::thread::sleep(Duration::from_millis(50));
                assert!(cache.cluster.try_read().is_some());
            });
            let deadline = Instant::now() + Duration::from_secs(60);
            while cache.cluster.try_read().is_some() {
                assert!(Instant::now() < deadline, "readers still overtake the writer");
                std::thread::yield_now();
            }
            drop(short_read);
        });
    }
}
