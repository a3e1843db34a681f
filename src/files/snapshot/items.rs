//! What the readers of each format hand on, from their thread to the one that stores it.

use std::sync::mpsc::SyncSender;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::files::json_text::JsonText;
use crate::files::yaml;

/// The field in which `elbowroom snapshot` states its format, and the newest format that this build reads.
pub const VERSION_FIELD: &str = "elbowroomSnapshotVersion";
pub const VERSION: u64 = 2;

const BATCH: usize = 64;

pub struct Items {
    batch: Vec<JsonText>,
    sender: SyncSender<Vec<JsonText>>,
}

impl Items {
    pub fn new(sender: SyncSender<Vec<JsonText>>) -> Self {
        Self { batch: Vec::new(), sender }
    }

    pub fn add(&mut self, item: JsonText) -> Result<()> {
        self.batch.push(item);
        if self.batch.len() == BATCH { self.flush() } else { Ok(()) }
    }

    pub fn add_value(&mut self, object: &Value) -> Result<()> {
        self.add(JsonText::deserialize(object)?)
    }

    /// Takes a document's own fields. Without `items` it is a single object.
    pub fn end_document(&mut self, fields: Map<String, Value>) -> Result<()> {
        if fields.contains_key("items") {
            ensure!(fields.contains_key("kind"), yaml::CUT_SHORT);
        } else {
            self.add_value(&fields.into())?;
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.sender.send(std::mem::take(&mut self.batch)).map_err(|_| anyhow!("reading was cut short"))
    }
}

pub fn check_version(version: u64) -> Result<()> {
    ensure!(version <= VERSION, "its format is newer than version {VERSION}; upgrade elbowroom");
    Ok(())
}
