//! Keeps the ledger in step with the board, and sends an Event for each difference.

use anyhow::Result;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::sleep;

use super::board::{Notices, Standing, in_trouble};
use super::ledger::Ledger;
use super::options::Output;
use super::passes::Auditor;
use super::writes::{WRITE_PAUSE, reference_to, stem};
use crate::commands::subject::Subject;
use crate::findings::wording::watching;
use crate::webhook::calls::{Complaint, in_time, is_refusal, status_of};
use crate::webhook::election::Election;

/// The API server rejects a longer one.
const LONGEST_NOTE: usize = 1024;
/// A second of sending, so no Event is older than that.
const MOST_OWED: usize = 20;

pub struct Announcer<'a> {
    pub auditor: &'a Auditor<'a>,
    pub client: &'a Client,
    pub election: &'a Election,
    pub complaint: Complaint,
}

impl Announcer<'_> {
    /// Returns only if the ledger is another's by now, or may not be written.
    pub async fn keep_announcing(&self, mut ledger: Ledger) -> anyhow::Error {
        let mut notices = self.auditor.board.notices.subscribe();
        loop {
            notices.mark_unchanged();
            match self.catch_up(&mut ledger).await {
                Ok(true) => _ = notices.changed().await,
                Ok(false) => sleep(self.auditor.options.settle() / 4).await,
                Err(error) if is_refusal(&error) || status_of(&error) == Some(409) => return error,
                Err(error) => {
                    self.complaint.make("could not record a verdict; trying again", &error);
                    sleep(40 * WRITE_PAUSE).await;
                }
            }
        }
    }

    /// Whether it left nothing untold.
    async fn catch_up(&self, ledger: &mut Ledger) -> Result<bool> {
        let notices = self.auditor.board.notices();
        // A workload that is gone or opted out has not recovered, and gets no Event.
        let told_before = ledger.told.len();
        ledger.told.retain(|subject, _| notices.contains_key(subject));
        ledger.is_saved &= ledger.told.len() == told_before;
        self.pay(ledger).await?;

        let changed =
            in_trouble(&notices).filter(|(subject, notice)| ledger.told.get(subject) != Some(&notice.trouble));
        let recovered = ledger.told.keys().filter(|subject| matches!(notices.get(subject), Some(Standing::Recovered)));
        let news: Vec<_> = changed.map(|(subject, _)| subject).chain(recovered).cloned().collect();
        let mut has_told_all = true;
        for batch in news.chunks(MOST_OWED) {
            let true_ones = self.auditor.still_true(batch.to_vec()).await;
            has_told_all &= true_ones.len() == batch.len();
            let notices = self.auditor.board.notices();
            for subject in true_ones {
                let event = self.event_about(&subject, &notices, ledger).await?;
                ledger.owed.extend(event);
                match notices.get(&subject) {
                    Some(Standing::Troubled(notice)) => ledger.told.insert(subject, notice.trouble.clone()),
                    _ => ledger.told.remove(&subject),
                };
                ledger.is_saved = false;
            }
            self.pay(ledger).await?;
        }
        if !ledger.is_saved {
            self.pay(ledger).await?;
        }
        Ok(has_told_all)
    }

    /// Writes down what is owed, and then sends it.
    async fn pay(&self, ledger: &mut Ledger) -> Result<()> {
        self.election.until_held().await;
        if !ledger.is_saved {
            ledger.save().await?;
        }
        while let Some(event) = ledger.owed.last() {
            self.send(event).await?;
            ledger.owed.pop();
            ledger.is_saved = false;
        }
        Ok(())
    }

    async fn event_about(&self, subject: &Subject, notices: &Notices, ledger: &Ledger) -> Result<Option<Event>> {
        let (kind, reason, note) = match (notices.get(subject), ledger.told.get(subject)) {
            (Some(Standing::Troubled(notice)), told)
                if told != Some(&notice.trouble) && !notice.findings.is_empty() =>
            {
                let room = LONGEST_NOTE / notice.findings.len() - 1;
                let notes: Vec<_> = notice.findings.iter().map(|finding| watching::with_fixes(finding, room)).collect();
                ("Warning", notice.trouble.severity.name(), notes.join(" "))
            }
            (Some(Standing::Recovered), Some(before)) => {
                ("Normal", "Recovered", watching::recovered(subject, &before.codes))
            }
            _ => return Ok(None),
        };
        tracing::info!(%subject, reason, "a verdict changed");
        if !self.auditor.options.tells(Output::Events) {
            return Ok(None);
        }
        Ok(reference_to(self.client, &self.auditor.cache, subject).await?.map(|workload| Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:016x}", stem(&subject.name), fastrand::u64(..))),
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
