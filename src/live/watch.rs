//! Keeps one kind of the cache in step with the API server.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use kube::Client;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::api::{self, Change, Detail, Unreadable, Version};
use super::cache::{Cache, Key, Listed};
use crate::cluster::scope::Scope;
use crate::cluster::{Kind, Text};
use crate::files::object::RawObject;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// How often to look again for an optional kind that is not installed, or may not be read.
const UNREADABLE_RETRY: Duration = Duration::from_secs(30);
/// A starting API server may not serve a kind yet. One that has not for this long has lost it, with its objects.
const GONE_AFTER: Duration = Duration::from_secs(120);
const OPENING_SILENCE: Duration = Duration::from_secs(5);
/// A watch gets a bookmark about once a minute. The range spreads the renewals of a cluster that sends none.
const WATCH_SILENCE_SECONDS: std::ops::Range<u64> = 70..160;
const LIST_SILENCE: Duration = Duration::from_secs(90);

pub struct Follower<'a> {
    client: &'a Client,
    cache: &'a Cache,
    pub kind: Kind,
    /// The cache has every change up to this one. `None` until a list that is due has ended.
    reached: RefCell<Option<Version>>,
    /// Objects that [`Self::read_ahead`] has brought past `reached`. The watch must not take them back.
    ahead: RefCell<HashMap<Key, Version>>,
    /// Why the last list failed, and since when it has for that reason.
    unreadable: Cell<Option<(Unreadable, Instant)>>,
    last_heard: Cell<Instant>,
    woken: Notify,
    autoscaler_namespaces: &'a [Text],
    distrusted: RefCell<HashSet<Text>>,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, cache: &'a Cache, kind: Kind, autoscaler_namespaces: &'a [Text]) -> Self {
        Self {
            client,
            cache,
            kind,
            reached: None.into(),
            ahead: Default::default(),
            unreadable: None.into(),
            last_heard: Instant::now().into(),
            woken: Notify::new(),
            autoscaler_namespaces,
            distrusted: Default::default(),
        }
    }

    pub fn is_listing(&self) -> bool {
        self.reached.borrow().is_none()
    }

    /// Makes the watch resume on another connection, or ends the pause before the next list.
    pub fn wake(&self) {
        self.woken.notify_waiters();
    }

    pub fn silent_for(&self) -> Duration {
        self.last_heard.get().elapsed()
    }

    /// Whether the cache is known to have what this object was at this version, or later.
    pub fn has(&self, key: &Key, version: &Version) -> bool {
        self.reached.borrow().as_ref().is_some_and(|reached| reached.includes(version)) || self.is_ahead(key, version)
    }

    fn is_ahead(&self, key: &Key, version: &Version) -> bool {
        self.ahead.borrow().get(key).is_some_and(|held| held.includes(version))
    }

    /// After any error it lists again.
    pub async fn follow(&self) {
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch().await;
            let why = self.why_unreadable(&error).await;
            let since = self.set_unreadable(why);
            delay = match why {
                Some(why) if self.kind.is_optional() => self.go_without(why, since),
                _ => {
                    self.reached.take();
                    self.ahead.take();
                    self.cache.set_in_step(self.kind, false);
                    tracing::warn!(kind = self.kind.endpoint().kind, %error, "lost the watch; listing again");
                    if started.elapsed() > 4 * SLOWEST_RETRY { FIRST_RETRY } else { SLOWEST_RETRY.min(2 * delay) }
                }
            };
            _ = timeout(delay.mul_f64(0.75 + fastrand::f64() / 4.0), self.woken.notified()).await;
        }
    }

    /// Lets the cache count as current without this optional kind. Returns when to ask again.
    fn go_without(&self, why: Unreadable, since: Instant) -> Duration {
        self.reached.borrow_mut().get_or_insert_default();
        let held = self.cache.unlisted(&Scope::all(self.kind), Listed::default());
        let is_gone = why == Unreadable::Absent && (held.is_empty() || since.elapsed() > GONE_AFTER);
        if is_gone {
            held.iter().for_each(|key| self.cache.remove(self.kind, key));
            self.cache.set_listed(self.kind);
        }
        self.cache.set_in_step(self.kind, true);
        // A new answer may have come from an API server that was starting, so it is trusted only as it lasts.
        since.elapsed().clamp(if is_gone { SLOWEST_RETRY } else { FIRST_RETRY }, UNREADABLE_RETRY)
    }

    async fn why_unreadable(&self, error: &anyhow::Error) -> Option<Unreadable> {
        let why = api::why_unreadable(self.client, self.kind, error.downcast_ref()?);
        timeout(OPENING_SILENCE, why).await.unwrap_or(Some(Unreadable::Forbidden))
    }

    /// Records the latest answer to a list, and returns since when it has been so.
    fn set_unreadable(&self, why: Option<Unreadable>) -> Instant {
        let before = self.unreadable.get().filter(|(before, _)| Some(*before) == why);
        let since = before.map_or_else(Instant::now, |(_, since)| since);
        self.unreadable.set(why.map(|why| (why, since)));
        self.cache.set_forbidden(self.kind, why == Some(Unreadable::Forbidden));
        if before.is_none() && why == Some(Unreadable::Forbidden) {
            let right = self.kind.endpoint().resource();
            tracing::warn!(right, "may not list and watch {right}; grant that to the ClusterRole elbowroom");
        }
        since
    }

    /// Takes the answer to another's list of this kind. If that is news, the follower asks for itself.
    pub fn note_answer(&self, why: Option<Unreadable>) {
        if self.unreadable.get().map(|(why, _)| why) != why {
            self.set_unreadable(why);
            self.wake();
        }
    }

    async fn list_and_watch(&self) -> Result<std::convert::Infallible> {
        let mut version = tokio::select! {
            version = self.list() => version?,
            () = self.silence_of(LIST_SILENCE) => anyhow::bail!("timed out"),
        };
        let mut was_late = false;
        loop {
            let began = Instant::now();
            let Ok(events) = timeout(OPENING_SILENCE, api::watch(self.client, self.kind, &version)).await else {
                // One idle connection that has died says nothing of the next.
                self.cache.set_in_step(self.kind, !std::mem::replace(&mut was_late, true));
                continue;
            };
            let events = events?;
            was_late = false;
            self.set_unreadable(None);
            self.cache.set_in_step(self.kind, true);
            let apply = |change, reached: Version| {
                self.apply(change, &reached);
                self.reach(&reached);
                version = reached;
            };
            tokio::select! {
                ended = api::each_change(self.kind, events, || self.last_heard.set(Instant::now()), apply) => ended?,
                () = self.woken.notified() => {}
                () = self.silence_of(Duration::from_secs(fastrand::u64(WATCH_SILENCE_SECONDS))) => {}
            }
            sleep(FIRST_RETRY.saturating_sub(began.elapsed())).await;
        }
    }

    async fn list(&self) -> kube::Result<Version> {
        let (scope, mut listed) = (Scope::all(self.kind), Listed::default());
        // A kind that the server needs is not read ahead before its first list, so that list can leave no ghosts.
        let is_first = !self.kind.is_optional() && self.cache.knows_nothing_of(self.kind);
        let version = api::list_in(self.client, &scope, Detail::Whole, |object, version| {
            self.last_heard.set(Instant::now());
            if !is_first {
                listed.add(&object);
            }
            self.apply(Change::Put(object), &version);
        })
        .await?;
        // A list brings no deletions, so whatever it did not name has gone.
        let ghosts = if is_first { Vec::new() } else { self.cache.unlisted(&scope, listed) };
        ghosts.iter().filter(|key| !self.is_ahead(key, &version)).for_each(|key| self.cache.remove(self.kind, key));
        self.cache.set_listed(self.kind);
        self.reach(&version);
        Ok(version)
    }

    /// Brings this part of the cache up to date, without waiting for the watch. The scope must not select by label,
    /// since an object that it lacks is taken to have gone.
    pub async fn read_ahead(&self, scope: &Scope) -> kube::Result<()> {
        let mut listed = Listed::default();
        let version = api::list_in(self.client, scope, Detail::Whole, |object, version| {
            listed.add(&object);
            if !self.has(&object.key(), &version) {
                self.put(&object);
                self.ahead.borrow_mut().insert(object.key(), version);
            }
        })
        .await?;
        for ghost in self.cache.unlisted(scope, listed) {
            if !self.has(&ghost, &version) {
                self.cache.remove(self.kind, &ghost);
                self.ahead.borrow_mut().insert(ghost, version.clone());
            }
        }
        Ok(())
    }

    fn apply(&self, change: Change, version: &Version) {
        match change {
            Change::Put(object) if !self.is_ahead(&object.key(), version) => self.put(&object),
            Change::Delete(key) if !self.is_ahead(&key, version) => self.cache.remove(self.kind, &key),
            Change::Put(_) | Change::Delete(_) | Change::Bookmark => {}
        }
    }

    fn reach(&self, version: &Version) {
        self.ahead.borrow_mut().retain(|_, held| !version.includes(held));
        self.reached.replace(Some(version.clone()));
    }

    async fn silence_of(&self, length: Duration) {
        let since = Instant::now();
        while let Some(left) = length.checked_sub(self.last_heard.get().max(since).elapsed()) {
            sleep(left).await;
        }
    }

    /// Any tenant can write a ConfigMap with the autoscaler's name.
    fn put(&self, object: &RawObject) {
        let namespace = &object.namespace;
        if self.kind != Kind::AutoscalerStatus || self.autoscaler_namespaces.contains(namespace) {
            self.cache.put(object);
        } else if self.distrusted.borrow_mut().insert(namespace.clone()) {
            tracing::warn!(%object, "ignored an autoscaler's status; to trust it, add its namespace to --autoscaler-namespaces");
        }
    }
}
