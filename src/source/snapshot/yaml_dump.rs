//! Reads a YAML snapshot as a stream, and so any that is not plain JSON in UTF-8.

use std::cell::RefCell;
use std::io::Read;

use anyhow::{Result, anyhow};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Map;

use super::items::{Items, VERSION_FIELD, check_version};
use crate::source::yaml;

thread_local! {
    /// The YAML library's multi-document reader takes no seed, so items leave it through here.
    static ITEMS: RefCell<Option<Items>> = const { RefCell::new(None) };
}

pub fn read_documents(mut file: impl Read, items: Items) -> Result<()> {
    ITEMS.set(Some(items));
    let parsed =
        serde_saphyr::read_with_options::<_, Document>(&mut file, yaml::options()).try_for_each(|it| it.map(drop));
    ITEMS.set(None);
    parsed.map_err(|error| anyhow!(yaml::describe(&error)))
}

fn with_items<E: Error>(work: impl FnOnce(&mut Items) -> Result<()>) -> Result<(), E> {
    ITEMS.with_borrow_mut(|items| items.as_mut().map_or(Ok(()), work)).map_err(E::custom)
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
        let (mut fields, mut has_items) = (Map::new(), false);
        while let Some(key) = map.next_key::<String>()? {
            has_items |= key == "items";
            match key.as_str() {
                "items" => _ = map.next_value::<Option<Document>>()?,
                VERSION_FIELD => check_version(map.next_value()?).map_err(Error::custom)?,
                _ => _ = fields.insert(key, map.next_value()?),
            }
        }
        with_items(|items| items.end_document(&fields.into(), has_items)).map(|()| self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut objects: A) -> Result<Self, A::Error> {
        while let Some(object) = objects.next_element()? {
            with_items(|items| items.add_value(&object))?;
        }
        with_items(Items::flush).map(|()| self)
    }
}
