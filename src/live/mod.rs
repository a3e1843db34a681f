//! Fills the cache from the API server: a watch for each kind, confirmations on request, and a check of the link.

pub mod api;
pub mod cache;
mod confirmation;
pub mod connection;
pub mod dry_run;
mod framing;
mod proxy;
mod relevance;
mod touched;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use kube::Client;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout, timeout_at};

use cache::Cache;
use confirmation::Reader;
use watch::Follower;

use crate::cluster::scope::Scope;
use crate::cluster::{Kind, Text};

const LINK_CHECK_PERIOD: Duration = Duration::from_secs(10);
const LINK_PATIENCE: Duration = Duration::from_secs(4);
const LONGEST_PATIENCE: Duration = Duration::from_secs(60);
const LINK_RETRY: Duration = Duration::from_secs(1);

pub struct Question {
    scopes: Vec<Scope>,
    moment: Instant,
    deadline: Instant,
    answer: oneshot::Sender<()>,
}

/// Lets the HTTP workers have facts confirmed by the thread that writes the cache.
pub struct Confirmer(mpsc::UnboundedSender<Question>);

impl Confirmer {
    /// The questions are for [`keep_in_step`].
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Question>) {
        let (sender, questions) = mpsc::unbounded_channel();
        (Self(sender), questions)
    }

    /// Whether the cache now has all that had happened in these scopes by `moment`. It gives up at the deadline.
    pub async fn confirm(&self, scopes: Vec<Scope>, moment: Instant, deadline: Instant) -> bool {
        let (answer, confirmed) = oneshot::channel();
        _ = self.0.send(Question { scopes, moment, deadline, answer });
        matches!(timeout_at(deadline.into(), confirmed).await, Ok(Ok(())))
    }
}

/// Never returns.
pub async fn keep_in_step(
    client: Client,
    cache: Arc<Cache>,
    autoscaler_namespaces: &[Text],
    mut questions: mpsc::UnboundedReceiver<Question>,
) {
    let follower = |kind| Follower::new(&client, &cache, kind, autoscaler_namespaces);
    let followers: Vec<_> = Kind::watched().map(follower).collect();
    // A pod whose template is known needs no copy of it, and copies that are freed later leave holes in the heap.
    let lacks_templates =
        |it: &Follower| matches!(it.kind, Kind::ReplicaSet | Kind::ControllerRevision) && it.is_listing();
    let follow = async |follower: &Follower| {
        while follower.kind == Kind::Pod && followers.iter().any(lacks_templates) {
            sleep(Duration::from_millis(10)).await;
        }
        follower.follow().await;
    };
    let (reader, timed_out) = (Reader::new(&client, &cache, &followers), Notify::new());
    let answer = async |Question { scopes, moment, deadline, answer }| {
        let confirmed = timeout_at(deadline.into(), reader.confirm(&scopes, moment)).await;
        match confirmed {
            Ok(Ok(())) => _ = answer.send(()),
            Ok(Err(error)) => tracing::warn!(error = format!("{error:#}"), "could not confirm a verdict"),
            Err(_) => {
                tracing::warn!(error = "the API server did not answer in time", "could not confirm a verdict");
                timed_out.notify_waiters();
            }
        }
    };
    let questions = futures::stream::poll_fn(|context| questions.poll_recv(context));
    let keep_checking = async {
        loop {
            let is_in_doubt = timeout(LINK_CHECK_PERIOD, timed_out.notified()).await.is_ok();
            if cache.is_fresh() {
                check_link(&reader, &cache, &followers, is_in_doubt).await;
            }
        }
    };
    futures::join!(join_all(followers.iter().map(follow)), questions.for_each_concurrent(None, answer), keep_checking);
}

/// Returns once the link works. After a failure that takes a list of the nodes, which a thin link does not carry.
async fn check_link(reader: &Reader<'_>, cache: &Cache, followers: &[Follower<'_>], mut is_in_doubt: bool) {
    let reads =
        async |scope, patience| matches!(timeout(patience, reader.confirm(&[scope], Instant::now())).await, Ok(Ok(())));
    let (mut was_cut_off, mut patience) = (false, LINK_PATIENCE);
    loop {
        if reads(Scope::named(Kind::Namespace, "default"), LINK_PATIENCE).await {
            // Their connections may have died in the outage.
            if std::mem::take(&mut was_cut_off) {
                followers.iter().for_each(Follower::wake);
            }
            if !is_in_doubt || reads(Scope::all(Kind::Node), patience).await {
                return cache.set_in_touch(true);
            }
            patience = LONGEST_PATIENCE.min(2 * patience);
        } else {
            was_cut_off = true;
        }
        // One late answer is no outage.
        if std::mem::replace(&mut is_in_doubt, true) {
            if cache.is_fresh() {
                tracing::warn!("the API server does not answer in time, so the cache counts as stale");
            }
            cache.set_in_touch(false);
            sleep(LINK_RETRY).await;
        }
    }
}
