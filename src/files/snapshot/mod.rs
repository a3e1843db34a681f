//! Streams the objects of a file such as `kubectl get ... -A -o yaml` prints, holding only a few at a time.

mod items;
mod json;
mod yaml_dump;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::mpsc::sync_channel;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

pub use items::{VERSION, VERSION_FIELD};

use items::Items;

use super::object::{Coverage, RawObject};
use super::yaml::decoded;
use crate::cluster::fields::meta::describe;
use crate::cluster::{Cluster, Kind, Text};

const OUR_API: &str = "elbowroom.dev/v1";
/// Items of these kinds name a resource that the snapshot's maker was forbidden to list, or that it listed.
const FORBIDDEN: &str = "Forbidden";
const LISTED: &str = "Listed";
/// The name of this one is the time at which the cluster was read.
const TAKEN: &str = "Taken";

/// For these kinds, "there are none" and "they were not listed" lead to different verdicts.
const MARKED_AS_LISTED: [Kind; 8] = [
    Kind::Claim,
    Kind::Volume,
    Kind::StorageClass,
    Kind::StorageCapacity,
    Kind::DeviceClass,
    Kind::ResourceSlice,
    Kind::ResourceClaim,
    Kind::ResourceClaimTemplate,
];

fn mark(mark: &str, name: impl ToString) -> Value {
    serde_json::json!({"apiVersion": OUR_API, "kind": mark, "metadata": {"name": name.to_string()}})
}

pub fn coverage_items(coverage: &Coverage) -> impl Iterator<Item = Value> {
    let listed = MARKED_AS_LISTED.into_iter().filter(|kind| coverage.listed.contains(kind));
    let forbidden = coverage.forbidden.iter().map(|kind| mark(FORBIDDEN, kind.endpoint().plural));
    let taken = coverage.taken_at.map(|time| mark(TAKEN, format_args!("{time:.0}")));
    listed.map(|kind| mark(LISTED, kind.endpoint().plural)).chain(forbidden).chain(taken)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    api_version: Option<Text>,
    kind: Option<Text>,
    metadata: Option<Names>,
}

#[derive(Default, Deserialize)]
struct Names {
    name: Option<Text>,
    namespace: Option<Text>,
}

/// JSON opens with a brace and a quoted key. So can YAML, but only YAML has `---` between documents.
fn is_json(start: &[u8]) -> bool {
    start.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"{\"")
        && !start.windows(4).any(|it| it == b"\n---")
}

fn parse(file: File, items: Items) -> Result<()> {
    let mut rest = decoded(file);
    let mut start = Vec::new();
    rest.by_ref().take(1 << 20).read_to_end(&mut start)?;
    let text = start.as_slice().chain(rest);
    if is_json(&start) { json::read_documents(text, items) } else { yaml_dump::read_documents(text, items) }
}

/// Hands each object to `visit`, on the caller's thread while another one parses. A kind counts as listed if
/// the file says so, or has an object of it.
pub fn read(path: &Path, mut visit: impl FnMut(RawObject) -> Result<()>) -> Result<Coverage> {
    let mut coverage = Coverage::default();
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let (sender, batches) = sync_channel(4);
    let result = std::thread::scope(|scope| {
        let parser = scope.spawn(|| parse(file, Items::new(sender)));
        for item in batches.into_iter().flatten() {
            let json = Box::<str>::from(item).into_string();
            let Head { api_version, kind, metadata } = serde_json::from_str(&json)
                .map_err(|error| anyhow!("in an object's kind or metadata: {}", describe(&error)))?;
            let kind = kind.context("an object has no kind; save the output of `kubectl get -o yaml`")?;
            let Names { name, namespace } = metadata.unwrap_or_default();
            let [api_version, name, namespace] = [api_version, name, namespace].map(Option::unwrap_or_default);
            if api_version == OUR_API {
                let marked = Kind::ALL.into_iter().find(|kind| kind.endpoint().plural == name);
                match kind.as_str() {
                    FORBIDDEN => coverage.forbidden.extend(marked),
                    LISTED => coverage.listed.extend(marked),
                    TAKEN => coverage.taken_at = name.parse().ok(),
                    _ => {}
                }
            } else if let Some(kind) = Kind::of(&api_version, &kind) {
                coverage.listed.insert(kind);
                visit(RawObject::new(kind, &namespace, "default", name, json))?;
            }
        }
        parser.join().unwrap_or_else(|_| bail!("the reader failed"))
    });
    result.map(|()| coverage).with_context(|| format!("snapshot {}", path.display()))
}

pub fn load(path: &Path) -> Result<Cluster> {
    let mut cluster = Cluster::default();
    let store = |object: RawObject| {
        if let Err(error) = object.store_in(&mut cluster) {
            tracing::warn!(%error, "skipped an object that does not decode");
        }
        Ok(())
    };
    read(path, store)?.store_in(&mut cluster);
    let has_nodes = Kind::ALL.into_iter().any(|kind| kind.gives_nodes() && cluster.count(kind) > 0);
    ensure!(has_nodes, "snapshot {} has no nodes, and no autoscaler to add any", path.display());
    Ok(cluster)
}
