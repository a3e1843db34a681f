//! What the readers of each format hand on, from their thread to the one that stores it.

use std::sync::mpsc::SyncSender;

use anyhow::{Result, anyhow, ensure};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::files::yaml;

/// The field in which `elbowroom snapshot` states its format, and the newest format that this build reads.
pub const VERSION_FIELD: &str = "elbowroomSnapshotVersion";
pub const VERSION: u64 = 2;

const BATCH: usize = 64;

pub struct Items {
    batch: Vec<Box<RawValue>>,
    sender: SyncSender<Vec<Box<RawValue>>>,
}

impl Items {
    pub fn new(sender: SyncSender<Vec<Box<RawValue>>>) -> Self {
        Self { batch: Vec::new(), sender }
    }

    pub fn add(&mut self, item: Box<RawValue>) -> Result<()> {
        ensure!(item.get().starts_with('{'), "expected a Kubernetes object");
        self.batch.push(item);
        if self.batch.len() == BATCH { self.flush() } else { Ok(()) }
    }

    pub fn add_value(&mut self, object: &Value) -> Result<()> {
        self.add(to_raw_value(object)?)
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
