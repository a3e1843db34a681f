//! Keeps the cache in step with the API server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::Client;
use kube::runtime::watcher::{self, Event};
use tokio::time::{sleep, timeout};

use super::api;
use super::cache::{Cache, Listed};
use crate::cluster::record::Kind;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// How often to look again for an autoscaler that is not installed.
const ABSENT_RETRY: Duration = Duration::from_secs(30);
/// Each watch is renewed this often, which bounds how long a dead connection goes unnoticed.
const WATCH_SECONDS: u32 = 60;
const PAGE_PATIENCE: Duration = Duration::from_secs(90);
const HEARTBEAT: Duration = Duration::from_secs(5);

/// Never returns.
pub async fn keep_in_step(client: Client, cache: Arc<Cache>) {
    let watches = futures::future::join_all(Kind::watched().map(|kind| follow(&client, &cache, kind)));
    futures::join!(watches, heartbeat(&client, &cache));
}

/// A watch on a server that hangs looks like one on a quiet cluster.
async fn heartbeat(client: &Client, cache: &Cache) {
    loop {
        let reachable = matches!(timeout(HEARTBEAT, client.apiserver_version()).await, Ok(Ok(_)));
        cache.set_reachable(reachable);
        sleep(if reachable { HEARTBEAT } else { HEARTBEAT / 5 }).await;
    }
}

/// After any error it lists again. A resumed watch never says when it has caught up, and a list does.
async fn follow(client: &Client, cache: &Cache, kind: Kind) {
    let (mut delay, mut is_absent) = (FIRST_RETRY, false);
    loop {
        let started = Instant::now();
        let error = list_and_watch(client, cache, kind, is_absent).await;
        is_absent = api::is_optional(kind)
            && matches!(&error, Some(watcher::Error::InitialListFailed(cause)) if api::is_unavailable(cause));
        if is_absent {
            cache.keep_only(kind, &Listed::default());
            cache.set_in_step(kind, true);
            sleep(ABSENT_RETRY).await;
            continue;
        }
        cache.set_in_step(kind, false);
        // kube's own backoff starts over with each attempt to list, so it would never slow down.
        delay = if started.elapsed() > 4 * SLOWEST_RETRY { FIRST_RETRY } else { SLOWEST_RETRY.min(2 * delay) };
        let error = error.map_or("timed out".into(), |error| error.to_string());
        tracing::warn!(kind = kind.endpoint().kind, error, "lost the watch; listing again");
        sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

async fn list_and_watch(client: &Client, cache: &Cache, kind: Kind, was_absent: bool) -> Option<watcher::Error> {
    let config = watcher::Config { field_selector: api::field_selector(kind), ..Default::default() };
    let mut events =
        watcher::watcher(api::all(client, kind), config.timeout(WATCH_SECONDS).page_size(api::PAGE_SIZE)).boxed();
    let mut listed = None;
    loop {
        let event =
            if listed.is_some() { timeout(PAGE_PATIENCE, events.next()).await.ok()? } else { events.next().await };
        match event? {
            Err(error) => return Some(error),
            Ok(Event::Init) => {
                cache.set_in_step(kind, was_absent);
                listed = Some(Listed::default());
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                let object = object.into_raw(kind);
                listed.iter_mut().for_each(|listed| listed.add(&object));
                cache.put(&object);
            }
            Ok(Event::Delete(object)) => cache.remove(&object.into_raw(kind)),
            Ok(Event::InitDone) => {
                cache.keep_only(kind, &listed.take()?);
                cache.set_in_step(kind, true);
            }
        }
    }
}
