//! What the cluster holds and we could not read. A stall that it could cure is never denied.

use foldhash::HashMap;

use super::labels::Text;
use super::record::Kind;
use super::table::{Keyed, Table};

#[derive(Default)]
pub struct Gaps {
    /// Objects that did not decode, or were too large to keep whole.
    unread: HashMap<Kind, Table<()>>,
    forbidden: Vec<Kind>,
    listed: Vec<Kind>,
}

impl Gaps {
    pub fn undecoded_node(&self) -> Option<&Text> {
        self.unread.get(&Kind::Node)?.within("").next().map(|(name, ())| name)
    }

    /// Whether an object of this namespace is missing, or a part of one.
    pub fn has_unread_in(&self, namespace: &str) -> bool {
        self.unread.values().any(|objects| objects.within(namespace).next().is_some())
    }

    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = (&Text, &Text)> {
        self.unread.get(&kind).into_iter().flat_map(Keyed::keys)
    }

    pub(super) fn open(&mut self, kind: Kind, namespace: &str, name: &str) {
        self.unread.entry(kind).or_default().put(&namespace.into(), &name.into(), ());
    }

    pub(super) fn close(&mut self, kind: Kind, namespace: &str, name: &str) {
        if let Some(objects) = self.unread.get_mut(&kind) {
            objects.remove(namespace, name);
        }
    }

    /// Whether objects of this kind may exist that we may not list, or cannot decode.
    pub fn is_forbidden(&self, kind: Kind) -> bool {
        self.forbidden.contains(&kind) || self.keys(kind).next().is_some()
    }

    /// The kinds that we may not list.
    pub fn forbidden(&self) -> &[Kind] {
        &self.forbidden
    }

    /// Whether an object of this kind that the cluster lacks does not exist.
    pub fn has_all(&self, kind: Kind) -> bool {
        self.is_listed(kind) && !self.is_forbidden(kind)
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.listed.contains(&kind)
    }

    pub fn set_listed(&mut self, kind: Kind) {
        if !self.is_listed(kind) {
            self.listed.push(kind);
        }
    }

    pub fn set_forbidden(&mut self, kind: Kind, forbidden: bool) {
        self.forbidden.retain(|held| *held != kind);
        self.forbidden.extend(forbidden.then_some(kind));
    }
}
