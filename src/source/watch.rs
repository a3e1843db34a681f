//! Keeps the cache in step with the API server.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashSet;
use kube::Client;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::RawObject;
use super::api::{self, Change, Detail, Unreadable, Version};
use super::cache::{Cache, Listed};
use crate::cluster::labels::Text;
use crate::cluster::record::Kind;

/// A cache that takes longer to confirm is behind.
pub const PATIENCE: Duration = Duration::from_secs(4);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// How often to look again for an optional kind that is not installed, or may not be read.
const UNREADABLE_RETRY: Duration = Duration::from_secs(30);
/// The bookmark that comes before each renewal keeps a quiet kind's version from expiring.
const WATCH_SECONDS: u32 = 30;
const WATCH_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const LIST_SILENCE: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub(super) enum Position {
    Listing,
    /// An optional kind that is not served, or not to us.
    Unreadable,
    /// The cache has every change up to this one.
    At(Version),
}

/// Follows one kind.
pub(super) struct Follower<'a> {
    pub client: &'a Client,
    cache: &'a Cache,
    pub kind: Kind,
    pub position: watch::Sender<Position>,
    pub last_heard: Cell<Instant>,
    /// Makes the watch resume on another connection.
    pub reconnect: Notify,
    autoscaler_namespaces: &'a [Text],
    distrusted: std::cell::RefCell<HashSet<Text>>,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, cache: &'a Cache, kind: Kind, autoscaler_namespaces: &'a [Text]) -> Self {
        Self {
            client,
            cache,
            kind,
            position: watch::Sender::new(Position::Listing),
            last_heard: Instant::now().into(),
            reconnect: Notify::new(),
            autoscaler_namespaces,
            distrusted: Default::default(),
        }
    }

    /// After any error it lists again.
    pub async fn follow(&self) {
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch().await;
            if let Some(why) = self.why_unreadable(&error).await {
                self.cache.keep_only(self.kind, &Listed::default());
                self.cache.set_forbidden(self.kind, why == Unreadable::Forbidden);
                self.position.send_replace(Position::Unreadable);
                self.cache.set_in_step(self.kind, true);
                sleep(UNREADABLE_RETRY).await;
                continue;
            }
            self.position.send_replace(Position::Listing);
            self.cache.set_in_step(self.kind, false);
            delay = if started.elapsed() > 4 * SLOWEST_RETRY { FIRST_RETRY } else { SLOWEST_RETRY.min(2 * delay) };
            tracing::warn!(kind = self.kind.endpoint().kind, %error, "lost the watch; listing again");
            sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn why_unreadable(&self, error: &anyhow::Error) -> Option<Unreadable> {
        let error = error.downcast_ref().filter(|_| api::is_optional(self.kind))?;
        let why = tokio::time::timeout(LIST_SILENCE, api::why_unreadable(self.client, self.kind, error));
        why.await.unwrap_or(Some(Unreadable::Forbidden))
    }

    async fn list_and_watch(&self) -> Result<std::convert::Infallible> {
        let mut version = tokio::select! {
            version = self.list() => version?,
            () = self.silence_of(LIST_SILENCE) => anyhow::bail!("timed out"),
        };
        loop {
            let from = version.clone();
            let heard = || self.last_heard.set(Instant::now());
            let apply = |change, reached: Version| {
                match change {
                    Change::Put(object) => self.put(&object),
                    Change::Delete(object) => self.cache.remove(&object),
                    Change::Bookmark => {}
                }
                version = reached.clone();
                self.position.send_replace(Position::At(reached));
            };
            let opened = Instant::now();
            tokio::select! {
                ended = api::watch(self.client, self.kind, Detail::Whole, &from, WATCH_SECONDS, heard, apply) => ended?,
                () = self.reconnect.notified() => {}
                () = self.silence_of(WATCH_SILENCE) => {}
            }
            sleep(FIRST_RETRY.saturating_sub(opened.elapsed())).await;
        }
    }

    async fn list(&self) -> kube::Result<Version> {
        let started = Instant::now();
        let mut listed = Listed::default();
        let version = api::list_with_version(self.client, self.kind, |object| {
            self.last_heard.set(Instant::now());
            listed.add(&object);
            self.put(&object);
        })
        .await?;
        self.cache.keep_only(self.kind, &listed);
        self.cache.set_forbidden(self.kind, false);
        self.cache.set_listed(self.kind);
        self.position.send_replace(Position::At(version.clone()));
        // A list shows the cluster as it was when the list began.
        if started.elapsed() > PATIENCE {
            self.cache.doubt();
        }
        self.cache.set_in_step(self.kind, true);
        Ok(version)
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
