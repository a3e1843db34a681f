//! Makes sure that a part of the cache is current, by reading that part from the API server.
//!
//! A watch that is dead or lags looks like one on a quiet kind. A consistent list of metadata tells them apart: an
//! object with a version that the watch has passed is in the cache as it stands. The others are fetched.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use futures::future::try_join_all;
use kube::Client;
use tokio::sync::Mutex;

use super::api::{self, Detail};
use super::cache::{Cache, Key, Listed};
use super::watch::Follower;
use crate::cluster::Which;
use crate::cluster::scope::Scope;

/// More objects than this are fetched in one list.
const MOST_BY_NAME: usize = 8;
/// A watch that is behind, and has been silent for this long, has probably died.
const SUSPECT_SILENCE: Duration = Duration::from_secs(1);

/// When the last read of a scope that succeeded began. It is locked during a read.
type Turn = Mutex<Option<Instant>>;

pub struct Reader<'a> {
    client: &'a Client,
    cache: &'a Cache,
    followers: &'a [Follower<'a>],
    turns: RefCell<HashMap<Scope, Weak<Turn>>>,
}

impl<'a> Reader<'a> {
    pub fn new(client: &'a Client, cache: &'a Cache, followers: &'a [Follower<'a>]) -> Self {
        Self { client, cache, followers, turns: RefCell::default() }
    }

    /// On success the cache has all that had happened in these scopes by `moment`.
    pub async fn confirm(&self, scopes: &[Scope], moment: Instant) -> Result<()> {
        try_join_all(scopes.iter().map(|scope| self.confirm_one(scope, moment))).await.map(drop)
    }

    /// Those who ask during one read share the next, so a scope has one read at a time however many ask.
    async fn confirm_one(&self, scope: &Scope, moment: Instant) -> Result<()> {
        let turn = self.turn_for(scope);
        let mut last_began = turn.lock().await;
        if *last_began < Some(moment) {
            let began = Instant::now();
            self.read(scope).await.with_context(|| format!("cannot list {}", scope.kind.endpoint().resource()))?;
            *last_began = Some(began);
        }
        Ok(())
    }

    fn turn_for(&self, scope: &Scope) -> Rc<Turn> {
        let mut turns = self.turns.borrow_mut();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(scope).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(scope.clone(), Rc::downgrade(&turn));
        turn
    }

    async fn read(&self, scope: &Scope) -> Result<()> {
        let follower = self.followers.iter().find(|it| it.kind == scope.kind).context("it is not watched")?;
        ensure!(!follower.is_listing(), "its watch is lost");
        let behind = match self.behind_in(follower, scope).await {
            Ok(behind) => behind,
            Err(error) => {
                let why = api::why_unreadable(self.client, scope.kind, &error).await;
                if why.is_none() || !scope.kind.is_optional() {
                    return Err(error.into());
                }
                follower.note_answer(why);
                return Ok(());
            }
        };
        follower.note_answer(None);
        let by_name = |(namespace, name): &Key| Scope::named(scope.kind, name).within(namespace);
        let to_fetch = match behind.len() {
            0 => return Ok(()),
            1..=MOST_BY_NAME => behind.iter().map(by_name).collect(),
            _ => vec![Scope { which: Which::All, ..scope.clone() }],
        };
        try_join_all(to_fetch.iter().map(|part| follower.read_ahead(part))).await?;
        if follower.silent_for() > SUSPECT_SILENCE {
            follower.wake();
        }
        Ok(())
    }

    /// The objects that have come, changed or left since the cache last heard of them.
    async fn behind_in(&self, follower: &Follower<'_>, scope: &Scope) -> kube::Result<Vec<Key>> {
        let (mut listed, mut newer) = (Listed::default(), Vec::new());
        let now = api::list_in(self.client, scope, Detail::Metadata, |object, version| {
            listed.add(&object);
            if !follower.has(&object.key(), &version) {
                newer.push((object.key(), version));
            }
        })
        .await?;
        let left = self.cache.unlisted(scope, listed).into_iter().map(|key| (key, now.clone()));
        // The watch has gone on meanwhile, and mostly brought them.
        let behind = newer.into_iter().chain(left).filter(|(key, version)| !follower.has(key, version));
        Ok(behind.map(|(key, _)| key).collect())
    }
}
