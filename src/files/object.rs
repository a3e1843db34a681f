//! An API object on its way from a file or a list into a cluster.

use foldhash::HashSet;

use super::yaml::drop_nulls;
use k8s_openapi::jiff::Timestamp;

use crate::cluster::fields::meta::describe;
use crate::cluster::{Cluster, Kind, Text, undecoded};

/// Which kinds a source is known to have in full, which it may not list, and when it was read.
#[derive(Default)]
pub struct Coverage {
    pub listed: HashSet<Kind>,
    pub forbidden: Vec<Kind>,
    pub taken_at: Option<Timestamp>,
}

impl Coverage {
    pub fn store_in(&self, cluster: &mut Cluster) {
        self.taken_at.into_iter().for_each(|time| cluster.advance_to(time));
        self.listed.iter().for_each(|&kind| cluster.gaps.set_listed(kind));
        self.forbidden.iter().for_each(|&kind| cluster.gaps.set_forbidden(kind, true));
    }
}

/// An API object that has yet to be decoded.
pub struct RawObject {
    pub kind: Kind,
    pub namespace: Text,
    pub name: Text,
    pub json: String,
}

impl RawObject {
    /// One that does not decode is recorded as missing, so that the workloads that it affects are not judged.
    pub fn store_in(&self, cluster: &mut Cluster) -> anyhow::Result<()> {
        let Self { kind, namespace, name, json } = self;
        // The API server takes a null field for an absent one, and the last of two. Only a hand-edited file has either.
        let tidied = |_| {
            let mut object = serde_json::from_str(json)?;
            drop_nulls(&mut object);
            kind.decode(&object.to_string())
        };
        match kind.decode(json).or_else(tidied) {
            Ok(record) => cluster.set(*kind, namespace, name, record),
            Err(error) => {
                cluster.set_remains(*kind, namespace, name, undecoded::remains(*kind, name, json));
                anyhow::bail!("{self}: {}", describe(&error));
            }
        }
        Ok(())
    }

    pub fn key(&self) -> (Text, Text) {
        (self.namespace.clone(), self.name.clone())
    }

    /// `None` for a kind that the engine does not read.
    pub fn from_value(object: &serde_json::Value, default_namespace: &str) -> Option<Self> {
        let kind = Kind::of(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
        let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
        Some(Self::new(kind, namespace, default_namespace, name.into(), object.to_string()))
    }

    pub fn new(kind: Kind, namespace: &str, default_namespace: &str, name: Text, json: String) -> Self {
        let namespace = if namespace.is_empty() { default_namespace } else { namespace };
        Self { kind, namespace: if kind.is_namespaced() { namespace.into() } else { Text::default() }, name, json }
    }
}

impl std::fmt::Display for RawObject {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.endpoint().kind, self.namespace, self.name)
    }
}
