//! What the readers of each format hand on, from their thread to the one that stores it.

use std::sync::mpsc::SyncSender;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::fields::labels::Text;
use crate::files::yaml;

/// The field in which `elbowroom snapshot` states its format, and the newest format that this build reads.
pub const VERSION_FIELD: &str = "elbowroomSnapshotVersion";
pub const VERSION: u64 = 2;

const BATCH: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
pub struct Head {
    pub api_version: Option<Text>,
    pub kind: Option<Text>,
    pub metadata: Option<Names>,
}

#[derive(Default, Deserialize)]
pub struct Names {
    pub name: Option<Text>,
    pub namespace: Option<Text>,
}

pub type Item = (Head, String);

pub fn item_of(object: &Value) -> Result<Item> {
    Ok((Head::deserialize(object)?, serde_json::to_string(object)?))
}

pub struct Items {
    batch: Vec<Item>,
    sender: SyncSender<Vec<Item>>,
}

impl Items {
    pub fn new(sender: SyncSender<Vec<Item>>) -> Self {
        Self { batch: Vec::new(), sender }
    }

    pub fn add(&mut self, item: Item) -> Result<()> {
        self.batch.push(item);
        if self.batch.len() == BATCH { self.flush() } else { Ok(()) }
    }

    pub fn add_value(&mut self, object: &Value) -> Result<()> {
        self.add(item_of(object)?)
    }

    /// For a document's own fields. Without `items` it is a single object.
    pub fn end_document(&mut self, fields: &Value, had_items: bool) -> Result<()> {
        ensure!(!had_items || fields.get("kind").is_some(), yaml::CUT_SHORT);
        if had_items { self.flush() } else { self.add_value(fields).and_then(|()| self.flush()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.sender.send(std::mem::take(&mut self.batch)).map_err(|_| anyhow!("reading was cut short"))
    }
}

pub fn check_version(version: u64) -> Result<()> {
    ensure!(version <= VERSION, "its format is newer than version {VERSION}; upgrade elbowroom");
    Ok(())
}
