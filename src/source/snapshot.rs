//! Streams the objects of a file such as `kubectl get ... -A -o yaml` prints, holding only a few at a time.

use std::cell::RefCell;
use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context, Result, bail, ensure};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{RawObject, yaml};
use crate::cluster::Cluster;
use crate::cluster::record::Kind;

/// The field in which `elbowroom snapshot` states its format, and the newest format that this build reads.
pub const VERSION_FIELD: &str = "elbowroomSnapshotVersion";
pub const VERSION: u64 = 1;

/// The `apiVersion` and `kind` of an item that names a resource which the snapshot's maker might not list.
const FORBIDDEN: [&str; 2] = ["elbowroom.dev/v1", "Forbidden"];

pub fn forbidden_item(kind: Kind) -> Value {
    serde_json::json!({"apiVersion": FORBIDDEN[0], "kind": FORBIDDEN[1], "metadata": {"name": kind.endpoint().plural}})
}

thread_local! {
    /// The YAML library's multi-document reader takes no seed, so items leave it through here.
    static ITEMS: RefCell<Option<SyncSender<Vec<Value>>>> = const { RefCell::new(None) };
}

/// Hands each object to `visit`, on the caller's thread while another one parses. Returns the forbidden kinds.
pub fn read(path: &Path, mut visit: impl FnMut(RawObject) -> Result<()>) -> Result<Vec<Kind>> {
    let mut forbidden = Vec::new();
    let mut file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let (sender, batches) = sync_channel(4);
    let result = std::thread::scope(|scope| {
        let parser = scope.spawn(move || {
            ITEMS.set(Some(sender));
            let parsed = serde_saphyr::read_with_options::<_, Document>(&mut file, yaml::options())
                .try_for_each(|item| item.map(drop));
            ITEMS.set(None);
            parsed.map_err(|error| anyhow::anyhow!(yaml::describe(&error)))
        });
        for mut object in batches.into_iter().flatten() {
            ensure!(object["kind"].is_string(), "an object has no kind; save the output of `kubectl get -o yaml`");
            if object["kind"] == FORBIDDEN[1] {
                forbidden.extend(Kind::ALL.into_iter().find(|&kind| forbidden_item(kind) == object));
            }
            yaml::drop_nulls(&mut object);
            RawObject::from_value(&object, "default").map_or(Ok(()), &mut visit)?;
        }
        parser.join().unwrap_or_else(|_| bail!("the YAML reader failed"))
    });
    result.map(|()| forbidden).with_context(|| format!("snapshot {}", path.display()))
}

pub fn load(path: &Path) -> Result<Cluster> {
    let mut cluster = Cluster::default();
    for kind in read(path, |object| object.store_in(&mut cluster))? {
        cluster.gaps.set_forbidden(kind, true);
    }
    ensure!(cluster.nodes.count() > 0, "snapshot {} has no nodes", path.display());
    Ok(cluster)
}

fn send<E: Error>(batch: Vec<Value>) -> Result<(), E> {
    ITEMS.with_borrow(|sender| sender.as_ref()?.send(batch).ok()).ok_or_else(|| E::custom("reading was cut short"))
}

/// A list or a single object, sent on as it is read.
struct Document;

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Document)
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut fields = Map::new();
        let mut is_list = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                map.next_value::<Option<Document>>()?;
                is_list = true;
            } else if key == VERSION_FIELD && map.next_value::<u64>()? > VERSION {
                return Err(Error::custom(format!("its format is newer than version {VERSION}; upgrade elbowroom")));
            } else if key != VERSION_FIELD {
                fields.insert(key, map.next_value()?);
            }
        }
        if is_list && !fields.contains_key("kind") {
            return Err(Error::custom(yaml::CUT_SHORT));
        }
        if is_list { Ok(self) } else { send(vec![Value::Object(fields)]).map(|()| self) }
    }

    fn visit_seq<A: serde::de::SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let mut batch = Vec::new();
        while let Some(item) = items.next_element()? {
            batch.push(item);
            if batch.len() == 32 {
                send(std::mem::take(&mut batch))?;
            }
        }
        send(batch).map(|()| self)
    }
}
