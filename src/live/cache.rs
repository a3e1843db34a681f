//! The cluster as the server knows it, and how far that knowledge can be trusted.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use parking_lot::{Mutex, RwLock, RwLockUpgradableReadGuard, RwLockWriteGuard};

use super::{relevance, touched};
use crate::cluster::fields::labels::hash_of_pair;
use crate::cluster::scope::Scope;
use crate::cluster::{Cluster, Kind, Record, Text, oversize, undecoded};
use crate::files::object::RawObject;

/// An object's namespace and name.
pub type Key = (Text, Text);

pub struct Cache {
    /// A writer first waits for the upgradable lock, which a long read holds and a short one ignores. Only then does it
    /// hold back new readers. So short reads never queue behind a long one, and cannot starve the writer.
    cluster: RwLock<Cluster>,
    /// Whether watches feed it, rather than a file.
    pub is_live: bool,
    /// One bit for each kind that has no watch, and one for an API server that does not answer.
    lagging: AtomicU64,
    was_synced: AtomicBool,
    stale_since: Mutex<Option<Instant>>,
    /// Something that bears on verdicts has changed since [`Self::take_change`].
    changed: AtomicBool,
    /// The Deployments whose deletion costs may be out of date. `None` on a replica that does not write those.
    pub touched: Mutex<Option<BTreeSet<Key>>>,
    pub undecodable: AtomicU64,
    pub oversized: AtomicU64,
}

const OUT_OF_TOUCH: u64 = 1 << Kind::ALL.len();

fn bit(kind: Kind) -> u64 {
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
            changed: true.into(),
            touched: None.into(),
            undecodable: 0.into(),
            oversized: 0.into(),
        }
    }

    pub fn awaiting_lists() -> Self {
        let lagging = Kind::watched().map(bit).sum::<u64>().into();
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

    /// That is a change only while some pod does not serve.
    pub fn advance_to(&self, now: Timestamp) {
        let mut cluster = self.write_unnoticed();
        cluster.advance_to(now);
        let is_deleted = cluster.lingering.values().any(|pod| pod.deadline.is_some());
        if is_deleted || cluster.unready.values().next().is_some() || cluster.pods.waiting().next().is_some() {
            self.changed.store(true, Release);
        }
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

    pub fn set_in_touch(&self, in_touch: bool) {
        self.mark(OUT_OF_TOUCH, in_touch);
    }

    pub fn set_in_step(&self, kind: Kind, in_step: bool) {
        self.mark(bit(kind), in_step);
    }

    fn mark(&self, bit: u64, good: bool) {
        let mut stale_since = self.stale_since.lock();
        let lagging = if good { self.lagging.load(Relaxed) & !bit } else { self.lagging.load(Relaxed) | bit };
        self.lagging.store(lagging, Release);
        self.was_synced.fetch_or(lagging == 0, Release);
        *stale_since = (lagging != 0).then(|| stale_since.unwrap_or_else(Instant::now));
    }

    /// This and the next are asked again and again, mostly with the same result.
    pub fn set_forbidden(&self, kind: Kind, forbidden: bool) {
        if self.read_briefly(|cluster| cluster.gaps.forbidden().contains(&kind)) != forbidden {
            self.write().gaps.set_forbidden(kind, forbidden);
        }
    }

    pub fn set_listed(&self, kind: Kind) {
        if !self.read_briefly(|cluster| cluster.gaps.is_listed(kind)) {
            self.write().gaps.set_listed(kind);
        }
    }

    /// An object that does not decode is left out, and an oversized one is cut down. Both are counted.
    pub fn put(&self, object: &RawObject) {
        let RawObject { kind, namespace, name, json } = object;
        let decoded = kind.decode(json);
        self.note_touched(*kind, (namespace, name), decoded.as_ref().ok().and_then(Option::as_ref));
        match decoded {
            Ok(Some(record)) if oversize::is_oversized(*kind, json, &record) => {
                self.oversized.fetch_add(1, Relaxed);
                tracing::warn!(%object, "cut down an object that is too large to keep");
                let remains = oversize::cut_down(*kind, name, record);
                self.write().set_remains(*kind, namespace, name, remains);
            }
            Ok(Some(record)) if self.is_no_news(object, &record) => {
                self.write_unnoticed().set(*kind, namespace, name, Some(record));
            }
            Ok(record) => self.write().set(*kind, namespace, name, record),
            Err(error) => {
                self.undecodable.fetch_add(1, Relaxed);
                tracing::warn!(%object, %error, "skipped an object that does not decode");
                let remains = undecoded::remains(*kind, name, json);
                self.write().set_remains(*kind, namespace, name, remains);
            }
        }
    }

    pub fn remove(&self, kind: Kind, (namespace, name): &Key) {
        self.note_touched(kind, (namespace, name), None);
        self.write().remove(kind, namespace, name);
    }

    /// Before the change is made. The thread that makes it is the one that reads these notes.
    fn note_touched(&self, kind: Kind, key: (&Text, &Text), new: Option<&Record>) {
        if let Some(touched) = &mut *self.touched.lock() {
            touched.extend(self.read_briefly(|cluster| touched::deployments(cluster, kind, key, new)));
        }
    }

    pub fn knows_nothing_of(&self, kind: Kind) -> bool {
        let scope = Scope::all(kind);
        self.read_briefly(|cluster| !cluster.gaps.is_listed(kind) && scope.keys_in(cluster).next().is_none())
    }

    /// What the cache has of this scope, and a list of it did not name.
    pub fn unlisted(&self, scope: &Scope, Listed(mut listed): Listed) -> Vec<Key> {
        listed.sort_unstable();
        let is_listed = |namespace: &str, name: &str| listed.binary_search(&hash_of_pair(namespace, name)).is_ok();
        self.read_briefly(|cluster| {
            let unlisted = scope.keys_in(cluster).filter(|(namespace, name)| !is_listed(namespace, name));
            unlisted.map(|(namespace, name)| (namespace.clone(), name)).collect()
        })
    }
}

/// The objects that a list has named so far. A relist updates the cache in place, so it costs no second copy.
#[derive(Default)]
pub struct Listed(Vec<u64>);

impl Listed {
    pub fn add(&mut self, object: &RawObject) {
        self.0.push(hash_of_pair(&object.namespace, &object.name));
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
        let (cache, nodes) = (Cache::awaiting_lists(), Scope::all(Kind::Node));
        let has_gap = || cache.read_briefly(|cluster| cluster.gaps.undecoded_node().is_some());
        let mut listed = Listed::default();
        listed.add(&odd_node());
        cache.put(&odd_node());
        assert!(has_gap() && cache.unlisted(&nodes, listed).is_empty());
        assert_eq!(cache.unlisted(&nodes, Listed::default()), [odd_node().key()]);
        cache.remove(Kind::Node, &odd_node().key());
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
