//! Proves that the cache is current.
//!
//! A watch that is dead or lags looks like one on a quiet kind, and a list's version also moves with other kinds. So a
//! probe opens a second, short watch from the version that the cache has reached. The API server replays what came
//! after that version, and then ends the watch. Once the cache has reached the last change replayed, if there was any,
//! it has all that had happened when the probe began.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::api::{self, Detail};
use super::cache::Cache;
use super::watch::{Follower, PATIENCE, Position};

/// The shortest watch that the API offers.
const PROBE_SECONDS: u32 = 1;
/// One that ends sooner was cut off, perhaps before its replay.
const SHORTEST_PROBE: Duration = Duration::from_millis(950);
const PERIOD: Duration = Duration::from_secs(5);
/// Denials that come closer together share a round.
const SHORTEST_PERIOD: Duration = Duration::from_millis(250);

/// Rounds overlap, so that a denial need not wait out one that began before its request. Never returns.
pub(super) async fn keep_confirming(cache: &Cache, followers: &[Follower<'_>]) {
    let starts = futures::stream::repeat(()).then(|()| async {
        sleep(SHORTEST_PERIOD).await;
        _ = timeout(PERIOD - SHORTEST_PERIOD, cache.confirmation_wanted()).await;
    });
    starts.for_each_concurrent(None, |()| round(cache, followers)).await;
}

async fn round(cache: &Cache, followers: &[Follower<'_>]) {
    // The cache is already stale for that, and the end of a slow list asks for a round.
    if followers.iter().any(|follower| matches!(*follower.position.borrow(), Position::Listing)) {
        return;
    }
    let started = Instant::now();
    let is_recovering = !cache.is_fresh();
    let probes = followers.iter().map(|follower| timeout(PATIENCE, is_current(follower, is_recovering)));
    let outcomes = join_all(probes).await;
    match followers.iter().zip(outcomes).find(|(_, outcome)| *outcome != Ok(true)) {
        None => cache.set_current_at(started),
        Some((behind, _)) => {
            if cache.is_fresh() {
                tracing::warn!(kind = behind.kind.endpoint().kind, "could not confirm that the cache is current");
            }
            cache.set_unconfirmed_at(started);
        }
    }
}

async fn is_current(follower: &Follower<'_>, is_recovering: bool) -> bool {
    let started = Instant::now();
    let mut position = follower.position.subscribe();
    let from = match &*position.borrow() {
        Position::At(version) => version.clone(),
        Position::Unreadable => return true,
        Position::Listing => return false,
    };
    let mut latest = from.clone();
    let note = |_, version| latest = version;
    let replay = api::watch(follower.client, follower.kind, Detail::Metadata, &from, PROBE_SECONDS, || {}, note);
    if replay.await.is_err() || started.elapsed() < SHORTEST_PROBE {
        return false;
    }
    let has_caught_up = |position: &Position| matches!(position, Position::At(reached) if reached.includes(&latest));
    // The link works, so a watch that stays silent has died, or may have in the outage.
    if follower.last_heard.get() < started && (is_recovering || !has_caught_up(&position.borrow())) {
        follower.reconnect.notify_waiters();
    }
    position.wait_for(has_caught_up).await.is_ok()
}
