//! What the audit's Events and reports share.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};

use crate::cluster::records::record::Endpoint;
use crate::cluster::{Kind, WorkloadId};
use crate::commands::subject::Subject;
use crate::live::cache::Cache;
use crate::webhook::calls::{in_time, is_refusal};

/// After each Event and each report, so that losing a zone is no burst of writes.
pub const WRITE_PAUSE: Duration = Duration::from_millis(50);

/// With the UID, which the cache does not keep and `kubectl describe` matches Events by. `None` if it has gone.
pub async fn reference_to(client: &Client, cache: &Cache, subject: &Subject) -> Result<Option<ObjectReference>> {
    let is_stored = |id: &WorkloadId| cache.read_briefly(|cluster| cluster.workload(&subject.namespace, id).is_some());
    // The role may not read an operator's resources, but their pods refer to them.
    let (kind, name) = match subject.workload_id().filter(is_stored) {
        Some(id) => (Kind::Workload(id.kind), Some(id.name)),
        None if subject.kind == Subject::BUDGET => (Kind::DisruptionBudget, Some(subject.name.clone())),
        None => (Kind::Pod, cache.read_briefly(|cluster| subject.stray(cluster)?.pods.pop_first())),
    };
    let (Some(name), Endpoint { group, version, kind, plural }) = (name, kind.endpoint()) else { return Ok(None) };
    let listed_kind = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
    let objects = Api::<DynamicObject>::namespaced_with(client.clone(), &subject.namespace, &listed_kind);
    // The role may list, but not get.
    let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
    let listed = match in_time(objects.list_metadata(&by_name)).await {
        Err(error) if is_refusal(&error) => return Ok(None),
        listed => listed?,
    };
    Ok(listed.items.into_iter().next().and_then(|object| {
        let (api_version, kind, uid) = if subject.kind == kind {
            (listed_kind.api_version, listed_kind.kind, object.metadata.uid)
        } else {
            let owner = object.metadata.owner_references?.into_iter().find(|owner| owner.controller == Some(true))?;
            (owner.api_version, owner.kind, Some(owner.uid))
        };
        Some(ObjectReference {
            api_version: Some(api_version),
            kind: Some(kind),
            namespace: Some(subject.namespace.to_string()),
            name: Some(subject.name.to_string()),
            uid,
            ..ObjectReference::default()
        })
    }))
}

/// The start of an object's name, fit to go before a suffix.
pub fn stem(name: &str) -> &str {
    name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.'])
}
