//! Fills a cluster from watches, from lists or from files.

pub mod api;
pub mod cache;
pub mod editing;
mod framing;
pub mod live;
mod located;
pub mod manifests;
mod probe;
mod proofread;
pub mod redact;
pub mod snapshot;
mod watch;
mod yaml;

use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::meta::describe;
use crate::cluster::record::Kind;

/// An API object that has yet to be decoded.
pub struct RawObject {
    pub kind: Kind,
    pub namespace: Text,
    pub name: Text,
    pub json: String,
}

impl RawObject {
    pub fn store_in(&self, cluster: &mut Cluster) -> anyhow::Result<()> {
        let record = self.kind.decode(&self.json).map_err(|error| anyhow::anyhow!("{self}: {}", describe(&error)))?;
        cluster.set(self.kind, &self.namespace, &self.name, record);
        Ok(())
    }

    /// `None` for a kind that the engine does not read.
    pub fn from_value(object: &serde_json::Value, default_namespace: &str) -> Option<Self> {
        let kind = Kind::of(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
        let namespace =
            object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(default_namespace);
        Some(Self {
            kind,
            namespace: if kind.is_namespaced() { namespace.into() } else { Text::default() },
            name: object["metadata"]["name"].as_str().unwrap_or_default().into(),
            json: object.to_string(),
        })
    }
}

impl std::fmt::Display for RawObject {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.endpoint().kind, self.namespace, self.name)
    }
}
