//! Picks the one replica that reports and sets deletion costs, by a Lease.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource};
use tokio::sync::watch;
use tokio::time::sleep;

use super::calls::{Complaint, STATE_NAME, in_time, is_refusal, status_of};
use crate::live::cache::Cache;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Leader,
    Follower,
    /// It may not use the Lease, so it cannot know of other replicas.
    Alone,
}

pub struct Election {
    leases: Api<Lease>,
    /// In the namespace of the Lease.
    pub config_maps: Api<ConfigMap>,
    /// As this replica last wrote it, which saves a read before each renewal.
    written: RefCell<Option<Lease>>,
    pub identity: String,
    duration: Duration,
    /// While the API server is away this stays as it was, and so do the gauges.
    role: watch::Sender<Role>,
    held_until: Cell<Instant>,
}

/// A version of the Lease, and when it was first seen here. Another replica's clock is never trusted.
type Sighting = (Option<String>, Instant);

impl Election {
    pub fn new(client: Client, namespace: &str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "elbowroom".into());
        Self {
            leases: Api::namespaced(client.clone(), namespace),
            config_maps: Api::namespaced(client, namespace),
            written: None.into(),
            identity: format!("{}_{:08x}", &host[..host.floor_char_boundary(100)], fastrand::u32(..)),
            duration,
            role: watch::Sender::new(Role::Follower),
            held_until: Instant::now().into(),
        }
    }

    /// Plays this replica's role, and breaks off to play the next one whenever it changes. Never returns.
    pub async fn in_each_role(&self, play: impl AsyncFn(Role)) {
        let mut roles = self.role.subscribe();
        loop {
            let role = *roles.borrow_and_update();
            tokio::select! {
                () = play(role) => {}
                _ = roles.changed() => {}
            }
        }
    }

    /// Waits, perhaps for ever, until no other replica can have taken over.
    pub async fn until_held(&self) {
        while self.held_until.get() <= Instant::now() {
            sleep(self.duration / 10).await;
        }
    }

    /// Never returns.
    pub async fn stand(&self, cache: &Cache) {
        // A replica that is still listing could do nothing as the leader.
        while !cache.was_synced() {
            sleep(Duration::from_millis(50)).await;
        }
        let (mut sighting, complaint) = ((None, Instant::now()), Complaint::default());
        loop {
            let is_a_renewal = self.written.borrow().is_some();
            let role = match self.claim(&mut sighting).await {
                Ok(role) => {
                    complaint.withdraw();
                    role
                }
                // It has changed or gone since it was written, so it is read.
                Err(error) if is_a_renewal && matches!(status_of(&error), Some(404 | 409)) => continue,
                Err(error) if is_refusal(&error) => {
                    complaint
                        .make("may not use the Lease, so it writes no audit Events, reports or deletion costs", &error);
                    Role::Alone
                }
                Err(error) => {
                    if status_of(&error) != Some(409) {
                        complaint.make("could not reach the Lease", &error);
                    }
                    *self.role.borrow()
                }
            };
            self.role.send_if_modified(|held| std::mem::replace(held, role) != role);
            sleep(if role == Role::Alone { self.duration } else { self.duration / 3 }).await;
        }
    }

    async fn claim(&self, sighting: &mut Sighting) -> Result<Role> {
        let began = Instant::now();
        let stored = match self.written.take() {
            None => in_time(self.leases.get_opt(STATE_NAME)).await?,
            written => written,
        };
        let exists = stored.is_some();
        let named = ObjectMeta { name: Some(STATE_NAME.into()), ..ObjectMeta::default() };
        let Lease { mut metadata, spec } = stored.unwrap_or(Lease { metadata: named, spec: None });
        let spec = spec.unwrap_or_default();
        if sighting.0 != metadata.resource_version {
            *sighting = (metadata.resource_version.clone(), Instant::now());
        }
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        let is_ours = holder == self.identity;
        let is_a_takeover = !is_ours && !holder.is_empty();
        let lasts = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
        if is_a_takeover && sighting.1.elapsed() < lasts {
            self.held_until.set(began);
            return Ok(Role::Follower);
        }
        let now = MicroTime(Timestamp::now());
        let acquired = match spec.acquire_time {
            Some(acquired) if is_ours => acquired,
            _ => now.clone(),
        };
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs() as i32),
            acquire_time: Some(acquired),
            renew_time: Some(now),
            lease_transitions: Some(spec.lease_transitions.unwrap_or(0).saturating_add(is_a_takeover.into())),
            ..LeaseSpec::default()
        };
        if metadata.owner_references.is_none() {
            metadata.owner_references = self.owner().await.map(|owner| vec![owner]);
        }
        let (lease, options) = (Lease { metadata, spec: Some(spec) }, PostParams::default());
        let written = match exists {
            true => in_time(self.leases.replace(STATE_NAME, &options, &lease)).await?,
            false => in_time(self.leases.create(&options, &lease)).await?,
        };
        self.written.replace(Some(written));
        self.held_until.set(began + self.duration);
        Ok(Role::Leader)
    }

    /// The ConfigMap is part of the installation, so an uninstall takes the Lease with it.
    async fn owner(&self) -> Option<OwnerReference> {
        in_time(self.config_maps.get_metadata(STATE_NAME)).await.ok()?.owner_ref(&())
    }
}
