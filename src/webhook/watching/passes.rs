//! Judges the stored workloads after a change, a few milliseconds at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;

use super::board::{Board, Standing};
use super::options::AuditOptions;
use super::settling::Settling;
use super::trouble::{Fixes, Health, Trouble, health};
use crate::assessment::Severity;
use crate::commands::subject::Subject;
use crate::findings::wording::watching;
use crate::live::cache::Cache;
use crate::settings::Settings;

const SLICE: Duration = Duration::from_millis(4);
/// After each slice, as a multiple of it. Watch events catch up meanwhile.
const REST: u32 = 3;
/// As a multiple of the settling time. A slow pod turns into a stuck one without any watch event.
const CLOCK_PERIOD: u32 = 3;

pub struct Auditor<'a> {
    pub cache: Arc<Cache>,
    pub settings: Arc<Settings>,
    pub options: &'a AuditOptions,
    pub board: &'a Board,
}

impl Auditor<'_> {
    /// Starts from what has been told already. Never returns.
    pub async fn keep_judging(&self, told: BTreeMap<Subject, Trouble>) {
        let settle = if self.cache.is_live { self.options.settle() } else { Duration::ZERO };
        let mut settling = Settling::new(settle, &told, Instant::now());
        drop(told);
        self.board.is_judging.store(true, Relaxed);
        let (mut owes_a_pass, mut rested_at, mut clock_read_at) = (true, Instant::now(), None);
        loop {
            let (began, began_at, busy_before) = (Instant::now(), Timestamp::now(), self.busy());
            if self.cache.is_live
                && self.cache.is_fresh()
                && clock_read_at.is_none_or(|then| began >= then + settle * CLOCK_PERIOD)
            {
                self.cache.advance_to(began_at);
                clock_read_at = Some(began);
            }
            owes_a_pass |= !self.cache.is_fresh();
            if self.cache.is_fresh() && began >= rested_at {
                if self.cache.take_change() || owes_a_pass {
                    owes_a_pass = !self.pass(&mut settling).await;
                    rested_at = began + settle / 4;
                }
                if !owes_a_pass {
                    self.board.current_at.store(began_at.as_second(), Relaxed);
                }
            }
            if !owes_a_pass {
                let due = settling.due(Instant::now());
                self.judge(due, Fixes::Wanted, |subject, health| settling.confirm(subject, health, Instant::now()))
                    .await;
            }
            if let Some(notices) = settling.take_news(Instant::now()) {
                self.board.notices.send_replace(notices.into());
            }
            let paid_off_in = (self.busy() - busy_before) * 100 / self.options.audit_cpu_percent;
            rested_at = rested_at.max(began) + paid_off_in;
            sleep((self.options.settle() / 8).min(Duration::from_secs(1))).await;
        }
    }

    /// Those of them that are as the board says at this moment. The board is slow to change by design, and a long line
    /// of writes is slower still, so each is judged once more before it is written.
    pub async fn still_true(&self, subjects: Vec<Subject>) -> Vec<Subject> {
        let mut true_ones = Vec::new();
        self.judge(subjects, Fixes::Unwanted, |subject, health| {
            let holds = match (self.board.notices.borrow().get(subject), health) {
                (Some(Standing::Troubled(told)), Health::Troubled(severity, findings)) => {
                    told.trouble == Trouble::of(severity, &findings)
                }
                (Some(Standing::Troubled(told)), Health::Unread(_)) => told.trouble.severity == Severity::NotJudged,
                (Some(Standing::Recovered), Health::Sound) => true,
                _ => false,
            };
            true_ones.extend(holds.then(|| subject.clone()));
        })
        .await;
        true_ones
    }

    fn busy(&self) -> Duration {
        Duration::from_micros(self.board.busy_microseconds.load(Relaxed))
    }

    /// False if the cache went stale on the way.
    async fn pass(&self, settling: &mut Settling) -> bool {
        let mut subjects = self.cache.read_briefly(Subject::all_in);
        // Some of those that were in trouble are gone, or no longer suspect.
        let mut former: BTreeSet<_> = settling.subjects().collect();
        subjects.iter().for_each(|subject| _ = former.remove(subject));
        subjects.extend(former.into_iter().cloned());
        let (excluded, subjects): (Vec<_>, _) =
            subjects.into_iter().partition(|it| self.options.excludes(&it.namespace));
        excluded.iter().for_each(|subject| settling.observe(subject, Health::Unwatched, Instant::now()));
        let observe = |subject: &Subject, health| settling.observe(subject, health, Instant::now());
        let is_whole = self.judge(subjects, Fixes::Unwanted, observe).await;
        self.board.passes.fetch_add(is_whole.into(), Relaxed);
        is_whole
    }

    /// Stops, and returns false, once the cache is stale.
    async fn judge(&self, mut waiting: Vec<Subject>, fixes: Fixes, mut take: impl FnMut(&Subject, Health)) -> bool {
        while !waiting.is_empty() {
            let (cache, settings) = (self.cache.clone(), self.settings.clone());
            let slice = tokio::task::spawn_blocking(move || {
                let (began, mut judged) = (Instant::now(), Vec::new());
                while let Some(subject) = waiting.pop_if(|_| judged.is_empty() || began.elapsed() < SLICE) {
                    judged.push((judge_one(&cache, &settings, &subject, fixes), subject));
                }
                (waiting, judged, began.elapsed())
            });
            let Ok((left, judged, took)) = slice.await else { return false };
            self.board.busy_microseconds.fetch_add(took.as_micros() as u64, Relaxed);
            if !self.cache.is_fresh() {
                return false;
            }
            judged.into_iter().for_each(|(health, subject)| take(&subject, health));
            waiting = left;
            sleep(took * REST).await;
        }
        true
    }
}

/// Unlike a brief read, a long one never has requests queue behind the writer that waits for it.
fn judge_one(cache: &Cache, settings: &Settings, subject: &Subject, fixes: Fixes) -> Health {
    let judge = || cache.read_at_length(|cluster| health(cluster, settings, subject, fixes));
    catch_unwind(AssertUnwindSafe(judge))
        .unwrap_or_else(|_| Health::Troubled(Severity::NotJudged, vec![watching::internal_error(subject)]))
}
