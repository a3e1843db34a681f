//! Keeps the TLS Secret and the webhook configurations' `caBundle`.
//!
//! Every replica does the same, and every write names the version that it read. So replicas agree without a leader.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, PostParams, WatchParams};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::ServingCertificate;
use super::authority::now;
use super::renewal::Material;

/// Without news of a change.
const SLOWEST_POLL: Duration = Duration::from_secs(90);
/// After a failure, and between two watches.
const SLOWEST_RETRY: Duration = Duration::from_secs(3);
/// A role without the right to watch makes that the time between two polls.
const AFTER_A_FAILED_WATCH: Duration = Duration::from_secs(15);
const LONGEST_WATCH: Duration = Duration::from_secs(300);
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Keeper {
    secrets: Api<Secret>,
    /// Untyped, so that writing one back keeps the fields of a newer Kubernetes.
    configurations: [Api<DynamicObject>; 2],
    namespace: String,
    name: String,
    configuration_name: String,
    lifetime: i64,
}

impl Keeper {
    pub fn new(client: Client, namespace: &str, name: &str, configuration_name: String, lifetime: i64) -> Self {
        let kinds = [
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ];
        Self {
            configurations: kinds.map(|kind| Api::all_with(client.clone(), &kind)),
            secrets: Api::namespaced(client, namespace),
            namespace: namespace.into(),
            name: name.into(),
            configuration_name,
            lifetime,
        }
    }

    pub async fn keep(self, serving: Arc<ServingCertificate>) {
        let changed = Notify::new();
        let [mutating, validating] = &self.configurations;
        futures::join!(
            self.keep_reconciling(&serving, &changed),
            tell_of_changes(&self.secrets, &self.name, &changed),
            tell_of_changes(mutating, &self.configuration_name, &changed),
            tell_of_changes(validating, &self.configuration_name, &changed),
        );
    }

    async fn keep_reconciling(&self, serving: &ServingCertificate, changed: &Notify) {
        let poll = SLOWEST_POLL.min(Duration::from_secs(self.lifetime as u64) / 20);
        let retry = SLOWEST_RETRY.min(poll);
        loop {
            let result = timeout(PATIENCE, self.reconcile(serving)).await.context("timed out").flatten();
            let lost_a_race = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409);
            match result {
                Ok(()) => _ = timeout(poll, changed.notified()).await,
                Err(error) if lost_a_race(&error) => {}
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "could not keep the TLS Secret");
                    sleep(retry).await;
                }
            }
            // Also bounds a fight with a tool that keeps removing the caBundle.
            sleep(retry / 10).await;
        }
    }

    async fn reconcile(&self, serving: &ServingCertificate) -> Result<()> {
        // These are read before the Secret, so a bundle that is out of date can only meet a version conflict.
        let mut configurations = Vec::new();
        for api in &self.configurations {
            configurations.extend(api.get_opt(&self.configuration_name).await?.map(|object| (api, object)));
        }
        let clients: Vec<_> = configurations.iter().flat_map(|(_, object)| client_configs(object)).collect();
        let mut names: BTreeSet<_> = clients.iter().filter_map(host).collect();
        names.insert(format!("{}.{}.svc", self.configuration_name, self.namespace));

        let stored = self.secrets.get_opt(&self.name).await?;
        let data = stored.iter().flat_map(|secret| secret.data.iter().flatten());
        let held = Material::from_data(&data.map(|(key, bytes)| (key.clone(), bytes.0.clone())).collect());
        let has_bundle = |client: &WebhookClientConfig, bundle: &str| {
            client.ca_bundle.as_ref().is_some_and(|held| held.0 == bundle.as_bytes())
        };
        let is_published = clients.iter().all(|client| has_bundle(client, &held.bundle()));
        let material = held.renewed(&names, self.lifetime, is_published, now())?;
        if material != held {
            self.store(stored, &material).await?;
        }
        let pair = material.serving.as_ref().context("no serving certificate was issued")?;
        serving.load(pair.certificate.as_bytes(), pair.key.as_bytes())?;

        let bundle = material.bundle();
        for (api, mut object) in configurations {
            if !client_configs(&object).all(|client| has_bundle(&client, &bundle)) {
                for webhook in object.data["webhooks"].as_array_mut().into_iter().flatten() {
                    webhook["clientConfig"]["caBundle"] = serde_json::to_value(ByteString(bundle.clone().into()))?;
                }
                api.replace(&self.configuration_name, &as_elbowroom(), &object).await?;
                tracing::info!(kind = object.types.map(|types| types.kind), "wrote the caBundle");
            }
        }
        Ok(())
    }

    async fn store(&self, stored: Option<Secret>, material: &Material) -> Result<()> {
        let data = Some(material.to_data().into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect());
        match stored {
            Some(secret) => self.secrets.replace(&self.name, &as_elbowroom(), &Secret { data, ..secret }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.secrets.create(&as_elbowroom(), &Secret { metadata, data, ..Secret::default() }).await?
            }
        };
        tracing::info!("renewed the TLS Secret");
        Ok(())
    }
}

/// Never returns. A watch begins with the object as it is, so no change falls between two of them.
async fn tell_of_changes<K: Resource + Clone + DeserializeOwned + Debug>(api: &Api<K>, name: &str, changed: &Notify) {
    let by_name = WatchParams::default().fields(&format!("metadata.name={name}")).disable_bookmarks();
    loop {
        let watch = async {
            let events = api.watch_metadata(&by_name, "0").await?;
            events.for_each(async |_| changed.notify_one()).await;
            Ok::<_, kube::Error>(())
        };
        if let Ok(Err(_)) = timeout(LONGEST_WATCH, watch).await {
            sleep(AFTER_A_FAILED_WATCH).await;
            changed.notify_one();
        } else {
            sleep(SLOWEST_RETRY).await;
        }
    }
}

fn as_elbowroom() -> PostParams {
    PostParams { field_manager: Some("elbowroom".into()), dry_run: false }
}

fn client_configs(configuration: &DynamicObject) -> impl Iterator<Item = WebhookClientConfig> {
    let webhooks = configuration.data["webhooks"].as_array().into_iter().flatten();
    webhooks.filter_map(|webhook| serde_json::from_value(webhook["clientConfig"].clone()).ok())
}

/// The name that the API server expects in our certificate.
fn host(client: &WebhookClientConfig) -> Option<String> {
    match &client.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => {
            Some(client.url.as_ref()?.parse::<actix_web::http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned())
        }
    }
}
