//! Reads a JSON snapshot as a stream.

use std::fmt;
use std::io::Read;

use anyhow::{Result, bail};
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Map;

use super::items::{Items, VERSION_FIELD, check_version};

pub fn read_documents(file: impl Read, mut items: Items) -> Result<()> {
    let mut input = serde_json::Deserializer::from_reader(std::io::BufReader::with_capacity(64 << 10, file));
    loop {
        match input.end() {
            Ok(()) => return Ok(()),
            Err(error) if error.is_io() => bail!(error),
            Err(_) => {} // Another document follows.
        }
        match input.deserialize_map(Document(&mut items)) {
            Err(error) if error.is_eof() => bail!("it ends too early, so it was probably cut short; save it again"),
            Err(error) if error.is_syntax() => bail!("it is not valid JSON: {error}"),
            result => result?,
        }
    }
}

/// A List, or a single object.
struct Document<'a>(&'a mut Items);

impl<'de> Visitor<'de> for Document<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<(), A::Error> {
        let mut fields = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            let value = match key.as_str() {
                "items" => input.next_value_seed(List(self.0))?.into(),
                VERSION_FIELD => check_version(input.next_value()?).map_err(Error::custom)?.into(),
                _ => input.next_value()?,
            };
            fields.insert(key, value);
        }
        self.0.end_document(fields).map_err(Error::custom)
    }
}

/// The value of `items`.
struct List<'a>(&'a mut Items);

impl<'de> DeserializeSeed<'de> for List<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for List<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of Kubernetes objects")
    }

    /// Go writes an empty list as null.
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<(), A::Error> {
        while let Some(item) = input.next_element()? {
            self.0.add(item).map_err(Error::custom)?;
        }
        Ok(())
    }
}
