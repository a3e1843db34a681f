//! Reads a YAML snapshot as a stream.

use std::io::Read;

use anyhow::{Result, ensure};
use serde_json::Map;
use serde_saphyr::granit_parser::Event;

use super::items::{Items, VERSION_FIELD, check_version};
use crate::files::yaml::{AliasAllowance, Reader};

pub fn read_documents(file: impl Read, mut items: Items) -> Result<()> {
    let mut alias_allowance = AliasAllowance::default();
    let mut reader = Reader::of_utf8(file, &mut alias_allowance);
    while let Some(first) = reader.next_document()? {
        match first {
            Event::MappingStart(..) => read_fields(&mut reader, &mut items)?,
            _ => read_list(&mut reader, first, &mut items)?,
        }
    }
    Ok(())
}

/// Of a List, or of a single object.
fn read_fields(reader: &mut Reader, items: &mut Items) -> Result<()> {
    let mut fields = Map::new();
    while let Some(first) = reader.next_entry()? {
        let (key, first) = (reader.key(first)?, reader.event()?);
        let value = match key.as_str() {
            "items" => read_list(reader, first, items)?.into(),
            VERSION_FIELD => check_version(serde_json::from_value(reader.value(first)?)?)?.into(),
            _ => reader.value(first)?,
        };
        fields.insert(key, value);
    }
    items.end_document(fields)
}

fn read_list(reader: &mut Reader, first: Event, items: &mut Items) -> Result<()> {
    if !matches!(first, Event::SequenceStart(..)) {
        let complaint = reader.error("expected a Kubernetes object or a list of them");
        ensure!(reader.value(first)?.is_null(), complaint);
        return Ok(());
    }
    while let Some(first) = reader.next_entry()? {
        items.add_value(&reader.value(first)?).map_err(|error| reader.error(error.to_string()))?;
    }
    items.flush()
}
