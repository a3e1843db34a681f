//! Reads objects of any kind from the API server, leaving their JSON untouched so that one bad object spoils no page.

use futures::AsyncBufRead;
use kube::api::{ListParams, WatchParams};
use kube::core::{Request, Status};
use kube::{Client, Error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::cache::Key;
use super::framing::{Items, Lines, each_chunk};
use crate::cluster::fields::labels::Operator;
use crate::cluster::records::evidence::CreateFailure;
use crate::cluster::records::record::Endpoint;
use crate::cluster::scope::Scope;
use crate::cluster::{Kind, Requirement, STATUS_CONFIG_MAP, Selector, Text, Which};
use crate::files::object::RawObject;

const PAGE_SIZE: u32 = 500;
const ESCAPED_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

fn field_selector(Scope { kind, which, .. }: &Scope, detail: Detail) -> Option<String> {
    let of_the_kind = match kind {
        // No denial rests on a finished pod. The audit needs those that a finalizer keeps.
        Kind::Pod if detail == Detail::Metadata => Some("status.phase!=Succeeded,status.phase!=Failed".into()),
        Kind::AutoscalerStatus => return Some(format!("metadata.name={STATUS_CONFIG_MAP}")),
        Kind::CreateFailure => Some(format!("reason={}", CreateFailure::REASON)),
        _ => None,
    };
    let Which::Named(name) = which else { return of_the_kind };
    let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let terms: Vec<_> = of_the_kind.into_iter().chain([format!("metadata.name={escaped}")]).collect();
    Some(terms.join(","))
}

fn label_selector(selector: &Selector) -> String {
    let term = |demand: &Requirement| match demand.operator {
        Operator::In => format!("{} in ({})", demand.key, demand.values.join(",")),
        Operator::NotIn => format!("{} notin ({})", demand.key, demand.values.join(",")),
        _ => demand.to_string(),
    };
    selector.requirements().iter().map(|demand| term(demand)).collect::<Vec<_>>().join(",")
}

#[derive(Clone, Copy, PartialEq)]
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
    if !matches!(error, Error::Api(status) if matches!(status.code, 403 | 404)) {
        return None;
    }
    let Endpoint { group, version, .. } = kind.endpoint();
    let is_absent = is_not_found(error)
        || (!group.is_empty()
            && client.list_api_group_resources(&format!("{group}/{version}")).await.as_ref().is_err_and(is_not_found));
    Some(if is_absent { Unreadable::Absent } else { Unreadable::Forbidden })
}

fn collection(Scope { kind, namespace, .. }: &Scope) -> Request {
    let Endpoint { group, version, plural, .. } = kind.endpoint();
    let api = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
    Request::new(match namespace.as_str() {
        "" => format!("{api}/{plural}"),
        name => format!("{api}/namespaces/{}/{plural}", utf8_percent_encode(name, ESCAPED_IN_A_PATH)),
    })
}

/// A `resourceVersion`. Those of one kind are decimal numbers that grow.
#[derive(Clone, Default, Deserialize)]
pub struct Version(Text);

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

/// What a list brings.
pub enum Listing {
    Object(RawObject),
    /// The objects of this kind that came so far are void, and all come again.
    Restart(Kind),
}

/// Hands every object of a kind to `visit`.
pub async fn list(client: &Client, kind: Kind, mut visit: impl FnMut(Listing)) -> kube::Result<()> {
    let scope = Scope::all(kind);
    match list_in(client, &scope, Detail::Whole, |object, _| visit(Listing::Object(object))).await {
        // The continue token has expired. Without pages that cannot happen again.
        Err(Error::Api(status)) if status.code == 410 => visit(Listing::Restart(kind)),
        listed => return listed.map(drop),
    }
    list_in(client, &scope, Detail::WholeInOnePage, |object, _| visit(Listing::Object(object))).await.map(drop)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Whole,
    Metadata,
    WholeInOnePage,
}

/// A consistent list. It holds one object at a time, and returns the version at which the list was made.
pub async fn list_in(
    client: &Client,
    scope: &Scope,
    detail: Detail,
    mut visit: impl FnMut(RawObject, Version),
) -> kube::Result<Version> {
    let mut page = ListParams {
        field_selector: field_selector(scope, detail),
        label_selector: match &scope.which {
            Which::SelectedBy(_, selector) => Some(label_selector(selector)),
            _ => None,
        },
        // Before Kubernetes 1.34 only a first page comes from the API server's cache, and the others from etcd.
        limit: (detail == Detail::Whole).then_some(PAGE_SIZE),
        ..Default::default()
    };
    let mut visit_item = |json: &[u8]| {
        let json = String::from_utf8(json.into()).map_err(Error::FromUtf8)?;
        identified(scope.kind, json).map(|(object, version)| visit(object, version))
    };
    loop {
        let request = match detail {
            Detail::Whole | Detail::WholeInOnePage => collection(scope).list(&page),
            Detail::Metadata => collection(scope).list_metadata(&page),
        };
        let mut request = request.map_err(Error::BuildRequest)?;
        // A long list leaves its connection with a read buffer of 400 kB, which a watch that reused it would keep.
        if page.continue_token.is_some() {
            request.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
        }
        let body = client.request_stream(request).await?;
        let mut items = Items::default();
        each_chunk(body, |chunk| items.feed(chunk, &mut visit_item)).await?;
        let list = Identity::of(&String::from_utf8_lossy(&items.envelope))?;
        page.continue_token = list.next_page.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(list.resource_version);
        }
    }
}

pub enum Change {
    Put(RawObject),
    Delete(Key),
    Bookmark,
}

/// kube's own watcher takes a broken connection for a proper end, and does not tell how far it has come.
pub async fn watch(client: &Client, kind: Kind, from: &Version) -> kube::Result<impl AsyncBufRead + use<>> {
    let scope = Scope::all(kind);
    let options = WatchParams { field_selector: field_selector(&scope, Detail::Whole), ..Default::default() };
    let request = collection(&scope).watch(&options, &from.0).map_err(Error::BuildRequest)?;
    client.request_stream(request).await
}

/// Hands each change to `visit`, until the API server ends the watch. `heard` is called for any bytes.
pub async fn each_change(
    kind: Kind,
    watch: impl AsyncBufRead,
    heard: impl Fn(),
    mut visit: impl FnMut(Change, Version),
) -> kube::Result<()> {
    let mut lines = Lines::default();
    each_chunk(watch, |chunk| {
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
        "DELETED" => Change::Delete(object.key()),
        _ => Change::Put(object),
    };
    Ok((change, version))
}
