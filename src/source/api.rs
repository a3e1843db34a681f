//! Reads objects of any kind from the API server, leaving their JSON untouched so that one bad object spoils no page.

use kube::api::{ListParams, WatchParams};
use kube::core::{Request, Status};
use kube::{Client, Error};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::RawObject;
use super::framing::{Items, Lines, each_chunk};
use crate::cluster::autoscalers::STATUS_CONFIG_MAP;
use crate::cluster::evidence::CreateFailure;
use crate::cluster::labels::Text;
use crate::cluster::record::{Endpoint, Kind};

const PAGE_SIZE: u32 = 500;

fn field_selector(kind: Kind) -> Option<String> {
    match kind {
        Kind::Pod => Some("status.phase!=Succeeded,status.phase!=Failed".into()),
        Kind::AutoscalerStatus => Some(format!("metadata.name={STATUS_CONFIG_MAP}")),
        Kind::CreateFailure => Some(format!("reason={}", CreateFailure::REASON)),
        _ => None,
    }
}

/// A missing CRD, or a read that is forbidden.
pub fn is_unavailable(error: &Error) -> bool {
    matches!(error, Error::Api(status) if matches!(status.code, 403 | 404))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unreadable {
    /// The cluster has no such kind.
    Absent,
    /// It may have such objects.
    Forbidden,
}

/// `None` for any other failure to list. RBAC answers 403 even for an API group that does not exist, so then it asks
/// discovery, which is open to every account.
pub async fn why_unreadable(client: &Client, kind: Kind, error: &Error) -> Option<Unreadable> {
    let is_not_found = |error: &Error| matches!(error, Error::Api(status) if status.code == 404);
    if !is_unavailable(error) {
        return None;
    }
    let Endpoint { group, version, .. } = kind.endpoint();
    let is_absent = is_not_found(error)
        || (!group.is_empty()
            && client.list_api_group_resources(&format!("{group}/{version}")).await.as_ref().is_err_and(is_not_found));
    Some(if is_absent { Unreadable::Absent } else { Unreadable::Forbidden })
}

/// A kind that many clusters lack, or that an earlier release's role may not read.
pub fn is_optional(kind: Kind) -> bool {
    match kind {
        Kind::Workload(kind) => !kind.api().may_be_patched_or_denied,
        _ => matches!(
            kind,
            Kind::NodePool | Kind::AutoscalerStatus | Kind::ScaledObject | Kind::StorageClass | Kind::StorageNode
        ),
    }
}

fn collection(kind: Kind) -> Request {
    let Endpoint { group, version, plural, .. } = kind.endpoint();
    Request::new(match group {
        "" => format!("/api/{version}/{plural}"),
        _ => format!("/apis/{group}/{version}/{plural}"),
    })
}

/// A `resourceVersion`. Those of one kind are decimal numbers that grow.
#[derive(Clone, Default, Deserialize)]
pub(super) struct Version(Text);

impl Version {
    pub fn includes(&self, other: &Self) -> bool {
        (self.0.len(), &self.0) >= (other.0.len(), &other.0)
    }
}

/// Of an object or of a list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: Text,
    namespace: Text,
    resource_version: Version,
    #[serde(rename = "continue")]
    next_page: Option<String>,
}

impl Identity {
    fn of(json: &str) -> kube::Result<Self> {
        #[derive(Deserialize)]
        struct Identified {
            metadata: Identity,
        }
        Ok(serde_json::from_str::<Identified>(json).map_err(Error::SerdeError)?.metadata)
    }
}

fn identified(kind: Kind, json: String) -> kube::Result<(RawObject, Version)> {
    let Identity { name, namespace, resource_version, .. } = Identity::of(&json)?;
    Ok((RawObject { kind, namespace, name, json }, resource_version))
}

/// Hands every object of a kind to `visit`.
pub async fn list(client: &Client, kind: Kind, visit: impl FnMut(RawObject)) -> kube::Result<()> {
    list_with_version(client, kind, visit).await.map(drop)
}

/// It holds one object at a time, and returns the version to watch from.
pub(super) async fn list_with_version(
    client: &Client,
    kind: Kind,
    mut visit: impl FnMut(RawObject),
) -> kube::Result<Version> {
    let mut page = ListParams { field_selector: field_selector(kind), limit: Some(PAGE_SIZE), ..Default::default() };
    let mut visit_item = |json: &[u8]| {
        let json = String::from_utf8(json.into()).map_err(Error::FromUtf8)?;
        identified(kind, json).map(|(object, _)| visit(object))
    };
    loop {
        let body = client.request_stream(collection(kind).list(&page).map_err(Error::BuildRequest)?).await?;
        let mut items = Items::default();
        each_chunk(body, |chunk| items.feed(chunk, &mut visit_item)).await?;
        let list = Identity::of(&String::from_utf8_lossy(&items.envelope))?;
        page.continue_token = list.next_page.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(list.resource_version);
        }
    }
}

pub(super) enum Change {
    Put(RawObject),
    Delete(RawObject),
    Bookmark,
}

#[derive(Clone, Copy)]
pub(super) enum Detail {
    Whole,
    /// Without bookmarks, whose versions another watch need never reach.
    Metadata,
}

/// Hands the changes after `from` to `visit`, until the API server ends the watch. `heard` is called for any bytes.
///
/// kube's own watcher takes a broken connection for a proper end, and does not tell how far it has come.
pub(super) async fn watch(
    client: &Client,
    kind: Kind,
    detail: Detail,
    from: &Version,
    seconds: u32,
    heard: impl Fn(),
    mut visit: impl FnMut(Change, Version),
) -> kube::Result<()> {
    let options = WatchParams { field_selector: field_selector(kind), timeout: Some(seconds), ..Default::default() };
    let request = match detail {
        Detail::Whole => collection(kind).watch(&options, &from.0),
        Detail::Metadata => collection(kind).watch_metadata(&options.disable_bookmarks(), &from.0),
    };
    let body = client.request_stream(request.map_err(Error::BuildRequest)?).await?;
    let mut lines = Lines::default();
    each_chunk(body, |chunk| {
        heard();
        lines.feed(chunk, |line| decode_event(kind, line).map(|(change, version)| visit(change, version)))
    })
    .await
}

fn decode_event(kind: Kind, line: &[u8]) -> kube::Result<(Change, Version)> {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(rename = "type")]
        verb: Text,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let Event { verb, object } = serde_json::from_slice(line).map_err(Error::SerdeError)?;
    if verb == "ERROR" {
        return Err(serde_json::from_str::<Box<Status>>(object.get()).map_or_else(Error::SerdeError, Error::Api));
    }
    let (object, version) = identified(kind, object.get().into())?;
    let change = match verb.as_str() {
        "BOOKMARK" => Change::Bookmark,
        "DELETED" => Change::Delete(object),
        _ => Change::Put(object),
    };
    Ok((change, version))
}
