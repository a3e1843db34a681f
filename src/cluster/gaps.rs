//! What the cluster holds and we could not read. A stall that it could cure is never denied.

use std::collections::BTreeSet;

use super::labels::Text;
use super::record::Kind;

#[derive(Default)]
pub struct Gaps {
    undecoded_nodes: BTreeSet<Text>,
    forbidden: Vec<Kind>,
}

impl Gaps {
    pub fn undecoded_node(&self) -> Option<&Text> {
        self.undecoded_nodes.first()
    }

    pub fn set_node_undecoded(&mut self, name: &str, undecoded: bool) {
        if undecoded {
            self.undecoded_nodes.insert(name.into());
        } else {
            self.undecoded_nodes.remove(name);
        }
    }

    /// Whether objects of this kind may exist although we may not list them.
    pub fn is_forbidden(&self, kind: Kind) -> bool {
        self.forbidden.contains(&kind)
    }

    pub fn set_forbidden(&mut self, kind: Kind, forbidden: bool) {
        self.forbidden.retain(|held| *held != kind);
        self.forbidden.extend(forbidden.then_some(kind));
    }
}
