//! `--keep-spread`: the leader sets pods' deletion costs. `due` works them out, and `agenda` says for whom.

mod agenda;
mod due;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep};

use super::calls::{Complaint, in_time, is_refusal, status_of};
use super::election::{Election, Role};
use super::state::State;
use super::watching::options::AuditOptions;
use crate::assessment::Context;
use crate::cluster::fields::meta::COST_MANAGER;
use crate::live::cache::Key;
use crate::scheduler::WorkLimit;
use agenda::Agenda;
use due::Write;

/// How often an idle keeper looks for changes.
const TICK: Duration = Duration::from_millis(50);
/// Of a pass over every Deployment. It finds what no watch event points at, as when another key becomes the widest.
const PASS_PERIOD: Duration = Duration::from_secs(60);
/// It shares a thread with the watches, so after a slice of work it rests for thrice as long.
const SLICE: Duration = Duration::from_millis(2);
/// A Deployment with more writes due lets the others go in between.
const WRITES_IN_A_TURN: usize = 25;
/// Together these stay well below the server's seats at the API server, which confirmations need too.
const TURNS_AT_ONCE: usize = 4;
const WRITES_AT_ONCE: usize = 3;

pub struct Keeper<'a> {
    pub state: &'a State,
    pub client: &'a Client,
    pub election: &'a Election,
    /// The namespaces that the audit leaves out are left out here too.
    pub options: &'a AuditOptions,
    pub writes_per_second: u32,
}

/// What lasts only as long as this replica leads.
struct Term {
    agenda: RefCell<Agenda>,
    pace: Mutex<Interval>,
    complaint: Complaint,
}

impl Keeper<'_> {
    /// Never returns.
    pub async fn keep_spread(&self) {
        let play = async |role| {
            let is_leader = role == Role::Leader;
            *self.state.cache.touched.lock() = is_leader.then(BTreeSet::new);
            self.state.metrics.cost_backlog.set(0);
            if is_leader { self.lead().await } else { std::future::pending().await }
        };
        self.election.in_each_role(play).await;
    }

    async fn lead(&self) {
        tracing::info!(identity = self.election.identity, "this replica sets deletion costs");
        let mut pace = interval(Duration::from_secs(1) / self.writes_per_second);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let term = &Term { agenda: RefCell::default(), pace: pace.into(), complaint: Complaint::default() };
        let turns = stream::unfold(Instant::now(), async |mut next_pass| {
            Some((self.next_turn(&term.agenda, &mut next_pass).await, next_pass))
        });
        let take_turn = async |(key, writes): (Key, Vec<Write>)| {
            let writes = stream::iter(writes).map(Ok);
            _ = writes.try_for_each_concurrent(WRITES_AT_ONCE, |write| self.write(term, &key.0, write)).await;
            term.agenda.borrow_mut().note_sent(&key, Instant::now());
        };
        turns.for_each_concurrent(TURNS_AT_ONCE, take_turn).await;
    }

    /// Waits until some Deployment has writes due.
    async fn next_turn(&self, agenda: &RefCell<Agenda>, next_pass: &mut Instant) -> (Key, Vec<Write>) {
        loop {
            self.election.until_held().await;
            let began = Instant::now();
            let turn = self
                .state
                .cache
                .is_fresh()
                .then(|| self.look_for_a_turn(&mut agenda.borrow_mut(), next_pass))
                .flatten();
            let (took, waiting) = (began.elapsed(), agenda.borrow().len());
            self.state.metrics.cost_backlog.set(waiting as i64);
            if took >= SLICE {
                sleep(3 * took).await;
            } else if turn.is_none() {
                sleep(TICK).await;
            }
            if let Some(turn) = turn {
                return turn;
            }
        }
    }

    /// For one slice of time.
    fn look_for_a_turn(&self, agenda: &mut Agenda, next_pass: &mut Instant) -> Option<(Key, Vec<Write>)> {
        let State { cache, settings, .. } = self.state;
        let began = Instant::now();
        agenda.add_touched(cache.touched.lock().replace(BTreeSet::new()).unwrap_or_default());
        agenda.add_overdue(began);
        cache.read_briefly(|cluster| {
            if began >= *next_pass && agenda.has_ended_its_pass() {
                agenda.add_routine(due::deployments(cluster));
                *next_pass = began + PASS_PERIOD;
            }
            let context = Context { cluster, settings, fresh: true, work: &WorkLimit::new(WorkLimit::FULL) };
            while began.elapsed() < SLICE {
                let key = agenda.next(cluster)?;
                let mut writes = due::writes(context, &key, self.options.excludes(&key.0));
                writes.truncate(WRITES_IN_A_TURN);
                agenda.note_sending(&key, &writes);
                if !writes.is_empty() {
                    return Some((key, writes));
                }
            }
            None
        })
    }

    /// Fails if the API server is in trouble, which ends the turn. One pod that is refused holds up no other.
    async fn write(&self, term: &Term, namespace: &str, write: Write) -> Result<()> {
        term.pace.lock().await.tick().await;
        self.election.until_held().await;
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let options = PatchParams { field_manager: Some(COST_MANAGER.into()), ..PatchParams::default() };
        let patch = Patch::Json::<()>(write.json_patch());
        let Err(error) = in_time(pods.patch_metadata(&write.pod, &options, &patch)).await else {
            self.state.metrics.count_cost_write("written");
            term.complaint.withdraw();
            return Ok(());
        };
        if status_of(&error) != Some(404) {
            self.state.metrics.count_cost_write("failed");
            term.complaint.make(&format!("could not set the deletion cost of Pod {namespace}/{}", write.pod), &error);
        }
        if is_refusal(&error) { Ok(()) } else { Err(error) }
    }
}
