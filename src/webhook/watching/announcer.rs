//! Keeps the ledger in step with the board, and sends an Event for each difference.

use anyhow::Result;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::sleep;

use super::board::{Board, Notices, Subject, in_trouble};
use super::calls::{Complaint, WRITE_PAUSE, in_time, is_refusal, reference_to, status_of, stem};
use super::election::Election;
use super::ledger::Ledger;
use crate::policy::advice::wording::watching;

/// The API server rejects a longer one.
const LONGEST_NOTE: usize = 1024;
const MOST_OWED: usize = 40;

pub struct Announcer<'a> {
    pub client: &'a Client,
    pub election: &'a Election,
    pub sends_events: bool,
    pub complaint: Complaint,
}

impl Announcer<'_> {
    /// Returns only if the ledger is another's by now, or may not be written.
    pub async fn keep_announcing(&self, board: &Board, mut ledger: Ledger) -> anyhow::Error {
        let mut notices = board.notices.subscribe();
        let mut is_saved = true;
        loop {
            let current = notices.borrow_and_update().clone();
            match self.catch_up(&current, &mut ledger, &mut is_saved).await {
                Ok(()) => _ = notices.changed().await,
                Err(error) if is_refusal(&error) || status_of(&error) == Some(409) => return error,
                Err(error) => {
                    self.complaint.make("could not record a verdict; trying again", &error);
                    sleep(40 * WRITE_PAUSE).await;
                }
            }
        }
    }

    async fn catch_up(&self, notices: &Notices, ledger: &mut Ledger, is_saved: &mut bool) -> Result<()> {
        loop {
            self.election.until_held().await;
            if !*is_saved {
                ledger.save().await?;
                *is_saved = true;
            }
            while let Some(event) = ledger.owed.last() {
                self.send(event).await?;
                ledger.owed.pop();
                *is_saved = false;
            }
            let cleared = ledger.told.keys().filter(|subject| notices.get(subject).is_none_or(Option::is_none));
            let changed = in_trouble(notices).filter(|(subject, notice)| {
                !notice.findings.is_empty() && ledger.told.get(subject) != Some(&notice.trouble)
            });
            let news: Vec<_> = changed.map(|(subject, _)| subject).chain(cleared).take(MOST_OWED).cloned().collect();
            if news.is_empty() && *is_saved {
                return Ok(());
            }
            for subject in news {
                let event = self.event_about(&subject, notices, ledger).await?;
                ledger.owed.extend(event);
                match notices.get(&subject) {
                    Some(Some(notice)) => ledger.told.insert(subject, notice.trouble.clone()),
                    _ => ledger.told.remove(&subject),
                };
                *is_saved = false;
            }
        }
    }

    /// A workload that is gone or opted out has not recovered, and gets none.
    async fn event_about(&self, subject: &Subject, notices: &Notices, ledger: &Ledger) -> Result<Option<Event>> {
        let (kind, reason, note) = match (notices.get(subject), ledger.told.get(subject)) {
            (Some(Some(notice)), _) => {
                let room = LONGEST_NOTE / notice.findings.len() - 1;
                let notes: Vec<_> = notice.findings.iter().map(|finding| watching::with_fixes(finding, room)).collect();
                ("Warning", notice.trouble.gravity.name(), notes.join(" "))
            }
            (Some(None), Some(before)) => ("Normal", "Recovered", watching::recovered(subject, &before.codes)),
            _ => return Ok(None),
        };
        tracing::info!(%subject, reason, "a verdict changed");
        if !self.sends_events {
            return Ok(None);
        }
        Ok(reference_to(self.client, subject).await?.map(|workload| Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:016x}", stem(&subject.id.name), fastrand::u64(..))),
                namespace: Some(subject.namespace.to_string()),
                ..ObjectMeta::default()
            },
            regarding: Some(workload),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            note: Some(note),
            action: Some("Audit".into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("elbowroom.dev/audit".into()),
            reporting_instance: Some(self.election.identity.clone()),
            ..Event::default()
        }))
    }

    /// One that is refused, as in a namespace that is being deleted, must not hold up the others.
    async fn send(&self, event: &Event) -> Result<()> {
        let events =
            Api::<Event>::namespaced(self.client.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
        match in_time(events.create(&PostParams::default(), event)).await {
            Err(error) if is_refusal(&error) => self.complaint.make("an Event was refused", &error),
            Err(error) if status_of(&error) != Some(409) => return Err(error),
            _ => self.complaint.withdraw(),
        }
        sleep(WRITE_PAUSE).await;
        Ok(())
    }
}
