//! Records by namespace and name.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::Text;
use crate::cluster::fields::sharing::{Shareable, for_keeps, shared};

pub static NO_NAMESPACE: Text = Text::new_static("");

/// Cluster-scoped kinds use the empty namespace. Names are ordered, so that answers repeat. Records are boxed, since a
/// tree's nodes are often half empty.
pub struct Table<T>(HashMap<Text, BTreeMap<Text, Box<T>>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.0.get(namespace)?.get(name).map(Box::as_ref)
    }

    pub fn named(&self, name: &str) -> Option<&T> {
        self.get("", name)
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = (&Text, &T)> + use<'_, T> {
        self.0.get(namespace).into_iter().flatten().map(|(name, record)| (name, &**record))
    }

    pub fn starting_with<'a>(&'a self, namespace: &str, start: &'a str) -> impl Iterator<Item = (&'a Text, &'a T)> {
        let from_there = self.0.get(namespace).map(|names| names.range::<str, _>((Included(start), Unbounded)));
        let starting = from_there.into_iter().flatten().take_while(move |(name, _)| name.starts_with(start));
        starting.map(|(name, record)| (name, &**record))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(BTreeMap::values).map(Box::as_ref)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Text, &Text, &T)> {
        self.0
            .iter()
            .flat_map(|(namespace, names)| names.iter().map(move |(name, record)| (namespace, name, &**record)))
    }

    pub fn put(&mut self, namespace: &Text, name: &Text, record: T) {
        self.0.entry(namespace.clone()).or_default().insert(name.clone(), Box::new(record));
    }

    /// `None` removes it.
    pub fn set(&mut self, namespace: &Text, name: &Text, record: Option<T>) {
        match record {
            Some(record) => self.put(namespace, name, record),
            None => self.remove(namespace, name),
        }
    }
}

/// What is done to a table without knowing its kind.
pub trait Keyed {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_>;
    fn count(&self) -> usize;
    fn remove(&mut self, namespace: &str, name: &str);
}

impl<T> Keyed for Table<T> {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        Box::new(self.entries().map(|(namespace, name, _)| (namespace, name)))
    }

    fn count(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        if self.0.get_mut(namespace).is_some_and(|names| names.remove(name).is_some() && names.is_empty()) {
            self.0.remove(namespace);
        }
    }
}

/// Cluster-scoped records that are only ever looked up by name. With thousands of long names that is far quicker.
/// Equal ones, such as the bound volumes of a zone, are kept once.
pub struct Lookup<T>(HashMap<Text, Arc<T>>);

impl<T> Default for Lookup<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Shareable> Lookup<T> {
    pub fn named(&self, name: &str) -> Option<&T> {
        self.0.get(name).map(Arc::as_ref)
    }

    /// Its own copy of a name, for others to share.
    pub fn key(&self, name: &str) -> Option<&Text> {
        self.0.get_key_value(name).map(|(key, _)| key)
    }

    pub fn put(&mut self, name: &Text, record: T) {
        self.0.insert(name.clone(), for_keeps(|| shared(record)));
    }
}

impl<T> Keyed for Lookup<T> {
    fn keys(&self) -> Box<dyn Iterator<Item = (&Text, &Text)> + '_> {
        Box::new(self.0.keys().map(|name| (&NO_NAMESPACE, name)))
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    fn remove(&mut self, _: &str, name: &str) {
        self.0.remove(name);
    }
}

/// Changes a count. One that reaches zero loses its entry.
pub fn tally<K: Ord>(counts: &mut BTreeMap<K, u32>, key: K, by: i32) {
    let count = counts.remove(&key).unwrap_or(0).saturating_add_signed(by);
    counts.extend((count > 0).then_some((key, count)));
}
