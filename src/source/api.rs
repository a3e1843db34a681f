//! Reads objects of any kind from the API server, leaving their JSON untouched so that one bad object spoils no page.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result};
use kube::api::{ListParams, ObjectMeta};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Config, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::RawObject;
use crate::cluster::autoscalers::STATUS_CONFIG_MAP;
use crate::cluster::evidence::CreateFailure;
use crate::cluster::record::Kind;

pub const PAGE_SIZE: u32 = 500;

/// As kubectl finds it, or else from the pod's service account.
pub async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let config = match (kubeconfig, context) {
        (Some(path), _) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await.map_err(|it| it.to_string())
        }
        (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(|it| it.to_string()),
        (None, None) => Config::infer().await.map_err(|it| it.to_string()),
    };
    config.map_err(anyhow::Error::msg).context("found no cluster; set KUBECONFIG, or give --snapshot")
}

pub fn field_selector(kind: Kind) -> Option<String> {
    match kind {
        Kind::Pod => Some("status.phase!=Succeeded,status.phase!=Failed".into()),
        Kind::AutoscalerStatus => Some(format!("metadata.name={STATUS_CONFIG_MAP}")),
        Kind::CreateFailure => Some(format!("reason={}", CreateFailure::REASON)),
        _ => None,
    }
}

/// A missing CRD, or a read that is forbidden.
pub fn is_unavailable(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 403 | 404))
}

/// Most clusters have no autoscaler of either make.
pub fn is_optional(kind: Kind) -> bool {
    matches!(kind, Kind::NodePool | Kind::AutoscalerStatus)
}

pub fn all(client: &Client, kind: Kind) -> Api<Undecoded> {
    Api::all_with(client.clone(), &kind)
}

/// Hands every object of a kind to `visit`.
pub async fn list(client: &Client, kind: Kind, mut visit: impl FnMut(RawObject)) -> kube::Result<()> {
    let mut page = ListParams { field_selector: field_selector(kind), limit: Some(PAGE_SIZE), ..Default::default() };
    loop {
        let listed = all(client, kind).list(&page).await?;
        listed.items.into_iter().for_each(|object| visit(object.into_raw(kind)));
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(());
        }
    }
}

#[derive(Clone)]
pub struct Undecoded {
    meta: ObjectMeta,
    json: Box<RawValue>,
}

impl Undecoded {
    pub fn into_raw(self, kind: Kind) -> RawObject {
        let ObjectMeta { namespace, name, .. } = self.meta;
        let json = Box::<str>::from(self.json).into_string();
        RawObject { kind, namespace: namespace.unwrap_or_default().into(), name: name.unwrap_or_default().into(), json }
    }
}

/// The JSON may hold environment values, so it is never printed.
impl std::fmt::Debug for Undecoded {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.meta.name.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Undecoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Identified {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let identified: Identified = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        let Identity { name, namespace, resource_version } = identified.metadata;
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl Resource for Undecoded {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.endpoint().kind.into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.endpoint().group.into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.endpoint().version.into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.endpoint().plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
